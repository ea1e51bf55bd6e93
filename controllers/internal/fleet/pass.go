package fleet

import (
	"context"
	"slices"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/inventory"
	"upkeep.dev/upkeep/controllers/internal/outcome"
	"upkeep.dev/upkeep/controllers/internal/rollout"
	"upkeep.dev/upkeep/controllers/internal/workload"
)

const (
	// parallel is the most requests that one policy has in flight.
	parallel = 64
	// requestTimeout bounds how long one workload can delay the others.
	requestTimeout = 15 * time.Second
	// soon is for what only waits on a watch.
	soon = 100 * time.Millisecond
)

// pass is one reconcile of one policy.
type pass[Memo any] struct {
	*Engine[Memo]
	ledger *ledger[Memo]
	policy *Policy[Memo]
	now    time.Time
	// next is when the policy itself, not a workload, needs another pass.
	next time.Time
}

// answerRequest has everything planned afresh once the inventory has caught up with a new request.
func (p *pass[Memo]) answerRequest(ctx context.Context) {
	l := p.ledger
	if p.policy.Reporting == nil {
		return
	}
	if l.request == "" {
		l.request = p.policy.Status.LastHandledRequest
	}
	if p.policy.Request == "" || p.policy.Request == l.request {
		return
	}
	switch caughtUp, err := p.inventory.CaughtUp(ctx, p.policy.Object.Namespace); {
	case err != nil:
		log.FromContext(ctx).Error(err, "Cannot take the fresh look that was requested")
		p.again(2 * time.Second)
	case !caughtUp:
		p.again(soon)
	default:
		l.request = p.policy.Request
		l.mu.Lock()
		l.rescan = true
		l.mu.Unlock()
	}
}

// collect brings the ledger's membership up to date, and returns the entries that need a new plan.
func (p *pass[Memo]) collect() []*entry[Memo] {
	l := p.ledger
	l.mu.Lock()
	previous, dirty, rescan := l.current, l.dirty, l.rescan
	l.current, l.dirty, l.rescan = p.policy, nil, false
	l.mu.Unlock()
	if dirty == nil {
		dirty = map[workload.Key]dirt{}
	}

	edited := previous == nil || previous.Object.UID != p.policy.Object.UID || previous.Generation != p.policy.Generation
	if rescan || edited {
		p.everything(dirty, edited)
	}
	for key, entry := range l.active {
		if entry.due(p.now) {
			dirty[key] = max(dirty[key], affected)
		}
	}
	inherited := previous == nil && p.policy.Inherits
	var entries []*entry[Memo]
	for key, why := range dirty {
		if entry := p.enter(key, why, inherited); entry != nil {
			entries = append(entries, entry)
		}
	}
	l.published.outdated = l.published.outdated || rescan || edited || len(dirty) > 0
	return entries
}

// everything dirties all that the policy covers or covered. An edit can also change who governs them.
func (p *pass[Memo]) everything(dirty map[workload.Key]dirt, edited bool) {
	all := p.policy.covered(p.candidates(p.policy, p.policy.Object.Namespace))
	for _, entry := range p.ledger.entries {
		all = append(all, entry.workload)
		if entry.setback != nil {
			entry.setback.retryAt = p.now
		}
	}
	for _, w := range all {
		dirty[w.Key] = max(dirty[w.Key], affected)
	}
	if edited {
		p.touch(p.ledger, affected, all...)
	}
}

// enter gives a workload's entry the latest snapshot, or drops it. It returns the entry if that needs a new plan.
func (p *pass[Memo]) enter(key workload.Key, why dirt, inherited bool) *entry[Memo] {
	l := p.ledger
	w := p.inventory.Workload(key)
	rank, covered := p.policy.rank(w)
	e := l.entries[key]
	if e != nil && (!covered || e.workload.UID != w.UID) {
		l.drop(e)
		e = nil
	}
	if !covered {
		return nil
	}
	if e == nil {
		e, why = &entry[Memo]{workload: w, inherited: inherited}, relabelled
		l.entries[key] = e
	}
	if e.setback != nil && w.Generation != e.workload.Generation {
		e.setback.retryAt = p.now
	}
	planned := why == rewritten && e.workload == w && e.setback == nil
	e.workload, e.rank = w, rank
	if planned {
		return nil
	}
	if why == relabelled && p.policy.Reporting != nil {
		p.findOverlap(e)
	}
	l.active[key] = e // until publish sees that it is not
	return e
}

