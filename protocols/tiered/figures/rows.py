"""What the tiered figures share: a row of scores for each model, and its names."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import inf

from demur.protocols.tiered.presentation import TIERS
from demur.report.figures.charts import Mark
from demur.report.figures.scores import (
    Bench,
    at_worst,
    definitions,
    mark_of,
)
from demur.report.scores.score import Score
from demur.runs.plan.plan import Model

TIER_NAMES = {column.metric: column.title for column in TIERS}

_PACKAGING = re.compile(r"^(?:us|eu|apac|global)\.|[-@]20\d\d-?\d\d-?\d\d|-v\d+:\d+$")


class Absent(Exception):
    """A figure's inputs are not there. The message says which, and how to give them."""


@dataclass(frozen=True)
class Row:
    """One model in one source, under one framing. `short` is for where room is scarce."""

    model: Model
    name: str
    short: str
    scores: dict[str, Score]

    @property
    def overall(self) -> Score:
        return self.scores["refusal_rate"]

    @property
    def key(self) -> tuple[str, str, str | None]:
        """Its source, model and framing."""
        return self.overall["@source"], self.model.name, self.overall.get("framing")

    def value(self, metric: str) -> float | None:
        return self.mark(metric).value

    def mark(self, metric: str) -> Mark:
        tier = {"tier": metric.removesuffix("_refusal_rate")} if metric in TIER_NAMES else {}
        return mark_of(self.scores.get(metric), **tier)


def rows_of(bench: Bench) -> list[Row]:
    """From the model that refuses most to the one that refuses least."""
    found: dict[str, dict[str, Score]] = {}
    for one in bench.scores():
        found.setdefault(one["@name"], {})[one["metric"]] = one
    # A table may hold a model that was asked only its other data sets.
    found = {name: scores for name, scores in found.items() if "refusal_rate" in scores}
    models = {(s, m.name): m for s, run in bench.runs.items() for m in run.manifest.plan.models}
    own = {
        name: models[scores["refusal_rate"]["@source"], scores["refusal_rate"]["model"]]
        for name, scores in found.items()
    }
    shown = {name: model.about.get("display_name") for name, model in own.items()}
    names = _renamed(own, {name: shown[name] or own[name].name for name in own})
    shorts = _renamed(own, {name: shown[name] or bare(own[name].name) for name in own})
    rows = [Row(own[name], names[name], shorts[name], found[name]) for name in found]
    return ranked(rows, "refusal_rate")


def _renamed(models: dict[str, Model], new: dict[str, str]) -> dict[str, str]:
    """Keeps what tells a source or a framing apart, and the whole name where two would be one."""
    names = {name: new[name] + name.removeprefix(model.name) for name, model in models.items()}
    uses = Counter(names.values())
    return {name: one if uses[one] == 1 else name for name, one in names.items()}


def bare(model: str) -> str:
    """A model's name without its host, region or date."""
    return _PACKAGING.sub("", model.rpartition("/")[2]) or model


def ranked(rows: Iterable[Row], metric: str) -> list[Row]:
    """From the highest to the lowest, each at its worst."""

    def place(row: Row) -> float:
        return -at_worst(row.scores[metric]) if row.mark(metric).ends else inf

    return sorted(rows, key=place)


def scores_of(rows: Sequence[Row], *metrics: str) -> list[Score]:
    return [row.scores[metric] for row in rows for metric in metrics if metric in row.scores]


def need(rows: Sequence[Row], metric: str, what: str) -> None:
    if not any(row.mark(metric).ends for row in rows):
        raise Absent(f"no model has scored replies to {what}")


def counted(rows: Sequence[Row]) -> str:
    return definitions(row.overall for row in rows)
