// Package history describes the values that a source has had, without their data.
package history

import (
	"slices"
	"time"

	"upkeep.dev/upkeep/controllers/internal/model/refs"
)

// So many rolled-back values of a source are remembered after their entries have gone: whole, and key by key.
const maxOverwritten, maxKnownBad = 32, 8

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
	// KnownBad has the Rollback.Values of the latest of those, so that an edit of another key does not hide one that comes back.
	KnownBad [][]string `json:"knownBad,omitempty"`

	// Parts are the Secrets that hold the data, in order, and ResourceVersion is that of the first. Damaged means that one is missing.
	Parts           []string `json:"-"`
	ResourceVersion string   `json:"-"`
	Damaged         bool     `json:"-"`
}

// Rollback is the intent to overwrite a value.
type Rollback struct {
	// To is the revision whose values are written back, and ToID the ID of the data that results.
	To   int64  `json:"to"`
	ToID string `json:"toID"`
	// From is the source's resource version. The write is made on that or not at all, so it cannot be made twice.
	From uint64 `json:"from"`
	// Keys are those that are taken back, and Values the failed values among them, as KEY=ID. Both are empty if they are many.
	Keys   []string `json:"keys,omitempty"`
	Values []string `json:"values,omitempty"`
	// Since is when the first of the edits that are taken back was written, in Unix seconds.
	Since int64 `json:"since,omitempty"`
	// Writers are the field managers of what is taken back, which may be more than this one edit.
	Writers []string `json:"writers,omitempty"`
	// Workload is the one that failed, and How says in what way.
	Workload string `json:"workload,omitempty"`
	How      string `json:"how,omitempty"`
}

// Source is the object that had the value.
func (e *Entry) Source() refs.Object { return refs.Object{Kind: e.Kind, Name: e.Name} }

// Data is all of a ConfigMap or Secret that a rollback writes. Its JSON is stored.
type Data struct {
	// Text is a ConfigMap's data. Binary is its binaryData, or a Secret's data.
	Text   map[string]string `json:"text,omitempty"`
	Binary map[string][]byte `json:"binary,omitempty"`
}

// Size is that of the values, as the API server counts it.
func (d Data) Size() (size int) {
	for _, value := range d.Text {
		size += len(value)
	}
	for _, value := range d.Binary {
		size += len(value)
	}
	return size
}

// Log is the entries of one source, newest first.
type Log []*Entry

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

// KnownBad returns the sets of values of single keys that were rolled back, oldest first.
func (l Log) KnownBad() [][]string {
	if len(l) == 0 {
		return nil
	}
	sets := l[0].KnownBad
	if l[0].Rollback != nil && len(l[0].Rollback.Values) > 0 {
		sets = append(slices.Clone(sets), l[0].Rollback.Values)
	}
	return sets[max(0, len(sets)-maxKnownBad):]
}

// Revision returns the entry with some number, or nil.
func (l Log) Revision(number int64) *Entry {
	if at := slices.IndexFunc(l, func(e *Entry) bool { return e.Revision == number }); at >= 0 {
		return l[at]
	}
	return nil
}

// Excess returns the entries to drop so that a limit holds. Whatever the limit, it keeps the newest and the last good one
// before it. Until the newest has proved itself, it also keeps the one before it, which a rollback may need or has just taken
// back, and the last one that was taken back.
func (l Log) Excess(limit int) (excess []*Entry) {
	if len(l) < 2 {
		return nil
	}
	good := l.LastGood(l[0].ID)
	kept := map[*Entry]bool{l[0]: true, good: true}
	if l[0].Verdict != Healthy || l[0].Undoes != 0 {
		kept[l[1]] = true
		if good != nil && good.Undoes != 0 {
			kept[l.Revision(good.Undoes)] = true
		}
	}
	delete(kept, nil)
	room := limit - len(kept)
	for _, e := range l {
		switch {
		case kept[e]:
		case e.Damaged || room <= 0:
			excess = append(excess, e)
		default:
			room--
		}
	}
	return excess
}
