package reload

import (
	"cmp"
	"slices"
	"strings"

	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// An input's name is Kind/name/part, where part is a key or one of these, none of which a key can be.
const (
	partAll      = "*"
	partEnv      = "$" // all but binaryData
	partNamed    = "=" // all, because the policy names the source
	partSelected = "+" // all, because the policy selects it
	// frozenMark ends the name of a volume that the kubelet has stopped refreshing, since its source is immutable.
	frozenMark = "!"
)

// input is the part of a source that a workload depends on, and the unit in which changes are told.
type input struct {
	refs.Object
	part   string
	frozen bool
	// source is nil if it does not exist.
	source *config.Source
	// required means that pods cannot start without it, and lacking that they now cannot.
	required, lacking bool
	// mounted means that containers read it only from volumes that the kubelet refreshes.
	mounted bool
}

func (in input) name() string {
	if in.frozen {
		return in.String() + "/" + in.part + frozenMark
	}
	return in.String() + "/" + in.part
}

func parseInput(name string) input {
	kind, rest, _ := strings.Cut(name, "/")
	object, part, _ := strings.Cut(rest, "/")
	part, frozen := strings.CutSuffix(part, frozenMark)
	return input{Object: refs.Object{Kind: refs.Kind(kind), Name: object}, part: part, frozen: frozen}
}

func (in input) included() bool { return in.part == partNamed || in.part == partSelected }

func (in input) whole() bool { return in.included() || in.part == partAll || in.part == partEnv }

func (in input) keys() []config.DataKey {
	switch {
	case in.part == partEnv:
		return slices.DeleteFunc(slices.Clone(in.source.Select("")), func(key config.DataKey) bool { return key.Binary })
	case in.whole():
		return in.source.Select("")
	default:
		return in.source.Select(in.part)
	}
}

// inputs returns what counts for a workload, given what its record already has.
func (p *Planner) inputs(w *workload.Workload, record *Record) []input {
	included := slices.Concat(p.included(p.Catalog, w.Namespace), p.deselected(w, record))
	for i := range included {
		included[i].mounted = p.Strategy == InPlace && p.mounts(w, included[i])
	}
	all := slices.Concat(p.used(w, record), included)
	slices.SortFunc(all, func(a, b input) int { return cmp.Compare(a.name(), b.name()) })
	merged := all[:0]
	for _, in := range all {
		if n := len(merged); n > 0 && merged[n-1].name() == in.name() {
			merged[n-1].required = merged[n-1].required || in.required
			merged[n-1].lacking = merged[n-1].lacking || in.lacking
			merged[n-1].mounted = merged[n-1].mounted && in.mounted
		} else {
			merged = append(merged, in)
		}
	}
	return merged
}

func (p *Planner) used(w *workload.Workload, record *Record) []input {
	var used []input
	for _, use := range w.Uses {
		if use.Via == refs.Named {
			continue
		}
		in := input{Object: use.Object, part: cmp.Or(use.Key, partAll), required: use.Required, mounted: !use.Via.NeedsRestart()}
		in.source = p.Catalog.Source(w.Namespace, use.Object)
		in.lacking = in.source.Lacks(use) != ""
		if use.Via == refs.EnvFrom {
			in.part = partEnv
		}
		// A volume whose source was once immutable goes on counting, since the kubelet does not watch it again.
		in.frozen = p.OnlyRestartRequired && !use.Via.NeedsRestart()
		if reach := p.ReachOf(use, in.source); reach == Restarts || reach == LeftToKubelet && record.Digests[in.name()] != "" {
			used = append(used, in)
		}
	}
	return used
}

// mounts reports whether the pods have an included source in a volume, and in no other way that is not an input of its own.
// An application that reads it through the API gets nothing from the kubelet.
func (p *Planner) mounts(w *workload.Workload, in input) (mounted bool) {
	for _, use := range w.Uses {
		if use.Object == in.Object && use.Via.NeedsRestart() && p.ReachOf(use, in.source) != Restarts {
			return false
		}
		mounted = mounted || use.Object == in.Object && use.Via == refs.Volume
	}
	return mounted
}

func (r *Rules) included(catalog config.Catalog, namespace string) []input {
	var included []input
	for _, object := range r.Sources.Named {
		included = append(included, input{Object: object, part: partNamed, source: catalog.Source(namespace, object)})
	}
	for _, kind := range r.Sources.SelectKinds {
		for _, src := range catalog.Sources(namespace, kind) {
			if r.Sources.Selects(src) {
				included = append(included, input{Object: src.Object, part: partSelected, source: src})
			}
		}
	}
	return slices.DeleteFunc(included, func(in input) bool { return r.Sources.Excludes(in.Object, in.source) })
}

// deselected returns the recorded sources that have left the policy's selector. To the workload, they are deleted.
func (p *Planner) deselected(w *workload.Workload, record *Record) []input {
	if record.Selection != p.Sources.Selection || p.Sources.IgnoreDelete {
		return nil
	}
	var gone []input
	for name := range record.Digests {
		if in := parseInput(name); in.part == partSelected && !p.Sources.Excludes(in.Object, nil) {
			if src := p.Catalog.Source(w.Namespace, in.Object); src == nil || !p.Sources.selects(src) {
				gone = append(gone, in)
			}
		}
	}
	return gone
}

// describe names the sources of some inputs for a message.
func describe(inputs []string) []string {
	var sources []string
	for _, name := range inputs {
		if object := parseInput(name).String(); !slices.Contains(sources, object) {
			sources = append(sources, object)
		}
	}
	return sources
}
