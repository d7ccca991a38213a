"""Lays files over a cluster."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import chain
from typing import NamedTuple

from rich.progress import Progress

from scheduler.config import Setup
from scheduler.core.settings import Settings
from scheduler.errors import UserError
from scheduler.framework.operator import Operator
from scheduler.model import Budget, Kind, Node, Pod
from scheduler.model.kinds import identify
from scheduler.model.placeholder import JOB_PREFIX, is_placeholder
from scheduler.model.storage import Claim, Volume
from scheduler.offline.reading.admission.quotas import ResourceQuota
from scheduler.offline.reading.applying import Applier, blaming, checked_manifest
from scheduler.offline.reading.defaults import admit
from scheduler.offline.reading.estimates import Estimates
from scheduler.offline.reading.files import Document, read_documents
from scheduler.offline.reading.inventory import Inventory, WorkloadName
from scheduler.offline.reading.kinds import (
    ADMISSION_KINDS,
    WORKLOAD_KINDS,
    Autoscaler,
    DaemonSet,
    Job,
)
from scheduler.offline.reading.other_kinds import why_it_matters
from scheduler.offline.reading.snapshots import (
    FORMAT,
    kinds_in,
    migrate,
    note_what_snapshots_lack,
    snapshots_among,
)
from scheduler.offline.reading.updates import autoscale
from scheduler.text.spelling import did_you_mean


class Sources(NamedTuple):
    files: Sequence[str] = ()
    kubeconfig: str | None = None
    context: str | None = None
    namespace: str | None = None
    live: bool = False  # the cluster is read even if the files hold nodes
    followed: Callable[[Inventory], None] | None = None  # loads a cluster that needs no listing


def load(
    sources: Sources,
    settings: Settings,
    progress: Progress,
    operators: Sequence[type[Operator]] = (),
) -> Inventory:
    """The files' objects, over the live cluster's unless the files hold nodes of their own."""
    inventory = Inventory(settings.kinds, time.time())
    documents, others, lists = _by_kind(sources.files, inventory, progress)
    if sources.followed:
        sources.followed(inventory)
    elif sources.live or not documents[Node]:
        _read_cluster(sources, inventory, progress)
    inventory.namespace = sources.namespace or inventory.namespace
    snapshots = snapshots_among(documents[Node])
    inventory.is_saved = bool(snapshots)
    inventory.is_of_old_format = any(header.format < FORMAT for header in snapshots.values())
    whole = set(inventory.kinds) if inventory.is_live else kinds_in(snapshots, inventory)
    held = {*lists, *(kind for kind in documents if documents[kind])}
    inventory.absent |= set(inventory.kinds) - held - whole
    # The other files change what these describe, whichever comes first on the command line.
    dumps = {document.origin.source for document in documents[Node]}
    dumps |= {document.origin.source for document in documents[Pod] if document.is_stored}
    changeable: list[Kind] = [*WORKLOAD_KINDS, Budget, Claim, Autoscaler, *ADMISSION_KINDS]
    for kind in changeable:
        documents[kind].sort(key=lambda document: document.origin.source not in dumps)

    applier = Applier(inventory, dumps)
    estimates = Estimates(operators, chain(others, *documents.values()), applier, inventory)
    in_order = [(kind, document) for kind in inventory.kinds for document in documents[kind]]
    stored = [(kind, document) for kind, document in in_order if document.is_stored]
    written = [(kind, document) for kind, document in in_order if not document.is_stored]
    has_cluster = inventory.is_live or inventory.is_saved
    for kind, document in progress.track(stored, description="Decoding"):
        source = document.origin.source
        try:  # a `with` for each object would take a tenth of the time
            if written and kind in ADMISSION_KINDS:  # nothing else looks at their types
                checked_manifest(document, [])
            # A snapshot lacks no pod that the cluster had.
            applier.load(
                kind, document, has_cluster and source not in dumps, source not in snapshots
            )
        except (ValueError, RecursionError):
            with blaming(document.origin, document.kind):
                raise
    _drop_placeholders(inventory)
    migrate(inventory)
    inventory.absent |= set(_kinds_left_out(inventory)) - whole
    for are_rules in (True, False):
        for kind, document in progress.track(written, description="Checking"):
            if (kind in ADMISSION_KINDS) == are_rules:
                with blaming(document.origin, document.kind):
                    applier.create(kind, document)
        if are_rules:
            _start_admission(inventory)
    estimates.apply(dumps)
    autoscale(applier.autoscalers, inventory)
    _pass_over([each for each in others if not estimates.takes(each)], dumps, inventory)
    if len(inventory.new_nodes) == len(inventory.objects(Node)):  # they are the whole cluster
        inventory.new_nodes.clear()
    inventory.changes_the_cluster = any(
        kind not in (*WORKLOAD_KINDS, Pod) and document.origin.source not in dumps
        for kind, document in written
    )
    if 0 < lists[Pod] <= 2 and lists[None] and lists[DaemonSet]:
        why = "without --all-namespaces it lacks most namespaces' pods, so nodes seem emptier"
        inventory.pass_over("The cluster-info dump", why)

    inventory.volume_controller.sync()  # stored claims that are unbound stay so: they are stuck
    pods = inventory.objects(Pod).values()
    for pod in (pod for pod in pods if pod.resource_claims):
        inventory.claim_controller.reconsider(pod)
    inventory.claim_controller.sync()
    in_use = {pod.namespace for pod in pods}
    for name in sorted(in_use.union(name.namespace for name in inventory.origins)):
        if not inventory.has("Namespace", name):
            admit({"kind": "Namespace", "metadata": {"name": name}}, inventory)
    note_what_snapshots_lack(snapshots, settings, inventory)
    return inventory


def note_extenders(setup: Setup, inventory: Inventory) -> None:
    if setup.file.extenders:
        inventory.pass_over("The config's extenders", "they are not asked, and could refuse nodes")


def _by_kind(
    files: Sequence[str], inventory: Inventory, progress: Progress
) -> tuple[dict[Kind, list[Document]], list[Document], Counter[Kind | None]]:
    """The objects of the kinds that are read, the others, and how many Lists each kind has."""
    documents: dict[Kind, list[Document]] = defaultdict(list)
    others: list[Document] = []
    lists: Counter[Kind | None] = Counter()
    find_kind = cache(inventory.find_kind)
    for document in read_documents(files, progress, inventory.note):
        if document.is_list:
            lists[find_kind(document.api_version, document.kind.removesuffix("List"))] += 1
        elif kind := find_kind(document.api_version, document.kind):
            documents[kind].append(document)
        else:
            _refuse_misspelt_kind(document, inventory)
            others.append(document)
    if files and not documents and not others:
        raise UserError(f"there is no Kubernetes object in {', '.join(files)}")
    return documents, others, lists


def _drop_placeholders(inventory: Inventory) -> None:
    """They repeat Berth's holds for kube-scheduler, and a simulation makes holds of its own."""
    for pod in filter(is_placeholder, inventory.all(Pod)):
        inventory.delete(Pod, pod.key)
    for job in inventory.all(Job):
        if (
            job.name.startswith(JOB_PREFIX)
            and inventory.manifest(job)["spec"].get("parallelism") == 0
        ):
            inventory.delete(Job, job.key)
            inventory.origins.pop(WorkloadName(job.namespace, job.kind, job.name), None)


