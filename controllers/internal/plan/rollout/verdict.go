package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// This file decides when a rollout that is not complete has failed.

// replicaFailureGrace is how long pods may be refused while nothing else happens. A quota that refuses only the surge
// pod has room again as soon as an old pod has gone.
const replicaFailureGrace = 30 * time.Second

// underWay reports a rollout that is not complete. c is nil while its pods cannot be counted.
func (f *follower) underWay(reason string, c *counts, count string) {
	w, p, pods := f.Workload, f.Rollout, f.WatchedPods().Items
	if f.keepsBaking() {
		return
	}
	switch crashed := f.worstCrash(pods); {
	case p.Failure != "":
	case (w.Observed || p.Evict) && f.failForCrashes(crashed): // Until then, it is not known which pods are outdated.
	case w.Observed && w.GaveUp != "" && (w.GaveUpAt.IsZero() || w.GaveUpAt.Unix() > p.Started): // Or it is about an earlier rollout.
		p.Failure = "its controller has given up: " + w.GaveUp
	case w.Paused:
		f.park(Paused(f.what))
		return
	case w.Observed && w.AtStep:
		f.park(outcome.Reconciling.Because(v1alpha1.ReasonPaused, "the rollout of "+f.what+" is at a pause step of its own: "+count))
		f.HoldsSlot = p.Paced
		return
	default:
		if deadline, failure := f.deadline(c, pods, count); f.Now.Before(deadline) {
			if f.Recheck(deadline); crashed != nil {
				count += "; " + crashed.DescribeCrash()
			}
			f.Outcome, f.HoldsSlot = outcome.Reconciling.Because(reason, "rolling out "+f.what+": "+count), p.Paced
			return
		} else if p.Failure = failure; crashed != nil {
			p.StableSeconds = stableSeconds(crashed)
		}
	}
	f.failed()
}

// deadline returns when the rollout fails unless it makes progress, and what is then to be said.
func (f *follower) deadline(c *counts, pods []workload.Pod, count string) (time.Time, string) {
	w, t := f.Workload, f.timer
	if t.follow(f.Rollout, f.Now); c != nil {
		t.observe(*c, f.Now)
	}
	deadline := t.progressAt.Add(f.limits.Timeout)
	busy := func(pod workload.Pod) bool { return pod.Terminating || !pod.Available && f.Rollout.made(pod) }
	refused := w.Observed && w.ReplicaFailure != "" && !slices.ContainsFunc(pods, busy)
	if !refused {
		t.refusedSince = time.Time{}
		return deadline, fmt.Sprintf("no progress for %s (%s%s)", f.limits.Timeout, count, trouble(pods))
	}
	if t.refusedSince.Before(t.progressAt) {
		t.refusedSince = f.Now
	}
	return slices.MinFunc([]time.Time{deadline, t.refusedSince.Add(replicaFailureGrace)}, time.Time.Compare),
		"its pods cannot be created: " + w.ReplicaFailure
}

// worstCrash returns, of the rollout's own pods that are in a crash loop, the one that has restarted most, or nil.
func (f *follower) worstCrash(pods []workload.Pod) (worst *workload.Pod) {
	for i, pod := range pods {
		if pod.CrashLooping(f.Now) && f.Rollout.made(pod) && (worst == nil || f.Rollout.restarts(&pod) > f.Rollout.restarts(worst)) {
			worst = &pods[i]
		}
	}
	return worst
}

// failForCrashes records a failure if a pod, which may be nil, has reached maxRestarts, and reports whether it has.
func (f *follower) failForCrashes(pod *workload.Pod) bool {
	reached := func(pod *workload.Pod) bool {
		return pod != nil && f.limits.MaxRestarts > 0 && f.Rollout.restarts(pod) >= f.limits.MaxRestarts
	}
	if !reached(pod) {
		return false
	}
	if pod = f.worstCrash(f.Pods().Items); !reached(pod) {
		return false
	}
	f.Rollout.Failure = pod.DescribeCrash()
	f.Rollout.StableSeconds = stableSeconds(pod)
	return true
}

func (f *follower) failed() {
	if f.Rollout.Paced {
		f.Outcome = outcome.Stalled.Because(v1alpha1.ReasonRolloutFailed,
			"the rollout of "+f.what+" failed: "+f.Rollout.Failure+"; fix the change or the workload")
	} else {
		f.Outcome = outcome.Noted.Because(v1alpha1.ReasonAlreadyUnhealthy,
			"it was given "+f.what+", but had no available pod before, and has not recovered: "+f.Rollout.Failure)
	}
}

func stableSeconds(pod *workload.Pod) int32 { return int32(pod.Crash.StableAfter() / time.Second) }

// trouble names the newest pod that is not ready, to follow a count in a message.
func trouble(pods []workload.Pod) string {
	for _, pod := range slices.Backward(pods) {
		if !pod.Ready && !pod.Terminating {
			return "; pod " + pod.Name + " is " + cmp.Or(pod.Trouble, "not ready")
		}
	}
	return ""
}
