package reload

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"strings"
	"time"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// flapping is how often one workload is restarted before each further restart has to wait.
var flapping = rollout.RateLimit{Burst: 10, Within: 5 * time.Minute, First: 15 * time.Second, Longest: 10 * time.Minute}

// schedule starts the restart that is due, or says what it waits for.
func (e *evaluation) schedule() {
	inputs := e.dueInputs()
	if e.again {
		inputs = union(inputs, e.record.Rollout.Inputs)
	}
	what := changeOf(inputs)
	// Whatever the unfinished rollout would bring up next is stale already.
	e.step.Remove = nil

	quiet, calm := e.debounce(), flapping.NotBefore(e.record.Restarts)
	open, until := e.Windows.At(e.Now)
	switch {
	case e.Now.Before(quiet):
		e.step.Outcome = outcome.Reconciling.Because(v1alpha1.ReasonDebouncing, "waiting for quiet after "+what)
		until = quiet
	case e.Workload.Running:
		e.step.Outcome = outcome.Reconciling.Because(v1alpha1.ReasonPaused, "will run again for "+what+" once it has finished")
		return
	case e.Workload.Paused && e.Strategy != Trigger:
		e.step.Outcome = rollout.Paused(what)
		return
	case !open:
		if e.step.State.Ready() {
			e.step.Outcome = outcome.Noted.Because(v1alpha1.ReasonWaitingForWindow,
				"will restart for "+what+" when the next window opens, at "+until.Format(time.RFC3339))
		}
	case e.Now.Before(calm):
		e.step.Outcome = outcome.Reconciling.Because(v1alpha1.ReasonFlapping,
			"it has been restarted too often; will restart for "+what+" at "+calm.UTC().Format(time.RFC3339))
		until = calm
	default:
		e.step.Outcome = outcome.Reconciling.Because(v1alpha1.ReasonRolling, "about to restart for "+what)
		e.step.Start = e.start(inputs, what)
	}
	if !until.IsZero() {
		e.step.Recheck(until)
	}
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

// start is the one write that begins the restart and records it.
func (e *evaluation) start(inputs []string, what string) *rollout.Start {
	w := e.Workload
	record := e.record
	record.Digests, record.Rebaselined = maps.Clone(record.Digests), 0
	for _, c := range e.due {
		record.Digests[c.name()] = c.current
		if c.part == partSelected && c.source == nil {
			delete(record.Digests, c.name())
		}
	}
	record.Restarts, e.memo.restartDigests = flapping.Count(record.Restarts, e.Now), record.Digests
	if e.Strategy == Trigger {
		return e.trigger(record, what)
	}

	var replaces []string
	stamps := !e.evicts() && e.Strategy == Template
	if stamps {
		replaces = union(w.Lingering, []string{w.Template})
	}
	record.Rollout = e.begin(e.dueInputs(), e.evicts(), replaces)

	start := &rollout.Start{
		Write:  rollout.Write{Edit: e.edit(record, !e.evicts())},
		Demand: rollout.Demand{Intent: "restart for " + what, Changes: e.changes(inputs), Mends: e.record.Rollout.progress().Failed()},
	}
	switch {
	case stamps:
		start.Stamp = e.Now.UTC().Format(time.RFC3339Nano)
	case !e.evicts():
		start.RestartAt = e.Now.UTC().Format(time.RFC3339)
	}
	if r := record.Rollout; r == nil || !r.Manual {
		start.NeedsSlot = r != nil && r.Paced
		start.Event = &rollout.Event{Reason: v1alpha1.ReasonRestarted, Note: "restarted for " + what}
	}
	return start
}

// trigger records the change, and has the writer act on it. A suspended CronJob gets the record alone.
func (e *evaluation) trigger(record Record, what string) *rollout.Start {
	start := &rollout.Start{Write: rollout.Write{Edit: e.edit(record, false)}, Demand: rollout.Demand{Intent: "act on " + what}}
	if !e.Workload.Suspended {
		// The same for each try at one change, and never for two.
		id := sha256.Sum256([]byte(e.Workload.Annotations[v1alpha1.ReloadRecordAnnotation] + workload.Hash(record.Digests)))
		start.Trigger = hex.EncodeToString(id[:4])
		start.Event = &rollout.Event{Reason: v1alpha1.ReasonRestarted, Note: "triggered for " + what}
	}
	return start
}
