package engine_test

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/engine"
	"upkeep.dev/upkeep/controllers/internal/historian"
	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/history"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// archive is a model of one ConfigMap's history on the API server, and in the view, around the real historian.
type archive struct {
	*manager
	name            string
	stored, watched history.Log
	values          map[int64]history.Data
	trouble         string
	// interfere, if set, runs before each request, and may fail it. onOverwrite sees each rollback that is about to land.
	interfere   func(request string) *fault
	onOverwrite func(with history.Data)
}

func (m *manager) archiveOf(name string) *archive {
	if m.archives[name] == nil {
		m.archives[name] = &archive{manager: m, name: name, values: map[int64]history.Data{}, onOverwrite: func(history.Data) {}}
	}
	return m.archives[name]
}

func (m *manager) History(_ string, source refs.Object) (history.Log, string) {
	a := cmp.Or(m.archives[source.Name], &archive{})
	return a.watched, a.trouble
}

// keepHistory is one reconcile of the history controller for each ConfigMap, under a policy.
func (m *manager) keepHistory(policy string) {
	for _, name := range slices.Sorted(maps.Keys(m.data)) {
		m.archiveOf(name).keep(policy)
	}
}

// keepWokenHistory is keepHistory for the ConfigMaps that a change has concerned since, so a wake-up that is lost stays lost.
func (m *manager) keepWokenHistory(policy string) {
	woken := slices.Sorted(maps.Keys(m.woken))
	clear(m.woken)
	for _, name := range woken {
		m.archiveOf(name).keep(policy)
	}
}

// wakeHistory is what the history controller watches: sources, their history and their workloads.
func (m *manager) wakeHistory(change engine.Change) {
	for name := range m.data {
		isIt := func(s *config.Source) bool { return s != nil && s.Name == name }
		uses := func(w *workload.Workload) bool { return w.Names(refs.Object{Kind: refs.ConfigMap, Name: name}) }
		if len(change.Sources)+len(change.Workloads) == 0 || slices.ContainsFunc(change.Sources, isIt) || slices.ContainsFunc(change.Workloads, uses) {
			m.woken[name] = true
		}
	}
}

func (a *archive) keep(name string) {
	planner, failures := a.reloadPlanner(name), a.reloads.Failures(outcome.Ref{Namespace: namespace, Name: name}, &a.policies[name].status)
	brief := historian.Namespace{
		Name: namespace, Policies: []historian.Policy{{Planner: planner, Workloads: a.Workloads(namespace), Failures: failures}},
		PodsOf: a.WatchedPods, Now: a.clock.Now(),
	}.BriefOn(refs.Object{Kind: refs.ConfigMap, Name: a.name})
	keeper := &historian.Historian{
		Store: a, Key: planner.Key, Clock: a.clock, OnRollback: func(*history.Entry) {},
		Confirm: func(context.Context) (bool, error) { return true, nil },
	}
	trouble := brief.Spared
	if brief.Limit > 0 && keeper.Due(brief, a.watched) {
		if err := keeper.Run(context.Background(), brief); err != nil { // The next call tries again.
			trouble = err.Error()
		}
	}
	if trouble != a.trouble {
		a.trouble = trouble
		a.publish(a.stored)
	}
}

// write carries a request out, unless it is to fail before it lands.
func (a *archive) write(request string, do func() error) error {
	var failure *fault
	if a.interfere != nil {
		failure = a.interfere(request)
	}
	if failure != nil && !failure.lands {
		return failure.err
	}
	if err := do(); failure == nil {
		return err
	}
	return failure.err
}

// publish stores a new log, and sends it to the view.
func (a *archive) publish(log history.Log) {
	a.stored = log
	a.events = append(a.events, func() engine.Change {
		a.watched = log
		return engine.Change{Namespace: namespace, Sources: []*config.Source{a.sources[a.name]}}
	})
}

func (a *archive) Log(context.Context) (history.Log, error) { return a.stored, nil }

func (a *archive) Load(_ context.Context, entry *history.Entry) (history.Data, error) {
	return a.values[entry.Revision], nil
}

func (a *archive) Read(context.Context) (*config.Source, history.Data, error) {
	return config.Of(a.configMaps[a.name], time.Time{}), history.Data{Text: a.data[a.name]}, nil
}

func (a *archive) Overwrite(_ context.Context, version uint64, data history.Data) error {
	return a.write("overwrite", func() error {
		if a.configMaps[a.name].ResourceVersion != strconv.FormatUint(version, 10) {
			return apierrors.NewConflict(corev1.Resource("configmaps"), a.name, nil)
		}
		a.onOverwrite(data)
		a.replace(a.name, v1alpha1.FieldManager, data.Text)
		return nil
	})
}

func (a *archive) Add(_ context.Context, entry *history.Entry, data history.Data) error {
	return a.write("add", func() error {
		a.values[entry.Revision] = data
		a.publish(append(history.Log{entry}, a.stored...))
		return nil
	})
}

func (a *archive) Amend(_ context.Context, entry *history.Entry) error {
	return a.write("amend", func() error {
		log := slices.Clone(a.stored)
		log[slices.IndexFunc(log, func(e *history.Entry) bool { return e.Revision == entry.Revision })] = new(*entry)
		a.publish(log)
		return nil
	})
}

func (a *archive) Drop(_ context.Context, entry *history.Entry) error {
	return a.write("drop", func() error {
		delete(a.values, entry.Revision)
		a.publish(slices.DeleteFunc(slices.Clone(a.stored), func(e *history.Entry) bool { return e.Revision == entry.Revision }))
		return nil
	})
}
