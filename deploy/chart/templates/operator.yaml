{{- $args := list "operator" (print "--namespace=" .Release.Namespace) (print "--image=" (include "salver.image" .)) }}
{{- $args = append $args "--metrics-listen=0.0.0.0:8080" }}
{{- if .Values.gateway.enabled }}{{ $args = append $args "--gateway" }}{{ end }}
{{- with include "salver.namespaces" . | fromJsonArray }}{{ $args = append $args (print "--namespaces=" (join "," .)) }}{{ end }}
{{- $args = concat $args .Values.operator.args }}
{{- $ports := list (list "webhook" 9443) (list "metrics" 8080) }}
{{ include "salver.workload" (dict "root" . "part" "operator" "args" $args "ports" $ports) }}
---
{{ include "salver.service" (dict "root" . "name" "salver-webhook" "part" "operator" "portName" "webhook" "port" 443 "target" "webhook") }}
