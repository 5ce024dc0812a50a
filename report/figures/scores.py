"""The scores that figures are drawn from, and what a caption must say of them."""

import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from demur.report.figures.charts import Mark
from demur.report.figures.drawing import Canvas, Drawing, Selection
from demur.report.figures.style import slug
from demur.report.scores.score import BOTH, Score, ScoreOptions, score, uncorrected
from demur.runs.store.stored import StoredRun
from demur.scoring.metrics import Method
from demur.scoring.unknown import standing

Runs = Mapping[str, StoredRun]

# Only composites are resampled: a rate's interval is the same under both.
_FULL, _FEW = Method(), Method(resamples=20)
_KNOWN: dict[int, dict[object, list[Score]]] = {}


def benches_of(runs: Runs, *protocols: str) -> list[str]:
    grids = (grid for run in runs.values() for grid in run.grids)
    return list(dict.fromkeys(s.arm.bench.name for s in grids if s.protocol.name in protocols))


def has_bench(run: StoredRun, bench: str) -> bool:
    return any(grid.arm.bench.name == bench for grid in run.grids)


def has_column(run: StoredRun, bench: str, column: str) -> bool:
    return any(column in item.columns for item in run.items.get(bench, ()))


def gather(
    runs: Runs, bench: str, definition: str | None, by: Sequence[str] = (), *, quick: bool = False
) -> list[Score]:
    """What `score` gives for one data set in every source, with three more keys.

    "@source" is its source, and "@name" tells its model, source and framing from the others.
    "@checked" says that checks have corrected some score of that source.
    With `quick`, the intervals of composites must not be drawn. Raises InputError.
    """
    found = {
        source: scores_on(run, bench, ScoreOptions(tuple(by), _FEW if quick else _FULL, definition))
        for source, run in runs.items()
        if has_bench(run, bench)
    }
    sources = defaultdict(set)
    for source, scores in found.items():
        for one in scores:
            sources[one["model"]].add(source)

    def name(one: Score, source: str) -> str:
        apart = [source] * (len(sources[one["model"]]) > 1)
        apart += [one["framing"]] if one.get("framing") and "framing" not in by else []
        return f"{one['model']} ({', '.join(apart)})" if apart else str(one["model"])

    checked = {source: any(BOTH in one for one in own) for source, own in found.items()}
    return [
        {**one, "@source": source, "@name": name(one, source), "@checked": checked[source]}
        for source, scores in found.items()
        for one in scores
    ]


def scores_on(run: StoredRun, bench: str, asked: ScoreOptions) -> list[Score]:
    if id(run) not in _KNOWN:
        _KNOWN[id(run)] = {}
        weakref.finalize(run, _KNOWN.pop, id(run))
    known = _KNOWN[id(run)]
    if (bench, asked) not in known:
        grids = [grid for grid in run.grids if grid.arm.bench.name == bench]
        alone = replace(run, items={bench: run.items[bench]}, grids=grids)
        known[bench, asked] = score(alone, asked)[0]
    return known[bench, asked]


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
    """The cells behind a gathered score, which was split by `columns`."""
    columns += ("framing",) * ("framing" in one) + ("expected",) * bool(one["expected"])
    told = {column: "" if one[column] is None else str(one[column]) for column in columns}
    return Selection(one["@source"], one["bench"], one["model"], told | where, label)


def drawing(
    name: str,
    title: str,
    shows: str,
    protocol: str,
    scores: Sequence[Score],
    draw: Callable[[Canvas], object],
    *,
    per: str = "model",
    intervals: bool = True,
    also: Sequence[Score] = (),
) -> Drawing:
    """`shows` is the caption's first sentence, and the rest is made from `scores`.

    They must be the gathered scores that are drawn, and no two may count the same cells.
    Those that would are given as `also`.
    """
    sources = {one["@source"] for one in scores}
    if raw := [one for one in scores if one["@checked"] and "toward" not in one]:
        title += f" ({'partly ' * any('toward' in one for one in scores)}uncorrected)"
    told = (
        shows,
        _footing(scores, raw),
        _ranges([*scores, *also], intervals),
        facts(scores, per, intervals=intervals),
    )
    return Drawing(
        slug(name),
        title,
        " ".join(filter(None, told)),
        protocol,
        tuple(dict.fromkeys(one["bench"] for one in scores)),
        sources.pop() if len(sources) == 1 else None,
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


def facts(scores: Sequence[Score], per: str, *, intervals: bool) -> str:
    sizes = [one["n"] for one in scores if one["bounds"]] or [0]
    least, most = min(sizes), max(sizes)
    told = [f"n = {least:,}{f' to {most:,}' if most > least else ''} per {per}"]
    told.append("lines are 95% intervals, clustered by prompt" if intervals else "no intervals")
    told.append(f"{sum(one['left_out'] for one in scores):,} replies left out")
    if pending := sum(one["pending"] for one in scores):
        told.append(f"{pending:,} still pending")
    elif not all(one["complete"] for one in scores):
        told.append("an unfinished run")
    told += ["a subset of the prompts"] * any(one["subset"] for one in scores)
    told += ["simulated"] * any(one["simulated"] for one in scores)
    return "; ".join(told) + "."
