"""A forecast as a page: zones, their nodes, and the pods and volumes there."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from scheduler.model import Node
from scheduler.offline.diagnosis.volumes import named_zones, zones_of
from scheduler.offline.output.forecast import headline, origin, trouble_tables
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
from scheduler.offline.questions.simulate import Forecast
from scheduler.offline.records import zone_of
from scheduler.offline.simulation.simulator import Simulation
from scheduler.plugins.volumes.zone import full_reach

# Past this a browser labours, so the pods and volumes that nothing happens to are only counted.
_MOST_BYSTANDERS = 3000
_MOST_ROWS = 1000
_LEGEND = (
    Chip("stays"),
    Chip("+ arrives", "arrives"),
    Chip("→ moves away", "leaves"),
    Chip("✕ does not run", "stuck"),
    Chip("volume, by its claim", "volume"),
    Chip("✕ volume that strands a pod", "volume stuck"),
)


def render_page(forecast: Forecast, simulation: Simulation) -> str:
    return page(
        "berth simulate",
        tag("h1", headline(forecast)),
        *notes(forecast.notes),
        chips(_LEGEND),
        *(_table(*each) for each in trouble_tables(forecast)),
        _Map(forecast, simulation).render(),
    )


def _table(title: str, header: list[str], rows: list[list[str | list[str]]]) -> Html:
    def cell(lines: str | list[str]) -> Html:
        return tag(
            "td", *(tag("div", line) for line in ([lines] if isinstance(lines, str) else lines))
        )

    head = tag("tr", *(tag("th", column) for column in header))
    body = (tag("tr", *map(cell, row)) for row in rows[:_MOST_ROWS])
    cut = f"the first {_MOST_ROWS:,} of {len(rows):,}" if len(rows) > _MOST_ROWS else ""
    heading = tag("h2", title, " ", tag("small", cut))
    return tag("div", heading, tag("div", tag("table", head, *body), class_="scroll"))


class _Map:
    def __init__(self, forecast: Forecast, simulation: Simulation) -> None:
        self._forecast, self._cluster = forecast, simulation.cluster
        self._out = set(forecast.nodes_out)
        self._held_up = {entry.node for entry in forecast.blocked}
        self._moving = {fate.pod for fate in forecast.pods}
        self._is_crowded = len(self._cluster.pods) > _MOST_BYSTANDERS
        self._on_node: dict[str, list[Chip]] = defaultdict(list)
        self._in_zone: dict[str, list[Chip]] = defaultdict(list)
        self._place_pods()
        self._place_volumes()

    def render(self) -> Html:
        by_zone: dict[str, list[Node]] = defaultdict(list)
        for node in sorted(self._cluster.nodes, key=lambda node: (zone_of(node), node.name)):
            by_zone[zone_of(node)].append(node)
        for zone in sorted(self._in_zone):  # a volume may have outlived its zone's nodes
            by_zone.setdefault(zone, [])
        return tag("div", *(self._zone(*pair) for pair in by_zone.items()), class_="zones")

    def _place_pods(self) -> None:
        for fate in self._forecast.pods:
            if fate.node:
                self._on_node[fate.node].append(Chip(f"+ {fate.pod}", "arrives", origin(fate)))
            if fate.was_on == fate.node:
                continue
            if fate.was_on and fate.node:
                self._on_node[fate.was_on].append(Chip(f"{fate.pod} → {fate.node}", "leaves"))
            elif fate.was_on:
                self._on_node[fate.was_on].append(
                    Chip(f"✕ {fate.pod}", "stuck", fate.message or "")
                )

    def _place_volumes(self) -> None:
        """A local volume on its node, any other in each of its zones."""
        cluster, pods = self._cluster, self._forecast.pods
        involved = {link.volume for fate in pods for link in fate.volumes}
        stranding = {link.volume for f in pods if f.cause == "volume" for link in f.volumes}
        show_all = len(cluster.storage.volumes) <= _MOST_BYSTANDERS
        for volume in cluster.storage.volumes.values():
            if not (show_all or volume.name in involved):
                continue
            text = volume.claim_key or f"{volume.name} (free)"
            chip = Chip(text, "volume", volume.name)
            if volume.name in stranding:
                chip = Chip(f"✕ {text}", "volume stuck", volume.name)
            rows = np.flatnonzero(full_reach(volume, cluster))
            if len(rows) == 1 and not named_zones(volume):
                self._on_node[cluster.nodes[int(rows[0])].name].append(chip)
            else:
                for zone in zones_of(volume, cluster) or [""]:
                    self._in_zone[zone].append(chip)

    def _zone(self, zone: str, nodes: Sequence[Node]) -> Html:
        lost = zone in self._forecast.lost_zones
        title = (f"Zone {zone}" if zone else "No zone") + (", lost" if lost else "")
        volumes = self._in_zone[zone]
        shelf = tag("div", tag("h3", "Volumes"), chips(volumes), class_="node") if volumes else ""
        return tag(
            "section",
            tag("h2", title, " ", tag("small", f"{len(nodes)} node(s)")),
            *map(self._node, sorted(nodes, key=lambda node: node.name not in self._on_node)),
            shelf,
            class_="out" if lost else "",
        )

    def _node(self, node: Node) -> Html:
        staying = sorted(
            pod.key for pod in self._cluster.pods_on(node.name) if pod.key not in self._moving
        )
        bystanders = map(Chip, staying)
        if self._is_crowded and staying:
            bystanders = map(Chip, [f"{len(staying)} pod(s) stay"])
        out = node.name in self._out
        state = "drained" if node.name in self._forecast.drained_nodes else "lost" if out else ""
        state = "its drain is held up" if node.name in self._held_up else state
        return tag(
            "div",
            tag("h3", node.name, " ", tag("small", state or ("cordoned" if node.cordoned else ""))),
            Html() if out else meters(shares_in_use(node, self._cluster)),
            chips([*self._on_node.get(node.name, ()), *bystanders]),
            class_="node out" if out else "node",
        )
