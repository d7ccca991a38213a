"""An audit as a page to pass round: the findings, the worst first, beside the zones."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from scheduler import Cluster, Node
from scheduler.offline.output.answers import audit_headline
from scheduler.offline.output.markup import (
    Chip,
    Html,
    chips,
    meters,
    notes,
    page,
    shares_in_use,
    tag,
)
from scheduler.offline.questions.audit import Audit
from scheduler.offline.questions.audit.findings import CHECKS, Finding
from scheduler.offline.records import zone_of

_MOST_CARDS = 24  # with more nodes than this, each is a small tile
_MOST_OF_A_CHECK, _OPEN_OF_A_CHECK = 300, 5
_MOST_CHIPS = 12
_TITLES = {
    "stuck": "Pods that are stuck",
    "cannot-restart": "Pods that would not start again",
    "unreachable-volume": "Volumes that no node can reach",
    "stale-volume": "Local volumes that may not hold their data",
    "unclaimed-data": "Data that a pod would leave behind",
    "held-device": "Devices that are held for nobody",
    "quorum": "Too few replicas, now or after one loss",
    "node-loss": "No room after losing a node",
    "zone-loss": "No room after losing a zone",
    "domain-loss": "No room after losing some other domain",
    "budget": "Budgets that block every drain",
}


def render_audit(audit: Audit, cluster: Cluster) -> str:
    by_check: dict[str, list[Finding]] = {check: [] for check in audit.checks}
    for finding in audit.findings:
        by_check[finding.check].append(finding)
    summary = (
        tag("li", tag("a", f"{check}: {len(found):,}", href=f"#{check}"), class_=found[0].severity)
        if found
        else tag("li", f"{check}: none", class_="arrives")
        for check, found in by_check.items()
    )
    sections = [_section(check, found) for check, found in by_check.items() if found]
    return page(
        "berth audit",
        tag("h1", audit_headline(audit)),
        tag("ul", *summary, class_="chips"),
        *notes(audit.notes),
        tag(
            "div",
            tag("main", *sections) if sections else "",
            _Picture(audit, cluster).render(),
            class_="audit",
        ),
    )


def _section(check: str, findings: Sequence[Finding]) -> Html:
    cards = list(map(_card, findings[:_MOST_OF_A_CHECK]))
    if folded := cards[_OPEN_OF_A_CHECK:]:
        cut = f", of which {len(folded)} are here" if len(findings) > len(cards) else ""
        more = tag("summary", f"{len(findings) - _OPEN_OF_A_CHECK:,} more{cut}")
        cards[_OPEN_OF_A_CHECK:] = [tag("details", more, *folded)]
    title = tag("h2", _TITLES[check], " ", tag("small", f"{findings[0].severity}: {check}"))
    return tag("section", title, *cards, id=check)


def _card(finding: Finding) -> Html:
    names = [*map(Chip, finding.pods), *(Chip(name, "volume") for name in finding.claims)]
    remedies = tag("ul", *(tag("li", remedy) for remedy in finding.remedies), class_="remedies")
    body = tag("p", finding.message), chips(_first(names)), remedies
    return tag("article", *body, class_=f"node {finding.severity}")


def _first(listed: list[Chip]) -> list[Chip]:
    more = len(listed) - _MOST_CHIPS
    return listed[:_MOST_CHIPS] + [Chip(f"and {more:,} more", "leaves")] * (more > 0)


class _Picture:
    def __init__(self, audit: Audit, cluster: Cluster) -> None:
        self._cluster = cluster
        self._of_pod: dict[str, Finding] = {}  # the worst
        self._of_node: dict[str, list[Finding]] = defaultdict(list)
        self._of_zone: dict[str, list[Finding]] = defaultdict(list)
        for finding in audit.findings:
            for key in finding.pods:
                self._of_pod.setdefault(key, finding)
            if finding.zone:
                self._of_zone[finding.zone].append(finding)
            for name in () if finding.zone else finding.nodes:
                self._of_node[name].append(finding)

    def render(self) -> Html:
        zones: dict[str, list[Node]] = defaultdict(list)
        for node in sorted(self._cluster.nodes, key=lambda node: (zone_of(node), node.name)):
            zones[zone_of(node)].append(node)
        legend = chips(
            [Chip("✕ in an error", "error"), Chip("! in a warning", "warning"), Chip("sound")]
        )
        sections = (self._zone(zone, nodes) for zone, nodes in zones.items())
        return tag(
            "aside", tag("h2", "Zones and nodes"), legend, tag("div", *sections, class_="zones")
        )

    def _zone(self, zone: str, nodes: list[Node]) -> Html:
        title = tag(
            "h3",
            f"Zone {zone}" if zone else "No zone",
            " ",
            tag("small", f"{len(nodes):,} node(s)"),
        )
        counts = Counter(finding.check for finding in self._of_zone[zone])
        risks = chips(Chip(f"! {check}: {n:,}", CHECKS[check]) for check, n in counts.items())
        if self._cluster.nodes.count <= _MOST_CARDS:
            return tag("section", title, risks, *map(self._card, nodes))
        shares = [shares_in_use(node, self._cluster) for node in nodes]
        mean = {name: sum(each[name] for each in shares) / len(shares) for name in shares[0]}
        worst_first = sorted(nodes, key=lambda node: self._severity(node) or "~")
        tiles = tag("div", *map(self._tile, worst_first), class_="tiles")
        return tag("section", title, risks, meters(mean), tiles)

    def _severity(self, node: Node) -> str:
        return self._of_node[node.name][0].severity if self._of_node[node.name] else ""

    def _tile(self, node: Node) -> Html:
        checks = ", ".join(dict.fromkeys(finding.check for finding in self._of_node[node.name]))
        return tag("i", class_=self._severity(node), title=f"{node.name} {checks}".strip())

    def _card(self, node: Node) -> Html:
        pods = sorted(
            self._cluster.pods_on(node.name), key=lambda p: (p.key not in self._of_pod, p.key)
        )
        return tag(
            "div",
            tag("h3", node.name, " ", tag("small", "cordoned" if node.cordoned else "")),
            meters(shares_in_use(node, self._cluster)),
            chips(_first([self._chip(pod.key) for pod in pods])),
            class_=f"node {self._severity(node)}",
        )

    def _chip(self, key: str) -> Chip:
        if (finding := self._of_pod.get(key)) is None:
            return Chip(key)
        mark = "✕" if finding.severity == "error" else "!"
        return Chip(f"{mark} {key}", finding.severity, finding.message)
