package rollout

import (
	"fmt"
	"time"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/hook"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// This file follows a reload in place, as a whole. survey.go decides what each of its pods needs next.

// InPlace is how running pods get new files.
type InPlace struct {
	// Hook is nil if the files are only refreshed.
	Hook *hook.Hook
	// Delay is how long the files are given to arrive.
	Delay time.Duration
}

// Reload is what a workload's record has of a reload in place. How far it is with each pod is stored on that pod.
type Reload struct {
	// ID tells it from earlier reloads.
	ID int64 `json:"id"`
	// Hooked means that it completed with a hook. A hook that the policy gets later is for later changes.
	Hooked bool `json:"hooked,omitempty"`
	// Unreached means that it has failed on a hook that gave no answer, which says nothing about the change.
	Unreached bool `json:"unreached,omitempty"`
}

// progressOf returns how far the rollout is with a pod. That is the zero value unless it is a reload, and has reached the pod.
func (p *Progress) progressOf(pod *workload.Pod) workload.ReloadProgress {
	if p.Reload == nil || pod.Reload == nil || pod.Reload.ID != p.Reload.ID {
		return workload.ReloadProgress{}
	}
	progress := *pod.Reload
	if progress.Unsettled && progress.Called == 0 && !pod.Ready {
		progress.Serving = false // The earlier change has taken it down, and this one may be the fix.
	}
	return progress
}

// inPlace follows a reload until each pod that runs has had its first call.
func (f *follower) inPlace() {
	p := f.Rollout
	if f.limits.InPlace == nil {
		f.park(outcome.Reconciling.Because(v1alpha1.ReasonRolling, "its policy no longer reloads in place"))
		f.Again = true
		return
	}
	s := f.survey(*f.limits.InPlace, f.Pods().Items)
	held := f.holdOn(s)
	if held.Reason == "" {
		f.Visits = s.visits()
	}
	switch {
	case s.harmed != nil:
		s.recordFailure()
		f.failed()
	case s.through():
		f.bake()
	case held.Reason != "" && p.Failure == "":
		f.park(held)
	default:
		c, count := s.count()
		f.underWay(v1alpha1.ReasonReloading, &c, count)
	}
}

// afterReload makes the calls that Ready does not wait for: the second of each pod, and the first of a pod that was down.
func (f *follower) afterReload() {
	if f.limits.InPlace == nil {
		return
	}
	how := *f.limits.InPlace
	if !f.Rollout.Reload.Hooked {
		how.Hook = nil
	}
	if s := f.survey(how, f.WatchedPods().Items); s.harmed == nil && len(s.visits()) == 0 {
		return
	}
	s := f.survey(how, f.Pods().Items)
	if s.harmed != nil {
		s.recordFailure()
		f.failLate()
	} else if f.holdOn(s).Reason == "" {
		f.Visits = s.visits()
	}
}

// recordFailure is for a survey that has a harmed pod. The first failure stands, unless it was only that a hook gave no answer.
func (s *survey) recordFailure() {
	p := s.f.Rollout
	reload := *p.Reload
	if unreached := s.harmed.well && s.harmed.progress.Unreached; p.Failure == "" || reload.Unreached && !unreached {
		p.Failure, reload.Unreached = s.harmTo(s.harmed), unreached
	}
	p.Reload, p.BakingSince = &reload, 0
}

// holdOn has a reason if no pod may be visited now.
func (f *follower) holdOn(s *survey) outcome.Outcome {
	switch {
	case f.Hold.Reason != "":
		return f.Hold
	case f.Workload.Paused:
		return Paused(f.what)
	case f.frozen():
		f.Recheck(f.Freeze.Until)
		return f.Freeze.Hold("go on reloading pods for " + f.what)
	}
	for _, pod := range s.pods {
		if lacks := s.Hook.Misfit([]workload.Pod{*pod.Pod}); lacks.Reason != "" {
			return lacks
		}
	}
	return outcome.Outcome{}
}

// count is the progress of a reload, for its timer and for a message.
func (s *survey) count() (counts, string) {
	c, failing := counts{desired: s.f.Workload.Desired, serving: s.serving}, ""
	for _, pod := range s.pods {
		if pod.reloaded() {
			c.updated++
		} else if c.old++; pod.progress.Failures > 0 {
			failing = "; " + s.describeFailedCalls(pod)
		}
	}
	return c, fmt.Sprintf("%d of %d pods reloaded in place%s", c.updated, len(s.pods), failing)
}
