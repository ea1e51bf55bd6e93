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
)

// This file is what the history of its sources means for one workload. Package historian writes that history, and makes
// the rollbacks.

// Histories finds the history of a source.
type Histories interface {
	// History also says what keeps the present value from being stored, or a rollback from being made, if anything does.
	History(namespace string, source refs.Object) (log history.Log, trouble string)
}

// ValueID identifies all of a source's data.
func (k DigestKey) ValueID(src *config.Source) string {
	return k.digest(src.Namespace, "history of "+src.String(), src.Keys, false)
}

// past is a source that exists, and its history.
type past struct {
	*config.Source
	id      string
	log     history.Log
	trouble string
}

// pasts returns those of the named sources, or with nil of all, whose history the policy keeps.
func (e *evaluation) pasts(names []string) (pasts []past) {
	for _, in := range e.all {
		seen := len(pasts) > 0 && pasts[len(pasts)-1].Source == in.source // The inputs are sorted.
		if in.source != nil && e.Keeps(in.Kind) && !seen && (names == nil || slices.Contains(names, in.String())) {
			p := past{Source: in.source, id: e.Key.ValueID(in.source)}
			p.log, p.trouble = e.Histories.History(e.Workload.Namespace, in.Object)
			pasts = append(pasts, p)
		}
	}
	return pasts
}

// undoes reports whether some of what is due is a rollback.
func (e *evaluation) undoes() bool {
	return len(e.due) > 0 && slices.ContainsFunc(e.pasts(describe(e.dueInputs())), func(p past) bool { return p.log.Undone(p.id) != 0 })
}

// knownBad has a reason if one of the named sources holds a value again that was rolled back.
func (e *evaluation) knownBad(sources []string) outcome.Outcome {
	for _, p := range e.pasts(sources) {
		if !p.log.CameBack(p.id, p.Version) {
			continue
		}
		writer := ""
		if current := p.log.Current(p.id, p.Version); current != nil && len(current.Writers) > 0 {
			writer = ", by " + outcome.Enumerate(quoted(current.Writers))
		}
		return outcome.Stalled.Becausef(v1alpha1.ReasonKnownBad, "%s has again been given a value that failed and was rolled back%s, so "+
			"nothing restarts for it, but any new pod reads it; fix it where it comes from, or go ahead with kubectl upkeep now",
			p.Object, writer)
	}
	return outcome.Outcome{}
}

func quoted(names []string) (all []string) {
	for _, name := range names {
		all = append(all, strconv.Quote(name))
	}
	return all
}

// allowRollback notes what a restart is made on. A source is rolled back only while all of that is unchanged.
func (e *evaluation) allowRollback(r *Rollout) {
	if !e.RollsBack() {
		return
	}
	r.Frame, r.Values = e.Workload.OwnersFrame, map[string]string{}
	for _, p := range e.pasts(describe(r.Inputs)) {
		r.Values[p.String()] = p.id
	}
}

// unfitForRollback says why a failed rollout calls for no rollback of any source, or is empty.
func (e *evaluation) unfitForRollback(r *Rollout) string {
	switch {
	case r.Late:
		return "its rollout had completed; rollout.bake sets how long one is watched"
	case r.Reload != nil && r.Reload.Unreached:
		return "the hook could not be reached, so the config may not be to blame"
	case r.Frame != e.Workload.OwnersFrame:
		return "the pod template changed too, so the config may not be to blame"
	}
	return ""
}

// Obstacle says why a source cannot be rolled back from the value that failed, or is empty.
func (k DigestKey) Obstacle(src *config.Source, log history.Log, failed string) string {
	switch id := k.ValueID(src); {
	case src.Controlled:
		return "it has a controller, which would put the value back"
	case src.Immutable:
		return "it is immutable"
	case id != failed:
		return "it has been edited since"
	case log.Undone(id) != 0:
		return "it holds the value that it was rolled back to"
	case slices.Contains(log.Overwritten(), id) && (log.Current(id, src.Version) == nil || log[0].Rollback == nil):
		return "this value was rolled back once already"
	case log.LastGood(id) == nil:
		return "its history has no value on which pods were healthy"
	}
	return ""
}

// tellOfHistory has the outcome say what became of a rollback, or will not.
func (e *evaluation) tellOfHistory() {
	switch r := e.record.Rollout; {
	case e.History.Limit == 0:
	case len(e.step.Failed) > 0 && e.step.Start == nil && e.step.State == outcome.Stalled && e.step.Reason != v1alpha1.ReasonKnownBad:
		sources := describe(r.broken(e.dueInputs()))
		if knownBad := e.knownBad(sources); knownBad.Reason != "" {
			e.step.Outcome = knownBad
		} else if e.RollsBack() {
			e.step.Message += e.whyNotRolledBack(r, sources)
		}
	case e.step.State.Ready() && e.step.Start == nil:
		for _, p := range e.pasts(nil) {
			if o := e.standingOf(p); o.State > e.step.State {
				e.step.Outcome = o
			}
		}
	}
}

