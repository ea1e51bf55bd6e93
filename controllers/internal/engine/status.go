package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/target"
	"upkeep.dev/upkeep/controllers/internal/report"
)

// statusInterval spaces the status writes that change details but no condition.
const statusInterval = 500 * time.Millisecond

// Status is what a policy's status is made from, besides its workloads.
type Status struct {
	Generation int64
	// Stored is the status as it was read, and Write replaces it unless it says the same.
	Stored *v1alpha1.TargetsStatus
	Write  func(context.Context, *v1alpha1.TargetsStatus) error
	// Targets is nil if what they fail to match is of no interest.
	Targets *target.Set
	// Problem, if set, is wrong with the policy as a whole.
	Problem *outcome.Outcome
	// Done is the outcome when there is nothing else to say.
	Done outcome.Outcome
}

// statusTimer is what decides when status is next written.
type statusTimer struct {
	// state is that of the last status, and notBefore when the next may be written.
	state     outcome.State
	notBefore time.Time
	failures  int
}

// Report writes the outcome of a policy's last run to its status, now or in a later run.
func (e *Engine[Memo]) Report(ctx context.Context, policy *Policy[Memo], s Status) error {
	t, now := e.trackerOf(policy.Ref), e.Clock.Now()
	if !t.readable && t.unreadable == nil {
		return nil
	}
	// Actions mostly end within milliseconds, and what they are about to do is not worth a write.
	if wait := t.actingSince.Add(statusInterval).Sub(now); t.acting > 0 && wait > 0 {
		e.Queue.AddAfter(policy.Ref, wait)
		return nil
	}
	status, state := e.status(t, policy, s, now)
	awaited := s.Stored.ObservedGeneration != s.Generation || s.Stored.LastHandledRequest != status.LastHandledRequest
	urgent := t.status.failures == 0 && t.acting == 0 && (awaited || state != t.status.state)
	changed := !equality.Semantic.DeepEqual(s.Stored, status)
	if changed && !urgent && now.Before(t.status.notBefore) {
		e.Queue.AddAfter(policy.Ref, t.status.notBefore.Sub(now))
		return nil
	}
	switch err := s.Write(ctx, status); {
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err):
		e.Queue.AddAfter(policy.Ref, statusInterval) // The watch is about to bring the newer policy.
	case err != nil:
		t.status.notBefore = now.Add(backoff(t.status.failures, slowRetryCap))
		t.status.failures++
		return err
	case changed:
		t.status = statusTimer{state: state, notBefore: now.Add(statusInterval)}
	default:
		t.status.state, t.status.failures = state, 0
	}
	return nil
}

func (e *Engine[Memo]) status(t *tracker[Memo], policy *Policy[Memo], s Status, now time.Time) (*v1alpha1.TargetsStatus, outcome.State) {
	summary, answered := &t.summary, t.answered
	var nothing outcome.Outcome
	if t.readable {
		var absent []outcome.Item
		absent, nothing = unmatched(e.Cluster, policy.Ref.Namespace, s.Targets, t.workloads)
		for _, item := range absent {
			item.Outcome = muted(item.Outcome, policy.Controls)
			summary.Add(item)
			defer summary.Remove(item)
		}
	} else {
		// What was last known of the workloads may no longer hold, so none is listed.
		summary, answered = &report.Summary{}, cmp.Or(policy.Request, policy.HandledRequest)
		s.Problem = new(outcome.Stalled.Becausef(v1alpha1.ReasonUnreadable,
			"changes may go unseen, so nothing is done: %v; the manager needs list and watch on it", t.unreadable))
	}

	overall := summary.Overall(s.Done)
	switch counts := summary.Counts(); {
	case policy.Suspend:
		overall = outcome.Noted.Because(v1alpha1.ReasonSuspended, "nothing is done until spec.suspend is false")
	case s.Problem != nil:
		overall = *s.Problem
	case counts.Total == 0 && nothing.Reason != "":
		overall = nothing
	case policy.DryRun:
		message := fmt.Sprintf("would change %d of %d workloads", counts.Reasons[v1alpha1.ReasonDryRun], counts.Total)
		if overall.State != outcome.Done {
			message += "; " + overall.Message
		}
		overall = outcome.Noted.Because(v1alpha1.ReasonDryRun, message)
	}
	status := &v1alpha1.TargetsStatus{Targets: summary.Listed()}
	status.Counts, status.LastHandledRequest, status.Conditions = summary.Counts(), answered, slices.Clone(s.Stored.Conditions)
	report.Conclude(&status.PolicyStatus, s.Generation, overall, now)
	return status, overall.State
}
