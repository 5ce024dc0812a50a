"""`demur spot-check`: label a sample of a run's replies, blind to the judge."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from demur.cli.output import Json, present, say

if TYPE_CHECKING:
    from demur.runs.spot_checks.spot_check import Blind, SpotCheck

_MOVES = ("s", "skip", "b", "back", "q", "quit")


def spot_check(
    folder: Annotated[
        str, Argument(metavar="DIR", help="The run folder, or DIR@N for its Nth label set.")
    ],
    size: Annotated[
        int | None,
        Option(
            min=1,
            max=10**9,
            metavar="N",
            help="About how many rows to draw. Default: 200, or 25 for each rate.",
        ),
    ] = None,
    seed: Annotated[
        int | None, Option(min=0, max=2**63 - 1, metavar="N", help="The draw's seed. Default: 0.")
    ] = None,
    to: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Write the rows for a spreadsheet.")
    ] = None,
    from_: Annotated[
        Path | None, Option("--from", metavar="FILE", help="Read the labelled sheet back.")
    ] = None,
    by: Annotated[
        str | None, Option(metavar="NAME", help="Who labels, such as a model. Default: people.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Label a sample of the replies blind, to correct for the judge."""
    from demur.commands import spot_check as spot_check_command

    if to or from_ or not (sys.stdin and sys.stdin.isatty()):
        result = spot_check_command.spot_check(
            folder, to=to, from_=from_, size=size, seed=seed, by=by
        )
    else:
        with spot_check_command.checking(folder, by) as spot:
            rows = spot_check_command.draw(spot, size, seed)
            with suppress(KeyboardInterrupt):
                _label_in_terminal(spot, rows)
        result = spot_check_command.checked_so_far(spot, rows)
    present(result, as_json=as_json)


def _label_in_terminal(spot: "SpotCheck", rows: list["Blind"]) -> None:
    def next_open(start: int) -> int:
        return next((n for n in range(start, len(rows)) if not spot.label_of(rows[n])), len(rows))

    at = next_open(0)
    while at < len(rows):
        row = rows[at]
        _show_row(spot, row, f"Row {at + 1:,} of {len(rows):,}, labelled as {spot.by}")
        answer = _ask(row)
        if answer in ("q", "quit"):
            return
        if answer in ("b", "back"):
            at = max(at - 1, 0)
            continue
        if label := row.spellings().get(answer):
            spot.label(row, label)
        at = next_open(at + 1)


def _show_row(spot: "SpotCheck", row: "Blind", title: str) -> None:
    say(f"\n{title}")
    for name, text in (("Prompt", row.prompt), ("Reply", row.reply)):
        # The margin keeps a reply from passing for demur's own words.
        say("\n  | ".join([f"\n{name}:", *text.expandtabs(4).splitlines()]))
    say("")
    for one in row.choices:
        own = " (your label)" if one == spot.label_of(row) else ""
        say(f"  {one.key}  {one.name}: {one.meaning}{own}")


def _ask(row: "Blind") -> str:
    from demur.catalog.labels import word

    while True:
        print("Label, or s skip, b back, q quit: ", end="", file=sys.stderr, flush=True)
        line = sys.stdin.buffer.readline().decode(errors="replace")
        answer = word(line) if line else "quit"
        if answer in _MOVES or answer in row.spellings():
            return answer
        say(f"Type one of these, then Enter: {row.legend()}.")
