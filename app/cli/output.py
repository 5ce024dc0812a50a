"""The two streams: results on standard output, all else on standard error."""

import json
import sys
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from demur.api.notices import say
from demur.report.text.blocks import lines_of, printable

if TYPE_CHECKING:
    from rich.console import Console

    from demur.api.results import Result, Rows

__all__ = ["Terminal", "console", "present", "print_json", "say", "show"]


class Terminal(NamedTuple):
    """What only the command line knows: how to show the result, and which options were typed."""

    as_json: bool
    markdown: Path | None
    typed: Collection[str]


def show(text: str, style: str = "") -> None:
    """A line of results, on standard output."""
    if style and sys.stdout.isatty():
        console().print(printable(text), style=style, soft_wrap=True)
    else:
        print(printable(text), flush=True)


def present(result: "Rows | Result", *, as_json: bool) -> None:
    from demur.api.results import view_of

    view = view_of(result)
    if as_json:
        print_json(result)
    elif view.blocks:
        for block in view.blocks():
            for line in lines_of(block):
                show(*line)
    for text in view.closing:
        (say if as_json else show)(text)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False), flush=True)


def console(*, stderr: bool = False) -> "Console":
    """A console that takes no text for markup."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)
