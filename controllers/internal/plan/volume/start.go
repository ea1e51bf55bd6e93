package volume

import (
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/gate"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/reload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// recheckClaim is how often a conflict over a claim is looked at, since it may end through another workload.
const recheckClaim = 30 * time.Second

var errAltered = errors.New("the API server would store other volumes, mounts or variables than the patch states; " +
	"look for a field that this cluster has turned off, or a mutating webhook")

// start plans the one write that makes a merge real, or returns what stands in its way.
func (e *evaluation) start(m *merger) *outcome.Outcome {
	w := e.Workload
	forced := e.forced(m)
	warning, problem := e.check(m, !forced.IsZero())
	if problem != nil {
		return problem
	}
	entry := e.entry.holding(m.want)
	entry.RolledBack, entry.Rollout = nil, e.begin()
	start := &rollout.Start{Demand: rollout.Demand{Mends: e.entry.Rollout.progress().Failed(), Forced: forced}}
	if r := entry.Rollout; r != nil {
		r.Urgent = r.Evict && start.Urgent()
	}
	if e.wanted {
		start.Intent, start.Changes, start.Values = "add "+describe(m.want), []string{e.revision}, e.values()
		start.Event = &rollout.Event{Reason: v1alpha1.ReasonPatched, Note: "added " + describe(m.want)}
		start.Remarks = e.remarks(m, warning)
		start.Event.Note, start.Event.Warning = start.Event.Note+start.Remarks, warning != ""
		start.ExclusiveClaims = e.exclusiveClaims(w, m.want)
		e.allowRollback(entry.Rollout, m)
		start.Edit, start.Verify = e.edit(&entry, m), e.verifier(m)
	} else {
		start.Intent = "remove " + describe(e.entry.Set)
		start.Event = &rollout.Event{Reason: v1alpha1.ReasonUnpatched, Note: "removed " + describe(e.entry.Set)}
		if start.Edit = e.edit(&entry, m); !worthFollowing(w, entry.Rollout) {
			start.Edit = e.edit(nil, m)
		}
	}
	start.NeedsSlot = entry.Rollout != nil && entry.Rollout.Paced
	e.step.Start, e.step.Remove = start, nil
	e.step.Outcome = outcome.Reconciling.Because(v1alpha1.ReasonRolling, "about to "+start.Intent)
	return nil
}

// forced returns upkeep.dev/now if the merge was due by then, or else zero. Nothing stored says since when it has been,
// so a new manager asks for a new annotation.
func (e *evaluation) forced(m *merger) gate.Instant {
	// The annotation's watch may be ahead of the patch's.
	const lag = time.Second
	if want := workload.Hash(m.want); e.memo.dueFor != want {
		e.memo.dueFor, e.memo.dueSince = want, e.Now
	}
	if !e.Forced.Covers(e.memo.dueSince.Add(-lag)) {
		return gate.Instant{}
	}
	return e.Forced
}

// check makes every check that needs no request.
func (e *evaluation) check(m *merger, forced bool) (warning string, problem *outcome.Outcome) {
	w := e.Workload
	if e.wanted && e.memo.had == workload.Hash(m.want) && m.changed {
		e.memo.had, e.memo.repairs = "", rollout.Repairs.Count(e.memo.repairs, e.Now)
	}
	if resume := rollout.Repairs.NotBefore(e.memo.repairs); e.wanted && e.Now.Before(resume) && !forced {
		e.step.Recheck(resume)
		return "", new(rollout.Reverted(w, "the addition of "+describe(m.want),
			"turn on injection, or move them into its manifest; the next try is at "+resume.UTC().Format(time.RFC3339)))
	}
	if problem = e.missingSource(w, m.want, m.next); problem != nil {
		return "", problem
	}
	if problem, warning = e.accessModes(w, m.want); problem != nil {
		e.step.Recheck(e.Now.Add(recheckClaim))
		return "", problem
	}
	if w.Paused && !e.deleting {
		return "", new(rollout.Paused("the change of volumes"))
	}
	return warning, e.turn()
}

// turn keeps the patch from rolling a workload during a restart or another patch's rollout, since neither could then
// tell whose change failed.
func (e *evaluation) turn() *outcome.Outcome {
	w, others := e.Workload, map[string]*rollout.Progress{"its restart for a change of config": reload.RestartOn(e.Workload)}
	for name, entry := range e.record.Patches {
		if name != e.key {
			others["the rollout of "+nameOf(name)] = entry.Rollout.progress()
		}
	}
	for _, what := range slices.Sorted(maps.Keys(others)) {
		r := others[what]
		if !r.TakesSlot() || !r.Evict && r.BakingSince == 0 && w.Replaced() && w.FullyAvailable() {
			continue
		}
		// Its policy may be suspended, or gone.
		if limit := time.Unix(r.Started, 0).Add(e.Limits.Timeout); e.Now.Before(limit) && !w.Paused {
			e.step.Recheck(limit)
			return new(outcome.Reconciling.Because(v1alpha1.ReasonWaitingForSlot, "waiting for "+what))
		}
	}
	return nil
}

func (e *evaluation) begin() *Rollout {
	if progress := rollout.Begin(e.View, e.entry.Rollout.progress(), e.Limits, false, 0); progress != nil {
		return &Rollout{Progress: *progress}
	}
	return nil
}

// verifier accepts a dry run only if the new pods would be admitted, and planning again would find nothing to do.
func (e *evaluation) verifier(planned *merger) func(rollout.DryRun) error {
	name := e.key
	return func(result rollout.DryRun) error {
		record, _ := RecordOf(result.Stored)
		if m, problem := merge(&result.Stored.Storage, record, name, planned.want); problem != nil || m.changed {
			return errAltered
		}
		added := slices.DeleteFunc(slices.Clone(planned.want.Volumes), func(v corev1.Volume) bool { return has(planned.had.Volumes, v) })
		return checkPodSecurity(added, result)
	}
}

// describe names a set's volumes, paths and variables, for a message.
func describe(set Set) string {
	var names []string
	for _, volume := range set.Volumes {
		names = append(names, "volume "+volume.Name)
	}
	for _, mount := range set.Mounts {
		if name := "mount " + mount.MountPath; !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for _, variable := range set.Env {
		if name := "variable " + variable.Name; !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return "its volumes"
	}
	return outcome.Enumerate(names)
}
