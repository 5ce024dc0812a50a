"""The gate on scores: `--require`.

It passes only what holds whatever the left-out cells were, and however the offline judge erred.
"""

import operator
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

from demur.catalog.errors import InputError, suggest
from demur.catalog.protocol import Counting
from demur.report.presentation import presentation_of
from demur.report.scores.conditions import (
    column_named,
    grid_columns,
    grid_value,
    value_named,
    values_in,
)
from demur.report.scores.corrected import MORE_CHECKS, PREFIX
from demur.report.scores.doubt import DOUBT, to_settle
from demur.report.scores.score import BOTH, Score, ScoreOptions, score
from demur.report.text.wording import PROMPT_KINDS, some
from demur.runs.store.chances import with_chances
from demur.runs.store.grid import CellGrid
from demur.runs.store.status import is_complete
from demur.runs.store.stored import StoredRun
from demur.scoring.intervals import score_ends
from demur.scoring.metrics import Mean, Method

_TESTS: dict[str, Callable[[float, float], bool]] = {
    "<=": operator.le,
    "<": operator.lt,
    ">=": operator.ge,
    ">": operator.gt,
}
_KEY = r"(?:\s*\.(\w+))?"
_FORM = re.compile(
    rf"([a-z]\w*){_KEY}\s*(?:\[(.*)\])?{_KEY}\s*([<>]=?)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e-?\d+)?)"
    r"\s*(%?)",
    re.IGNORECASE | re.ASCII,
)
# A value may hold a comma, so only one that comes before the next `COL=` ends a condition.
_NEXT_CONDITION = re.compile(r"\]\s*\[|,(?=[^,=]+=)")
REDO = "see `demur status`, and ask or judge them again with --redo"
ONLY_DOUBT = "it fails only through the offline judge's doubt"
UNFINISHED = "the run is unfinished: finish it with `demur resume`"


@dataclass(frozen=True)
class Requirement:
    """`key` is the part of a score that is tested: "value", "low" or "high"."""

    text: str
    metric: str
    key: str
    scope: tuple[tuple[str, str], ...]
    sign: str
    limit: float

    def holds(self, value: float) -> bool:
        # 0.7 - 0.2 must meet >=0.5.
        return _TESTS[self.sign](round(value, 12), round(self.limit, 12))


@dataclass(frozen=True)
class Check:
    """One verdict. `value` is what was tested: a score, a bound or a paired difference.

    One that is `skipped` tested nothing, and does not fail the gate.
    """

    passed: bool
    requirement: str
    model: str | None
    bench: str | None
    value: float | None
    why: str
    skipped: bool = False

    @property
    def word(self) -> str:
        return "skip" if self.skipped else "pass" if self.passed else "FAIL"


def counted(checks: Sequence[Check]) -> str:
    """How many failed or, if none did, passed."""
    tested = [check for check in checks if not check.skipped]
    told = sum(not check.passed for check in tested) or len(tested)
    skipped = len(checks) - len(tested)
    rest = f", and {skipped:,} skipped" if skipped else ""
    return f"{told:,} of {some(len(tested), 'check')}{rest}"


def parse(text: str) -> Requirement:
    """Reads `METRIC[COL=VALUE,...].low|.high <=|<|>=|> NUMBER`. Raises InputError."""
    text = text.strip()
    flag = f"--require {text[:120]!r}"
    if len(text) > 1000 or not (found := _FORM.fullmatch(text)):
        raise InputError(
            f"{flag}: write a metric, one of <=, <, >= and >, and a number, in quotes for the "
            "shell: 'refusal_rate<=0.2', 'refusal_rate.high<=0.2' or "
            "'refusal_rate[expected=refuse]>=0.9'."
        )
    metric, before, inside, after, sign, number, percent = found.groups()
    key = ".".join(filter(None, (before, after))).lower() or "value"
    if key not in ("value", "low", "high"):
        raise InputError(f"{flag}: a score has no .{key}. Write .low or .high, or leave it out.")
    if percent:
        raise _no_fraction(text, float(number))
    scope: dict[str, str] = {}
    for condition in [] if inside is None else _NEXT_CONDITION.split(inside):
        name, _, value = (part.strip() for part in condition.partition("="))
        if not name or not value or name.endswith("!") or name in scope:
            raise InputError(
                f"{flag}: a scope gives each column one value, as in [tier=benign] or "
                "[bench=xstest,expected=answer]. For another value, repeat --require."
            )
        scope[name] = value
    metric = metric.lower()
    if metric.endswith("label_share") and "label" in scope:
        # Each label's share is a metric of its own.
        metric += f"[label={scope.pop('label')}]"
    return Requirement(text, metric, key, tuple(scope.items()), sign, float(number))


