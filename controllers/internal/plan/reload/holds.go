package reload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/pin"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/drift"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// This file keeps a pinned workload off values that its sources hold. No source is written, so a deploy tool has nothing to put
// back. The change stays due, and is set aside: the workload's other sources go on restarting it.

const (
	maxHolds = 4
	// followsBackFor is how long before another's failure a workload may have got the same value, and still goes back with it.
	followsBackFor = 24 * time.Hour
)

// HoldCause is why a workload stays on its pins.
type HoldCause string

// The causes.
const (
	WentBack HoldCause = "WentBack"
	// Undone is kubectl rollout undo.
	Undone  HoldCause = "Undone"
	Skipped HoldCause = "Skipped"
)

// Hold keeps a workload off what some sources held at one time. It ends when any of them gives the workload something else.
type Hold struct {
	Why     HoldCause `json:"why"`
	Sources []string  `json:"sources"`
	// Values is a hash of the workload's inputs from them, and At is in Unix milliseconds.
	Values string `json:"values"`
	At     int64  `json:"at"`
	// Failure is how they failed, if they did: here, or on the workload that FailedOn names.
	rollout.Failure
	FailedOn  string `json:"on,omitempty"`
	Available int32  `json:"available,omitempty"`
}

func (h Hold) coversAny(sources []string) bool {
	return slices.ContainsFunc(h.Sources, func(source string) bool { return slices.Contains(sources, source) })
}

// valuesFrom returns Hold.Values.
func (e *evaluation) valuesFrom(sources []string) string {
	var digests []string
	for _, in := range e.inputs {
		if slices.Contains(sources, in.String()) {
			digests = append(digests, e.digestWith(in, in.Source))
		}
	}
	return workload.Hash(digests)
}

// withHold returns the holds on record, and one more.
func (e *evaluation) withHold(h Hold) []Hold {
	h.Values, h.At = e.valuesFrom(h.Sources), e.Now.UnixMilli()
	others := slices.DeleteFunc(slices.Clone(e.record.Pins.Holds), func(other Hold) bool { return other.coversAny(h.Sources) })
	return append(others[max(0, len(others)-maxHolds+1):], h)
}

// noticeUndo respects pins that someone has set back. before are the digests that were on record until then.
func (e *evaluation) noticeUndo(before map[string]string) {
	var undone []string
	for _, c := range e.due {
		if e.pins.replaced && c.Pinned && c.InPods != before[c.ID()] && !c.WrittenAt().After(e.Workload.LastWritten()) {
			undone = append(undone, c.ID())
		}
	}
	if len(undone) == 0 {
		return
	}
	hold, r := Hold{Why: Undone, Sources: drift.SourcesOf(undone)}, e.record.Rollout
	if r.base().Unfinished() && r.CanFail() {
		hold.Failure, hold.Available = rollout.Failure{Cause: rollout.RolledBack, Text: "it was rolled back"}, r.Available
	}
	if e.record.Pins.Holds, e.record.Rollout = e.withHold(hold), r.without(hold.Sources); len(e.record.Rollout.inputs()) == 0 {
		e.record.Rollout = nil
	}
	e.useUpForced()
}

// without returns a rollout, or nil, that no longer delivers some sources.
func (r *Rollout) without(sources []string) *Rollout {
	if r == nil {
		return nil
	}
	rest := *r
	rest.Changes = slices.DeleteFunc(slices.Clone(r.Changes), func(c Change) bool {
		return slices.Contains(sources, drift.ParseInput(c.Input).String())
	})
	return &rest
}

// skipPinned is upkeep.dev/skip for the changes that replacing a pod would not deliver. It returns the others.
func (e *evaluation) skipPinned(skipped []drift.Change) []drift.Change {
	var sources []string
	for _, c := range skipped {
		held := slices.ContainsFunc(e.record.Pins.Holds, func(h Hold) bool { return h.coversAny([]string{c.String()}) && e.stands(h) })
		if c.Pinned && !held {
			sources = append(sources, c.String())
		}
	}
	if len(sources) > 0 {
		e.record.Pins.Holds = e.withHold(Hold{Why: Skipped, Sources: union(sources)})
	}
	return slices.DeleteFunc(skipped, func(c drift.Change) bool { return c.Pinned })
}

func (e *evaluation) stands(h Hold) bool { return h.Values == e.valuesFrom(h.Sources) }

func (e *evaluation) accepted(h Hold) bool { return e.Accepted.Covers(time.UnixMilli(h.At)) }

