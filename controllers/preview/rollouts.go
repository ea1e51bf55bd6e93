package preview

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/cluster/state"
	"upkeep.dev/upkeep/controllers/internal/model/health"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// Rollouts follows some workloads until they run as their specs ask.
type Rollouts struct {
	cluster *Cluster
	pending []draft
}

// Follow begins to follow the workloads among some objects that have been applied.
func Follow(config *rest.Config, options Options, objects []*unstructured.Unstructured) (*Rollouts, error) {
	c, err := connect(config, options)
	if err != nil {
		return nil, err
	}
	r := &Rollouts{cluster: c}
	for _, object := range objects {
		mapping, err := c.client.RESTMapper().RESTMapping(object.GroupVersionKind().GroupKind(), object.GroupVersionKind().Version)
		if err != nil {
			return nil, fmt.Errorf("%s/%s: %w", object.GetKind(), object.GetName(), err)
		}
		d := draft{Unstructured: object, resource: mapping.Resource.GroupResource()}
		if c.isWorkload(d) || d.resource == workload.Jobs || health.RunsPods(object) {
			r.pending = append(r.pending, d)
		}
	}
	return r, nil
}

// Unfinished returns the workloads that have not got there, as Rolling or RolloutFailed. One that has is not read again.
func (r *Rollouts) Unfinished(ctx context.Context) (unfinished []v1alpha1.ObjectStatus, err error) {
	var pending []draft
	for _, d := range r.pending {
		problem, err := r.check(ctx, d)
		if err != nil {
			return nil, err
		} else if problem == nil {
			continue
		}
		verdict := outcome.Reconciling.Because(v1alpha1.ReasonRolling, problem.Detail)
		if problem.Failed {
			verdict.Reason = v1alpha1.ReasonRolloutFailed
		}
		ref := outcome.Ref{Group: d.resource.Group, Kind: d.GetKind(), Namespace: d.GetNamespace(), Name: d.GetName()}
		pending, unfinished = append(pending, d), append(unfinished, itemOf(ref, verdict, false).ObjectStatus)
	}
	r.pending = pending
	return unfinished, nil
}

func (r *Rollouts) check(ctx context.Context, d draft) (*health.Problem, error) {
	view := r.cluster.state
	live, err := view.Live(ctx, state.Query{Resource: d.resource, Namespace: d.GetNamespace(), Name: d.GetName()})
	if err != nil || len(live) == 0 { // A Job may delete itself when it is done.
		return nil, err
	}
	w, problem := live[0].Workload, live[0].Unhealthy
	switch {
	case w == nil || w.Mode >= workload.NextRun || !w.Observed:
		return problem, nil
	case w.Paused || w.AtStep: // It waits for a person.
		return nil, nil
	}
	pods, err := view.LivePods(ctx, w)
	if err = r.cluster.optional(err); err != nil || pods == nil {
		return problem, err
	}
	known := func() *workload.Pods { return pods }
	result := rollout.Judge(rollout.View{Workload: w, Now: time.Now(), WatchedPods: known, Pods: known})
	switch r := result.Rollout; {
	case r.HasFailed():
		return &health.Problem{Failed: true, Detail: r.Text}, nil
	case result.State == outcome.Reconciling && w.Mode == workload.Rolls, result.Trouble != "":
		return &health.Problem{Detail: result.Message}, nil
	}
	return problem, nil
}
