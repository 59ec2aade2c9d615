{{- $args := list "operator" (print "--namespace=" .Release.Namespace) (print "--image=" (include "salver.image" .)) }}
{{- $webhook := int .Values.operator.ports.webhook }}
{{- $metrics := int .Values.operator.ports.metrics }}
{{- $args = append $args (print "--metrics-listen=[::]:" $metrics) }}
{{- if ne $webhook 9443 }}{{ $args = append $args (print "--webhook-listen=[::]:" $webhook) }}{{ end }}
{{- if .Values.gateway.enabled }}{{ $args = append $args "--gateway" }}{{ end }}
{{- with include "salver.namespaces" . | fromJsonArray }}{{ $args = append $args (print "--namespaces=" (join "," .)) }}{{ end }}
{{- $expose := .Values.gateway.expose | default dict }}
{{- if and .Values.gateway.enabled $expose.enabled (not $expose.tlsSecrets) }}
{{- $args = append $args "--certify-gateway" }}
{{- range $expose.hosts }}{{ $args = append $args (print "--gateway-host=" .) }}{{ end }}
{{- end }}
{{- $args = concat $args .Values.operator.args }}
{{- $ports := list (list "webhook" $webhook) (list "metrics" $metrics) }}
{{- $workload := dict "root" . "part" "operator" "args" $args "ports" $ports }}
{{- if .Values.operator.hostNetwork }}
{{- $_ := set $workload "pod" (dict "hostNetwork" true "dnsPolicy" "ClusterFirstWithHostNet") }}
{{- /* A new pod may need the ports of an old one's node. */}}
{{- $_ := set $workload "spec" (dict "strategy" (dict "rollingUpdate" (dict "maxUnavailable" 1 "maxSurge" 0))) }}
{{- end }}
{{ include "salver.workload" $workload }}
---
{{ include "salver.service" (dict "root" . "name" "salver-webhook" "part" "operator" "portName" "webhook" "port" 443 "target" "webhook") }}
