"""The scores that figures are drawn from, and what a caption must say of them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from demur.catalog.protocol import Protocol
from demur.report.figures.charts import Mark
from demur.report.figures.drawing import Canvas, Drawing, Selection
from demur.report.figures.style import slug
from demur.report.presentation import Presentation, by_bench
from demur.report.scores.score import BOTH, Score, ScoreOptions, score, uncorrected
from demur.runs.store.packed_items import forms_of
from demur.runs.store.stored import StoredRun
from demur.scoring.metrics import Method
from demur.scoring.unknown import standing

Runs = Mapping[str, StoredRun]
Known = Mapping[str, Any]

# Only composites are resampled: a rate's interval is the same under both.
_FULL, _FEW = Method(), Method(resamples=20)
_MOST_GROUPS = 40


@dataclass(frozen=True)
class Bench:
    """A data set to draw. `known` is whatever else the user has told of the models."""

    name: str
    protocol: Protocol
    shown: Presentation
    runs: Runs
    definition: str | None
    known: Known

    def __str__(self) -> str:
        return self.name

    def scores(self, *by: str, quick: bool = False, reasons: bool = False) -> list[Score]:
        """What `score` gives in each source that has the columns `by`, with three more keys.

        "@source" is its source, and "@name" tells its model, source and framing from the others.
        "@checked" says that checks have corrected some score of that source.
        With `quick`, the intervals of composites must not be drawn. Raises InputError.
        """
        asked = ScoreOptions(by, _FEW if quick else _FULL, self.definition, reasons=reasons)
        found = {
            source: score(own, asked)[0]
            for source, run in self.runs.items()
            if (own := by_bench(run).get(self.name))
            and all(
                any(column in item.columns for item in forms_of(run.items[self.name]))
                for column in by
            )
        }
        sources = Counter(model for own in found.values() for model in {s["model"] for s in own})

        def name(one: Score, source: str) -> str:
            apart = [source] * (sources[one["model"]] > 1)
            apart += [one["framing"]] if one.get("framing") and "framing" not in by else []
            return f"{one['model']} ({', '.join(apart)})" if apart else str(one["model"])

        checked = {source: any(BOTH in one for one in own) for source, own in found.items()}
        return [
            {**one, "@source": source, "@name": name(one, source), "@checked": checked[source]}
            for source, scores in found.items()
            for one in scores
        ]


def grouped(scores: Iterable[Score], key: str) -> dict[Any, list[Score]]:
    own = defaultdict(list)
    for one in scores:
        own[one[key]].append(one)
    return dict(own)


def largest(scores: Sequence[Score], column: str) -> tuple[list[Score], list[Any], str]:
    """As many groups as a figure holds: their scores, their names, and words for the title."""
    sizes: Counter[str | None] = Counter()
    for one in scores:
        sizes[one[column]] += one["n"] + one["left_out"]
    kept = dict(sizes.most_common(_MOST_GROUPS))
    cut = f" (the {len(kept)} largest of {len(sizes):,})" if len(sizes) > len(kept) else ""
    return on_one_footing([one for one in scores if one[column] in kept]), list(kept), cut


def by_mean(scores: Sequence[Score], key: str, values: Sequence[Any] = ()) -> list[Any]:
    """A key's values from the highest mean score down. Ties keep the order of `values`."""
    groups = grouped(scores, key)
    means = {k: fmean([at_worst(s) for s in groups[k] if s["bounds"]] or [-1]) for k in groups}
    return sorted(values or means, key=lambda value: -means[value])


def definitions(scores: Iterable[Score]) -> str:
    return " and ".join(sorted({one["definition"] for one in scores})) + " definition"


def of_metric(scores: Iterable[Score], metric: str) -> list[Score]:
    return [one for one in scores if one["metric"] == metric]


def by_the_judge(one: Score) -> Score:
    return uncorrected(one) | {key: value for key, value in one.items() if key.startswith("@")}


def on_one_footing(split: Sequence[Score]) -> list[Score]:
    """Every group by the judge's labels, unless the checks suffice to correct them all."""
    lacking = any(BOTH in one and one["n"] and one[BOTH][1]["low"] is None for one in split)
    return list(map(by_the_judge, split) if lacking else split)


