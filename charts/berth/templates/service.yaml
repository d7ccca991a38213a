{{- if .Values.scheduler.enabled -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "berth.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "berth.schedulerLabels" . | nindent 4 }}
spec:
  # Headless: each replica's metrics are its own.
  clusterIP: None
  selector: {{- include "berth.schedulerSelector" . | nindent 4 }}
  ports:
    - name: http
      port: 10259
      targetPort: http
{{- end }}
