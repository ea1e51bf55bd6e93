// Package prune decides which objects a PruneSet deletes. It is pure: objects,
// their users and the time go in, and a verdict for each object comes out.
//
// An object goes only if it passes four checks in turn: the objects bear out
// spec.version (history.go); nothing about the object itself keeps it (plan.go);
// nothing that stays needs it (usage.go); and every gate is open (gates.go).
package prune

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/gate"
	"upkeep.dev/upkeep/controllers/internal/model/health"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
)

// MaxObjects is the most objects that one PruneSet keeps track of, not counting owned ones.
const MaxObjects = 10_000

// patience is how long a wait that should end by itself may last before a person is called.
const patience = 2 * time.Minute

// World is what was read of the namespace. Users can only spare objects, so they need not be read if a plan made
// without them is empty.
type World struct {
	// Objects are all that the selector matches, of every version.
	Objects []*Member
	// Users are in the order in which messages prefer them.
	Users []*User
	// Unhealthy are the selected objects that are, by UID.
	Unhealthy map[types.UID]*health.Problem
	// Namespace holds the labels of the namespace itself.
	Namespace labels.Set
	// Freeze is the one in force, or nil.
	Freeze *gate.Freeze
	Now    time.Time
}

// Verdict is where one object that is not current stands.
type Verdict struct {
	*Member
	outcome.Outcome
	// Planned means that the object is part of the plan, however long it still has to wait.
	Planned bool
}

// Plan is the decision about every selected object.
type Plan struct {
	// Hold has a reason if nothing at all may be deleted.
	Hold     outcome.Outcome
	Verdicts []*Verdict
	// Current are the objects that the current version released.
	Current []*Member
	// ID identifies the planned objects, and Size counts them.
	ID   string
	Size int

	// Next is when the plan changes by the passing of time alone, or zero.
	Next time.Time
	// Doubtful means that the plan adds to the ledger what a lagging watch could get wrong for good: the order of
	// releases, or whether a deletion went through.
	Doubtful bool

	ledger *ledger
	// stored is status.ledger as it was read, and unpacked is its content.
	stored, unpacked string
}

// Decide makes the plan.
func Decide(rules *Rules, world World) *Plan {
	l, err := decodeLedger(rules.set.Status.Ledger)
	if err != nil {
		return Held(outcome.Stalled.Becausef(v1alpha1.ReasonLedgerUnreadable,
			"nothing is deleted: status.ledger cannot be read (%v). Run the version of Upkeep that wrote it, or re-create the PruneSet", err))
	}
	if count := countUnowned(world.Objects); count > MaxObjects {
		return Held(outcome.Stalled.Becausef(v1alpha1.ReasonTooManyObjects,
			"nothing is deleted: the selector matches %d objects, and the limit is %d. Split them among several PruneSets", count, MaxObjects))
	}
	p := &Plan{ledger: l, stored: rules.set.Status.Ledger, unpacked: l.String()}
	if l.Label != rules.VersionLabel {
		*l = ledger{Label: rules.VersionLabel}
	}
	if checkpoint := rules.set.Annotations[v1alpha1.CheckpointAnnotation]; p.stored == "" && checkpoint != "" {
		*l = *restoredLedger(rules, checkpoint)
	}
	h := observe(rules, l, world.Objects)
	p.Doubtful = p.stored != "" && (h.learned || len(l.Deleting) > 0)
	p.Current = h.present[h.Version]
	p.judgeEach(h, world)
	if h.hold.Reason != "" {
		p.holdAll(h.hold, world.Now)
		return p
	}
	l.HeldSince = 0
	u := newUsage(p, rules.set.Namespace, world)
	if tangled := u.tangled(); tangled != nil {
		return Held(outcome.Stalled.Becausef(v1alpha1.ReasonTooManyObjects,
			"nothing is deleted: %s has more than the limit of %d owners, counting theirs. Remove some owner references", tangled.Ref, maxAncestors))
	}
	u.spareUsed(h)
	p.passGates(h, u)
	return p
}

// Versions returns those that the PruneSet knows to have been released or applied.
func (p *Plan) Versions() (versions []string) {
	for _, r := range cmp.Or(p.ledger, &ledger{}).Releases {
		versions = append(versions, r.Version)
	}
	return versions
}

// Held returns the plan that deletes nothing and learns nothing.
func Held(why outcome.Outcome) *Plan { return &Plan{Hold: why} }

func countUnowned(objects []*Member) (count int) {
	for _, o := range objects {
		if len(o.Owners) == 0 {
			count++
		}
	}
	return count
}

// Due returns the objects that may be deleted now.
func (p *Plan) Due() (due []*Member) {
	for _, v := range p.Verdicts {
		if v.Reason == v1alpha1.ReasonDeleting {
			due = append(due, v.Member)
		}
	}
	return due
}

