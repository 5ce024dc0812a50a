"""The two streams: results on standard output, all else on standard error."""

import json
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from rich.console import Console

Json = Annotated[bool, typer.Option("--json", help="Print one JSON value on standard output.")]

_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Text from a file or a server, with what could steer a terminal spelled out."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def say(text: str) -> None:
    """A notice, on standard error."""
    # A closed terminal or pipe must not end a run that has calls in flight.
    with suppress(OSError):
        print(printable(text), file=sys.stderr, flush=True)


def show(text: str, style: str = "") -> None:
    """A line of results, on standard output."""
    if style and sys.stdout.isatty():
        console().print(printable(text), style=style, soft_wrap=True)
    else:
        print(printable(text), flush=True)


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]], labels: int = 1) -> None:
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
        show("  ".join(cells).rstrip(), "" if number else "underline")


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False), flush=True)


def console(*, stderr: bool = False) -> "Console":
    """A console that takes no text for markup."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"


def dollars(usd: float | None) -> str:
    if usd is None:
        return "unknown"
    return f"${usd:,.2f}" if usd >= 1 or not usd else f"${usd:.4f}" if usd >= 1e-4 else "<$0.0001"