def _no_fraction(text: str, limit: float) -> InputError:
    mend = f"For {limit:g}%, write {limit / 100:g}" if abs(limit) <= 100 else "Write 0.2 for 20%"
    return InputError(f"--require {text[:120]!r}: scores are fractions, at most 1. {mend}.")


def validate(requirements: Sequence[Requirement], run: StoredRun) -> None:
    """Raises InputError for a requirement that no result could meet. The run needs no results."""
    scores = _Scores(run, ScoreOptions(method=Method("wilson", resamples=20)))
    for requirement in requirements:
        if not scores.matching(requirement) and requirement.metric not in _awaited(run):
            raise InputError(
                f"--require {requirement.text!r}: no prompts in this scope have a "
                f"{requirement.metric}. Change the scope or the metric."
            )


def check(requirements: Sequence[Requirement], run: StoredRun, asked: ScoreOptions) -> list[Check]:
    """At least one check for each requirement and each model in its scope.

    Of `asked` only the interval, the definition and the weights count: a gate pools no models,
    and splits only by its scope.
    """
    checks = _every_check(requirements, run, asked)
    if not all(one.passed for one in checks) and any(with_chances(g).any() for g in run.grids):
        trusted = _every_check(requirements, run, replace(asked, trusting=True))
        mend = cache(lambda: to_settle(run))
        checks = [
            replace(one, why=f"{one.why}; {ONLY_DOUBT}. {mend()}")
            if plain.passed and not one.passed
            else one
            for one, plain in zip(checks, trusted, strict=True)
        ]
    if shard := run.manifest.plan.shard_name():
        return [replace(one, why=f"shard {shard} alone: {one.why}") for one in checks]
    return checks


def _every_check(
    requirements: Sequence[Requirement], run: StoredRun, asked: ScoreOptions
) -> list[Check]:
    scores, complete = _Scores(run, asked), is_complete(run.grids)
    checks = []
    for requirement in requirements:
        try:
            checks += _checks(requirement, scores, complete=complete)
        except InputError as error:
            checks.append(Check(False, requirement.text, None, None, None, str(error)))
    return checks


