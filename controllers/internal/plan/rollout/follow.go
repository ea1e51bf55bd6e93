package rollout

import (
	"fmt"
	"slices"
	"time"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// Result is where a rollout stands.
type Result struct {
	Step
	// Rollout is what to record, or nil if there is nothing more to follow.
	Rollout *Progress
	// Again means that the rollout must be begun anew, since the policy now has pods get a change in another way.
	Again bool
}

// Credit says what the rollout means for other workloads that wait for the same values.
func (s *Step) Credit(progress *Progress, values []string) {
	if s.HoldsSlot {
		s.Tries = values
	} else if progress != nil && progress.Proved {
		s.Proves = values
	}
}

// FailureEvent tells of a rollout that has failed, unless the stored one, which may be nil, says so already.
func FailureEvent(stored, progress *Progress, step Step) *Event {
	if !progress.Failed() || stored.Failed() || step.Reason != v1alpha1.ReasonRolloutFailed {
		return nil
	}
	return &Event{Reason: step.Reason, Note: step.Message, Warning: true}
}

// Follow says where a rollout stands. progress may be nil, and what names the change in messages.
// The outcome is empty once the rollout is complete.
func Follow(progress *Progress, what string, view View, limits Limits, timer *Timer) Result {
	if progress == nil {
		return Result{}
	}
	f := follower{View: view, limits: limits, timer: timer, what: what}
	f.Rollout = new(*progress)
	switch w := view.Workload; {
	case !progress.Unfinished():
		f.afterwards()
	case progress.Failed() && w.Desired == 0:
		f.failed() // A workload that wants no pods has shown nothing about the change.
	case w.Idle():
		f.complete()
	case f.spoiler(view.WatchedPods().Items) != nil && f.spoiled(view.Pods().Items):
	case progress.Reload != nil:
		f.inPlace()
	case progress.Evict:
		f.evictions()
	default:
		f.template()
	}
	return f.Result
}

type follower struct {
	View
	Result
	limits Limits
	timer  *Timer
	what   string
}

// template follows a rollout that the workload's own controller carries out.
func (f *follower) template() {
	w := f.Workload
	serving, enough := f.serving(w, f.WatchedPods().Items)
	done := w.Replaced() && enough
	if done && w.Total > w.Updated {
		f.partitioned(int(w.Total - w.Updated))
		return
	}
	c := counts{desired: w.Desired, updated: w.Updated, old: w.Total - w.Updated, serving: serving}
	switch kept := f.keptPods(done); {
	case done && len(kept) == 0:
		f.bake()
		return
	case done && !w.Uncounted:
		f.park(outcome.Stalled.Becausef(v1alpha1.ReasonNotRestarted,
			"its controller has updated the pods in place, so %d of them, such as %s, do not have %s; set strategy: Evict",
			len(kept), kept[0].Name, f.what))
		return
	case done:
		c.old = int32(len(kept))
		c.updated = max(0, w.Total-c.old)
	}
	if w.Ordered() && f.Rollout.Since != 0 && w.Observed {
		pods := f.Pods().Items
		stuck := func(pod workload.Pod) bool { return pod.Outdated && f.Rollout.stuck(w, pod) }
		if at := slices.IndexFunc(pods, stuck); at >= 0 {
			f.Remove = &Removal{Pod: pods[at], Delete: true}
		}
	}
	if !w.Observed {
		f.underWay(v1alpha1.ReasonRolling, nil, "waiting for its controller")
		return
	}
	f.underWay(v1alpha1.ReasonRolling, &c,
		fmt.Sprintf("%d of %d pods updated, %d old, %d available in all", c.updated, w.Desired, c.old, w.Available))
}

// serving counts the pods that serve, and says whether they are enough for the rollout to be complete.
func (f *follower) serving(w *workload.Workload, pods []workload.Pod) (count int32, enough bool) {
	serving := w.Serving(pods, time.Duration(f.Rollout.StableSeconds)*time.Second, f.Now)
	if !serving.RecheckAt.IsZero() {
		f.Recheck(serving.RecheckAt)
	}
	return serving.Count, serving.Count >= f.Rollout.wanted(w)
}

// keptPods returns the pods that a custom kind's controller has left running, though its status says that it is done.
func (f *follower) keptPods(done bool) []workload.Pod {
	kept := func(pods *workload.Pods) []workload.Pod {
		return slices.DeleteFunc(slices.Clone(pods.Items), func(pod workload.Pod) bool { return pod.Terminating || !f.Rollout.Stale.has(pod) })
	}
	if !done || f.Rollout.Stale == nil || len(kept(f.WatchedPods())) == 0 {
		return nil
	}
	return kept(f.Pods())
}

// complete ends the rollout. One that can fail stays on record, in case it fails late, or was a canary. So does a
// reload, which calls each pod once more.
func (f *follower) complete() {
	p := f.Rollout
	f.timer.Restart()
	if f.Result = (Result{}); p.Paced && (f.limits.MaxRestarts > 0 || f.limits.Canary > 0) || p.Reload != nil {
		f.Rollout = &Progress{
			Started: p.Started, Paced: p.Paced, Available: p.Available, Down: p.Down, Evict: p.Evict, Stale: p.Stale,
			Completed: f.Now.Unix(), CompletedOn: f.Workload.Template, Proved: p.Paced && f.limits.Canary > 0 && !f.Workload.Idle(),
		}
	}
	if p.Reload != nil {
		f.Rollout.Reload, f.Rollout.Urgent = &Reload{ID: p.Reload.ID, Hooked: f.limits.InPlace != nil && f.limits.InPlace.Hook != nil}, p.Urgent
	}
}

// afterwards watches the pods of a completed rollout.
func (f *follower) afterwards() {
	if f.Rollout.Reload != nil {
		f.afterReload()
	}
	if f.Rollout.Unfinished() || !f.Rollout.Paced || !f.Rollout.watched(f.Workload, f.Now) {
		return
	}
	pods := f.WatchedPods().Items
	crashed := f.worstCrash(pods)
	if crashed == nil {
		return
	}
	if _, enough := f.serving(f.Workload, pods); enough {
		return // No more pods are down than were before the change.
	}
	if f.failForCrashes(crashed) {
		f.failLate()
		return
	}
	// It takes a slot again, so that the change goes no further while it is in doubt.
	f.Outcome, f.HoldsSlot = outcome.Reconciling.Because(v1alpha1.ReasonRolling, "after "+f.what+", "+crashed.DescribeCrash()), true
	f.Recheck(f.Rollout.watchedUntil())
}

// failLate takes a completed rollout up again, now that it has a Failure.
func (f *follower) failLate() {
	p := f.Rollout
	p.Completed, p.CompletedOn, p.Proved, p.Paced = 0, "", false, true
	p.Late, f.Visits = f.limits.OnFailure == v1alpha1.FailureRollback, nil
	f.failed()
}

// frozen reports whether a freeze stops a rollout that goes from pod to pod.
func (f *follower) frozen() bool {
	return f.Freeze != nil && !f.Rollout.Urgent && f.Forced.Unix() < f.Rollout.Started
}

// park reports a rollout that its owner holds. Its time does not run.
func (f *follower) park(why outcome.Outcome) {
	f.Outcome, f.Rollout.BakingSince = why, 0
	f.timer.Restart()
}

func (f *follower) partitioned(pods int) {
	f.Rollout.Failure, f.Rollout.StableSeconds = "", 0
	f.park(outcome.Noted.Becausef(v1alpha1.ReasonPartitioned,
		"%d pods below its partition do not have %s; lower the partition to go on", pods, f.what))
}

// Paused is the outcome for a change that a paused workload is holding up.
func Paused(what string) outcome.Outcome {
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
