{{- if .Values.namespaceOptIn.enabled -}}
{{- if not .Values.scheduler.enabled -}}
{{- fail "namespaceOptIn would give pods to a scheduler that scheduler.enabled switches off" -}}
{{- end -}}
{{- $name := printf "%s-opt-in" (include "berth.name" .) -}}
{{- $label := "berth.scheduler/scheduler-name" -}}
{{- $version := .Values.namespaceOptIn.apiVersion -}}
{{- range list "v1" "v1beta1" "v1alpha1" -}}
{{- if and (not $version) ($.Capabilities.APIVersions.Has (printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .)) -}}
{{- $version = . -}}
{{- end -}}
{{- end -}}
{{- $version = required "namespaceOptIn needs MutatingAdmissionPolicy, which is off by default before Kubernetes 1.36. For `helm template`, set namespaceOptIn.apiVersion" $version -}}
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "berth.labels" . | nindent 4 }}
spec:
  # A pod that the policy cannot handle goes to kube-scheduler, and is not refused.
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    namespaceSelector:
      matchExpressions:
        - key: {{ $label }}
          operator: In
          values:
            {{- range (include "berth.config" . | fromYaml).profiles }}
            - {{ quote .schedulerName }}
            {{- end }}
        # Berth cannot place what it needs in order to run.
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ list .Release.Namespace "kube-system" | uniq | toJson }}
    objectSelector:
      matchExpressions:
        - {key: {{ $label }}, operator: NotIn, values: [default-scheduler]}
        # The pods of another release.
        - {key: app.kubernetes.io/name, operator: NotIn, values: [berth]}
  matchConditions:
    - name: names-no-other-scheduler
      expression: object.spec.schedulerName == "default-scheduler"
    - name: names-no-node
      expression: "!has(object.spec.nodeName)"
    - name: is-not-of-a-daemon-set
      expression: >-
        !has(object.metadata.ownerReferences) ||
        !object.metadata.ownerReferences.exists(owner, owner.kind == "DaemonSet")
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [JSONPatch{op: "replace", path: "/spec/schedulerName",
          value: namespaceObject.metadata.labels[{{ quote $label }}]}]
---
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "berth.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
{{- end }}