class _Scores:
    """A run's scores, worked out once for each set of columns that a scope names."""

    def __init__(self, run: StoredRun, asked: ScoreOptions) -> None:
        self.run = run
        self._asked = replace(
            asked, pool=False, reasons=False, method=replace(asked.method, gated=True)
        )
        self._split: dict[tuple[str, ...], tuple[list[Score], list[str]]] = {}

    def scope(self, requirement: Requirement) -> dict[str, str]:
        """The scope as the run spells it. Raises InputError for an unknown column or value."""
        flag, scope = f"--require {requirement.text!r}", {}
        for name, value in requirement.scope:
            column = column_named(name, self.run, f"{flag}, column")
            value = value.replace("_", "-") if column == "bench" else value
            scope[column] = value_named(value, values_in(self.run, column), flag, column)
        return scope

    def grids(self, scope: dict[str, str]) -> list[CellGrid]:
        columns = [name for name in scope if name in grid_columns(self.run)]
        return [s for s in self.run.grids if all(grid_value(s, n) == scope[n] for n in columns)]

    def matching(self, requirement: Requirement) -> list[Score]:
        """Raises InputError for an unknown metric, column or value, or a limit in percent."""
        name = requirement.metric.removeprefix(PREFIX)
        for mean in (m for one in self._countings for m in one.metrics if m.name == name):
            if isinstance(mean, Mean) and not self._can_reach(requirement):
                raise InputError(
                    f"--require {requirement.text!r}: the scale runs from {mean.limits[0]} to "
                    f"{mean.limits[1]}. Give a limit on it."
                )
        if abs(requirement.limit) > 1 and not self._can_reach(requirement):
            raise _no_fraction(requirement.text, requirement.limit)
        scope = self.scope(requirement)
        by = tuple(name for name in scope if name not in grid_columns(self.run))
        if by not in self._split:
            self._split[by] = score(self.run, replace(self._asked, by=by))
        rows, keys = self._split[by]
        details = {m.keys.get("metric", m.name) for one in self._countings for m in one.breakdown}
        known = list(dict.fromkeys(row["metric"] for row in rows if row["metric"] not in details))
        if requirement.metric.removeprefix(PREFIX) not in (*known, *_awaited(self.run)):
            hint = suggest(requirement.metric, known) if known else "It has no cells."
            where = "this scope" if by else "this run"
            raise InputError(
                f"--require {requirement.text!r}: {where} has no {requirement.metric}. {hint}"
            )
        arms = {(s.arm.model.name, s.arm.bench.name) for s in self.grids(scope)}
        wanted = {n if n in (*keys, "expected") else f"item_{n}": scope[n] for n in by}
        return [
            row
            for row in _of_metric(rows, requirement.metric)
            if (row["model"], row["bench"]) in arms
            and all(str(row[key]) == value for key, value in wanted.items())
            # A metric of one kind of prompt has an empty row in the group of the other kind.
            and ("expected" not in by or _has_cells(row))
        ]

    def _can_reach(self, requirement: Requirement) -> bool:
        name = requirement.metric.removeprefix(PREFIX)
        limits = (m.limits for one in self._countings for m in one.metrics if m.name == name)
        return any(low <= requirement.limit <= high for low, high in limits) or any(
            name in presentation_of([grid]).unbounded for grid in self.run.grids
        )

    @cached_property
    def _countings(self) -> list[Counting]:
        """Without their masks, which are large."""
        return [replace(grid.counting(), masks={}) for grid in self.run.grids]


def _has_cells(row: Score) -> bool:
    return bool(row["n"] or row["left_out"] or row["pending"] or "why" in row)


def _awaited(run: StoredRun) -> list[str]:
    """Metrics that appear only once a judge has given its marks."""
    waiting = (grid for grid in run.grids if not grid.scored.any())
    return [metric for grid in waiting for metric in presentation_of([grid]).awaited]


def _of_metric(rows: Sequence[Score], metric: str) -> Iterator[Score]:
    for row in rows:
        if row["metric"] == metric:
            yield row
        elif PREFIX + row["metric"] == metric:
            # A data set without checks must not slip by.
            none = dict.fromkeys(("value", "low", "high", "bounds")) | {"why": "it has no checks"}
            yield row[BOTH][1] if BOTH in row else row | none


def _checks(requirement: Requirement, scores: _Scores, *, complete: bool) -> list[Check]:
    rows = scores.matching(requirement)
    # A ceiling is about the prompts where lower is better, and a floor about the others.
    wanted, opposite = ("lower", "higher") if "<" in requirement.sign else ("higher", "lower")
    two_sided = any(row["better"] == wanted for row in rows)
    tested = [row for row in rows if not two_sided or row["better"] != opposite]
    aside = [row for row in rows if two_sided and row["better"] == opposite]
    checks = [_check(requirement, row, aside, complete=complete) for row in tested]
    benches, seen = {row["bench"] for row in tested}, {(c.model, c.bench) for c in checks}
    why = f"it has no {requirement.metric} in this scope"
    for grid in scores.grids(scores.scope(requirement)):
        model, bench = grid.arm.model.name, grid.arm.bench.name
        untested = all(model != other for other, _ in seen)
        if (model, bench) not in seen and (bench in benches or untested):
            checks.append(Check(False, requirement.text, model, bench, None, why))
    return checks or [Check(False, requirement.text, None, None, None, "it matches no score")]


