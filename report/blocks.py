"""What a command shows, as lines and tables of plain text. It imports nothing heavy."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from demur.report.tables import Table

_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Line(NamedTuple):
    text: str = ""
    style: str = ""


Block: TypeAlias = "Line | Table"

SIMULATED = Line(
    "SIMULATED: these replies came from demur's simulator, and say nothing of any model.\n",
    "yellow",
)


def printable(text: str) -> str:
    """Text from a file or a server, with what could steer a terminal spelled out."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def lines_of(block: Block) -> Iterator[Line]:
    if isinstance(block, Line):
        yield block
        return
    if block.title:
        yield Line(block.title, "bold")
    yield from aligned(block.header, block.rows, block.labels)
    yield Line()


def aligned(header: Sequence[str], rows: Sequence[Sequence[str]], labels: int) -> Iterator[Line]:
    """The first `labels` columns are set to the left. Nothing is ever cut short to fit."""
    from rich.cells import cell_len

    lines = [[printable(cell).replace("\n", " ") for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = [
            cell + gap if column < labels else gap + cell
            for column, (cell, gap) in enumerate(zip(line, gaps, strict=True))
        ]
        yield Line("  ".join(cells).rstrip(), "" if number else "underline")


def some(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"


def dollars(usd: float | None) -> str:
    if usd is None:
        return "unknown"
    return f"${usd:,.2f}" if usd >= 1 or not usd else f"${usd:.4f}" if usd >= 1e-4 else "<$0.0001"
