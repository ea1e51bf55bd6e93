package reload

import (
	"cmp"
	"slices"
	"time"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/gate"
)

// This file is upkeep.dev/now and upkeep.dev/skip. Each names a time, and is about the changes that had been made by then.
// So an annotation that is left in place, or is in a manifest, does nothing to later ones.

// madeBy reports whether a change had been made by some time.
func (e *evaluation) madeBy(c change, at gate.Instant) bool {
	if c.source == nil {
		since := e.memo.diverged[c.name()].since
		return !since.IsZero() && at.Covers(since)
	}
	if c.whole() {
		return at.Covers(c.source.WrittenAt("").Truncate(time.Second))
	}
	return at.Covers(c.source.WrittenAt(c.part).Truncate(time.Second))
}

// forced returns upkeep.dev/now if it covers all that is due, and has not been used on this workload yet. Otherwise it is zero.
func (e *evaluation) forced() gate.Instant {
	later := func(c change) bool { return !e.madeBy(c, e.Forced) }
	if e.Forced.UnixMilli() <= e.record.Forced || slices.ContainsFunc(e.due, later) {
		return gate.Instant{}
	}
	return e.Forced
}

// forceDoubt makes a restart due for pods that are PossiblyStale or Skipped, if someone asks for it.
func (e *evaluation) forceDoubt() {
	doubt := e.record.Doubt
	if doubt == nil || e.forced().IsZero() || !e.Forced.Covers(time.Unix(doubt.Written, 0)) || !doubt.remains(e.WatchedPods().Items) {
		return
	}
	for _, in := range e.all {
		if slices.Contains(doubt.Sources, in.String()) {
			e.doubted = append(e.doubted, in.name())
		}
	}
}

// skip drops the changes that upkeep.dev/skip covers. It returns an error if that cannot be read.
func (e *evaluation) skip() error {
	at, err := gate.InstantOf(e.Workload.Annotations, v1alpha1.SkipAnnotation)
	if at.After(e.Now) {
		e.skipAt = at.Time
	}
	if at.UnixMilli() <= e.record.Skipped || at.After(e.Now) {
		return err
	}
	var skipped []string
	e.due = slices.DeleteFunc(e.due, func(c change) bool {
		covered := e.madeBy(c, at)
		if covered {
			e.record.Digests[c.name()], skipped = c.current, append(skipped, c.name())
		}
		return covered
	})
	if len(skipped) == 0 {
		return nil
	}
	sources := union(cmp.Or(e.record.Doubt, &Doubt{}).Sources, describe(skipped))
	e.record.Doubt = &Doubt{Sources: sources[:min(len(sources), maxNamed)], Written: e.Now.Unix(), Skipped: true}
	e.record.Skipped = at.UnixMilli()
	if e.Forced.Before(at.Time) { // Of the two, the later one has the last word.
		e.record.Forced = max(e.record.Forced, e.Forced.UnixMilli())
	}
	if !e.record.Rollout.progress().Unfinished() {
		e.record.Rollout = nil // It has shown nothing about the values that are on record now.
	}
	return nil
}
