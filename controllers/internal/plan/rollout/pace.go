package rollout

import (
	"cmp"
	"slices"
	"time"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
)

// Candidate is a workload that takes part in pacing.
type Candidate struct {
	Ref outcome.Ref
	// Rank is the place of its target in the policy.
	Rank int
	// HoldsSlot and Group are as in Step.
	HoldsSlot bool
	Group     string
	// Tries are the values that it is a canary for, as in Step.
	Tries []string
	// Demand is nil unless a rollout waits to start.
	Demand *Demand
	// Wait is set by Pace if that rollout may not start yet.
	Wait *outcome.Outcome
}

// Halts has, by the ID of each change that has failed, the workload that it failed on and when.
type Halts map[string]Halt

// Halt is one failure.
type Halt struct {
	Workload outcome.Ref
	Since    time.Time
}

// Pace decides which starts may go now, and returns them in order. The others get a Wait. It keeps no state.
// proved counts, for each value, the workloads that have finished with it.
func Pace(candidates []*Candidate, halts Halts, proved map[string]int, limits Limits) []*Candidate {
	var waiting []*Candidate
	taken, inFlight := 0, map[string]int{}
	for _, c := range candidates {
		if c.Wait = nil; c.HoldsSlot {
			taken++
			inFlight[c.Group]++
		}
		if c.Demand != nil {
			waiting = append(waiting, c)
		}
	}
	if limits.OnFailure == v1alpha1.FailureContinue {
		halts = nil
	}
	waiting = slices.DeleteFunc(AllotClaims(waiting), halts.hold)
	if limits.Canary > 0 {
		waiting = holdForCanaries(candidates, waiting, proved, limits.Canary)
	}

	// A free slot goes to the group that has the fewest in flight, counting those that go before in this round.
	turn := make(map[*Candidate]int, len(waiting))
	for _, c := range waiting {
		if turn[c] = inFlight[c.Group]; c.needsSlot() {
			inFlight[c.Group]++
		}
	}
	slices.SortStableFunc(waiting, func(a, b *Candidate) int { return cmp.Or(urgency(b)-urgency(a), turn[a]-turn[b]) })

	return slices.DeleteFunc(waiting, func(c *Candidate) bool {
		if c.needsSlot() && limits.MaxConcurrent > 0 && taken >= limits.MaxConcurrent {
			c.Wait = new(outcome.Reconciling.Because(v1alpha1.ReasonWaitingForSlot, "waiting for a free slot to "+c.Demand.Intent))
		} else if c.needsSlot() {
			taken++
		}
		return c.Wait != nil
	})
}

func (c *Candidate) needsSlot() bool { return c.Demand.NeedsSlot && !c.HoldsSlot }

// AllotClaims gives each ReadWriteOncePod claim to the first of the candidates that demand it, and the others a Wait.
// It returns those that got none, in the order in which they start. All candidates must have a Demand.
func AllotClaims(candidates []*Candidate) []*Candidate {
	type key struct {
		namespace string
		claim     refs.Object
	}
	first := map[key]*Candidate{}
	return slices.DeleteFunc(slices.SortedFunc(slices.Values(candidates), inOrder), func(c *Candidate) bool {
		for _, claim := range c.Demand.ExclusiveClaims {
			if rival := first[key{c.Ref.Namespace, claim}]; rival != nil {
				c.Wait = new(outcome.Stalled.Becausef(v1alpha1.ReasonAccessModeConflict,
					"%s is ReadWriteOncePod, and %s gets it first; give each workload a claim of its own", claim, rival.Ref))
				return true
			}
		}
		for _, claim := range c.Demand.ExclusiveClaims {
			first[key{c.Ref.Namespace, claim}] = c
		}
		return false
	})
}

func inOrder(a, b *Candidate) int {
	return cmp.Or(cmp.Compare(urgency(b), urgency(a)), cmp.Compare(a.Rank, b.Rank), a.Ref.Compare(b.Ref))
}

func urgency(c *Candidate) int {
	if c.Demand != nil && (c.Demand.Mends || c.Demand.Undoes) {
		return 1
	}
	return 0
}

// hold gives a candidate a Wait if it is halted, and reports whether it is. A workload that has failed itself never
// is: a new change can only help it, and a second try shows whether the failure was the change's. Nor is one that
// someone has forced since the failure.
func (h Halts) hold(c *Candidate) bool {
	for _, change := range c.Demand.Changes {
		if failed, halted := h[change]; halted && !c.Demand.Mends && failed.Workload != c.Ref && !c.Demand.Forced.Covers(failed.Since) {
			c.Wait = new(outcome.Held.Because(v1alpha1.ReasonHalted, "will not "+c.Demand.Intent+" while that has failed on "+
				failed.Workload.From(c.Ref.Namespace)+"; fix the change or that workload, or go ahead with kubectl upkeep now"))
			return true
		}
	}
	return false
}
