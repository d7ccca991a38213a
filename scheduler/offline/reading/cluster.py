"""Lists a live cluster into an inventory."""

from rich.progress import Progress

from scheduler.errors import UserError
from scheduler.kube.client import Client, Unreachable
from scheduler.kube.connection import connect
from scheduler.kube.listing import is_served, list_all
from scheduler.memory.server import Json
from scheduler.model import BadObject, Kind
from scheduler.model.kinds import collection_path, may_be_missing, other_paths
from scheduler.offline.reading.inventory import Inventory
from scheduler.offline.reading.kinds import ONLY_IN_FILES


async def read_cluster(
    kubeconfig: str | None, context: str | None, inventory: Inventory, progress: Progress
) -> None:
    progress.stop()  # it would wipe out the prompt of a kubeconfig's exec plugin
    connection = await connect(kubeconfig, context)
    progress.start()
    try:
        inventory.namespace = connection.namespace
        client = connection.client(connections=1)
        for kind in inventory.kinds:
            try:
                if kind not in ONLY_IN_FILES:
                    await _read_kind(client, kind, inventory, progress)
            except UserError as error:
                if not may_be_missing(kind):
                    raise
                if await _is_served(client, kind):  # a server forbids even what it lacks
                    inventory.pass_over(f"Every {kind.kind}", str(error))
                    inventory.absent.add(kind)
    finally:
        await connection.close()


def load_stored(kind: Kind, raw: Json, inventory: Inventory) -> None:
    try:
        inventory.load(kind, raw)
    except BadObject as error:
        what, _, why = str(error).partition(": ")
        inventory.pass_over(what, f"left out, for {why}")


async def _is_served(client: Client, kind: Kind) -> bool:
    try:
        return any(
            [await is_served(client, p) for p in (collection_path(kind), *other_paths(kind))]
        )
    except Unreachable:
        return True


async def _read_kind(client: Client, kind: Kind, inventory: Inventory, progress: Progress) -> None:
    task = progress.add_task(f"Listing {kind.plural}", total=None)
    for path in (collection_path(kind), *other_paths(kind)):
        async for raw in list_all(client, path, optional=may_be_missing(kind)):
            load_stored(kind, raw, inventory)
        if inventory.objects(kind):  # the other versions would show the same objects
            break
    progress.remove_task(task)
