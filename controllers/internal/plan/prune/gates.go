package prune

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/gate"
	"upkeep.dev/upkeep/controllers/internal/model/health"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
)

// passGates says what each planned object waits for.
func (p *Plan) passGates(h *history, u *usage) {
	rules, world, waiting := h.Rules, u.world, u.firstUsers()
	var ids []id
	for _, v := range p.Verdicts {
		if v.Planned {
			ids = append(ids, v.instanceID())
		}
	}
	planned := newIDSet(ids)
	p.Size = len(planned)
	p.ID = p.ledger.propose(planned, rules.set.Annotations[v1alpha1.ApproveAnnotation])
	plannedSince := p.ledger.markPlanned(planned, world.Now)
	approval, unhealthy := p.approvalGate(rules, p.unreplaced(h, u)), p.healthGate(rules, world)
	forced, _ := gate.InstantOf(rules.set.Annotations, v1alpha1.NowAnnotation) // The PruneSet's status tells of an error.
	if p.waitUntil(forced.Time, world.Now) {
		forced = gate.Instant{}
	}

	for _, v := range p.Verdicts {
		if !v.Planned {
			continue
		}
		graceEnds := plannedSince[v.instanceID()].Add(rules.GracePeriod())
		switch user := waiting[v.UID]; {
		case rules.spec.Suspend:
			v.Outcome = outcome.Noted.Because(v1alpha1.ReasonSuspended, "will be deleted once spec.suspend is off")
		case rules.spec.DryRun:
			v.Outcome = outcome.Noted.Because(v1alpha1.ReasonDryRun, "would be deleted")
		case world.Freeze != nil && !forced.Covers(plannedSince[v.instanceID()]):
			v.Outcome = world.Freeze.Hold("be deleted")
			p.waitUntil(world.Freeze.Until, world.Now)
		case approval.Reason != "" && !p.ledger.Approved.Objects.has(v.instanceID()):
			v.Outcome = approval
		case unhealthy.Reason != "":
			v.Outcome = unhealthy
		case p.waitUntil(graceEnds, world.Now):
			v.Outcome = outcome.Reconciling.Becausef(v1alpha1.ReasonGracePeriod,
				"will be deleted at %s, unless it gets the current version or %s: \"true\"", graceEnds.UTC().Format(time.RFC3339), v1alpha1.KeepMarker)
		case user != nil && user.running:
			v.Outcome = outcome.Reconciling.Becausef(v1alpha1.ReasonWaitingForUsers, "will be deleted once %s has finished", user.Ref)
		case user != nil:
			v.Outcome = outcome.Reconciling.Becausef(v1alpha1.ReasonWaitingForUsers, "will be deleted once %s is gone", user.Ref)
		default:
			v.Outcome = outcome.Reconciling.Because(v1alpha1.ReasonDeleting, "is being deleted")
		}
	}
}

// propose returns the plan's ID, and records an approval of it. A plan keeps its ID while objects only leave it, so an
// approval is not lost to a race with its own progress. An object that has left is covered no more: the approver may
// have been shown the plan without it.
func (l *ledger) propose(planned idSet, approvedID string) string {
	if !planned.covers(l.Proposed.Objects) {
		l.Shrunk++
	}
	switch {
	case len(planned) == 0:
		l.Proposed, l.Approved = proposal{}, proposal{}
	case !l.Proposed.Objects.covers(planned):
		content := []string{fmt.Sprint(planned)}
		if l.Shrunk > 0 {
			content = append(content, fmt.Sprint(l.Shrunk))
		}
		// The prefix keeps YAML from reading the ID as a number.
		l.Proposed = proposal{ID: fmt.Sprintf("p%016x", idOf(content...)), Objects: planned}
	default:
		l.Proposed.Objects = planned
	}
	switch approvedID {
	case l.Proposed.ID:
		l.Approved = l.Proposed
	case l.Approved.ID:
		l.Approved.Objects = l.Approved.Objects.intersect(planned)
	default:
		l.Approved = proposal{}
	}
	return l.Proposed.ID
}

// markPlanned returns since when each object has been planned without a break.
func (l *ledger) markPlanned(planned idSet, now time.Time) map[id]time.Time {
	known := map[id]int64{}
	for _, cohort := range l.Planned {
		for _, object := range cohort.Objects {
			known[object] = cohort.Since
		}
	}
	plannedSince, cohorts := map[id]time.Time{}, map[int64]idSet{}
	for _, object := range planned {
		since, ok := known[object]
		if !ok {
			since = now.UnixMilli()
		}
		plannedSince[object], cohorts[since] = time.UnixMilli(since), append(cohorts[since], object)
	}
	l.Planned = nil
	for _, since := range slices.Sorted(maps.Keys(cohorts)) {
		l.Planned = append(l.Planned, cohort{Since: since, Objects: cohorts[since]})
	}
	return plannedSince
}

func (p *Plan) approvalGate(rules *Rules, unreplaced string) outcome.Outcome {
	var cause string
	switch limit := int(ptr.Deref(rules.spec.MaxDeletions, defaultMaxDeletions)); {
	case p.ledger.Restored != "":
		cause = "the PruneSet was restored without its status, and cannot tell why these were left; the next release prunes as usual"
	case unreplaced != "":
		cause = unreplaced
	case rules.spec.Approval == v1alpha1.ApprovalManual:
		cause = "spec.approval is Manual"
	case p.Size > limit:
		cause = fmt.Sprintf("the plan deletes %d objects, and spec.maxDeletions is %d", p.Size, limit)
	default:
		return outcome.Outcome{}
	}
	return outcome.Stalled.Becausef(v1alpha1.ReasonApprovalRequired,
		"%s. To approve: kubectl -n %s annotate --overwrite pruneset %s %s=%s",
		cause, rules.set.Namespace, rules.set.Name, v1alpha1.ApproveAnnotation, p.ID)
}

// healthGate holds deletions while an object of the current version is unhealthy.
func (p *Plan) healthGate(rules *Rules, world World) (gate outcome.Outcome) {
	for _, o := range world.Objects {
		switch unhealthy := world.Unhealthy[o.UID]; {
		case unhealthy == nil || o.Version != rules.Version || !rules.RequireHealthy() || ownedBy(o) != "" || rules.belongsTo(o) != "":
		case p.standsInWayOf(o):
		case unhealthy.Failed:
			return outcome.Stalled.Becausef(v1alpha1.ReasonCurrentVersionFailed,
				"kept because %s has failed; repair it, roll back, or set spec.requireHealthy to false", describe(o, unhealthy))
		case gate.Reason == "":
			p.waitUntil(unhealthy.Until, world.Now)
			gate = outcome.Reconciling.Becausef(v1alpha1.ReasonWaitingForHealth, "will be deleted once %s is healthy", describe(o, unhealthy))
		}
	}
	return gate
}

// standsInWayOf reports whether a VolumePatch clashes with one that is planned, as it does after a rename. It takes over from
// that one as it is deleted, and cannot be healthy before.
func (p *Plan) standsInWayOf(patch *Member) bool {
	return patch.work().conflicts && slices.ContainsFunc(p.Verdicts, func(v *Verdict) bool {
		return v.Planned && v.Kind() == patch.Kind() && v.work().sharesName(patch.work())
	})
}

func describe(o *Member, problem *health.Problem) string {
	if problem.Detail == "" {
		return o.Ref.String()
	}
	return fmt.Sprintf("%s (%s)", o.Ref, problem.Detail)
}
