# These rights let the manager send any request to, and run any command in, every pod. See docs/security.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: upkeep-in-place
rules:
- apiGroups: [""]
  resources: [pods/proxy]
  verbs: [get, create, update]
- apiGroups: [""]
  resources: [pods/exec]
  verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: upkeep-in-place
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: upkeep-in-place}
subjects:
- {kind: ServiceAccount, name: upkeep-manager, namespace: upkeep-system}
