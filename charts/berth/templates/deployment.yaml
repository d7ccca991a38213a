{{- if .Values.scheduler.enabled -}}
{{- $name := include "berth.name" . -}}
{{- $labels := include "berth.schedulerLabels" . -}}
{{- $selector := include "berth.schedulerSelector" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ .Values.replicaCount }}
  {{- if eq (toString (dig "leaderElection" "leaderElect" true .Values.config)) "false" }}
  # Without a Lease, an old and a new pod must never overlap.
  strategy:
    type: Recreate
  {{- end }}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (fromYaml $labels) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        checksum/config: {{ include "berth.config" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      # Berth cannot place its own first pod.
      schedulerName: default-scheduler
      serviceAccountName: {{ include "berth.account" . }}
      priorityClassName: {{ include "berth.priorityClass" . }}
      {{- range $field := list "affinity" "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- range list "topology.kubernetes.io/zone" "kubernetes.io/hostname" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $selector | nindent 14 }}
        {{- end }}
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: berth
          image: {{ include "berth.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --config=/etc/berth/config/config.yaml
            - --log-level={{ .Values.logLevel }}
            - --log-format={{ .Values.logFormat }}
            - --placeholder-namespace={{ include "berth.placeholderNamespace" . }}
            {{- if .Values.plugins.configMap }}
            - --plugin=/etc/berth/plugins
            {{- end }}
            {{- if .Values.makeWay.enabled }}
            - --enable-rule=make-way
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with .Values.extraEnv }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - name: http
              containerPort: 10259
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            initialDelaySeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - name: config
              mountPath: /etc/berth/config
              readOnly: true
            {{- if .Values.plugins.configMap }}
            - name: plugins
              mountPath: /etc/berth/plugins
              readOnly: true
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        - name: config
          configMap:
            name: {{ $name }}
        {{- with .Values.plugins.configMap }}
        - name: plugins
          configMap:
            name: {{ quote . }}
        {{- end }}
{{- end }}
