{{- if .Values.networkPolicy.enabled -}}
{{- $policy := .Values.networkPolicy -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "berth.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "berth.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "berth.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - port: 10259
      {{- with $policy.ingressFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
  # Without rules of yours it allows all, as a namespace that denies by default would cut Berth off.
  egress: {{- $policy.egress | default (list dict) | toYaml | nindent 4 }}
{{- end }}
