package reload

import (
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
		e.record.Rollout = e.begin(e.delivered, false, w.Lingering)
	}
	if e.record.Rollout == nil {
		return
	}
	r := *e.record.Rollout
	e.record.Rollout = &r

	wentBack := slices.Contains(r.Replaces, w.Template)
	if wentBack && e.memo.undone && r.Failure == "" {
		r.Failure = "it was rolled back" // Recorded at once, since our next write removes the evidence.
	}
	if wentBack && w.Observed {
		if slices.ContainsFunc(e.Pods().Items, r.missed) {
			e.reverted(&r)
			return
		}
		r.Replaces = slices.DeleteFunc(slices.Clone(r.Replaces), func(template string) bool { return template == w.Template })
	}
	result := rollout.Follow(&r.Progress, changeOf(r.Inputs), e.View, e.Limits, &e.memo.timer)
	if result.Rollout == nil {
		e.record.Rollout = nil
		return
	}
	r.Progress, e.step, e.again = *result.Rollout, result.Step, result.Again
	e.step.Broken = e.changes(r.broken(e.dueInputs()))
}

// missed reports whether a pod is older than the rollout, and yet is not going to be replaced.
func (r *Rollout) missed(pod workload.Pod) bool {
	return !pod.Terminating && !pod.Outdated && pod.Created.Unix() <= r.Started
}

// reverted handles a pod template that went back while old pods still ran. A tool
// that strips our annotation gets another try. A person's rollback is respected.
func (e *evaluation) reverted(r *Rollout) {
	r.Abandoned = r.Abandoned || r.Failure != "" || r.Retries >= maxRetries
	e.step.Broken = e.changes(r.broken(e.dueInputs()))
	if e.again = !r.Abandoned || e.evicts() && r.Failure == ""; e.again {
		e.step.HoldsSlot = r.TakesSlot() && !r.Abandoned
		return
	}
	if r.Failure == "" {
		e.step.Outcome = rollout.Reverted(e.Workload, "the restart for "+changeOf(r.Inputs),
			"have that tool ignore the annotation "+v1alpha1.RestartedAtAnnotation+", or set strategy: Evict")
		return
	}
	e.step.Outcome = outcome.Stalled.Becausef(v1alpha1.ReasonReverted,
		"its template was rolled back by %q, and old pods still lack %s; fix the source, or run kubectl rollout restart",
		e.Workload.LastWriter, changeOf(r.Inputs))
}

// broken returns the inputs that are blamed for this workload's failure. A source that has changed again since, as
// those of the replaced inputs have, is blamed no longer.
func (r *Rollout) broken(replaced []string) []string {
	broken := r.Suspects
	if r.Failed() {
		broken = r.Inputs
	}
	sources := describe(replaced)
	return slices.DeleteFunc(slices.Clone(broken), func(name string) bool { return slices.Contains(sources, parseInput(name).String()) })
}

// begin returns the rollout that delivers some inputs, and whatever an unfinished one has not.
func (e *evaluation) begin(inputs []string, evict bool, replaces []string) *Rollout {
	next := Rollout{Inputs: inputs, Replaces: replaces}
	if previous := e.record.Rollout; previous != nil {
		next.Inputs, next.Suspects = union(previous.Inputs, inputs), previous.broken(inputs)
		if len(inputs) == 0 {
			next.Retries = previous.Retries + 1
		}
	}
	progress := rollout.Begin(e.Workload, e.record.Rollout.progress(), e.Limits, evict, e.Now)
	if progress == nil {
		return nil
	}
	next.Progress = *progress
	return &next
}