// Ledger returns status.ledger, which must be stored before the given objects
// are deleted. It is false if the stored one should stay as it is.
func (p *Plan) Ledger(deleting []*Member) (string, bool) {
	if p.ledger == nil {
		return "", false
	}
	l := *p.ledger
	for _, o := range deleting {
		l.Deleting = append(l.Deleting, attempt{UID: idOf(string(o.UID)), Release: o.releaseID()})
	}
	if p.stored != "" && l.String() == p.unpacked {
		return p.stored, true // Packing costs a megabyte of garbage.
	}
	return l.encode(), true
}

// judgeEach gives a verdict to each object that is not current, by what is known of the object alone.
func (p *Plan) judgeEach(h *history, world World) {
	pruned, retained := p.ledger.settle(world.Objects, h.Version), h.retained()
	for _, o := range world.Objects {
		if o.Version == h.Version {
			continue
		}
		wasPruned := pruned.has(o.releaseID())
		verdict := &Verdict{Member: o, Outcome: keepReason(h, o, wasPruned, retained)}
		if o.terminating() && (wasPruned || verdict.Reason == "") {
			verdict.Outcome = p.terminating(o, world.Now)
		}
		verdict.Planned = verdict.Reason == ""
		p.Verdicts = append(p.Verdicts, verdict)
	}
}

func keepReason(h *history, o *Member, wasPruned bool, retained []string) outcome.Outcome {
	keep := outcome.Done
	if system := h.belongsTo(o); system != "" {
		return keep.Because(v1alpha1.ReasonProtected, "belongs to "+system)
	}
	if owner := ownedBy(o); owner != "" {
		return keep.Because(v1alpha1.ReasonOwned, owner)
	}
	if marker := h.markedBy(o); marker != "" {
		return keep.Because(v1alpha1.ReasonProtected, marker)
	}
	switch ahead := h.ahead(o); {
	case o.Version == "" && h.spec.Unlabelled != v1alpha1.UnlabelledDelete:
		return keep.Becausef(v1alpha1.ReasonUnlabelled, "has no %s label; give it one, or set spec.unlabelled to Delete", h.VersionLabel)
	case o.Version != "" && h.notApplied(o):
		return keep.Because(v1alpha1.ReasonNotApplied,
			"has the set's labels, but kubectl upkeep apply did not write it; remove the labels, or delete it by hand")
	case wasPruned:
		return keep.Because(v1alpha1.ReasonRecreated,
			"came back after it was pruned, so a deploy tool still wants it; "+
				"label it with the current version there, or remove it there and delete it")
	case ahead != "":
		return keep.Because(v1alpha1.ReasonNewer, ahead+"; set spec.version once it is released")
	case slices.Contains(retained, o.Version):
		return keep.Becausef(v1alpha1.ReasonRetained, "version %q is within spec.keep (%d)", o.Version, h.spec.Keep)
	case o.Kind() == claimKind && !h.spec.DeleteClaims:
		return keep.Because(v1alpha1.ReasonHoldsData, "its data would be lost; set spec.deleteClaims to let it go")
	}
	return outcome.Outcome{}
}

func (p *Plan) terminating(o *Member, now time.Time) outcome.Outcome {
	switch {
	case len(o.finalizers) == 0:
		return outcome.Reconciling.Because(v1alpha1.ReasonTerminating, "deleted, and shutting down")
	case p.waitUntil(o.DeletedAt.Add(patience), now):
		return outcome.Reconciling.Becausef(v1alpha1.ReasonTerminating,
			"deleted, and waiting for finalizer %s", outcome.Enumerate(o.finalizers))
	}
	return outcome.Stalled.Becausef(v1alpha1.ReasonStuckOnFinalizer,
		"deleted, but held by finalizer %s, which Upkeep never removes; check the controller behind it", outcome.Enumerate(o.finalizers))
}

// holdAll empties the plan. Nothing is due meanwhile, so grace starts afresh afterwards.
func (p *Plan) holdAll(hold outcome.Outcome, now time.Time) {
	l := p.ledger
	if l.HeldSince == 0 {
		l.HeldSince = now.UnixMilli()
	}
	if !p.waitUntil(time.UnixMilli(l.HeldSince).Add(patience), now) {
		hold.State = outcome.Stalled
	}
	p.Hold, l.Planned = hold, nil
	for _, v := range p.Verdicts {
		if v.Planned {
			v.Planned, v.Outcome = false, hold.State.Because(hold.Reason, "kept until the objects and spec.version agree")
		}
	}
}

// waitUntil reports whether a deadline is still to come, and if so, has the set planned again then.
func (p *Plan) waitUntil(deadline, now time.Time) bool {
	if !deadline.After(now) {
		return false
	}
	if p.Next.IsZero() || deadline.Before(p.Next) {
		p.Next = deadline
	}
	return true
}
