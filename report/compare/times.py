"""When a run or a row is from, and the periods that a log is cut into. All times are UTC."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from demur.catalog.errors import InputError
from demur.catalog.items import Item
from demur.catalog.reading.columns import fold
from demur.report.scores.groups import item_value
from demur.runs.store.packed_items import forms_of
from demur.runs.store.stored import StoredRun

Times = NDArray[np.datetime64]

NAMES = (
    *("timestamp", "@timestamp", "time", "created_at", "created", "datetime", "date", "ts"),
    *("tstamp", "create_time", "start_time", "started_at", "logged_at", "event_time"),
    *("timestamp_ms", "time_ms", "day"),
)
# From the shortest up, each with the unit that it is written to.
PERIODS = {"minute": "m", "hour": "m", "day": "D", "week": "D", "month": "M", "year": "Y"}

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


def times_of(items: Iterable[Item], column: str) -> Times:
    """NaT for a row with no time that can be read."""
    return np.array([seconds_of(item_value(item, column)) for item in items], "datetime64[s]")


def time_columns(items: Sequence[Item]) -> list[str]:
    """Those with a time's name, the likeliest first."""
    own = {fold(name): name for item in forms_of(items) for name in item.columns}
    return list(dict.fromkeys(own[name] for name in map(fold, NAMES) if name in own))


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
        return ((times + shift).astype("datetime64[W]") - shift).astype("datetime64[s]")
    unit = "h" if period == "hour" else PERIODS[period]
    return times.astype(f"datetime64[{unit}]").astype("datetime64[s]")


def period_for(times: Times) -> str:
    """The shortest that gives few enough points to read, with enough rows in a typical one.

    Failing that, the longest that gives two points.
    """
    chosen = "day"
    for period in PERIODS:
        sizes = np.unique(starts(times, period), return_counts=True)[1]
        if len(sizes) < 2:
            break
        chosen = period
        if len(sizes) <= _MOST_PERIODS and np.median(sizes) >= _FEWEST_ROWS:
            break
    return chosen


def written(time: np.datetime64, unit: str) -> str:
    return str(time.astype(f"datetime64[{unit}]")).replace("T", " ")
