package reload

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/history"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/drift"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// This file says which values a workload has failed on, and what the history of its sources means for it. Package historian
// writes that history, and makes the rollbacks.

// Histories finds the history of a source.
type Histories interface {
	// History also says what keeps the present value from being stored, or a rollback from being made, if anything does.
	History(namespace string, source refs.Object) (log history.Log, trouble string)
}

// editedSince is the ID of a failed change whose input has been edited again. No present value has it.
const editedSince = "edited"

// Halted returns the values that a failure stands for in a namespace, and whether its source there holds all of them.
func (p *Planner) Halted(failed v1alpha1.FailedChange, namespace string) (values []string, intact bool) {
	in := p.detector().Input(namespace, failed.Input)
	values, intact = p.Key.Failed(in, failed)
	notKnownYet := in.Kind == refs.SecretProviderClass && in.Source == nil && namespace == failed.Workload.Namespace
	return values, intact || notKnownYet
}

// failures returns a failure for each of some changes, but for those that have gone back to what the workload ran well on.
func (e *evaluation) failures(changes []Change, how rollout.Failure, available int32) (all []rollout.FailedChange) {
	var inputs []string
	for _, c := range changes {
		in := e.input(c.Input)
		goneBack := c.Before == e.Key.Digest(e.Workload.Namespace, in)
		if !goneBack || e.isDue(c.Input) {
			inputs = append(inputs, c.Input) // Its pods have a new value of it.
		}
		if goneBack {
			continue
		}
		f := how.On(e.Workload, available, e.Key.ChangeID(in))
		f.Input, f.Values, f.Before = c.Input, c.Values, c.Before
		if e.isDue(c.Input) && e.record.Rollout.base().Unfinished() {
			f.ID = editedSince
		}
		all = append(all, f)
	}
	several := len(drift.SourcesOf(inputs)) > 1
	for i := range all {
		all[i].AmongOthers = several
	}
	return all
}

// blame has the step name the changes that have failed, and which of them call for a rollback. It returns why the others do not.
func (e *evaluation) blame(changes []Change, c rollout.Case, available int32) (remarks string) {
	e.step.Failed = e.failures(changes, c.Failure, available)
	if e.Pin != nil {
		return e.blamePins(c)
	} else if !e.RollsBack() {
		return ""
	}
	var whys []string
	for i := range e.step.Failed {
		f := &e.step.Failed[i]
		in := e.input(f.Input)
		value, trouble := e.valueOf(in)
		c.KnowsOldValue, c.Renewed = f.Before != "", value != nil && value.Renewed()
		why := rollout.Blame(c)
		switch {
		case in.Kind == refs.Secret && !e.History.Secrets:
			why = "history.secrets is false"
		case value == nil:
			why = "only a ConfigMap or Secret that exists can be"
		case why == "" && value.Current() != nil: // Until then, its history cannot say who wrote it.
			f.Value = value.ID
			fallthrough
		default:
			why = cmp.Or(value.Obstacle(), why, trouble)
		}
		if why != "" {
			whys = append(whys, fmt.Sprintf("%s is not rolled back, since %s", in.Object, why))
		}
	}
	whys = slices.Compact(whys)
	if len(whys) > 0 {
		remarks = "; " + strings.Join(whys[:min(len(whys), 3)], "; ")
	}
	return remarks
}

// crashBeforeItsTurn has a reason if a pod has started on what is due, as after a drain, and crashes. That halts the change
// as a failed rollout does.
func (e *evaluation) crashBeforeItsTurn(d *rollout.Delivery) outcome.Outcome {
	find := func(pods []workload.Pod) (c rollout.Case, changes []Change) {
		for i := 0; i < len(pods) && len(changes) == 0; i++ {
			for _, due := range e.due {
				crash := rollout.CrashBeforeItsTurn(&pods[i], due.WrittenAt(), e.Now, e.Limits)
				if crash.Cause != "" && !due.Pinned && !e.isRollback(due) {
					c = rollout.Case{Failure: crash, HealthyFor: e.memo.health.For(d, due.Began())}
					changes = append(changes, Change{Input: due.ID(), Values: e.Key.Changed(due), Before: due.Before()})
					e.step.Recheck(pods[i].Crash.StableAt())
				}
			}
		}
		return c, changes
	}
	if d.Rollout.Unfinished() || e.step.Trouble != "" || e.Limits.OnFailure == v1alpha1.FailureContinue {
		return outcome.Outcome{}
	}
	c, changes := find(e.WatchedPods().Items)
	if c.HealthyFor > 0 {
		c, changes = find(e.Pods().Items)
	}
	if c.HealthyFor == 0 {
		return outcome.Outcome{}
	}
	c.Edited, c.KnowsOldValue = len(changes) < len(e.due), true
	if e.mayBeStale() {
		c.HealthyFor = 0
	}
	failed := c.Outcome("a pod has started on " + d.What + " before its turn, and failed")
	failed.Message += e.blame(changes, c, e.memo.health.Available)
	return failed
}

// valueOf returns the present value of an input's source with its history, or nil if the policy keeps none of it.
func (e *evaluation) valueOf(in drift.Input) (value *history.Value, trouble string) {
	if in.Source == nil || !e.Keeps(in.Kind) {
		return nil, ""
	}
	log, trouble := e.Histories.History(e.Workload.Namespace, in.Object)
	return ValueIn(log, in.Source, e.Key), trouble
}

// ValueIn sets a source's present value beside its history.
func ValueIn(log history.Log, src *config.Source, key drift.DigestKey) *history.Value {
	in := drift.Input{Object: src.Object, Source: src}
	return &history.Value{Source: src, Log: log, ID: key.DataID(src), Holds: func(values []string) bool {
		return len(key.Held(in, values)) == len(values)
	}}
}

