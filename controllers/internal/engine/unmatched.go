package engine

import (
	"errors"
	"iter"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/kinds"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/target"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// unmatched explains the targets, which may be nil, that none of the covered workloads
// answers to. It also returns the outcome for a policy that has nothing else to report.
func unmatched(
	cluster Cluster, namespace string, targets *target.Set, covered iter.Seq[*workload.Workload],
) ([]outcome.Item, outcome.Outcome) {
	if targets == nil {
		return nil, outcome.Outcome{}
	}
	items := slices.Clone(targets.Problems)
	nothing := outcome.Noted.Because(v1alpha1.ReasonNoTargets, "no workload matches")
	for _, entry := range targets.Entries {
		err := cluster.Err(entry.Resources[0], namespace)
		if err == nil && contains(covered, entry.Matches) {
			continue
		}
		item := outcome.Item{Ref: entry.Ref}
		item.Ref.Namespace = namespace
		switch {
		case errors.Is(err, kinds.ErrNotServed):
			item.Outcome = outcome.Reconciling.Because(v1alpha1.ReasonTargetNotFound,
				"the cluster does not serve this kind; it is picked up when its CRD is installed")
		case apierrors.IsForbidden(err):
			item.Outcome = outcome.Stalled.Becausef(v1alpha1.ReasonForbidden,
				"give the manager get, list, watch and patch on %s: %v", entry.Resources[0], err)
		case errors.As(err, new(apierrors.APIStatus)):
			item.Outcome = outcome.Stalled.Becausef(v1alpha1.ReasonUnreadable, "changes may go unseen: %v", err)
		case err != nil:
			item.Outcome = Explain(err)
		case entry.Selector == nil:
			item.Outcome = outcome.Reconciling.Because(v1alpha1.ReasonTargetNotFound, "it does not exist; it is picked up when it appears")
		default:
			if !contains(covered, func(*workload.Workload) bool { return true }) {
				nothing.Message = hint(cluster.Workloads(namespace), entry, nothing.Message)
			}
			continue
		}
		if !slices.Contains(items, item) {
			items = append(items, item)
		}
	}
	return items, nothing
}

func contains(workloads iter.Seq[*workload.Workload], test func(*workload.Workload) bool) bool {
	for w := range workloads {
		if test(w) {
			return true
		}
	}
	return false
}

func hint(workloads []*workload.Workload, entry target.Entry, otherwise string) string {
	var names []string
	for _, w := range workloads {
		if entry.MatchesPodsOf(w) && !entry.Matches(w) {
			names = append(names, w.Ref().String())
		}
	}
	if len(names) == 0 {
		return otherwise
	}
	slices.Sort(names)
	return "no workload matches, but the pod template of " + outcome.Enumerate(slices.Compact(names)) +
		" does; a selector is matched against the workload's own labels"
}
