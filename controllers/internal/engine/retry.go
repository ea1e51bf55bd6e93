package engine

import (
	"errors"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

const (
	firstRetry = 250 * time.Millisecond
	// What may end by itself is retried often, and what needs a person seldom.
	quickRetryCap = 5 * time.Second
	slowRetryCap  = time.Minute
	// doubtfulAttempts is how many times a write that got no answer is taken to be still on its way.
	doubtfulAttempts = 3
)

// retry follows a failed request for one workload. It delays that workload only.
type retry struct {
	outcome.Outcome
	attempts int
	at       time.Time
	// inDoubt means that a write that begins a rollout may have taken effect, or may yet.
	inDoubt bool
}

// after returns the retry that follows one more failure. r is nil before the first. starts means that a write
// that begins a rollout was sent, and unread that the workload could not be read afterwards.
func (r *retry) after(err error, starts, unread bool, now time.Time) *retry {
	next := &retry{Outcome: Explain(err)}
	if r != nil {
		next.attempts, starts = r.attempts+1, starts || r.inDoubt
	}
	limit := quickRetryCap
	if next.State == outcome.Stalled {
		limit = slowRetryCap
	}
	next.at = now.Add(backoff(next.attempts, limit))
	next.inDoubt = starts && next.State == outcome.Reconciling && (unread || next.attempts < doubtfulAttempts)
	return next
}

func backoff(attempts int, limit time.Duration) time.Duration {
	return min(firstRetry<<min(attempts, 16), limit)
}

// tryAgain forgets what the API server last said, after something happened that may change its answer.
func (e *entry[Memo]) tryAgain(now time.Time) {
	e.dryRunPassed = false
	if e.retry != nil {
		e.retry.at = now
	}
}

// Explain sorts a failed request into what needs a person and what may pass.
func Explain(err error) outcome.Outcome {
	budget, blocked := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause)
	switch {
	case errors.As(err, new(*rollout.BudgetsError)):
		return outcome.Stalled.Because(v1alpha1.ReasonEvictionBlocked, err.Error())
	case blocked:
		return outcome.Reconciling.Becausef(v1alpha1.ReasonEvictionBlocked, "%v %s", err, budget.Message)
	case apierrors.IsForbidden(err):
		return outcome.Stalled.Becausef(v1alpha1.ReasonForbidden, "%v; check the manager's role and the cluster's admission rules", err)
	case errors.Is(err, errRefused) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err):
		return outcome.Stalled.Because(v1alpha1.ReasonRefused, err.Error())
	default:
		return outcome.Reconciling.Becausef(v1alpha1.ReasonRetrying, "%v; trying again", err)
	}
}
