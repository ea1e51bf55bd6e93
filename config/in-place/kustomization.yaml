# config/default, with the rights to call the hooks of ReloadPolicies that have strategy: InPlace.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
- pairs: {app.kubernetes.io/name: upkeep}
resources:
- ../default
- rbac.yaml
