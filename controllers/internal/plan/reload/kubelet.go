package reload

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/drift"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// This file is what the kubelet does with a change: which it brings to running pods, and which it keeps even from new ones.

const (
	// anyName stands in a record for more sources or nodes than it can name.
	anyName = "*"
	// maxNodes bounds each list in Record.Cached.
	maxNodes = 32
)

// Kubelets says what the nodes have.
type Kubelets interface {
	// NodesUsing returns, sorted, the nodes that have a pod of any owner which names a source.
	NodesUsing(namespace string, source refs.Object) []string
	// PodsBeforeRotation returns the pods whose mount of a SecretProviderClass lacks its latest rotation.
	PodsBeforeRotation(namespace, class string) []string
}

// methodFor returns how some inputs get to the pods. InPlace leaves to Template what the kubelet cannot refresh, and with it
// what an unfinished restart was for, unless the reload can wait for that.
func (e *evaluation) methodFor(inputs []string) rollout.Method {
	if r := e.record.Rollout; r.base().Unfinished() && r.Method != rollout.InPlace && !e.reloadWaits() {
		inputs = union(inputs, r.inputs())
	}
	if e.Limits.Method == rollout.InPlace && (!e.InPlace || !e.refreshable(inputs)) {
		return rollout.Template.For(e.Workload, e.Limits)
	}
	return e.Limits.Method.For(e.Workload, e.Limits)
}

// reloadWaits reports whether all that is due can be reloaded, once a restart for other sources is through. A change of the
// same source does not wait, since it may be the fix that the restart needs.
func (e *evaluation) reloadWaits() bool {
	r, due := e.record.Rollout, idsOf(e.due)
	if !e.InPlace || len(due) == 0 || !r.base().TakesSlot() || r.Phase == rollout.Undone || e.Workload.Paused {
		return false
	}
	restarting := drift.SourcesOf(r.inputs())
	return r.Method != rollout.InPlace && !e.refreshable(r.inputs()) && e.refreshable(due) &&
		!slices.ContainsFunc(drift.SourcesOf(due), func(source string) bool { return slices.Contains(restarting, source) })
}

// refreshable reports whether the kubelet brings a change of each of some inputs to running pods.
func (e *evaluation) refreshable(ids []string) bool {
	return !slices.ContainsFunc(ids, func(id string) bool {
		return !slices.ContainsFunc(e.inputs, func(in drift.Input) bool { return in.ID() == id && e.record.refreshes(in) })
	})
}

func (r *Record) refreshes(in drift.Input) bool {
	return in.Mounted && (in.Source == nil || !in.Source.Immutable) && !names(r.Immutable, in.String()) && r.Cached[in.String()] == nil
}

func names(list []string, name string) bool {
	return slices.Contains(list, name) || slices.Contains(list, anyName)
}

// noteImmutable keeps Record.Immutable and Record.Cached. A kubelet stops watching an immutable source, and serves what it has
// to every pod on its node, new ones too, until none there names it. So a restart may not deliver one that was created again.
func (e *evaluation) noteImmutable(changed []drift.Change) {
	if e.Kubelets == nil {
		e.record.Immutable = e.immutable(e.record.Immutable, changed)
		return
	}
	cached := map[string][]string{}
	for source, nodes := range e.record.Cached {
		using := e.Kubelets.NodesUsing(e.Workload.Namespace, drift.ParseInput(source).Object)
		cached[source] = slices.DeleteFunc(using, func(node string) bool { return !names(nodes, node) })
	}
	for _, c := range changed {
		// Of too many to name, only one that is immutable now is taken to have been.
		if slices.Contains(e.record.Immutable, c.String()) || names(e.record.Immutable, c.String()) && c.Source != nil && c.Source.Immutable {
			cached[c.String()] = e.Kubelets.NodesUsing(e.Workload.Namespace, c.Object)
		}
	}
	for source, nodes := range cached {
		if len(nodes) == 0 {
			delete(cached, source)
		} else if len(nodes) > maxNodes {
			cached[source] = []string{anyName}
		}
	}
	e.record.Immutable, e.record.Cached = e.immutable(e.record.Immutable, changed), nil
	if len(cached) > 0 {
		e.record.Cached = cached
	}
}

