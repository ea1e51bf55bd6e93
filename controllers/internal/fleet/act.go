package fleet

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/rollout"
	"upkeep.dev/upkeep/controllers/internal/workload"
)

// batch is the most requests in one pass, so that an edit or a failure is soon heeded.
const batch = 256

// task is one request for one workload.
type task[Memo any] struct {
	entry *entry[Memo]
	// writes means that success changes the workload itself.
	writes bool
	do     func(context.Context) error
}

// act makes the requests that the plans and pacing allow.
func (p *pass[Memo]) act(ctx context.Context) {
	var tasks []task[Memo]
	switch {
	case p.policy.Suspend:
	case p.policy.DryRun:
		tasks = p.rehearsals()
	default:
		tasks = p.tasks()
	}
	if len(tasks) > 0 && !p.current(ctx) {
		p.again(time.Second)
		return
	}
	if len(tasks) > batch {
		tasks = tasks[:batch]
		p.again(0)
	}
	each(ctx, tasks, func(taskCtx context.Context, t task[Memo]) { p.attempt(ctx, taskCtx, t) })
	if len(tasks) > 0 {
		// A request that failed may have freed a slot, and one that succeeded may call for another.
		p.ledger.published.outdated = true
		p.again(0)
	}
}

// current is asked after planning, so it knows of every edit of the policy that came before what the plans saw.
func (p *pass[Memo]) current(ctx context.Context) bool {
	if p.policy.Current == nil {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	current, err := p.policy.Current(ctx)
	if err != nil {
		log.FromContext(ctx).Error(err, "Cannot tell whether the policy has been edited, so its workloads wait")
	}
	return current && err == nil
}

func (p *pass[Memo]) tasks() []task[Memo] {
	entries := make(map[*rollout.Candidate]*entry[Memo], len(p.ledger.active))
	candidates := make([]*rollout.Candidate, 0, len(p.ledger.active))
	for _, e := range p.ledger.active {
		c := &rollout.Candidate{Ref: e.workload.Ref(), Rank: e.rank, Step: e.claim(p.now)}
		candidates, entries[c] = append(candidates, c), e
	}
	var tasks []task[Memo]
	for _, c := range rollout.Pace(candidates, p.policy.Limits) {
		e := entries[c]
		tasks = append(tasks, task[Memo]{e, true, func(ctx context.Context) error { return p.write(ctx, e.workload, &c.Step.Start.Write) }})
	}
	for c, e := range entries {
		e.wait = c.Wait
		switch step := c.Step; {
		case step.Start != nil && c.Wait == nil:
		case step.Write != nil:
			tasks = append(tasks, task[Memo]{e, true, func(ctx context.Context) error { return p.write(ctx, e.workload, step.Write) }})
		case step.Remove != nil:
			tasks = append(tasks, task[Memo]{e, false, func(ctx context.Context) error { return p.remove(ctx, e.workload, step.Remove) }})
		case e.setback != nil && !e.setback.retryAt.After(p.now):
			// Its retry is due but has to wait for a slot, like any other start.
			e.setback = nil
		}
	}
	return tasks
}

// claim is the step as pacing should see it. While a workload backs off it asks
// for nothing, and keeps a slot only if its write may have gone through.
func (e *entry[Memo]) claim(now time.Time) *rollout.Step {
	if e.setback == nil {
		return &e.step
	}
	step := e.step
	step.HoldsSlot = step.HoldsSlot || e.setback.inDoubt && step.Start != nil && step.Start.NeedsSlot
	if e.setback.retryAt.After(now) {
		step.Start, step.Write, step.Remove = nil, nil, nil
	}
	return &step
}

// rehearsals lets a dry run report what the API server would refuse.
func (p *pass[Memo]) rehearsals() []task[Memo] {
	var tasks []task[Memo]
	for _, e := range p.ledger.active {
		start := e.claim(p.now).Start
		switch {
		case start != nil && start.Verify != nil && !e.rehearsed:
			rehearse := func(ctx context.Context) error { return Rehearse(ctx, p.inventory, e.workload, &start.Write) }
			tasks = append(tasks, task[Memo]{e, false, rehearse})
		case e.setback != nil && !e.setback.retryAt.After(p.now):
			e.setback = nil
		}
	}
	return tasks
}

// attempt makes a request, then plans the workload again from what is now known of it.
func (p *pass[Memo]) attempt(ctx, taskCtx context.Context, t task[Memo]) {
	e := t.entry
	err := t.do(taskCtx)
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var unread error
	if err != nil {
		// The snapshot may be stale, or the write may have gone through after all.
		unread = p.inventory.Refresh(ctx, e.workload.Key)
	}
	latest := p.inventory.Workload(e.workload.Key)
	moved := latest != nil && latest.UID == e.workload.UID && latest.ResourceVersion != e.workload.ResourceVersion
	if err == nil && t.writes && !moved {
		err = errUndone
	}
	if err == nil || moved && raced(err) {
		e.setback = nil
	} else {
		log.FromContext(ctx).V(1).Info("A request failed", "workload", e.workload.Ref(), "error", err)
		e.setBack(err, unread != nil, time.Now())
	}
	if moved {
		e.workload = latest
	}
	if moved || err == nil {
		p.planOne(ctx, e, time.Now())
	}
	e.rehearsed = !moved
}

func (p *pass[Memo]) write(ctx context.Context, w *workload.Workload, write *rollout.Write) error {
	if err := precheck(ctx, p.inventory, w, write); err != nil {
		return err
	}
	if write.Delegation != "" {
		if err := p.policy.Delegate(ctx, w, write.Delegation); err != nil {
			return err
		}
	}
	if err := p.inventory.Edit(ctx, w, &write.Edit); err != nil {
		return err
	}
	if write.Event != nil {
		p.announce(ctx, w, *write.Event)
	}
	return nil
}

func (p *pass[Memo]) remove(ctx context.Context, w *workload.Workload, removal *rollout.Removal) error {
	take, event := p.inventory.Evict, rollout.Event{Reason: v1alpha1.ReasonPodEvicted, Note: "evicted pod " + removal.Pod.Name}
	if removal.Delete {
		take, event = p.inventory.Delete, rollout.Event{
			Reason: v1alpha1.ReasonStuckPodDeleted,
			Note:   "deleted pod " + removal.Pod.Name + ", which was stuck unready on a change that has been replaced",
		}
	}
	if err := take(ctx, w.Namespace, removal.Pod); err != nil {
		return err
	}
	p.announce(ctx, w, event)
	return nil
}

func (p *pass[Memo]) announce(ctx context.Context, w *workload.Workload, event rollout.Event) {
	log.FromContext(ctx).Info(event.Reason, "workload", w.Ref().String(), "workloadNamespace", w.Namespace, "note", event.Note)
	p.policy.Announce(w, event)
}
