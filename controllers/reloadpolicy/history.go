package reloadpolicy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/cluster"
	"upkeep.dev/upkeep/controllers/internal/cluster/state"
	"upkeep.dev/upkeep/controllers/internal/cluster/store"
	"upkeep.dev/upkeep/controllers/internal/engine"
	"upkeep.dev/upkeep/controllers/internal/historian"
	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/history"
	"upkeep.dev/upkeep/controllers/internal/model/kinds"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/policy"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
	"upkeep.dev/upkeep/controllers/internal/plan/reload"
	"upkeep.dev/upkeep/controllers/internal/report"
)

const (
	historyTimeout = time.Minute
	// historyRetry is for a quota or a right, which sends no event when it comes.
	historyRetry = 10 * time.Second
)

// histories is the controller of the sources whose history is kept. It is apart from that of the policies, so that no
// restart waits for it.
type histories struct {
	cluster.Shared
	engine *engine.Engine[reload.Memo]
	key    *store.DigestKey
	// troubles has, by source, why its last write failed.
	troubles sync.Map
}

func (h *histories) setup(mgr manager.Manager) error {
	return cluster.NewController(mgr, "history").
		WatchesRawSource(h.Watch(h.concerned)).
		// A leader that takes over hears no change of what is there already.
		WatchesRawSource(h.Watch(h.concerned, kinds.Secrets)).
		WatchesRawSource(h.Watch(h.concerned, kinds.ReloadKinds...)).
		Complete(h)
}

func sourceRef(namespace string, source refs.Object) outcome.Ref {
	return outcome.Ref{Kind: string(source.Kind), Namespace: namespace, Name: source.Name}
}

// History implements reload.Histories.
func (h *histories) History(namespace string, source refs.Object) (history.Log, string) {
	stored, _ := h.troubles.Load(sourceRef(namespace, source))
	trouble, _ := stored.(string)
	return h.State.History(namespace, source), trouble
}

// keepsHistory takes nil, and a policy of any kind.
func keepsHistory(p *policy.Policy) bool {
	return p != nil && p.Reload != nil && reload.HistoryOf(p.Reload).Limit > 0
}

// concerned names the sources whose history a change may bear on.
func (h *histories) concerned(change state.Change) (names []outcome.Ref) {
	changed, namespace := cmp.Or(change.New, change.Old, &state.Object{}), change.Namespace
	if changed.History != nil {
		return []outcome.Ref{sourceRef(namespace, changed.History.Source())}
	}
	if change.Resource == kinds.Namespaces {
		namespace = changed.Ref.Name
	}
	before := change.Old.WorkloadPolicy()
	if change.Resource == kinds.Pods ||
		!keepsHistory(before) && !slices.ContainsFunc(h.State.Policies(kinds.ReloadKinds, namespace), keepsHistory) {
		return nil
	}
	var sources []refs.Object
	switch isPolicy := slices.Contains(kinds.ReloadKinds, change.Resource); {
	case changed.Source != nil:
		sources = []refs.Object{changed.Source.Object}
	case changed.Workload != nil:
		sources = append(reload.SourcesOn(changed.Workload), reload.SourcesOn(cmp.Or(change.Old, changed).AsWorkload())...)
	case isPolicy && !change.SpecChanged():
		if was, is := before.Status.Failures, changed.WorkloadPolicy().Status.Failures; !equality.Semantic.DeepEqual(was, is) {
			for _, failed := range slices.Concat(was, is) {
				names = append(names, sourceRef(failed.Workload.Namespace, reload.SourceOf(failed.Input)))
			}
		}
	case isPolicy || change.Resource == kinds.Namespaces || changed.UID == "":
		return h.allIn(namespace)
	}
	for _, source := range sources {
		if source.Kind == refs.ConfigMap || source.Kind == refs.Secret {
			names = append(names, sourceRef(namespace, source))
		}
	}
	return names
}

// allIn names the sources of a namespace, or with "" of all, and those that are gone but have a history.
func (h *histories) allIn(namespace string) (names []outcome.Ref) {
	for _, o := range slices.Concat(h.State.List(kinds.ConfigMaps, namespace), h.State.List(kinds.Secrets, namespace)) {
		if o.History != nil {
			names = append(names, sourceRef(o.Namespace, o.History.Source()))
		} else {
			names = append(names, o.Name())
		}
	}
	return names
}

