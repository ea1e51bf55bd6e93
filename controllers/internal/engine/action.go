package engine

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

var (
	errRefused = errors.New("refused")
	errUndone  = fmt.Errorf("%w: the API server accepted the change but did not store it; look for a mutating webhook", errRefused)
)

// action is one write for one workload, made in the background. Its entry is left alone until it has finished.
type action[Memo any] struct {
	*Engine[Memo]
	planner[Memo]
	tracker *tracker[Memo]
	entry   *entry[Memo]
	// granted is the rollout that pacing has admitted, or nil if the action may only write the record or act on pods.
	granted *rollout.Demand

	// result starts as the entry's evaluation, and ends as the latest.
	result       evaluation[Memo]
	dryRunPassed bool
	err          error
	// sent means that an edit was tried, and unread that it failed and the workload could not be read to see whether it landed.
	sent, unread bool
}

func (r *run[Memo]) newAction(e *entry[Memo], granted *rollout.Demand) *action[Memo] {
	return &action[Memo]{Engine: r.Engine, planner: r.plannerOf(e), tracker: r.tracker, entry: e, granted: granted, result: e.evaluation}
}

// perform plans the workload as it is at this moment, makes the write that is due, and plans it again. If what is due is
// to visit pods, it returns the visits.
func (a *action[Memo]) perform(ctx context.Context, current *confirmation) (visits []rollout.Visit) {
	if a.granted != nil && len(a.granted.ExclusiveClaims) > 0 {
		a.claimTurn.Lock()
		defer a.claimTurn.Unlock()
	}
	writeCtx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	a.err = current.check(writeCtx)
	if a.err == nil && (a.granted != nil || a.result.touchesPods()) {
		a.err = a.Cluster.RefreshFreezes(writeCtx, a.result.workload.Namespace)
	}
	if a.err != nil {
		return nil
	}
	heldSlot := a.result.HoldsSlot
	step, planned := a.replan(writeCtx)
	if !planned || a.granted != nil && (step.Start == nil || step.HoldsSlot != heldSlot || !reflect.DeepEqual(step.Demand, a.granted)) {
		return nil // What the workload needs now has to be paced again.
	}
	if a.granted == nil && step.Write == nil && len(step.Visits) > 0 {
		return step.Visits
	}
	before := a.result.workload
	var err error
	a.sent, err = a.write(writeCtx, before, step)

	ctx, cancel = context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err != nil {
		// The snapshot may be stale, or the write may have landed after all.
		a.unread = a.Cluster.Refresh(ctx, before.Resource, before.Namespace, before.Name) != nil
	}
	after := a.Cluster.Workload(before.Key)
	moved := after != nil && after.ResourceVersion != before.ResourceVersion
	if err == nil && a.sent && !moved {
		err = errUndone
	}
	if moved || err == nil && step.Remove != nil {
		a.replan(ctx)
	}
	// A JSON patch for a stale snapshot can fail as invalid before its resource version is looked at.
	if raced := moved && (apierrors.IsConflict(err) || apierrors.IsInvalid(err)); err != nil && !raced {
		log.FromContext(ctx).V(1).Info("A request failed", "workload", before.Ref(), "error", err)
		a.err = err
	}
	return nil
}

// finish hands the action back to its policy's next run.
func (a *action[Memo]) finish() {
	a.tracker.locked(func() { a.tracker.finished = append(a.tracker.finished, a) })
	a.Queue.AddAfter(a.policy.Ref, 0)
}

// replan evaluates the workload as it is now, and reports whether it could.
func (a *action[Memo]) replan(ctx context.Context) (rollout.Step, bool) {
	w := a.Cluster.Workload(a.result.workload.Key)
	if readable, _ := a.Cluster.Readable(a.result.workload.Namespace); !readable || !a.policy.covers(w) || !w.Follows(a.result.workload) {
		a.tracker.locked(func() { a.tracker.dirty.Insert(a.result.workload.Key) })
		return rollout.Step{}, false
	}
	step, result, err := a.planLive(ctx, w, a.result.memo, a.Clock.Now())
	a.err = err
	if err == nil {
		a.result = result
	}
	return step, err == nil
}

// write does what a step asks for, as far as pacing has allowed it. It reports whether that was to edit the workload.
func (a *action[Memo]) write(ctx context.Context, w *workload.Workload, step rollout.Step) (edited bool, err error) {
	write := step.Write
	switch {
	case a.policy.DryRun:
		err = DryRun(ctx, a.Writer, w, &step.Start.Write)
		a.dryRunPassed = err == nil
		return false, err
	case a.granted != nil:
		write = &step.Start.Write
	case write == nil && step.Remove != nil:
		err = a.Writer.RemovePod(ctx, w.Namespace, step.Remove)
		if err == nil {
			a.announce(ctx, w, step.Remove.Event())
		}
		return false, err
	case write == nil:
		return false, nil
	}
	err = DryRun(ctx, a.Writer, w, write)
	if err == nil {
		err = a.Writer.Edit(ctx, w, &write.Edit)
	}
	if err == nil && write.Event != nil {
		a.announce(ctx, w, *write.Event)
	}
	return true, err
}

func (a *action[Memo]) announce(ctx context.Context, w *workload.Workload, event rollout.Event) {
	log.FromContext(ctx).Info(event.Reason, "workload", w.Ref().String(), "workloadNamespace", w.Namespace, "note", event.Note)
	a.policy.OnEvent(w, event)
}

// conclude hands the result back to the entry.
func (a *action[Memo]) conclude(now time.Time) {
	e := a.entry
	e.evaluation, e.action, e.wait, e.dryRunPassed = a.result, nil, nil, a.dryRunPassed
	if a.err == nil || !e.hasWork() {
		e.retry = nil
	} else {
		e.retry = e.retry.after(a.err, a.sent && a.granted != nil, a.unread, now)
	}
}

// DryRun makes the checks that only the API server can, for a write that asks for them.
func DryRun(ctx context.Context, writer Writer, w *workload.Workload, write *rollout.Write) error {
	if write.Verify == nil {
		return nil
	}
	result, err := writer.DryRun(ctx, w, &write.Edit)
	if err != nil {
		return fmt.Errorf("dry run: %w", err)
	}
	if err := write.Verify(result); err != nil {
		return fmt.Errorf("%w: %w", errRefused, err)
	}
	return nil
}
