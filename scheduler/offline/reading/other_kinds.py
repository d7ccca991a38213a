"""Of the kinds that are not read, which ones might have made pods or decided their place."""

_GROUPS_WITHOUT_BEARING = [
    "acme.cert-manager.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "cert-manager.io",
    "certificates.k8s.io",
    "cloud.google.com",
    "configuration.konghq.com",
    "coordination.k8s.io",
    "crd.projectcalico.org",
    "discovery.k8s.io",
    "elbv2.k8s.aws",
    "events.k8s.io",
    "external-secrets.io",
    "externaldns.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "generators.external-secrets.io",
    "image.openshift.io",
    "k8s.nginx.org",
    "metallb.io",
    "networking.gke.io",
    "networking.istio.io",
    "networking.k8s.io",
    "policy.linkerd.io",
    "projectcalico.org",
    "rbac.authorization.k8s.io",
    "route.openshift.io",
    "secrets-store.csi.x-k8s.io",
    "secrets.hashicorp.com",
    "security.istio.io",
    "telemetry.istio.io",
    "traefik.containo.us",
    "traefik.io",
    "trust.cert-manager.io",
]
_KINDS_WITHOUT_BEARING = {  # by API group
    "": "ComponentStatus ConfigMap Endpoints Event PodTemplate Secret ServiceAccount",
    "admissionregistration.k8s.io": "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding "
    "ValidatingWebhookConfiguration",
    "apps": "ControllerRevision",
    "bitnami.com": "SealedSecret",
    "cilium.io": "CiliumClusterwideNetworkPolicy CiliumNetworkPolicy",
    "extensions": "Ingress",
    "gateway.envoyproxy.io": "BackendTrafficPolicy ClientTrafficPolicy SecurityPolicy",
    "gateway.networking.k8s.io": "BackendTLSPolicy GatewayClass GRPCRoute HTTPRoute "
    "ReferenceGrant TCPRoute TLSRoute UDPRoute",
    "grafana.integreatly.org": "GrafanaDashboard GrafanaDatasource GrafanaFolder",
    "k8s.cni.cncf.io": "NetworkAttachmentDefinition",
    "kafka.strimzi.io": "KafkaConnector KafkaRebalance KafkaTopic KafkaUser",
    "keda.sh": "ClusterTriggerAuthentication TriggerAuthentication",
    "linkerd.io": "ServiceProfile",
    "monitoring.coreos.com": "AlertmanagerConfig PodMonitor Probe PrometheusRule ScrapeConfig "
    "ServiceMonitor",
    "monitoring.googleapis.com": "ClusterPodMonitoring PodMonitoring Rules",
    "operator.victoriametrics.com": "VMPodScrape VMProbe VMRule VMServiceScrape",
    "policy": "PodSecurityPolicy",
    "postgresql.cnpg.io": "Backup ClusterImageCatalog Database ImageCatalog Publication "
    "ScheduledBackup Subscription",
    "projectcontour.io": "HTTPProxy TLSCertificateDelegation",
    "security.openshift.io": "SecurityContextConstraints",
    "snapshot.storage.k8s.io": "VolumeSnapshotClass",
    "storage.k8s.io": "VolumeAttributesClass",
}
_WHY = {
    "CronJob": "its Jobs are not simulated; `kubectl create job --from` prints one",
    "MutatingAdmissionPolicy": "it may change pods as they are made",
    "MutatingWebhookConfiguration": "it may change pods as they are made",
    "VerticalPodAutoscaler": "it may change what pods request",
}


def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def why_it_matters(api_version: str, kind: str) -> str | None:
    """None if it certainly has no bearing."""
    group = group_of(api_version)
    if group in _GROUPS_WITHOUT_BEARING or kind in _KINDS_WITHOUT_BEARING.get(group, "").split():
        return None
    unknown = f"Berth does not know what a {kind} of {api_version} does; it may make pods"
    return _WHY.get(kind, unknown)
