# The dashboard, in a ConfigMap with the label that Grafana's sidecar looks for.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: upkeep-system
configMapGenerator:
- name: upkeep-dashboard
  files: [upkeep.json]
  options:
    disableNameSuffixHash: true
    labels: {app.kubernetes.io/name: upkeep, grafana_dashboard: "1"}
