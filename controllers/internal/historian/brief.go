package historian

import (
	"time"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/history"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/reload"
)

// Policy is one that keeps history, as it bears on one namespace.
type Policy struct {
	*reload.Planner
	// Workloads are those that it governs there, and Failures are its status.failures.
	Workloads []*workload.Workload
	Failures  []v1alpha1.FailedChange
}

// BriefOn sums up what some policies say of a source. It also returns the index of the one that wants it rolled back.
func BriefOn(
	namespace string, source refs.Object, policies []Policy, podsOf func(*workload.Workload) *workload.Pods, now time.Time,
) (brief Brief, asking int) {
	standing, failed := reload.Unconcerned, false
	for i, p := range policies {
		if !p.Keeps(source.Kind) {
			continue
		}
		brief.Source = p.Catalog.Source(namespace, source)
		wants := false
		for _, w := range p.Workloads {
			if w.Names(source) || len(p.Sources.Named)+len(p.Sources.SelectKinds) > 0 {
				its := p.StandingOn(w, podsOf(w).Items, source, now)
				standing, wants = max(standing, its), wants || its != reload.Unconcerned
			}
		}
		for _, f := range p.Failures {
			if f.Workload.Namespace != namespace || reload.SourceOf(f.Input) != source || p.Halted(f) == nil {
				continue
			}
			failed, wants = true, true
			if p.RollsBack() && f.Value != "" && brief.Source != nil && f.Value == p.Key.ValueID(brief.Source) {
				brief.Failed, asking = f.Value, i
			}
		}
		if wants {
			brief.Limit = max(brief.Limit, int(p.History.Limit))
		}
	}
	if failed {
		brief.Verdict = history.Failed
	} else if standing == reload.Well {
		brief.Verdict = history.Healthy
	}
	return brief, asking
}
