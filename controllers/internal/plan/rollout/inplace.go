package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/hook"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// inPlace drives a reload in place, as a whole. survey.go decides what each of its pods needs next.
type inPlace struct{}

// Reloading is how running pods get new files.
type Reloading struct {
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
}

func (inPlace) obstacle(d *Delivery) outcome.Outcome {
	return cmp.Or(d.Forbidden, d.Limits.Reloading.Hook.Misfit(d.lacking(d.WatchedPods())))
}

func (inPlace) start(d *Delivery, r *Rollout, _ *workload.Edit) {
	r.Reload, r.Stale = &Reload{ID: d.Now.UnixMilli()}, cohortOf(d.lacking(d.Pods()))
	if d.Rollout != nil && d.Rollout.Reload != nil {
		r.Reload.ID = max(r.Reload.ID, d.Rollout.Reload.ID+1)
	}
}

func (d *Delivery) lacking(pods *workload.Pods) []workload.Pod {
	return slices.DeleteFunc(slices.Clone(pods.Items), func(pod workload.Pod) bool { return pod.Terminating || !d.Lacks(pod) })
}

// progress follows a reload until each pod that runs has had its first call.
func (inPlace) progress(o *observer) progress {
	if o.Limits.Method != InPlace || o.r.Reload == nil {
		return progress{again: true, hold: outcome.Reconciling.Because(v1alpha1.ReasonRolling, "its policy no longer reloads in place")}
	}
	s := o.survey(o.Limits.Reloading, o.Pods().Items)
	p := s.next()
	if s.harm.Cause == "" && s.through() {
		return progress{delivered: true, hooked: s.Hook != nil, visits: p.visits}
	}
	first := s.firstDone(false)
	p.waiting = !first.IsZero() && !s.passed(first.Add(s.watch))
	p.reason, p.counts = v1alpha1.ReasonReloading, &counts{desired: o.Workload.Desired, serving: s.available}
	failing := ""
	for _, pod := range s.pods {
		if pod.reloaded() {
			p.counts.updated++
			continue
		}
		p.counts.old++
		if pod.progress.Failures > 0 && s.Hook != nil {
			failing = "; " + s.describeFailedCalls(pod)
		} else if slices.Contains(o.NotRotated, pod.Name) {
			failing = cmp.Or(failing, "; the CSI driver has yet to rotate the mount of pod "+pod.Name)
		}
	}
	p.summary = fmt.Sprintf("%d of %d pods reloaded in place%s", p.counts.updated, len(s.pods), failing)
	return p
}

// afterwards makes the calls that Ready does not wait for: the second of each pod, and the first of a pod that was down.
func (inPlace) afterwards(o *observer) progress {
	if o.Limits.Method != InPlace || o.r.Reload == nil {
		return progress{}
	}
	how := o.Limits.Reloading
	if !o.r.Reload.Hooked {
		how.Hook = nil
	}
	if s := o.survey(how, o.WatchedPods().Items); s.harm.Cause == "" && len(s.visits()) == 0 {
		return progress{}
	}
	return o.survey(how, o.Pods().Items).next()
}

// next returns the visits that are due, or what holds them.
func (s *survey) next() progress {
	p := progress{harm: s.harm, hold: cmp.Or(s.Forbidden, s.holdByPod("go on reloading pods"))}
	for _, pod := range s.pods {
		p.hold = cmp.Or(p.hold, s.Hook.Misfit([]workload.Pod{*pod.Pod}))
	}
	if p.hold.Reason == "" {
		p.visits = s.visits()
	}
	return p
}

// progressOf returns how far the rollout is with a pod. That is the zero value unless it is a reload, and has reached the pod.
func (r *Rollout) progressOf(pod *workload.Pod) workload.ReloadProgress {
	if r.Reload == nil || pod.Reload == nil || pod.Reload.ID != r.Reload.ID {
		return workload.ReloadProgress{}
	}
	progress := *pod.Reload
	if progress.Unsettled && progress.Called == 0 && !pod.Ready {
		progress.Serving = false // The earlier change has taken it down, and this one may be the fix.
	}
	return progress
}
