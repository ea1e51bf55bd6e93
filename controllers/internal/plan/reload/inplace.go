package reload

import (
	"cmp"
	"slices"
	"strings"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// This file is the strategy InPlace: which changes need no restart, and which pods lack them. Package rollout takes it from there.

// allSources stands in Record.Immutable for more sources than a summarized record names.
const allSources = "*"

type inPlace struct{}

func (inPlace) verb() string { return "reload" }

// choose restarts if any of the inputs needs that. It also does if a restart is unfinished that needed it, unless that one
// is under way for other sources: the reload then waits for it. A change of the same source may be the fix that it needs.
func (inPlace) choose(e *evaluation, inputs []string) Strategy {
	if r := e.record.Rollout; r.progress().Restarting() {
		sources := describe(r.Inputs)
		if !e.restartUnderWay() || slices.ContainsFunc(describe(inputs), func(source string) bool { return slices.Contains(sources, source) }) {
			inputs = union(inputs, r.Inputs)
		}
	}
	for _, name := range inputs {
		if !slices.ContainsFunc(e.all, func(in input) bool { return in.name() == name && in.refreshable(&e.record) }) {
			return Template.choose(e, inputs)
		}
	}
	return InPlace
}

// restartUnderWay reports whether pods are being replaced at this moment, for a change that could not be made in place.
func (e *evaluation) restartUnderWay() bool {
	r := e.record.Rollout
	return r.progress().Restarting() && e.step.HoldsSlot && !e.again &&
		slices.ContainsFunc(e.all, func(in input) bool { return slices.Contains(r.Inputs, in.name()) && !in.refreshable(&e.record) })
}

func (inPlace) obstacle(e *evaluation, what string) outcome.Outcome {
	return cmp.Or(e.paused(what), e.Forbidden, e.Limits.InPlace.Hook.Misfit(e.podsToReload(e.WatchedPods().Items)))
}

func (inPlace) start(e *evaluation, d *delivery) *rollout.Start {
	d.inPlace = true
	progress := rollout.BeginReload(e.View, e.record.Rollout.progress(), e.podsToReload(e.Pods().Items), e.memo.availableThen)
	return e.startRollout(d, e.begin(d.inputs, progress, nil), false)
}

// podsToReload leaves out the pods that were created after all that is due was written.
func (e *evaluation) podsToReload(pods []workload.Pod) []workload.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod workload.Pod) bool {
		lacks := slices.ContainsFunc(e.due, func(c change) bool { return !c.precedes(pod) })
		return pod.Terminating || !lacks && len(e.doubted) == 0 && !e.again
	})
}

// misfit tells of a hook that could not be called, before a change depends on it.
func (e *evaluation) misfit() outcome.Outcome {
	if e.Strategy != InPlace || !slices.ContainsFunc(e.all, func(in input) bool { return in.refreshable(&e.record) }) {
		return outcome.Outcome{}
	}
	current := slices.DeleteFunc(slices.Clone(e.WatchedPods().Items), func(pod workload.Pod) bool { return pod.Outdated })
	return e.Limits.InPlace.Hook.Misfit(current)
}

// holdOnReload has a reason if the reload on record may not call its pods now.
func (e *evaluation) holdOnReload() outcome.Outcome {
	if len(e.due) > 0 {
		return outcome.Noted.Because(v1alpha1.ReasonReloading, "a newer change takes the place of the one that it was reloading")
	}
	return e.Forbidden
}

// refreshable reports whether the kubelet brings a change of the input to running pods.
func (in input) refreshable(record *Record) bool {
	return in.mounted && (in.source == nil || !in.source.Immutable) &&
		!slices.Contains(record.Immutable, in.String()) && !slices.Contains(record.Immutable, allSources)
}

// immutable returns the next Record.Immutable, for pods of which the given sources were on it.
func (e *evaluation) immutable(before []string) (sources []string) {
	if e.Strategy != InPlace {
		return nil
	}
	for _, in := range e.all {
		if in.mounted && !in.refreshable(&Record{Immutable: before}) {
			sources = append(sources, in.String())
		}
	}
	return slices.Compact(sources)
}

// describeKeys sorts the keys that have changed by how they can be delivered.
func (e *evaluation) describeKeys() (text string) {
	if e.Strategy != InPlace {
		return ""
	}
	keys := map[bool][]string{}
	for _, c := range e.due {
		names := []string{c.String()} // It is not known which of its keys.
		if writes := e.writes(c); len(writes) > 0 {
			names = nil
			for _, write := range writes {
				names = append(names, "key "+write.Key+" of "+c.String())
			}
		}
		keys[c.refreshable(&e.record)] = union(keys[c.refreshable(&e.record)], names)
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
	if r.Strategy != InPlace || use.Via.NeedsRestart() {
		return false
	}
	record, found := cmp.Or(recordOn(w), &Record{}), false
	for _, in := range (&Planner{Rules: r, Catalog: catalog}).inputs(w, record) {
		if in.Object == use.Object && (in.included() || use.Via != refs.Named && in.part == cmp.Or(use.Key, partAll)) {
			if found = true; !in.refreshable(record) {
				return false
			}
		}
	}
	return found
}
