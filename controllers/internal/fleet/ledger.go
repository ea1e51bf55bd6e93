package fleet

import (
	"sync"
	"time"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/outcome"
	"upkeep.dev/upkeep/controllers/internal/report"
	"upkeep.dev/upkeep/controllers/internal/rollout"
	"upkeep.dev/upkeep/controllers/internal/workload"
)

// ledger is what the engine remembers of one policy.
type ledger[Memo any] struct {
	name outcome.Ref

	// mu guards what the inventory's goroutines use. The rest belongs to the policy's reconcile.
	mu      sync.Mutex
	current *Policy[Memo]
	dirty   map[workload.Key]dirt
	// rescan means that the workloads are to be found afresh.
	rescan bool

	entries map[workload.Key]*entry[Memo]
	// active are the entries that pacing or a timer concerns. Most are not.
	active map[workload.Key]*entry[Memo]
	// summary has what each entry shows.
	summary report.Summary
	// request is the last one that the inventory has caught up with.
	request string
	// published is the last status known to be stored.
	published struct {
		status          *v1alpha1.TargetsStatus
		resourceVersion string
		at              time.Time
		state           outcome.State
		outdated        bool
		failures        int
	}
}

// dirt is why a workload needs another look. Each calls for all that the one before it does.
type dirt uint8

const (
	// rewritten needs a new plan, unless the last was made from the latest snapshot, as after a write of our own.
	rewritten dirt = iota
	// affected needs a new plan, for a reason outside the workload.
	affected
	// relabelled also needs a new look for overlapping selectors.
	relabelled
)

func newLedger[Memo any](name outcome.Ref) *ledger[Memo] {
	return &ledger[Memo]{name: name, entries: map[workload.Key]*entry[Memo]{}, active: map[workload.Key]*entry[Memo]{}}
}

// show changes what an entry shows.
func (l *ledger[Memo]) show(e *entry[Memo], shown outcome.Outcome) {
	l.summary.Remove(e.item())
	e.shown, l.published.outdated = shown, true
	l.summary.Add(e.item())
}

func (l *ledger[Memo]) drop(e *entry[Memo]) {
	l.summary.Remove(e.item())
	delete(l.entries, e.workload.Key)
	delete(l.active, e.workload.Key)
}

func (l *ledger[Memo]) workloads(yield func(*workload.Workload) bool) {
	for _, e := range l.entries {
		if !yield(e.workload) {
			return
		}
	}
}

// entry is one workload under one policy.
type entry[Memo any] struct {
	workload  *workload.Workload
	rank      int
	inherited bool
	memo      Memo
	step      rollout.Step
	// wait says why step.Start may not go yet.
	wait    *outcome.Outcome
	setback *setback
	// rehearsed means that a dry run has tried step.Start.
	rehearsed bool
	overlap   string
	// shown is the outcome that status has, or is about to.
	shown outcome.Outcome
}

func (e *entry[Memo]) item() outcome.Item {
	return outcome.Item{Ref: e.workload.Ref(), Outcome: e.shown}
}

func (e *entry[Memo]) hasWork() bool {
	return e.step.Start != nil || e.step.Write != nil || e.step.Remove != nil
}

func (e *entry[Memo]) isActive() bool {
	return e.hasWork() || e.setback != nil || !e.shown.State.Ready() ||
		e.step.HoldsSlot || len(e.step.Broken) > 0 || !e.step.RecheckAt.IsZero()
}

// outcome is the plan's, unless pacing, a failed request or a switch has the last word.
func (e *entry[Memo]) outcome(controls v1alpha1.Controls) outcome.Outcome {
	result := e.step.Outcome
	passive := controls.Suspend || controls.DryRun
	switch {
	case e.setback != nil && e.setback.State >= result.State:
		result = e.setback.Outcome
	case e.setback != nil:
		result.Message += "; " + e.setback.Message
	case e.step.Start != nil && controls.Suspend:
		result = outcome.Noted.Because(v1alpha1.ReasonSuspended, "will "+e.step.Start.Intent+" on resume")
	case e.step.Start != nil && controls.DryRun:
		result = outcome.Noted.Because(v1alpha1.ReasonDryRun, "would "+e.step.Start.Intent)
	case e.wait != nil:
		result = *e.wait
	case e.step.Write != nil && result.State.Ready() && !passive:
		result = outcome.Reconciling.Because(v1alpha1.ReasonRecording, "its record is about to be written")
	}
	if e.overlap != "" {
		result.Message += "; " + v1alpha1.ReasonSelectorOverlap + ": " + e.overlap
	}
	return muted(result, controls)
}

// muted keeps a policy that is not acting from blocking deploy tools.
func muted(o outcome.Outcome, controls v1alpha1.Controls) outcome.Outcome {
	if controls.Suspend || controls.DryRun {
		o.State = min(o.State, outcome.Noted)
	}
	return o
}
