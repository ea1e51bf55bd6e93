# config/default, with the webhook that gives workloads their volumes as they are written.
# To add the webhook to another overlay, list config/injection/component among its components.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../default
components:
- component
labels:
- pairs: {app.kubernetes.io/name: upkeep}