func (e *evaluation) whyNotRolledBack(r *Rollout, sources []string) (message string) {
	for _, name := range sources {
		why := e.unfitForRollback(r)
		switch pasts := e.pasts([]string{name}); {
		case why != "":
		case len(pasts) > 0:
			why = cmp.Or(e.Key.Obstacle(pasts[0].Source, pasts[0].log, r.Values[name]), pasts[0].trouble)
		case parseInput(name).Kind == refs.Secret && !e.History.Secrets:
			why = "history.secrets is false"
		default:
			why = "only a ConfigMap or Secret that exists can be"
		}
		if why != "" {
			message += fmt.Sprintf("; %s is not rolled back, since %s", name, why)
		}
	}
	return message
}

// standingOf is what one source's history adds to the outcome of a workload that is otherwise Ready.
func (e *evaluation) standingOf(p past) outcome.Outcome {
	current, undone := p.log.Current(p.id, p.Version), p.log.Undone(p.id)
	acknowledged := current != nil && e.Forced.Covers(current.Written)
	switch {
	case undone != 0 && e.RollsBack() && !acknowledged:
		return outcome.Stalled.Becausef(v1alpha1.ReasonRolledBack, "%s was rolled back, since pods failed on its revision %d; "+
			"see kubectl upkeep history %s. Write a corrected value, or accept this one with kubectl upkeep now",
			p.Object, undone, strings.ToLower(p.String()))
	case p.trouble != "":
		return outcome.Noted.Becausef(v1alpha1.ReasonNoHistory, "%s; but an edit of %s cannot be undone, since %s",
			e.step.Message, p.Object, p.trouble)
	case current == nil && e.step.State == outcome.Done: // Any other outcome says more.
		return outcome.Reconciling.Becausef(v1alpha1.ReasonRecording, "the value of %s is about to be stored in its history", p.Object)
	}
	return outcome.Outcome{}
}

// logged returns the record's log with one more restart.
func (e *evaluation) logged(cause string) []Restart {
	const most, longest = 10, 240
	log := append([]Restart{{At: e.Now.Unix(), Cause: fmt.Sprintf("%.*s", longest, cause)}}, e.record.Log...)
	return log[:min(len(log), most, int(e.History.Limit))]
}

// Standing is how a workload fares on the present value of a source.
type Standing uint8

// The standings. That of a source is the highest of its workloads'.
const (
	// Unconcerned means that the source does not count for the workload.
	Unconcerned Standing = iota
	// Idle means that the workload has no pods that could show anything, or is to stay on older values.
	Idle
	Well
	// Unproven means that it lacks the value, or is not through with it.
	Unproven
)

// StandingOn says how a workload fares on a source, by its record.
func (p *Planner) StandingOn(w *workload.Workload, pods []workload.Pod, source refs.Object, now time.Time) Standing {
	if w.Mode >= workload.NextRun {
		return Unconcerned
	}
	record := parseRecord(w.Annotations[v1alpha1.ReloadRecordAnnotation], p.Key)
	if record == nil {
		record = &Record{} // It is about to be adopted on trust.
	} else if record.Version == summarizedVersion {
		p.expand(record, w, &Memo{})
	}
	inputs := slices.DeleteFunc(p.inputs(w, record), func(in input) bool { return in.Object != source })
	stale := func(in input) bool {
		digest, recorded := record.Digests[in.name()]
		return recorded && digest != p.digest(w, in)
	}
	doubt, r := p.DoubtAbout(w, pods, p.Catalog), record.Rollout
	doubted := doubt != nil && slices.Contains(doubt.Sources, source.String())
	switch {
	case len(inputs) == 0:
		return Unconcerned
	case w.Idle(), doubted && doubt.Skipped:
		return Idle
	case slices.ContainsFunc(inputs, stale), doubted,
		r.progress().Unfinished() && r.Paced && slices.Contains(describe(r.Inputs), source.String()):
		return Unproven
	case w.Serving(pods, 0, now).Count == 0:
		return Idle
	}
	return Well
}

// SourceOf returns the source of an input, as a failure names it.
func SourceOf(input string) refs.Object { return parseInput(input).Object }

// SourcesOn returns the sources that a workload names, or has on record.
func SourcesOn(w *workload.Workload) (sources []refs.Object) {
	for name := range cmp.Or(recordOn(w), &Record{}).Digests {
		sources = append(sources, SourceOf(name))
	}
	for _, use := range w.Uses {
		sources = append(sources, use.Object)
	}
	return sources
}
