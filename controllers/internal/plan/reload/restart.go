package reload

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// flapping is how often one workload is restarted before each further restart has to wait.
var flapping = rollout.RateLimit{Burst: 10, Within: 5 * time.Minute, First: 15 * time.Second, Longest: 10 * time.Minute}

// delivery is a change that is about to start.
type delivery struct {
	// inputs are those that are due, and what names the change.
	inputs []string
	what   string
	// record is the workload's as it will then be, but for the rollout.
	record Record
	demand rollout.Demand
	// inPlace means that no pod is replaced.
	inPlace bool
}

// schedule starts the restart or reload that is due, or says what it waits for.
func (e *evaluation) schedule() {
	inputs := union(e.dueInputs(), e.doubted)
	if e.again {
		inputs = union(inputs, e.record.Rollout.Inputs)
	}
	what, strategy := changeOf(inputs), e.Strategy.choose(e, inputs)
	e.step.Pending, _ = e.changeIDs(inputs)
	if strategy == InPlace && e.restartUnderWay() {
		e.step.Message += "; will then reload for " + what
		return
	}
	// Whatever the unfinished rollout would bring up next is stale already, and a call would load the change out of turn.
	e.step.Remove, e.step.Visits, e.step.Group = nil, nil, e.groupOf(inputs)

	quiet, calm := e.debounce(), flapping.NotBefore(e.record.Restarts)
	open, until := e.Windows.At(e.Now)
	demand := rollout.Demand{Intent: strategy.verb() + " for " + what, Forced: e.forced(), Undoes: e.undoes()}
	if demand.Urgent() {
		open, until, calm = true, time.Time{}, time.Time{}
	}
	switch knownBad, obstacle := e.knownBad(describe(inputs)), strategy.obstacle(e, what); {
	case knownBad.Reason != "" && demand.Forced.IsZero():
		e.step.Outcome = knownBad
		return
	case e.Now.Before(quiet) && demand.Forced.IsZero():
		e.step.Outcome = outcome.Reconciling.Because(v1alpha1.ReasonDebouncing, "waiting for quiet after "+what)
		until = quiet
	case obstacle.Reason != "":
		e.step.Outcome = obstacle
		return
	case !open:
		if e.step.State.Ready() {
			e.step.Outcome = outcome.Noted.Because(v1alpha1.ReasonWaitingForWindow,
				"will "+demand.Intent+" when the next window opens, at "+until.Format(time.RFC3339))
		}
	case e.Now.Before(calm):
		e.step.Outcome = outcome.Reconciling.Becausef(v1alpha1.ReasonFlapping,
			"it has been %sed too often; will %s at %s", strategy.verb(), demand.Intent, calm.UTC().Format(time.RFC3339))
		until = calm
	default:
		e.step.Outcome = outcome.Reconciling.Because(v1alpha1.ReasonRolling, "about to "+demand.Intent)
		e.step.Start = strategy.start(e, e.deliver(inputs, what, demand))
	}
	e.step.Recheck(until)
}

// debounce returns when the pending change will have been quiet for long enough.
func (e *evaluation) debounce() time.Time {
	var pending strings.Builder
	pending.WriteString("due")
	for _, c := range e.due {
		pending.WriteString(c.current)
	}
	memo := e.memo
	if memo.pending == "" {
		memo.dueSince = e.Now
	}
	if memo.pending != pending.String() {
		memo.pending, memo.changedAt = pending.String(), e.Now
	}
	quiet := memo.changedAt.Add(e.Debounce)
	if limit := memo.dueSince.Add(e.MaxDelay); limit.Before(quiet) {
		return limit
	}
	return quiet
}

// deliver prepares a delivery, whatever its strategy.
func (e *evaluation) deliver(inputs []string, what string, demand rollout.Demand) *delivery {
	record := e.record
	record.Digests, record.Rebaselined, record.Doubt = maps.Clone(record.Digests), 0, nil
	for _, c := range e.due {
		record.Digests[c.name()] = c.current
		if c.part == partSelected && c.source == nil {
			delete(record.Digests, c.name())
		}
	}
	record.Restarts, e.memo.restartDigests = flapping.Count(record.Restarts, e.Now), record.Digests
	record.Forced = max(record.Forced, demand.Forced.UnixMilli())
	_, demand.Changes = e.changeIDs(inputs)
	demand.Values, demand.Mends = e.valuesOf(inputs), e.record.Rollout.progress().Failed()
	return &delivery{inputs: union(e.dueInputs(), e.doubted), what: what, record: record, demand: demand}
}

// startRollout returns the write that records a delivery with its rollout, which is nil if there are no pods to follow.
// specChanges means that the caller adds a change of the workload's spec.
func (e *evaluation) startRollout(d *delivery, r *Rollout, specChanges bool) *rollout.Start {
	edits := e.describeEdits()
	event := &rollout.Event{Reason: v1alpha1.ReasonRestarted, Note: "restarted for " + d.what, Detail: edits}
	if d.inPlace {
		event.Reason, event.Note = v1alpha1.ReasonReloaded, "reloading in place for "+d.what
		d.record.Log = e.logged(d.what + ", in place" + edits)
	} else {
		d.record.Log, d.record.Immutable = e.logged(d.what+edits), e.immutable(nil)
	}
	if d.record.Rollout = r; r != nil {
		r.Urgent = (r.Evict || d.inPlace) && d.demand.Urgent()
		e.allowRollback(r)
	}
	start := &rollout.Start{Write: rollout.Write{Edit: e.edit(d.record, specChanges)}, Demand: d.demand, Remarks: e.describeKeys()}
	if r == nil || !r.Manual {
		start.NeedsSlot, start.Event = r != nil && r.Paced, event
	}
	return start
}

// writes returns the writes to single keys that are known to have made a change.
func (e *evaluation) writes(c change) []config.Write {
	switch {
	case c.source == nil:
		return nil
	case !c.whole():
		return []config.Write{c.source.WriteOf(c.part)}
	}
	// A little earlier, since an event is stamped before the view has it.
	since := e.memo.inSyncAt.Add(-100 * time.Millisecond)
	return slices.DeleteFunc(slices.Clone(c.source.Writes), func(w config.Write) bool { return w.Seen.IsZero() || w.Seen.Before(since) })
}

// describeEdits names the keys that are known to have changed, and the field managers that wrote them.
func (e *evaluation) describeEdits() string {
	var keys, managers []string
	for _, c := range e.due {
		for _, write := range e.writes(c) {
			if keys = append(keys, write.Key); write.Manager != "" {
				managers = append(managers, strconv.Quote(write.Manager))
			}
		}
	}
	switch keys, managers = union(keys, nil), union(managers, nil); {
	case len(keys) == 0:
		return ""
	case len(managers) == 0:
		return "; keys: " + outcome.Enumerate(keys)
	}
	return "; keys: " + outcome.Enumerate(keys) + ", written by " + outcome.Enumerate(managers)
}
