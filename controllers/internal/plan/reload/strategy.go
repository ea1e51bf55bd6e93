package reload

import (
	"crypto/sha256"
	"encoding/hex"
	"time"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// Strategy is a way for pods to get a change. When a change is due, and whether it may start, is the same for all of them.
type Strategy interface {
	// choose returns the strategy that delivers some inputs to the workload: this one, or the one that it leaves them to.
	choose(e *evaluation, inputs []string) Strategy
	// verb completes "will … for the change of".
	verb() string
	// obstacle has a reason if the delivery has to wait. what names the change.
	obstacle(e *evaluation, what string) outcome.Outcome
	// start returns the one write that begins the delivery and stores its record.
	start(e *evaluation, d *delivery) *rollout.Start
}

// The strategies.
var (
	// Template has the workload's controller replace the pods, by writing an annotation to their template.
	Template Strategy = byTemplate{}
	// Evict takes the pods out one at a time. The others that restart leave to it the pods that no controller replaces.
	Evict Strategy = byEviction{}
	// InPlace gives running pods their new files, and leaves any other change to Template.
	InPlace Strategy = inPlace{}
	// RestartAt asks Argo Rollouts to restart the pods, with no new revision.
	RestartAt Strategy = byRestartAt{}
	// Trigger replaces no pods. The edit's Trigger has the writer do something else, such as call a webhook.
	Trigger Strategy = byTrigger{}
)

// restarting is what all strategies but InPlace have in common.
type restarting struct{}

func (restarting) verb() string { return "restart" }

func (restarting) obstacle(e *evaluation, what string) outcome.Outcome { return e.paused(what) }

func (e *evaluation) paused(what string) outcome.Outcome {
	if e.Workload.Paused {
		return rollout.Paused(what)
	}
	return outcome.Outcome{}
}

// orEvict returns a strategy that relies on the workload's controller, unless that replaces no pods.
func (e *evaluation) orEvict(strategy Strategy) Strategy {
	if e.Workload.Mode != workload.Rolls {
		return Evict
	}
	return strategy
}

type byTemplate struct{ restarting }

func (byTemplate) choose(e *evaluation, _ []string) Strategy { return e.orEvict(Template) }

func (byTemplate) obstacle(e *evaluation, what string) outcome.Outcome {
	if why := e.deadlock(); why != "" && !e.Workload.Paused {
		return outcome.Stalled.Because(v1alpha1.ReasonAccessModeConflict,
			"a restart for "+what+" could never end: "+why+"; give it the Recreate strategy, or set strategy: Evict")
	}
	return e.paused(what)
}

func (byTemplate) start(e *evaluation, d *delivery) *rollout.Start {
	w := e.Workload
	r := e.begin(d.inputs, e.beginRestart(false), union(w.Lingering, []string{w.Template}))
	if r != nil && w.Custom() {
		r.Stale = rollout.CohortOf(e.Pods().Items)
	}
	start := e.startRollout(d, r, true)
	start.Stamp = e.Now.UTC().Format(time.RFC3339Nano)
	return start
}

// deadlock says why a new pod would wait for ever for a claim that the old one holds, or is empty.
func (e *evaluation) deadlock() string {
	w := e.Workload
	if !w.Surges || w.Total == 0 {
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

type byEviction struct{ restarting }

func (byEviction) choose(*evaluation, []string) Strategy { return Evict }

func (byEviction) start(e *evaluation, d *delivery) *rollout.Start {
	return e.startRollout(d, e.begin(d.inputs, e.beginRestart(true), nil), false)
}

type byRestartAt struct{ restarting }

func (byRestartAt) choose(e *evaluation, _ []string) Strategy { return e.orEvict(RestartAt) }

func (byRestartAt) start(e *evaluation, d *delivery) *rollout.Start {
	start := e.startRollout(d, e.begin(d.inputs, e.beginRestart(false), nil), true)
	start.RestartAt = e.Now.UTC().Format(time.RFC3339)
	return start
}

type byTrigger struct{ restarting }

func (byTrigger) choose(*evaluation, []string) Strategy { return Trigger }

func (byTrigger) obstacle(e *evaluation, what string) outcome.Outcome {
	if e.Workload.Running {
		return outcome.Reconciling.Because(v1alpha1.ReasonPaused, "will run again for "+what+" once it has finished")
	}
	return outcome.Outcome{}
}

// start gives a suspended CronJob the record alone.
func (byTrigger) start(e *evaluation, d *delivery) *rollout.Start {
	start := &rollout.Start{
		Write:  rollout.Write{Edit: e.edit(d.record, false)},
		Demand: rollout.Demand{Intent: "act on " + d.what, Forced: d.demand.Forced},
	}
	if !e.Workload.Suspended {
		// The same for each try at one change, and never for two.
		id := sha256.Sum256([]byte(e.Workload.Annotations[v1alpha1.ReloadRecordAnnotation] + workload.Hash(d.record.Digests)))
		start.Trigger = hex.EncodeToString(id[:4])
		start.Event = &rollout.Event{Reason: v1alpha1.ReasonRestarted, Note: "triggered for " + d.what}
	}
	return start
}
