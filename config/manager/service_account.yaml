apiVersion: v1
kind: ServiceAccount
metadata:
  name: upkeep-manager
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: upkeep-system
rules:
# The lease and the digest key. RBAC cannot limit create to a name.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [upkeep]
  verbs: [get, update]
- apiGroups: [""]
  resources: [secrets]
  verbs: [create, get]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [upkeep-digest-key]
  verbs: [list, watch]
# A freeze on the manager's own namespace stands for all.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get]
# Leader election reports through the core API.
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: upkeep-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: upkeep-system}
subjects:
- {kind: ServiceAccount, name: upkeep-manager, namespace: upkeep-system}
