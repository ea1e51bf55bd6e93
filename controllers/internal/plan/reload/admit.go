package reload

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/pin"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/drift"
)

// Admission is an owner's write of a workload, as the webhook sees it.
type Admission struct {
	// Stored is nil for a workload that is being created.
	Workload, Stored *workload.Workload
	// Spec and StoredSpec are hashes of their pod specs.
	Spec, StoredSpec string
}

// Pins returns the annotation that the pod template is to be stored with, or "". present means that it stands for what the sources
// hold now. The planner is nil unless a policy pins the workload.
func (a Admission) Pins(p *Planner) (pins string, present bool) {
	w, written := a.Workload, a.Workload.Pins()
	if a.Stored == nil {
		lost := func(each pin.Pin) bool { return p.copiesIn(w.Namespace).Value(each) == nil }
		if restored := pin.Parse(written).All(); p == nil || len(restored) > 0 && !slices.ContainsFunc(restored, lost) {
			return written, false
		}
		return a.presentPins(p), true
	}
	stored := a.Stored.Pins()
	rolls := templateHashOf(w) != templateHashOf(a.Stored) ||
		w.PodAnnotations[v1alpha1.RestartedAtAnnotation] != a.Stored.PodAnnotations[v1alpha1.RestartedAtAnnotation]
	// A later webhook may add to the pod spec each time, so that it never arrives here as it is stored.
	newSpec := a.Spec != a.StoredSpec && a.Spec != pin.Parse(stored).Spec
	switch {
	case written != "" && written != stored:
		return written, false // kubectl rollout undo brings those of its revision.
	case !rolls:
		return stored, false
	case p == nil:
		return "", false
	case newSpec || stored == "" || PinsLapsed(a.Stored, stored):
		return a.presentPins(p), true
	}
	return stored, false
}

func (a Admission) presentPins(p *Planner) string {
	pins := p.presentPins(a.Workload)
	pins.Spec = a.Spec
	if a.Stored != nil {
		pins.RestartedAt = pin.Parse(a.Stored.Pins()).RestartedAt
	}
	return pins.String()
}

// FailedFor warns of the present values that a workload reads, and that have failed under its policy.
func (p *Planner) FailedFor(w *workload.Workload, failures []v1alpha1.FailedChange) (warnings []string) {
	if len(failures) == 0 {
		return nil
	}
	reads := sets.New[string]()
	for _, in := range p.detector().Inputs(w, &drift.Baseline{}) {
		reads.Insert(p.Key.Standing(in, nil)...)
	}
	for _, f := range failures {
		if values, intact := p.Halted(f, w.Namespace); intact && reads.HasAny(values...) {
			warnings = append(warnings, fmt.Sprintf("%s: the new pods get the present value of %s, which has failed on %s",
				p.Policy, drift.ParseInput(f.Input).Object, outcome.Ref(f.Workload).From(w.Namespace)))
		}
	}
	return union(warnings)
}
