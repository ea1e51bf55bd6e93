package engine

import (
	"context"
	"fmt"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/check"
)

// This file runs rollout.checks. Each call is made in the background and outside any Runner, so a slow server holds up nothing else.

// Checker asks Prometheus for a policy in a namespace, or with "" for a cluster policy.
type Checker interface {
	Run(ctx context.Context, namespace string, round *check.Round) check.Report
	// Survey finds out whether some checks could be answered, and evaluates none.
	Survey(ctx context.Context, namespace string, checks []v1alpha1.Check) v1alpha1.ChecksStatus
}

// startRounds starts those that planners ask for, one at a time for each workload.
func (r *run[Memo]) startRounds(ctx context.Context) {
	if r.policy.Suspend || r.policy.DryRun {
		return
	}
	for _, e := range r.active {
		// An action may have planned before the last report came.
		round := e.round
		if round == nil || e.checking || round.Of == e.checked.Of && !round.Last.At.Equal(e.checked.At) {
			continue
		}
		e.checking = true
		r.inBackground(func() func() {
			report := r.Checker.Run(ctx, r.policy.Ref.Namespace, round)
			return func() {
				r.policy.OnChecked(report)
				e.checking, e.checked = false, report
				r.dirty.Insert(e.workload.Key)
			}
		})
	}
}

// survey is made for each spec of the policy, and again for each upkeep.dev/requested-at. One that got no answer is repeated.
func (r *run[Memo]) survey(ctx context.Context) {
	occasion := fmt.Sprint(r.policy.Generation, "/", r.policy.Request)
	if len(r.policy.Limits.Checks) == 0 || r.policy.Invalid != nil {
		r.surveyed, r.surveyedFor = nil, ""
		return
	}
	again := r.surveyed != nil && r.surveyed.Reason == v1alpha1.ReasonNoAnswer && r.now.Sub(r.surveyedAt) >= RescanInterval
	if r.surveying || r.surveyedFor == occasion && !again {
		return
	}
	r.surveying, r.surveyedAt = true, r.now
	r.inBackground(func() func() {
		status := r.Checker.Survey(ctx, r.policy.Ref.Namespace, r.policy.Limits.Checks)
		status.ObservedGeneration = r.policy.Generation
		return func() { r.surveying, r.surveyed, r.surveyedFor = false, &status, occasion }
	})
}

// inBackground runs a job. What that returns is called by the policy's next run, under the inbox's lock.
func (r *run[Memo]) inBackground(job func() (conclude func())) {
	r.Go(func() {
		conclude := job()
		r.locked(func() { r.answers = append(r.answers, conclude) })
		r.Queue.AddAfter(r.policy.Ref, 0)
	})
}
