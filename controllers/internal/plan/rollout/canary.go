package rollout

import (
	"slices"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
)

// holdForCanaries lets each value go to so many workloads, and to no other until they have finished. It returns those of
// the waiting candidates that may go, which must be in order, and gives the others a Wait.
//
// A workload that needs no slot cannot fail, so it is no canary. It waits for them, unless there is none to wait for.
func holdForCanaries(all, waiting []*Candidate, proved map[string]int, canaries int) []*Candidate {
	trying := map[string][]outcome.Ref{}
	try := func(c *Candidate, values []string) {
		for _, value := range values {
			if !slices.Contains(trying[value], c.Ref) {
				trying[value] = append(trying[value], c.Ref)
			}
		}
	}
	for _, c := range all {
		try(c, c.Tries)
	}
	hold := func(c *Candidate) {
		for _, value := range c.Demand.Values {
			others := slices.DeleteFunc(slices.Clone(trying[value]), func(ref outcome.Ref) bool { return ref == c.Ref })
			room := c.Demand.NeedsSlot && proved[value]+len(others) < canaries
			if proved[value] < canaries && len(others) > 0 && !room && !c.Demand.Mends && !c.Demand.Urgent() {
				c.Wait = new(outcome.Reconciling.Becausef(v1alpha1.ReasonWaitingForCanary, "will %s once that has gone well on %s",
					c.Demand.Intent, slices.MinFunc(others, outcome.Ref.Compare).From(c.Ref.Namespace)))
				return
			}
		}
	}
	for _, c := range waiting {
		if c.Demand.NeedsSlot {
			if hold(c); c.Wait == nil {
				try(c, slices.DeleteFunc(slices.Clone(c.Demand.Values), func(value string) bool { return proved[value] >= canaries }))
			}
		}
	}
	return slices.DeleteFunc(waiting, func(c *Candidate) bool {
		if !c.Demand.NeedsSlot {
			hold(c)
		}
		return c.Wait != nil
	})
}
