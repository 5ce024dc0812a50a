"""Dated runs, or the periods of a log, in order of time, with a test of each step."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from itertools import pairwise

import numpy as np

from demur.catalog.errors import InputError
from demur.catalog.time_columns import BY_REPLY, time_columns
from demur.report.compare import times
from demur.report.compare.cells import Cells, cells_of, readings, readings_of, shared
from demur.report.compare.compare import (
    Obstacle,
    Question,
    Record,
    better_of,
    evidence_for,
    give_verdict,
    metrics_of,
    place_of,
    sections_of,
    told_of,
)
from demur.report.compare.notes import section_notes
from demur.report.compare.sides import Match, Prompts, Side, match
from demur.report.scores.groups import forms, known_columns
from demur.report.text.wording import some
from demur.runs.store.grid import CellGrid, Mask
from demur.runs.store.packed_items import clusters_of, rows_of
from demur.runs.store.stored import StoredRun
from demur.scoring.metrics import Method
from demur.scoring.paired import Trials, contrast, difference
from demur.scoring.significance import holm
from demur.scoring.unpaired import unpaired

_MOST_POINTS = 1000
_Matcher = Callable[[Prompts, Prompts], Match]
_DATED_BY = {
    "snapshot": "by --snapshot",
    "name": "by the date in the name",
    "start": "by when the folder was begun",
}


@dataclass(frozen=True)
class _Moment:
    """A side, or the part of one that falls in a period."""

    time: np.datetime64
    label: str
    dated_by: str
    side: Side


class _Clock:
    """The time of each source, or of each of its rows."""

    def __init__(self, runs: Mapping[str, StoredRun], column: str | None, every: str | None):
        self.columns: dict[str, str] = {}
        self._times: dict[CellGrid, times.Times] = {}
        for source, run in runs.items():
            self._read(source, run, column)
        each = {np.unique(self._known(runs[source].grids)).tobytes() for source in self.columns}
        if column is None and len(self.columns) > 1 and len(each) == 1:
            # Every source has the same times, so they are the prompts' and not the replies'.
            self.columns, self._times = {}, {}
        if every and not self.columns:
            raise InputError(
                "--every cuts a log into periods, and no time column was found. Name it with "
                "--time, or leave --every out."
            )
        self.dates = {s: times.date_of(run) for s, run in runs.items() if s not in self.columns}
        self.period = every
        if self.columns and not every:
            self.period = times.period_for(self._known(self._times))
        days = [time for time, _ in self.dates.values()]
        apart = (u for u in "Dm" if len({times.written(t, u) for t in days}) == len(set(days)))
        self._unit = next(apart, "s")
        self._parts: dict[tuple[Prompts, int], list[tuple[np.datetime64, Prompts]]] = {}

    def _known(self, grids: Iterable[CellGrid]) -> times.Times:
        each = (np.broadcast_to(self._times[g], g.cells.shape)[g.planned] for g in grids)
        every = np.concatenate(list(each))
        known: times.Times = every[~np.isnat(every)]
        return known

    def _read(self, source: str, run: StoredRun, column: str | None) -> None:
        own = dict.fromkeys(name for item in forms(run) for name in item.columns)
        if column is not None:
            wanted = column + BY_REPLY * (column + BY_REPLY in own)
            names = known_columns([wanted], run, "--time")
        elif run.is_table or all(grid.arm.model.imported for grid in run.grids):
            names = time_columns(own)
        else:
            # A replay keeps its log's times, but its replies are from the day of the run.
            names = []
        for name in names:
            found = times.times_of(run.grids, name)
            if not all(np.isnat(each).all() for each in found.values()):
                self.columns[source] = name.removesuffix(BY_REPLY)
                self._times |= found
                return
        if column is not None:
            raise InputError(
                f"--time {column}: no row of {source} has a time there. Write it as in "
                "2026-05-01T09:30:00+02:00, or as seconds or milliseconds since 1970."
            )

    def undated(self, side: Side) -> int:
        if side.source in self.dates:
            return 0
        lacking = side.grid.planned & np.isnat(self._times[side.grid])
        return int((lacking[side.prompts.rows] & side.prompts.chosen).sum())

    def moments(self, side: Side) -> Iterator[_Moment]:
        if side.source in self.dates:
            time, by = self.dates[side.source]
            label = times.written(time, self._unit)
            # A month is not written as its first day.
            yield _Moment(time, side.source if label == f"{side.source}-01" else label, by, side)
            return
        assert self.period is not None
        whole, own = side.prompts, self._times[side.grid]
        if (key := (whole, id(own))) not in self._parts:
            starts = times.starts(own[whole.rows], self.period)
            if len(every := np.unique(starts[~np.isnat(starts)])) > _MOST_POINTS:
                raise InputError(
                    f"--every {self.period} makes {len(every):,} periods. Choose a longer one."
                )
            self._parts[key] = [(t, _part(whole, starts == t)) for t in every]
        for time, prompts in self._parts[key]:
            if side.grid.planned[prompts.rows].any():
                label = times.written(time, times.PERIODS[self.period])
                yield _Moment(time, label, "column", replace(side, prompts=prompts))

    def notes(self) -> Iterator[str]:
        if self.columns:
            names = " or ".join(dict.fromkeys(self.columns.values()))
            yield (
                f"Each point is one {self.period} of the column {names}, named by its start, in "
                "UTC. A time with no zone is taken as UTC. --every sets another period."
            )
        if len(self.columns) > 1:
            yield "Each log has points of its own. To pool logs, give them to one `demur judge`."
        for by, words in _DATED_BY.items():
            if count := sum(own == by for _, own in self.dates.values()):
                yield f"{some(count, 'source is', 'sources are')} dated {words}, in UTC."


def _part(whole: Prompts, cells: Mask) -> Prompts:
    at = np.flatnonzero(cells.any(axis=1))
    items, chosen = rows_of(whole.items, at), cells[at] & whole.chosen
    return replace(whole, items=items, rows=whole.rows[at], chosen=chosen)


def trend_of(
    runs: Mapping[str, StoredRun], definition: str | None = None, *, located: bool = False
) -> Record | None:
    """The trend that sources show unasked, if they are spread over time.

    Two undated runs are a before and after, and runs begun on one day are not a history.
    """
    try:
        clock = _Clock(runs, None, None)
        days = {times.written(time, "D") for time, _ in clock.dates.values()}
        stated = all(by != "start" for _, by in clock.dates.values())
        if clock.columns or len(days) >= (2 if stated else 3):
            return _trend(runs, Question(definition=definition, located=located), clock)
    except InputError:
        pass
    return None


def trend(
    runs: Mapping[str, StoredRun],
    question: Question,
    column: str | None = None,
    every: str | None = None,
) -> Record:
    """As docs/reference/json.md lays it out. Raises InputError if no model is there twice."""
    return _trend(runs, question, _Clock(runs, column, every))


def _trend(runs: Mapping[str, StoredRun], question: Question, clock: _Clock) -> Record:
    result: Record = {"points": [], "steps": [], "overall": []}
    evidence, notes, undated = evidence_for(runs), list(clock.notes()), 0
    obstacles: list[str] = []
    # Copies, since prompts keep the keys that they were matched by, and a log's would add up.
    matcher = cache(lambda a, b: match([replace(a), replace(b)]))
    for section in sections_of(runs, question):
        try:
            definition, metrics, remarks = metrics_of(section, section.sides, question, evidence)
        except Obstacle as obstacle:
            obstacles += obstacle.args
            continue
        undated += sum(map(clock.undated, section.sides))
        series: defaultdict[str, list[_Moment]] = defaultdict(list)
        for side in section.sides:
            series[side.model] += clock.moments(side)
        start = len(result["points"])
        for metric in metrics:
            for model, moments in series.items():
                moments.sort(key=lambda moment: moment.time)
                place = place_of(section, metric, definition) | {"model": model}
                own = [
                    (m, partial(cells_of, m.side, evidence(m.side, definition), metric))
                    for m in moments
                ]
                _add(result, place, own, question, matcher)
        notes += section_notes(section, section.sides, definition)
        notes += remarks * (not any(point["better"] for point in result["points"][start:]))
    tested = [row for row in (*result["steps"], *result["overall"]) if row["p"] is not None]
    if not tested:
        why = (
            "No model has scored replies at two times. Give two runs of one model, or a log with "
            "a time column (--time names it, and --every sets a shorter period)."
        )
        raise InputError(" ".join(["There is no trend to test.", *(obstacles[:3] or [why])]))
    for row, p in zip(tested, holm([row["p"] for row in tested]), strict=True):
        give_verdict(row, p, row.pop("way"))
    return result | {
        "period": clock.period,
        "time": next(iter(clock.columns.values()), None),
        "undated": undated,
        "notes": list(dict.fromkeys([*notes, *obstacles])),
        "sources": list(runs),
        "where": list(question.where),
        "tests": len(tested),
        "resamples": question.method.resamples,
        "seed": question.method.seed,
        "simulated": any(point["simulated"] for point in result["points"]),
    }


def _add(
    result: Record,
    place: Record,
    series: Sequence[tuple[_Moment, Callable[[], Cells]]],
    question: Question,
    matcher: _Matcher,
) -> None:
    """One model's points. A step passes over a point that has nothing to test."""
    usable, method = [], question.method
    # The cells of all the periods of a large log would take much memory.
    made = lru_cache(2)(lambda make: make())
    for moment, make in series:
        if not (cells := made(make)).planned.any():
            continue
        asked, side = np.flatnonzero(cells.asked), moment.side
        found = _whole(cells).assess(method) if len(asked) and not cells.void else None
        point = {
            **place,
            **{key: value for key, value in cells.about.items() if key != "name"},
            "time": f"{moment.time}Z",
            "when": moment.label,
            "dated_by": moment.dated_by,
            **(found.estimate._asdict() if found else dict.fromkeys(("value", "low", "high"))),
            "bounds": found and found.bounds,
            "vague": bool(found and found.vague),
            "better": better_of(cells, asked),
            "complete": side.complete,
            **({"side": side} if question.located else {}),
            **({"why": cells.void} if cells.void else {}),
        }
        result["points"].append(point)
        if point["bounds"]:
            usable.append((len(result["points"]) - 1, point, make))
    # A log starts and ends in the middle of a period, and such a stub would hide any drift.
    least = np.median([point["n"] for _, point, _ in usable] or [0]) / 2
    full = [own for own in usable if own[1]["dated_by"] != "column" or own[1]["n"] >= least]
    ends = [(full[0], full[-1])] if len(full) > 2 else []
    for key, pairs in (("steps", pairwise(usable)), ("overall", ends)):
        for (at_a, first, a), (at_b, second, b) in pairs:
            step = place | {"a": at_a, "b": at_b, "from": first["when"], "to": second["when"]}
            step["better"] = first["better"] if first["better"] == second["better"] else None
            logged = "column" in (first["dated_by"], second["dated_by"])
            result[key].append(step | _step(made(a), made(b), method, matcher, logged=logged))


def _whole(cells: Cells) -> Trials:
    asked = np.flatnonzero(cells.asked)
    clusters = clusters_of(cells.side.prompts.items)[asked]
    return cells.trials(asked, np.unique(clusters, return_inverse=True)[1])


def _step(a: Cells, b: Cells, method: Method, matcher: _Matcher, *, logged: bool) -> Record:
    """Paired where most prompts are shared. The few that recur in a log do not stand for it."""
    # No turn of a chat log is in two periods, and matching them would take much memory.
    apart = a.side.grid is b.side.grid and a.side.prompts.is_log
    matched = None if apart else matcher(a.side.prompts, b.side.prompts)
    common = len(shared([a, b], matched)[1]) if matched else 0
    paired = 2 * common >= (max if logged else min)(a.asked.sum(), b.asked.sum())
    found = None
    if not (paired and matched):
        found = unpaired(*((_whole(x), _whole(y)) for x, y in readings_of(a, b)), method=method)
    elif test := contrast(*(pairs := readings(a, b, matched)), gated=False):
        found = difference(*pairs[0], method), test.p, test.way
    row = told_of(*found[:2]) | {"way": found[2]} if found else told_of(None, None)
    return row | {"paired": bool(paired), "shared": common}