// editsOf is drift.Subject.Edits.
func (e *evaluation) editsOf(in drift.Input) (times []time.Time) {
	if value, _ := e.valueOf(in); value != nil {
		for _, entry := range value.Log {
			if in.Whole() || slices.Contains(entry.Keys, in.Key()) {
				times = append(times, entry.Written)
			}
		}
	}
	return times
}

// touches reports whether a change may be of one of some keys. With none, any is meant.
func (e *evaluation) touches(c drift.Change, keys []string) bool {
	changed := e.Key.Changed(c)
	ofKeys := func(value string) bool { return slices.Contains(keys, drift.KeyOf(value)) }
	return len(keys) == 0 || changed == nil || slices.ContainsFunc(changed, ofKeys)
}

// isRollback reports whether a change takes a failed value off the pods.
func (e *evaluation) isRollback(c drift.Change) bool {
	value, _ := e.valueOf(c.Input)
	if value == nil {
		return false
	}
	revision, rollback := value.Undone()
	// To pods that never got the edit, what it had replaced may be as new as any other value.
	r := e.record.Rollout
	gotIt := c.InPods != c.Before() || r != nil && r.Started >= rollback.Since && slices.Contains(r.inputs(), c.ID())
	return revision != 0 && gotIt && e.touches(c, rollback.Keys)
}

// isMoreThanRollback reports whether a change is known to bring a value that no rollback has written.
func (e *evaluation) isMoreThanRollback(c drift.Change) bool {
	if !e.isRollback(c) {
		return true
	}
	value, _ := e.valueOf(c.Input)
	_, rollback := value.Undone()
	other := func(key string) bool { return !slices.Contains(rollback.Keys, key) }
	return len(rollback.Keys) > 0 && slices.ContainsFunc(drift.KeysOf(e.Key.Changed(c)), other)
}

// knownBad has a reason if something that is due, or a stale input that would be delivered with it, was rolled back before.
func (e *evaluation) knownBad(stale []string) outcome.Outcome {
	changes := slices.Clone(e.due)
	for _, id := range stale {
		changes = append(changes, drift.Change{Input: e.input(id)})
	}
	for _, c := range changes {
		value, _ := e.valueOf(c.Input)
		if value == nil {
			continue
		}
		if values, cameBack := value.CameBack(); cameBack && e.touches(c, drift.KeysOf(values)) {
			return describeKnownBad(value)
		}
	}
	return outcome.Outcome{}
}

func describeKnownBad(value *history.Value) outcome.Outcome {
	var writers []string
	for _, writer := range cmp.Or(value.Current(), &history.Entry{}).Writers {
		writers = append(writers, strconv.Quote(writer))
	}
	by := ""
	if len(writers) > 0 {
		by = ", by " + outcome.Enumerate(writers)
	}
	return outcome.Stalled.Becausef(v1alpha1.ReasonKnownBad, "%s has again been given a value that failed and was rolled back%s, so "+
		"nothing restarts for it, but any new pod reads it; fix it where it comes from, or if it was not to blame, deliver it with "+
		"kubectl upkeep now", value.Object, by)
}

// describeHistory has the outcome of a workload that is otherwise Ready tell of a rollback, or of a value that is not stored.
// That of one which has failed on a value that came back says so.
func (e *evaluation) describeHistory() {
	if e.History.Limit == 0 || e.step.Start != nil {
		return
	}
	ready := e.step.State.Ready()
	for i, in := range e.inputs {
		if i > 0 && e.inputs[i-1].Object == in.Object {
			continue
		}
		value, trouble := e.valueOf(in)
		failedOn := func(f rollout.FailedChange) bool { return drift.ParseInput(f.Input).Object == in.Object }
		if value == nil {
			continue
		}
		if _, cameBack := value.CameBack(); cameBack && e.step.Demand == nil && slices.ContainsFunc(e.step.Failed, failedOn) {
			e.step.Outcome = describeKnownBad(value)
		} else if o := e.describeValue(value, trouble); ready && o.State > e.step.State {
			e.step.Outcome = o
		}
	}
}

func (e *evaluation) describeValue(value *history.Value, trouble string) outcome.Outcome {
	current := value.Current()
	revision, rollback := value.Undone()
	switch {
	case revision != 0 && e.RollsBack() && (current == nil || !e.Accepted.Covers(current.Written)):
		// The workload that failed is the one to be read first.
		state, who := outcome.Held, cmp.Or(rollback.Workload, "pods")
		if rollback.Workload == "" || rollback.Workload == e.Workload.Ref().String() {
			state = outcome.Stalled
		}
		return state.Becausef(v1alpha1.ReasonRolledBack, "%s was rolled back, since %s failed on its revision %d%s; "+
			"see kubectl upkeep history %s. Write a corrected value, or keep this one with kubectl upkeep accept %s",
			value.Object, who, revision, strings.TrimSuffix(": "+rollback.How, ": "), strings.ToLower(value.String()), strings.ToLower(e.Policy))
	case current == nil && trouble != "":
		return outcome.Noted.Becausef(v1alpha1.ReasonNoHistory, "%s; but an edit of %s cannot be undone, since %s",
			e.step.Message, value.Object, trouble)
	case current == nil && e.step.State == outcome.Done: // Any other outcome says more.
		return outcome.Reconciling.Becausef(v1alpha1.ReasonRecording, "the value of %s is about to be stored in its history", value.Object)
	}
	return outcome.Outcome{}
}
