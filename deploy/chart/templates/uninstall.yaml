{{- /* Once the release has gone, this removes what would wait for the operator: finalizers, and the CRDs' conversion. */}}
{{- define "salver.hook" -}}
name: salver-uninstall
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-weight: {{ quote . }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {{ quote .Release.Namespace }}
  {{- include "salver.hook" 0 | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "salver.hook" 0 | nindent 2 }}
rules:
  - {apiGroups: [serving.kserve.io], resources: ["*"], verbs: [get, list, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [services], verbs: [get, list, patch]}
  - {apiGroups: [apps], resources: [deployments, daemonsets], verbs: [get, list, patch, delete]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, delete]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [salver-webhook-certificate], verbs: [delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [salver-operator], verbs: [delete]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [salver.serving.kserve.io]
    verbs: [delete]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [llminferenceservices.serving.kserve.io, llminferenceserviceconfigs.serving.kserve.io]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "salver.hook" 1 | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: salver-uninstall}
subjects: [{kind: ServiceAccount, name: salver-uninstall, namespace: {{ quote .Release.Namespace }}}]
---
apiVersion: batch/v1
kind: Job
metadata:
  namespace: {{ quote .Release.Namespace }}
  {{- include "salver.hook" 2 | nindent 2 }}
spec:
  backoffLimit: 3
  template:
    spec:
      serviceAccountName: salver-uninstall
      restartPolicy: Never
      {{- include "salver.pod" . | nindent 6 }}
      containers:
        - name: uninstall
          {{- include "salver.container" . | nindent 10 }}
          args: [uninstall, --after-helm, {{ print "--namespace=" .Release.Namespace | quote }}]