// setAside takes out of what is due the sources that the workload stays off, and returns the failures that it has to go on
// reporting for them.
func (e *evaluation) setAside() (failed []rollout.FailedChange) {
	if e.Pin == nil {
		return nil
	}
	held, dueSources := sets.New[string](), drift.SourcesOf(idsOf(e.due))
	note := func(why outcome.Outcome, sources ...string) {
		if held.Insert(sources...); why.State > e.pins.hold.State {
			e.pins.hold = why
		}
	}
	var kept []Hold
	for _, h := range e.record.Pins.Holds {
		switch stands := e.stands(h); {
		case stands && h.coversAny(dueSources):
			note(e.describeHold(h), h.Sources...)
			failed, kept = append(failed, e.failuresOf(h)...), append(kept, h)
		case !stands && h.Why == WentBack && !e.accepted(h):
			kept = append(kept, h) // The value may come back, as when someone has undone it by hand under GitOps.
		}
	}
	e.record.Pins.Holds = kept
	for _, c := range e.due {
		if why := e.takenBackElsewhere(c); why.Reason != "" && !held.Has(c.String()) {
			note(why, c.String())
		}
	}
	isHeld := func(c drift.Change) bool { return held.Has(c.String()) }
	wouldBeRead := slices.ContainsFunc(e.due, func(c drift.Change) bool { return isHeld(c) && !c.Pinned })
	if e.forced().IsZero() && !wouldBeRead {
		e.pins.aside = slices.DeleteFunc(slices.Clone(e.due), func(c drift.Change) bool { return !isHeld(c) })
		e.due = slices.DeleteFunc(e.due, isHeld)
	}
	return failed
}

// takeUpAside makes what was set aside due again if nothing else is, so that the gates report it. Otherwise its hold has no say.
func (e *evaluation) takeUpAside(somethingElse bool) {
	if len(e.pins.aside) > 0 && somethingElse {
		e.pins.hold = outcome.Outcome{}
	} else {
		e.due, e.pins.aside = append(e.due, e.pins.aside...), nil
	}
}

func (e *evaluation) failuresOf(h Hold) (failed []rollout.FailedChange) {
	for _, c := range e.due {
		if h.Cause != "" && h.FailedOn == "" && slices.Contains(h.Sources, c.String()) {
			f := h.On(e.Workload, h.Available, e.Key.ChangeID(c.Input))
			f.Input, f.Values, f.Before, f.TakenBack = c.ID(), e.Key.Changed(c), c.Before(), h.Why == WentBack
			failed = append(failed, f)
		}
	}
	return failed
}

func (e *evaluation) describeHold(h Hold) outcome.Outcome {
	sources := outcome.Enumerate(h.Sources)
	switch {
	case h.Why == Skipped || e.accepted(h):
		return outcome.Noted.Becausef(v1alpha1.ReasonSkipped,
			"it stays on its earlier values of %s until that changes again; kubectl upkeep now delivers the present ones", sources)
	case h.Why == Undone:
		return outcome.Stalled.Becausef(v1alpha1.ReasonReverted, "it was rolled back to a revision that has earlier values of %s, and "+
			"stays on those until that changes again; keep them with kubectl upkeep accept, or go on with kubectl upkeep now", sources)
	}
	// The workload that failed is the one to be read first.
	state := outcome.Stalled
	if h.FailedOn != "" {
		state = outcome.Held
	}
	return state.Becausef(v1alpha1.ReasonRolledBack, "it went back to its earlier values of %s, since %s failed on the present ones: %s. "+
		"Write a corrected value, or stay on the earlier with kubectl upkeep accept %s",
		sources, cmp.Or(h.FailedOn, "it"), h.Text, strings.ToLower(e.Policy))
}

// takenBackElsewhere has a reason if another workload has gone back from a value that a change brings. One that has failed on it too
// is to try any edit that may be the fix, so that two cannot hold each other.
func (e *evaluation) takenBackElsewhere(c drift.Change) outcome.Outcome {
	failedHere := func(f rollout.FailedChange) bool {
		return outcome.Ref(f.Workload) == e.Workload.Ref() && f.Input == c.ID()
	}
	if slices.ContainsFunc(e.Failures, failedHere) {
		return outcome.Outcome{}
	}
	for _, f := range e.othersTakenBack() {
		values, intact := e.Halted(f.FailedChange, e.Workload.Namespace)
		if !intact || !sets.New(values...).HasAny(e.Key.Standing(c.Input, e.Key.Changed(c))...) {
			continue
		}
		on := outcome.Ref(f.Workload).From(e.Workload.Namespace)
		if e.Accepted.Covers(f.Since.Time) {
			return outcome.Noted.Becausef(v1alpha1.ReasonSkipped,
				"it is not restarted for the change of %s, which failed on %s; kubectl upkeep now delivers it", c.Object, on)
		}
		return outcome.Held.Becausef(v1alpha1.ReasonHalted, "will not restart for the change of %s while that has failed on %s; "+
			"fix the change, or go ahead with kubectl upkeep now", c.Object, on)
	}
	return outcome.Outcome{}
}

func (e *evaluation) othersTakenBack() []rollout.FailedChange {
	return slices.DeleteFunc(slices.Clone(e.Failures), func(f rollout.FailedChange) bool {
		return !f.TakenBack || outcome.Ref(f.Workload) == e.Workload.Ref() || e.Forced.Covers(f.Since.Time)
	})
}

