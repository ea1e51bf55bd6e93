package historian

import (
	"slices"
	"time"

	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/history"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/drift"
	"upkeep.dev/upkeep/controllers/internal/plan/reload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// Policy is a reload policy, with or without history, as it bears on one namespace.
type Policy struct {
	*reload.Planner
	// Workloads are those that it governs there. Failures are those in all its namespaces.
	Workloads []*workload.Workload
	Failures  []rollout.FailedChange
}

// Namespace is all that bears on the history of a namespace's sources.
type Namespace struct {
	Name     string
	Policies []Policy
	PodsOf   func(*workload.Workload) *workload.Pods
	Now      time.Time
}

// Brief is what the policies say of one source.
type Brief struct {
	// Source is as the view has it, or nil if it does not exist. The rest is about that value.
	Source *config.Source
	// Limit is zero if no workload wants the history. Keepable means that a policy would, if it had a workload that did.
	Limit    int
	Keepable bool
	Verdict  history.Verdict
	// Behind means that some workload lacks the value.
	Behind bool
	// Blamed are the failures that call for a rollback, under the policy whose index is Asking. Failed are all that there are.
	Blamed, Failed []rollout.FailedChange
	Asking         int
	// Spared says why a failure that called for a rollback gets none.
	Spared string
}

// BriefOn sums up what the policies say of a source.
func (n Namespace) BriefOn(source refs.Object) (brief Brief) {
	all := map[reload.Standing]bool{}
	for i, p := range n.Policies {
		brief.Source = p.Catalog.Source(n.Name, source)
		wants := false
		for _, standing := range n.standings(p, source, nil) {
			all[standing], wants = true, true
		}
		for _, f := range p.Failures {
			here := f.Workload.Namespace == n.Name || slices.Contains(f.AwaitedIn, n.Name)
			if !here || drift.ParseInput(f.Input).Object != source {
				continue
			}
			if _, intact := p.Halted(f.FailedChange, n.Name); intact {
				wants = true
				n.weigh(&brief, i, f)
			}
		}
		if p.Keeps(source.Kind) && !p.Sources.Excludes(source, brief.Source) {
			brief.Keepable = true
		}
		if wants && p.Keeps(source.Kind) {
			brief.Limit = max(brief.Limit, int(p.History.Limit))
		}
	}
	brief.Behind = all[reload.Behind]
	switch {
	case len(brief.Failed) > 0:
		brief.Verdict = history.Failed
	case all[reload.Trying] || all[reload.Failed]:
	case all[reload.Proved], all[reload.Well] && !brief.Behind:
		brief.Verdict = history.Healthy
	}
	return brief
}

// weigh adds a failure, whose values the source still holds, to a brief.
func (n Namespace) weigh(brief *Brief, policy int, f rollout.FailedChange) {
	p, in := n.Policies[policy], drift.ParseInput(f.Input)
	in.Source = brief.Source
	home := f.Workload.Namespace == n.Name
	keys := drift.KeysOf(f.Values)
	if !in.Whole() {
		keys = []string{in.Key()}
	}
	// Of several sources, one that another workload has proved stays, and one that it is trying waits for that. So does a
	// value in another namespace, where any workload that has it is a reason to doubt that the failure applies.
	for _, other := range n.Policies {
		for ref, standing := range n.standings(other, in.Object, keys) {
			spares := f.AmongOthers && (standing == reload.Proved || standing == reload.Trying) || !home && standing >= reload.Well
			if spares && ref != outcome.Ref(f.Workload) {
				brief.Spared = ref.String() + " has it too, and has not failed on it"
				return
			}
		}
	}
	brief.Failed = append(brief.Failed, f)
	switch {
	case f.Value == "" || !p.RollsBack() || !p.Keeps(in.Kind) || brief.Source == nil:
	case home && f.Value == p.Key.DataID(brief.Source):
		brief.Blamed, brief.Asking = append(brief.Blamed, f), policy
	case !home && f.ID == p.Key.ChangeID(in) && (f.Replaced || !f.AmongOthers):
		f.Before = reload.LastHealthy
		brief.Blamed, brief.Asking = append(brief.Blamed, f), policy
	}
}

// standings returns how those of a policy's workloads that a source counts for fare on some of its keys.
func (n Namespace) standings(p Policy, source refs.Object, keys []string) map[outcome.Ref]reload.Standing {
	all := map[outcome.Ref]reload.Standing{}
	for _, w := range p.Workloads {
		if !w.Names(source) && len(p.Sources.Named)+len(p.Sources.SelectKinds) == 0 {
			continue
		}
		if standing := p.StandingOn(w, n.PodsOf(w).Items, source, keys, n.Now); standing != reload.Unconcerned {
			all[w.Ref()] = standing
		}
	}
	return all
}
