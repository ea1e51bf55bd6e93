package preview

import (
	"context"
	"errors"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/kinds"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/policy"
)

// This file is what plan and doctor say of rollout.checks. Only the manager can ask Prometheus, so they go by status.checks.

// ReasonNotSurveyed is for checks that no manager has asked Prometheus about yet.
const ReasonNotSurveyed = "NotSurveyed"

const askAgain = "; to have that found out again, run kubectl upkeep wait"

func (c *Cluster) eachPolicy(ctx context.Context, visit func(*policy.Policy)) (err error) {
	for _, resource := range slices.Concat(kinds.ReloadKinds, kinds.VolumeKinds) {
		err = errors.Join(err, c.each(ctx, resource, func(live client.Object) { visit(c.state.Project(resource, live).Policy.OnWorkloads) }))
	}
	return err
}

// surveyOf returns the zero value unless status tells of the policy's present checks.
func surveyOf(p *policy.Policy) v1alpha1.ChecksStatus {
	if survey := p.Status.Checks; survey != nil && survey.ObservedGeneration == p.GetGeneration() {
		return *survey
	}
	return v1alpha1.ChecksStatus{}
}

// surveys finds the policies whose survey has a reason.
func (e *examination) surveys(ctx context.Context, reason string) error {
	return e.eachPolicy(ctx, func(p *policy.Policy) {
		if survey := surveyOf(p); survey.Reason == reason {
			e.findf(p.Ref, reason, "%s", survey.Message+askAgain)
		}
	})
}

// planChecks returns an item about a policy's checks, if it has any. The policy may be a draft.
func (c *Cluster) planChecks(ctx context.Context, planned *policy.Policy) ([]Item, error) {
	checks := planned.Pacing().Checks
	if len(checks) == 0 || planned.Invalid != nil {
		return nil, nil //nolint:nilerr // The planner reports a spec that is wrong.
	}
	said := outcome.Noted.Because(ReasonNotSurveyed, "its checks are valid. Once it is applied, if only with dryRun: true, "+
		"this says whether Prometheus can answer them")
	err := c.eachPolicy(ctx, func(live *policy.Policy) {
		survey := surveyOf(live)
		same := live.Ref.Namespace == planned.Ref.Namespace && slices.Equal(live.Pacing().Checks, checks)
		// A server that gives one policy no answer gives none to another.
		if survey.Reason != "" && (same || survey.Reason == v1alpha1.ReasonNoAnswer && said.Reason == ReasonNotSurveyed) {
			said = outcome.Noted.Because(survey.Reason, survey.Message)
		}
	})
	return []Item{itemOf(outcome.Ref{}, said, false)}, err
}
