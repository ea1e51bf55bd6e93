package reload

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// flapping is how often one workload is restarted before each further restart has to wait.
var flapping = rollout.RateLimit{Burst: 10, Within: 5 * time.Minute, First: 15 * time.Second, Longest: 10 * time.Minute}

// schedule starts the restart that is due, or says what it waits for.
func (e *evaluation) schedule() {
	inputs := union(e.dueInputs(), e.doubted)
	if e.again {
		inputs = union(inputs, e.record.Rollout.Inputs)
	}
	what := changeOf(inputs)
	// Whatever the unfinished rollout would bring up next is stale already.
	e.step.Remove, e.step.Group = nil, e.groupOf(inputs)
	e.step.Pending, _ = e.changeIDs(inputs)
	deadlock := e.deadlock()

	quiet, calm := e.debounce(), flapping.NotBefore(e.record.Restarts)
	open, until := e.Windows.At(e.Now)
	demand := rollout.Demand{Forced: e.forced(), Undoes: e.undoes()}
	if demand.Urgent() {
		open, until, calm = true, time.Time{}, time.Time{}
	}
	switch knownBad := e.knownBad(describe(inputs)); {
	case knownBad.Reason != "" && demand.Forced.IsZero():
		e.step.Outcome = knownBad
		return
	case e.Now.Before(quiet) && demand.Forced.IsZero():
		e.step.Outcome = outcome.Reconciling.Because(v1alpha1.ReasonDebouncing, "waiting for quiet after "+what)
		until = quiet
	case e.Workload.Running:
		e.step.Outcome = outcome.Reconciling.Because(v1alpha1.ReasonPaused, "will run again for "+what+" once it has finished")
		return
	case e.Workload.Paused && e.Strategy != Trigger:
		e.step.Outcome = rollout.Paused(what)
		return
	case deadlock != "":
		e.step.Outcome = outcome.Stalled.Because(v1alpha1.ReasonAccessModeConflict, "a restart for "+what+" could never end: "+deadlock+
			"; give it the Recreate strategy, or set strategy: Evict")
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
		e.step.Start = e.start(inputs, what, demand)
	}
	e.step.Recheck(until)
}

// deadlock says why a new pod would wait for ever for a claim that the old one holds, or is empty.
func (e *evaluation) deadlock() string {
	w := e.Workload
	if !w.Surges || w.Total == 0 || e.evicts() || e.Strategy != Template {
		return ""
	}
	for _, use := range w.Uses {
		if use.Kind != refs.Claim || !use.Required {
			continue
		}
		switch claim := e.Catalog.Source(w.Namespace, use.Object); {
		case claim == nil || claim.Shareable():
		case claim.Exclusive():
			return use.String() + " is ReadWriteOncePod, and its rollouts start a new pod before they stop the old one"
		case w.Spreads && w.Resource != workload.DaemonSets:
			return use.String() + " can be mounted on one node only, and its rollouts start a new pod on another before they stop the old one"
		}
	}
	return ""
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
func (e *evaluation) start(inputs []string, what string, demand rollout.Demand) *rollout.Start {
	w := e.Workload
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
	if e.Strategy == Trigger {
		return e.trigger(record, what, demand)
	}
	edits := e.describeEdits()
	record.Log = e.logged(what + edits)

	var replaces []string
	stamps := !e.evicts() && e.Strategy == Template
	if stamps {
		replaces = union(w.Lingering, []string{w.Template})
	}
	record.Rollout = e.begin(union(e.dueInputs(), e.doubted), e.evicts(), replaces)
	if r := record.Rollout; r != nil {
		if stamps && w.Custom() {
			r.Stale = rollout.CohortOf(e.Pods().Items)
		}
		r.Urgent = r.Evict && demand.Urgent()
		e.allowRollback(r)
	}

	_, demand.Changes = e.changeIDs(inputs)
	demand.Intent, demand.Values, demand.Mends = "restart for "+what, e.valuesOf(inputs), e.record.Rollout.progress().Failed()
	start := &rollout.Start{Write: rollout.Write{Edit: e.edit(record, !e.evicts())}, Demand: demand}
	switch {
	case stamps:
		start.Stamp = e.Now.UTC().Format(time.RFC3339Nano)
	case !e.evicts():
		start.RestartAt = e.Now.UTC().Format(time.RFC3339)
	}
	if r := record.Rollout; r == nil || !r.Manual {
		start.NeedsSlot = r != nil && r.Paced
		start.Event = &rollout.Event{Reason: v1alpha1.ReasonRestarted, Note: "restarted for " + what, Detail: edits}
	}
	return start
}

// describeEdits names the keys that are known to have changed, and the field managers that wrote them.
func (e *evaluation) describeEdits() string {
	var keys, managers []string
	for _, c := range e.due {
		if c.source == nil {
			continue
		}
		writes := []config.Write{c.source.WriteOf(c.part)}
		if c.whole() {
			// A little earlier, since an event is stamped before the view has it.
			since := e.memo.inSyncAt.Add(-100 * time.Millisecond)
			writes = slices.DeleteFunc(slices.Clone(c.source.Writes), func(w config.Write) bool { return w.Seen.IsZero() || w.Seen.Before(since) })
		}
		for _, write := range writes {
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

// trigger records the change, and has the writer act on it. A suspended CronJob gets the record alone.
func (e *evaluation) trigger(record Record, what string, demand rollout.Demand) *rollout.Start {
	demand.Intent = "act on " + what
	start := &rollout.Start{Write: rollout.Write{Edit: e.edit(record, false)}, Demand: demand}
	if !e.Workload.Suspended {
		// The same for each try at one change, and never for two.
		id := sha256.Sum256([]byte(e.Workload.Annotations[v1alpha1.ReloadRecordAnnotation] + workload.Hash(record.Digests)))
		start.Trigger = hex.EncodeToString(id[:4])
		start.Event = &rollout.Event{Reason: v1alpha1.ReasonRestarted, Note: "triggered for " + what}
	}
	return start
}
