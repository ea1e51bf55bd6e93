package reload

import (
	"slices"
	"time"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/drift"
)

// Standing is how a workload fares on the present value of a source.
type Standing uint8

// The standings.
const (
	// Unconcerned means that the source does not count for the workload.
	Unconcerned Standing = iota
	// Idle means that the workload has no pods that could show anything, or is to stay on older values.
	Idle
	// Behind means that it lacks the value, or may. Trying means that it has yet to get through with it, and Failed that it did not.
	Behind
	Trying
	Failed
	// Well means that its pods serve on the value. Proved means that a rollout of the value has shown that.
	Well
	Proved
)

// StandingOn says, by its record, how a workload fares on some keys of a source, or with none on all.
func (p *Planner) StandingOn(w *workload.Workload, pods []workload.Pod, source refs.Object, keys []string, now time.Time) Standing {
	if w.Mode >= workload.NextRun {
		return Unconcerned
	}
	record := p.parse(w.Annotations[v1alpha1.ReloadRecordAnnotation], w, &Memo{})
	if record == nil {
		record = &Record{PossiblyStale: p.PossiblyStale(w, pods, p.Catalog)} // It is about to be adopted on trust.
	}
	concerns := func(in drift.Input) bool {
		return in.Object == source && (len(keys) == 0 || in.Whole() || slices.Contains(keys, in.Key()))
	}
	inputs := slices.DeleteFunc(p.detector().Inputs(w, &record.Baseline), func(in drift.Input) bool { return !concerns(in) })
	lacks := func(in drift.Input) bool {
		digest, recorded := record.Digests[in.ID()]
		return recorded && digest != p.Key.Digest(w.Namespace, in)
	}
	stale, r := record.PossiblyStale, record.Rollout
	mayLack := stale != nil && slices.Contains(stale.Sources, source.String()) && stale.remains(pods)
	delivered := r.base().CanFail() && slices.ContainsFunc(r.inputs(), func(id string) bool { return concerns(drift.ParseInput(id)) })
	switch {
	case len(inputs) == 0:
		return Unconcerned
	case w.Idle(), mayLack && stale.Skipped:
		return Idle
	case mayLack, slices.ContainsFunc(inputs, lacks):
		return Behind
	case delivered && r.HasFailed():
		return Failed
	case delivered && r.Unfinished():
		return Trying
	case w.Serving(pods, 0, now).Count == 0:
		return Idle
	case delivered && r.PassedCanary && (len(keys) > 0 || inputs[0].Source != nil && r.Started >= inputs[0].Source.WrittenAt("").Unix()):
		return Proved
	}
	return Well
}
