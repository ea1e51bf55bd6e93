package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// Forecast is what a policy would do.
type Forecast struct {
	// Workloads are in the order in which they would start.
	Workloads []Planned
	// Unmatched are the targets that no workload answers to.
	Unmatched []outcome.Item
	// Overall is set if the policy is wrong as a whole, or matches nothing.
	Overall *outcome.Outcome
}

// Planned is the plan for one workload.
type Planned struct {
	Workload *workload.Workload
	rollout.Step
}

// Preview plans a policy's workloads as Run would, and writes nothing. Calls that share memos see the cluster change as
// a running manager would.
func Preview[Memo any](
	ctx context.Context, cluster Cluster, policy *Policy[Memo], memos map[workload.Key]Memo, now time.Time,
) (Forecast, error) {
	covered := slices.DeleteFunc(cluster.Workloads(policy.Ref.Namespace), func(w *workload.Workload) bool { return !policy.covers(w) })
	slices.SortFunc(covered, func(a, b *workload.Workload) int {
		rankA, _ := policy.rank(a)
		rankB, _ := policy.rank(b)
		return cmp.Or(rankA-rankB, a.Ref().Compare(b.Ref()))
	})
	forecast, starts := Forecast{Overall: policy.problem()}, map[*rollout.Candidate]int{}
	for i, w := range covered {
		step, result, err := planner[Memo]{cluster: cluster, policy: policy}.planLive(ctx, w, memos[w.Key], now)
		if err != nil {
			return Forecast{}, err
		}
		memos[w.Key], forecast.Workloads = result.memo, append(forecast.Workloads, Planned{Workload: w, Step: step})
		if result.starts {
			starts[&rollout.Candidate{Ref: w.Ref(), Rank: i, Standing: result.Standing}] = i
		}
	}
	rollout.AllotClaims(slices.Collect(maps.Keys(starts)))
	for c, i := range starts {
		if c.Wait != nil {
			forecast.Workloads[i].Step = rollout.Step{Outcome: *c.Wait}
		}
	}
	var nothing outcome.Outcome
	forecast.Unmatched, nothing = unmatched(cluster, policy.Ref.Namespace, policy.Targets, slices.Values(covered))
	if forecast.Overall == nil && len(covered)+len(forecast.Unmatched) == 0 {
		forecast.Overall = &nothing
	}
	return forecast, nil
}
