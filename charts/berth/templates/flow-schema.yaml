{{- if .Values.flowSchema.enabled -}}
{{- $name := include "berth.name" . -}}
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ $name }}-leader-election
  labels: {{- include "berth.labels" . | nindent 4 }}
spec:
  # As Kubernetes' own workload-leader-election, which covers only accounts in kube-system.
  matchingPrecedence: 200
  priorityLevelConfiguration:
    name: leader-election
  distinguisherMethod:
    type: ByUser
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: {{ include "berth.account" . }}, namespace: {{ .Release.Namespace | quote }}}
        {{- if .Values.federation.enabled }}
        - kind: ServiceAccount
          serviceAccount: {name: {{ include "berth.federationAccount" . }}, namespace: {{ .Release.Namespace | quote }}}
        {{- end }}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: [create, get, update]
          namespaces: [{{ .Release.Namespace | quote }}]
{{- end }}
