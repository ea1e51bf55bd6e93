# Needs Upkeep to be installed with injection.
apiVersion: upkeep.dev/v1alpha1
kind: ReloadPolicy
metadata:
  name: shop
spec:
  targets:
  - {kind: Deployment, selector: {}}
  strategy: Pinned
  rollout:
    bake: 10s
    maxRestarts: 1
