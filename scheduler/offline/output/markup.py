"""Self-contained pages, which need no script or network."""

from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from typing import NamedTuple

from scheduler import Cluster, Node
from scheduler.errors import printable

_HEAD = (
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; """
    """style-src 'unsafe-inline'">"""
)
PAGE_START = f'<!doctype html>\n<html lang="en"><head>{_HEAD}'
_MOST_NOTES = 20


class Html(str):
    """Markup. Any other text is escaped on its way into an element."""


class Chip(NamedTuple):
    text: str
    style: str = ""
    hint: str = ""


def tag(name: str, *children: str, **attributes: str) -> Html:
    given = "".join(f' {k.rstrip("_")}="{_safe(v)}"' for k, v in attributes.items() if v)
    inner = "".join(child if isinstance(child, Html) else _safe(child) for child in children)
    return Html(f"<{name}{given}>{inner}</{name}>")


def _safe(text: str) -> str:
    return escape(printable(text))


def chips(listed: Iterable[Chip]) -> Html:
    items = [tag("li", chip.text, class_=chip.style, title=chip.hint) for chip in listed]
    return tag("ul", *items, class_="chips") if items else Html()


def page(title: str, *body: str) -> str:
    style = tag("style", Html((files(__package__) / "page.css").read_text()))
    return f"{PAGE_START}{tag('title', title)}{style}</head>{tag('body', *body)}</html>\n"


def notes(lines: Sequence[str]) -> list[Html]:
    more = [f"and {len(lines) - _MOST_NOTES:,} more notes"] if len(lines) > _MOST_NOTES else []
    return [tag("div", line, class_="faint") for line in [*lines[:_MOST_NOTES], *more]]


def shares_in_use(node: Node, cluster: Cluster) -> dict[str, float]:
    row = cluster.nodes.rows[cluster.nodes.index(node.name)]
    return {
        label: row.requested.get(resource, 0) / max(row.allocatable(resource), 1)
        for resource, label in (("cpu", "CPU"), ("memory", "memory"))
    }


def meters(shares: dict[str, float]) -> Html:
    spans = (
        tag("span", f"{label} ", tag("meter", value=f"{share:.2f}"), f" {share:.0%}")
        for label, share in shares.items()
    )
    return tag("div", *spans, class_="usage")
