package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

const (
	// maxActions bounds the actions of one policy that are under way or queued, so that a halt soon takes effect.
	maxActions = 256
	// confirmationLifetime is how long one read of a policy serves the actions that were dispatched together.
	confirmationLifetime = 250 * time.Millisecond
)

// dispatch starts the actions that the entries ask for and pacing allows.
func (r *run[Memo]) dispatch(ctx context.Context, halts rollout.Halts) {
	// Actions are topped up in batches, since each batch costs a pacing of all that wait, and a read of the policy.
	if r.policy.Suspend || r.acting > maxActions/2 {
		return
	}
	var actions []*action[Memo]
	if r.policy.DryRun {
		actions = r.dryRuns()
	} else {
		actions = r.writes(halts)
	}
	actions = actions[:min(len(actions), maxActions-r.acting)]
	if len(actions) == 0 {
		return
	}
	if r.acting == 0 {
		r.actingSince = r.now
	}
	r.acting += len(actions)
	current := &confirmation{read: r.policy.Current, clock: r.Clock}
	jobs := make([]func(), len(actions))
	for i, a := range actions {
		a.entry.action = a
		jobs[i] = func() {
			if visits := a.perform(ctx, current); len(visits) > 0 {
				// A pod may hang, so it is not given the place in the Runner that another workload waits for.
				a.Go(func() {
					a.visit(ctx, visits)
					a.finish()
				})
			} else {
				a.finish()
			}
		}
	}
	r.runner(jobs)
}

func (r *run[Memo]) writes(halts rollout.Halts) (actions []*action[Memo]) {
	candidates, entries := r.candidates()
	admitted := sets.New[*rollout.Candidate]()
	starting := rollout.Pace(candidates, halts, r.passedCanaries(candidates), r.policy.Limits)
	for _, c := range candidates {
		r.setAwaited(entries[c], c.Awaited)
	}
	for _, c := range starting {
		admitted.Insert(c)
		if entries[c].action == nil {
			actions = append(actions, r.newAction(entries[c], c.Demand))
		}
	}
	for _, c := range candidates {
		e := entries[c]
		e.wait = c.Wait
		switch {
		case admitted.Has(c) || !e.mayAct(r.now):
		case e.writes || e.touchesPods():
			actions = append(actions, r.newAction(e, nil))
		default:
			e.retry = nil // If one is due, it now waits for a slot like any other start.
		}
	}
	return actions
}

// setAwaited has a rollout that is under way planned again once others wait for it, so that it comes to bake.
func (r *run[Memo]) setAwaited(e *entry[Memo], awaited bool) {
	if awaited && !e.awaited && (e.HoldsSlot || e.action != nil) {
		r.locked(func() { r.dirty.Insert(e.workload.Key) })
		r.Queue.AddAfter(r.policy.Ref, 0)
	}
	e.awaited = awaited
}

// passedCanaries counts the workloads that have finished with each value, if some candidate may have to wait for canaries, or
// has to know whether it is one.
func (r *run[Memo]) passedCanaries(candidates []*rollout.Candidate) map[string]int {
	asks := func(c *rollout.Candidate) bool {
		return c.Demand != nil || len(c.IsCanaryFor) > 0 && len(r.policy.Limits.Checks) > 0
	}
	if r.policy.Limits.Canary == 0 || !slices.ContainsFunc(candidates, asks) {
		return nil
	}
	counts := map[string]int{}
	for _, e := range r.entries {
		for _, value := range e.PassedCanary {
			counts[value]++
		}
	}
	return counts
}

// dryRuns lets a policy with dryRun report what the API server would refuse.
func (r *run[Memo]) dryRuns() (actions []*action[Memo]) {
	candidates, entries := r.candidates()
	rollout.AllotClaims(candidates)
	for _, c := range candidates {
		e := entries[c]
		e.wait = c.Wait
		switch {
		case !e.mayAct(r.now):
		case e.starts && c.Wait == nil && e.needsDryRun && !e.dryRunPassed:
			actions = append(actions, r.newAction(e, c.Demand))
		default:
			e.retry = nil
		}
	}
	return actions
}

// candidates returns the active entries as pacing sees them.
func (r *run[Memo]) candidates() ([]*rollout.Candidate, map[*rollout.Candidate]*entry[Memo]) {
	candidates, entries := make([]*rollout.Candidate, 0, len(r.active)), make(map[*rollout.Candidate]*entry[Memo], len(r.active))
	for _, e := range r.active {
		c := &rollout.Candidate{Ref: e.workload.Ref(), Rank: e.rank, Standing: e.Standing, Due: e.Demand}
		// A start has its slot while it is being written, and for as long as a write that failed may yet land.
		starting := e.action != nil && e.action.granted != nil || e.retry != nil && e.retry.inDoubt
		if starting && e.Demand != nil && e.Demand.NeedsSlot {
			c.HoldsSlot, c.IsCanaryFor = true, e.Demand.Values
		}
		waits := e.mayAct(r.now) || e.action != nil && e.action.granted == nil
		if !waits || !e.starts && e.Gate != rollout.Debounce {
			c.Demand = nil
		}
		candidates, entries[c] = append(candidates, c), e
	}
	return candidates, entries
}

func (e *entry[Memo]) mayAct(now time.Time) bool {
	return e.action == nil && (e.retry == nil || !e.retry.at.After(now))
}

var errPolicyEdited = errors.New("the policy has just been edited")

// confirmation checks that a policy is still as its watch has it. It is first asked after the actions were planned, so
// it knows of every edit of the policy that came before the changes that those plans saw.
type confirmation struct {
	read  func(context.Context) (bool, error)
	clock clock.PassiveClock

	mu  sync.Mutex
	at  time.Time
	err error
}

func (c *confirmation) check(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.clock.Since(c.at) > confirmationLifetime {
		current, err := c.read(ctx)
		c.at, c.err = c.clock.Now(), err
		if err == nil && !current {
			c.err = errPolicyEdited
		}
	}
	return c.err
}
