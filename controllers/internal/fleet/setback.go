package fleet

import (
	"errors"
	"fmt"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/outcome"
)

const (
	firstRetry = 250 * time.Millisecond
	// Waits that end by themselves are retried often, and those that need a person seldom.
	quickRetryCap = 5 * time.Second
	slowRetryCap  = time.Minute
	// doubtfulAttempts is how often an unanswered write is taken to have perhaps gone through.
	doubtfulAttempts = 3
)

var (
	errRefused = errors.New("refused")
	errUndone  = fmt.Errorf("%w: the API server accepted the change but did not store it; look for a mutating webhook", errRefused)
)

// setback is a failed request for one workload. It delays that workload only.
type setback struct {
	outcome.Outcome
	attempts int
	retryAt  time.Time
	// inDoubt means that the request may have taken effect.
	inDoubt bool
}

func (e *entry[Memo]) setBack(err error, unread bool, now time.Time) {
	s := &setback{Outcome: Explain(err)}
	if e.setback != nil {
		s.attempts = e.setback.attempts + 1
	}
	limit := quickRetryCap
	if s.State == outcome.Stalled {
		limit = slowRetryCap
	}
	s.retryAt = now.Add(backoff(s.attempts, limit))
	s.inDoubt = s.Reason == v1alpha1.ReasonRetrying && (unread || s.attempts < doubtfulAttempts)
	e.setback = s
}

func backoff(attempts int, limit time.Duration) time.Duration {
	return min(firstRetry<<min(attempts, 16), limit)
}

// Explain sorts a failed request into what needs a person and what may pass.
func Explain(err error) outcome.Outcome {
	budget, blocked := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause)
	switch {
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

// raced reports whether an error may only mean that the snapshot was stale.
// A JSON patch can fail to apply before its resource version is looked at.
func raced(err error) bool { return apierrors.IsConflict(err) || apierrors.IsInvalid(err) }
