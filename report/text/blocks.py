"""What a command shows, as lines and tables of plain text. It imports nothing heavy."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Line(NamedTuple):
    text: str = ""
    style: str = ""


@dataclass
class Table:
    """The first `labels` columns name a row; the others are numbers."""

    title: str
    header: list[str]
    rows: list[list[str]]
    labels: int = 1


Block: TypeAlias = Line | Table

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
