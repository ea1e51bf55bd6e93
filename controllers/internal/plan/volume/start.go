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

// request takes a merge through the gates, and if they are open, plans the one write that makes it real.
func (e *evaluation) request(m *merger) {
	w, r := e.Workload, e.begin(m)
	demand := rollout.Demand{
		Intent: "remove " + describe(e.entry.Set), NeedsSlot: r.base().CanFail(),
		Forced: e.forced(m), Recovery: e.entry.Rollout.base().HasFailed(), PodsFailed: e.entry.Rollout.base().PodsFailed(), SecondTry: true,
	}
	if e.wanted {
		demand.Intent, demand.Values, demand.ExclusiveClaims = "add "+describe(m.want), []string{e.change}, e.exclusiveClaims(w, m.want)
	}
	conditions, warning := e.conditions(m)
	if !e.step.Ask(e.View, demand, conditions) {
		return
	}
	if r != nil {
		r.BypassesFreeze = r.Method.ByPod() && demand.Passes(rollout.Freeze)
	}
	entry, start := e.entry.holding(m.want), &rollout.Start{}
	entry.RolledBack, entry.Rollout = nil, r
	if e.wanted {
		e.allowRollback(r, m)
		start.Remarks = e.remarks(m, warning)
		start.Event = &rollout.Event{Reason: v1alpha1.ReasonPatched, Note: "added " + describe(m.want) + start.Remarks, Warning: warning != ""}
		start.Edit, start.Verify = e.edit(&entry, m), e.verifier(m)
	} else {
		start.Event = &rollout.Event{Reason: v1alpha1.ReasonUnpatched, Note: "removed " + describe(e.entry.Set)}
		start.Edit = e.edit(nil, m)
		if worthFollowing(w, r) {
			start.Edit = e.edit(&entry, m)
		}
	}
	e.step.Start, e.step.Remove = start, nil
}

// forced returns upkeep.dev/now if the merge was due by then, or else zero.
func (e *evaluation) forced(m *merger) gate.Instant {
	// The annotation's watch may be ahead of the patch's.
	const lag = time.Second
	if want := workload.Hash(m.want); e.memo.dueFor != want {
		e.memo.dueFor, e.memo.dueSince = want, e.Now.Add(-lag)
		if e.memo.had == "" && e.memo.repairs.Times == nil {
			e.memo.dueSince = e.dueAtFirstSight()
		}
	}
	if !e.Forced.Covers(e.memo.dueSince) {
		return gate.Instant{}
	}
	return e.Forced
}

// dueAtFirstSight is since when a merge has been due that this manager has not seen become so: since the patch's spec was last
// written, the workload was created, or the patch's last rollout there began.
func (e *evaluation) dueAtFirstSight() time.Time {
	times := []time.Time{e.patch.SpecWritten(), e.Workload.Created}
	if !e.Inherited {
		times = append(times, e.Workload.LastWritten().Add(-time.Second)) // A label may just have made it a target.
	}
	if e.entry.Rollout != nil {
		times = append(times, time.Unix(e.entry.Rollout.Started, 0))
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

// conditions makes every check that needs no request. warning is about a merge that may go ahead.
func (e *evaluation) conditions(m *merger) (c rollout.Conditions, warning string) {
	w := e.Workload
	c.What, c.Paused = what, w.Paused && !e.deleting
	if e.wanted && e.memo.had == workload.Hash(m.want) && m.changed {
		e.memo.had, e.memo.repairs = "", rollout.Repairs.Count(e.memo.repairs, e.Now)
	}
	if resume := rollout.Repairs.NotBefore(e.memo.repairs); e.wanted && e.Now.Before(resume) {
		c.BackOff = rollout.Hold{Until: resume, Outcome: rollout.Reverted(w, "the addition of "+describe(m.want),
			"turn on injection, or move them into its manifest; the next try is at "+resume.UTC().Format(time.RFC3339))}
	}
	if missing := e.missingSource(w, m.want, m.next); missing != nil {
		c.Missing = *missing
	}
	conflict, warning := e.accessModes(w, m.want)
	if conflict != nil {
		c.Obstacle = rollout.Hold{Outcome: *conflict, Until: e.Now.Add(recheckClaim)}
	} else if refusal := unmountable(w, m); refusal != nil {
		c.Obstacle = rollout.Hold{Outcome: *refusal}
	} else {
		c.Obstacle = e.turn()
	}
	return c, warning
}

// turn keeps the patch from rolling a workload during a restart or another patch's rollout, since neither could then
// tell whose change failed.
func (e *evaluation) turn() rollout.Hold {
	w, others := e.Workload, map[string]*rollout.Rollout{"its restart for a change of config": reload.RestartOn(e.Workload)}
	for name, entry := range e.record.Patches {
		if name != e.key {
			others["the rollout of "+nameOf(name)] = entry.Rollout.base()
		}
	}
	for _, other := range slices.Sorted(maps.Keys(others)) {
		r := others[other]
		if !r.TakesSlot() || r.Method != rollout.Evict && r.Phase != rollout.Baking && w.Replaced() && w.FullyAvailable() {
			continue
		}
		// Its policy may be suspended, or gone.
		if limit := time.Unix(r.Started, 0).Add(e.Limits.Timeout); e.Now.Before(limit) && !w.Paused {
			return rollout.Hold{Outcome: outcome.Reconciling.Because(v1alpha1.ReasonWaitingForSlot, "waiting for "+other), Until: limit}
		}
	}
	return rollout.Hold{}
}

// begin returns the rollout of a merge, or nil if there are no pods to follow.
func (e *evaluation) begin(m *merger) *Rollout {
	d := e.delivery()
	d.TemplateHash = e.Workload.HashWith(m.next, m.want.Volumes)
	if r := d.Begin(rollout.Template.For(e.Workload, e.Limits), e.Now, 0); r != nil {
		return &Rollout{Rollout: *r}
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
