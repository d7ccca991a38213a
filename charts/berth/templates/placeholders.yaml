{{- if include "berth.placeholderNamespace" . -}}
{{- $name := include "berth.name" . -}}
{{- $namespace := include "berth.placeholderNamespace" . | quote -}}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $namespace }}
  labels:
    {{- include "berth.schedulerLabels" . | nindent 4 }}
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-placeholders
  namespace: {{ $namespace }}
  labels: {{- include "berth.schedulerLabels" . | nindent 4 }}
rules:
  # The ClusterRole already allows deleting pods and writing their status.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, patch]
  # A Job owns the placeholders, so that they go if Berth dies.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-placeholders
  namespace: {{ $namespace }}
  labels: {{- include "berth.schedulerLabels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}-placeholders
subjects:
  - kind: ServiceAccount
    name: {{ include "berth.account" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
