package rollout

import (
	"cmp"
	"slices"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
)

// Candidate is a workload that takes part in pacing.
type Candidate struct {
	Ref outcome.Ref
	// Rank is the place of its target in the policy.
	Rank int
	// HoldsSlot and Broken are as in Step.
	HoldsSlot bool
	Broken    []string
	// Demand is nil unless a rollout waits to start.
	Demand *Demand
	// Wait is set by Pace if that rollout may not start yet.
	Wait *outcome.Outcome
}

// Pace decides which starts may go now, and returns them in order. The others get a Wait.
// It keeps no state: slots and halts are read from the candidates, and so from the workloads' records.
func Pace(candidates []*Candidate, limits Limits) []*Candidate {
	var waiting []*Candidate
	taken := 0
	broken := map[string]*Candidate{}
	for _, c := range candidates {
		c.Wait = nil
		if c.HoldsSlot {
			taken++
		}
		if c.Demand != nil {
			waiting = append(waiting, c)
		}
		for _, change := range c.Broken {
			if first := broken[change]; limits.OnFailure != v1alpha1.FailureContinue && (first == nil || inOrder(c, first) < 0) {
				broken[change] = c
			}
		}
	}
	waiting = AllotClaims(waiting)

	var admitted []*Candidate
	for _, c := range waiting {
		start := c.Demand
		needsSlot := start.NeedsSlot && !c.HoldsSlot
		switch failed := haltedBy(c, broken); {
		case failed != nil:
			c.Wait = new(outcome.Held.Because(v1alpha1.ReasonHalted,
				"will not "+start.Intent+" while that has failed on "+nameFrom(c.Ref, failed.Ref)+"; fix the change or that workload"))
		case needsSlot && limits.MaxConcurrent > 0 && taken >= limits.MaxConcurrent:
			c.Wait = new(outcome.Reconciling.Because(v1alpha1.ReasonWaitingForSlot, "waiting for a free slot to "+start.Intent))
		default:
			admitted = append(admitted, c)
			if needsSlot {
				taken++
			}
		}
	}
	return admitted
}

// AllotClaims gives each ReadWriteOncePod claim to the first of the candidates that demand it, and the others a Wait.
// It returns those that got none, in the order in which they start. All candidates must have a Demand.
func AllotClaims(candidates []*Candidate) []*Candidate {
	first := map[refs.Object]*Candidate{} // Only a VolumePatch demands claims, so they are all in one namespace.
	return slices.DeleteFunc(slices.SortedFunc(slices.Values(candidates), inOrder), func(c *Candidate) bool {
		for _, claim := range c.Demand.ExclusiveClaims {
			if rival := first[claim]; rival != nil {
				c.Wait = new(outcome.Stalled.Becausef(v1alpha1.ReasonAccessModeConflict,
					"%s is ReadWriteOncePod, and %s gets it first; give each workload a claim of its own", claim, rival.Ref))
				return true
			}
		}
		for _, claim := range c.Demand.ExclusiveClaims {
			first[claim] = c
		}
		return false
	})
}

func inOrder(a, b *Candidate) int {
	return cmp.Or(cmp.Compare(urgency(b), urgency(a)), cmp.Compare(a.Rank, b.Rank), a.Ref.Compare(b.Ref))
}

func urgency(c *Candidate) int {
	if c.Demand != nil && c.Demand.Mends {
		return 1
	}
	return 0
}

// haltedBy never holds a workload that has failed itself: a new change can only help it.
func haltedBy(c *Candidate, broken map[string]*Candidate) *Candidate {
	if c.Demand.Mends {
		return nil
	}
	for _, change := range c.Demand.Changes {
		if failed := broken[change]; failed != nil {
			return failed
		}
	}
	return nil
}

func nameFrom(here, there outcome.Ref) string {
	if here.Namespace == there.Namespace {
		return there.String()
	}
	return there.String() + " in " + there.Namespace
}
