"""Whether a cache has all that the server holds, found out without listing the objects again.

A watch never says that it is up to date. But once it has delivered a version as late as a fresh
list's, it has delivered all before that. On a busy cluster that takes one request and a moment. A
quiet collection sends nothing, so there the cache is compared with a list of metadata in
protobuf, which the server makes four times as fast as the objects in JSON.
"""

import asyncio
from collections.abc import Callable, Mapping
from itertools import islice

from scheduler.kube.client import METADATA_LIST, Client
from scheduler.kube.listing import page_bytes
from scheduler.model.protobuf import Versions, versions_in
from scheduler.model.wire import recency

FIRST_PAGE, PAGE = 500, 5000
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

    async def take_in(page: Versions) -> None:
        while some := dict(islice(page.of_items, FIRST_PAGE)):
            listed.update(some)
            await asyncio.sleep(0)

    page, listed = await read("", FIRST_PAGE), dict[str, str]()
    now = recency(page.of_list)
    while page.token:
        if recency(watched_version()) >= now:
            return True
        page, _ = await asyncio.gather(read(page.token, PAGE), take_in(page))
    await take_in(page)

    def has_all() -> bool:
        return recency(watched_version()) >= now or listed == cached_versions()

    if has_all():
        return True
    await asyncio.sleep(LAG_SECONDS)
    return has_all()
