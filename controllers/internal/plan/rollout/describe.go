package rollout

import (
	"cmp"
	"slices"
	"time"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// describe says what a phase means for status, for the pods, and for the other workloads. what names the change.
func describe(r Rollout, f *facts, what string) Result {
	if r.Phase == Idle {
		return Result{}
	}
	result := Result{Rollout: &r, Again: f.again, Step: Step{Remove: f.remove, Visits: f.visits, Round: f.checks.round}}
	result.Remark = r.Checks.describeLeftOut()
	switch {
	case r.Cause != "" && r.CanFail():
		result.Outcome = r.Outcome("the rollout of " + what + " failed")
	case r.Cause != "":
		result.Outcome = outcome.Noted.Because(v1alpha1.ReasonAlreadyUnhealthy,
			"it was given "+what+", but had no available pod before, and has not recovered: "+r.Text)
	case r.Phase == Complete && f.trouble.Cause == "":
		result.PassedCanary = r.PassedCanary
	case r.Phase == Complete:
		// It takes a slot again, so that the change goes no further while it is in doubt.
		result.Outcome = outcome.Reconciling.Because(v1alpha1.ReasonRolling, "after "+what+", "+f.trouble.Text)
		result.HoldsSlot, result.Trouble = true, Crashed
	case r.Phase == Baking && f.now.Before(f.bakeEnds):
		result.Outcome, result.HoldsSlot = outcome.Reconciling.Becausef(v1alpha1.ReasonBaking,
			"its pods have %s, and have to stay available until %s%s", what, f.bakeEnds.UTC().Format(time.RFC3339), f.checks.remark), true
	case r.Phase == Baking && f.checks.awaited:
		result.Outcome, result.HoldsSlot = f.checks.hold, true
	case f.hold.Reason != "":
		// It gives up its slot only if its pods are known to be well.
		result.Outcome, result.HoldsSlot = f.hold, r.CanFail() && !f.delivered && (f.atStep || f.starting || r.Phase == Failing)
		result.Stopped = r.CanFail() && f.superseded && !result.HoldsSlot
	default:
		summary := cmp.Or(f.summary, "waiting for its pods")
		result.Outcome = outcome.Reconciling.Because(cmp.Or(f.reason, v1alpha1.ReasonRolling), "rolling out "+what+": "+summary)
		result.HoldsSlot = r.CanFail()
	}
	if r.baking() && f.now.Before(f.bakeEnds) {
		result.Recheck(f.bakeEnds)
	}
	if r.Phase == Failing {
		result.Trouble = cmp.Or(f.trouble.Cause, Unready)
	}
	result.IsCanary = result.HoldsSlot && (r.Phase != Baking || !f.disturbed || f.unobserved)
	return result
}

// Outcome reports a failure. subject says what has failed.
func (f Failure) Outcome(subject string) outcome.Outcome {
	return outcome.Stalled.Because(v1alpha1.ReasonRolloutFailed, subject+": "+f.Text+"; fix the change or the workload")
}

// FailureEvent tells of a rollout that has failed, unless the stored one, which may be nil, says so already.
func FailureEvent(stored, r *Rollout, what string) *Event {
	if !r.HasFailed() || stored.HasFailed() || r.Cause == RolledBack {
		return nil
	}
	return &Event{Reason: v1alpha1.ReasonRolloutFailed, Note: r.Outcome("the rollout of " + what + " failed").Message, Warning: true}
}

// describeTrouble names the pod that a rollout is most likely waiting for, to follow a count in a message.
func (o *observer) describeTrouble(pods []workload.Pod) (text string) {
	for _, pod := range slices.Backward(pods) {
		switch {
		case pod.CrashLooping(o.Now) && o.r.reached(pod):
			return "; " + pod.DescribeCrash()
		case pod.Ready || pod.Terminating || text != "":
		case !pod.UnreadySince.IsZero():
			text = "; " + failureOf(&pod, o.Now).Text
		default:
			text = "; pod " + pod.Name + " is " + cmp.Or(pod.Trouble, "not ready")
		}
	}
	if text == "" && o.Workload.ReplicaFailure != "" {
		return "; " + o.Workload.ReplicaFailure
	}
	return text
}

// paused is the outcome for a change that a paused workload is holding up.
func paused(what string) outcome.Outcome {
	return outcome.Stalled.Because(v1alpha1.ReasonPaused,
		"it is paused, so its pods do not get "+what+"; resume it with kubectl rollout resume")
}

// Settled is the outcome for a workload that has a change, and no rollout to follow. has completes "its pods have".
func Settled(w *workload.Workload, reason, has string) outcome.Outcome {
	switch {
	case w.Idle():
		return outcome.Done.Because(reason, "it has no pods; its next ones get "+has)
	case !w.FullyAvailable():
		// With no counts, so that status is not written for each pod that comes and goes.
		return outcome.Noted.Because(v1alpha1.ReasonUnavailable, "it has "+has+", but fewer available pods than it wants")
	}
	return outcome.Done.Because(reason, "its pods have "+has)
}
