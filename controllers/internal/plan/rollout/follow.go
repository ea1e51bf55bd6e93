package rollout

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// recheckAvailability is how often pods are checked for having been ready for minReadySeconds, which sends no event.
const recheckAvailability = 2 * time.Second

// Timer times a rollout. It lives in memory, so a restart of the manager gives a rollout its timeout afresh.
type Timer struct {
	started int64
	best    int32
	at      time.Time
}

// Restart forgets the progress so far.
func (t *Timer) Restart() { *t = Timer{} }

// deadline counts only a new best score as progress, so a pod that flaps makes none.
func (t *Timer) deadline(p *Progress, score int32, now time.Time, timeout time.Duration) time.Time {
	if t.at.IsZero() || t.started != p.Started || score > t.best {
		*t = Timer{started: p.Started, best: score, at: now}
	}
	return t.at.Add(timeout)
}

// Result is where a rollout stands.
type Result struct {
	Step
	// Rollout is what to record: nil once the rollout is complete.
	Rollout *Progress
	// Again means that the rollout must be begun anew, now that pods may be evicted.
	Again bool
}

// FailureEvent tells of a rollout that has failed, unless the stored one, which may be nil, says so already.
func FailureEvent(stored, progress *Progress, step Step) *Event {
	if !progress.Failed() || stored.Failed() || step.Reason != v1alpha1.ReasonRolloutFailed {
		return nil
	}
	return &Event{Reason: step.Reason, Note: step.Message, Warning: true}
}

