// Package reloadpolicy is the controller of ReloadPolicy and ClusterReloadPolicy.
package reloadpolicy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/cluster"
	"upkeep.dev/upkeep/controllers/internal/cluster/podhooks"
	"upkeep.dev/upkeep/controllers/internal/cluster/state"
	"upkeep.dev/upkeep/controllers/internal/engine"
	"upkeep.dev/upkeep/controllers/internal/model/hook"
	"upkeep.dev/upkeep/controllers/internal/model/kinds"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/plan/reload"
	"upkeep.dev/upkeep/controllers/internal/report"
	"upkeep.dev/upkeep/controllers/internal/report/summary"
	"upkeep.dev/upkeep/controllers/internal/stakater"
)

// +kubebuilder:rbac:groups=upkeep.dev,resources=reloadpolicies;clusterreloadpolicies,verbs=get;list;watch
// +kubebuilder:rbac:groups=upkeep.dev,resources=reloadpolicies/status;clusterreloadpolicies/status,verbs=patch

const keyRetry = 5 * time.Second

// Options are what the controller is given besides its manager.
type Options struct {
	cluster.Shared
	// Reloader is nil unless Reloader's annotations are honoured.
	Reloader *stakater.Options
}

type reconciler struct {
	cluster.Shared
	engine    *engine.Engine[reload.Memo]
	histories *histories
	pinner    pinner
}

// Setup adds the controller to a manager.
func Setup(mgr manager.Manager, options Options) error {
	e, workloadsAndSources := cluster.NewEngine[reload.Memo](options.Shared, copyingWriter{options.Writer, options.Shared})
	r := &reconciler{Shared: options.Shared, engine: e}
	r.histories = &histories{Shared: options.Shared, engine: e}
	r.pinner = pinner{options.State, &reach{Shared: options.Shared, replan: r.replan}, &copies{Shared: options.Shared, replan: r.replan}}
	err := cluster.NewController(mgr, "reloadpolicy").
		WatchesRawSource(r.Watch(cluster.Itself, kinds.ReloadKinds...)).
		WatchesRawSource(r.Watch(r.rivals, kinds.ReloadKinds...)).
		WatchesRawSource(workloadsAndSources).
		Complete(r)
	if err != nil {
		return fmt.Errorf("setting up ReloadPolicies: %w", err)
	}
	return errors.Join(setupDigestKey(mgr, options.Shared), setupAnnotated(mgr, options), r.histories.setup(mgr),
		r.pinner.reach.setup(mgr), r.pinner.copies.setup(mgr))
}

// replan has the workloads of a namespace planned again.
func (r *reconciler) replan(namespace string) {
	for _, policy := range r.engine.Notice(engine.Change{Namespace: namespace}) {
		r.engine.Queue.AddAfter(policy, 0)
	}
}

// rivals names the policies that may gain or lose a workload when another comes, goes or is edited.
func (r *reconciler) rivals(change state.Change) (names []outcome.Ref) {
	if change.SpecChanged() {
		for _, p := range r.State.Policies(kinds.ReloadKinds, change.Namespace) {
			names = append(names, p.Ref)
		}
	}
	return names
}

// Reconcile brings one policy's workloads and status up to date.
func (r *reconciler) Reconcile(ctx context.Context, name outcome.Ref) (reconcile.Result, error) {
	all := policiesReaching(r.State, name.Namespace)
	at := slices.IndexFunc(all, func(p *reloadPolicy) bool { return p.Ref == name })
	if at < 0 {
		r.engine.Forget(name)
		report.Forget(name)
		return reconcile.Result{}, nil
	}
	key, err := r.DigestKey.Get(ctx)
	if err != nil {
		return r.withoutKey(ctx, all[at], err)
	}
	forbidden, err := r.forbidden(ctx, all[at])
	if err != nil {
		return reconcile.Result{}, err
	}
	if forbidden.Reason != "" {
		r.engine.Queue.AddAfter(name, podhooks.RecheckRights)
	}
	planner := reload.Planner{Key: key, Catalog: r.State, Kubelets: r.State, Histories: r.histories, Pinner: r.pinner, Forbidden: forbidden}
	planned := all[at].forEngine(r.Shared, all, planner)
	planned.OnFailures = r.histories.noticeFailures
	if keepsHistory(all[at].Policy) {
		planned.SigningKey = r.DigestKey.Signer(ctx).PublicKey()
	}
	return reconcile.Result{}, r.engine.Run(ctx, planned)
}

// forbidden has a reason if a policy is to reload in place, and the manager may not.
func (r *reconciler) forbidden(ctx context.Context, p *reloadPolicy) (outcome.Outcome, error) {
	call, invalid := hook.Compile(p.Reload.Reload)
	if p.Reload.Strategy != v1alpha1.StrategyInPlace || invalid != nil || p.Reload.DryRun || p.Reload.Suspend {
		return outcome.Outcome{}, nil //nolint:nilerr // The engine reports a spec that is wrong.
	}
	missing, err := r.PodHooks.Missing(ctx, p.Ref.Namespace, call)
	if len(missing) == 0 {
		return outcome.Outcome{}, err
	}
	var rights []string
	for _, right := range missing {
		rights = append(rights, right.String())
	}
	return outcome.Stalled.Becausef(v1alpha1.ReasonForbidden, "nothing is reloaded in place, since the manager may not %s; "+
		"install it with the overlay config/in-place, or the Helm value rbac.inPlace=true", strings.Join(rights, " or ")), nil
}

// withoutKey reports why nothing can be done, and leaves the engine out of it.
func (r *reconciler) withoutKey(ctx context.Context, p *reloadPolicy, cause error) (reconcile.Result, error) {
	status, problem := p.Status.DeepCopy(), outcome.Stalled.Because(v1alpha1.ReasonKeyUnavailable, cause.Error())
	status.LastHandledRequest = p.GetAnnotations()[v1alpha1.RequestedAtAnnotation]
	summary.Conclude(&status.PolicyStatus, p.GetGeneration(), problem, r.Clock.Now())
	if err := r.Reporter.WriteStatus(ctx, report.Policy(p.Ref.Kind, p), p.Status, status); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: keyRetry}, nil
}
