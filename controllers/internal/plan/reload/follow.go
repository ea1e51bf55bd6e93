package reload

import (
	"cmp"
	"slices"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// maxRetries is how often a restart that someone reverts in mid-rollout is begun again.
const maxRetries = 2

// follow brings the recorded rollout up to date.
func (e *evaluation) follow() {
	w := e.Workload
	if len(e.delivered) > 0 && w.Mode == workload.Rolls && !w.RolledOut() {
		// The owner's rollout delivers the change, and Ready waits for it like one of ours.
		e.record.Rollout = e.begin(e.delivered, e.beginRestart(false), w.Lingering)
	}
	if e.record.Rollout == nil {
		return
	}
	r := *e.record.Rollout
	e.record.Rollout = &r

	if slices.Contains(r.Replaces, w.Template) && e.wentBack(&r) {
		return
	}
	view := e.View
	view.Hold = e.holdOnReload()
	result := rollout.Follow(&r.Progress, changeOf(r.Inputs), view, e.Limits, &e.memo.timer)
	if result.Rollout == nil {
		e.record.Rollout = nil
		return
	}
	r.Progress, e.step = *result.Rollout, result.Step
	e.again = result.Again || result.Reason == v1alpha1.ReasonNotRestarted && e.evicts(r.Inputs)
	if !r.Unfinished() {
		r = Rollout{Progress: r.Progress, Inputs: r.Inputs}
	}
	if e.blame(&r); e.step.HoldsSlot {
		e.step.Group = e.groupOf(r.Inputs)
	}
	due := e.dueInputs()
	current := slices.DeleteFunc(slices.Clone(r.Inputs), func(name string) bool { return slices.Contains(due, name) })
	e.step.Credit(&r.Progress, e.valuesOf(current))
}

// wentBack handles a pod template that is again one of those that the rollout replaces. It reports whether that has
// undone the restart, which it has if pods from before it are going to stay.
func (e *evaluation) wentBack(r *Rollout) bool {
	w := e.Workload
	// Each of these is recorded at once, since our next write removes the evidence. kubectl rollout undo brings back a
	// Deployment's old record. On other kinds it leaves no trace, so whatever spares the record is taken for it.
	r.Overwritten = r.Overwritten || e.memo.wiped && !e.memo.undone
	if e.memo.undone || w.Resource != workload.Deployments && !r.Overwritten {
		r.Failure = cmp.Or(r.Failure, "it was rolled back")
	}
	if !w.Observed {
		return false
	}
	// A DaemonSet's pods are all marked outdated by any change of its template, even those that it goes on to keep.
	older := func(pod workload.Pod) bool { return !pod.Terminating && pod.Created.Unix() <= r.Started }
	kept := func(pod workload.Pod) bool {
		return older(pod) && (!pod.Outdated || w.Resource == workload.DaemonSets && w.Updated > 0)
	}
	if pods := e.Pods().Items; slices.ContainsFunc(pods, kept) {
		e.reverted(r)
		return true
	}
	r.Replaces = slices.DeleteFunc(slices.Clone(r.Replaces), func(template string) bool { return template == w.Template })
	return false
}

// reverted handles a pod template that went back while old pods still ran. A tool
// that strips our annotation gets another try. A person's rollback is respected.
func (e *evaluation) reverted(r *Rollout) {
	r.Abandoned = r.Abandoned || r.Failure != "" || r.Retries >= maxRetries
	e.blame(r)
	if e.again = !r.Abandoned || e.evicts(r.Inputs) && r.Failure == ""; e.again {
		e.step.HoldsSlot = r.TakesSlot() && !r.Abandoned
		return
	}
	if r.Failure == "" {
		e.step.Outcome = rollout.Reverted(e.Workload, "the restart for "+changeOf(r.Inputs),
			"have that tool ignore the annotation "+v1alpha1.RestartedAtAnnotation+", or set strategy: Evict")
		return
	}
	e.step.Outcome = outcome.Stalled.Becausef(v1alpha1.ReasonReverted,
		"its template was rolled back%s, and old pods still lack %s; fix the source, or run kubectl rollout restart",
		rollout.ByWriter(e.Workload), changeOf(r.Inputs))
}

// evicts reports whether a restart for some inputs would take the pods out itself.
func (e *evaluation) evicts(inputs []string) bool { return e.Strategy.choose(e, inputs) == Evict }

func (e *evaluation) beginRestart(evict bool) *rollout.Progress {
	return rollout.Begin(e.View, e.record.Rollout.progress(), e.Limits, evict, e.memo.availableThen)
}

// begin returns the rollout that delivers some inputs, and whatever an unfinished one has not. It is nil if progress is.
func (e *evaluation) begin(inputs []string, progress *rollout.Progress, replaces []string) *Rollout {
	if progress == nil {
		return nil
	}
	next := Rollout{Progress: *progress, Inputs: inputs, Replaces: replaces}
	if previous := e.record.Rollout; previous.progress().Unfinished() {
		next.Inputs, next.Suspects = union(previous.Inputs, inputs), previous.broken(inputs)
		if len(inputs) == 0 {
			next.Retries = previous.Retries + 1
		}
	}
	return &next
}
