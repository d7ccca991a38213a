"""Real etcd, kube-apiserver and controllers, on loopback."""

import json
import os
import secrets
import ssl
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from scheduler.errors import UserError
from scheduler.sandbox.api import Api, ApiError, Manifest
from scheduler.sandbox.certificates import Authority
from scheduler.sandbox.processes import Process, ProcessGroup, free_port, wait_for
from scheduler.sandbox.programs import program

VOLUME_CONTROLLERS = ("persistentvolume-binder-controller", "ephemeral-volume-controller")
DEVICE_CONTROLLER = "resourceclaim-controller"  # it does nothing before Kubernetes 1.34
# Rollouts and disruption budgets wait for pods to be ready, so these need a Kubelet.
WORKLOAD_CONTROLLERS = (
    "deployment-controller",
    "disruption-controller",
    "garbage-collector-controller",
    "replicaset-controller",
    "statefulset-controller",
)

# Each of these waits for a kubelet or a controller that the sandbox does not run.
_ADMISSION_OFF = ("ServiceAccount", "StorageObjectInUseProtection", "TaintNodesByCondition")
_UNTHROTTLED = 5000


class ControlPlane(ProcessGroup):
    """Starts on entering a `with`. `api` and `kubeconfig` act as the cluster's administrator.

    `feature_gates` go to every Kubernetes program that it starts. `runtime_config` switches APIs
    on or off, as in `{"resource.k8s.io/v1alpha3": True}`.
    """

    def __init__(
        self,
        controllers: Sequence[str] = VOLUME_CONTROLLERS,
        *,
        feature_gates: Mapping[str, bool] | None = None,
        runtime_config: Mapping[str, bool] | None = None,
    ) -> None:
        super().__init__()
        self._feature_gates = dict(feature_gates or {})
        self._runtime_config = dict(runtime_config or {})
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.token = secrets.token_urlsafe()
        self.authority = Authority(self.folder)
        self.serving = self.authority.for_server()
        self.tls = ssl.create_default_context(cafile=self.authority.certificate)
        self.api = Api(self.port, self.tls, self.token)
        self.kubeconfig = self.write_kubeconfig()
        self._controllers = controllers
        self.etcd_url = f"http://127.0.0.1:{free_port()}"
        self._serving_processes: list[Process] = []

    def __enter__(self) -> Self:
        try:
            self._etcd = self._start_etcd()
            self.start_api_server()
        except BaseException:
            self.close()
            raise
        return self

    @property
    def version(self) -> tuple[int, int]:
        """The running API server's, such as `(1, 34)`."""
        major, minor, *_ = self.api.request("GET", "/version")["gitVersion"].lstrip("v").split(".")
        return int(major), int(minor)

    def start_api_server(self) -> None:
        tokens = self.folder / "tokens.csv"
        tokens.write_text(f"{self.token},admin,admin,system:masters\n")
        server = self._start(
            "kube-apiserver",
            etcd_servers=self.etcd_url,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            secure_port=self.port,
            endpoint_reconciler_type="none",  # it refuses to publish a loopback address
            service_cluster_ip_range="10.96.0.0/16",
            tls_cert_file=self.serving.certificate,
            tls_private_key_file=self.serving.key,
            client_ca_file=self.authority.certificate,
            token_auth_file=tokens,
            authorization_mode="RBAC",
            service_account_issuer=self.url,
            service_account_key_file=self.serving.key,
            service_account_signing_key_file=self.serving.key,
            disable_admission_plugins=",".join(_ADMISSION_OFF),
            allow_privileged="true",
            feature_gates=_switches(self._feature_gates),
            runtime_config=_switches(self._runtime_config),
        )
        self._serving_processes = [server]
        wait_for(lambda: self._is_ready(server), "the API server to start", timeout=120)
        if self._controllers:
            self._serving_processes.append(self._start_controllers())

    def stop_api_server(self) -> None:
        """Kill it, and the controllers with it, which would take long to notice its return."""
        for process in self._serving_processes:
            process.kill()

    def restart_api_server(self) -> None:
        self.stop_api_server()
        self.start_api_server()

    def start_kube_scheduler(
        self,
        name: str = "default-scheduler",
        kubeconfig: Path | None = None,
        longest_backoff: int = 10,
        **profile: object,
    ) -> Process:
        """The real kube-scheduler, unthrottled. `profile` adds fields to its one profile."""
        config = self._write_json(
            {
                "apiVersion": "kubescheduler.config.k8s.io/v1",
                "kind": "KubeSchedulerConfiguration",
                "leaderElection": {"leaderElect": False},
                "podMaxBackoffSeconds": longest_backoff,
                "clientConnection": {
                    "kubeconfig": str(kubeconfig or self.kubeconfig),
                    "qps": _UNTHROTTLED,
                    "burst": _UNTHROTTLED,
                },
                "profiles": [{"schedulerName": name, **profile}],
            }
        )
        # With the gate on, it may retry a pod before it has cached the volume that woke the pod.
        own = {"SchedulerPopFromBackoffQ": False} if self.version >= (1, 33) else {}
        gates = _switches(own | self._feature_gates)
        return self._start("kube-scheduler", config=config, secure_port=0, feature_gates=gates)

    def write_kubeconfig(self, user: Manifest | None = None, server: str | None = None) -> Path:
        """A new kubeconfig, by default with the administrator's token and this server."""
        cluster = {
            "server": server or self.url,
            "certificate-authority": str(self.authority.certificate),
        }
        user = {"token": self.token} if user is None else user
        return self._write_json(
            {
                "apiVersion": "v1",
                "kind": "Config",
                "current-context": "sandbox",
                "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "me"}}],
                "clusters": [{"name": "sandbox", "cluster": cluster}],
                "users": [{"name": "me", "user": user}],
            }
        )

    def service_account_token(self, name: str, namespace: str = "default") -> str:
        path = f"{self.api.path('ServiceAccount', name, namespace)}/token"
        token: str = self.api.request("POST", path, {"spec": {}})["status"]["token"]
        return token

    def _start_etcd(self) -> Process:
        peer_url = f"http://127.0.0.1:{free_port()}"
        return self._start(
            "etcd",
            data_dir=self.folder / "etcd",
            listen_client_urls=self.etcd_url,
            advertise_client_urls=self.etcd_url,
            listen_peer_urls=peer_url,
            initial_advertise_peer_urls=peer_url,
            initial_cluster=f"default={peer_url}",
            unsafe_no_fsync="true",  # the data is thrown away
        )

    def _start_controllers(self) -> Process:
        return self._start(
            "kube-controller-manager",
            kubeconfig=self.kubeconfig,
            controllers=",".join(self._controllers),
            leader_elect="false",
            secure_port=0,
            kube_api_qps=_UNTHROTTLED,
            kube_api_burst=_UNTHROTTLED,
            pvclaimbinder_sync_period="1s",
            feature_gates=_switches(self._feature_gates),
        )

    def _start(self, name: str, **flags: object) -> Process:
        words = [
            f"--{flag.replace('_', '-')}={value}" for flag, value in flags.items() if value != ""
        ]
        return self.spawn(name, [program(name), *words])

    def _is_ready(self, server: Process) -> bool:
        for process in (self._etcd, server):
            if not process.running:
                last_words = " ".join(process.log.splitlines()[-3:])
                raise UserError(f"{process.name} stopped as it started: {last_words}")
        try:
            self.api.request("GET", "/readyz")
            return self.api.find("Namespace", "default") is not None
        except (OSError, ApiError):
            return False

    def _write_json(self, content: Manifest) -> Path:
        descriptor, name = tempfile.mkstemp(suffix=".json", dir=self.folder)
        with os.fdopen(descriptor, "w") as file:
            json.dump(content, file)
        return Path(name)


def _switches(values: Mapping[str, bool]) -> str:
    return ",".join(f"{name}={str(on).lower()}" for name, on in values.items())
