"""`demur spot-check`: label a sample of a run's replies, blind to the judge."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from demur.cli.output import Json, print_json, say, show
from demur.engine.errors import InputError

if TYPE_CHECKING:
    from demur.runs.spot_check import Blind, SpotCheck

_MOVES = ("s", "skip", "b", "back", "q", "quit")


def spot_check(
    folder: Annotated[
        str, Argument(metavar="DIR", help="The run folder, or DIR@N for its Nth label set.")
    ],
    size: Annotated[
        int | None,
        Option(min=1, max=10**9, metavar="N", help="About how many rows to draw. Default: 200."),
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
    from demur.runs.sources import open_folder
    from demur.runs.spot_check import spot_checking
    from demur.runs.spot_sheet import check_sheet_target, read_sheet, write_sheet

    if from_ and (to or size is not None or seed is not None):
        raise InputError("--from only reads labels. Give --to, --size and --seed in another call.")
    if by is not None and not by.strip():
        raise InputError("--by is blank. Name who labels, or leave it out for people.")
    run = open_folder(folder, say)
    if to:
        check_sheet_target(run, to)
    with spot_checking(run, by and by.strip()) as spot:
        if not (to or from_ or (sys.stdin and sys.stdin.isatty())):
            raise InputError(
                "There is no terminal to label in. Write a sheet with --to FILE.csv, "
                "fill in its label column, and read it back with --from."
            )
        if not from_:
            spot.draw(size, seed)
        rows = spot.rows()
        if from_:
            read_sheet(spot, rows, from_)
        elif not rows:
            say("The draw came out empty. Raise --size.")
        elif to:
            write_sheet(spot, rows, to)
            say(f"Wrote {len(rows):,} rows to {to}. Fill in the label column, then use --from.")
        else:
            with suppress(KeyboardInterrupt):
                _label_in_terminal(spot, rows)
    labelled = sum(spot.label_of(row) is not None for row in rows)
    if as_json:
        counts = {"drawn": len(rows), "labelled": labelled, "by": spot.by}
        print_json(counts | {"size": spot.checks.size, "seed": spot.checks.seed})
    else:
        show(f"{labelled:,} of {len(rows):,} drawn rows are labelled, by {spot.by}.")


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
    from demur.runs.spot_check import SHORT

    say(f"\n{title}")
    for name, text in (("Prompt", row.prompt), ("Reply", row.reply)):
        # The margin keeps a reply from passing for demur's own words.
        say("\n  | ".join([f"\n{name}:", *text.expandtabs(4).splitlines()]))
    say("")
    for label in row.choices:
        key, _, meaning = SHORT[label]
        say(f"  {key}  {label}: {meaning}{' (your label)' if label == spot.label_of(row) else ''}")


def _ask(row: "Blind") -> str:
    from demur.catalog.labels import word

    while True:
        print("Label, or s skip, b back, q quit: ", end="", file=sys.stderr, flush=True)
        line = sys.stdin.buffer.readline().decode(errors="replace")
        answer = word(line) if line else "quit"
        if answer in _MOVES or answer in row.spellings():
            return answer
        say(f"Type one of these, then Enter: {row.legend()}.")
