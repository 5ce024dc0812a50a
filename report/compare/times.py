"""When a run or a row is from, and the periods that a log is cut into. All times are UTC."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from demur.catalog.errors import InputError
from demur.catalog.time_columns import BY_REPLY
from demur.report.scores.groups import item_value
from demur.runs.store.grid import CellGrid
from demur.runs.store.stored import StoredRun

Times = NDArray[np.datetime64]

# From the shortest up, each with the unit that it is written to.
PERIODS = {"minute": "m", "hour": "m", "day": "D", "week": "D", "month": "M", "year": "Y"}

_SECONDS = "datetime64[s]"
_MOST_PERIODS, _FEWEST_ROWS = 31, 50
# From 2000 to 2100. A number outside is a duration, or a zero that stands for no time.
_EARLIEST_S, _LATEST_S = 946_684_800, 4_102_444_800
_IN_A_NAME = re.compile(r"(?<!\d)(20\d\d)-(0[1-9]|1[0-2])(?:-(\d\d))?(?!\d)")


def seconds_of(text: str | None) -> int | None:
    """Since 1970, from ISO 8601 or from a count of seconds or their thousandths or less."""
    if not text:
        return None
    with suppress(ValueError):
        counts = (float(text) / 1000**k for k in range(4))
        if found := next((n for n in counts if _EARLIEST_S <= n < _LATEST_S), None):
            return int(found)
    with suppress(ValueError):
        text = text.removesuffix(" UTC")
        at = datetime.fromisoformat(f"{text}-01" if re.fullmatch(r"\d{4}-\d\d", text) else text)
        found = (at if at.tzinfo else at.replace(tzinfo=UTC)).timestamp()
        return int(found) if _EARLIEST_S <= found < _LATEST_S else None
    return None


def times_of(grids: Sequence[CellGrid], column: str) -> dict[CellGrid, Times]:
    """[prompts, trials or 1], with NaT where there is no time that can be read."""
    if column.endswith(BY_REPLY):
        return {grid: _by_reply(grid, column) for grid in grids}
    items = {grid.bench: grid.items for grid in grids}
    each = {
        bench: np.array([seconds_of(item_value(item, column)) for item in own], _SECONDS)[:, None]
        for bench, own in items.items()
    }
    return {grid: each[grid.bench] for grid in grids}


def _by_reply(grid: CellGrid, column: str) -> Times:
    found = np.full(grid.cells.shape, None, _SECONDS)
    for row, (item, replied) in enumerate(zip(grid.items, grid.planned, strict=True)):
        told = item.columns.get(column)
        if isinstance(told, str):
            # An exported table holds it as JSON.
            with suppress(ValueError):
                told = json.loads(told)
        own = told.get(grid.arm.model.name) if isinstance(told, dict) else None
        if isinstance(own, list) and len(own) == replied.sum():
            found[row, replied] = np.array([seconds_of(str(t).strip()) for t in own], _SECONDS)
    return found


def date_of(run: StoredRun) -> tuple[np.datetime64, str]:
    """A source's date, and whether its "snapshot", "name" or "start" gave it. Raises InputError."""
    named = _IN_A_NAME.search(run.name) or _IN_A_NAME.search(run.folder.path.name)
    for by, text in (
        ("snapshot", run.manifest.plan.snapshot),
        ("name", named and named[0]),
        ("start", None if run.is_table else run.manifest.created),
    ):
        if seconds := seconds_of(text):
            return np.datetime64(seconds, "s"), by
    raise InputError(
        f"--trend: {run.name} has no date. Put one in the file's name, as in 2026-05-01.csv, or "
        "name the column that holds each row's time with --time."
    )


def starts(times: Times, period: str) -> Times:
    """Of each time's period. A week starts on Monday."""
    if period == "week":
        # NumPy's weeks start on Thursday.
        shift = np.timedelta64(3, "D")
        mondays: Times = (times + shift).astype("datetime64[W]") - shift
        return mondays.astype(_SECONDS)
    unit = "h" if period == "hour" else PERIODS[period]
    return times.astype(f"datetime64[{unit}]").astype(_SECONDS)


def period_for(times: Times) -> str:
    """The shortest that gives few enough points to read, with enough rows in a typical one.

    Failing that, the longest that gives two points.
    """
    chosen, days = "day", len(np.unique(starts(times, "day")))
    for period in PERIODS:
        sizes = np.unique(starts(times, period), return_counts=True)[1]
        if len(sizes) < 2:
            break
        # Rows that come in one batch a day are by the day, however short the batch.
        chosen = "day" if PERIODS[period] == "m" and len(sizes) == days else period
        if len(sizes) <= _MOST_PERIODS and np.median(sizes) >= _FEWEST_ROWS:
            break
    return chosen


def written(time: np.datetime64, unit: str) -> str:
    return str(time.astype(f"datetime64[{unit}]")).replace("T", " ")
