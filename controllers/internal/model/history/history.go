// Package history describes the values that a source has had, without their data.
package history

import (
	"slices"
	"time"

	"upkeep.dev/upkeep/controllers/internal/model/refs"
)

// maxOverwritten is how many rolled-back values of a source are remembered after their entries have gone.
const maxOverwritten = 32

// Verdict is how pods fared on a value. It is empty until that is known.
type Verdict string

// The verdicts.
const (
	Healthy Verdict = "Healthy"
	Failed  Verdict = "Failed"
)

// Entry is one value of one source. Its JSON is stored.
type Entry struct {
	Kind     refs.Kind `json:"kind"`
	Name     string    `json:"name"`
	Revision int64     `json:"revision"`
	// ID is a keyed digest of the data, so no one without the key can pass other data off under it.
	ID      string    `json:"id"`
	Written time.Time `json:"written"`
	// Writers are the field managers of Keys, which are those that differ from the value before. Both lists may be cut short.
	Writers []string `json:"writers,omitempty"`
	Keys    []string `json:"keys,omitempty"`
	Verdict Verdict  `json:"verdict,omitempty"`

	// Rollback is set just before the value is overwritten.
	Rollback *Rollback `json:"rollback,omitempty"`
	// Undoes is the revision that this value was written back over.
	Undoes int64 `json:"undoes,omitempty"`
	// Overwritten are the IDs of the earlier values that were rolled back.
	Overwritten []string `json:"overwritten,omitempty"`

	// Parts are the Secrets that hold the data, in order, and ResourceVersion is that of the first. Damaged means that one is missing.
	Parts           []string `json:"-"`
	ResourceVersion string   `json:"-"`
	Damaged         bool     `json:"-"`
}

// Rollback is the intent to overwrite a value.
type Rollback struct {
	// To is the revision to write back, and ToID its ID.
	To   int64  `json:"to"`
	ToID string `json:"toID"`
	// From is the source's resource version. The write is made on that or not at all, so it cannot be made twice.
	From uint64 `json:"from"`
}

// Source is the object that had the value.
func (e *Entry) Source() refs.Object { return refs.Object{Kind: e.Kind, Name: e.Name} }

// Data is all of a ConfigMap or Secret that a rollback writes. Its JSON is stored.
type Data struct {
	// Text is a ConfigMap's data. Binary is its binaryData, or a Secret's data.
	Text   map[string]string `json:"text,omitempty"`
	Binary map[string][]byte `json:"binary,omitempty"`
}

// Log is the entries of one source, newest first.
type Log []*Entry

// Current returns the entry of the value that a source has, or nil if that is not on record yet. version is the earliest
// resource version that is known to hold the value: one that was overwritten and came back needs a new entry.
func (l Log) Current(id string, version uint64) *Entry {
	if len(l) == 0 || l[0].ID != id || l[0].Rollback != nil && l[0].Rollback.From < version {
		return nil
	}
	return l[0]
}

// LastGood returns the latest value but the given one on which pods were healthy, and have not failed since, or nil.
func (l Log) LastGood(except string) *Entry {
	failed := []string{except}
	for _, e := range l {
		if e.Verdict == Failed {
			failed = append(failed, e.ID)
		}
		if e.Verdict == Healthy && !e.Damaged && !slices.Contains(failed, e.ID) {
			return e
		}
	}
	return nil
}

// Overwritten returns the IDs of the values that were rolled back, oldest first.
func (l Log) Overwritten() []string {
	if len(l) == 0 {
		return nil
	}
	ids := l[0].Overwritten
	if l[0].Rollback != nil {
		ids = append(slices.Clone(ids), l[0].ID)
	}
	return ids[max(0, len(ids)-maxOverwritten):]
}

// CameBack reports whether a source has a value again that was rolled back, and on which pods have not been healthy since.
func (l Log) CameBack(id string, version uint64) bool {
	if current := l.Current(id, version); current != nil && current.Rollback != nil || !slices.Contains(l.Overwritten(), id) {
		return false
	}
	at := slices.IndexFunc(l, func(e *Entry) bool { return e.ID == id && e.Verdict != "" })
	return at < 0 || l[at].Verdict != Healthy
}

// Undone returns the revision that a rollback replaced with the source's present value, or zero.
func (l Log) Undone(id string) int64 {
	switch {
	case len(l) == 0:
		return 0
	case l[0].Rollback != nil && l[0].Rollback.ToID == id:
		return l[0].Revision
	case l[0].ID == id:
		return l[0].Undoes
	}
	return 0
}

// Excess returns the entries to drop so that a limit holds. The newest and the last good one before it always stay.
func (l Log) Excess(limit int) (excess []*Entry) {
	if len(l) == 0 {
		return nil
	}
	good, room := l.LastGood(l[0].ID), limit-1
	if good != nil {
		room--
	}
	for _, e := range l[1:] {
		if e != good && (e.Damaged || room <= 0) {
			excess = append(excess, e)
		} else if e != good {
			room--
		}
	}
	return excess
}
