"""Finding the API server and our identity on it: a kubeconfig, or the pod's service account."""

import asyncio
import base64
import ipaddress
import logging
import math
import os
import re
import ssl
import time
import urllib.request
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote

import msgspec
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config.incluster_config import load_incluster_config
from kubernetes_asyncio.config.kube_config import KubeConfigLoader
from yarl import URL

from scheduler.errors import UserError, printable
from scheduler.kube.exec_plugin import run_plugin
from scheduler.kube.kubeconfig import Cluster, User, choose

log = logging.getLogger(__name__)

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
REREAD_SECONDS = 60.0
AUTH_PROVIDER_SECONDS = 120.0
_AUTH_PROVIDERS = ("gcp", "oidc")

# The loader logs the errors that it then raises, and we report those ourselves.
logging.getLogger("kubernetes_asyncio.config").setLevel(logging.CRITICAL)


@dataclass(frozen=True)
class Credentials:
    """One reading of the configuration. Two are equal if they would make the same request."""

    configuration: Configuration = field(compare=False, repr=False)
    namespace: str = field(compare=False)
    lifetime: float = field(compare=False)  # seconds until they should be read again
    headers: tuple[tuple[str, str], ...] = field(repr=False)  # who we are, and whom we act as
    certificates: tuple[bytes, ...] = field(repr=False)
    context: str = field(compare=False, default="")  # of the kubeconfig, if they are from one
    cluster: str = field(compare=False, default="")  # its name there


Loader = Callable[[], Awaitable[Credentials]]


def find_credentials(kubeconfig: str | None, context: str | None) -> Loader:
    """Choose the source: the flag, KUBECONFIG, the service account, then ~/.kube/config."""
    paths = kubeconfig or os.environ.get("KUBECONFIG")
    if not paths and not context and os.environ.get("KUBERNETES_SERVICE_HOST"):
        return _load_service_account
    paths = paths or "~/.kube/config"
    if not _existing(paths):
        raise UserError(
            f"no kubeconfig at {paths}: name one with --kubeconfig or KUBECONFIG, "
            "or run inside a cluster"
        )
    return _Kubeconfig(paths, context).load


def _existing(paths: str) -> list[Path]:
    given = (os.path.expanduser(path) for path in paths.split(os.pathsep))
    return [Path(path) for path in given if os.path.exists(path)]


class _Kubeconfig:
    def __init__(self, paths: str, context: str | None) -> None:
        self._paths = paths
        self._context = context
        self._is_read = False

    async def load(self) -> Credentials:
        try:
            chosen = choose(_existing(self._paths), self._context, self._note)
            # Chosen once, so that a later `kubectl config use-context` does not change who we are.
            self._context, self._is_read = chosen.context, True
            loaded = await load_entries(
                chosen.cluster, chosen.user, chosen.namespace, chosen.save_user
            )
            return replace(loaded, context=chosen.context, cluster=chosen.cluster_name)
        except Exception as error:  # the library meets a malformed entry with any kind of exception
            # Its messages quote whole entries, secrets included.
            cause = re.sub(r"/\{.*\}", "", str(error)) or type(error).__name__
            cause = " ".join(cause.split())
            raise UserError(f"cannot use the kubeconfig {self._paths}: {cause}") from None

    def _note(self, text: str) -> None:
        if not self._is_read:
            log.warning("%s", printable(text))


async def load_entries(
    cluster: Cluster,
    user: User,
    namespace: str = "",
    save_user: Callable[[], object] = lambda: None,
) -> Credentials:
    """Credentials from what a kubeconfig says of one cluster and one user."""
    impersonation, lifetime = _impersonation(user), REREAD_SECONDS
    user = msgspec.structs.replace(user, token=_token(user), token_file="")
    if user.exec and not (
        user.token or user.username or user.client_certificate or user.client_certificate_data
    ):
        issued = await run_plugin(user.exec, cluster)
        user = User(
            token=issued.token or "",
            client_certificate_data=_base64(issued.client_certificate_data),
            client_key_data=_base64(issued.client_key_data),
        )
        expiry = issued.expiration_timestamp  # without one, it is good until the server refuses it
        lifetime = max(1.0, 0.8 * (expiry.timestamp() - time.time())) if expiry else math.inf
    fields = msgspec.to_builtins(msgspec.structs.replace(user, exec=None))
    if user.auth_provider:
        if (name := user.auth_provider.get("name")) not in _AUTH_PROVIDERS:
            raise ValueError(f"the auth-provider {name} is not supported; use an exec plugin")
        fields["auth-provider"] = user.auth_provider
    kubeconfig = {
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": msgspec.to_builtins(cluster)}],
        "users": [{"name": "it", "user": fields}],
    }
    loader = KubeConfigLoader(kubeconfig, config_persister=lambda _: save_user())
    configuration = Configuration(host="")
    async with asyncio.timeout(AUTH_PROVIDER_SECONDS):
        await loader.load_and_set(configuration)
    return _complete(configuration, namespace, lifetime, impersonation)


