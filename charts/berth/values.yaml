image:
  # Required. Build the Dockerfile and push the image to a registry of yours.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  # Such as sha256:…; it takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

scheduler:
  # Runs `berth run`. Switch it off to install only the audit, the roles or federation.
  enabled: true

# Pods opt in with this spec.schedulerName. It also names each profile of `config` that has no name.
schedulerName: berth

namespaceOptIn:
  # A MutatingAdmissionPolicy gives Berth the new pods of each namespace that has the label
  # berth.scheduler/scheduler-name=<schedulerName>.
  enabled: false
  # v1, v1beta1 or v1alpha1. Default: the newest that the cluster serves.
  apiVersion: ""

# The body of a KubeSchedulerConfiguration. The chart sets the Lease's name and namespace.
config: {}

# More flags for `berth run`, such as --node-selector=pool=storage.
extraArgs: []

logLevel: info
logFormat: json

# One replica leads; the others stand by with warm caches.
replicaCount: 2
resources:
  requests:
    cpu: 250m
    memory: 256Mi
# A class of yours. Default: the chart makes one that no tenant's pod outranks.
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
podAnnotations: {}
podLabels: {}
# On every object and pod, and in no selector.
commonLabels: {}

serviceAccount:
  # The name of an account in the release's namespace, to use in place of a new one.
  existing: ""

# On OpenShift, which picks the IDs itself, set runAsUser and runAsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

extraEnv: []
extraVolumes: []
extraVolumeMounts: []

networkPolicy:
  enabled: false
  # The peers that may reach the metrics port. Default: all.
  ingressFrom: []
  # Egress rules, which must allow the API server and any extenders. Default: all.
  egress: []

plugins:
  # A ConfigMap in the release's namespace. Each of its *.py keys is loaded as a plugin file.
  configMap: ""
  # More ClusterRole rules, for the kinds that your plugins watch (list, watch) or write (get,
  # patch). Their read verbs also go to the audit, the cliRole and the drainRole.
  rules: []

flowSchema:
  # Puts requests for the Lease in the API server's leader-election priority level, where they do
  # not queue behind Berth's own binds.
  enabled: false

placeholders:
  # Shows the room that Berth holds to kube-scheduler, as pods that never run.
  enabled: true
  # The chart makes it, and deletes it when it is uninstalled, so it must be for nothing else.
  # Default: the first scheduler name and -placeholders.
  namespace: ""

makeWay:
  # Lets Berth evict neighbours that can run elsewhere, for a pod that must be beside its disk.
  enabled: false

podGroups:
  # Leave this off if something else, such as scheduler-plugins, installs the CRD.
  installCRD: false

federation:
  # Runs `berth federate`. Never beside Karmada's own binding, execution and status controllers.
  enabled: false
  # For a hub that has no Karmada.
  installCRDs: false
  waitForScheduled: false
  serviceAccount:
    existing: ""
  # By API group, the kinds that bindings may name. The controller can read these everywhere.
  templates:
    core: [configmaps, namespaces, persistentvolumeclaims, secrets, serviceaccounts, services]
    apps: [daemonsets, deployments, statefulsets]
    autoscaling: [horizontalpodautoscalers]
    batch: [cronjobs, jobs]
    networking.k8s.io: [ingresses, networkpolicies]
    policy: [poddisruptionbudgets]
    rbac.authorization.k8s.io: [clusterrolebindings, clusterroles, rolebindings, roles]
  replicaCount: 2
  resources:
    requests:
      cpu: 100m
      memory: 192Mi

audit:
  # Runs `berth audit --every`, with rights only to read. It needs no scheduler of Berth's.
  enabled: false
  every: 10m
  # More flags for it, such as --skip=zone-loss.
  extraArgs: []
  serviceAccount:
    existing: ""
  resources:
    requests:
      cpu: 100m
      memory: 256Mi

drainRole:
  # What `berth drain` needs: a ClusterRole, and a Role in kube-system for its lock.
  enabled: false
  # Whom to bind both to, such as {kind: Group, name: operators}.
  subjects: []

cliRole:
  # A read-only ClusterRole for audit, explain and the like. Bind it to whom you like.
  enabled: false

# These need the Prometheus operator's CRDs.
serviceMonitor:
  enabled: false
  labels: {}
alerts:
  enabled: false
  labels: {}
  pendingSeconds: 900
  volumeWaitSeconds: 300

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