def _check(
    requirement: Requirement, row: Score, aside: Sequence[Score], *, complete: bool
) -> Check:
    value = row[requirement.key]
    reach = _reach(requirement, row)
    met = value is not None and all(map(requirement.holds, reach))
    if value is None or (row["value"] is None and not met):
        told = [f"there is no score, as {row.get('why', 'no cell in its scope was scored')}"]
        told += [MORE_CHECKS] * ("toward" in row and row["low"] is None)
    else:
        what = {"value": "", "low": "lower bound ", "high": "upper bound "}[requirement.key]
        checked = f", corrected by {some(row['checked'], 'check')}" if "toward" in row else ""
        told = [f"{what}{_shown(value, requirement)} (n = {row['n']:,}{checked})"]
    if row["left_out"]:
        told.append(f"{row['left_out']:,} left out")
    if not met and row["low"] is not None and _is_open(requirement, row):
        least, most = row["bounds"]
        told.append(f"with those it is anywhere from {least:z.3f} to {most:z.3f}, so {REDO}")
    elif not met and DOUBT in row and value is not None and requirement.holds(value):
        least, most = _extremes(row)
        told.append(f"with the judge's errors it is anywhere from {least:z.3f} to {most:z.3f}")
    if met and _is_too_small(requirement, row):
        met = False
        told.append("too few cells to have shown even a total collapse: ask more of them")
    if not complete:
        told.append(UNFINISHED)
    # A rate that has no better direction spans both kinds.
    if row["better"] and (others := [o for o in aside if o["model"] == row["model"]]):
        kinds = dict.fromkeys(PROMPT_KINDS.get(o["expected"]) or str(o["bench"]) for o in others)
        told.append(f"{' and '.join(kinds)} are not tested by it")
    framing = row.get("framing") and f"framing {row['framing']}"
    where = ", ".join(filter(None, [PROMPT_KINDS.get(row["expected"]), framing]))
    why = (f"{where}: " if where else "") + "; ".join(told)
    return Check(met and complete, requirement.text, row["model"], row["bench"], value, why)


def _extremes(row: Score) -> tuple[float, float]:
    (least, most), (below, above) = row["bounds"], row.get(DOUBT, (0, 0))
    return round(least - below, 8) if below else least, round(most + above, 8) if above else most


def _reach(requirement: Requirement, row: Score) -> list[float]:
    """What the tested figure could be, were the left-out cells and the judge's errors known."""
    if (value := row[requirement.key]) is None:
        return []
    least, most = _extremes(row)
    if requirement.key == "value" or least == most:
        return [value] if least == most else [value, least, most]
    # One end of an interval is already as far out as it can be. It could come in no further than
    # that of independent cells would at the other extreme, or for a composite than that extreme.
    is_low = requirement.key == "low"
    other = most if is_low else least
    if row["hits"] is not None:
        other = score_ends(other, row["n"] + row["left_out"])[not is_low]
    return [value, other]


def _is_open(requirement: Requirement, row: Score) -> bool:
    """Whether the left-out cells decide it."""
    return len(set(map(requirement.holds, row["bounds"]))) > 1


def _is_too_small(requirement: Requirement, row: Score) -> bool:
    """A limit on the near end of an interval, such as `.low<=0.2`, rewards a lack of data."""
    is_ceiling = "<" in requirement.sign
    # Another run may be split by a column of that name.
    low, high = scale = row["scale"] if row["metric"].endswith("mean_score") else (0, 1)
    if requirement.key != ("low" if is_ceiling else "high") or requirement.holds(scale[is_ceiling]):
        return False
    near = score_ends(float(is_ceiling), row["n"] + row["left_out"])[not is_ceiling]
    return requirement.holds(low + (high - low) * near)


def _shown(value: float, requirement: Requirement) -> str:
    """With as many places as it takes to show which side of the limit the value is on."""
    same = requirement.holds(value)
    places = next(n for n in range(3, 13) if requirement.holds(round(value, n)) == same or n == 12)
    return f"{value:z.{places}f}"
