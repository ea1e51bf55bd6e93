// Package historian keeps the history of sources, and rolls a source back when pods have failed on it.
//
// A rollback overwrites a user's data, so its steps have an order that makes a crash harmless:
//
//  1. The value that failed is stored.
//  2. Its entry gets the intent to overwrite it, with the source's resource version.
//  3. The source is written on that resource version. So a person's fix is never overwritten, and a repeat of this step
//     can only do what was not done.
//  4. The value that was written back gets an entry of its own.
package historian

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/history"
	"upkeep.dev/upkeep/controllers/internal/plan/drift"
	"upkeep.dev/upkeep/controllers/internal/plan/reload"
)

const (
	// maxSteps is more than any one change needs.
	maxSteps = 8
	// maxNamed bounds the keys and the writers that an entry names.
	maxNamed = 20
	// maxHow bounds what an entry says of a failure.
	maxHow = 400
)

// Store reads and writes one source and its history, on the API server.
type Store interface {
	// Read returns the source, with its own resource version as Version, or nil if it does not exist.
	Read(ctx context.Context) (*config.Source, history.Data, error)
	// Overwrite replaces the source's data, and fails with a conflict unless it has that resource version.
	Overwrite(ctx context.Context, version uint64, data history.Data) error

	Log(ctx context.Context) (history.Log, error)
	Load(ctx context.Context, entry *history.Entry) (history.Data, error)
	Add(ctx context.Context, entry *history.Entry, data history.Data) error
	// Amend stores an entry anew, without its data. It fails with a conflict if the entry has changed since it was read.
	Amend(ctx context.Context, entry *history.Entry) error
	Drop(ctx context.Context, entry *history.Entry) error
}

// Historian looks after one source.
type Historian struct {
	Store Store
	Key   drift.DigestKey
	Clock clock.PassiveClock
	// Confirm asks the API server whether the policy that wants a rollback still does. OnRollback is told of each.
	Confirm    func(context.Context) (bool, error)
	OnRollback func(failed *history.Entry)
}

// Due reports whether a log, which may be the view's, needs any write.
func (h *Historian) Due(brief Brief, log history.Log) bool { return h.next(brief, log) != nil }

// Run makes the writes that are due. After each, it reads the log again.
func (h *Historian) Run(ctx context.Context, brief Brief) error {
	for range maxSteps {
		log, err := h.Store.Log(ctx)
		if err != nil {
			return err
		}
		step := h.next(brief, log)
		if step == nil {
			return nil
		}
		if err := step(ctx); errors.Is(err, errMoved) {
			return nil // The watch brings the new value.
		} else if err != nil {
			return err
		}
	}
	return errors.New("its history keeps changing")
}

var errMoved = errors.New("the source has changed")

// next returns the one write that is due first, or nil.
func (h *Historian) next(brief Brief, log history.Log) func(context.Context) error {
	drop := func(entries []*history.Entry) func(context.Context) error {
		return func(ctx context.Context) (err error) {
			for _, entry := range slices.Backward(entries) {
				err = cmp.Or(err, h.Store.Drop(ctx, entry))
			}
			return err
		}
	}
	switch {
	case len(log) > 0 && brief.Limit == 0:
		return drop(log)
	case brief.Limit == 0 || brief.Source == nil:
		return nil
	}
	value := reload.ValueIn(log, brief.Source, h.Key)
	current, excess := value.Current(), log.Excess(brief.Limit)
	if _, cameBack := value.CameBack(); cameBack && brief.Behind && brief.Verdict == history.Healthy {
		brief.Verdict = "" // Those that have proved it may not read what failed.
	}
	switch {
	case current == nil || current.Damaged:
		return func(ctx context.Context) error { return h.add(ctx, brief, log) }
	case brief.Verdict != "" && brief.Verdict != current.Verdict:
		amended := *current
		judge(&amended, brief.Verdict, value)
		return func(ctx context.Context) error { return h.Store.Amend(ctx, &amended) }
	case len(brief.Blamed) > 0 && value.Obstacle() == "":
		return func(ctx context.Context) error { return h.rollBack(ctx, brief, log) }
	case len(excess) > 0:
		return drop(excess)
	}
	return nil
}

// judge gives the entry of a source's present value a verdict. What pods are healthy on is no longer known to be bad.
func judge(entry *history.Entry, verdict history.Verdict, value *history.Value) {
	entry.Verdict = verdict
	if verdict == history.Healthy {
		entry.KnownBad = slices.DeleteFunc(slices.Clone(entry.KnownBad), value.Holds)
	}
}

// read returns the live source, if it holds what the brief is about.
func (h *Historian) read(ctx context.Context, brief Brief) (*config.Source, history.Data, error) {
	live, data, err := h.Store.Read(ctx)
	if err == nil && (live == nil || !slices.Equal(live.Keys, brief.Source.Keys)) {
		err = errMoved
	}
	return live, data, err
}

