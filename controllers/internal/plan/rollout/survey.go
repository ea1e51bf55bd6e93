package rollout

import (
	"fmt"
	"slices"
	"time"

	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// A pod is reloaded in two rounds. In each it is annotated, which has its kubelet refresh the files, and its hook is
// called after the delay. The API cannot show that a file has arrived, so the second round is for a kubelet that was slow.
//
// In each round one serving pod goes alone, and the others follow once it has stayed well. A pod that was down before has
// nothing to lose and proves nothing, so it neither leads nor makes the rollout fail.

const (
	// repeatAfter is the time between a pod's two calls.
	repeatAfter = 2 * time.Minute
	// refreshLasts is how long after the delay a pod may be called without being annotated again. The source may have held
	// another value during a longer wait, and the kubelet may still have that.
	refreshLasts = 30 * time.Second
	// maxFailedCalls in a row make the rollout fail. The calls go on, ever more seldom, in case it recovers.
	maxFailedCalls                   = 3
	firstCallRetry, longestCallRetry = 2 * time.Second, 5 * time.Minute
	// statusLag allows for a kubelet to report what a probe has found.
	statusLag = 10 * time.Second
	// recoverySeconds is how long a pod that stopped being ready has to be ready again.
	recoverySeconds = 30
	// maxRefreshed bounds the pods of a workload that have been annotated and not yet called.
	maxRefreshed = 64
)

// survey is the pods of a reload at one moment.
type survey struct {
	Reloading
	*observer
	pods []*reloadingPod
	// available counts all of the workload's pods that serve, and enough means that they are as many as before.
	available int32
	enough    bool
	// watch is how long the first pod has to stay well before the others are told: until its readiness probe would have failed.
	watch time.Duration
	// harm is how the reload has failed on a pod, if it has.
	harm Failure
}

type reloadingPod struct {
	*workload.Pod
	progress workload.ReloadProgress
	// well means that it serves now.
	well bool
	// doneAt is when it finished its present round, or zero.
	doneAt time.Time
}

func (o *observer) survey(how Reloading, pods []workload.Pod) *survey {
	s := &survey{Reloading: how, observer: o, watch: o.Workload.ProbeLag}
	s.available, s.enough = o.serving(o.Workload, pods)
	for i := range pods {
		if pod := &pods[i]; !pod.Terminating && o.r.Stale.has(*pod) {
			next := &reloadingPod{Pod: pod, progress: o.r.progressOf(pod), well: pod.Ready && !pod.CrashLooping(o.Now)}
			next.doneAt = s.doneAt(next)
			s.pods, s.watch = append(s.pods, next), max(s.watch, pod.ProbeLag)
		}
	}
	for _, pod := range s.pods {
		s.harm = worse(s.harm, s.harmTo(pod))
	}
	return s
}

func (s *survey) doneAt(pod *reloadingPod) time.Time {
	switch arrived := pod.progress.RefreshedAt().Add(s.Delay); {
	case pod.progress.Refreshed == 0:
	case pod.progress.Called != 0:
		return time.UnixMilli(pod.progress.Called)
	case s.Hook == nil && s.passed(arrived):
		return arrived
	case !pod.progress.Serving && pod.FirstStart.After(arrived):
		return pod.FirstStart // All its containers have started on the new files.
	}
	return time.Time{}
}

// matters reports whether the pod serves, or did until the reload reached it.
func (pod *reloadingPod) matters() bool { return pod.well || pod.progress.Serving }

// reloaded reports whether the pod is through the first round.
func (pod *reloadingPod) reloaded() bool { return pod.progress.Repeat || !pod.doneAt.IsZero() }

// harmTo says what the reload has done to a pod that served, if anything.
func (s *survey) harmTo(pod *reloadingPod) Failure {
	failed, callsFail := s.r.Cause != "", pod.progress.Failures >= maxFailedCalls && s.Hook != nil
	switch {
	case !pod.progress.Serving:
	case callsFail && pod.progress.Unreached && (pod.well || !pod.Failing(s.Now)):
		return Failure{Cause: HookUnreached, Text: s.describeFailedCalls(pod)}
	case callsFail:
		return Failure{Cause: HookFailed, Text: s.describeFailedCalls(pod)}
	case !failed && !pod.doneAt.IsZero() && s.Now.After(s.shownBy(pod.doneAt)):
		// What happens this much later is judged as it is for a new pod, by the bake and by maxRestarts.
	case pod.Restarts > pod.progress.Restarts && pod.CrashLooping(s.Now):
		s.passed(pod.Crash.StableAt())
		return Failure{Cause: Crashed, Text: "after it got the files, " + pod.DescribeCrash()}
	case !pod.Ready,
		failed && pod.ReadySince.After(pod.progress.RefreshedAt()) && !s.passed(pod.ReadySince.Add(recoverySeconds*time.Second)):
		return Failure{Cause: causeOfUnready(pod.Pod), Text: "pod " + pod.Name + " stopped being ready after it got the files"}
	}
	return Failure{}
}

// shownBy is when a pod's status has the result of a reload at the latest.
func (s *survey) shownBy(reloaded time.Time) time.Time {
	return reloaded.Add(s.watch + statusLag)
}

func (s *survey) describeFailedCalls(pod *reloadingPod) string {
	return fmt.Sprintf("%s failed in pod %s: %s", s.Hook, pod.Name, pod.progress.Error)
}

// firstDone returns when the first serving pod finished the first round, or with repeat the second. It is zero if none has.
func (s *survey) firstDone(repeat bool) (first time.Time) {
	for _, pod := range s.pods {
		at := pod.doneAt
		if pod.progress.Repeat && !repeat {
			at = pod.progress.RefreshedAt().Add(-repeatAfter)
		}
		if pod.progress.Serving && (pod.progress.Repeat || !repeat) && !at.IsZero() && (first.IsZero() || at.Before(first)) {
			first = at
		}
	}
	return first
}

// through reports whether the reload is complete. Of a pod that is down, it waits for one try at most.
func (s *survey) through() bool {
	waitedFor := func(pod *reloadingPod) bool {
		tried := pod.progress.Failures > 0 || pod.progress.Refreshed != 0 && pod.FirstStart.IsZero()
		return !pod.reloaded() && (pod.matters() || !tried)
	}
	return s.enough && !slices.ContainsFunc(s.pods, waitedFor) && s.passed(s.firstDone(false).Add(s.watch))
}

// visits returns what is due now. Pods that are down wait for those that serve, since a call to a lost node hangs.
func (s *survey) visits() []Visit {
	var serving, down []*reloadingPod
	for _, pod := range s.pods {
		switch {
		case slices.Contains(s.NotRotated, pod.Name):
		case pod.matters():
			serving = append(serving, pod)
		default:
			down = append(down, pod)
		}
	}
	switch {
	case s.harm.Cause != "":
		return s.visit(slices.DeleteFunc(serving, func(pod *reloadingPod) bool { return pod.progress.Failures == 0 }))
	case !s.enough:
		return s.visit(down)
	}
	visits := s.visit(s.admitted(serving))
	if len(visits) == 0 && !slices.ContainsFunc(serving, func(pod *reloadingPod) bool { return !pod.reloaded() }) {
		return s.visit(down)
	}
	return visits
}

// admitted returns those of the serving pods that have a round to finish, and do not have to wait for its first pod.
func (s *survey) admitted(serving []*reloadingPod) (admitted []*reloadingPod) {
	for _, repeat := range []bool{false, true} {
		var begun, waiting []*reloadingPod
		for _, pod := range serving {
			switch {
			case pod.doneAt.IsZero() && pod.progress.Serving && pod.progress.Repeat == repeat:
				begun = append(begun, pod)
			case pod.doneAt.IsZero() && !pod.progress.Serving && pod.progress.Repeat == repeat, repeat && s.repeatIsDue(pod):
				waiting = append(waiting, pod)
			}
		}
		// With a hook, the files do nothing until the call, so their delay can pass while the first pod is watched.
		wait, room := s.watch, 0
		if s.Hook != nil {
			wait = max(0, wait-s.Delay)
		}
		if first := s.firstDone(repeat); first.IsZero() {
			room = 1 - len(begun)
		} else if len(waiting) > 0 && s.passed(first.Add(wait)) {
			room = maxRefreshed - len(begun)
		}
		admitted = slices.Concat(admitted, begun, waiting[:max(0, min(room, len(waiting)))])
	}
	return admitted
}

// repeatIsDue reports whether a pod is to begin its second round. One that has stopped serving is left as evidence.
func (s *survey) repeatIsDue(pod *reloadingPod) bool {
	return s.Hook != nil && !pod.progress.Repeat && !pod.doneAt.IsZero() && pod.well == pod.matters() &&
		s.passed(pod.doneAt.Add(repeatAfter-s.Delay))
}

// visit returns the next step of each pod whose time has come.
func (s *survey) visit(pods []*reloadingPod) (visits []Visit) {
	for _, pod := range pods {
		next := Visit{Pod: pod.Name, UID: pod.UID, Progress: pod.progress}
		arrived, running := pod.progress.RefreshedAt().Add(s.Delay), !pod.FirstStart.IsZero()
		switch {
		case !pod.doneAt.IsZero() && !s.repeatIsDue(pod):
			continue
		case !pod.doneAt.IsZero() || pod.progress.Refreshed == 0 || pod.well && !pod.progress.Serving:
			next.Progress = s.beginRound(pod)
		case s.Hook == nil || !running || !s.passed(retryAt(pod.progress)) || !s.passed(arrived):
			continue
		case s.Now.Before(arrived.Add(refreshLasts)):
			next.Call, _ = s.Hook.For(pod.Pod)
			if next.Call == nil {
				continue
			}
		}
		visits = append(visits, next)
	}
	return visits
}

func (s *survey) beginRound(pod *reloadingPod) workload.ReloadProgress {
	progress := workload.ReloadProgress{ID: s.r.Reload.ID, Repeat: pod.reloaded(), Serving: pod.well, Restarts: pod.Restarts}
	if pod.progress.Serving {
		progress.Restarts = pod.progress.Restarts
	}
	if earlier := pod.Reload; earlier != nil && earlier.ID != progress.ID {
		lately := s.Now.Before(s.shownBy(time.UnixMilli(max(earlier.Refreshed, earlier.Called))))
		progress.Unsettled = lately && s.Hook != nil
	}
	return progress
}

func retryAt(progress workload.ReloadProgress) time.Time {
	if progress.Failures <= 0 {
		return time.Time{}
	}
	return time.UnixMilli(progress.Failed).Add(min(firstCallRetry<<min(progress.Failures-1, 16), longestCallRetry))
}