func (p *pass[Memo]) findOverlap(e *entry[Memo]) {
	var others []string
	for _, other := range p.inventory.Overlapping(e.workload) {
		others = append(others, other.Ref().String())
	}
	was := e.overlap
	if e.overlap = ""; len(others) > 0 {
		slices.Sort(others)
		e.overlap = "its pods and those of " + outcome.Enumerate(others) + " match one selector; give each workload labels of its own"
	}
	if e.overlap != "" && e.overlap != was && !p.passive() {
		p.policy.Announce(e.workload, rollout.Event{Reason: v1alpha1.ReasonSelectorOverlap, Note: e.overlap, Warning: true})
	}
}

func (p *pass[Memo]) passive() bool { return p.policy.Suspend || p.policy.DryRun }

func (p *pass[Memo]) plan(ctx context.Context, entries []*entry[Memo]) {
	each(ctx, entries, func(ctx context.Context, e *entry[Memo]) { p.planOne(ctx, e, p.now) })
}

func (p *pass[Memo]) planOne(ctx context.Context, e *entry[Memo], now time.Time) {
	step, err := plan(ctx, p.inventory, p.policy, rollout.View{Workload: e.workload, Now: now, Inherited: e.inherited}, &e.memo)
	if err != nil {
		// The last plan's slot and halt stand, but nothing is done on its word. With no plan yet, a slot may be taken.
		e.step = rollout.Step{HoldsSlot: e.step.HoldsSlot || e.setback == nil && e.step.Reason == "", Broken: e.step.Broken}
		e.setBack(err, false, now)
		return
	}
	e.step, e.wait, e.rehearsed = step, nil, false
	if !e.hasWork() || p.policy.Suspend {
		e.setback = nil
	}
}

// plan asks a planner, and reads the pods for it if it needs them.
func plan[Memo any](
	ctx context.Context, inv *inventory.Inventory, policy *Policy[Memo], view rollout.View, memo *Memo,
) (rollout.Step, error) {
	if step := policy.Plan(view, memo); !step.NeedPods {
		return step, nil
	}
	var err error
	if view.Pods, err = inv.Pods(ctx, view.Workload); err != nil {
		return rollout.Step{}, err
	}
	return policy.Plan(view, memo), nil
}

func (e *entry[Memo]) due(now time.Time) bool {
	at := e.wakeAt()
	return !at.IsZero() && !at.After(now)
}

func (e *entry[Memo]) wakeAt() time.Time {
	if e.setback == nil {
		return e.step.RecheckAt
	}
	return earlier(e.step.RecheckAt, e.setback.retryAt)
}

func (p *pass[Memo]) again(after time.Duration) { p.next = earlier(p.next, time.Now().Add(after)) }

// untilNext is the time to the next timer, or zero if there is none.
func (p *pass[Memo]) untilNext() time.Duration {
	next := p.next
	for _, e := range p.ledger.active {
		next = earlier(next, e.wakeAt())
	}
	if next.IsZero() {
		return 0
	}
	return max(time.Until(next), time.Millisecond)
}

// earlier treats the zero time as never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// each visits items concurrently, in order, each under a deadline of its own.
func each[T any](ctx context.Context, items []T, visit func(context.Context, T)) {
	// Not ctx: once it ends, the visits that remain still have to fail.
	workqueue.ParallelizeUntil(context.WithoutCancel(ctx), parallel, len(items), func(i int) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		visit(ctx, items[i])
	})
}
