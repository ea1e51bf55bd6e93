package engine_test

import (
	"context"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"upkeep.dev/upkeep/controllers/internal/engine"
	"upkeep.dev/upkeep/controllers/internal/historian"
	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/history"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
)

var archived = refs.Object{Kind: refs.ConfigMap, Name: "config"}

// archive is a model of one ConfigMap's history on the API server, and in the view, around the real historian.
type archive struct {
	*manager
	stored, watched history.Log
	values          map[int64]history.Data
	// interfere, if set, runs before each request, and may fail it. onOverwrite sees each rollback that is about to land.
	interfere   func(request string) *fault
	onOverwrite func(with history.Data)
}

// keep is one reconcile of the history controller, for a policy.
func (a *archive) keep(name string) {
	planner := a.reloadPlanner(name)
	policy := historian.Policy{Planner: planner, Workloads: a.Workloads(namespace), Failures: a.policies[name].status.Failures}
	brief, _ := historian.BriefOn(namespace, archived, []historian.Policy{policy}, a.WatchedPods, a.clock.Now())
	keeper := &historian.Historian{
		Store: a, Key: planner.Key, Clock: a.clock, OnRollback: func(_, _ *history.Entry) {},
		Confirm: func(context.Context) (bool, error) { return true, nil },
	}
	if keeper.Due(brief, a.watched) {
		_ = keeper.Run(context.Background(), brief) // The next call tries again.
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
		return engine.Change{Namespace: namespace, Sources: []*config.Source{a.sources[archived.Name]}}
	})
}

func (a *archive) History(string, refs.Object) (history.Log, string) { return a.watched, "" }

func (a *archive) Log(context.Context) (history.Log, error) { return a.stored, nil }

func (a *archive) Load(_ context.Context, entry *history.Entry) (history.Data, error) {
	return a.values[entry.Revision], nil
}

func (a *archive) Read(context.Context) (*config.Source, history.Data, error) {
	return config.Of(a.configMaps[archived.Name], time.Time{}), history.Data{Text: a.data[archived.Name]}, nil
}

func (a *archive) Overwrite(_ context.Context, version uint64, data history.Data) error {
	return a.write("overwrite", func() error {
		if a.configMaps[archived.Name].ResourceVersion != strconv.FormatUint(version, 10) {
			return apierrors.NewConflict(corev1.Resource("configmaps"), archived.Name, nil)
		}
		a.onOverwrite(data)
		a.replace(archived.Name, data.Text)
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
