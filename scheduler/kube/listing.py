"""Reading a collection page by page."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from enum import StrEnum
from urllib.parse import urlencode

import msgspec

from scheduler.errors import UserError
from scheduler.kube.advice import advise, resource_of
from scheduler.kube.client import JSON, Client, Refused, Reply, Unreachable
from scheduler.kube.nesting import decode_at_any_depth
from scheduler.kube.retry import retrying

PAGE_SIZE = 500
PAGE_BYTES = 2 * 2**20
PAGE_SECONDS = 70.0  # the server gives up on a list after 60
PAGE_ATTEMPTS = 3


class Missing(StrEnum):
    """Why an optional kind cannot be read."""

    ABSENT = "absent"
    FORBIDDEN = "forbidden"


MISSING_BY_STATUS = {404: Missing.ABSENT, 403: Missing.FORBIDDEN}


class _ListMeta(msgspec.Struct, rename={"version": "resourceVersion", "token": "continue"}):
    version: str = ""
    token: str = ""


class Page(msgspec.Struct):
    metadata: _ListMeta
    items: list[msgspec.Raw] | None = None

    def next_limit(self, limit: int) -> int:
        """Pages come one after another, so those of small objects grow, to save round trips."""
        sizes = list(map(len, self.items or ()))
        fitting = PAGE_BYTES * len(sizes) // sum(sizes) if sizes else limit
        return max(min(4 * limit, fitting), min(limit, PAGE_SIZE))


class _Resource(msgspec.Struct):
    name: str


class _Discovery(msgspec.Struct):
    resources: tuple[_Resource, ...] = ()


_pages = msgspec.json.Decoder(Page)


def with_query(path: str, **parameters: str | int) -> str:
    query = urlencode({name: value for name, value in parameters.items() if value})
    return f"{path}{'&' if '?' in path else '?'}{query}" if query else path


async def page_bytes(client: Client, path: str, token: str, limit: int, form: str = JSON) -> bytes:
    """One page, or everything if `limit` is 0. Raises Refused or Unreachable."""
    url = with_query(path, limit=limit, **{"continue": token})
    reply = await retrying(
        lambda: client.request("GET", url, content_type=form, timeout=PAGE_SECONDS),
        attempts=PAGE_ATTEMPTS,
    )
    if not reply.ok:
        raise Refused(reply)
    return reply.body


async def read_page(client: Client, path: str, token: str, limit: int) -> Page:
    body = await page_bytes(client, path, token, limit)
    try:
        return decode_at_any_depth(_pages.decode, body)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Unreachable("garbled", True, f"the reply is not a list: {error}") from None


async def is_served(client: Client, path: str) -> bool:
    """By discovery, which every user may read. True if that does not say."""
    parent, _, plural = path.partition("?")[0].rpartition("/")
    group_version = parent.partition("/namespaces/")[0]
    reply = await retrying(lambda: client.request("GET", group_version), attempts=PAGE_ATTEMPTS)
    if not reply.ok:
        return reply.status != 404
    listed = msgspec.json.decode(reply.body, type=_Discovery).resources
    return any(resource.name == plural for resource in listed)


async def list_all(
    client: Client,
    path: str,
    *,
    optional: bool = False,
    on_missing: Callable[[Missing], None] | None = None,
) -> AsyncGenerator[msgspec.Raw, None]:
    """Every object of a collection, once. A failure is a UserError.

    An `optional` collection is empty if the server lacks it. With `on_missing`, which is told why,
    it is also empty if it is forbidden.
    """
    token = ""
    while True:
        try:
            page = await read_page(client, path, token, PAGE_SIZE)
        except Unreachable as error:
            raise _cannot_list(client, path, error) from None
        except Refused as error:
            missing = MISSING_BY_STATUS.get(error.reply.status) if optional and not token else None
            if missing and on_missing:
                on_missing(missing)
                return
            if missing is Missing.ABSENT:
                return
            # With an expired token comes another, which goes on from the same key at a later time.
            if token := _replacement_token(error.reply):
                continue
            raise _cannot_list(client, path, error.reply) from None
        for item in page.items or ():
            yield item
        if not (token := page.metadata.token):
            return
        await asyncio.sleep(0)


def _replacement_token(reply: Reply) -> str:
    try:
        return msgspec.json.decode(reply.body, type=Page).metadata.token
    except msgspec.DecodeError:
        return ""


def _cannot_list(client: Client, path: str, failure: Reply | Unreachable) -> UserError:
    cause = failure.message if isinstance(failure, Reply) else failure
    advice = advise(client.connection, "list", path, failure)
    return UserError(advice or f"cannot list {resource_of(path)}: {cause}")
