{{- if or .Values.scheduler.enabled .Values.audit.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "berth.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "berth.schedulerLabels" . | nindent 4 }}
data:
  config.yaml: |
    {{- include "berth.config" . | nindent 4 }}
{{- end }}
