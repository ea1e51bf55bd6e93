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
	// briefWatch bounds the wait for the first pod's readiness probe, unless the bake is longer.
	briefWatch = 8 * time.Second
	// statusLag allows for a kubelet to report what a probe has found.
	statusLag = 10 * time.Second
	// recoverySeconds is how long a pod that stopped being ready has to be ready again.
	recoverySeconds = 30
	// maxRefreshed bounds the pods of a workload that have been annotated and not yet called.
	maxRefreshed = 64
)

// survey is the pods of a reload at one moment.
type survey struct {
	InPlace
	f    *follower
	pods []*reloadingPod
	// serving counts all of the workload's pods that do, and enough means that they are as many as before.
	serving int32
	enough  bool
	// harmed is a pod on which the reload has failed, or nil.
	harmed *reloadingPod
}

type reloadingPod struct {
	*workload.Pod
	progress workload.ReloadProgress
	// well means that it serves now.
	well bool
	// doneAt is when it finished its present round, or zero.
	doneAt time.Time
}

func (f *follower) survey(how InPlace, pods []workload.Pod) *survey {
	s := &survey{InPlace: how, f: f}
	s.serving, s.enough = f.serving(f.Workload, pods)
	for i := range pods {
		if pod := &pods[i]; !pod.Terminating && f.Rollout.Stale.has(*pod) {
			next := &reloadingPod{Pod: pod, progress: f.Rollout.progressOf(pod), well: pod.Ready && !pod.CrashLooping(f.Now)}
			next.doneAt = s.doneAt(next)
			if s.pods = append(s.pods, next); s.harmed == nil && s.harmTo(next) != "" {
				s.harmed = next
			}
		}
	}
	return s
}

func (s *survey) doneAt(pod *reloadingPod) time.Time {
	switch arrived := pod.progress.RefreshedAt().Add(s.Delay); {
	case pod.progress.Refreshed == 0:
	case pod.progress.Called != 0:
		return time.UnixMilli(pod.progress.Called)
	case s.Hook == nil && s.reached(arrived):
		return arrived
	case !pod.progress.Serving && pod.FirstStart.After(arrived):
		return pod.FirstStart // All its containers have started on the new files.
	}
	return time.Time{}
}

// reached reports whether a time has come. If not, the workload is planned again then.
func (s *survey) reached(at time.Time) bool {
	if s.f.Now.Before(at) {
		s.f.Recheck(at)
		return false
	}
	return true
}

// matters reports whether the pod serves, or did until the reload reached it.
func (pod *reloadingPod) matters() bool { return pod.well || pod.progress.Serving }

// reloaded reports whether the pod is through the first round.
func (pod *reloadingPod) reloaded() bool { return pod.progress.Repeat || !pod.doneAt.IsZero() }

// harmTo says what the reload has done to a pod that served, or is empty.
func (s *survey) harmTo(pod *reloadingPod) string {
	failed := s.f.Rollout.Failure != ""
	switch {
	case !pod.progress.Serving:
	case pod.progress.Failures >= maxFailedCalls && s.Hook != nil:
		return s.describeFailedCalls(pod)
	case !failed && !pod.doneAt.IsZero() && s.f.Now.After(s.shownBy(pod.doneAt)):
		// What happens this much later is judged as it is for a new pod, by the bake and by maxRestarts.
	case pod.Restarts > pod.progress.Restarts && pod.CrashLooping(s.f.Now):
		s.reached(pod.Crash.RunningSince.Add(pod.Crash.StableAfter()))
		return "after it got the files, " + pod.DescribeCrash()
	case !pod.Ready,
		failed && pod.ReadySince.After(pod.progress.RefreshedAt()) && !s.reached(pod.ReadySince.Add(recoverySeconds*time.Second)):
		return "pod " + pod.Name + " stopped being ready after it got the files"
	}
	return ""
}

// shownBy is when a pod's status has the result of a reload at the latest.
func (s *survey) shownBy(reloaded time.Time) time.Time {
	return reloaded.Add(s.f.Workload.ProbeLag + statusLag)
}

func (s *survey) describeFailedCalls(pod *reloadingPod) string {
	return fmt.Sprintf("%s failed in pod %s: %s", s.Hook, pod.Name, pod.progress.Error)
}

// watch is how long the first pod has to stay well before the others are told.
func (s *survey) watch() time.Duration {
	return min(s.f.Workload.ProbeLag, max(briefWatch, s.f.limits.Bake))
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
	return s.enough && !slices.ContainsFunc(s.pods, waitedFor) && s.reached(s.firstDone(false).Add(s.watch()))
}

// visits returns what is due now. Pods that are down wait for those that serve, since a call to a lost node hangs.
func (s *survey) visits() []Visit {
	var serving, down []*reloadingPod
	for _, pod := range s.pods {
		if pod.matters() {
			serving = append(serving, pod)
		} else {
			down = append(down, pod)
		}
	}
	switch {
	case s.harmed != nil:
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
		wait, room := s.watch(), 0
		if s.Hook != nil {
			wait = max(0, wait-s.Delay)
		}
		if first := s.firstDone(repeat); first.IsZero() {
			room = 1 - len(begun)
		} else if len(waiting) > 0 && s.reached(first.Add(wait)) {
			room = maxRefreshed - len(begun)
		}
		admitted = slices.Concat(admitted, begun, waiting[:max(0, min(room, len(waiting)))])
	}
	return admitted
}

// repeatIsDue reports whether a pod is to begin its second round. One that has stopped serving is left as evidence.
func (s *survey) repeatIsDue(pod *reloadingPod) bool {
	return s.Hook != nil && !pod.progress.Repeat && !pod.doneAt.IsZero() && pod.well == pod.matters() &&
		s.reached(pod.doneAt.Add(repeatAfter-s.Delay))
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
		case s.Hook == nil || !running || !s.reached(retryAt(pod.progress)) || !s.reached(arrived):
			continue
		case s.f.Now.Before(arrived.Add(refreshLasts)):
			if next.Call, _ = s.Hook.For(pod.Pod); next.Call == nil {
				continue
			}
		}
		visits = append(visits, next)
	}
	return visits
}

func (s *survey) beginRound(pod *reloadingPod) workload.ReloadProgress {
	progress := workload.ReloadProgress{ID: s.f.Rollout.Reload.ID, Repeat: pod.reloaded(), Serving: pod.well, Restarts: pod.Restarts}
	if pod.progress.Serving {
		progress.Restarts = pod.progress.Restarts
	}
	if earlier := pod.Reload; earlier != nil && earlier.ID != progress.ID {
		lately := s.f.Now.Before(s.shownBy(time.UnixMilli(max(earlier.Refreshed, earlier.Called))))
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
