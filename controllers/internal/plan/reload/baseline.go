package reload

import (
	"maps"
	"time"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// rewrites is how often a record that someone keeps removing is written again.
var rewrites = rollout.RateLimit{Burst: 8, Within: 2 * time.Minute, First: time.Minute, Longest: time.Hour}

// Memo is what the planner remembers of a workload between evaluations. Losing it is safe: the planner then restarts
// in a few cases where it might have known better. What a Memo points to is never changed, so it can be copied.
type Memo struct {
	// record is the last one planned, whether or not it was written. annotation is what the workload had at that time.
	record     *Record
	annotation string
	// wiped and undone mean that the annotation went missing, or went back to an older one.
	wiped, undone bool
	rewrites      rollout.Backoff

	// restartDigests are those that the last restart planned was to record.
	restartDigests map[string]string
	// diverged are the inputs that were due at the last evaluation.
	diverged map[string]divergence
	// inSyncAt is the time of the last evaluation at which nothing was due, and availableThen the count of available pods.
	inSyncAt      time.Time
	availableThen int32
	// pending identifies the change that is being debounced.
	pending             string
	dueSince, changedAt time.Time
	timer               rollout.Timer
}

// assumption is what is assumed of the pods where the record says nothing.
type assumption uint8

const (
	// podsAreAsRecorded means that there is a record, so an input that it lacks is a new one.
	podsAreAsRecorded assumption = iota
	// podsAreCurrent is for a workload that is first adopted, or whose record was made with a key that is lost.
	podsAreCurrent
	// podsHaveOldSources is for a record that was wiped while the manager was down. The pods are taken to have each
	// source that has not been written since the workload was adopted.
	podsHaveOldSources
)

// baseline finds the best account of what the pods started with.
func (p *Planner) baseline(view rollout.View, memo *Memo) (*Record, assumption) {
	w := view.Workload
	annotation := w.Annotations[v1alpha1.ReloadRecordAnnotation]
	if memo.record != nil && annotation == memo.annotation {
		return memo.record, podsAreAsRecorded
	}
	stored := p.parse(annotation, w, memo)
	if memo.record != nil {
		// kubectl replace wipes the annotation, and kubectl rollout undo brings back a ReplicaSet's old copy.
		memo.annotation = annotation
		memo.wiped = stored == nil || stored.Generation < memo.record.Generation
		memo.undone = memo.wiped && annotation != ""
		if memo.wiped {
			memo.rewrites = rewrites.Count(memo.rewrites, view.Now)
		} else {
			if !maps.Equal(stored.Digests, memo.record.Digests) {
				memo.pending = ""
			}
			memo.record = stored
		}
		return memo.record, podsAreAsRecorded
	}

	blank := &Record{Generation: w.Generation}
	switch {
	case stored != nil:
		return stored, podsAreAsRecorded
	case annotation != "":
		blank.Rebaselined = view.Now.Unix()
		return blank, podsAreCurrent
	case !view.Inherited || neverRecorded(w):
		return blank, podsAreCurrent
	}
	// The record was wiped while the manager was down. A Deployment's ReplicaSets keep copies of its annotations.
	if copied := p.parse(view.Pods().ReloadRecord, w, memo); copied != nil {
		return copied, podsAreAsRecorded
	}
	if p.Since.IsZero() {
		return blank, podsAreCurrent
	}
	return &Record{}, podsHaveOldSources
}

// neverRecorded reports whether a workload cannot have had a record. That is known only of a Deployment in its first
// generation: the generation of other kinds does not move when an annotation is written.
func neverRecorded(w *workload.Workload) bool {
	return w.Generation == 1 && w.GenerationAfter(false) > 1
}

func (p *Planner) parse(text string, w *workload.Workload, memo *Memo) *Record {
	record := parseRecord(text, p.Key)
	if record == nil {
		return nil
	}
	if record.Generation > w.Generation {
		record.Generation = 0 // It is from a backup, or a copy of another workload.
	}
	if record.Version == summarizedVersion {
		p.expand(record, w, memo)
	}
	return record
}