// immutable returns the next Record.Immutable. A source that has changed is not on it, since the pods have another.
func (e *evaluation) immutable(before []string, changed []drift.Change) (sources []string) {
	for _, in := range e.inputs {
		if (in.Source != nil && in.Source.Immutable || names(before, in.String())) &&
			!slices.ContainsFunc(changed, func(c drift.Change) bool { return c.Object == in.Object }) {
			sources = append(sources, in.String())
		}
	}
	return slices.Compact(sources)
}

// cachedByKubelet has a reason if a pod runs on a node that may have given it a source's old value.
func (e *evaluation) cachedByKubelet() outcome.Outcome {
	for _, source := range slices.Sorted(maps.Keys(e.record.Cached)) {
		for _, pod := range e.WatchedPods().Items {
			if pod.Node != "" && names(e.record.Cached[source], pod.Node) {
				return outcome.Stalled.Becausef(v1alpha1.ReasonNotRestarted, "%s was immutable and has been created again, and the kubelet of "+
					"node %s serves its old value, to pod %s too, until no pod there uses it; give it a new name, or scale all that "+
					"use it to zero, wait until their pods have gone, and scale them up again", source, pod.Node, pod.Name)
			}
		}
	}
	return outcome.Outcome{}
}

// notRotated returns the pods that a reload has to wait for, since the CSI driver rotates each in its own time.
func (e *evaluation) notRotated(r *Rollout) (pods []string) {
	for _, id := range r.inputs() {
		if in := drift.ParseInput(id); in.Kind == refs.SecretProviderClass && r.Method == rollout.InPlace && e.Kubelets != nil {
			pods = append(pods, e.Kubelets.PodsBeforeRotation(e.Workload.Namespace, in.Name)...)
		}
	}
	return pods
}

// misfit tells of a hook that could not be called, before a change depends on it.
func (e *evaluation) misfit() outcome.Outcome {
	if !e.InPlace || !slices.ContainsFunc(e.inputs, e.record.refreshes) {
		return outcome.Outcome{}
	}
	current := slices.DeleteFunc(slices.Clone(e.WatchedPods().Items), func(pod workload.Pod) bool { return pod.Outdated })
	return e.Limits.Reloading.Hook.Misfit(current)
}

// describeKeys sorts the keys that have changed by how they can be delivered.
func (e *evaluation) describeKeys() (text string) {
	if !e.InPlace {
		return ""
	}
	keys := map[bool][]string{}
	for _, c := range e.due {
		var its []string
		for _, write := range e.writes(c) {
			its = append(its, "key "+write.Key+" of "+c.String())
		}
		if len(its) == 0 {
			its = []string{c.String()} // It is not known which of its keys.
		}
		keys[e.record.refreshes(c.Input)] = union(keys[e.record.refreshes(c.Input)], its)
	}
	if restart := keys[false]; len(restart) > 0 {
		text = "; needs a restart: " + strings.Join(restart, ", ")
	}
	if reload := slices.DeleteFunc(keys[true], func(key string) bool { return slices.Contains(keys[false], key) }); len(reload) > 0 {
		text += "; can be reloaded in place: " + strings.Join(reload, ", ")
	}
	return text
}

// ReloadsInPlace reports whether a change of what one use reads needs no restart. A use by name alone stands for the source
// as sources.include has it.
func (r *Rules) ReloadsInPlace(w *workload.Workload, catalog config.Catalog, use refs.Use) bool {
	if !r.InPlace || w.Pins() != "" || use.Via.NeedsRestart() {
		return false
	}
	record := cmp.Or(recordOn(w), &Record{})
	inputs := slices.DeleteFunc((&drift.Detector{Rules: &r.Rules, Catalog: catalog}).Inputs(w, &record.Baseline), func(in drift.Input) bool {
		return in.Object != use.Object || !in.Included() && (use.Via == refs.Named || in.ID() != use.String()+"/"+cmp.Or(use.Key, anyName))
	})
	return len(inputs) > 0 && !slices.ContainsFunc(inputs, func(in drift.Input) bool { return !record.refreshes(in) })
}
