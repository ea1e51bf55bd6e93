// Package fleet carries out a policy across its workloads: it plans those that
// have changed, paces them, writes, and reports. ReloadPolicy and VolumePatch
// differ only in the planner that they bring.
//
// Each policy has a ledger of its workloads' last plans, so the cost of a change
// does not grow with the number of workloads. A ledger is only a cache: whatever
// must survive a crash is in the workloads' records.
package fleet

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/inventory"
	"upkeep.dev/upkeep/controllers/internal/outcome"
	"upkeep.dev/upkeep/controllers/internal/report"
	"upkeep.dev/upkeep/controllers/internal/rollout"
	"upkeep.dev/upkeep/controllers/internal/source"
	"upkeep.dev/upkeep/controllers/internal/target"
	"upkeep.dev/upkeep/controllers/internal/workload"
)

// Policy is a policy of any kind, as it was just read. Memo is what its planner remembers of a workload.
type Policy[Memo any] struct {
	// Object is the policy. With no namespace, it reaches all of them.
	Object     *corev1.ObjectReference
	Generation int64
	v1alpha1.Controls
	Limits rollout.Limits
	// Inherits means that if the policy is new to this manager, an earlier one has served it as it is.
	Inherits bool

	// Covers says whether a workload is the policy's concern, and its place in the order.
	Covers func(*workload.Workload) (rank int, covered bool)
	// Only, if set, is the one workload that Covers can accept.
	Only *workload.Key
	// Watches says whether a source matters to all the workloads, whatever they name.
	Watches func(*source.Source) bool
	Plan    func(rollout.View, *Memo) rollout.Step
	// Current, if set, asks the API server whether the policy still is as it was read. Nothing is done unless it is.
	Current func(context.Context) (bool, error)
	// Delegate does what a write's Delegation stands for.
	Delegate func(ctx context.Context, w *workload.Workload, id string) error
	// Announce tells of an action that has been taken.
	Announce func(*workload.Workload, rollout.Event)
	// Observe, if set, hears of each new reason for a workload.
	Observe func(*workload.Workload, outcome.Outcome)

	// Reporting is nil for a policy that is no object of its own.
	*Reporting
}

// Reporting is what a policy's status is made from, besides its workloads.
type Reporting struct {
	Status *v1alpha1.TargetsStatus
	// Request is the annotation upkeep.dev/requested-at.
	Request string
	// Targets is nil if what they fail to match is of no interest.
	Targets *target.Set
	// Problem, if set, is wrong with the policy as a whole.
	Problem *outcome.Outcome
	// Done is the outcome when there is nothing else to say.
	Done outcome.Outcome
}

// Engine runs the policies of one controller, whose requests are the policies' names.
type Engine[Memo any] struct {
	inventory *inventory.Inventory
	reporter  *report.Reporter
	queue     workqueue.TypedRateLimitingInterface[outcome.Ref]

	mu      sync.RWMutex
	ledgers map[string]map[outcome.Ref]*ledger[Memo] // by the policy's namespace
}

// New returns an engine, which does nothing until Register.
func New[Memo any](shared Shared) *Engine[Memo] {
	return &Engine[Memo]{inventory: shared.Inventory, reporter: shared.Reporter, ledgers: map[string]map[outcome.Ref]*ledger[Memo]{}}
}

// Start makes the engine a source of requests for its controller.
func (e *Engine[Memo]) Start(_ context.Context, queue workqueue.TypedRateLimitingInterface[outcome.Ref]) error {
	e.queue = queue
	e.inventory.Listen(e)
	return nil
}

// WaitForSync keeps the controller from acting on part of the picture.
func (e *Engine[Memo]) WaitForSync(ctx context.Context) error { return e.inventory.WaitForSync(ctx) }

func (e *Engine[Memo]) String() string { return "workloads and their sources" }

// Reconcile does what is due under a policy. Calls for one name must not overlap.
func (e *Engine[Memo]) Reconcile(ctx context.Context, name outcome.Ref, policy *Policy[Memo]) (reconcile.Result, error) {
	p := &pass[Memo]{Engine: e, ledger: e.ledgerOf(name), policy: policy, now: time.Now()}
	p.answerRequest(ctx)
	p.plan(ctx, p.collect())
	p.act(ctx)
	if err := p.publish(ctx); err != nil {
		// Returning the error would cancel the workloads' timers.
		p.retryStatus(ctx, err)
	}
	return reconcile.Result{RequeueAfter: p.untilNext()}, nil
}

// Empty reports whether the policy covered no workload when it was last reconciled.
func (e *Engine[Memo]) Empty(name outcome.Ref) bool { return len(e.ledgerOf(name).entries) == 0 }

// Forget drops a policy that is gone, and lets others take over its workloads.
func (e *Engine[Memo]) Forget(name outcome.Ref) {
	e.mu.Lock()
	l := e.ledgers[name.Namespace][name]
	delete(e.ledgers[name.Namespace], name)
	if len(e.ledgers[name.Namespace]) == 0 {
		delete(e.ledgers, name.Namespace)
	}
	e.mu.Unlock()
	if l == nil {
		return
	}
	e.touch(nil, affected, slices.Collect(l.workloads)...)
}

func (e *Engine[Memo]) ledgerOf(name outcome.Ref) *ledger[Memo] {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ledgers[name.Namespace] == nil {
		e.ledgers[name.Namespace] = map[outcome.Ref]*ledger[Memo]{}
	}
	if e.ledgers[name.Namespace][name] == nil {
		e.ledgers[name.Namespace][name] = newLedger[Memo](name)
	}
	return e.ledgers[name.Namespace][name]
}
