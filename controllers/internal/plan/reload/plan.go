package reload

import (
	"cmp"
	"slices"
	"time"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/gate"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// rebaselineShown is how long status tells of a record that was replaced on trust.
const rebaselineShown = time.Hour

// Planner plans the workloads that one policy governs.
type Planner struct {
	*Rules
	Key     DigestKey
	Catalog config.Catalog
	// Histories may be nil unless the policy keeps history.
	Histories Histories
	// Forbidden has a reason if the manager lacks a right that it needs to reload in place.
	Forbidden outcome.Outcome
}

// evaluation is one planning of one workload.
type evaluation struct {
	*Planner
	rollout.View
	memo *Memo

	// base is the best account of what the pods started with, and record is the one that is to replace it.
	base       *Record
	assumption assumption
	// seenBefore means that this manager has planned the workload before.
	seenBefore bool

	record Record
	due    []change
	// delivered are changed inputs that need no restart of ours.
	delivered []string
	// all are the inputs that count.
	all []input
	// trusted are the inputs that have just come on record, with the pods taken to have their present values.
	trusted []input
	// again means that the recorded rollout must be begun anew.
	again bool
	// doubted are the inputs that someone has forced a restart for, since the pods may lack them.
	doubted []string
	// skipAt is the time of an upkeep.dev/skip that is still to come.
	skipAt time.Time
	step   rollout.Step
}

// Plan compares what a workload's pods started with to what they would start with now.
func (p *Planner) Plan(view rollout.View, memo *Memo) rollout.Step {
	switch w := view.Workload; {
	case w.Mode == workload.Inert:
		return rollout.Step{Outcome: outcome.Stalled.Because(v1alpha1.ReasonImmutable, w.Inert)}
	case w.Mode == workload.NextRun && p.Strategy != Trigger:
		return rollout.Step{Outcome: outcome.Done.Because(v1alpha1.ReasonUpToDate, "each run reads the config as it starts")}
	}
	e := &evaluation{Planner: p, View: view, memo: memo, seenBefore: memo.record != nil}
	e.base, e.assumption = p.baseline(view, memo)
	e.record = *e.base
	e.record.Version, e.record.Key, e.record.Policy = recordVersion, p.Key.ID(), p.Policy
	e.record.Uses, e.record.Selection = usesOf(view.Workload), p.Sources.Selection

	e.compare()
	e.noteDoubt()
	e.dropDelivered()
	unreadable := e.skip()
	e.follow()
	e.forceDoubt()
	e.decide()
	e.tellOfHistory()
	e.step.Recheck(e.skipAt)
	e.step.Outcome = gate.Remark(e.step.Outcome, unreadable)
	e.keepRecord()
	if memo.diverged = e.divergences(); len(e.due) == 0 {
		memo.inSyncAt, memo.availableThen = view.Now, view.Workload.Available
	}
	return e.step
}

// usesOf identifies the config that a pod spec consumes. It is stored, so it rests on names alone.
func usesOf(w *workload.Workload) string {
	var uses []string
	for _, use := range w.Uses {
		if use.Via != refs.Named {
			uses = append(uses, use.String()+"/"+use.Key+" "+use.Via.String())
		}
	}
	return workload.Hash(uses)
}

// decide says where the workload stands, and whether a restart is to start.
func (e *evaluation) decide() {
	w := e.Workload
	lacking := config.Lacking(e.Catalog, w.Namespace, w.Uses)
	due := len(e.due) > 0 || e.again || len(e.doubted) > 0
	if len(lacking) > 0 || !due {
		e.memo.pending = ""
	}
	rebaselined := time.Unix(e.record.Rebaselined, 0).Add(rebaselineShown)
	switch {
	case len(lacking) > 0:
		e.step.Remove = nil
		if e.step.State < outcome.Stalled {
			e.step.Outcome = outcome.Reconciling.Becausef(v1alpha1.ReasonSourceMissing,
				"%s, so new pods could not start; restarts are held until it is there", outcome.Enumerate(lacking))
		}
	case due:
		e.schedule()
	case e.step.Reason != "":
	case e.Now.Before(rebaselined):
		e.step.Outcome = outcome.Noted.Because(v1alpha1.ReasonRebaselined, rebaselineNote)
		e.step.Recheck(rebaselined)
	default:
		e.step.Outcome = cmp.Or(e.misfit(), e.settled())
	}
}

const rebaselineNote = "its record was made with a digest key that is lost, or in another format, so its pods were taken on trust; " +
	"restart it by hand if its config changed meanwhile"

// keepRecord remembers the record, and has it written if the workload's differs.
func (e *evaluation) keepRecord() {
	annotation := e.Workload.Annotations[v1alpha1.ReloadRecordAnnotation]
	// A copy, so that the memo does not keep the whole evaluation alive.
	e.memo.record, e.memo.annotation = new(e.record), annotation
	if e.record.String() == annotation {
		return
	}
	if resume := rewrites.NotBefore(e.memo.rewrites); e.memo.wiped && e.Now.Before(resume) {
		e.step.Recheck(resume)
		e.step.Remove, e.step.Visits = nil, nil
		if e.step.Start == nil {
			e.step.Outcome = rollout.Reverted(e.Workload, "its record", "have that tool ignore the annotation "+v1alpha1.ReloadRecordAnnotation)
		}
		return
	}
	e.step.Write = &rollout.Write{Edit: e.edit(e.record, false)}
	switch stored := parseRecord(annotation, e.Key); {
	case stored != nil:
		e.step.Write.Event = rollout.FailureEvent(stored.Rollout.progress(), e.record.Rollout.progress(), e.step)
	case e.record.Rebaselined != 0 && !e.memo.wiped:
		e.step.Write.Event = &rollout.Event{Reason: v1alpha1.ReasonRebaselined, Note: rebaselineNote, Warning: true}
	}
}

func (e *evaluation) edit(record Record, specChanges bool) workload.Edit {
	record.Generation = e.Workload.GenerationAfter(specChanges)
	return workload.Edit{Annotation: v1alpha1.ReloadRecordAnnotation, Record: record.String()}
}

func (e *evaluation) dueInputs() []string {
	var names []string
	for _, c := range e.due {
		names = append(names, c.name())
	}
	return names
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func changeOf(inputs []string) string {
	return "the change of " + outcome.Enumerate(describe(inputs))
}
