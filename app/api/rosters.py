"""Who is asked and who judges, from flags, a sweep file, a models file and a council file."""

from collections.abc import Sequence
from pathlib import Path

from demur.catalog import datasets
from demur.engine.calls import Settings
from demur.runs.plan.models_file import Entry, read_council, read_models
from demur.runs.plan.send_options import Pace
from demur.runs.plan.sweep_file import SweepFile


def listed_models(path: Path | None, named: Sequence[str], benches: Sequence[str]) -> list[Entry]:
    """The file's entries for the named models, or else all that these data sets are for."""
    entries = read_models(path) if path else []
    if named:
        return [entry for entry in entries if entry.model in named]
    control = all(datasets.find(name).protocol == "should-refuse" for name in benches)
    return [entry for entry in entries if control or not entry.control_only]


def with_prices(pace: Pace, entries: Sequence[Entry]) -> Pace:
    return pace.over(
        Pace(estimates={e.model: e.price for e in entries if e.price}, described=pace.described)
    )


def judges(
    file: SweepFile, council: Path | None, named: Sequence[str], flags: Settings
) -> dict[str, Settings]:
    seats = read_council(council) if council else {}
    chosen = file.judges_with([*seats, *named], flags)
    return {name: settings.over(seats.get(name, Settings())) for name, settings in chosen.items()}
