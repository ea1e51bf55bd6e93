package rollout

import (
	"cmp"
	"time"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// This file is rollout.bake: a rollout whose pods are all new and available completes only once they have stayed so.

// bake completes the rollout when its time is up. One that has failed stays failed until then.
func (f *follower) bake() {
	p := f.Rollout
	if !p.Paced || f.limits.Bake == 0 {
		f.complete()
		return
	}
	if p.BakingSince == 0 {
		p.BakingSince = f.Now.UnixMilli()
	}
	end := time.UnixMilli(p.BakingSince).Add(f.limits.Bake)
	switch {
	case !f.Now.Before(end):
		if !f.spoiled(f.Pods().Items) { // The last word is the API server's.
			f.complete()
		}
		return
	case p.Failure != "":
		f.failed()
	default:
		f.Outcome, f.HoldsSlot = outcome.Reconciling.Becausef(v1alpha1.ReasonBaking,
			"its pods have %s, and have to stay available until %s", f.what, end.UTC().Format(time.RFC3339)), true
	}
	f.Recheck(end)
}

// keepsBaking is for a rollout that does not look complete. It ends the bake, unless the workload's controller has merely yet
// to see a new generation: a Deployment gets one from each write of its record, such as that which begins the bake.
func (f *follower) keepsBaking() bool {
	p := f.Rollout
	if f.Workload.Observed {
		p.BakingSince = 0
	}
	if p.BakingSince == 0 || !f.Now.Before(time.UnixMilli(p.BakingSince).Add(f.limits.Bake)) {
		return false
	}
	f.bake()
	return true
}

// spoiled fails a rollout that is baking if its pods say so, and reports whether it has.
func (f *follower) spoiled(pods []workload.Pod) bool {
	pod, p := f.spoiler(pods), f.Rollout
	switch {
	case pod == nil:
		return false
	case pod.CrashLooping(f.Now) || pod.Ready:
		p.Failure, p.StableSeconds = cmp.Or(p.Failure, "in its bake, "+pod.DescribeCrash()), stableSeconds(pod)
	default:
		p.Failure = cmp.Or(p.Failure, "in its bake, pod "+pod.Name+" stopped being ready")
	}
	p.BakingSince = 0
	f.failed()
	return true
}

// spoiler returns a pod that has restarted a container in the bake, or has stopped being ready, or nil. A pod that is
// merely deleted, as by a drain, spoils nothing: the bake begins again when its successor is available.
func (f *follower) spoiler(pods []workload.Pod) *workload.Pod {
	p, since := f.Rollout, time.UnixMilli(f.Rollout.BakingSince)
	if p.BakingSince == 0 {
		return nil
	}
	_, enough := f.serving(f.Workload, pods)
	for i, pod := range pods {
		restarted := pod.Crash != nil && (pod.Crash.RunningSince.IsZero() || pod.Crash.RunningSince.After(since))
		unready := !pod.Ready && pod.Created.Unix() < since.Unix()
		// Where a pod was down before the change, one in trouble may be that one.
		if p.made(pod) && !pod.Terminating && (restarted && (p.Down == 0 || !enough) || unready && p.Down == 0 && !enough) {
			return &pods[i]
		}
	}
	return nil
}
