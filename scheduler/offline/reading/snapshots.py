"""What a snapshot says that it has kept, and whether that is all that a question needs."""

from collections.abc import Iterable, Mapping

import msgspec

from scheduler.core.settings import Settings
from scheduler.memory.server import MADE_UID
from scheduler.model import Kind, Pod
from scheduler.model.annotations import is_listed
from scheduler.model.kinds import qualified
from scheduler.offline.reading.defaults import BRIEFLY_TOLERATED
from scheduler.offline.reading.files import Document
from scheduler.offline.reading.inventory import Inventory, Unjudged
from scheduler.plugins.rules import OFF_BY_DEFAULT
from scheduler.registry import settings_for

FORMAT = 3
# The first format has no header, and is known by its first bytes.
_FIRST_FORMAT = b'{"apiVersion":"v1","kind":"List","items":[\n{"apiVersion"'
_HEADER_STARTS_WITHIN = 200
START = b'{"apiVersion":"v1","kind":"List","berth":'
STARTS = (START, _FIRST_FORMAT)


class Header(msgspec.Struct):
    """The List's field `berth`."""

    format: int = 1
    kinds: list[str] = []
    annotations: list[str] = []
    unjudged: list[Unjudged] = []  # what could not be read when it was taken


class _List(msgspec.Struct):
    berth: Header | None = None


def kept_annotations(settings: Settings) -> list[str]:
    """Others, such as kubectl's last-applied-configuration, can hold anything."""
    return sorted({*settings_for().annotations, *settings.annotations})


def snapshots_among(nodes: Iterable[Document]) -> dict[str, Header]:
    """Of the files that hold these nodes, by name."""
    files = {node.origin.source: node.origin.within[0] for node in nodes if node.origin.within}
    return {source: header for source, data in files.items() if (header := _header(data))}


def kinds_in(snapshots: Mapping[str, Header], inventory: Inventory) -> set[Kind]:
    """Those of which they hold all that there were, even if that is none."""
    return {
        kind
        for header in snapshots.values()
        for kind in inventory.kinds
        if qualified(kind.api_version, kind.kind) in header.kinds
        or (header.format == 1 and not kind.api_version.startswith("resource.k8s.io/"))
    }


def migrate(inventory: Inventory) -> None:
    """Before format 3, the pods that Berth made from files lacked the default tolerationSeconds."""
    for pod in inventory.all(Pod) if inventory.is_of_old_format else ():
        if MADE_UID.fullmatch(pod.uid) and pod.owner and pod.owner[0] != "DaemonSet":
            manifest = inventory.manifest(pod)
            for toleration in manifest["spec"].get("tolerations") or ():
                if toleration.get("key") in BRIEFLY_TOLERATED:
                    toleration.setdefault("tolerationSeconds", 300)
            inventory.load(Pod, msgspec.json.encode(manifest))


def note_what_snapshots_lack(
    snapshots: Mapping[str, Header], settings: Settings, inventory: Inventory
) -> None:
    builtin = set(settings_for(enabled_rules=OFF_BY_DEFAULT).subscribers)
    added = [subscriber for subscriber in settings.subscribers if subscriber not in builtin]
    for source, header in snapshots.items():
        what = f"The snapshot {source}"
        for what_was_not_read in header.unjudged:
            inventory.pass_over(what_was_not_read.what, what_was_not_read.why)
        if header.format == 1:
            inventory.note(
                f"{what} is in format 1, which has no templates, numbers of replicas, "
                "Deployments, DaemonSets, devices or sources of clones; take it again if you can"
            )
        if header.format < FORMAT:
            why = "has no ResourceQuotas, autoscalers, operators' resources or volumes' paths"
            inventory.pass_over(what, f"format {header.format} {why}; take it again if you can")
        kept = header.annotations or kept_annotations(settings_for())
        for subscriber in added:
            kinds = {qualified(kind.api_version, kind.kind) for kind in subscriber.watches}
            kinds -= set(header.kinds) or {
                qualified(k.api_version, k.kind) for k in settings_for().kinds
            }
            lacking = [f"the kind {kind}" for kind in sorted(kinds)]
            read = subscriber.reads_annotations
            lacking += [f"the annotation {key}" for key in read or () if not is_listed(key, kept)]
            if lacking:
                inventory.pass_over(
                    what,
                    f"it was taken without {' and '.join(lacking)}, which "
                    f"{subscriber.__name__} reads; take it again with --plugin",
                )
            if read is None:
                inventory.pass_over(
                    what,
                    f"it keeps few annotations, and {subscriber.__name__} does not say in "
                    "reads_annotations whether it needs others",
                )


def _header(data: bytes) -> Header | None:
    if data.startswith(_FIRST_FORMAT):
        return Header()
    if b'"berth"' not in data[:_HEADER_STARTS_WITHIN]:
        return None
    try:
        first_line = data[: data.find(b"\n")]  # as it was written, its items begin on the next
        is_as_written = first_line.startswith(START) and first_line.endswith(b"[")
        return msgspec.json.decode(first_line + b"]}" if is_as_written else data, type=_List).berth
    except msgspec.DecodeError:
        return None
