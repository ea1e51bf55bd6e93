# The identity that Prometheus scrapes with, which may only read metrics. OpenShift's user-workload monitoring, and any
# Prometheus that denies file access, skip a ServiceMonitor that names a token file.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: upkeep-scraper
---
apiVersion: v1
kind: Secret
metadata:
  name: upkeep-scraper
  annotations: {kubernetes.io/service-account.name: upkeep-scraper}
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: upkeep-scraper
rules:
- {nonResourceURLs: [/metrics], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: upkeep-scraper
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: upkeep-scraper}
subjects:
- {kind: ServiceAccount, name: upkeep-scraper}
