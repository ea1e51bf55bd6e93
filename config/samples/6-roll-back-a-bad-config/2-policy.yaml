apiVersion: upkeep.dev/v1alpha1
kind: ReloadPolicy
metadata:
  name: shop
spec:
  targets:
  - {kind: Deployment, selector: {}}
  rollout:
    bake: 10s
    maxRestarts: 1
    onFailure: Rollback
