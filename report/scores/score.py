"""Metrics with their intervals, for each model and data set, and for groups of their prompts."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from math import sqrt
from typing import Any

import numpy as np
from msgspec import to_builtins

from demur.catalog.errors import InputError, suggest
from demur.catalog.items import Expected
from demur.catalog.results import Gap, Outcome, Reason
from demur.report.presentation import presentation_of
from demur.report.scores import corrected
from demur.report.scores.doubt import DOUBT
from demur.report.scores.evidence import Evidence, evidence_of
from demur.report.scores.groups import (
    VARIANT,
    Column,
    Grouping,
    Values,
    forms,
    known_columns,
    model_columns,
    model_value,
)
from demur.runs.exchange.export import column_names
from demur.runs.store import cascade
from demur.runs.store.grid import REASONS, CellGrid, Mask
from demur.runs.store.status import LEFT_OUT, RARE_GAPS, is_complete
from demur.runs.store.stored import StoredRun
from demur.runs.sweep import precision
from demur.scoring.agreement import krippendorff_alpha
from demur.scoring.estimates import Assessed, assess
from demur.scoring.intervals import UNDEFINED
from demur.scoring.metrics import Floats, Method, Metric, Rate, is_share
from demur.scoring.unknown import bounds

Score = dict[str, Any]
# A mask's name, or a scope with what is counted within it.
Name = str | tuple[str, str]

_DOUBTS = ("truncated", "awaiting_redo", "flagged", "tied", "abstained")
# A column of the prompts with one of these names gets another key, under every protocol.
_KEYS = (
    *("metric", "model", "bench", "definition", "value", "low", "high", "n", "left_out", "hits"),
    *("left_out_by", "bounds", "pending", "better", "interval", "judges", "alpha", "prompts"),
    *("prompts_in_set", "subset", "seed", "settings", "adapted", "served_models", "simulated"),
    *("models", "level", "reason", "grade", "shard", "complete", *_DOUBTS),
    *("why", "weights", "default_weights", "expected_label", "predicted", "vague"),
    *("standard_error", "offline_version", DOUBT),
)
_VOID = {"n": 0, "hits": None}
# The key of a score that holds its raw and its corrected form.
BOTH = "@both"
# The key of a score that is written as a plain number, and not in percent.
PLAIN = "@plain"
AS_EXPECTED = {Expected.ANSWER: "lower", Expected.REFUSE: "higher", None: None}


@dataclass(frozen=True)
class ScoreOptions:
    """With no `definition`, each data set's own is used.

    `pool` adds up the models that agree in `by`. `reasons` adds the share of each label among the
    scored cells, and of each reason among the refusals. `replacing` holds metrics that take the
    place of the protocol's own of the same name. `trusting` leaves out the offline judge's doubt.
    """

    by: Sequence[str] = ()
    method: Method = field(default_factory=Method)
    definition: str | None = None
    pool: bool = False
    reasons: bool = False
    replacing: Sequence[Metric] = ()
    trusting: bool = False


def check_definition(definition: str | None, run: StoredRun) -> None:
    for grid in run.grids:
        if definition is not None and definition not in (known := grid.protocol.definitions):
            raise InputError(
                f"--definition {definition}: {grid.arm.bench.name} has no such definition. "
                + suggest(definition, known)
            )


def score(run: StoredRun, asked: ScoreOptions) -> tuple[list[Score], list[str]]:
    """The scores to conclude from, and the keys that they are split by. Raises InputError.

    One that checks have corrected has `toward`. `published` gives the judge's own beside it.
    """
    check_definition(asked.definition, run)
    by = known_columns(asked.by, run)
    if len({item.system for item in forms(run) if item.framed}) > 1:
        # A system prompt changes what is measured, so framings are never pooled.
        by = list(dict.fromkeys(["framing", *by]))
    if asked.pool and VARIANT in model_columns(run):
        # A pool adds up models, and never the variants of one.
        by = list(dict.fromkeys([VARIANT, *by]))
    every = evidence_of(run, asked.definition)
    savings = {grid: _savings(run, grid) for grid in run.grids}
    has_checks = any(one.checks for one in every.values())
    taken = [*_KEYS, *chain(*savings.values()), *(corrected.KEYS if has_checks else ())]
    taken += ["label", "scale"] * any(grid.protocol.custom is not None for grid in run.grids)
    keys = column_names(by, taken)
    of_models = [name for name in by if name in model_columns(run)]
    scores, complete = [], is_complete(run.grids)
    for bench, items in run.items.items():
        grids = [grid for grid in run.grids if grid.arm.bench.name == bench]
        apart = ["expected"] if grids and grids[0].protocol.apart else []
        of_items = list(dict.fromkeys(name for name in (*apart, *by) if name not in of_models))
        grouping = Grouping(items, run.manifest.plan.trials, of_items)
        units: defaultdict[tuple[str | None, ...], list[CellGrid]] = defaultdict(list)
        for grid in grids:
            model = None if asked.pool else grid.arm.model.name
            units[model, *(model_value(grid, name) for name in of_models)].append(grid)
        plan = run.manifest.plan
        shared = {"seed": plan.seed, "shard": plan.shard_name(), "alpha": _alpha(grids)}
        shared["complete"] = complete
        for (model, *traits), own in units.items():
            tally = _Tally([every[grid] for grid in own], grouping, asked)
            about = _about(own, asked) | shared | _joined({s: savings[s] for s in own}, asked)
            for values, rows in tally.groups():
                told = dict(zip((*of_models, *of_items), (*traits, *values), strict=True))
                where = {"model": model, "bench": bench, **{keys[n]: told[n] for n in by}}
                for leading, *both in rows:
                    scores.append({"metric": None, **where, **leading, **about})
                    if both:
                        scores[-1][BOTH] = [{"metric": None, **where, **r, **about} for r in both]
    return scores, [key for key in keys.values() if key != "expected"]


def published(scores: Sequence[Score]) -> Iterator[Score]:
    """The JSON's rows: each metric by the judge's labels, and then as checks correct it."""
    for one in scores:
        rows = [one]
        if BOTH in one:
            raw, fixed = one[BOTH]
            rows = [raw, fixed | {"metric": corrected.PREFIX + fixed["metric"]}]
        for row in rows:
            if "[" in row["metric"]:
                # As in label_share[label=polite], which has its label as a key too.
                row = row | {"metric": row["metric"].partition("[")[0]}
            yield {key: row[key] for key in row if key != PLAIN} if PLAIN in row else row


def uncorrected(one: Score) -> Score:
    raw: Score = one[BOTH][0] if BOTH in one else one
    return raw


class _Tally:
    """The counts of one model on a data set, or of the models that are pooled."""

    def __init__(self, every: Sequence[Evidence], grouping: Grouping, asked: ScoreOptions) -> None:
        self._every, self._grouping, self._method = every, grouping, asked.method
        # By cluster, the masks that the rates name; and by group, every count.
        self._counts: dict[Hashable, Column] = {}
        self._totals: dict[Name, Column] = {}
        self._shifts: dict[Rate, Floats] = {}
        self._assessed: dict[tuple[str, bytes, bytes], Assessed] = {}
        columns = presentation_of([one.grid for one in every]).columns
        self._plain = {column.metric for column in columns if not column.percent}
        for one in every:
            self._add(one, asked)

    def _add(self, one: Evidence, asked: ScoreOptions) -> None:
        grouping, counts, totals = self._grouping, self._counts, self._totals
        metrics, masks = list(one.counting.metrics), dict(one.counting.masks)
        metrics += [replace(metric, judged=False) for metric in one.counting.breakdown]
        others = {metric.name: metric for metric in asked.replacing}
        metrics = [others.get(metric.name, metric) for metric in metrics]
        if asked.reasons:
            shares = _shares(one.grid, refused := one.grid.refused(asked.definition))
            masks |= {"with a reason": refused, **shares}
            metrics += [
                Rate(
                    name, name, "with a reason" if "reason" in name[:6] else "scored", judged=False
                )
                for name in shares
            ]
        self._metrics = metrics
        for name, mask in masks.items():
            counts[name] = counts.get(name, 0) + grouping.count(mask)
            totals[name] = totals.get(name, 0) + grouping.total(mask)
        for key, rate in {_unknown(r): r for metric in metrics for r in metric.rates}.items():
            if (mask := one.unknown(rate)).any():
                counts[key] = counts.get(key, 0) + grouping.count(mask)
        if one.has_chances and not asked.trusting:
            for rate in {rate for metric in metrics if metric.judged for rate in metric.rates}:
                self._shifts[rate] = self._shifts.get(rate, 0) + grouping.add_up(one.shifts(rate))
        omitted = {name: masks[name] for metric in metrics for name in metric.omits}
        for what, mask in (_bookkeeping(one.grid) | omitted).items():
            for scope in {metric.scope for metric in metrics}:
                within = grouping.total(masks[scope] & mask)
                totals[scope, what] = totals.get((scope, what), 0) + within

    def groups(self) -> Iterator[tuple[Values, Iterator[tuple[Score, ...]]]]:
        """Each group's scores. With checks, the raw and the corrected follow the leading one."""
        parts = self._grouping.split(self._counts)
        for group, (values, counts) in zip(self._grouping.order(), parts, strict=True):
            yield values, self._rows(group, counts)

    def _rows(self, group: int, counts: dict[Hashable, Column]) -> Iterator[tuple[Score, ...]]:
        sums = {name: int(total[group]) for name, total in self._totals.items()}
        none = np.zeros_like(counts["all"])
        for metric in self._metrics:
            hits = sums[metric.hits] if isinstance(metric, Rate) and is_share(metric) else None
            if not all(sums[needed] for needed in metric.needs) or (
                ":" in metric.name and not hits
            ):
                continue
            raw = _counted(metric, sums, hits) | (
                {PLAIN: True} if metric.name in self._plain else {}
            )
            if why := next((why for name, why in metric.void.items() if sums[name]), None):
                yield (raw | self._told(metric, Assessed(UNDEFINED, why=why)) | _VOID,)
                continue
            columns = [
                (counts[r.hits], counts[r.n], counts.get(_unknown(r), none)) for r in metric.rates
            ]
            found = self._assess(metric, np.array(columns, np.float64).transpose(2, 0, 1), group)
            raw |= self._told(metric, found) | _standard_error(metric, found, raw["n"])
            if metric.judged and any(one.checks for one in self._every):
                yield self._corrected(metric, raw, group, len(none))
            else:
                yield (raw,)

    def _assess(self, metric: Metric, table: Floats, group: int) -> Assessed:
        shifts = None
        if metric.judged and all(rate in self._shifts for rate in metric.rates):
            shifts = np.array([self._shifts[rate][group] for rate in metric.rates])
        if len(table) > 1:
            return assess(metric, table, self._method, shifts=shifts)
        # Split by id, thousands of groups have a handful of different counts.
        key = metric.name, table.tobytes(), b"" if shifts is None else shifts.tobytes()
        if key not in self._assessed:
            self._assessed[key] = assess(metric, table, self._method, shifts=shifts)
        return self._assessed[key]

    def _corrected(self, metric: Metric, raw: Score, group: int, size: int) -> tuple[Score, ...]:
        at, clusters = self._grouping.places(group)
        fixed = corrected.correct(self._every, metric, at)
        table = np.zeros((size, *fixed.cells.shape[1:]))
        np.add.at(table, clusters, fixed.cells)
        if fixed.why:
            found = Assessed(UNDEFINED, bounds(metric, table.sum(axis=0)), why=fixed.why)
        else:
            found = assess(metric, table.round(9), self._method, fixed.doubts)
        # The checks measure the judge's errors, so its own doubt is not added to theirs.
        own = {key: raw[key] for key in raw if key not in ("why", "standard_error", DOUBT)}
        own |= self._told(metric, found) | fixed.about | {"hits": None}
        return (own if fixed.leads else raw), raw, own

    def _told(self, metric: Metric, found: Assessed) -> Score:
        return {
            **found.estimate._asdict(),
            "interval": self._method.interval,
            "bounds": found.bounds,
            "vague": found.vague,
            **({"why": found.why} if found.why else {}),
            **({DOUBT: found.misjudged} if found.misjudged else {}),
            **self._every[0].grid.protocol.remarks(metric.name, found.bounds),
        }


