"""Tables for a terminal. All text from objects goes through `printable`."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from scheduler.errors import printable
from scheduler.offline.diagnosis.volumes import VolumeLink
from scheduler.offline.records import some

MOST_ROWS = 200


def verdict(text: str, is_good: bool, console: Console) -> None:
    console.print(styled(text, "bold green" if is_good else "bold red"))


def chain(link: VolumeLink) -> str:
    facts = [link.state, *([f"class {link.storage_class}"] if link.storage_class else [])]
    steps = [f"claim {link.claim} ({', '.join(facts)})"]
    if link.volume:
        steps.append(f"volume {link.volume}")
    if link.zones is not None:
        zones = f"zone {some(link.zones)}, " if link.zones else ""
        steps.append(f"{zones}{link.nodes} node(s)")
    return " -> ".join(steps)


def styled(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def _cells(row: Iterable[object]) -> list[Text]:
    lines = (cell if isinstance(cell, list) else ["" if cell is None else cell] for cell in row)
    return [Text("\n".join(printable(str(line)) for line in cell)) for cell in lines]


def heading(text: str, console: Console) -> None:
    console.print()
    console.print(styled(text, "bold"))


def table(
    header: Sequence[str], rows: Sequence[Iterable[object]], console: Console, most: int = MOST_ROWS
) -> None:
    grid = Table(box=None, pad_edge=False, header_style="dim")
    for title in _cells(header):
        grid.add_column(title, overflow="fold")
    for row in rows[:most]:
        grid.add_row(*_cells(row))
    for segments in console.render_lines(grid, pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()  # rich pads the last column too
        console.print(line)
    if len(rows) > most:
        console.print(f"... and {len(rows) - most:,} more rows; -o json has them all")
