{{- range list "inferenceservice" "llminferenceservice" }}
{{- if lookup "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "" (printf "%s.serving.kserve.io" .) }}
{{- fail "KServe is installed on this cluster; see what would change with `salver diff`, then run `salver takeover`" }}
{{- end }}
{{- end }}

{{- /* The CRDs, roles and webhook configurations come from the binary's own types; see files/README.md. */}}
{{- $namespace := .Release.Namespace }}
{{- $served := include "salver.namespaces" . | fromJsonArray }}
{{- range .Files.Lines "files/generated.jsonl" }}
{{- $object := fromJson . }}
{{- if eq $object.kind "CustomResourceDefinition" }}
{{- /* Deleting a CRD deletes every service. */}}
{{- $_ := set $object.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{- with $object.spec.conversion }}{{ $_ := set .webhook.clientConfig.service "namespace" $namespace }}{{ end }}
{{- else if eq $object.kind "Role" }}
{{- $_ := set $object.metadata "namespace" $namespace }}
{{- end }}
{{- $live := dict }}
{{- if $object.webhooks }}
{{- range list "salver.serving.kserve.io" $object.metadata.name }}
{{- $live = lookup $object.apiVersion $object.kind "" . | default $live }}
{{- end }}
{{- end }}
{{- range $webhook := $object.webhooks }}
{{- $_ := set .clientConfig.service "namespace" $namespace }}
{{- /*
The operator that runs now must admit pods until it is replaced. The configuration may be new, and so lack its CA, and an
operator of format version 1 serves only the path that its install set.
*/}}
{{- $bare := splitList "." .name | first | print "/" }}
{{- range $live.webhooks }}
{{- if eq .name $webhook.name }}
{{- with .clientConfig.caBundle }}{{ $_ := set $webhook.clientConfig "caBundle" . }}{{ end }}
{{- if eq (dig "clientConfig" "service" "path" "" .) $bare }}{{ $_ := set $webhook.clientConfig.service "path" $bare }}{{ end }}
{{- end }}
{{- end }}
{{- if $served }}
{{- $term := dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" $served }}
{{- $_ := set . "namespaceSelector" (dict "matchExpressions" (list $term)) }}
{{- end }}
{{- end }}
---
{{ toJson $object }}
{{- end }}