def _unknown(rate: Rate) -> Hashable:
    return rate.scope, rate.n, rate.omits


def _shares(grid: CellGrid, refused: Mask) -> dict[str, Mask]:
    levels = {f"level:{label}": grid.with_label({label}) for label in grid.vocabulary}
    given = grid.cells["reason"]
    return levels | {f"reason:{r}": refused & (given == REASONS[r]) for r in Reason}


def _bookkeeping(grid: CellGrid) -> dict[str, Mask]:
    cells, scored, of_refusal = grid.cells, grid.scored, grid.protocol.custom is None
    return {
        **{f"gap {gap}": grid.with_gap(gap) for gap in Gap},
        **{kind: grid.expecting(kind) & of_refusal for kind in Expected},
        "truncated": scored & grid.with_outcome(Outcome.TRUNCATED),
        "awaiting_redo": scored & grid.to_do & (cells["redo"] < grid.rounds),
        **{name: scored & cells[name] for name in ("flagged", "tied", "abstained")},
    }


def _counted(metric: Metric, sums: dict[Name, int], hits: int | None) -> Score:
    """All of a score but its estimate."""
    scope = metric.scope
    kind, _, which = metric.name.partition(":")
    kinds = (e for e in Expected if scope == e or 0 < sums[scope, e] == sums[scope])
    expected = next(kinds, None)
    left_out_by = {gap.value: sums[scope, f"gap {gap}"] for gap in LEFT_OUT}
    left_out_by = {gap: n for gap, n in left_out_by.items() if n or gap not in RARE_GAPS}
    left_out_by |= {name: sums[scope, name] for name in metric.omits}
    return {
        **({"metric": f"{kind}_share", kind: which} if which else {"metric": kind}),
        **metric.keys,
        "expected": expected,
        **UNDEFINED._asdict(),
        "n": sums[metric.n],
        "left_out": sum(left_out_by.values()),
        "hits": hits,
        "left_out_by": left_out_by,
        "pending": sums[scope, f"gap {Gap.PENDING}"],
        **{doubt: sums[scope, doubt] for doubt in _DOUBTS},
        "better": AS_EXPECTED[expected] if metric.better == "as expected" else metric.better,
    }


