{{- if and .Values.metrics.enabled .Values.metrics.secure .Values.metrics.serviceMonitor.enabled (not .Values.namespaces) }}
{{- $name := print (include "upkeep.name" .) "-scraper" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "upkeep.labels" . | nindent 4 }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "upkeep.labels" . | nindent 4 }}
  annotations: {kubernetes.io/service-account.name: {{ $name }}}
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "upkeep.labels" . | nindent 4 }}
rules:
{{ include "upkeep.rules" (list . "upkeep-metrics-reader") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "upkeep.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
- {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
