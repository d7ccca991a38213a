"""Requests to the API server, as bytes, over kubernetes-asyncio's HTTP session."""

import contextlib
import errno
import functools
import socket
import ssl
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any, cast

import aiohttp
import msgspec
from kubernetes_asyncio.client.rest import RESTClientObject
from multidict import CIMultiDict
from yarl import URL

from scheduler.kube.credentials import Credentials

if TYPE_CHECKING:
    from scheduler.kube.connection import Connection

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
PROTOBUF = "application/vnd.kubernetes.protobuf"
METADATA_LIST = f"{PROTOBUF};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
USER_AGENT = "berth"
CONNECT_SECONDS = 5.0
SHORTEST_TOKEN = 8

# A peer that has vanished is noticed after 15 + 3 * 5 seconds. macOS calls the first TCP_KEEPALIVE.
_KEEPALIVE = {"TCP_KEEPIDLE": 15, "TCP_KEEPALIVE": 15, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}

_TRANSPORT_ERRORS = (aiohttp.ClientError, OSError)  # TimeoutError is an OSError


class _Status(msgspec.Struct):
    message: str = ""


class Reply(msgspec.Struct, gc=False):
    """What the server answered, whatever the status."""

    status: int
    body: bytes
    retry_after: float | None = None

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def message(self) -> str:
        """The message of a Status, or the start of whatever else a proxy may have sent."""
        try:
            text = msgspec.json.decode(self.body, type=_Status).message
        except (msgspec.DecodeError, UnicodeDecodeError):
            text = self.body[:200].decode(errors="replace").strip()
        return text or f"HTTP {self.status}"


class Unreachable(Exception):
    """No reply came. `sent` is false only if the server certainly never got the request."""

    def __init__(self, cause: str, sent: bool, detail: str = "") -> None:
        super().__init__(f"{cause} ({detail})" if detail else cause)
        self.cause = cause
        self.sent = sent


class Refused(Exception):
    """An error status, for callers that cannot go on without a success."""

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply.message)
        self.reply = reply


class Client:
    """A bounded pool of connections, which belongs to the event loop that first uses it.

    Paths are sent as given, so they must be quoted already.
    """

    def __init__(self, connection: "Connection", connections: int) -> None:
        self.connection = connection
        self._size = connections
        self._credentials = connection.credentials
        self._session: aiohttp.ClientSession | None = None
        self._retired: aiohttp.ClientSession | None = None
        self._headers: dict[str, CIMultiDict[str]] = {}
        self._closed = False

    async def request(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        *,
        content_type: str = JSON,
        timeout: float = 30.0,
    ) -> Reply:
        """Send once, and once more only after a 401 that brought new credentials."""
        try:
            response = await self._send(method, path, body, content_type, _limits(timeout))
            return _reply(response, await response.read())
        except _TRANSPORT_ERRORS as error:
            raise _unreachable(error) from error

    @contextlib.asynccontextmanager
    async def stream(self, path: str) -> AsyncIterator[AsyncIterator[bytes]]:
        """The chunks of a long reply. Raises Refused or Unreachable, and has no time limit."""
        try:
            async with await self._send("GET", path, None, JSON, _limits(None)) as stream:
                if stream.status != 200:
                    raise Refused(_reply(stream, await stream.read()))
                _keep_alive(stream)
                yield stream.content.iter_any()
        except _TRANSPORT_ERRORS as error:
            raise _unreachable(error) from error

    async def close(self) -> None:
        self._closed = True
        for session in filter(None, (self._session, self._retired)):
            await session.close()

    async def _send(
        self,
        method: str,
        path: str,
        body: bytes | None,
        content_type: str,
        limits: aiohttp.ClientTimeout,
        may_refresh: bool = True,
    ) -> aiohttp.ClientResponse:
        connection = self.connection
        if connection.credentials is not self._credentials:
            await self._adopt(connection.credentials)
        if self._closed:
            raise Unreachable("closed", sent=False)
        credentials = self._credentials
        self._session = self._session or self._open_session()
        headers = self._headers.get(content_type) or self._build_headers(content_type)
        if content_type != JSON and method == "GET":
            headers = headers.copy()
            headers["Accept"] = content_type
        response = await self._session.request(
            method,
            URL(connection.server + path, encoded=True),
            data=body,
            headers=headers,
            timeout=limits,
            allow_redirects=False,
            proxy=credentials.configuration.proxy,
            server_hostname=credentials.configuration.tls_server_name,
        )
        connection.has_answered = True
        if response.status == 401 and may_refresh:
            await response.read()
            if await connection.refresh(credentials):
                return await self._send(method, path, body, content_type, limits, False)
        return response

    def _open_session(self) -> aiohttp.ClientSession:
        rest = RESTClientObject(self._credentials.configuration, maxsize=self._size)
        session: aiohttp.ClientSession = rest.pool_manager
        # aiohttp would repeat a PUT or DELETE whose connection broke, and hide that it was sent.
        session._retry_connection = False
        accept_as_go_does(cast(Any, session.connector)._ssl)  # the library has no setting for it
        return session

    async def _adopt(self, credentials: Credentials) -> None:
        previous, self._credentials = self._credentials, credentials
        self._headers.clear()
        if credentials.certificates != previous.certificates and not self._closed:
            # Requests in flight have until the next rotation to finish on the old session.
            oldest, self._retired, self._session = self._retired, self._session, None
            if oldest:
                await oldest.close()

    def _build_headers(self, content_type: str) -> CIMultiDict[str]:
        headers = CIMultiDict(
            {
                "Accept": JSON,
                "Accept-Encoding": "identity",  # inside a cluster, gzip costs more than it saves
                "Content-Type": content_type,
                "User-Agent": USER_AGENT,
            }
        )
        headers.extend(self._credentials.headers)
        self._headers[content_type] = headers
        return headers