// Follow says where a rollout stands. progress may be nil, and what names the change in messages.
func Follow(progress *Progress, what string, view View, limits Limits, timer *Timer) Result {
	if progress == nil || view.Workload.Idle() {
		timer.Restart()
		return Result{}
	}
	f := follower{View: view, limits: limits, timer: timer, what: what}
	f.Rollout = new(*progress)
	if progress.Evict {
		f.evictions()
	} else {
		f.template()
	}
	if f.Rollout == nil {
		timer.Restart()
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
	switch {
	case w.RolledOut():
		f.Rollout = nil
		return
	case w.Paused:
		f.park(Paused(f.what))
		return
	case w.Partition > 0 && w.RolledOutBut(w.Partition):
		f.partitioned(int(w.Total - w.Updated))
		return
	}
	if w.Ordered() && f.Rollout.Since != 0 && w.Observed {
		pods := f.Pods().Items
		stuck := func(pod workload.Pod) bool { return pod.Outdated && f.Rollout.stuck(w, pod) }
		if at := slices.IndexFunc(pods, stuck); at >= 0 {
			f.Remove = &Removal{Pod: pods[at], Delete: true}
		}
	}
	score, count := int32(math.MinInt32), "waiting for its controller"
	if w.Observed {
		score = w.Updated + w.Available - (w.Total - w.Updated)
		count = fmt.Sprintf("%d of %d pods updated, %d old, %d available in all", w.Updated, w.Desired, w.Total-w.Updated, w.Available)
	}
	f.underWay(v1alpha1.ReasonRolling, score, count)
}

// evictions replaces the pods one at a time, each when all that replaced others are available.
func (f *follower) evictions() {
	// Which pods are stale is recorded before any is touched.
	recorded := f.Rollout.Stale != nil
	if !recorded {
		f.Rollout.Stale = cohortOf(f.Pods().Items)
	}
	c := f.countPods()
	w := f.Workload
	switch {
	case len(c.stale) == 0 && c.settled && c.spared > 0:
		f.partitioned(c.spared)
	case len(c.stale) == 0 && (c.settled || f.Rollout.Manual && c.spared == 0 && w.Healthy()):
		f.Rollout = nil
	case w.Paused:
		f.park(Paused(f.what))
	case len(c.stale) > 0 && w.Mode == workload.OnDelete && (f.Rollout.Manual || !f.limits.EvictOnDelete):
		f.Again = f.limits.EvictOnDelete
		f.park(outcome.Stalled.Becausef(v1alpha1.ReasonOnDelete,
			"its update strategy is OnDelete, and %d pods, such as %s, do not have %s; delete them, or set rollout.onDelete: Evict",
			len(c.stale), c.stale[0].Name, f.what))
	default:
		if recorded {
			f.Remove = f.nextRemoval(c)
		}
		score := int32(c.available - 2*len(c.stale)) //nolint:gosec // Pod counts are far from overflowing.
		f.underWay(v1alpha1.ReasonEvicting, score, fmt.Sprintf("%d of %d pods still to replace", len(c.stale), w.Desired))
		if w.MinReady > 0 {
			f.Recheck(f.Now.Add(recheckAvailability))
		}
	}
}

// podCount sorts the pods of a rollout by eviction.
type podCount struct {
	stale             []workload.Pod
	spared, available int
	leaving           bool
	// settled means that no pod is missing, leaving, or new and not yet available.
	settled bool
}

func (f *follower) countPods() podCount {
	var c podCount
	starting, present := false, 0
	for _, pod := range f.Pods().Items {
		if pod.Terminating {
			c.leaving = true
			continue
		}
		present++
		if pod.Available {
			c.available++
		}
		switch old := f.Rollout.Stale.has(pod); {
		case !old:
			starting = starting || !pod.Available
		case f.Rollout.Spared.has(pod):
		case pod.Spared:
			c.spared++
		default:
			c.stale = append(c.stale, pod)
		}
	}
	c.settled = !c.leaving && !starting && present >= int(f.Workload.Desired)
	return c
}

// nextRemoval prefers a pod that is not serving anyway, which may be what the others wait for.
func (f *follower) nextRemoval(c podCount) *Removal {
	if len(c.stale) == 0 || c.leaving {
		return nil
	}
	for _, pod := range c.stale {
		if stuck := f.Rollout.stuck(f.Workload, pod); stuck || !pod.Ready && c.settled {
			return &Removal{Pod: pod, Delete: stuck}
		}
	}
	if !c.settled {
		return nil
	}
	return &Removal{Pod: c.stale[0]}
}

// underWay reports a rollout that is neither complete nor parked, and decides when it has failed.
func (f *follower) underWay(reason string, score int32, count string) {
	w := f.Workload
	deadline := f.timer.deadline(f.Rollout, score, f.Now, f.limits.Timeout)
	switch {
	case f.Rollout.Failure != "":
	case w.Observed && w.Failure != "":
		f.Rollout.Failure = "its pods cannot be created: " + w.Failure
	case f.Now.Before(deadline):
		f.Outcome = outcome.Reconciling.Because(reason, "rolling out "+f.what+": "+count+f.crash())
		f.HoldsSlot = f.Rollout.Paced
		f.Recheck(deadline)
		return
	default:
		f.Rollout.Failure = fmt.Sprintf("no progress for %s (%s%s)", f.limits.Timeout, count, f.trouble())
	}
	if f.Rollout.Paced {
		f.Outcome = outcome.Stalled.Because(v1alpha1.ReasonRolloutFailed,
			"the rollout of "+f.what+" failed: "+f.Rollout.Failure+"; fix the change or the workload")
	} else {
		f.Outcome = outcome.Noted.Because(v1alpha1.ReasonAlreadyUnhealthy,
			"it was given "+f.what+", but was unhealthy before and still is: "+f.Rollout.Failure)
	}
}

// trouble names the newest pod that is not ready, to follow a count in a message.
func (f *follower) trouble() string {
	for _, pod := range slices.Backward(f.WatchedPods().Items) {
		if !pod.Ready && !pod.Terminating {
			return "; pod " + pod.Name + " is " + cmp.Or(pod.Trouble, "not ready")
		}
	}
	return ""
}

// crash names a container that has restarted in a pod of this rollout, to follow a count in a message.
func (f *follower) crash() string {
	for _, pod := range f.WatchedPods().Items {
		if c := pod.Crash; c != nil && !pod.Outdated && !pod.Terminating && pod.Created.Unix() >= f.Rollout.Started {
			return fmt.Sprintf("; container %s of pod %s exited with code %d (restarts: %d)", c.Container, pod.Name, c.ExitCode, c.Restarts)
		}
	}
	return ""
}

// park reports a rollout that its owner holds. It takes no slot, and its time does not run.
func (f *follower) park(why outcome.Outcome) {
	f.Outcome = why
	f.timer.Restart()
}

func (f *follower) partitioned(pods int) {
	f.Rollout.Failure = ""
	f.park(outcome.Noted.Becausef(v1alpha1.ReasonPartitioned,
		"%d pods below its partition do not have %s; lower the partition to go on", pods, f.what))
}

// Paused is the outcome for a change that a paused workload is holding up.
func Paused(what string) outcome.Outcome {
	return outcome.Stalled.Because(v1alpha1.ReasonPaused,
		"it is paused, so its pods do not get "+what+"; resume it with kubectl rollout resume")
}
