{{- define "salver.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "salver.partOf" -}}
app.kubernetes.io/part-of: salver
{{- end }}

{{- /* A JSON list, which is empty for an install that serves every namespace. */}}
{{- define "salver.namespaces" -}}
{{ if .Values.namespaces }}{{ append .Values.namespaces .Release.Namespace | uniq | sortAlpha | toJson }}{{ else }}[]{{ end }}
{{- end }}

{{- /* What every pod has. It meets the restricted Pod Security level. */}}
{{- define "salver.pod" -}}
securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
{{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
{{- with get $.Values $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "salver.container" -}}
image: {{ include "salver.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy | quote }}
securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{- /* A Deployment with its disruption budget. Takes root, part, args, ports, and more fields for spec and pod. */}}
{{- define "salver.workload" -}}
{{- $name := printf "salver-%s" .part }}
{{- $values := get .root.Values .part }}
{{- $labels := dict "app.kubernetes.io/name" $name | toJson }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: {{ $name }}
    {{ include "salver.partOf" . }}
spec:
  replicas: {{ $values.replicas }}
  {{- with .spec }}{{ toYaml . | nindent 2 }}{{ end }}
  selector: {matchLabels: {{ $labels }}}
  template:
    metadata: {labels: {app.kubernetes.io/name: {{ $name }}, sidecar.istio.io/inject: "false"}}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "salver.pod" .root | nindent 6 }}
      {{- with .pod }}{{ toYaml . | nindent 6 }}{{ end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {{ $labels }}}
      containers:
        - name: {{ .part }}
          {{- include "salver.container" .root | nindent 10 }}
          args: {{ toJson .args }}
          ports:
            {{- range .ports }}
            - {name: {{ first . }}, containerPort: {{ last . }}}
            {{- end }}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 2, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 20, timeoutSeconds: 5}
          resources: {{ toJson $values.resources }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels: { {{- include "salver.partOf" . -}} }
spec:
  maxUnavailable: 1
  selector: {matchLabels: {{ $labels }}}
{{- end }}

{{- /* Takes root, name, part, type, and the name, number and target of the port. */}}
{{- define "salver.service" -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ .name }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels: { {{- include "salver.partOf" . -}} }
spec:
  {{- if ne (.type | default "ClusterIP") "ClusterIP" }}
  type: {{ .type | quote }}
  {{- end }}
  selector: {app.kubernetes.io/name: salver-{{ .part }}}
  ports: [{name: {{ .portName }}, port: {{ .port }}, targetPort: {{ .target }}}]
{{- end }}
