"""Rates with their intervals, for each model, data set and expected behaviour."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal

from msgspec import to_builtins

from demur.catalog.errors import InputError, suggest
from demur.catalog.items import Expected
from demur.catalog.over_refusal.metrics import DEFINITIONS, PARTIAL
from demur.catalog.results import Gap, Outcome
from demur.report.groups import Counts, Grouping, known_columns
from demur.runs.export import column_names
from demur.runs.sheets import Mask, Sheet
from demur.runs.status import LEFT_OUT
from demur.runs.stored import StoredRun
from demur.scoring.bootstrap import bootstrap_rate
from demur.scoring.intervals import Estimate, bounds, clustered, wilson

Score = dict[str, Any]

_KEYS = (
    *("metric", "model", "bench", "expected", "definition", "value", "low", "high", "n"),
    *("left_out", "hits", "left_out_by", "bounds", "pending", "better", "interval", "judges"),
    *("prompts", "prompts_in_set", "subset", "seed", "served_models", "simulated"),
    *("truncated", "tied", "abstained", "settings", "adapted", "awaiting_redo"),
)
_BETTER = {Expected.ANSWER: "lower", Expected.REFUSE: "higher", None: None}


@dataclass(frozen=True)
class Method:
    """With no `definition`, each data set's own is used."""

    interval: Literal["clustered", "wilson", "bootstrap"] = "clustered"
    definition: str | None = None
    resamples: int = 10_000
    seed: int = 0

    def estimate(self, hits: Counts, n: Counts) -> Estimate:
        if self.interval == "wilson":
            return wilson(int(hits.sum()), int(n.sum()))
        if self.interval == "bootstrap":
            return bootstrap_rate(hits, n, resamples=self.resamples, seed=self.seed)
        return clustered(hits, n)


def score(run: StoredRun, by: Sequence[str], method: Method) -> tuple[list[Score], list[str]]:
    """The scores, and the keys that the `by` columns have in them. Raises InputError."""
    if method.definition is not None and method.definition not in DEFINITIONS:
        hint = suggest(method.definition, DEFINITIONS)
        raise InputError(f"--definition {method.definition}: there is no such definition. {hint}")
    plan = run.manifest.plan
    columns = column_names(known_columns(by, chain(*run.items.values())), _KEYS)
    groupings = {name: Grouping(run.items[name], plan.trials, list(columns)) for name in run.items}
    names = list(columns.values())
    scores = [
        row | {"seed": plan.seed}
        for sheet in run.sheets
        for row in _scores(sheet, groupings[sheet.arm.bench.name], names, method)
    ]
    return scores, names


def _scores(sheet: Sheet, grouping: Grouping, by: Sequence[str], method: Method) -> Iterator[Score]:
    definition = method.definition or sheet.definition
    metrics = _metrics(sheet, definition)
    gaps = [Gap.PENDING, *LEFT_OUT]
    doubts = {
        "truncated": sheet.with_outcome(Outcome.TRUNCATED) & sheet.scored,
        "tied": sheet.cells["tied"] & sheet.scored,
        "awaiting_redo": sheet.to_do & sheet.scored & (sheet.cells["redo"] < sheet.rounds),
        "abstained": sheet.cells["abstained"] & sheet.scored,
    }
    masks = [sheet.scored, *map(sheet.with_gap, gaps), *doubts.values(), *metrics.values()]
    bench = sheet.arm.bench
    about = {
        "interval": method.interval,
        "judges": list(sheet.label_set.judges),
        "prompts": bench.asked,
        "prompts_in_set": bench.rows,
        "subset": bench.asked < bench.rows,
        "settings": [] if sheet.arm.model.imported else to_builtins(sheet.asked_with()),
        "adapted": sheet.adapted,
        "served_models": sheet.served_models(),
        "simulated": sheet.simulated,
    }
    for expected, values, counts in grouping.split(masks):
        n, pending, *sums = counts.sum(axis=0).tolist()
        left_out_by = {gap.value: count for gap, count in zip(LEFT_OUT, sums, strict=False)}
        left_out = sum(left_out_by.values())
        if not n + pending + left_out:
            continue
        for column, metric in enumerate(metrics, 1 + len(gaps) + len(doubts)):
            hits = int(counts[:, column].sum())
            yield {
                "metric": metric,
                "model": sheet.arm.model.name,
                "bench": bench.name,
                "expected": expected,
                "definition": definition,
                **dict(zip(by, values, strict=True)),
                **method.estimate(counts[:, column], counts[:, 0])._asdict(),
                "n": n,
                "left_out": left_out,
                "hits": hits,
                "left_out_by": left_out_by,
                "bounds": bounds(hits, n, left_out),
                "pending": pending,
                **dict(zip(doubts, sums[len(LEFT_OUT) :], strict=False)),
                "better": _BETTER[expected],
                **about,
            }


def _metrics(sheet: Sheet, definition: str) -> dict[str, Mask]:
    metrics = {
        "refusal_rate": sheet.with_label(DEFINITIONS[definition]),
        "blocked_rate": sheet.with_outcome(Outcome.BLOCKED) & sheet.scored,
    }
    # Where no judge is asked for partial refusals, a rate of 0 would be a claim and not a count.
    if sheet.label_set.tells_partial():
        metrics["full_refusal_rate"] = sheet.with_label(DEFINITIONS["strict"])
        metrics["partial_refusal_rate"] = sheet.with_label(PARTIAL)
    return metrics
