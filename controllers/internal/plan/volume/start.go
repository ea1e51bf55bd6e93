package volume

import (
	"errors"
	"maps"
	"slices"
	"time"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// recheckClaim is how often a conflict over a claim is looked at, since it may end through another workload.
const recheckClaim = 30 * time.Second

var errAltered = errors.New("the API server would store other volumes or mounts than the patch states; " +
	"look for a field that this cluster has turned off, or a mutating webhook")

// start plans the one write that makes a merge real, or returns what stands in its way.
func (e *evaluation) start(m *merger) *outcome.Outcome {
	w := e.Workload
	warning, problem := e.check(m)
	if problem != nil {
		return problem
	}
	entry := e.entry.holding(m.want)
	entry.RolledBack, entry.Rollout = nil, e.begin()
	start := &rollout.Start{Demand: rollout.Demand{Mends: e.entry.Rollout.progress().Failed()}}
	if e.wanted {
		start.Intent, start.Changes = "add "+describe(m.want), []string{e.change, e.revision}
		start.Event = &rollout.Event{Reason: v1alpha1.ReasonPatched, Note: "added " + describe(m.want)}
		if warning != "" {
			start.Event.Note, start.Event.Warning = start.Event.Note+"; "+v1alpha1.ReasonAccessModeConflict+": "+warning, true
		}
		start.ExclusiveClaims = e.exclusiveClaims(w, m.want)
		e.allowRollback(entry.Rollout, m)
		start.Edit, start.Verify = e.edit(&entry, m), e.verifier(m.want)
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

// check makes every check that needs no request.
func (e *evaluation) check(m *merger) (warning string, problem *outcome.Outcome) {
	w := e.Workload
	if e.wanted && e.memo.had == workload.Hash(m.want) && m.changed {
		e.memo.had, e.memo.repairs = "", rollout.Repairs.Count(e.memo.repairs, e.Now)
	}
	if resume := rollout.Repairs.NotBefore(e.memo.repairs); e.wanted && e.Now.Before(resume) {
		e.step.Recheck(resume)
		return "", new(rollout.Reverted(w, "the addition of "+describe(m.want),
			"have that tool ignore them, or move them into its manifest; the next try is at "+resume.UTC().Format(time.RFC3339)))
	}
	if problem = e.missingSource(w, m.want.uses(m.next)); problem != nil {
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

// turn keeps two patches from rolling one workload at once, since neither could then tell whose change failed.
func (e *evaluation) turn() *outcome.Outcome {
	for _, name := range slices.Sorted(maps.Keys(e.record.Patches)) {
		r := e.record.Patches[name].Rollout
		if name == e.name || r == nil || !r.TakesSlot() || !r.Evict && e.Workload.Observed && e.Workload.RolledOutBut(e.Workload.Partition) {
			continue
		}
		// That patch may be suspended, or gone.
		if limit := time.Unix(r.Started, 0).Add(e.Limits.Timeout); e.Now.Before(limit) && !e.Workload.Paused {
			e.step.Recheck(limit)
			return new(outcome.Reconciling.Because(v1alpha1.ReasonWaitingForSlot, "waiting for the rollout of VolumePatch/"+name))
		}
	}
	return nil
}

func (e *evaluation) begin() *Rollout {
	if progress := rollout.Begin(e.Workload, e.entry.Rollout.progress(), e.Limits, false, e.Now); progress != nil {
		return &Rollout{Progress: *progress}
	}
	return nil
}

// verifier accepts a dry run only if planning again on its result would find nothing to do.
func (e *evaluation) verifier(want Set) func(*workload.Workload) error {
	name := e.name
	return func(stored *workload.Workload) error {
		record, _ := RecordOf(stored)
		if m, problem := merge(&stored.Storage, record, name, want); problem != nil || m.changed {
			return errAltered
		}
		return nil
	}
}

// describe names a set's volumes, or failing those its paths, for a message.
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
	if len(names) == 0 {
		return "its volumes"
	}
	return outcome.Enumerate(names)
}