// Reconcile brings one source's history up to date, and rolls the source back if a policy asks for that.
func (h *histories) Reconcile(ctx context.Context, name outcome.Ref) (reconcile.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, historyTimeout)
	defer cancel()
	if readable, _ := h.State.Readable(name.Namespace); !readable {
		return reconcile.Result{RequeueAfter: time.Second}, nil // A view that lacks a policy would drop its history.
	}
	key, err := h.key.Get(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	source := refs.Object{Kind: refs.Kind(name.Kind), Name: name.Name}
	keepers, policies, paused := h.keepers(name.Namespace, key)
	brief, asking := historian.BriefOn(name.Namespace, source, keepers, h.State.WatchedPods, h.Clock.Now())
	if brief.Limit == 0 && paused {
		return reconcile.Result{}, nil
	}
	keeper := &historian.Historian{
		Store: store.History{Core: h.Core, Namespace: name.Namespace, Source: source, Manager: v1alpha1.FieldManager, Written: h.written},
		Key:   key, Clock: h.Clock,
		Confirm: func(ctx context.Context) (bool, error) {
			return h.Unedited(ctx, policies[asking].Ref.Kind, policies[asking])
		},
		OnRollback: func(failed, good *history.Entry) { h.announce(ctx, policies[asking], name, failed, good) },
	}
	if keeper.Due(brief, h.State.History(name.Namespace, source)) {
		err = keeper.Run(ctx, brief)
	}
	if apierrors.IsConflict(err) {
		return reconcile.Result{RequeueAfter: time.Second}, nil
	}
	switch h.noteTrouble(ctx, name, brief.Source, err); {
	case err != nil:
		return reconcile.Result{RequeueAfter: historyRetry}, nil // Status tells of it.
	case brief.Limit > 0:
		return reconcile.Result{RequeueAfter: engine.RescanInterval}, nil
	}
	return reconcile.Result{}, nil
}

// keepers returns the policies that keep history in a namespace, in two forms. paused means that another would, but is
// suspended, a dry run or invalid: what history there is then stays as it is.
func (h *histories) keepers(namespace string, key reload.DigestKey) (keepers []historian.Policy, policies []*reloadPolicy, paused bool) {
	all := policiesReaching(h.State, namespace)
	rivals, workloads := contenders(all, nil), h.State.Workloads(namespace)
	for _, p := range all {
		if reload.HistoryOf(p.Reload).Limit == 0 {
			continue
		}
		rules, err := reload.Compile(p.Ref.Kind, p, p.Reload)
		if err != nil || p.Invalid != nil || p.Reload.Suspend || p.Reload.DryRun {
			paused = true
			continue
		}
		keeper := historian.Policy{Planner: &reload.Planner{Rules: rules, Key: key, Catalog: h.State}, Failures: p.Status.Failures}
		for _, w := range workloads {
			if !w.Deleting && reload.Governor(w, rivals, h.State.NamespaceLabels) == &p.contender {
				keeper.Workloads = append(keeper.Workloads, w)
			}
		}
		keepers, policies = append(keepers, keeper), append(policies, p)
	}
	return keepers, policies, paused
}

// written lets the planners see an intent to roll back before they can see its result.
func (h *histories) written(secret *corev1.Secret) {
	secret.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Secret"))
	h.State.Update(kinds.Secrets, secret)
}

// noteTrouble has the workloads of a source planned again, if what their status says of its history has changed.
func (h *histories) noteTrouble(ctx context.Context, name outcome.Ref, src *config.Source, err error) {
	if err == nil {
		if _, had := h.troubles.LoadAndDelete(name); !had {
			return
		}
	} else if before, _ := h.troubles.Swap(name, err.Error()); before != err.Error() {
		log.FromContext(ctx).Error(err, "Cannot keep the history of a source; trying again")
	}
	if src != nil {
		for _, ref := range h.engine.Notice(engine.Change{Namespace: name.Namespace, Sources: []*config.Source{src}}) {
			h.engine.Queue.AddAfter(ref, 0)
		}
	}
}

func (h *histories) announce(ctx context.Context, p *reloadPolicy, name outcome.Ref, failed, good *history.Entry) {
	actor := report.Policy(p.Ref.Kind, p)
	source := &corev1.ObjectReference{APIVersion: "v1", Kind: name.Kind, Namespace: name.Namespace, Name: name.Name}
	note := fmt.Sprintf("rolled %s back to revision %d, since pods failed on revision %d; see kubectl upkeep -n %s history %s",
		name.From(actor.Namespace), good.Revision, failed.Revision, name.Namespace, strings.ToLower(name.String()))
	log.FromContext(ctx).Info(v1alpha1.ReasonRolledBack, "note", note)
	report.Count(actor, v1alpha1.ReasonRolledBack)
	h.Reporter.Event(actor, source, true, v1alpha1.ReasonRolledBack, note)
	h.Reporter.Echo(source, actor, true, v1alpha1.ReasonRolledBack, note)
}
