"""Whether a cache has all that the server holds, found out without listing the objects again.

A watch never says that it is up to date. But once it has delivered a version as late as a fresh
list's, it has delivered all before that. On a busy cluster that takes one request and a moment. A
quiet collection sends nothing, so there the cache is compared with a list of metadata in
protobuf, which the server makes four times as fast as the objects in JSON.
"""

import asyncio
from collections.abc import Callable, Mapping

from scheduler.kube.client import METADATA_LIST, Client
from scheduler.kube.listing import page_bytes
from scheduler.model.protobuf import Versions, versions_in
from scheduler.model.wire import recency

FIRST_PAGE, PAGE = 500, 2000
LAG_SECONDS = 0.5  # that a healthy watch may be behind


async def is_current(
    client: Client,
    path: str,
    watched_version: Callable[[], str],
    cached_versions: Callable[[], Mapping[str, str]],
) -> bool:
    """`cached_versions` are by UID. Raises Refused, Unreachable or ValueError."""

    async def read(token: str, limit: int) -> Versions:
        return versions_in(await page_bytes(client, path, token, limit, METADATA_LIST))

    page = await read("", FIRST_PAGE)
    now, listed = recency(page.of_list), page.by_uid
    while page.token and recency(watched_version()) < now:
        page = await read(page.token, PAGE)
        listed |= page.by_uid

    def has_all() -> bool:
        is_past = recency(watched_version()) >= now
        return is_past or (not page.token and listed == cached_versions())

    if not has_all():
        await asyncio.sleep(LAG_SECONDS)
        return has_all()
    return True
