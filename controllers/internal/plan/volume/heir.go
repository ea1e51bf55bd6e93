package volume

import (
	"slices"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/kinds"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/policy"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// handOver gives what a deleted patch has on a workload to a patch that waits for its place, as after a rename. That is a write of
// the record alone, so the pods never go without. The heir then changes whatever differs, in one rollout.
func (e *evaluation) handOver() bool {
	if !e.deleting || e.entry.IsZero() {
		return false
	}
	others := slices.Clone(e.Catalog.Policies(kinds.VolumeKinds, e.Workload.Namespace))
	slices.SortFunc(others, func(a, b *policy.Policy) int { return a.Ref.Compare(b.Ref) })
	for _, other := range others {
		heir := NewPlanner(other, e.setting, e.Catalog)
		if !heir.waitsFor(e) {
			continue
		}
		entry := e.entry
		entry.RolledBack = nil
		e.record = e.record.with(heir.key, &entry)
		e.step.Outcome = outcome.Done.Because(v1alpha1.ReasonApplied, other.Ref.String()+" takes the volumes over")
		e.step.Write = &rollout.Write{Edit: e.edit(nil, nil), Event: &rollout.Event{Reason: v1alpha1.ReasonUnpatched, Note: e.step.Message}}
		return true
	}
	return false
}

// waitsFor reports whether a patch would go on a workload, but for the one that is being planned.
func (p *Planner) waitsFor(e *evaluation) bool {
	if _, wanted := p.wants(e.Workload); !wanted || p.IsOn(e.Workload) || p.inactive() != "" {
		return false
	}
	_, beside := p.mergeSpec(e.Workload, e.record)
	_, instead := p.mergeSpec(e.Workload, e.record.with(e.key, nil).with(p.key, &e.entry))
	return beside != nil && instead == nil
}
