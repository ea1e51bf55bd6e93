// Package pruneset is the controller of PruneSet.
package pruneset

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/cluster"
	"upkeep.dev/upkeep/controllers/internal/cluster/state"
	"upkeep.dev/upkeep/controllers/internal/engine"
	"upkeep.dev/upkeep/controllers/internal/model/kinds"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/report"
)

// +kubebuilder:rbac:groups=upkeep.dev,resources=prunesets,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=upkeep.dev,resources=prunesets/status,verbs=patch

const (
	kind = "PruneSet"
	// settleDelay lets the changes of one apply arrive before the next plan.
	settleDelay      = 250 * time.Millisecond
	reconcileTimeout = 5 * time.Minute
)

// Options describe the installation.
type Options struct {
	cluster.Shared
	// Namespaces are those in which the manager acts. Empty is the whole cluster.
	Namespaces []string
	// SystemNamespace is the manager's own.
	SystemNamespace string
	// JudgeConfig returns the judge for a namespace. It is nil in a preview, where rollouts are taken to succeed.
	JudgeConfig func(ctx context.Context, namespace string) ConfigJudge
}

type reconciler struct {
	Options
	retries workqueue.TypedRateLimiter[outcome.Ref]
	// memos holds a memo for each PruneSet.
	memos sync.Map
}

// memo is what one pass leaves for the next. Losing it is safe.
type memo struct {
	// readLive means that status rests on live reads, which the watches may not have caught up with.
	readLive bool
	refused  failures
	// unused is the last backup, if none of its objects is known to have been deleted.
	unused     *backup
	checkpoint sent
	// After a failure, nothing is tried until retryAt, unless the PruneSet moves on from resourceVersion.
	retryAt         time.Time
	resourceVersion string
}

// sent is the last checkpoint that the API server took or refused.
type sent struct {
	value string
	at    time.Time
}

// Setup adds the controllers for PruneSets and their backups to a manager.
func Setup(mgr manager.Manager, options Options) error {
	r := &reconciler{Options: options, retries: cluster.NewBackoff()}
	err := cluster.NewController(mgr, "pruneset").
		WatchesRawSource(r.Watch(cluster.Itself, kinds.PruneSets)).
		WatchesRawSource(r.WatchAfter(settleDelay, r.setsBeside)).
		Complete(r)
	if err != nil {
		return fmt.Errorf("setting up PruneSets: %w", err)
	}
	return setupExpiry(mgr, options.Shared)
}

// setsBeside names the PruneSets in the namespace of a change, and in those that the changed object refers to. Any
// object there may be selected, or use one that is, and planning from the watches costs no request.
func (r *reconciler) setsBeside(change state.Change) (names []outcome.Ref) {
	namespaces := []string{change.Namespace}
	switch changed := cmp.Or(change.New, change.Old); {
	case changed == nil:
	case change.Resource == kinds.Namespaces:
		namespaces = []string{r.Reach(changed.Ref.Name)}
	case changed.Policy != nil && (change.Resource == kinds.PruneSets || changed.Namespace == "") && !change.SpecChanged():
		return nil // No plan rests on the status of a PruneSet, or of a cluster policy.
	case changed.Policy == nil:
		namespaces = slices.Concat(namespaces, changed.User.Reaches(), cmp.Or(change.Old, changed).User.Reaches())
		namespaces = slices.DeleteFunc(namespaces, func(namespace string) bool { return namespace == metav1.NamespaceAll })
	}
	for _, namespace := range namespaces {
		for _, set := range r.State.List(kinds.PruneSets, namespace) {
			names = append(names, set.Name())
		}
	}
	return names
}

// Reconcile plans one PruneSet, deletes a batch if any is due, and reports.
func (r *reconciler) Reconcile(ctx context.Context, name outcome.Ref) (reconcile.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, reconcileTimeout)
	defer cancel()
	set := r.watchedSet(name)
	if set == nil {
		r.memos.Delete(name)
		r.retries.Forget(name)
		report.Forget(name)
		return reconcile.Result{}, nil
	}
	stored, _ := r.memos.Load(name)
	last, _ := stored.(memo)
	if wait := last.retryAt.Sub(r.Clock.Now()); wait > 0 && set.ResourceVersion == last.resourceVersion {
		return reconcile.Result{RequeueAfter: wait}, nil
	}

	p := &pass{reconciler: r, name: name, set: set, last: last, failures: failures{}, backup: last.unused, checkpoint: last.checkpoint}
	deleted, err := p.run(ctx)
	next := memo{readLive: p.readLive, refused: p.failures, unused: p.backup, checkpoint: p.checkpoint, resourceVersion: p.set.ResourceVersion}
	wait := engine.RescanInterval
	if due := p.plan.Next; deleted {
		wait, next.unused = 0, nil
	} else if !due.IsZero() {
		wait = min(wait, due.Sub(r.Clock.Now()))
	}
	if err != nil || p.unfinished() {
		wait = min(wait, r.retries.When(name))
		next.retryAt = r.Clock.Now().Add(wait)
	} else {
		r.retries.Forget(name)
	}
	r.memos.Store(name, next)
	if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: max(wait, time.Nanosecond)}, nil
}

// watchedSet returns nil for a PruneSet that is gone or going.
func (r *reconciler) watchedSet(name outcome.Ref) *v1alpha1.PruneSet {
	stored := r.State.Get(kinds.PruneSets, name.Namespace, name.Name)
	if stored == nil || !stored.DeletedAt.IsZero() {
		return nil
	}
	set, _ := stored.Policy.Object.(*v1alpha1.PruneSet)
	return set
}
