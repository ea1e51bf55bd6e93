package volumepatch

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/mirror"
	"upkeep.dev/upkeep/controllers/internal/outcome"
	"upkeep.dev/upkeep/controllers/internal/volume"
	"upkeep.dev/upkeep/controllers/internal/workload"
)

// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions,resourceNames=volumepatches.upkeep.dev,verbs=get

const (
	plural = "volumepatches"
	// discoveryLag is how long a CRD's deletion is given to show in discovery.
	discoveryLag = 2 * time.Second
	// recheckDeletion is how often a revert that is held up looks whether it is still wanted.
	recheckDeletion = 10 * time.Second
)

func finalized(patch *v1alpha1.VolumePatch) bool {
	return controllerutil.ContainsFinalizer(patch, v1alpha1.RevertFinalizer)
}

// finalize takes a deleted patch off its workloads, then lets it go.
func (r *reconciler) finalize(ctx context.Context, name outcome.Ref, patch *v1alpha1.VolumePatch) (reconcile.Result, error) {
	if !finalized(patch) {
		r.engine.Forget(name)
		return reconcile.Result{}, nil
	}
	switch swept, wait, err := r.swept(ctx, patch); {
	case err != nil || wait > 0:
		return reconcile.Result{RequeueAfter: wait}, err
	case swept:
		return reconcile.Result{}, r.setFinalizer(ctx, patch, false)
	}

	policy := r.policy(patch)
	policy.Controls, policy.Targets = v1alpha1.Controls{}, nil
	policy.Done = outcome.Reconciling.Because(v1alpha1.ReasonRolling, "taking the volumes off")
	unseen := r.unseenKind()
	if unseen != nil {
		policy.Problem = new(outcome.Stalled.Becausef(v1alpha1.ReasonForbidden, "workloads that may have the volumes cannot be read: %v", unseen))
	}
	result, err := r.engine.Reconcile(ctx, name, policy)
	if err != nil || unseen != nil || !r.engine.Empty(name) {
		if result.RequeueAfter == 0 || result.RequeueAfter > recheckDeletion {
			result.RequeueAfter = recheckDeletion
		}
		return result, err
	}
	// The last word is the API server's, not the inventory's.
	caughtUp, err := r.Inventory.CaughtUp(ctx, patch.Namespace)
	if err != nil {
		return reconcile.Result{}, err
	}
	remains := func(w *workload.Workload) bool { return !w.Deleting && volume.Recorded(w, patch.Name) }
	if !caughtUp || slices.ContainsFunc(r.Inventory.Workloads(patch.Namespace), remains) {
		return reconcile.Result{RequeueAfter: 100 * time.Millisecond}, nil
	}
	return reconcile.Result{}, r.setFinalizer(ctx, patch, false)
}

func (r *reconciler) unseenKind() error {
	for _, kind := range r.Inventory.Kinds {
		if err := r.Inventory.KindErr(kind.Resource); err != nil && !mirror.Absent(err) {
			return err
		}
	}
	return nil
}

// swept reports whether the patch goes only because its namespace or its CRD does.
// Nobody then asked for the volumes to come off. A wait means that it is too early to tell.
func (r *reconciler) swept(ctx context.Context, patch *v1alpha1.VolumePatch) (swept bool, wait time.Duration, err error) {
	swept, err = r.going(ctx, corev1.SchemeGroupVersion.WithKind("Namespace"), patch.Namespace)
	if swept || err != nil && !apierrors.IsForbidden(err) {
		return swept, 0, err
	}
	crd := schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}
	if swept, err = r.going(ctx, crd, plural+"."+v1alpha1.GroupVersion.Group); !apierrors.IsForbidden(err) {
		return swept, 0, err
	}

	// A manager that has only Roles may not read CRDs, but discovery stops offering create for one that is going.
	if wait = time.Until(patch.DeletionTimestamp.Add(discoveryLag)); wait > 0 {
		return false, min(wait, discoveryLag), nil
	}
	served, err := r.discovery.ServerResourcesForGroupVersion(v1alpha1.GroupVersion.String())
	if err != nil {
		return false, 0, fmt.Errorf("discovering %s: %w", plural, err)
	}
	return !slices.ContainsFunc(served.APIResources, func(resource metav1.APIResource) bool {
		return resource.Name == plural && slices.Contains(resource.Verbs, "create")
	}), 0, nil
}

func (r *reconciler) going(ctx context.Context, kind schema.GroupVersionKind, name string) (bool, error) {
	object := &metav1.PartialObjectMetadata{}
	object.SetGroupVersionKind(kind)
	if err := r.Client.Get(ctx, client.ObjectKey{Name: name}, object); client.IgnoreNotFound(err) != nil {
		return false, fmt.Errorf("reading %s %s: %w", kind.Kind, name, err)
	}
	return object.UID == "" || object.DeletionTimestamp != nil, nil
}

func (r *reconciler) setFinalizer(ctx context.Context, patch *v1alpha1.VolumePatch, present bool) error {
	before := &metav1.PartialObjectMetadata{TypeMeta: patch.TypeMeta, ObjectMeta: patch.ObjectMeta}
	after := before.DeepCopy()
	if present {
		controllerutil.AddFinalizer(after, v1alpha1.RevertFinalizer)
	} else {
		controllerutil.RemoveFinalizer(after, v1alpha1.RevertFinalizer)
	}
	err := r.Client.Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	// After a conflict, the watch brings the newer patch.
	if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		return fmt.Errorf("writing the finalizer: %w", err)
	}
	return nil
}
