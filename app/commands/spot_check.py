"""`demur spot-check`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from demur.api.notices import say
from demur.api.results import Result, View, shown
from demur.engine.errors import InputError
from demur.options import values
from demur.options.exchanging import SpotCheckOptions
from demur.options.shared import File
from demur.report.text.blocks import Line
from demur.report.text.wording import some
from demur.runs.store.outputs import Output
from demur.runs.store.sources import open_folder

if TYPE_CHECKING:
    from demur.runs.spot_checks.spot_check import Blind, SpotCheck


def spot_check(options: SpotCheckOptions) -> Result:
    """It writes a sheet `to` be labelled, or reads the labels back `from_` one."""
    from demur.runs.spot_checks.sheet import read_sheet, write_sheet

    target, labelled = values.maybe_path(options.to), values.maybe_path(options.from_)
    if labelled and (target or options.size is not None or options.seed is not None):
        raise InputError("--from only reads labels. Give --to, --size and --seed in another call.")
    with checking(options.folder, options.by, target) as spot:
        if labelled:
            read_sheet(spot, drawn := spot.rows(), labelled)
        elif not target:
            raise InputError(
                "There is no terminal to label in. Write a sheet with --to FILE.csv, "
                "fill in its label column, and read it back with --from."
            )
        else:
            # Checked before the draw, which the folder keeps.
            with Output(target, "spot-check", options.overwrite).replacing():
                if drawn := draw(spot, options.size, options.seed):
                    write_sheet(spot, drawn, target)
                    written = some(len(drawn), "row")
                    say(f"Wrote {written} to {target}. Fill in the label column, then use --from.")
    return checked_so_far(spot, drawn)


@contextmanager
def checking(folder: File, by: str | None, to: File | None = None) -> Iterator["SpotCheck"]:
    from demur.runs.spot_checks.sheet import check_sheet_target
    from demur.runs.spot_checks.spot_check import spot_checking

    if by is not None and not by.strip():
        raise InputError("--by is blank. Name who labels, or leave it out for people.")
    run = open_folder(values.source(folder), say)
    if to:
        check_sheet_target(run, values.path(to))
    with spot_checking(run, by and by.strip()) as spot:
        yield spot


def draw(spot: "SpotCheck", size: int | None, seed: int | None) -> list["Blind"]:
    spot.draw(size, seed)
    if not (drawn := spot.rows()):
        say("The draw came out empty. Raise --size.")
    return drawn


def checked_so_far(spot: "SpotCheck", drawn: list["Blind"]) -> Result:
    labelled = sum(spot.label_of(row) is not None for row in drawn)
    counts = {"drawn": len(drawn), "labelled": labelled, "by": spot.by}
    line = Line(f"{labelled:,} of {len(drawn):,} drawn rows are labelled, by {spot.by}.")
    return shown(counts | {"size": spot.checks.size, "seed": spot.checks.seed}, View([line].copy))
