{{- /*
Before the release goes, the first Job wakes the sleeping models, while the webhooks can still give them their files.
Afterwards the second removes what would wait for the operator: finalizers, and the CRDs' conversion.
*/}}
{{- define "salver.hook" -}}
annotations:
  helm.sh/hook: {{ .when | default "pre-delete,post-delete" | quote }}
  helm.sh/hook-weight: {{ quote .weight }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
name: salver-uninstall{{ with .when }}-{{ . }}{{ end }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {{ quote .Release.Namespace }}
  {{- include "salver.hook" (dict "weight" 0) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "salver.hook" (dict "weight" 0) | nindent 2 }}
rules:
  - {apiGroups: [serving.kserve.io, salver.dev], resources: ["*"], verbs: [get, list, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [services], verbs: [get, list, patch]}
  - {apiGroups: [apps], resources: [deployments, daemonsets], verbs: [get, list, patch, delete]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [get, list, patch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, delete]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, delete]}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [salver-webhook-certificate, salver-gateway-tls, salver-gateway-authority]
    verbs: [delete]
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [salver-operator], verbs: [get, create, patch, delete]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterrolebindings], resourceNames: [salver-operator], verbs: [get]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [inferenceservice.salver.dev, salver.serving.kserve.io]
    verbs: [delete]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [llminferenceservices.serving.kserve.io, llminferenceserviceconfigs.serving.kserve.io]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "salver.hook" (dict "weight" 1) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: salver-uninstall}
subjects: [{kind: ServiceAccount, name: salver-uninstall, namespace: {{ quote .Release.Namespace }}}]
{{- range $when, $flag := dict "pre-delete" "--before-helm" "post-delete" "--after-helm" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  namespace: {{ quote $.Release.Namespace }}
  {{- include "salver.hook" (dict "weight" 2 "when" $when) | nindent 2 }}
spec:
  backoffLimit: {{ if eq $when "pre-delete" }}0{{ else }}3{{ end }}
  template:
    metadata: {labels: {sidecar.istio.io/inject: "false"}}
    spec:
      serviceAccountName: salver-uninstall
      restartPolicy: Never
      {{- include "salver.pod" $ | nindent 6 }}
      containers:
        - name: uninstall
          {{- include "salver.container" $ | nindent 10 }}
          # Helm itself waits for five minutes.
          args: [uninstall, {{ $flag }}, {{ if $.Values.forceUninstall }}--force, {{ end }}--timeout=240, {{ print "--namespace=" $.Release.Namespace | quote }}]
{{- end }}
