package main

import (
	"context"
	"fmt"

	"upkeep.dev/upkeep/test/internal/cluster"
)

// benchRollout counts Upkeep's requests where pods really roll, so that following a rollout to its end is included.
func benchRollout(ctx context.Context, _ options) error {
	const apps = 5
	return withRig(ctx, cluster.Options{}, func(r *rig) error {
		if err := r.loadSources(ctx, apps); err != nil {
			return err
		}
		if err := r.create(ctx, apps, app); err != nil {
			return err
		}
		if _, err := r.user.Kubectl(ctx, "", "wait", "deployments", "--all", "-A", "--for=condition=Available", "--timeout=3m"); err != nil {
			return err
		}
		if err := r.client.Create(ctx, reloadPolicy()); err != nil {
			return err
		}
		ours, err := r.startUpkeep(ctx)
		if err != nil {
			return err
		}
		requests := 0
		for i := range apps {
			spent, err := r.costOf(ctx, ours, func() error {
				_, err := r.react(ctx, meta("app", i))
				return err
			})
			if err != nil {
				return fmt.Errorf("change %d: %w", i, err)
			}
			requests += spent.requests
		}
		results := newTable("A Deployment of one pod, which rolls")
		results.set(upkeep, "Requests per change, until Ready", "%.1f", float64(requests)/apps)
		results.print()
		return nil
	})
}
