package reloadpolicy

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"upkeep.dev/upkeep/controllers/internal/cluster"
	"upkeep.dev/upkeep/controllers/internal/cluster/state"
	"upkeep.dev/upkeep/controllers/internal/cluster/store"
	"upkeep.dev/upkeep/controllers/internal/model/kinds"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
)

// setupDigestKey adds the controller that puts the digest key back when its Secret is deleted.
func setupDigestKey(mgr manager.Manager, shared cluster.Shared) error {
	key := shared.DigestKey
	deleted := func(change state.Change) []outcome.Ref {
		if change.Old != nil && change.New == nil && change.Namespace == key.Namespace && change.Old.Ref.Name == store.DigestKeySecret {
			return cluster.Itself(change)
		}
		return nil
	}
	return cluster.NewController(mgr, "digestkey").
		WatchesRawSource(shared.Watch(deleted, kinds.Secrets)).
		Complete(reconcile.TypedFunc[outcome.Ref](func(ctx context.Context, _ outcome.Ref) (reconcile.Result, error) {
			return reconcile.Result{}, key.PutBack(ctx)
		}))
}
