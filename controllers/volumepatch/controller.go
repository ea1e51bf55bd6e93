// Package volumepatch is the controller of VolumePatch.
package volumepatch

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/fleet"
	"upkeep.dev/upkeep/controllers/internal/inventory"
	"upkeep.dev/upkeep/controllers/internal/outcome"
	"upkeep.dev/upkeep/controllers/internal/report"
	"upkeep.dev/upkeep/controllers/internal/rollout"
	"upkeep.dev/upkeep/controllers/internal/volume"
	"upkeep.dev/upkeep/controllers/internal/workload"
)

// +kubebuilder:rbac:groups=upkeep.dev,resources=volumepatches,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=upkeep.dev,resources=volumepatches/status,verbs=patch

const kind = "VolumePatch"

type reconciler struct {
	fleet.Shared
	cache     client.Reader
	discovery discovery.DiscoveryInterface
	engine    *fleet.Engine[volume.Memo]
}

// Setup adds the controller to a manager.
func Setup(mgr manager.Manager, shared fleet.Shared) error {
	discoverer, err := discovery.NewDiscoveryClientForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return fmt.Errorf("creating a discovery client: %w", err)
	}
	r := &reconciler{Shared: shared, cache: mgr.GetCache(), discovery: discoverer, engine: fleet.New[volume.Memo](shared)}
	return r.engine.Register(mgr, "volumepatch", r, map[string]client.Object{kind: newStored()})
}

// newStored is a VolumePatch as it is watched. The schema of core/v1 Volumes admits quantities
// and numbers that cannot be decoded, and one such patch would stop a typed watch for all.
func newStored() *unstructured.Unstructured {
	stored := &unstructured.Unstructured{}
	stored.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
	return stored
}

// Reconcile brings one patch's workloads and status up to date.
func (r *reconciler) Reconcile(ctx context.Context, name outcome.Ref) (reconcile.Result, error) {
	key, stored := client.ObjectKey{Namespace: name.Namespace, Name: name.Name}, newStored()
	if err := r.cache.Get(ctx, key, stored); apierrors.IsNotFound(err) {
		r.engine.Forget(name)
		report.Forget(kind, key)
		return reconcile.Result{}, nil
	} else if err != nil {
		return reconcile.Result{}, fmt.Errorf("reading the patch: %w", err)
	}
	patch, invalid := decode(stored)
	if patch.DeletionTimestamp != nil {
		return r.finalize(ctx, name, patch)
	}
	if !patch.Spec.DryRun && !finalized(patch) {
		// Nothing is added until it is sure to come off again. The watch brings the patch back.
		return reconcile.Result{}, r.setFinalizer(ctx, patch, true)
	}
	policy := r.policy(patch)
	if invalid != nil {
		policy.Problem = new(outcome.Stalled.Because(v1alpha1.ReasonInvalidSpec, invalid.Error()))
		policy.Plan = func(rollout.View, *volume.Memo) rollout.Step {
			return rollout.Step{Outcome: outcome.Held.Because(v1alpha1.ReasonInvalidSpec, "it is left as it is until the patch is corrected")}
		}
	}
	return r.engine.Reconcile(ctx, name, policy)
}

// decode returns all of a patch but for volumes that cannot be decoded, which the error names.
func decode(stored *unstructured.Unstructured) (*v1alpha1.VolumePatch, error) {
	volumes, _, _ := unstructured.NestedSlice(stored.Object, "spec", "volumes")
	unstructured.RemoveNestedField(stored.Object, "spec", "volumes")
	patch := &v1alpha1.VolumePatch{}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, patch); err != nil {
		return patch, fmt.Errorf("spec: %w", err)
	}
	patch.Spec.Volumes = make([]corev1.Volume, len(volumes))
	for i, each := range volumes {
		// Through JSON, since the converter would silently cut a number down to int32.
		encoded, _ := json.Marshal(each)
		if err := json.Unmarshal(encoded, &patch.Spec.Volumes[i]); err != nil {
			return patch, fmt.Errorf("spec.volumes[%d]: %w", i, err)
		}
	}
	return patch, nil
}

// policy has a patch confirmed before each round of writes. Its watch can lag behind the workloads',
// and a workload that was given an outdated spec would have to roll again.
func (r *reconciler) policy(patch *v1alpha1.VolumePatch) *fleet.Policy[volume.Memo] {
	policy := fleetPolicy(patch, r.Inventory, r.Reporter)
	policy.Current = func(ctx context.Context) (bool, error) {
		live := &metav1.PartialObjectMetadata{TypeMeta: patch.TypeMeta}
		err := r.Client.Get(ctx, client.ObjectKeyFromObject(patch), live)
		return live.UID == patch.UID && live.Generation == patch.Generation, client.IgnoreNotFound(err)
	}
	return policy
}

func fleetPolicy(patch *v1alpha1.VolumePatch, inv *inventory.Inventory, reporter *report.Reporter) *fleet.Policy[volume.Memo] {
	object, planner := report.Policy(kind, patch), volume.NewPlanner(patch, inv.Kinds, inv)
	return &fleet.Policy[volume.Memo]{
		Object: object, Generation: patch.Generation, Controls: patch.Spec.Controls, Limits: planner.Limits,
		Covers: planner.Covers, Watches: planner.Watches, Plan: planner.Plan,
		Announce: func(w *workload.Workload, event rollout.Event) {
			switch event.Reason {
			case v1alpha1.ReasonPatched, v1alpha1.ReasonUnpatched, v1alpha1.ReasonRolledBack:
				report.Patches.Inc(object)
			}
			reporter.Event(object, w.Reference(), event.Warning, event.Reason, event.About(w))
		},
		Reporting: &fleet.Reporting{
			Status: &patch.Status, Request: patch.Annotations[v1alpha1.RequestedAtAnnotation], Targets: planner.Targets,
			Done: outcome.Done.Because(v1alpha1.ReasonApplied, "all targets have the volumes"),
		},
	}
}
