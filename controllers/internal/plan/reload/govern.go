package reload

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/policy"
	"upkeep.dev/upkeep/controllers/internal/model/target"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// Kinds are those that a target without a kind means.
var Kinds = []schema.GroupResource{workload.Deployments, workload.StatefulSets, workload.DaemonSets, workload.ReplicaSets}

// Contender is a policy that may govern workloads.
type Contender struct {
	Policy  outcome.Ref
	Created time.Time
	Targets *target.Set
	Scope   policy.Scope
}

// Match reports whether, and how, the policy targets a workload.
func (c *Contender) Match(w *workload.Workload, labelsOf policy.NamespaceLabels) (target.Match, bool) {
	if reaches, _ := c.Scope.Reaches(w.Namespace, labelsOf); !reaches {
		return target.Match{}, false
	}
	return c.Targets.Match(w)
}

// Governor returns the one of the contenders that governs a workload, or nil: a
// namespaced policy before a cluster one, by name before by selector, then the oldest.
func Governor(w *workload.Workload, contenders []*Contender, labelsOf policy.NamespaceLabels) *Contender {
	var best *Contender
	var bestClass int
	for _, c := range contenders {
		match, ok := c.Match(w, labelsOf)
		if !ok {
			continue
		}
		class := 0
		if c.Scope.ClusterWide() {
			class += 2
		}
		if !match.ByName {
			class++
		}
		if best == nil || cmp.Or(class-bestClass, c.Created.Compare(best.Created), c.Policy.Compare(best.Policy)) < 0 {
			best, bestClass = c, class
		}
	}
	return best
}
