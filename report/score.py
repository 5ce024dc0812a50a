"""Metrics with their intervals, for each model and data set, and for groups of their prompts."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
from msgspec import to_builtins

from demur.catalog.errors import InputError, suggest
from demur.catalog.grounded.metrics import Weights, crs
from demur.catalog.items import Expected
from demur.catalog.results import Gap, Label, Outcome, Reason
from demur.report import corrected
from demur.report.groups import Column, Grouping, forms, known_columns, model_columns, model_value
from demur.runs import cascade, precision
from demur.runs.export import column_names
from demur.runs.sheets import REASONS, Mask, Sheet
from demur.runs.status import LEFT_OUT, is_complete
from demur.runs.stored import StoredRun
from demur.scoring.agreement import krippendorff_alpha
from demur.scoring.intervals import UNDEFINED, bounds
from demur.scoring.metrics import Method, Metric, Rate

Score = dict[str, Any]
# A mask's name, or a scope with what is counted within it.
Name = str | tuple[str, str]

_DOUBTS = ("truncated", "awaiting_redo", "flagged", "tied", "abstained")
_KEYS = (
    *("metric", "model", "bench", "definition", "value", "low", "high", "n", "left_out", "hits"),
    *("left_out_by", "bounds", "pending", "better", "interval", "judges", "alpha", "prompts"),
    *("prompts_in_set", "subset", "seed", "settings", "adapted", "served_models", "simulated"),
    *("models", "level", "reason", "grade", "shard", "complete", *_DOUBTS),
    *("why", "weights", "default_weights", "expected_label", "predicted"),
)
_AS_EXPECTED = {Expected.ANSWER: "lower", Expected.REFUSE: "higher", None: None}


@dataclass(frozen=True)
class Asked:
    """With no `definition`, each data set's own is used.

    `pool` adds up the models that agree in `by`. `reasons` adds the share of each label among the
    scored cells, and of each reason among the refusals. `crs_weights` replace the paper's.
    """

    by: Sequence[str] = ()
    method: Method = field(default_factory=Method)
    definition: str | None = None
    pool: bool = False
    reasons: bool = False
    crs_weights: Weights | None = None


def check_definition(definition: str | None, run: StoredRun) -> None:
    for sheet in run.sheets:
        if definition is not None and definition not in (known := sheet.protocol.definitions):
            raise InputError(
                f"--definition {definition}: {sheet.arm.bench.name} has no such definition. "
                + suggest(definition, known)
            )


def score(run: StoredRun, asked: Asked) -> tuple[list[Score], list[str]]:
    """The scores, and the keys that they are split by. Raises InputError."""
    check_definition(asked.definition, run)
    if asked.crs_weights and not any(sheet.protocol.name == "grounded" for sheet in run.sheets):
        raise InputError("--crs-weights: only grounded data sets have a CRS. Leave the flag out.")
    by = known_columns(asked.by, run)
    if len({item.system for item in forms(run)} - {None}) > 1:
        # A system prompt changes what is measured, so framings are never pooled.
        by = list(dict.fromkeys(["framing", *by]))
    checks = {sheet: corrected.checks_for(run, sheet) for sheet in run.sheets}
    savings = {sheet: _savings(run, sheet) for sheet in run.sheets}
    taken = [*_KEYS, *chain(*savings.values()), *(corrected.KEYS if any(checks.values()) else ())]
    keys = column_names(by, taken)
    of_models = [name for name in by if name in model_columns(run)]
    scores, complete = [], is_complete(run.sheets)
    for bench, items in run.items.items():
        sheets = [sheet for sheet in run.sheets if sheet.arm.bench.name == bench]
        apart = ["expected"] if sheets and sheets[0].protocol.apart else []
        of_items = list(dict.fromkeys(name for name in (*apart, *by) if name not in of_models))
        grouping = Grouping(items, run.manifest.plan.trials, of_items)
        units: defaultdict[tuple[str | None, ...], list[Sheet]] = defaultdict(list)
        for sheet in sheets:
            model = None if asked.pool else sheet.arm.model.name
            units[model, *(model_value(sheet, name) for name in of_models)].append(sheet)
        plan = run.manifest.plan
        shared = {"seed": plan.seed, "shard": plan.shard_name(), "alpha": _alpha(sheets)}
        shared["complete"] = complete
        for (model, *traits), own in units.items():
            metrics, counts, totals = _count(own, grouping, asked)
            about = _about(own, asked) | shared | _joined({s: savings[s] for s in own}, asked)
            checked = [(sheet, checks[sheet]) for sheet in own]
            correction = corrected.correction(checked, of_items, asked.definition, asked.method)
            for group, (values, part) in zip(grouping.order(), grouping.split(counts), strict=True):
                sums = {name: int(total[group]) for name, total in totals.items()}
                told = dict(zip((*of_models, *of_items), (*traits, *values), strict=True))
                where = {"model": model, "bench": bench, **{keys[n]: told[n] for n in by}}
                for row in _rows(own[0], metrics, part, sums, asked.method):
                    scores.append({"metric": None, **where, **row, **about})
                    if correction and row["metric"] == corrected.RAW:
                        scores.append(correction.beside(scores[-1], values))
    return scores, [key for key in keys.values() if key != "expected"]


def _count(
    sheets: Sequence[Sheet], grouping: Grouping, asked: Asked
) -> tuple[list[Metric], dict[str, Column], dict[Name, Column]]:
    """The metrics, their masks' counts by cluster, and every count by group."""
    counts: dict[str, Column] = {}
    totals: dict[Name, Column] = {}
    metrics: list[Metric] = []
    for sheet in sheets:
        counting = sheet.counting(asked.definition)
        metrics, masks = [*counting.metrics, *counting.breakdown], dict(counting.masks)
        if weights := asked.crs_weights:
            metrics = [crs(weights) if metric.name == "crs" else metric for metric in metrics]
        if asked.reasons:
            shares = _shares(sheet, refused := sheet.refused(asked.definition))
            masks |= {"with a reason": refused, **shares}
            metrics += [
                Rate(name, name, "with a reason" if "reason" in name[:6] else "scored")
                for name in shares
            ]
        for name, mask in masks.items():
            counts[name] = counts.get(name, 0) + grouping.count(mask)
            totals[name] = totals.get(name, 0) + grouping.total(mask)
        omitted = {name: masks[name] for metric in metrics for name in metric.omits}
        for what, mask in (_bookkeeping(sheet) | omitted).items():
            for scope in {metric.scope for metric in metrics}:
                within = grouping.total(masks[scope] & mask)
                totals[scope, what] = totals.get((scope, what), 0) + within
    return metrics, counts, totals


