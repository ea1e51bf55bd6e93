package volume

import (
	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/plan/reload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// allowRollback notes what a rollout, which may be nil, returns to if it fails.
func (e *evaluation) allowRollback(r *Rollout, m *merger) {
	if r == nil {
		return
	}
	r.Change = e.change
	if reload.RestartOn(e.Workload).HasFailed() && !e.Workload.RolledOut() {
		return // Its pods fail already, on their config, so their failure would say nothing about the volumes.
	}
	r.Previous = &m.had
	if unfinished := e.entry.Rollout; unfinished != nil && unfinished.Previous != nil {
		r.Previous = unfinished.Previous // What it has now never worked either.
	}
}

// rollBack plans the undoing of a rollout that failed, if it was ours alone. It waits for no slot.
func (e *evaluation) rollBack() bool {
	w, failed := e.Workload, e.entry.Rollout
	if !e.wanted || e.Limits.OnFailure != v1alpha1.FailureRollback || !failed.base().HasFailed() || failed.Previous == nil ||
		failed.TemplateHash != w.HashWith(&w.Storage, e.entry.Volumes) {
		return false
	}
	m, problem := merge(&w.Storage, e.record, e.key, *failed.Previous)
	if problem != nil {
		return false
	}
	entry := e.entry.holding(m.want)
	entry.Rollout = e.begin(m)
	if entry.Rollout != nil {
		entry.Rollout.Spared = failed.Stale // Those that were never replaced are right again.
		entry.Rollout.BypassesFreeze = entry.Rollout.Method.ByPod()
	}
	// If the spec has moved on since, it still gets its try.
	if sameHash(failed.Change, e.change) {
		entry.RolledBack = &RolledBack{Spec: e.revision, Cause: failed.Text}
		e.step.Failed = e.failure(failed, e.revision)
	}
	e.step.Remove, e.step.Demand = nil, nil
	e.step.Outcome = outcome.Reconciling.Because(v1alpha1.ReasonRolling, "about to roll back: "+failed.Text)
	e.step.Write = &rollout.Write{Edit: e.edit(&entry, m), Event: &rollout.Event{
		Reason: v1alpha1.ReasonRolledBack, Note: "rolled back " + describe(e.entry.Set) + ": " + failed.Text, Warning: true,
	}}
	return true
}

// backOff takes off what is left of the patch, once its owner keeps reverting it. A mount that has lost its volume would
// keep the workload from rolling out anything. It waits for no slot.
func (e *evaluation) backOff() bool {
	if e.step.Gate != rollout.BackOff {
		return false
	}
	m, conflict := merge(&e.Workload.Storage, e.record, e.key, Set{})
	if conflict != nil || !m.changed {
		return false
	}
	entry := e.entry.holding(Set{})
	entry.Rollout = nil
	e.step.Remove = nil
	e.step.Write = &rollout.Write{Edit: e.edit(&entry, m), Event: &rollout.Event{
		Reason: v1alpha1.ReasonUnpatched, Note: "removed " + describe(m.had) + ", since the rest keeps being reverted", Warning: true,
	}}
	return true
}

// rolledBack reports a workload that this very spec has failed on.
func (e *evaluation) rolledBack() {
	message := "it was rolled back, since its rollout failed: " + e.entry.RolledBack.Cause +
		"; workloads that still wait get nothing, nor do those created later, until you change the patch's spec, " +
		"or leave this one out by a label that the targets exclude"
	if e.step.Reason != "" {
		message += "; the rollback: " + e.step.Message
	}
	e.step.Outcome = outcome.Stalled.Because(v1alpha1.ReasonRolledBack, message)
	e.step.Failed = e.failure(e.entry.Rollout, e.revision)
}
