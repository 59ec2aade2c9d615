{{- define "salver.binding" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if .in }}RoleBinding{{ else }}ClusterRoleBinding{{ end }}
metadata:
  name: {{ .role }}
  {{- with .in }}
  namespace: {{ quote . }}
  {{- end }}
  labels: { {{- include "salver.partOf" . -}} }
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind | default "ClusterRole" }}, name: {{ .role }}}
subjects: [{kind: ServiceAccount, name: {{ .account | default .role }}, namespace: {{ quote .home }}}]
{{- end }}

{{- $home := .Release.Namespace }}
{{- $accounts := list "salver-operator" }}
{{- include "salver.binding" (dict "home" $home "role" "salver-operator") }}
{{- include "salver.binding" (dict "home" $home "role" "salver-operator" "kind" "Role" "in" $home) }}

{{- range include "salver.namespaces" . | fromJsonArray | default (list "") }}
{{- include "salver.binding" (dict "home" $home "role" "salver-operator-services" "account" "salver-operator" "in" .) }}
{{- if $.Values.gateway.enabled }}{{ include "salver.binding" (dict "home" $home "role" "salver-gateway" "in" .) }}{{ end }}
{{- end }}
{{- if .Values.gateway.enabled }}
{{- $accounts = append $accounts "salver-gateway" }}
{{- include "salver.binding" (dict "home" $home "role" "salver-gateway-reviews" "account" "salver-gateway") }}
{{- include "salver.binding" (dict "home" $home "role" "salver-gateway-settings" "account" "salver-gateway" "kind" "Role" "in" $home) }}
{{- end }}

{{- if not .Values.namespaces }}
{{- $accounts = append $accounts "salver-node-agent" }}
{{- include "salver.binding" (dict "home" $home "role" "salver-operator-caches" "account" "salver-operator") }}
{{- include "salver.binding" (dict "home" $home "role" "salver-node-agent") }}
{{- end }}

{{- range $accounts }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ . }}
  namespace: {{ quote $home }}
  labels: { {{- include "salver.partOf" . -}} }
{{- end }}