@functools.lru_cache(maxsize=32)
def _limits(total: float | None) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total=total, sock_connect=CONNECT_SECONDS)


def accept_as_go_does(context: ssl.SSLContext) -> None:
    """Go trusts an intermediate CA without its root, and lacks the strictness of Python 3.13."""
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT


def _keep_alive(response: aiohttp.ClientResponse) -> None:
    """The probes also keep a NAT or a load balancer from forgetting a quiet connection."""
    transport = response.connection.transport if response.connection else None
    if transport and (peer := transport.get_extra_info("socket")):
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in _KEEPALIVE.items():
            if hasattr(socket, option):
                peer.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)


def without_token(response: aiohttp.ClientResponse, body: bytes) -> bytes:
    """Errors end up in logs and events, and a proxy's error page may quote the request."""
    token = response.request_info.headers.get("Authorization", "").partition(" ")[2]
    return body.replace(token.encode(), b"(token)") if len(token) >= SHORTEST_TOKEN else body


def _reply(response: aiohttp.ClientResponse, body: bytes) -> Reply:
    if response.status < 300:
        return Reply(response.status, body)
    body = without_token(response, body)
    wait = response.headers.get("Retry-After", "")
    return Reply(response.status, body, float(wait) if wait.isdecimal() else None)


def _unreachable(error: Exception) -> Unreachable:
    # Not repr(), which for some of aiohttp's errors holds the request's headers.
    detail = str(error)
    match error:
        case aiohttp.ClientSSLError():
            return Unreachable("tls", False, detail)
        case aiohttp.ClientHttpProxyError() | aiohttp.ClientProxyConnectionError():
            return Unreachable("proxy", False, detail)
        case aiohttp.ClientConnectorError(os_error=socket.gaierror()):
            return Unreachable("dns", False, detail)
        case aiohttp.ClientConnectorError():
            cause = "refused" if error.errno == errno.ECONNREFUSED else "connect"
            return Unreachable(cause, False, detail)
        case TimeoutError():
            return Unreachable("timeout", not isinstance(error, aiohttp.ConnectionTimeoutError))
        case _:
            return Unreachable("reset", True, detail)