def _kinds_left_out(inventory: Inventory) -> Iterator[Kind]:
    """A dump lacks them even if the user's own files have some."""
    claims, pods = inventory.objects(Claim).values(), inventory.objects(Pod).values()
    if not claims and any(pod.claims and pod.node_name for pod in pods):
        yield Claim
    if not inventory.objects(Volume) and any(claim.is_bound for claim in claims):
        yield Volume


def _start_admission(inventory: Inventory) -> None:
    inventory.admission.start()
    for quota in inventory.all(ResourceQuota):
        if quota.not_counted:
            why = f"Berth does not count {', '.join(quota.not_counted)}"
            inventory.pass_over(f"{quota.kind} {quota.key}", why)


def _pass_over(documents: list[Document], dumps: set[str], inventory: Inventory) -> None:
    """Whatever a dump's own objects make is in the dump already."""
    ignored: Counter[str] = Counter()
    names = {kind.kind for kind in inventory.kinds}
    for document in documents:
        why = why_it_matters(document.api_version, document.kind)
        if why and not (document.is_stored and document.origin.source in dumps):
            tell = inventory.pass_over if document.is_stored else inventory.leave_out
            tell(f"{document.kind} {identify(document.raw).key}".strip(), why)
        else:
            namesake = f" of {document.api_version}" if document.kind in names else ""
            ignored[document.kind + namesake] += 1
    if ignored:
        counts = ", ".join(f"{count} {kind}" for kind, count in sorted(ignored.items()))
        inventory.note(f"Ignored: {counts}")


def _refuse_misspelt_kind(document: Document, inventory: Inventory) -> None:
    kind = document.kind
    siblings = [ours.kind for ours in inventory.kinds if ours.api_version == document.api_version]
    siblings += ["List"] if document.api_version == "v1" else []
    advice = did_you_mean(kind, set(siblings) - {kind}, likeness=0.8)
    if advice or not (kind.isascii() and kind.isalnum()):
        raise UserError(f"{document.origin}: there is no kind {kind}{advice}")


def _read_cluster(sources: Sources, inventory: Inventory, progress: Progress) -> None:
    # Imported here: a second of start-up that files alone do not need.
    import asyncio

    from scheduler.offline.reading.cluster import read_cluster

    try:
        asyncio.run(read_cluster(sources.kubeconfig, sources.context, inventory, progress))
    except UserError as error:
        if sources.files and not sources.live:
            raise UserError(f"the files hold no Node, so a cluster is needed: {error}") from None
        raise
    inventory.is_live = True