def _token(user: User) -> str:
    """The file wins, as it may be rotated; `token` stands in while it cannot be read."""
    try:
        stored = Path(user.token_file).read_text().strip() if user.token_file else ""
    except OSError as error:
        if not user.token:
            raise ValueError(
                f"cannot read the tokenFile {user.token_file}: {error.strerror}"
            ) from None
        return user.token
    return stored or user.token


def _base64(pem: str | None) -> str:
    return base64.b64encode((pem or "").encode()).decode()


def _impersonation(user: User) -> list[tuple[str, str]]:
    headers = [("Impersonate-Group", group) for group in user.as_groups]
    headers += [("Impersonate-Uid", user.as_uid)] if user.as_uid else []
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if headers and not user.as_user:
        raise ValueError("as-groups, as-uid and as-user-extra need `as` to name a user")
    return [("Impersonate-User", user.as_user), *headers] if user.as_user else []


async def _load_service_account() -> Credentials:
    configuration = Configuration()
    try:
        load_incluster_config(
            configuration,
            try_refresh_token=False,
            token_filename=str(SERVICE_ACCOUNT / "token"),
            cert_filename=str(SERVICE_ACCOUNT / "ca.crt"),
        )
        namespace = (SERVICE_ACCOUNT / "namespace").read_text().strip()
    except Exception as error:
        raise UserError(
            f"cannot use the pod's service account ({error}): "
            "set automountServiceAccountToken, or pass --kubeconfig"
        ) from None
    try:
        return _complete(configuration, namespace, REREAD_SECONDS)
    except (ValueError, OSError) as error:
        raise UserError(f"cannot use the pod's service account: {error}") from None


def _complete(
    configuration: Configuration,
    namespace: str,
    lifetime: float,
    impersonation: Iterable[tuple[str, str]] = (),
) -> Credentials:
    server = URL(configuration.host or "")
    if server.scheme not in ("http", "https") or not server.host:
        raise ValueError(f"the server {configuration.host!r} is not an http(s) URL")
    # With trust_env, aiohttp looks for a proxy in a thread on every request.
    configuration.trust_env = False
    configuration.proxy = configuration.proxy or proxy_from_environment(server)
    if configuration.proxy and (scheme := URL(configuration.proxy).scheme) not in ("http", "https"):
        raise ValueError(
            f"the proxy's scheme is {scheme or 'missing'}, and only http and https are supported: "
            "change proxy-url or HTTPS_PROXY, or connect through `kubectl proxy`"
        )
    authorization = configuration.api_key.get("BearerToken", "").strip()
    headers = (*([("Authorization", authorization)] if authorization else []), *impersonation)
    if not all(value.isprintable() for _, value in headers):
        raise ValueError("the token or an `as` field holds a line break or a control character")
    files = (configuration.ssl_ca_cert, configuration.cert_file, configuration.key_file)
    certificates = tuple(Path(file).read_bytes() for file in files if file)
    _check_certificates(configuration)
    return Credentials(configuration, namespace or "default", lifetime, headers, certificates)


def _check_certificates(configuration: Configuration) -> None:
    """Refuse files that are damaged or half rotated while the old ones can still be used."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if configuration.ssl_ca_cert:
            context.load_verify_locations(configuration.ssl_ca_cert)
        if configuration.cert_file:
            context.load_cert_chain(configuration.cert_file, configuration.key_file)
    except ssl.SSLError as error:
        raise ValueError(f"a certificate or its key is not valid: {error}") from None


def proxy_from_environment(server: URL) -> str | None:
    """The proxy that kubectl would use: none for loopback, and NO_PROXY may hold CIDR ranges."""
    proxies = urllib.request.getproxies_environment()
    host = server.host or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        exempt = host == "localhost"
    else:
        ranges = (_network(entry) for entry in proxies.get("no", "").split(","))
        exempt = address.is_loopback or any(address in each for each in ranges if each)
    proxy = proxies.get(server.scheme)
    if not proxy or exempt or urllib.request.proxy_bypass(f"{host}:{server.port}"):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _network(text: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network | None:
    try:
        return ipaddress.ip_network(text.strip(), strict=False)
    except ValueError:
        return None
