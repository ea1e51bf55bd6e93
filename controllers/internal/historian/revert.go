package historian

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/history"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/plan/drift"
	"upkeep.dev/upkeep/controllers/internal/plan/reload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// This file works out what a rollback writes. It takes back the edits that a failed workload got and had not yet run well on,
// each with all its keys, and leaves every other edit, earlier or later.

// maxSearched is more revisions than any policy keeps. Each is held in memory, and anyone who can create Secrets can copy one.
const maxSearched = 64

var errNoGoodValue = errors.New("its history has no value on which pods were healthy")

// revision is an entry with its data.
type revision struct {
	*history.Entry
	data   history.Data
	source *config.Source
}

// revert is one rollback in the making.
type revert struct {
	*Historian
	brief Brief
	log   history.Log
	// loaded are the first entries of the log.
	loaded []revision
	// from has, for each key that is taken back, the index of the revision whose value it gets.
	from map[string]int
}

// plan returns the data to write, and the intent to do so but for its resource version.
func (r *revert) plan(ctx context.Context) (history.Data, *history.Rollback, error) {
	oldest := 0
	for _, f := range r.brief.Blamed {
		base, err := r.lastWell(ctx, f)
		if err != nil {
			return history.Data{}, nil, err
		}
		r.takeBack(drift.ParseInput(f.Input), base)
		oldest = max(oldest, base)
	}
	data := history.Data{Text: maps.Clone(r.loaded[0].data.Text), Binary: maps.Clone(r.loaded[0].data.Binary)}
	for key, at := range r.from {
		restore(&data.Text, r.loaded[at].data.Text, key)
		restore(&data.Binary, r.loaded[at].data.Binary, key)
	}
	result := config.WithData(r.brief.Source, data.Text, data.Binary)
	first := r.brief.Blamed[0]
	intent := &history.Rollback{
		To: r.log[oldest].Revision, ToID: r.Key.DataID(result),
		Workload: outcome.Ref(first.Workload).From(r.brief.Source.Namespace), How: fmt.Sprintf("%.*s", maxHow, first.How),
	}
	intent.Writers = r.writers(oldest)
	if intent.ToID == r.log[0].ID {
		return data, nil, errNoGoodValue
	}
	intent.Since = r.log[oldest-1].Written.Unix()
	if r.log[oldest].Verdict == history.Failed || r.hasFailed(result, intent.ToID) {
		return data, nil, fmt.Errorf("what it held before, in revision %d, has failed too", intent.To)
	}
	if keys := config.Differing(r.brief.Source.Keys, result.Keys); len(keys) <= v1alpha1.MaxFailedValues {
		intent.Keys, intent.Values = keys, r.failedValues(keys)
	}
	return data, intent, nil
}

// writers returns the field managers of what is taken back. The source knows them where the history has dropped an edit.
func (r *revert) writers(oldest int) (writers []string) {
	for _, edit := range r.log[min(1, oldest):oldest] {
		writers = append(writers, edit.Writers...)
	}
	for key := range r.from {
		if writer := r.brief.Source.WriteOf(key).Manager; writer != "" {
			writers = append(writers, writer)
		}
	}
	writers = slices.Compact(slices.Sorted(slices.Values(writers)))
	return writers[:min(len(writers), maxNamed)]
}

// lastWell returns the index of the latest revision on which a failed workload ran well.
func (r *revert) lastWell(ctx context.Context, f rollout.FailedChange) (int, error) {
	in, healthy := drift.ParseInput(f.Input), r.log.LastGood(r.log[0].ID)
	for at, entry := range r.log[:min(len(r.log), maxSearched)] {
		if err := r.load(ctx, at); err != nil {
			return 0, err
		}
		in.Source = r.loaded[at].source
		if f.Before == reload.LastHealthy && entry == healthy || f.Before == r.Key.Digest(in.Source.Namespace, in) {
			return at, nil
		}
	}
	return 0, errNoGoodValue
}

// load reads an entry's data, once those before it have been.
func (r *revert) load(ctx context.Context, at int) error {
	if at < len(r.loaded) {
		return nil
	}
	entry := r.log[at]
	data, err := r.Store.Load(ctx, entry)
	if err != nil {
		return fmt.Errorf("revision %d of its history cannot be read: %w", entry.Revision, err)
	}
	// Whoever can write a Secret can write history, but cannot make the ID of data that the source never held.
	source := config.WithData(r.brief.Source, data.Text, data.Binary)
	if r.Key.DataID(source) != entry.ID {
		return fmt.Errorf("revision %d of its history has been edited, or was stored under another digest key", entry.Revision)
	}
	r.loaded = append(r.loaded, revision{entry, data, source})
	return nil
}

// takeBack notes the keys of an input that have changed since some revision. With a single key go the others of the edit that
// wrote its value, unless they have been edited since. No rollback is taken back, nor any earlier edit of its keys.
func (r *revert) takeBack(in drift.Input, base int) {
	kept, restored, replaced := map[string]bool{}, map[string]bool{}, false
	for at := range base {
		after, before := r.loaded[at], r.loaded[at+1]
		keys := config.Differing(before.source.Keys, after.source.Keys)
		wroteIt := !replaced && slices.Contains(keys, in.Key())
		replaced = replaced || wroteIt
		for _, key := range keys {
			// Where revisions have been dropped, it cannot be said which keys were of one edit.
			sameEdit := wroteIt && after.Revision == before.Revision+1 && !kept[key]
			restored[key] = restored[key] || after.Undoes != 0
			if !restored[key] && (in.Whole() || key == in.Key() || sameEdit) {
				r.from[key] = max(r.from[key], at+1)
			} else {
				kept[key] = true
			}
		}
	}
}

// hasFailed reports whether some data is, or holds, a value that has failed under any policy.
func (r *revert) hasFailed(result *config.Source, id string) bool {
	at := slices.IndexFunc(r.log, func(e *history.Entry) bool { return e.ID == id && e.Verdict != "" })
	if at >= 0 && r.log[at].Verdict == history.Failed {
		return true
	}
	return slices.ContainsFunc(r.brief.Failed, func(f rollout.FailedChange) bool {
		in := drift.ParseInput(f.Input)
		in.Source = result
		_, intact := r.Key.Failed(in, f.FailedChange)
		return intact
	})
}

// failedValues returns the present values of those of some keys that a failed workload reads.
func (r *revert) failedValues(keys []string) (values []string) {
	for _, key := range keys {
		read := slices.ContainsFunc(r.brief.Blamed, func(f rollout.FailedChange) bool {
			in := drift.ParseInput(f.Input)
			return in.Whole() || in.Key() == key
		})
		if read {
			values = append(values, r.Key.Value(drift.Input{Object: r.brief.Source.Object, Source: r.brief.Source}, key))
		}
	}
	return values
}

// restore gives a key the value that it has in other data, or takes it away.
func restore[V any](data *map[string]V, from map[string]V, key string) {
	value, present := from[key]
	switch {
	case !present:
		delete(*data, key)
	case *data == nil:
		*data = map[string]V{key: value}
	default:
		(*data)[key] = value
	}
}
