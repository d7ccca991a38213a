{{- if .Values.cliRole.enabled -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "berth.name" . }}-cli
  labels: {{- include "berth.labels" . | nindent 4 }}
rules:
  {{- include "berth.cliRules" (list . "[list]") | nindent 2 }}
{{- end }}