func (h *Historian) add(ctx context.Context, brief Brief, log history.Log) error {
	live, data, err := h.read(ctx, brief)
	if err != nil {
		return err
	}
	entry := h.entryOf(ctx, live, log)
	if entry.Undoes != 0 {
		brief.Verdict = history.Healthy
	}
	judge(entry, brief.Verdict, reload.ValueIn(log, live, h.Key))
	if err := h.Store.Add(ctx, entry, data); err != nil {
		return fmt.Errorf("its value cannot be stored: %w", err)
	}
	return nil
}

// entryOf describes the next value of a log.
func (h *Historian) entryOf(ctx context.Context, live *config.Source, log history.Log) *history.Entry {
	entry := &history.Entry{
		Kind: live.Kind, Name: live.Name, Revision: 1, ID: h.Key.DataID(live),
		Written: cmp.Or(live.Modified, h.Clock.Now()).UTC(), Overwritten: log.Overwritten(), KnownBad: log.KnownBad(),
	}
	before := &config.Source{}
	if len(log) > 0 {
		entry.Revision = log[0].Revision + 1
		entry.Undoes, _ = reload.ValueIn(log, live, h.Key).Undone()
		data, _ := h.Store.Load(ctx, log[0]) // Without it, every key counts as changed.
		before = config.WithData(live, data.Text, data.Binary)
	}
	keys := config.Differing(before.Keys, live.Keys)
	for _, key := range keys {
		if writer := live.WriteOf(key).Manager; writer != "" && !slices.Contains(entry.Writers, writer) {
			entry.Writers = append(entry.Writers, writer)
		}
	}
	slices.Sort(entry.Writers)
	entry.Keys, entry.Writers = keys[:min(len(keys), maxNamed)], entry.Writers[:min(len(entry.Writers), maxNamed)]
	return entry
}

func (h *Historian) rollBack(ctx context.Context, brief Brief, log history.Log) error {
	failed := *log[0]
	data, intent, err := (&revert{Historian: h, brief: brief, log: log, from: map[string]int{}}).plan(ctx)
	if err != nil {
		return err
	}
	live, _, err := h.read(ctx, brief)
	if err != nil {
		return err
	}
	if wanted, err := h.Confirm(ctx); err != nil || !wanted || reload.ValueIn(log, live, h.Key).Obstacle() != "" {
		return cmp.Or(err, errMoved)
	}
	// A second try is made on the resource version of the first, even if other failures have come since.
	firstTry := failed.Rollback == nil
	intent.From = live.Version
	if !firstTry {
		intent.From = failed.Rollback.From
	}
	if firstTry || failed.Rollback.ToID != intent.ToID {
		failed.Rollback = intent
		if err := h.Store.Amend(ctx, &failed); err != nil {
			return err
		}
	}
	if err := h.overwrite(ctx, &failed, data, firstTry); err != nil {
		return err
	}
	h.OnRollback(&failed)
	return h.noteRollback(ctx, live, data, append(history.Log{&failed}, log[1:]...))
}

// overwrite carries out an entry's intent, and withdraws it if the value has surely not had its rollback.
func (h *Historian) overwrite(ctx context.Context, failed *history.Entry, data history.Data, firstTry bool) error {
	err := h.Store.Overwrite(ctx, failed.Rollback.From, data)
	if apierrors.IsConflict(err) {
		// A client that repeats a request is given a conflict with its own write.
		switch live, _, unread := h.Store.Read(ctx); {
		case unread != nil:
			return unread
		case live != nil && h.Key.DataID(live) == failed.Rollback.ToID:
			return nil
		case !firstTry:
			return errors.New("an earlier try may have been carried out and undone; run kubectl upkeep undo")
		}
	}
	switch {
	case err == nil:
		return nil
	case firstTry && (apierrors.IsConflict(err) || apierrors.IsForbidden(err) || apierrors.IsInvalid(err)):
		failed.Rollback = nil
		return errors.Join(fmt.Errorf("writing it failed: %w", err), h.Store.Amend(ctx, failed))
	}
	return fmt.Errorf("writing it failed: %w", err)
}

// noteRollback does not wait for the watch, since a deploy tool may put the bad value back at once.
func (h *Historian) noteRollback(ctx context.Context, source *config.Source, data history.Data, log history.Log) error {
	entry := h.entryOf(ctx, config.WithData(source, data.Text, data.Binary), log)
	entry.Written, entry.Writers, entry.Verdict = h.Clock.Now().UTC().Truncate(time.Second), []string{v1alpha1.FieldManager}, history.Healthy
	return cmp.Or(h.Store.Add(ctx, entry, data), errMoved)
}