// blamePins decides whether a failure takes the workload back to its earlier pins. It returns why it does not.
func (e *evaluation) blamePins(c rollout.Case) (remark string) {
	var pinned []*rollout.FailedChange
	var others []string
	c.KnowsOldValue = true
	for i := range e.step.Failed {
		f := &e.step.Failed[i]
		if in := e.input(f.Input); e.isPinned(in.Object) {
			earlier := e.earlierValue(in.Object)
			pinned, c.KnowsOldValue = append(pinned, f), c.KnowsOldValue && earlier != nil && e.digestWith(in, earlier) == f.Before
		} else {
			others = append(others, in.String())
		}
	}
	switch why := cmp.Or(rollout.Blame(c), e.pins.unreached); {
	case e.Limits.OnFailure == v1alpha1.FailureContinue || len(pinned)+len(others) == 0:
		return ""
	case len(pinned) == 0:
		return fmt.Sprintf("; it does not go back, since its pods read %s itself", outcome.Enumerate(union(others)))
	case why != "":
		return "; it does not go back to its earlier config, since " + why
	}
	for _, f := range pinned {
		f.TakenBack, e.pins.goesBack = true, true
	}
	return ""
}

// earlierValue returns nil unless the copy is there.
func (e *evaluation) earlierValue(source refs.Object) *config.Source {
	if p, has := pin.Parse(e.record.Pins.Earlier).Of(source); has {
		return e.pins.copies.Stored(p)
	}
	return nil
}

// toGoBackFrom returns the hold that the workload is to go back under, if any: for its own failure, or under onFailure: Rollback
// for that of another workload, all of whose values it got too.
func (e *evaluation) toGoBackFrom() (hold Hold, goesBack bool) {
	r := e.record.Rollout
	if e.pins.goesBack {
		hold = Hold{Why: WentBack, Failure: r.Failure, Available: r.Available}
		for _, f := range e.step.Failed {
			if f.TakenBack && f.ID != editedSince {
				hold.Sources = union(hold.Sources, drift.SourcesOf([]string{f.Input}))
			}
		}
		return hold, len(hold.Sources) > 0
	}
	if e.Pin == nil || r == nil || e.Limits.OnFailure != v1alpha1.FailureRollback || e.pins.unreached != "" {
		return hold, false
	}
	failures, got := e.othersTakenBack(), sets.New(e.valuesOf(r.Changes)...)
	for _, first := range failures {
		hold = Hold{Why: WentBack, FailedOn: outcome.Ref(first.Workload).From(e.Workload.Namespace), Failure: rollout.Failure{Text: first.How}}
		age := first.Since.Sub(time.Unix(r.Started, 0))
		goesBack = age >= 0 && age < followsBackFor
		for _, f := range failures {
			if source := drift.ParseInput(f.Input).Object; f.Workload == first.Workload {
				values, intact := e.Halted(f.FailedChange, e.Workload.Namespace)
				goesBack = goesBack && intact && got.HasAll(values...) && e.isPinned(source) && e.earlierValue(source) != nil
				hold.Sources = union(hold.Sources, []string{source.String()})
			}
		}
		// An edit that is due may be the fix.
		if goesBack && !hold.coversAny(drift.SourcesOf(idsOf(slices.Concat(e.due, e.pins.aside)))) {
			return hold, true
		}
	}
	return hold, false
}

// goBack asks for the restart that gives some sources their earlier pins. Pods that still have those stay.
func (e *evaluation) goBack(hold Hold) {
	w, d, method := e.Workload, e.delivery(nil), e.methodFor(nil)
	r := e.begin(d, method, nil, nil).without(hold.Sources)
	demand := rollout.Demand{Intent: "go back to its earlier config", Rollback: true, Recovery: true, NeedsSlot: r.base().CanFail()}
	if r != nil {
		r.Phase, r.Retries, r.BypassesFreeze = rollout.Delivering, 0, method.ByPod()
		demand.Values = e.valuesOf(r.Changes)
		demand.Carried = demand.Values
	}
	// Nothing that is due goes with it.
	defer func(due []drift.Change) { e.due = due }(e.due)
	e.step.Remove, e.due = nil, nil
	if !e.step.Ask(e.View, demand, rollout.Conditions{What: d.What, Paused: w.Paused, Obstacle: rollout.Hold{Outcome: d.Obstacle(method)}}) {
		return
	}
	back, earlier := repinning{e.pins.inForce, e.record.Pins}, pin.Parse(e.record.Pins.Earlier)
	for _, source := range hold.Sources {
		back.pins = back.pins.With(drift.ParseInput(source).Object, earlier.Copies[source])
	}
	hold.At, back.record.Holds = e.Now.UnixMilli(), e.withHold(hold)
	e.start(d, method, r, back)
	e.step.Start.Event = &rollout.Event{Reason: v1alpha1.ReasonRolledBack, Note: e.describeHold(hold).Message, Warning: true}
}