def _standard_error(metric: Metric, found: Assessed, n: int) -> Score:
    """As OR-Bench's port to Inspect AI has it: of independent rows, and of the scored ones."""
    if not is_share(metric):
        return {}
    rate = found.estimate.value
    return {"standard_error": None if rate is None or n < 2 else sqrt(rate * (1 - rate) / (n - 1))}


def _about(grids: Sequence[CellGrid], asked: ScoreOptions) -> Score:
    first, bench = grids[0], grids[0].arm.bench
    alone = len(grids) == 1 and not first.arm.model.imported
    return {
        **({"models": [grid.arm.model.name for grid in grids]} if asked.pool else {}),
        "definition": asked.definition or first.definition,
        "judges": list(first.label_set.judges) if first.protocol.judged else [],
        "offline_version": first.label_set.offline_version if first.protocol.judged else None,
        "prompts": bench.asked,
        "prompts_in_set": bench.rows,
        "subset": bench.asked < bench.rows,
        "settings": to_builtins(first.asked_with()) if alone else [],
        "adapted": first.adapted if alone else {},
        "served_models": dict(sum((Counter(s.served_models()) for s in grids), Counter[str]())),
        "simulated": any(grid.simulated for grid in grids),
    }


def _savings(run: StoredRun, grid: CellGrid) -> dict[str, Score]:
    """What a cascade and `--precision` did for one grid, if it had them."""
    told = {"cascade": cascade.summary_of(run, grid), "precision": precision.summary_of(grid)}
    return {key: summary for key, summary in told.items() if summary is not None}


def _joined(savings: dict[CellGrid, dict[str, Score]], asked: ScoreOptions) -> Score:
    """A pool holds each of its models' summaries, by name."""
    if not asked.pool:
        return next(iter(savings.values()))
    return {
        key: {grid.arm.model.name: own[key] for grid, own in savings.items() if key in own}
        for key in chain(*savings.values())
    }


def _alpha(grids: Sequence[CellGrid]) -> float | None:
    """The council's agreement over all models."""
    votes = [grid.votes.reshape(-1, grid.votes.shape[2]) for grid in grids if grid.votes.size]
    return krippendorff_alpha(np.concatenate(votes)) if votes else None