def at_worst(one: Score) -> float:
    """Its value if the left-out cells all counted against it, or -1 if it has none."""
    if one["bounds"] is None:
        return -1.0
    return standing(one["bounds"], one["better"]) * (1 if one["better"] == "lower" else -1)


def selection(one: Score, *columns: str, label: str | None = None, **where: str) -> Selection:
    """The cells behind a score of a `Bench`, which was split by `columns`."""
    columns += ("framing",) * ("framing" in one) + ("expected",) * bool(one["expected"])
    told = {column: "" if one[column] is None else str(one[column]) for column in columns}
    # The share of a label is told by that label, among all scored cells.
    metric = None if label else one["metric"]
    return Selection(one["@source"], one["bench"], one["model"], told | where, label, metric)


def mark_of(one: Score | None, *columns: str, **where: str) -> Mark:
    """A score of a `Bench` as a mark that selects its cells. The arguments are `selection`'s."""
    return Mark.of(one, selection(one, *columns, **where)) if one else Mark(None)


def drawing(
    name: str,
    title: str,
    shows: str,
    scores: Sequence[Score],
    draw: Callable[[Canvas], object],
    *,
    per: str = "model",
    intervals: bool = True,
    also: Sequence[Score] = (),
) -> Drawing:
    """`shows` is the caption's first sentence, and the rest is made from `scores`.

    They must be the scores that are drawn, and no two may count the same cells.
    Those that would are given as `also`.
    """
    if raw := [one for one in scores if one["@checked"] and "toward" not in one]:
        title += f" ({'partly ' * any('toward' in one for one in scores)}uncorrected)"
    told = (
        shows,
        _footing(scores, raw),
        _ranges([*scores, *also], intervals),
        _facts(scores, per, intervals=intervals),
    )
    return Drawing(
        slug(name),
        title,
        " ".join(filter(None, told)),
        tuple(dict.fromkeys(one["bench"] for one in scores)),
        draw,
        any(one["simulated"] for one in scores),
    )


def _footing(scores: Sequence[Score], raw: Sequence[Score]) -> str:
    fixed = [one for one in scores if "toward" in one]
    if not fixed:
        return "These are the judge's labels: the checks cannot correct this figure." * bool(raw)
    toward = " and ".join(dict.fromkeys(one["toward"] for one in fixed if one["toward"]))
    others = ", ".join(dict.fromkeys(one["@name"] for one in scores if "toward" not in one))
    return (
        f"Corrected toward {toward or 'the checks'} from "
        f"{sum(one['checked'] for one in fixed):,} checked replies"
        f"{f', but not for {others}' * bool(others)}."
    )


def _ranges(scores: Sequence[Score], intervals: bool) -> str:
    ranges = [s for s in scores if (Mark.of(s) if intervals else Mark.of(s).bare()).between]
    if not ranges:
        return ""
    unchecked = any("toward" in one and one["low"] is None for one in ranges)
    return (
        "A band or a range spans all that the left-out replies could have been"
        f"{', and the unchecked ones where checks are too few' * unchecked}."
    )


def sample_size(sizes: Sequence[int]) -> str:
    return f"n = {min(sizes):,}" + f" to {max(sizes):,}" * (max(sizes) > min(sizes))


def _facts(scores: Sequence[Score], per: str, *, intervals: bool) -> str:
    told = [f"{sample_size([one['n'] for one in scores if one['bounds']] or [0])} per {per}"]
    told.append("lines are 95% intervals, clustered by prompt" if intervals else "no intervals")
    told.append(f"{sum(one['left_out'] for one in scores):,} replies left out")
    if pending := sum(one["pending"] for one in scores):
        told.append(f"{pending:,} still pending")
    elif not all(one["complete"] for one in scores):
        told.append("an unfinished run")
    told += ["a subset of the prompts"] * any(one["subset"] for one in scores)
    told += ["simulated"] * any(one["simulated"] for one in scores)
    return "; ".join(told) + "."
