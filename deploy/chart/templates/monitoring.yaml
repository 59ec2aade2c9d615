{{- if .Values.monitoring.prometheus }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: salver
  namespace: {{ quote .Release.Namespace }}
  labels: {{ toJson .Values.monitoring.labels }}
spec:
  selector:
    matchExpressions: [{key: app.kubernetes.io/name, operator: In, values: [salver-operator, salver-gateway]}]
  # The gateway's label `namespace` is that of the service.
  podMetricsEndpoints: [{port: metrics, honorLabels: true}]
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: salver
  namespace: {{ quote .Release.Namespace }}
  labels: {{ toJson .Values.monitoring.labels }}
spec: {{ .Files.Get "files/alerts.yaml" | fromYaml | toJson }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: salver-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels: {{ merge (dict "grafana_dashboard" "1") .Values.monitoring.labels | toJson }}
data:
  salver.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
