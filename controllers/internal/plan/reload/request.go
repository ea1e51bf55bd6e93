package reload

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/drift"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// flapping is how often one workload is restarted before each further restart has to wait.
var flapping = rollout.RateLimit{Burst: 10, Within: 5 * time.Minute, First: 15 * time.Second, Longest: 10 * time.Minute}

// request takes what is due through the gates, and if they are open, plans the write that starts it. asked are inputs that
// someone wants delivered though no change is on record, again repeats the last rollout, and missing has a reason if new pods
// could not start.
func (e *evaluation) request(asked []string, again bool, missing outcome.Outcome) {
	w, previous := e.Workload, e.record.Rollout
	inputs := union(idsOf(e.due), asked)
	if again {
		inputs = union(inputs, previous.inputs())
	}
	d, method, verb := e.delivery(inputs), e.methodFor(inputs), "restart"
	if method == rollout.InPlace {
		verb = "reload"
	}
	d.Lacks = func(pod workload.Pod) bool {
		return again || len(asked) > 0 || slices.ContainsFunc(e.due, func(c drift.Change) bool { return !c.Precedes(pod) })
	}
	stale := union(asked, e.skipped(method))
	r := e.begin(d, method, e.due, stale)

	conditions := rollout.Conditions{What: d.What, Missing: missing, QuietAt: e.debounce(), Paused: w.Paused}
	conditions.KnownBad = cmp.Or(e.pins.hold, e.knownBad(stale))
	conditions.Obstacle.Outcome, conditions.Crashing = d.Obstacle(method), e.crashBeforeItsTurn(d)
	if open, until := e.Windows.At(e.Now); open {
		e.step.Recheck(until)
	} else {
		conditions.WindowOpens = until
	}
	demand := e.demand(verb+" for "+d.What, stale, r)
	if calm := flapping.NotBefore(e.record.Restarts); e.Now.Before(calm) {
		conditions.BackOff = rollout.Hold{Until: calm, Outcome: outcome.Reconciling.Becausef(v1alpha1.ReasonFlapping,
			"it has been %sed too often; will %s at %s", verb, demand.Intent, calm.UTC().Format(time.RFC3339))}
	}
	switch {
	case e.Trigger:
		e.trigger(d, demand, conditions)
		return
	case e.reloadWaits():
		conditions.QuietAt, conditions.Obstacle.Outcome = time.Time{}, e.step.Outcome
		conditions.Obstacle.Message += "; will then reload for " + d.What
	default:
		// Whatever the unfinished rollout would bring up next is stale already, and a call would load the change out of turn.
		if e.step.Group = e.groupOf(inputs); again || len(asked) > 0 || e.newPodsGetMore() {
			e.step.Remove, e.step.Visits = nil, nil
		}
	}
	if e.step.Ask(e.View, demand, conditions) {
		e.start(d, method, r, e.nextPins(inputs))
	}
}

// newPodsGetMore reports whether a pod that started now would get something that is due.
func (e *evaluation) newPodsGetMore() bool {
	return slices.ContainsFunc(e.due, func(c drift.Change) bool { return !c.Pinned })
}

// demand describes what is due to the gates. r is the rollout that would deliver it, or nil.
func (e *evaluation) demand(intent string, stale []string, r *Rollout) rollout.Demand {
	previous := e.record.Rollout
	demand := rollout.Demand{
		Intent: intent, NeedsSlot: r.base().CanFail(), Forced: e.forced(), DueSince: e.memo.dueSince,
		Recovery: previous.base().HasFailed(), PodsFailed: previous.base().PodsFailed(),
		SecondTry: !slices.ContainsFunc(e.WatchedPods().Items, func(pod workload.Pod) bool { return pod.CrashLooping(e.Now) }),
	}
	// A rollback takes no other change past the gates with it, unless the pods cannot wait.
	demand.Rollback = slices.ContainsFunc(e.due, e.isRollback) &&
		(demand.Recovery || e.step.Trouble != "" || !slices.ContainsFunc(e.due, e.isMoreThanRollback))
	var changes []Change
	for _, c := range e.due {
		changes = append(changes, Change{Input: c.ID(), Values: e.Key.Changed(c)})
	}
	for _, id := range stale {
		changes = append(changes, Change{Input: id})
	}
	if previous != nil {
		demand.LastStarted = time.Unix(previous.Started, 0)
	}
	if previous.base().Unfinished() {
		demand.Carried = e.carried(previous.Changes, changes)
	}
	demand.Values = union(e.valuesOf(changes), demand.Carried)
	return demand
}

// carried returns the values of some earlier changes that are known not to have come with some later ones.
func (e *evaluation) carried(earlier, later []Change) (values []string) {
	for _, c := range earlier {
		its := e.valuesOf([]Change{c})
		if at := slices.IndexFunc(later, func(other Change) bool { return other.Input == c.Input }); at >= 0 && c.Values == nil {
			its = slices.DeleteFunc(its, sets.New(e.valuesOf(later[at:at+1])...).Has)
		}
		values = append(values, its...)
	}
	return union(values)
}

