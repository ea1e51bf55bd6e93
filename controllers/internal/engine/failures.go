package engine

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// A failure belongs to the change, not to the workload. A planner reports it from the workload's record, and the engine
// then keeps it in the policy's status until something shows that it is over. That the workload or its record has
// gone shows nothing.

// maxStoredFailures is the limit of status.failures. The rest are kept in memory, and in their workloads' records.
const maxStoredFailures = 64

// failureKey tells apart the copies of one change, each of which is replaced in its own time.
type failureKey struct{ id, input, namespace string }

func keyOf(f v1alpha1.FailedChange) failureKey {
	return failureKey{f.ID, f.Input, f.Workload.Namespace}
}

// reviewFailures brings the policy's failures up to date, and returns what they halt.
func (r *run[Memo]) reviewFailures() rollout.Halts {
	var reported []v1alpha1.FailedChange
	for _, e := range r.active {
		reported = append(reported, e.failed...)
	}
	slices.SortFunc(reported, func(a, b v1alpha1.FailedChange) int {
		return cmp.Or(outcome.Ref(a.Workload).Compare(outcome.Ref(b.Workload)), cmp.Compare(a.Input, b.Input))
	})
	stillReported, seen, halts := sets.New[v1alpha1.FailedChange](reported...), sets.New[failureKey](), rollout.Halts{}

	for i := range reported {
		reported[i].Since = metav1.NewMicroTime(r.now.Truncate(time.Microsecond))
	}
	all := slices.Concat(r.policy.Status.Failures, r.failures, reported)
	r.failures = slices.DeleteFunc(all, func(f v1alpha1.FailedChange) bool {
		if seen.Has(keyOf(f)) {
			return true
		}
		if r.policy.Invalid == nil {
			halted, asReported := r.policy.Halted(f), f
			if asReported.Since = (metav1.MicroTime{}); !stillReported.Has(asReported) && (halted == nil && !r.awaited(f) || r.disproved(f)) {
				return true
			}
			for _, id := range append(halted, f.ID) {
				halts[id] = cmp.Or(halts[id], rollout.Halt{Workload: outcome.Ref(f.Workload), Since: f.Since.Time})
			}
		}
		seen.Insert(keyOf(f))
		return false
	})
	return halts
}

// awaited reports whether some workload has yet to get a change. A copy of a bad Secret may be fixed later than the original.
func (r *run[Memo]) awaited(f v1alpha1.FailedChange) bool {
	for _, e := range r.active {
		if slices.Contains(e.pending, f.ID) {
			return true
		}
	}
	return false
}

// disproved reports whether the workload that a change failed on is now healthy on it, or has been opted out.
func (r *run[Memo]) disproved(f v1alpha1.FailedChange) bool {
	neighbours := r.workloadsIn(f.Workload.Namespace)
	at := slices.IndexFunc(neighbours, func(w *workload.Workload) bool { return w.Ref() == outcome.Ref(f.Workload) })
	if at < 0 || neighbours[at].Deleting {
		return false
	}
	e := r.entries[neighbours[at].Key]
	switch {
	case !r.policy.covers(neighbours[at]) || e != nil && e.optedOut:
		return true
	case e == nil || e.retry != nil || !e.outcome.State.Ready() || e.hasWork() || len(e.pending) > 0:
		return false
	}
	w := e.workload
	if w.Desired == 0 || !w.Replaced() {
		return false
	}
	serving := w.Serving(r.Cluster.WatchedPods(w).Items, time.Duration(f.StableSeconds)*time.Second, r.now)
	if !serving.RecheckAt.IsZero() {
		r.Queue.AddAfter(r.policy.Ref, serving.RecheckAt.Sub(r.now))
	}
	return serving.Count >= min(max(f.Available, 1), w.Desired)
}
