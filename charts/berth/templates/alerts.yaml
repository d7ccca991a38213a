{{- if and .Values.alerts.enabled (or .Values.scheduler.enabled .Values.audit.enabled) -}}
{{- $ours := printf "{job=%q,namespace=%q}" (include "berth.name" .) .Release.Namespace -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "berth.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "berth.labels" . | fromYaml) .Values.alerts.labels | toYaml | nindent 4 }}
spec:
  groups:
    {{- if .Values.scheduler.enabled }}
    - name: berth
      rules:
        - alert: BerthHasNoLeader
          expr: absent(berth_leader{{ $ours }} == 1)
          for: 2m
          labels:
            severity: critical
          annotations:
            summary: No Berth replica leads, so its pods are not being scheduled. Read its logs.
        - alert: BerthPodPendingTooLong
          expr: max(berth_oldest_pending_pod_age_seconds{{ $ours }} and berth_leader{{ $ours }} == 1) > {{ int .Values.alerts.pendingSeconds }}
          for: 1m
          labels:
            severity: warning
          annotations:
            summary: A pod has been pending for a long time. `berth explain POD` says why.
        - alert: BerthBindsFailing
          expr: sum(rate(berth_bind_failures_total{{ $ours }}[5m])) > 0
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: The API server keeps refusing binds. The pods' events give its reason.
        - alert: BerthVolumeWaitStuck
          expr: max(berth_oldest_volume_wait_age_seconds{{ $ours }}) > {{ int .Values.alerts.volumeWaitSeconds }}
          for: 1m
          labels:
            severity: warning
          annotations:
            summary: A pod has a node but its volume does not come. Check the claim and its provisioner.
        - alert: BerthCannotReadAKind
          expr: max by (kind) (berth_forbidden_kinds{{ $ours }}) > 0
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: A plugin needs a kind that Berth may not read, so its pods wait. Add it to plugins.rules.
        - alert: BerthPluginFailing
          expr: max(berth_failed_indexes{{ $ours }}) > 0 or sum(rate(berth_plugin_errors_total{{ $ours }}[10m])) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: A plugin keeps failing, or one of its indexes has. Berth's log has the error.
        - alert: BerthPlaceholdersMissing
          expr: >-
            max(berth_placeholders_unavailable{{ $ours }}) > 0
            or sum(rate(berth_placeholder_errors_total{{ $ours }}[10m])) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: Berth cannot write placeholders, so kube-scheduler may take a kept place. Its log says why.
    {{- end }}
    {{- if .Values.audit.enabled }}
    {{- $job := printf "job=\"%s/%s-audit\"" .Release.Namespace (include "berth.name" .) }}
    - name: berth-audit
      rules:
        - alert: BerthAuditError
          expr: max by (check, namespace) (berth_audit_findings{ {{- $job -}} ,severity="error"}) > 0
          for: 15m
          labels:
            severity: critical
          annotations:
            summary: A pod is stuck or could not restart, or a majority is lost. `berth audit -n NAMESPACE` says which.
        - alert: BerthAuditWarning
          expr: max by (check, namespace) (berth_audit_findings{ {{- $job -}} ,severity="warning"}) > 0
          for: 1h
          labels:
            severity: warning
          annotations:
            summary: A loss or a drain would hurt a workload. `berth audit -n NAMESPACE` says what would help.
        - alert: BerthAuditStale
          expr: >-
            absent(time() - berth_audit_last_success_timestamp_seconds{ {{- $job -}} }
            < 2 * (berth_audit_interval_seconds{ {{- $job -}} } + berth_audit_duration_seconds{ {{- $job -}} }))
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: The audit is not running or cannot see the cluster, so its findings are old. Read its log.
    {{- end }}
{{- end }}
