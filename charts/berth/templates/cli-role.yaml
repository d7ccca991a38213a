{{- if .Values.cliRole.enabled -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "berth.name" . }}-cli
  labels: {{- include "berth.labels" . | nindent 4 }}
rules:
  {{- include "berth.readRules" "[list]" | nindent 2 }}
  # The templates that rollouts start from, and the pods that a new node gets.
  - apiGroups: [apps]
    resources: [daemonsets, deployments]
    verbs: [list]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list]
  # The resources of the operators that Berth knows.
  - apiGroups: [elasticsearch.k8s.elastic.co]
    resources: [elasticsearches]
    verbs: [list]
  - apiGroups: [kafka.strimzi.io]
    resources: [kafkanodepools, kafkas]
    verbs: [list]
  - apiGroups: [postgresql.cnpg.io]
    resources: [clusters]
    verbs: [list]
  # What admission would add to new pods, and which it would refuse.
  - apiGroups: [""]
    resources: [limitranges, resourcequotas]
    verbs: [list]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaimtemplates]
    verbs: [list]
  {{- range $rule := .Values.plugins.rules }}
  {{- $reads := list }}
  {{- range list "get" "list" "watch" }}
  {{- if or (has . $rule.verbs) (has "*" $rule.verbs) }}
  {{- $reads = append $reads . }}
  {{- end }}
  {{- end }}
  {{- if $reads }}
  - {{ merge (dict "verbs" $reads) $rule | toJson }}
  {{- end }}
  {{- end }}
{{- end }}
