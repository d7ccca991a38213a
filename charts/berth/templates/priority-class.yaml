{{- if not .Values.priorityClassName -}}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "berth.priorityClass" . }}
  labels: {{- include "berth.labels" . | nindent 4 }}
description: Keeps Berth from being preempted by the pods that it places.
# The highest that a class other than Kubernetes' own two may have.
value: 1000000000
# Any pod may name a class, so this one must not let a tenant evict the others.
preemptionPolicy: Never
{{- end }}
