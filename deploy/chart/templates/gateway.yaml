{{- if .Values.gateway.enabled }}
{{- $args := list "gateway" (print "--namespace=" .Release.Namespace) "--pass-listen=[::]:8083" }}
{{- with include "salver.namespaces" . | fromJsonArray }}{{ $args = append $args (print "--namespaces=" (join "," .)) }}{{ end }}
{{- $ports := list (list "public" 8080) (list "internal" 8081) (list "peer" 8082) (list "pass" 8083) (list "metrics" 9090) }}
{{- $expose := .Values.gateway.expose | default dict }}
{{- $secrets := $expose.tlsSecrets | default (list "salver-gateway-tls") }}
{{- if $expose.enabled }}
{{- $ports = append $ports (list "tls" 8443) }}
{{- $args = append $args "--require-auth" }}
{{- range $secrets }}{{ $args = append $args (print "--tls-secret=" .) }}{{ end }}
{{- end }}
{{- /* A new pod is in the Services that lead to the gateway before an old one goes, and that one then drains. */}}
{{- $spec := dict "minReadySeconds" 2 "strategy" (dict "rollingUpdate" (dict "maxUnavailable" 0 "maxSurge" "100%")) }}
{{- $pod := dict "terminationGracePeriodSeconds" 1030 }}
{{ include "salver.workload" (dict "root" . "part" "gateway" "args" $args "ports" $ports "spec" $spec "pod" $pod) }}
{{- $service := dict "root" . "part" "gateway" "portName" "http" "port" 80 }}
---
{{ include "salver.service" (merge (dict "name" "salver-gateway" "target" "public" "type" .Values.gateway.serviceType) $service) }}
---
{{ include "salver.service" (merge (dict "name" "salver-gateway-internal" "target" "internal") $service) }}
---
{{ include "salver.service" (merge (dict "name" "salver-gateway-pass" "target" "pass") $service) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: salver-gateway-pass
  namespace: {{ quote .Release.Namespace }}
  labels: { {{- include "salver.partOf" . -}} }
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: salver-gateway-pass}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}]
{{- if $expose.enabled }}
{{- $external := dict "name" "salver-gateway-external" "type" "LoadBalancer" "portName" "https" "port" 443 "target" "tls" }}
{{- $external = include "salver.service" (merge $external $service) | fromYaml }}
{{- $_ := set $external.spec "externalTrafficPolicy" "Local" }}
{{- with $expose.annotations }}{{ $_ := set $external.metadata "annotations" . }}{{ end }}
---
{{ toJson $external }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: salver-gateway-certificates
  namespace: {{ quote .Release.Namespace }}
  labels: { {{- include "salver.partOf" . -}}, app.kubernetes.io/version: {{ quote .Chart.AppVersion }} }
rules: [{apiGroups: [""], resources: [secrets], resourceNames: {{ toJson $secrets }}, verbs: [list, watch]}]
{{- $home := .Release.Namespace }}
{{- include "salver.binding" (dict "home" $home "role" "salver-gateway-certificates" "account" "salver-gateway" "kind" "Role" "in" $home) }}
{{- end }}
{{- else }}
{{- range (lookup "networking.k8s.io/v1" "NetworkPolicy" "" "").items }}
{{- if dig "metadata" "labels" "salver.dev/auth" "" . }}
{{- fail (printf "a service in the namespace %s requires authentication, which needs the gateway" .metadata.namespace) }}
{{- end }}
{{- end }}
{{- end }}
