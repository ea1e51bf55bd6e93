// Package volumepatch is the controller of VolumePatch.
package volumepatch

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/cluster"
	"upkeep.dev/upkeep/controllers/internal/engine"
	"upkeep.dev/upkeep/controllers/internal/model/kinds"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
	"upkeep.dev/upkeep/controllers/internal/plan/volume"
	"upkeep.dev/upkeep/controllers/internal/report"
)

// +kubebuilder:rbac:groups=upkeep.dev,resources=volumepatches,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=upkeep.dev,resources=volumepatches/status,verbs=patch

const kind = "VolumePatch"

type reconciler struct {
	cluster.Shared
	engine *engine.Engine[volume.Memo]
}

// Setup adds the controller to a manager.
func Setup(mgr manager.Manager, shared cluster.Shared) error {
	e, workloadsAndSources := cluster.NewEngine[volume.Memo](shared, shared.Writer)
	return cluster.NewController(mgr, "volumepatch").
		WatchesRawSource(shared.Watch(cluster.Itself, kinds.VolumePatches)).
		WatchesRawSource(workloadsAndSources).
		Complete(&reconciler{Shared: shared, engine: e})
}

// Reconcile brings one patch's workloads and status up to date.
func (r *reconciler) Reconcile(ctx context.Context, name outcome.Ref) (reconcile.Result, error) {
	stored := r.State.Get(kinds.VolumePatches, name.Namespace, name.Name)
	if stored == nil {
		r.engine.Forget(name)
		report.Forget(name)
		return reconcile.Result{}, nil
	}
	patch, _ := stored.Policy.Object.(*v1alpha1.VolumePatch)
	if patch.DeletionTimestamp != nil {
		return r.finalize(ctx, name, patch)
	}
	if !patch.Spec.DryRun && !finalized(patch) {
		// Nothing is added until it is sure to come off again. The watch brings the patch back.
		return reconcile.Result{}, r.setFinalizer(ctx, patch, true)
	}
	policy, status := forEngine(r.Shared, patch)
	if invalid := stored.Policy.Invalid; invalid != nil {
		status.Problem = new(outcome.Stalled.Because(v1alpha1.ReasonInvalidSpec, invalid.Error()))
		policy.Plan = func(rollout.View, *volume.Memo) rollout.Step {
			return rollout.Step{Outcome: outcome.Held.Because(v1alpha1.ReasonInvalidSpec, "it is left as it is until the patch is corrected")}
		}
	}
	r.engine.Run(ctx, policy)
	return reconcile.Result{}, r.engine.Report(ctx, policy, status)
}

func forEngine(shared cluster.Shared, patch *v1alpha1.VolumePatch) (*engine.Policy[volume.Memo], engine.Status) {
	object, planner := report.Policy(kind, patch), volume.NewPlanner(patch, shared.State.WorkloadKinds, shared.State)
	status := shared.StatusOf(kind, patch, &patch.Status)
	status.Targets, status.Done = planner.Targets, outcome.Done.Because(v1alpha1.ReasonApplied, "all targets have the volumes")
	return &engine.Policy[volume.Memo]{
		Ref:     outcome.Ref{Group: v1alpha1.GroupVersion.Group, Kind: kind, Namespace: patch.Namespace, Name: patch.Name},
		Version: fmt.Sprint(patch.UID, "/", patch.Generation), // Deleting it is a new generation too.
		Request: patch.Annotations[v1alpha1.RequestedAtAnnotation], HandledRequest: patch.Status.LastHandledRequest,
		Controls: patch.Spec.Controls, Limits: planner.Limits,
		Covers: planner.Covers, Watches: planner.Watches, Plan: planner.Plan, Current: shared.IsCurrent(kind, patch),
		OnEvent: func(w *workload.Workload, event rollout.Event) {
			switch event.Reason {
			case v1alpha1.ReasonPatched, v1alpha1.ReasonUnpatched, v1alpha1.ReasonRolledBack:
				report.Patches.Inc(object)
			}
			shared.Reporter.Event(object, w.Reference(), event.Warning, event.Reason, event.About(w))
		},
	}, status
}

// Preview says what the controller would do about a patch, before the API server's own checks.
func Preview(ctx context.Context, shared cluster.Shared, patch *v1alpha1.VolumePatch) (engine.Forecast, error) {
	policy, status := forEngine(shared, patch)
	return engine.Preview(ctx, shared.State, policy, status, map[workload.Key]volume.Memo{}, shared.Clock.Now())
}
