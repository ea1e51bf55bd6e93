package reload

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"upkeep.dev/upkeep/controllers/internal/model/outcome"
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
	// Namespaces is nil for a namespaced policy.
	Namespaces labels.Selector
}

// NamespaceLabels returns a namespace's labels, if they are known.
type NamespaceLabels func(namespace string) (labels.Set, bool)

// Match reports whether, and how, the policy targets a workload.
func (c *Contender) Match(w *workload.Workload, labelsOf NamespaceLabels) (target.Match, bool) {
	if c.Namespaces == nil && c.Policy.Namespace != w.Namespace {
		return target.Match{}, false
	}
	match, ok := c.Targets.Match(w)
	if ok && c.Namespaces != nil {
		set, known := labelsOf(w.Namespace)
		ok = known && c.Namespaces.Matches(set)
	}
	return match, ok
}

// Governor returns the one of the contenders that governs a workload, or nil: a
// namespaced policy before a cluster one, by name before by selector, then the oldest.
func Governor(w *workload.Workload, contenders []*Contender, labelsOf NamespaceLabels) *Contender {
	var best *Contender
	var bestClass int
	for _, c := range contenders {
		match, ok := c.Match(w, labelsOf)
		if !ok {
			continue
		}
		class := 0
		if c.Namespaces != nil {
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
