apiVersion: upkeep.dev/v1alpha1
kind: ReloadPolicy
metadata:
  name: shop
spec:
  targets:
  - {kind: Deployment, selector: {}}
  rollout:
    canary: 1 # One workload tries a change before any other gets it.
    bake: 10s
    maxRestarts: 1
    onFailure: Rollback
