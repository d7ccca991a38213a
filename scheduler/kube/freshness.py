"""Whether a cache has all that the server holds, found out without listing the objects again.

A watch never says that it is up to date. But once it has delivered a version as late as a fresh
list's, it has delivered all before that. On a busy cluster that takes one request and a moment. A
quiet collection sends nothing, so there the cache is compared with a list of versions alone.
"""

import asyncio
from collections.abc import Callable, Mapping

from scheduler.kube.client import METADATA_LIST, Client
from scheduler.kube.listing import read_page
from scheduler.model.wire import metadata_of, recency

FIRST_PAGE, PAGE = 500, 5000
LAG_SECONDS = 0.5  # that a healthy watch may be behind


async def is_current(
    client: Client,
    path: str,
    watched_version: Callable[[], str],
    cached_versions: Callable[[], Mapping[str, str]],
) -> bool:
    """`cached_versions` are by UID. Raises Refused or Unreachable."""
    listed, page = {}, await read_page(client, path, "", FIRST_PAGE, METADATA_LIST)
    now = recency(page.metadata.version)
    while recency(watched_version()) < now:
        for item in map(metadata_of, page.items or ()):
            listed[item.uid] = item.resource_version
        if not page.metadata.token:
            if listed == cached_versions():
                return True
            await asyncio.sleep(LAG_SECONDS)
            return recency(watched_version()) >= now or listed == cached_versions()
        page = await read_page(client, path, page.metadata.token, PAGE, METADATA_LIST)
    return True
