package reload

import (
	"cmp"
	"slices"
	"time"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/pin"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/drift"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// This file replaces single pods: one that the webhook has missed, and one that waits for a copy that has gone.

// copyComesWithin is how long a pod waits for its copy to be put back.
const copyComesWithin = 30 * time.Second

// missedBy returns the sources that a pod reads itself, though its pins are in force.
func (e *evaluation) missedBy(pod workload.Pod) []refs.Object {
	if len(pod.Unpinned) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(pod.Unpinned), func(source refs.Object) bool { return !e.isPinned(source) })
}

// replaceStrays plans the removal of one such pod, unless a rollout is at work on the pods anyway.
func (e *evaluation) replaceStrays() {
	if e.Pin == nil || e.step.Remove != nil {
		return
	}
	if removal := e.strandedAmong(e.WatchedPods().Items); removal != nil {
		e.step.Remove = e.strandedAmong(e.Pods().Items)
		return
	}
	if e.step.HoldsSlot || e.astrayAmong(e.WatchedPods().Items) == nil {
		return
	}
	pods := e.Pods().Items
	removal := e.astrayAmong(pods)
	if removal == nil {
		return
	}
	intent := "replace pod " + removal.Pod.Name + ", " + removal.Why
	state := outcome.Reconciling.Because(v1alpha1.ReasonEvicting, "will "+intent)
	// If its successor is missed too, the waits grow.
	calm := flapping.NotBefore(e.memo.strays)
	busy := func(pod workload.Pod) bool {
		return pod.Terminating || !pod.Available && len(e.missedBy(pod)) == 0 && !pod.Outdated
	}
	switch {
	case e.Freeze != nil:
		state = e.Freeze.Hold(intent)
		e.step.Recheck(e.Freeze.Until)
	case removal.Pod.UID != e.memo.lastStray && e.Now.Before(calm):
		e.step.Recheck(calm)
	case removal.Pod.Ready && (slices.ContainsFunc(pods, busy) || len(pods) < int(e.Workload.Desired)):
		e.step.Recheck(e.Now.Add(max(e.Workload.MinReady, time.Second)))
	default:
		if e.step.Remove = removal; removal.Pod.UID != e.memo.lastStray {
			e.memo.lastStray, e.memo.strays = removal.Pod.UID, flapping.Count(e.memo.strays, e.Now)
		}
	}
	if e.step.State < state.State {
		e.step.Outcome, e.step.Settled = state, false
	}
}

// astrayAmong finds a pod that reads a source itself, and may have other values of it than its pin. One that is not ready is first.
func (e *evaluation) astrayAmong(pods []workload.Pod) (removal *rollout.Removal) {
	for _, pod := range pods {
		for _, source := range e.missedBy(pod) {
			if !pod.Terminating && e.isAstray(pod, source) && (removal == nil || removal.Pod.Ready && !pod.Ready) {
				removal = &rollout.Removal{Pod: pod, Why: "which the webhook has missed, and which may have other values of " +
					source.String() + " than its pin"}
			}
		}
	}
	return removal
}

func (e *evaluation) isAstray(pod workload.Pod, source refs.Object) bool {
	unreached, checked := e.Pinner.Webhook(e.Workload.Namespace, pod.Created.Add(time.Second))
	p, _ := pin.Parse(pod.Pins).Of(source)
	if value := e.pins.copies.Value(p); value == nil || e.differs(source, value) {
		return e.pins.copies.Stored(p) != nil && checked && unreached == "" // Or its successor would read the source too.
	}
	// The source has come back to the pinned value, and the pod may have started in between.
	return slices.ContainsFunc(e.inputs, func(in drift.Input) bool {
		return in.Object == source && in.Source != nil && in.Source.WrittenAt(in.Key()).After(pod.Created)
	})
}

// strandedAmong finds a pod that cannot start its containers, since a copy that it names has gone and has not been put back.
func (e *evaluation) strandedAmong(pods []workload.Pod) *rollout.Removal {
	for _, pod := range pods {
		if pod.Ready || pod.Terminating || !pod.UnreadySince.IsZero() || pod.Pins == "" {
			continue
		}
		for _, p := range pin.Parse(pod.Pins).All() {
			if slices.Contains(pod.Unpinned, p.Source) || e.pins.copies.Stored(p) != nil {
				continue
			}
			e.memo.strandedSince = cmp.Or(e.memo.strandedSince, e.Now)
			if due := e.memo.strandedSince.Add(copyComesWithin); e.Now.Before(due) {
				e.step.Recheck(due)
				return nil
			}
			return &rollout.Removal{Pod: pod, Delete: true, Why: "which waited for " + p.Copy.String() + ", a copy that has gone"}
		}
	}
	e.memo.strandedSince = time.Time{}
	return nil
}
