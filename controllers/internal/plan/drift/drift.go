// Package drift compares the config that a workload's pods have with what they would get now. It knows nothing of rollouts.
// It is pure: state and the time go in, and the changes that are due come out.
package drift

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// Digests that stand for no data, and a mark.
const (
	// awaited is a source that no pod has seen yet, so whatever it first holds is what they get.
	awaited = "-"
	// unknown is a source of which it cannot be said what the pods saw.
	unknown = "?"
	// outdated is a source that is taken to have changed in any way, a removed key included.
	outdated = "~"
	// mixed ends the digest of a value that some pods no longer have, since they started on a later one. The input then stays
	// due even if the source goes back.
	mixed = "?"
)

// Rules say which config counts under a policy.
type Rules struct {
	Sources Sources
	// OnlyRestartRequired leaves out what the kubelet refreshes. InPlace means that it matters whether the kubelet does.
	OnlyRestartRequired, InPlace bool
	// Since is when the policy was created, or zero if that is not known.
	Since time.Time
}

// Detector finds drift under some rules.
type Detector struct {
	*Rules
	Key     DigestKey
	Catalog config.Catalog
}

// Baseline is what a workload's pods started with. It is stored in the workload's record.
type Baseline struct {
	// Generation is the workload's, just after the record was written.
	Generation int64 `json:"generation"`
	// Uses and Selection identify what the pod spec and the policy asked for, which tells why an input is missing from Digests.
	Uses      string            `json:"uses"`
	Selection string            `json:"selection,omitempty"`
	Digests   map[string]string `json:"digests,omitempty"`
	// Summary stands for the inputs that Digests leaves out, in a record that would be too large.
	Summary string `json:"summary,omitempty"`

	// spelledOut are the inputs to keep out of a summary, since their digests could not be made again from the sources.
	spelledOut []string
}

// With returns the baseline of pods that have some changes too.
func (b Baseline) With(changes []Change) Baseline {
	b.Digests = maps.Clone(b.Digests)
	for _, c := range changes {
		b.Digests[c.ID()] = c.Current
		if c.part == partSelected && c.Source == nil {
			delete(b.Digests, c.ID())
		}
	}
	return b
}

// Assumption is what is assumed of the pods where the baseline says nothing.
type Assumption uint8

// The assumptions.
const (
	// PodsAreAsRecorded means that there is a record, so an input that it lacks is a new one.
	PodsAreAsRecorded Assumption = iota
	// PodsAreCurrent is for a workload that is first adopted, or whose record was made with a key that is lost.
	PodsAreCurrent
	// PodsHaveOldSources is for a record that was wiped while the manager was down. The pods are taken to have each
	// source that has not been written since the workload was adopted.
	PodsHaveOldSources
)

// Subject is one workload at one moment.
type Subject struct {
	Workload *workload.Workload
	Now      time.Time
	// Pods may cost a request, and WatchedPods may lag. ReadsPods means that a restart would make it anyway.
	Pods, WatchedPods func() *workload.Pods
	ReadsPods         bool
	Base              *Baseline
	// Inputs are those that count, by Detector.Inputs.
	Inputs     []Input
	Assumption Assumption
	// Edits returns when an input was edited, by its source's history. Those until Settled are accounted for.
	Edits   func(Input) []time.Time
	Settled time.Time
	// Pinned has the sources that the pods read from a copy, as they are there.
	Pinned map[refs.Object]*config.Source
}

// Drift is how a workload's pods stand to its config.
type Drift struct {
	// Baseline is to replace the one on record.
	Baseline
	// Trusted are the inputs that have just come on record, with the pods taken to have their present values.
	Trusted []Input
	// Due are the changes that the pods lack. Delivered are those that they have got, or are getting, by someone else's doing.
	Due, Delivered []Change
}

// Change is an input whose value differs from the one that the pods started with.
type Change struct {
	Input
	// InPods and Current are the digests of the two values.
	InPods, Current string
	// Since is when this manager first saw them differ.
	Since time.Time
	// Pinned means that no pod gets it, new or old, until the pod template has other pins.
	Pinned bool
	// before is nil unless this manager has seen the value that the pods have of a whole source.
	before *seen
}

// Before is InPods, or "" if it is not known what the pods have.
func (c Change) Before() string {
	if slices.Contains([]string{awaited, unknown, outdated}, c.InPods) {
		return ""
	}
	return strings.TrimSuffix(c.InPods, mixed)
}

// WrittenAt is when the input was last written, by the API server's clock. That of a deletion is when it was seen.
func (c Change) WrittenAt() time.Time {
	if c.Source == nil {
		return c.Since
	}
	return c.Source.WrittenAt(c.Key()).Truncate(time.Second)
}

// Memo is what is remembered of a workload between comparisons. Losing it is safe: a restart may then be made that was not
// needed, and a change counts for all keys of its input. What a Memo points to is never changed, so it can be copied.
type Memo struct {
	compared bool
	// diverged are the inputs that were due at the last comparison.
	diverged map[string]divergence
	// seen has the sources that count whole, as they are and as the pods have them.
	seen []seen
}

type divergence struct {
	inPods string
	since  time.Time
}

type seen struct {
	digest string
	source *config.Source
}

// Compare finds the inputs whose present value the running pods lack.
func (d *Detector) Compare(s Subject, memo *Memo) Drift {
	e := &comparison{Subject: s, rules: d, memo: memo}
	e.Baseline = Baseline{
		Generation: s.Base.Generation, Uses: usesOf(s.Workload), Selection: d.Sources.Selection, Digests: map[string]string{},
	}
	e.compare()
	e.findDelivered()
	e.noteMixed()

	*memo = Memo{compared: true, seen: e.seen}
	if len(e.Due) > 0 {
		memo.diverged = make(map[string]divergence, len(e.Due))
	}
	for _, c := range e.Due {
		memo.diverged[c.ID()] = divergence{cmp.Or(c.Before(), c.InPods), c.Since}
	}
	return e.Drift
}

// Input returns the input of some ID, with its source as a namespace has it now.
func (d *Detector) Input(namespace, id string) Input {
	in := ParseInput(id)
	in.Source = d.Catalog.Source(namespace, in.Object)
	return in
}

// usesOf identifies the config that a pod spec consumes. It is stored, so it rests on names alone.
func usesOf(w *workload.Workload) string {
	var uses []string
	for _, use := range w.Uses {
		if use.Via != refs.Named {
			uses = append(uses, use.String()+"/"+use.Key+" "+use.Via.String())
		}
	}
	return workload.Hash(uses)
}
