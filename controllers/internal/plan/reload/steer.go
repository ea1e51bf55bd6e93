package reload

import (
	"cmp"
	"slices"
	"time"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/gate"
	"upkeep.dev/upkeep/controllers/internal/plan/drift"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// This file is upkeep.dev/now and upkeep.dev/skip. Each names a time, and is about the changes that had been made by then.
// So an annotation that is left in place, or is in a manifest, does nothing to later ones.

// forced returns upkeep.dev/now if it covers all that a restart would deliver, and has not been used on this workload yet.
// Otherwise it is zero.
func (e *evaluation) forced() gate.Instant {
	// The last rollout delivered all that was due before it began.
	outdone := e.record.Rollout != nil && e.Forced.Unix() < e.record.Rollout.Started
	later := func(c drift.Change) bool { return !e.Forced.Covers(c.WrittenAt()) }
	// An edit back to a value that was skipped is not due, but a restart would deliver it.
	laterStale := func(id string) bool { in := e.input(id); return in.Source != nil && later(drift.Change{Input: in}) }
	used := outdone || e.Forced.UnixMilli() <= e.record.Forced
	if used || slices.ContainsFunc(e.due, later) || slices.ContainsFunc(e.staleInputs(), laterStale) {
		return gate.Instant{}
	}
	return e.Forced
}

// useUpForced notes that an upkeep.dev/now which is there already was about something else.
func (e *evaluation) useUpForced() { e.record.Forced = max(e.record.Forced, e.Forced.UnixMilli()) }

// askedFor returns the inputs that pods may lack, as PossiblyStale or Skipped, if someone has asked for them with now.
func (e *evaluation) askedFor() []string {
	stale := e.record.PossiblyStale
	if stale == nil || e.forced().IsZero() || !e.Forced.Covers(time.Unix(stale.Written, 0)) {
		return nil
	}
	return e.staleInputs()
}

// skipped returns the inputs whose change was skipped, and that a rollout by some method would deliver after all.
func (e *evaluation) skipped(method rollout.Method) []string {
	if stale := e.record.PossiblyStale; stale == nil || !stale.Skipped {
		return nil
	}
	return slices.DeleteFunc(e.staleInputs(), func(id string) bool { return method == rollout.InPlace && !e.refreshable([]string{id}) })
}

func (e *evaluation) staleInputs() (ids []string) {
	if !e.mayBeStale() {
		return nil
	}
	for _, in := range e.inputs {
		if slices.Contains(e.record.PossiblyStale.Sources, in.String()) {
			ids = append(ids, in.ID())
		}
	}
	return ids
}

// skip drops the changes that upkeep.dev/skip covers. It returns its time if that is still to come, and an error if it cannot be read.
func (e *evaluation) skip() (toCome time.Time, err error) {
	at, err := gate.InstantOf(e.Workload.Annotations, v1alpha1.SkipAnnotation)
	if at.After(e.Now) {
		return at.Time, nil
	}
	covered := func(c drift.Change) bool { return at.UnixMilli() > e.record.Skipped && at.Covers(c.WrittenAt()) }
	skipped := slices.DeleteFunc(slices.Clone(e.due), func(c drift.Change) bool { return !covered(c) })
	if len(skipped) == 0 {
		return time.Time{}, err
	}
	if e.Forced.Before(at.Time) { // Of the two, the later one has the last word.
		e.useUpForced()
	}
	e.due = slices.DeleteFunc(e.due, func(c drift.Change) bool { return covered(c) && !c.Pinned })
	if e.record.Skipped, skipped = at.UnixMilli(), e.skipPinned(skipped); len(skipped) == 0 {
		return time.Time{}, nil
	}
	e.record.Baseline = e.record.With(skipped)
	sources := union(cmp.Or(e.record.PossiblyStale, &PossiblyStale{}).Sources, drift.SourcesOf(idsOf(skipped)))
	e.record.PossiblyStale = &PossiblyStale{Sources: sources[:min(len(sources), maxNamed)], Written: e.Now.Unix(), Skipped: true}
	if !e.record.Rollout.base().Unfinished() {
		e.record.Rollout = nil // It has shown nothing about the values that are on record now.
	}
	return time.Time{}, nil
}
