{{- if .Values.gateway.enabled }}
{{- $args := list "gateway" (print "--namespace=" .Release.Namespace) }}
{{- with include "salver.namespaces" . | fromJsonArray }}{{ $args = append $args (print "--namespaces=" (join "," .)) }}{{ end }}
{{- $ports := list (list "public" 8080) (list "internal" 8081) (list "peer" 8082) (list "metrics" 9090) }}
{{- /* A new pod is in the Services that lead to the gateway before an old one goes, and that one then drains. */}}
{{- $spec := dict "minReadySeconds" 2 "strategy" (dict "rollingUpdate" (dict "maxUnavailable" 0 "maxSurge" "100%")) }}
{{- $pod := dict "terminationGracePeriodSeconds" 1030 }}
{{ include "salver.workload" (dict "root" . "part" "gateway" "args" $args "ports" $ports "spec" $spec "pod" $pod) }}
{{- $service := dict "root" . "part" "gateway" "portName" "http" "port" 80 }}
---
{{ include "salver.service" (merge (dict "name" "salver-gateway" "target" "public" "type" .Values.gateway.serviceType) $service) }}
---
{{ include "salver.service" (merge (dict "name" "salver-gateway-internal" "target" "internal") $service) }}
{{- end }}
