package reloadpolicy

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/policy"
	"upkeep.dev/upkeep/controllers/internal/model/target"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// defaultKinds are those that a target without a kind means.
var defaultKinds = []schema.GroupResource{workload.Deployments, workload.StatefulSets, workload.DaemonSets, workload.ReplicaSets}

// contender is a policy that may govern workloads.
type contender struct {
	ref     outcome.Ref
	created time.Time
	targets *target.Set
	scope   policy.Scope
}

// match reports whether, and how, the policy targets a workload.
func (c *contender) match(w *workload.Workload, labelsOf policy.NamespaceLabels) (target.Match, bool) {
	if reaches, _ := c.scope.Reaches(w.Namespace, labelsOf); !reaches {
		return target.Match{}, false
	}
	return c.targets.Match(w)
}

// governorOf returns the one of the contenders that governs a workload, or nil: a
// namespaced policy before a cluster one, by name before by selector, then the oldest.
func governorOf(w *workload.Workload, contenders []*contender, labelsOf policy.NamespaceLabels) *contender {
	var best *contender
	var bestClass int
	for _, c := range contenders {
		match, ok := c.match(w, labelsOf)
		if !ok {
			continue
		}
		class := 0
		if c.scope.ClusterWide() {
			class += 2
		}
		if !match.ByName {
			class++
		}
		if best == nil || cmp.Or(class-bestClass, c.created.Compare(best.created), c.ref.Compare(best.ref)) < 0 {
			best, bestClass = c, class
		}
	}
	return best
}
