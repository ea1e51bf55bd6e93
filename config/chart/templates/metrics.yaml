{{- if .Values.metrics.enabled }}
{{- $name := include "upkeep.name" . }}
{{- $labels := include "upkeep.labels" . | fromYaml }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-metrics
  namespace: {{ quote .Release.Namespace }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  selector: {{- include "upkeep.selectorLabels" . | nindent 4 }}
  ports:
  - {name: metrics, port: 8443, targetPort: metrics}

{{- if .Values.metrics.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge (dict) .Values.metrics.serviceMonitor.labels $labels | toYaml | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "upkeep.selectorLabels" . | nindent 6 }}
  endpoints:
  - port: metrics
    {{- if .Values.metrics.secure }}
    scheme: https
    {{- if .Values.namespaces }}
    {{- /* A release for some namespaces makes no cluster-wide role, so Prometheus has to use its own token. */}}
    bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
    {{- else }}
    authorization:
      credentials: {name: {{ $name }}-scraper, key: token}
    {{- end }}
    tlsConfig: {{- toYaml .Values.metrics.serviceMonitor.tlsConfig | nindent 6 }}
    {{- end }}
{{- end }}

{{- if .Values.metrics.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge (dict) .Values.metrics.dashboard.labels $labels | toYaml | nindent 4 }}
data:
  upkeep.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}

{{- if .Values.metrics.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge (dict) .Values.metrics.alerts.labels $labels | toYaml | nindent 4 }}
spec: {{- (.Files.Get "files/alerts.yaml" | fromYaml).spec | toYaml | nindent 2 }}
{{- end }}
{{- end }}
