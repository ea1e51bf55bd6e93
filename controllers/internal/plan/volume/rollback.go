package volume

import (
	corev1 "k8s.io/api/core/v1"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/reload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// allowRollback notes what a rollout, which may be nil, returns to if it fails.
func (e *evaluation) allowRollback(r *Rollout, m *merger) {
	if r == nil {
		return
	}
	w := e.Workload
	if r.Change = e.change; reload.RestartOn(w).Failed() && !w.RolledOut() {
		return // Its pods fail already, on their config, so their failure would say nothing about the volumes.
	}
	r.Template, r.Previous = templateOf(w.OwnersFrame, m.next, m.want), &m.had
	if m.envChanged {
		r.Template = templateWithEnvOf(w, m.next, m.want)
	}
	if unfinished := e.entry.Rollout; unfinished != nil && unfinished.Previous != nil {
		r.Previous = unfinished.Previous // What it has now never worked either.
	}
}

// templateOf identifies a pod template in a way that the defaulting of our own volumes does not change.
func templateOf(frame string, storage *workload.Storage, ours Set) string {
	parts := []string{frame}
	for _, volume := range storage.Volumes {
		if named(ours.Volumes, volume.Name) != nil {
			volume = corev1.Volume{Name: volume.Name}
		}
		parts = append(parts, workload.Hash(volume))
	}
	for _, c := range storage.Containers {
		for _, mount := range c.Mounts {
			parts = append(parts, workload.Hash(Mount{Container: c.Name, VolumeMount: mount}))
		}
	}
	return workload.Hash(parts)
}

// templateWithEnvOf is templateOf for a write that changes variables, and with them the frame.
func templateWithEnvOf(w *workload.Workload, storage *workload.Storage, ours Set) string {
	parts := []string{templateOf(w.BareFrame, storage, ours)}
	for _, c := range storage.Containers {
		for _, variable := range c.Env {
			parts = append(parts, c.Name, workload.Hash(variable))
		}
	}
	return workload.Hash(parts)
}

// rollBack plans the undoing of a rollout that failed, if it was ours alone. It waits for no slot.
func (e *evaluation) rollBack() bool {
	w, failed := e.Workload, e.entry.Rollout
	if !e.wanted || e.Limits.OnFailure != v1alpha1.FailureRollback || failed == nil || !failed.Failed() || failed.Previous == nil {
		return false
	}
	// A restart of Upkeep's own is not another's change. Records of 0.1.0 have the template with that annotation.
	asWeLeftIt := func(frame string) bool { return failed.Template == templateOf(frame, &w.Storage, e.entry.Set) }
	if !asWeLeftIt(w.OwnersFrame) && !asWeLeftIt(w.Frame) && failed.Template != templateWithEnvOf(w, &w.Storage, e.entry.Set) {
		return false
	}
	m, problem := merge(&w.Storage, e.record, e.key, *failed.Previous)
	if problem != nil {
		return false
	}
	entry := e.entry.holding(m.want)
	if entry.Rollout = e.begin(); entry.Rollout != nil {
		entry.Rollout.Spared = failed.Stale // Those that were never replaced are right again.
		entry.Rollout.Urgent = entry.Rollout.Evict
	}
	// If the spec has moved on since, it still gets its try.
	if sameHash(failed.Change, e.change) {
		entry.RolledBack = &RolledBack{Spec: e.revision, Cause: failed.Failure}
		e.step.Failed = []v1alpha1.FailedChange{failed.Blame(w, e.revision, "")}
	}
	e.step.Remove = nil
	e.step.Outcome = outcome.Reconciling.Because(v1alpha1.ReasonRolling, "about to roll back: "+failed.Failure)
	e.step.Write = &rollout.Write{Edit: e.edit(&entry, m), Event: &rollout.Event{
		Reason: v1alpha1.ReasonRolledBack, Note: "rolled back " + describe(e.entry.Set) + ": " + failed.Failure, Warning: true,
	}}
	return true
}

// backOff takes off what is left of the patch, once its owner keeps reverting it. A mount that has lost its volume would
// keep the workload from rolling out anything. It waits for no slot.
func (e *evaluation) backOff(problem *outcome.Outcome) bool {
	if problem == nil || problem.Reason != v1alpha1.ReasonReverted {
		return false
	}
	m, conflict := merge(&e.Workload.Storage, e.record, e.key, Set{})
	if conflict != nil || !m.changed {
		return false
	}
	entry := e.entry.holding(Set{})
	entry.Rollout = nil
	e.step.Outcome, e.step.Remove = *problem, nil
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
	e.step.Failed = []v1alpha1.FailedChange{e.entry.Rollout.progress().Blame(e.Workload, e.revision, "")}
}
