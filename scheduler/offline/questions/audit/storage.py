"""Volumes and devices that are not where, or not whose, they should be."""

from collections.abc import Iterator

from scheduler import Pod
from scheduler.offline.diagnosis.lost_volumes import way_back
from scheduler.offline.diagnosis.sentences import whereabouts
from scheduler.offline.diagnosis.volumes import named_nodes, named_zones
from scheduler.offline.questions.audit.findings import Finding, Subject, finding
from scheduler.plugins.volumes.zone import full_reach


def unreachable_volumes(subject: Subject) -> Iterator[Finding]:
    cluster, storage = subject.cluster, subject.cluster.storage
    users: dict[str, list[Pod]] = {}
    for pod in (*subject.running, *subject.pending):
        for use in pod.claims:
            users.setdefault(use.key, []).append(pod)
    for claim in subject.track(list(storage.claims.values()), "Reaching volumes"):
        volume = storage.volume_of(claim)
        if not (volume or claim.volume_name) or (volume and full_reach(volume, cluster).any()):
            continue
        if not subject.reports("unreachable-volume", claim):
            continue
        nodes = named_nodes(volume) if volume else []
        zones = sorted(named_zones(volume)) if volume and not nodes else []
        yield finding(
            "unreachable-volume",
            f"The volume of the claim {claim.key} {whereabouts(volume) if volume else 'is gone'}.",
            users.get(claim.key, ()),
            [
                *filter(None, [way_back(claim, cluster)]),
                f"delete the claim {claim.key} (THIS LOSES DATA)",
            ],
            nodes=nodes,
            zone=zones[0] if zones else None,
            claims=[claim.key],
        )
