package history

import (
	"cmp"
	"slices"

	"upkeep.dev/upkeep/controllers/internal/model/config"
)

// Value is what a source holds now, beside its history.
type Value struct {
	*config.Source
	Log Log
	// ID is as in an Entry. Holds reports whether the source has all of some values of single keys.
	ID    string
	Holds func(values []string) bool
}

// Current returns the value's entry, or nil if it is not on record yet. One that was overwritten and came back needs a new entry.
func (v *Value) Current() *Entry {
	if len(v.Log) == 0 || v.Log[0].ID != v.ID || v.Log[0].Rollback != nil && v.Log[0].Rollback.From < v.Version {
		return nil
	}
	return v.Log[0]
}

// Undone returns the revision that a rollback replaced with this value, or zero, and what is known of that rollback.
func (v *Value) Undone() (revision int64, rollback *Rollback) {
	switch {
	case len(v.Log) == 0:
	case v.Log[0].Rollback != nil && v.Log[0].Rollback.ToID == v.ID:
		revision = v.Log[0].Revision
	case v.Log[0].ID == v.ID:
		revision = v.Log[0].Undoes
	}
	return revision, cmp.Or(cmp.Or(v.Log.Revision(revision), &Entry{}).Rollback, &Rollback{})
}

// CameBack reports whether the source holds something again that was rolled back, and on which pods have not been healthy
// since. It returns those values of single keys, or none if it is all of the data.
func (v *Value) CameBack() (values []string, cameBack bool) {
	if current := v.Current(); current != nil && current.Rollback != nil {
		return nil, false // It has yet to be overwritten.
	}
	if slices.Contains(v.Log.Overwritten(), v.ID) {
		at := slices.IndexFunc(v.Log, func(e *Entry) bool { return e.ID == v.ID && e.Verdict != "" })
		return nil, at < 0 || v.Log[at].Verdict != Healthy
	}
	sets := v.Log.KnownBad()
	if at := slices.IndexFunc(sets, v.Holds); at >= 0 {
		return sets[at], true
	}
	return nil, false
}

// Renewed reports whether no value has been healthy since the source was last rolled back, and a writer of what
// failed then has written one since. A writer that is not known counts as the same.
func (v *Value) Renewed() bool {
	at := slices.IndexFunc(v.Log, func(e *Entry) bool {
		return e.Verdict == Healthy || e.Undoes != 0 || e.Rollback != nil && e != v.Log[0]
	})
	if at <= 0 || v.Log[at].Undoes == 0 && v.Log[at].Rollback == nil {
		return false
	}
	failed := v.Log[at]
	if failed.Undoes != 0 {
		failed = cmp.Or(v.Log.Revision(failed.Undoes), &Entry{})
	}
	writers := slices.Concat(failed.Writers, cmp.Or(failed.Rollback, &Rollback{}).Writers)
	return slices.ContainsFunc(v.Log[:at], func(e *Entry) bool {
		same := func(writer string) bool { return slices.Contains(writers, writer) }
		return len(e.Writers) == 0 || len(writers) == 0 || slices.ContainsFunc(e.Writers, same)
	})
}

// Obstacle says why the value cannot be overwritten, whoever is to blame, or is empty.
func (v *Value) Obstacle() string {
	undone, _ := v.Undone()
	_, cameBack := v.CameBack()
	switch current := v.Current(); {
	case v.Controlled:
		return "it has a controller, which would put the value back"
	case v.Immutable:
		return "it is immutable"
	case undone != 0:
		return "it holds the value that it was rolled back to"
	case cameBack, slices.Contains(v.Log.Overwritten(), v.ID) && (current == nil || current.Rollback == nil):
		return "this value was rolled back once already"
	}
	return ""
}
