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
	policy := forEngine(r.Shared, patch)
	policy.Invalid = stored.Policy.Invalid
	return reconcile.Result{}, r.engine.Run(ctx, policy)
}

func forEngine(shared cluster.Shared, patch *v1alpha1.VolumePatch) *engine.Policy[volume.Memo] {
	p := cluster.ForEngine[volume.Memo](shared, kind, patch, &patch.Status)
	planner := volume.NewPlanner(patch, shared.State.WorkloadKinds, shared.State)
	p.Version = fmt.Sprint(patch.UID, "/", patch.Generation) // Deleting it is a new generation too.
	p.Controls, p.Overall = patch.Spec.Controls, outcome.Done.Because(v1alpha1.ReasonApplied, "all targets have the volumes")
	p.Targets, p.Limits, p.Covers, p.Watches, p.Plan = planner.Targets, planner.Limits, planner.Covers, planner.Watches, planner.Plan
	p.Halted = planner.Halted
	return p
}

// Preview says what the controller would do about a patch, before the API server's own checks.
func Preview(ctx context.Context, shared cluster.Shared, patch *v1alpha1.VolumePatch) (engine.Forecast, error) {
	return engine.Preview(ctx, shared.State, forEngine(shared, patch), map[workload.Key]volume.Memo{}, shared.Clock.Now())
}
