package rollout

import (
	"slices"
	"time"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/gate"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
)

// NowLasts is how long an upkeep.dev/now takes changes past the gates. Whoever set it has not seen what holds them after that.
const NowLasts = 24 * time.Hour

// Gate is something that can hold a change before it starts.
type Gate uint8

// The gates, in the order in which they are asked. The first that holds wins.
const (
	// Open is no gate.
	Open Gate = iota
	SourceMissing
	KnownBad
	Crashing
	Debounce
	Paused
	Obstacle
	Window
	BackOff
	Freeze

	// From here on, a gate depends on other workloads. Pace asks these.

	Claim
	Halt
	Canary
	Slot
)

// pass is a way past a gate.
type pass uint8

const (
	byNow pass = 1 << iota
	byRollback
	byFailure
)

// gates says what each gate is, and what goes past it.
var gates = [...]struct {
	passedBy pass
	holds    func(*asking) Hold
}{
	SourceMissing: {0, func(a *asking) Hold { return Hold{Outcome: a.Missing} }},
	KnownBad:      {byNow, func(a *asking) Hold { return Hold{Outcome: a.KnownBad} }},
	Crashing:      {byNow, func(a *asking) Hold { return Hold{Outcome: a.Crashing} }},
	Debounce:      {byNow, (*asking).debounce},
	Paused:        {0, (*asking).paused},
	Obstacle:      {0, func(a *asking) Hold { return a.Obstacle }},
	Window:        {byNow | byRollback, (*asking).window},
	BackOff:       {byNow | byRollback, func(a *asking) Hold { return a.BackOff }},
	Freeze:        {byNow | byRollback, (*asking).freeze},
	Claim:         {0, (*asking).claim},
	Halt:          {0, (*asking).halt}, // Only a now that came after the failure passes, so the gate decides.
	Canary:        {byNow | byRollback | byFailure, (*asking).canary},
	Slot:          {0, (*asking).slot},
}

// Hold is a gate's answer. The gate is open unless it has a reason. Until is when to ask again, or zero.
type Hold struct {
	outcome.Outcome
	Until time.Time
}

// Demand is a change that a workload has due, as all gates see it.
type Demand struct {
	// Intent completes "would …" and "waiting to …".
	Intent string
	// Values identify what it gives the pods. Each has its own canaries, and is halted by its own failures. Carried are those
	// that an unfinished rollout has given them already, and are sorted.
	Values, Carried []string
	NeedsSlot       bool
	// Forced is the upkeep.dev/now that covers the change, or zero. Rollback means that the change takes a failed one back,
	// and Recovery that it follows a rollout that has failed.
	Forced             gate.Instant
	Rollback, Recovery bool
	// PodsFailed is that of the rollout before it.
	PodsFailed bool
	// SecondTry means that the workload's own earlier failure does not halt it, since its pods are not failing now.
	SecondTry bool
	// DueSince is since when it has been waiting, and LastStarted when the workload's last rollout began.
	DueSince, LastStarted time.Time
	// ExclusiveClaims are the ReadWriteOncePod claims that the rollout mounts.
	ExclusiveClaims []refs.Object
}

// Passes reports whether the change goes past a gate without asking.
func (d *Demand) Passes(g Gate) bool {
	by := gates[g].passedBy
	return by&byNow != 0 && !d.Forced.IsZero() || by&byRollback != 0 && d.Rollback || by&byFailure != 0 && d.PodsFailed
}

func (d *Demand) carries(value string) bool {
	_, found := slices.BinarySearch(d.Carried, value)
	return found
}

// Conditions are what a planner has found for the gates that one workload has to itself. Zero values hold nothing.
type Conditions struct {
	// What names the change.
	What string
	// Missing is a source that new pods need. KnownBad is a value that was rolled back before. Crashing is a pod that has
	// started on the change by itself.
	Missing, KnownBad, Crashing outcome.Outcome
	QuietAt                     time.Time
	Paused                      bool
	// Obstacle keeps the rollout from ending well. BackOff follows too many rollouts.
	Obstacle, BackOff Hold
	// WindowOpens is when the next window does, if none is open.
	WindowOpens time.Time
}

// asking is one change at one gate.
type asking struct {
	*Demand
	*Conditions
	view      *View
	candidate *Candidate
	queue     *queue
}

func (a *asking) at(g Gate) Hold {
	if a.Passes(g) {
		return Hold{}
	}
	return gates[g].holds(a)
}

// Ask takes a change through the workload's own gates, and notes in the step which holds it. Every restart, reload and change
// of volumes passes here, so no planner can forget one. If none holds, the planner adds the Start.
func (s *Step) Ask(view View, demand Demand, conditions Conditions) (open bool) {
	s.Demand = &demand
	a := asking{Demand: &demand, Conditions: &conditions, view: &view}
	for g := SourceMissing; g < Claim; g++ {
		hold := a.at(g)
		if hold.Reason == "" {
			continue
		}
		s.Gate = g
		s.Recheck(hold.Until)
		// A rollout that is in trouble has more to say, unless this is a wait that ends by itself and may be for the fix.
		if hold.State >= s.State || !hold.State.Ready() && !hold.Until.IsZero() {
			s.Outcome = hold.Outcome
		}
		return false
	}
	s.Outcome = outcome.Reconciling.Because(v1alpha1.ReasonRolling, "about to "+demand.Intent)
	return true
}

func (a *asking) debounce() Hold {
	if !a.view.Now.Before(a.QuietAt) {
		return Hold{}
	}
	return Hold{outcome.Reconciling.Because(v1alpha1.ReasonDebouncing, "waiting for quiet after "+a.What), a.QuietAt}
}

func (a *asking) paused() Hold {
	if !a.Paused {
		return Hold{}
	}
	return Hold{Outcome: paused(a.What)}
}

func (a *asking) window() Hold {
	if a.WindowOpens.IsZero() {
		return Hold{}
	}
	return Hold{outcome.Noted.Because(v1alpha1.ReasonWaitingForWindow,
		"will "+a.Intent+" when the next window opens, at "+a.WindowOpens.Format(time.RFC3339)), a.WindowOpens}
}

func (a *asking) freeze() Hold {
	if a.view.Freeze == nil {
		return Hold{}
	}
	hold := Hold{a.view.Freeze.Hold(a.Intent), a.view.Freeze.Until}
	if a.Recovery {
		hold.State, hold.Message = outcome.Stalled, "its last rollout has failed, and it "+hold.Message
	}
	return hold
}
