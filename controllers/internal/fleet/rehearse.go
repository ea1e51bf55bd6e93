package fleet

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"upkeep.dev/upkeep/controllers/internal/inventory"
	"upkeep.dev/upkeep/controllers/internal/rollout"
	"upkeep.dev/upkeep/controllers/internal/workload"
)

// Rehearse makes the checks that only the API server can, for a write that asks for them.
func Rehearse(ctx context.Context, inv *inventory.Inventory, w *workload.Workload, write *rollout.Write) error {
	return rehearse(ctx, inv.Rehearse, w, write)
}

// precheck is Rehearse for a write that is about to be made. The cheaper dry run may pass it, since the write
// itself goes through admission. Only the exact one may refuse it.
func precheck(ctx context.Context, inv *inventory.Inventory, w *workload.Workload, write *rollout.Write) error {
	err := rehearse(ctx, inv.RehearseUntracked, w, write)
	if err != nil && !apierrors.IsConflict(err) && !apierrors.IsTooManyRequests(err) {
		return Rehearse(ctx, inv, w, write)
	}
	return err
}

type dryRunner func(context.Context, *workload.Workload, *workload.Edit) (*inventory.Rehearsal, error)

func rehearse(ctx context.Context, try dryRunner, w *workload.Workload, write *rollout.Write) error {
	if write.Verify == nil {
		return nil
	}
	rehearsal, err := try(ctx, w, &write.Edit)
	if err != nil {
		return fmt.Errorf("dry run: %w", err)
	}
	if rehearsal.PodSecurity != "" {
		return fmt.Errorf("%w: its pods %s; use another kind of volume, or change the namespace's level", errRefused, rehearsal.PodSecurity)
	}
	if err := write.Verify(rehearsal.Workload); err != nil {
		return fmt.Errorf("%w: %w", errRefused, err)
	}
	return nil
}