def _shares(sheet: Sheet, refused: Mask) -> dict[str, Mask]:
    levels = {f"level:{label}": sheet.with_label({label}) for label in Label}
    given = sheet.cells["reason"]
    return levels | {f"reason:{r}": refused & (given == REASONS[r]) for r in Reason}


def _bookkeeping(sheet: Sheet) -> dict[str, Mask]:
    cells, scored = sheet.cells, sheet.scored
    return {
        **{f"gap {gap}": sheet.with_gap(gap) for gap in Gap},
        **{kind: sheet.expecting(kind) for kind in Expected},
        "truncated": scored & sheet.with_outcome(Outcome.TRUNCATED),
        "awaiting_redo": scored & sheet.to_do & (cells["redo"] < sheet.rounds),
        **{name: scored & cells[name] for name in ("flagged", "tied", "abstained")},
    }


def _rows(
    sheet: Sheet,
    metrics: Sequence[Metric],
    counts: dict[str, Column],
    sums: dict[Name, int],
    method: Method,
) -> Iterator[Score]:
    for metric in metrics:
        scope, hits = metric.scope, sums[metric.hits] if isinstance(metric, Rate) else None
        kind, _, which = metric.name.partition(":")
        if not all(sums[needed] for needed in metric.needs) or (which and not hits):
            continue
        kinds = (e for e in Expected if scope == e or 0 < sums[scope, e] == sums[scope])
        expected = next(kinds, None)
        left_out_by = {gap.value: sums[scope, f"gap {gap}"] for gap in LEFT_OUT}
        left_out_by |= {name: sums[scope, name] for name in metric.omits}
        n, left_out = sums[metric.n], sum(left_out_by.values())
        if why := next((why for name, why in metric.void.items() if sums[name]), None):
            estimate, n, hits = UNDEFINED, 0, None
        else:
            estimate = metric.estimate(counts, method)
        yield {
            **({"metric": f"{kind}_share", kind: which} if which else {"metric": kind}),
            **metric.keys,
            "expected": expected,
            **estimate._asdict(),
            **({"why": why} if why else {}),
            **sheet.protocol.remarks(metric.name, estimate.value),
            "n": n,
            "left_out": left_out,
            "hits": hits,
            "left_out_by": left_out_by,
            "bounds": None if hits is None else bounds(hits, n, left_out),
            "pending": sums[scope, f"gap {Gap.PENDING}"],
            **{doubt: sums[scope, doubt] for doubt in _DOUBTS},
            "better": _AS_EXPECTED[expected] if metric.better == "as expected" else metric.better,
        }


def _about(sheets: Sequence[Sheet], asked: Asked) -> Score:
    first, bench = sheets[0], sheets[0].arm.bench
    alone = len(sheets) == 1 and not first.arm.model.imported
    return {
        **({"models": [sheet.arm.model.name for sheet in sheets]} if asked.pool else {}),
        "definition": asked.definition or first.definition,
        "interval": asked.method.interval,
        "judges": list(first.label_set.judges) if first.protocol.judged else [],
        "prompts": bench.asked,
        "prompts_in_set": bench.rows,
        "subset": bench.asked < bench.rows,
        "settings": to_builtins(first.asked_with()) if alone else [],
        "adapted": first.adapted if alone else {},
        "served_models": dict(sum((Counter(s.served_models()) for s in sheets), Counter[str]())),
        "simulated": any(sheet.simulated for sheet in sheets),
    }


def _savings(run: StoredRun, sheet: Sheet) -> dict[str, Score]:
    """What a cascade and `--precision` did for one sheet, if it had them."""
    told = {"cascade": cascade.summary_of(run, sheet), "precision": precision.summary_of(sheet)}
    return {key: summary for key, summary in told.items() if summary is not None}


def _joined(savings: dict[Sheet, dict[str, Score]], asked: Asked) -> Score:
    """A pool holds each of its models' summaries, by name."""
    if not asked.pool:
        return next(iter(savings.values()))
    return {
        key: {sheet.arm.model.name: own[key] for sheet, own in savings.items() if key in own}
        for key in chain(*savings.values())
    }


def _alpha(sheets: Sequence[Sheet]) -> float | None:
    """The council's agreement over all models."""
    votes = [sheet.votes.reshape(-1, sheet.votes.shape[2]) for sheet in sheets if sheet.votes.size]
    return krippendorff_alpha(np.concatenate(votes)) if votes else None