// debounce returns when the pending change will have been quiet for long enough.
func (e *evaluation) debounce() time.Time {
	var pending strings.Builder
	pending.WriteString("due")
	for _, c := range e.due {
		pending.WriteString(c.Current)
	}
	memo := e.memo
	if memo.pending == "" {
		memo.dueSince = e.Now
	}
	if memo.pending != pending.String() {
		memo.pending, memo.changedAt = pending.String(), e.Now
	}
	return slices.MinFunc([]time.Time{memo.changedAt.Add(e.Debounce), memo.dueSince.Add(e.MaxDelay)}, time.Time.Compare)
}

// delivered returns the record of a workload that has been given all that is due.
func (e *evaluation) delivered() Record {
	record := e.record
	record.Baseline, record.Rebaselined, record.PossiblyStale = record.With(e.due), 0, nil
	record.Restarts, record.Forced = flapping.Count(record.Restarts, e.Now), max(record.Forced, e.step.Demand.Forced.UnixMilli())
	e.memo.restartDigests = record.Digests
	return record
}

// start plans the one write that begins a rollout and stores its record. r is nil if there are no pods to follow.
func (e *evaluation) start(d *rollout.Delivery, method rollout.Method, r *Rollout, next repinning) {
	w, record, edits := e.Workload, e.delivered(), e.describeEdits()
	edit := d.Start(method, r.base())
	event, cause := &rollout.Event{Reason: v1alpha1.ReasonRestarted, Note: "restarted for " + d.What, Detail: edits}, d.What+edits
	switch method {
	case rollout.InPlace:
		event.Reason, event.Note, cause = v1alpha1.ReasonReloaded, "reloading in place for "+d.What, d.What+", in place"+edits
	case rollout.OnDelete:
		event = nil
		fallthrough
	default:
		record.Immutable = e.immutable(nil, nil)
	}
	if r != nil {
		r.BypassesFreeze = method.ByPod() && e.step.Demand.Passes(rollout.Freeze)
	}
	isNew := edit.Stamp != "" // Or the template may be one that pods still have, which is then no undoing.
	switch pins := next.pins.String(); {
	case pins != "":
		rollout.Pin(r.base(), &edit, pins)
		record.Pins, isNew = next.record, isNew && next.pins.RestartedAt != e.pins.inForce.RestartedAt
		record.Pins.Seen, record.Pins.Template, record.Pins.Lapsed = workload.Hash(pins), w.TemplateHash, false
	case w.Pins() != "" && (isNew || e.Pin != nil):
		edit.Pins, record.Pins = new(""), PinRecord{}
	}
	if r != nil && isNew {
		r.Replaces = union(w.Lingering, []string{w.TemplateID})
	}
	const mostLogged, longestCause = 10, 240
	record.Log = append([]Restart{{At: e.Now.Unix(), Cause: fmt.Sprintf("%.*s", longestCause, cause)}}, record.Log...)
	record.Rollout, record.Log = r, record.Log[:min(len(record.Log), mostLogged, int(e.History.Limit))]
	write := rollout.Write{Edit: e.withRecord(edit, record), Event: event}
	e.step.Start = &rollout.Start{Write: write, Method: method, Remarks: e.describeKeys() + e.describeRepinning(next.pins)}
}

// trigger is request for Rules.Trigger. A suspended CronJob gets the record alone.
func (e *evaluation) trigger(d *rollout.Delivery, demand rollout.Demand, conditions rollout.Conditions) {
	w := e.Workload
	demand.Intent, demand.NeedsSlot, conditions.Paused, conditions.Obstacle = "act on "+d.What, false, false, rollout.Hold{}
	if w.Running {
		conditions.Obstacle.Outcome = outcome.Reconciling.Because(v1alpha1.ReasonPaused, "will run again for "+d.What+" once it has finished")
	}
	if !e.step.Ask(e.View, demand, conditions) {
		return
	}
	record := e.delivered()
	e.step.Start = &rollout.Start{Write: rollout.Write{Edit: e.withRecord(workload.Edit{}, record)}}
	if !w.Suspended {
		// The same for each try at one change, and never for two.
		id := sha256.Sum256([]byte(w.Annotations[v1alpha1.ReloadRecordAnnotation] + workload.Hash(record.Digests)))
		e.step.Start.Trigger = hex.EncodeToString(id[:4])
		e.step.Start.Event = &rollout.Event{Reason: v1alpha1.ReasonRestarted, Note: "triggered for " + d.What}
	}
}

// writes returns the writes to single keys that are known to have made a change.
func (e *evaluation) writes(c drift.Change) (writes []config.Write) {
	for _, value := range e.Key.Changed(c) {
		if c.Source != nil {
			writes = append(writes, c.Source.WriteOf(drift.KeyOf(value)))
		}
	}
	return writes
}

// describeEdits names the keys that are known to have changed, and the field managers that wrote them.
func (e *evaluation) describeEdits() (text string) {
	var keys, managers []string
	for _, c := range e.due {
		for _, write := range e.writes(c) {
			keys = append(keys, write.Key)
			if write.Manager != "" {
				managers = append(managers, strconv.Quote(write.Manager))
			}
		}
	}
	if len(keys) > 0 {
		text = "; keys: " + outcome.Enumerate(union(keys))
	}
	if len(managers) > 0 {
		text += ", written by " + outcome.Enumerate(union(managers))
	}
	return text
}
