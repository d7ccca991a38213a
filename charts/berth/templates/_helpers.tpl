{{/* Short enough to leave room for a suffix within 63 characters. */}}
{{- define "berth.name" -}}
{{- ternary .Release.Name (printf "%s-berth" .Release.Name) (contains "berth" .Release.Name) | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{- define "berth.image" -}}
{{- $repository := required "set image.repository to an image that you built from the Dockerfile" .Values.image.repository -}}
{{- if .Values.image.digest -}}
{{- printf "%s@%s" $repository .Values.image.digest -}}
{{- else -}}
{{- printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) -}}
{{- end -}}
{{- end }}

{{/* Selectors cannot change in an upgrade, so commonLabels stay out of them. */}}
{{- define "berth.selector" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "berth.schedulerSelector" -}}
{{ include "berth.selector" . }}
app.kubernetes.io/component: scheduler
{{- end }}

{{- define "berth.labels" -}}
{{ include "berth.selector" . }}
{{- with omit .Values.commonLabels "app.kubernetes.io/name" "app.kubernetes.io/instance" "app.kubernetes.io/component" }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "berth.schedulerLabels" -}}
{{ include "berth.labels" . }}
app.kubernetes.io/component: scheduler
{{- end }}

{{- define "berth.priorityClass" -}}
{{- .Values.priorityClassName | default (include "berth.name" .) | quote -}}
{{- end }}

{{- define "berth.account" -}}
{{- .Values.serviceAccount.existing | default (include "berth.name" .) | quote -}}
{{- end }}

{{- define "berth.federationAccount" -}}
{{- .Values.federation.serviceAccount.existing | default (printf "%s-federation" (include "berth.name" .)) | quote -}}
{{- end }}

{{- define "berth.config" -}}
{{- $config := deepCopy .Values.config -}}
{{- $profiles := list -}}
{{- range $config.profiles | default (list dict) -}}
{{- $profiles = append $profiles (merge . (dict "schedulerName" $.Values.schedulerName)) -}}
{{- end -}}
{{- $election := $config.leaderElection | default dict -}}
{{- if and (eq (toString $election.leaderElect) "false") (gt (int .Values.replicaCount) 1) -}}
{{- fail "config.leaderElection.leaderElect is false, so replicaCount must be 1" -}}
{{- end -}}
{{- $lease := dict "resourceName" (include "berth.name" .) "resourceNamespace" .Release.Namespace -}}
{{- $own := dict "apiVersion" "kubescheduler.config.k8s.io/v1" "kind" "KubeSchedulerConfiguration" "profiles" $profiles "leaderElection" $lease -}}
{{- toYaml (mergeOverwrite $config $own) -}}
{{- end }}

{{/* Empty if there are to be no placeholders, as when Berth replaces kube-scheduler. */}}
{{- define "berth.placeholderNamespace" -}}
{{- $names := list -}}
{{- range (include "berth.config" . | fromYaml).profiles -}}
{{- $names = append $names .schedulerName -}}
{{- end -}}
{{- if and .Values.scheduler.enabled .Values.placeholders.enabled (not (has "default-scheduler" $names)) -}}
{{- .Values.placeholders.namespace | default (printf "%s-placeholders" (first $names | replace "." "-" | trunc 50)) -}}
{{- end -}}
{{- end }}

{{/* Rules for all that a decision reads, with the given verbs. */}}
{{- define "berth.readRules" -}}
- apiGroups: [""]
  resources:
    - namespaces
    - nodes
    - persistentvolumeclaims
    - persistentvolumes
    - pods
    - replicationcontrollers
    - services
  verbs: {{ . }}
- apiGroups: [apps]
  resources: [replicasets, statefulsets]
  verbs: {{ . }}
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: {{ . }}
- apiGroups: [storage.k8s.io]
  resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
  verbs: {{ . }}
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses, devicetaintrules, resourceclaims, resourceslices]
  verbs: {{ . }}
- apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io]
  resources: [podgroups]
  verbs: {{ . }}
- apiGroups: [scheduling.k8s.io]
  resources: [priorityclasses]
  verbs: {{ . }}
- apiGroups: [snapshot.storage.k8s.io]
  resources: [volumesnapshotcontents, volumesnapshots]
  verbs: {{ . }}
- apiGroups: [longhorn.io]
  resources: [replicas]
  verbs: {{ . }}
{{- end }}

{{/* Rules for all that the command line reads. It takes a list of the root and the verbs. */}}
{{- define "berth.cliRules" -}}
{{- $verbs := last . -}}
{{ include "berth.readRules" $verbs }}
# The templates that rollouts start from, and the pods that a new node gets.
- apiGroups: [apps]
  resources: [daemonsets, deployments]
  verbs: {{ $verbs }}
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: {{ $verbs }}
# The resources of the operators that Berth knows.
- apiGroups: [elasticsearch.k8s.elastic.co]
  resources: [elasticsearches]
  verbs: {{ $verbs }}
- apiGroups: [kafka.strimzi.io]
  resources: [kafkanodepools, kafkas]
  verbs: {{ $verbs }}
- apiGroups: [postgresql.cnpg.io]
  resources: [clusters]
  verbs: {{ $verbs }}
# What admission would add to new pods, and which it would refuse.
- apiGroups: [""]
  resources: [limitranges, resourcequotas]
  verbs: {{ $verbs }}
- apiGroups: [node.k8s.io]
  resources: [runtimeclasses]
  verbs: {{ $verbs }}
- apiGroups: [resource.k8s.io]
  resources: [resourceclaimtemplates]
  verbs: {{ $verbs }}
{{- range $rule := (first .).Values.plugins.rules }}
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
