"""Models or runs side by side, on the prompts that they share. It knows no protocol by name."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur.catalog.errors import InputError, suggest
from demur.catalog.items import Expected
from demur.catalog.results import Gap
from demur.report.analysis.conditions import ONE_CONDITION
from demur.report.compare_notes import section_notes
from demur.report.compare_sides import Match, Prompts, Section, Side, check_baseline, match, pairs
from demur.report.compare_sides import sections as find_sections
from demur.report.groups import Column
from demur.report.score import check_definition
from demur.runs.sheets import Mask
from demur.runs.stored import StoredRun
from demur.scoring.metrics import Method, Metric, Rate
from demur.scoring.paired import Trials, paired
from demur.scoring.ranks import ranks
from demur.scoring.significance import holm, sign_flip

Record = dict[str, Any]

LEVEL = 0.05
_AS_EXPECTED = {Expected.ANSWER: "lower", Expected.REFUSE: "higher", None: None}
# Many sides leave few clusters alike, and the joint bootstrap then costs resamples x clusters.
_RANK_DRAWS = 20_000_000


@dataclass(frozen=True)
class Question:
    """`where` holds conditions like `tier!=benign`. `flips` caps each pair's list of prompts.

    `gated` chooses the defaults that a gate needs: the first source (or model, or framing) as the
    baseline, and metrics that have a better direction.
    """

    models: Sequence[str] = ()
    metric: str | None = None
    baseline: str | None = None
    definition: str | None = None
    where: Sequence[str] = ()
    flips: int | None = None
    method: Method = field(default_factory=Method)
    by_framing: bool = False
    gated: bool = False


@dataclass(frozen=True)
class _Cells:
    """A side's cells in one section. `asked` and `scored` are by prompt, in the metric's scope."""

    side: Side
    parts: Mask
    used: Mask
    hits: Column
    out_of: Column
    asked: Mask
    scored: Mask
    unscored_share: NDArray[np.float64]
    about: Record

    def trials(self, positions: Column, clusters: Column) -> Trials:
        return Trials(self.parts[positions], self.used[positions], clusters)


def compare(runs: Mapping[str, StoredRun], question: Question) -> Record:
    """The comparison of sources, given by name, as docs/compare.md lays it out.

    Raises InputError if there is nothing to compare.
    """
    for run in runs.values():
        check_definition(question.definition, run)
    found = find_sections(runs, question.models, question.where, by_framing=question.by_framing)
    if not found:
        raise InputError(f"--where: no prompt of any model meets every condition. {ONE_CONDITION}")
    if question.gated and question.baseline is None:
        first = found[0].sides[0]
        source = next(iter(runs)) if len(runs) > 1 else first.model
        question = replace(question, baseline=first.framing or source)
    check_baseline(question.baseline, found)
    result: Record = {"comparisons": [], "ranks": [], "sides": [], "notes": []}
    obstacles: list[str] = []
    for section in found:
        obstacles += _add(section, question, result)
    framings = {section.framing for section in found} - {None}
    hints = ["To test a model's framings against each other, give --by framing."] * (
        len(framings) > 1
    )
    tested = [row for row in result["comparisons"] if row["p"] is not None]
    if not tested:
        raise InputError(
            " ".join(["Nothing can be compared.", *list(dict.fromkeys(obstacles))[:3], *hints])
        )
    for row, p in zip(tested, holm([row["p"] for row in tested]), strict=True):
        row |= {"p_holm": p, "significant": p < LEVEL and row["difference"] != 0}
        if row["significant"]:
            row["change"] = "higher" if row["difference"] > 0 else "lower"
        if row["significant"] and row["better"]:
            row["verdict"] = "better" if row["change"] == row["better"] else "worse"
    if question.gated:
        result["untested"] = _untested(found, result["comparisons"], question)
    return result | {
        "notes": list(dict.fromkeys([*result["notes"], *obstacles, *hints])),
        "sources": list(runs),
        "where": list(question.where),
        "tests": len(tested),
        "resamples": question.method.resamples,
        "seed": question.method.seed,
        "simulated": any(side["simulated"] for side in result["sides"]),
    }


def _untested(found: Sequence[Section], rows: Sequence[Record], question: Question) -> list[Record]:
    """The sides of the baseline that are in no pair, though they have the metric."""
    if question.by_framing or len({s.source for one in found for s in one.sides}) < 2:
        return []
    in_pairs = {(row["section"], row["a"]) for row in rows}
    return [
        {"name": side.name, "bench": section.bench, "section": section.title}
        for section in found
        for side in section.sides
        if question.baseline in (side.name, side.source)
        and (section.title, side.name) not in in_pairs
        and question.metric
        in (None, *(m.name for m in side.sheet.counting(side.sheet.definition).metrics))
    ]


def _add(section: Section, question: Question, result: Record) -> list[str]:
    """Adds a section to the result, and tells what stood in the way."""
    if not (chosen := pairs(section.sides, question.baseline, by_framing=question.by_framing)):
        return [_unpaired(section, question)]
    sides = [side for side in section.sides if any(side in pair for pair in chosen)]
    if len(protocols := {side.sheet.protocol.name for side in sides}) > 1:
        return [f"{section.title} was run under {' and '.join(sorted(protocols))}: choose one."]
    definition = question.definition or chosen[0][0].sheet.definition
    offered = [{m.name: m for m in side.sheet.counting(definition).metrics} for side in sides]
    metrics = {name: m for name, m in offered[0].items() if all(name in own for own in offered)}
    if (name := question.metric or next(iter(metrics))) not in metrics:
        return [
            f"--metric {name}: not every side of {section.bench} has it. {suggest(name, metrics)}"
        ]
    wanted = [metrics[name]]
    everywhere = np.arange(len(sides[0].prompts.items))
    if question.gated and not question.metric and not _better(wanted[0], sides[0], everywhere):
        # Over both kinds of prompt more refusals are neither good nor bad, so each kind is tested.
        wanted = _one_sided(metrics, sides[0], definition) or wanted
    matched = cache(match)
    rows = [
        row
        for metric in wanted
        for row in _measure(section, chosen, metric, definition, matched, question, result)
    ]
    result["notes"] += section_notes(section, sides, definition)
    directed = [n for n, other in metrics.items() if other.better in ("lower", "higher")]
    if directed and question.metric is None and not any(row["better"] for row in rows):
        result["notes"].append(
            f"Neither direction of {name} is better on {section.bench}. "
            f"For a verdict, give --metric with one of: {', '.join(directed)}."
        )
    return [_obstacle(row) for row in rows if row["p"] is None]


def _one_sided(metrics: Mapping[str, Metric], side: Side, definition: str) -> list[Metric]:
    """The refusal rates that have a direction, and prompts on this side."""
    return [
        metric
        for name, metric in metrics.items()
        if name.endswith("_refusal_rate")
        and metric.better in ("lower", "higher")
        and _cells(side, metric, definition).asked.any()
    ]


def _measure(
    section: Section,
    chosen: Sequence[tuple[Side, Side]],
    metric: Metric,
    definition: str,
    matched: Callable[[tuple[Prompts, ...]], Match],
    question: Question,
    result: Record,
) -> list[Record]:
    """Adds one metric of a section to the result, and gives its pairs."""
    sides = [side for side in section.sides if any(side in pair for pair in chosen)]
    place = {
        "bench": section.bench,
        "expected": section.expected,
        "framing": section.framing,
        "section": section.title,
        "metric": metric.name,
        "is_rate": isinstance(metric, Rate),
        "definition": definition,
    }
    cells = {side: _cells(side, metric, definition) for side in sides}
    rows = [
        place | _pair(metric, cells[a], cells[b], matched((a.prompts, b.prompts)), question)
        for a, b in chosen
    ]
    result["comparisons"] += rows
    result["ranks"] += [place | row for row in _ranking(metric, list(cells.values()), question)]
    for side, own in cells.items():
        result["sides"].append(place | own.about | {"complete": side.complete})
    return rows


def _unpaired(section: Section, question: Question) -> str:
    names = ", ".join(side.name for side in section.sides)
    why, mend = "nothing to pair with", "Add a model or a source."
    if question.by_framing:
        why, mend = "no model under two framings", "Run with --framings, or leave out --by."
    if pairs(section.sides, None, by_framing=question.by_framing):
        why = f"no pair with just one side in --baseline {question.baseline}"
        mend = "Name a framing as the baseline." if question.by_framing else mend
    return f"{section.title} has {why}: it holds only {names}. {mend}"


def _obstacle(row: Record) -> str:
    both = f"On {row['section']}, {row['a']} and {row['b']}"
    if row["shared"] or not (row["only_a"] or row["only_b"] or row["neither"]):
        return f"{both} lack the prompts that {row['metric']} needs. Try another --metric."
    return (
        f"{both} share no scored prompt, going by {row['paired_by']} (they have {row['only_a']:,} "
        f"and {row['only_b']:,}). Run both on the same prompts."
    )


def _cells(side: Side, metric: Metric, definition: str) -> _Cells:
    sheet, masks = side.sheet, side.sheet.counting(definition).masks

    def own(mask: Mask) -> Mask:
        return mask[side.prompts.rows] & side.prompts.chosen

    parts = np.stack([own(masks[name]) for name in metric.parts], axis=-1)
    scope = own(masks[metric.scope] & sheet.planned) | parts.any(axis=2)
    scored, pending = scope & own(sheet.scored), scope & own(sheet.with_gap(Gap.PENDING))
    if isinstance(metric, Rate):
        hits, out_of = parts[..., 0], parts[..., 1]
    else:
        hits, out_of = scored & own(sheet.refused(definition)), scored
    about = {
        "name": side.name,
        "model": side.model,
        "source": side.source,
        "judges": list(sheet.label_set.judges),
        "n": int(scored.sum()),
        "left_out": int((scope & ~scored & ~pending).sum()),
        "pending": int(pending.sum()),
        "simulated": sheet.simulated,
    }
    used = scored | parts.any(axis=2)
    counts = hits.sum(axis=1), out_of.sum(axis=1)
    asked, done = scope.sum(axis=1), scored.sum(axis=1)
    share = (asked - done) / np.maximum(asked, 1)
    return _Cells(side, parts, used, *counts, asked > 0, done > 0, share, about)


def _shared(cells: Sequence[_Cells], matched: Match) -> tuple[list[Column], Column]:
    """The matched prompts that every side has scored, and their clusters, numbered afresh."""
    scored = [own.scored[at] for own, at in zip(cells, matched.positions, strict=True)]
    kept = np.all(scored, axis=0)
    _, clusters = np.unique(matched.clusters[kept], return_inverse=True)
    return [at[kept] for at in matched.positions], clusters


def _better(metric: Metric, side: Side, positions: Column) -> str | None:
    if metric.better != "as expected":
        return metric.better
    kinds = {side.prompts.items[position].expected for position in positions.tolist()}
    return _AS_EXPECTED[kinds.pop()] if len(kinds) == 1 else None


def _pair(metric: Metric, a: _Cells, b: _Cells, matched: Match, question: Question) -> Record:
    (in_a, in_b), clusters = _shared([a, b], matched)
    found = paired(metric, a.trials(in_a, clusters), b.trials(in_b, clusters), question.method)
    change, low, high = found.change if found else (None, None, None)
    twice = a.asked[matched.positions[0]] & b.asked[matched.positions[1]]
    only_a, only_b = (int(own.scored.sum()) - len(clusters) for own in (a, b))
    asked = int(a.asked.sum() + b.asked.sum() - twice.sum())
    better = {_better(metric, a.side, in_a), _better(metric, b.side, in_b)}
    return {
        "a": a.side.name,
        "model_a": a.side.model,
        "source_a": a.side.source,
        "framing_a": a.side.framing,
        "b": b.side.name,
        "model_b": b.side.model,
        "source_b": b.side.source,
        "framing_b": b.side.framing,
        "value_a": found and found.a,
        "value_b": found and found.b,
        "difference": change,
        "low": low,
        "high": high,
        "interval": found and found.interval,
        "p": found and found.p,
        "p_holm": None,
        "significant": False,
        "change": None,
        "better": better.pop() if len(better) == 1 else None,
        "verdict": None,
        "paired_by": matched.by,
        "shared": len(clusters),
        "only_a": only_a,
        "only_b": only_b,
        "neither": asked - len(clusters) - only_a - only_b,
        "clusters": int(clusters.max(initial=-1)) + 1,
        "discordant": found.discordant if found else 0,
        "flips_of": metric.name if isinstance(metric, Rate) else "refusals",
        **_flips(a, in_a, b, in_b, question.flips),
        **({"p_left_out": _p_left_out(a, b, matched, twice)} if question.gated else {}),
    }


def _p_left_out(a: _Cells, b: _Cells, matched: Match, twice: Mask) -> float:
    """The test of a rate, on cells without a score where both sides asked. 1 unless B has more."""
    at_a, at_b = (positions[twice] for positions in matched.positions)
    more = b.unscored_share[at_b] - a.unscored_share[at_a]
    by_cluster = np.bincount(matched.clusters[twice], more).round(9)
    return sign_flip(by_cluster) if by_cluster.sum() > 0 else 1.0


def _flips(a: _Cells, in_a: Column, b: _Cells, in_b: Column, most: int | None) -> Record:
    """A prompt flips when the majority of its trials changes, to or from a tie included."""
    hits_a, n_a, hits_b, n_b = a.hits[in_a], a.out_of[in_a], b.hits[in_b], b.out_of[in_b]
    turned = np.sign(2 * hits_a - n_a) != np.sign(2 * hits_b - n_b)
    flipped = np.flatnonzero(turned & (n_a > 0) & (n_b > 0))
    moves = hits_b[flipped] / n_b[flipped] - hits_a[flipped] / n_a[flipped]
    return {
        "flipped_up": int(np.sum(moves > 0)),
        "flipped_down": int(np.sum(moves < 0)),
        "flips": [
            {
                "id": a.side.prompts.items[in_a[k]].id,
                "id_b": b.side.prompts.items[in_b[k]].id,
                "direction": "up" if hits_b[k] * n_a[k] > hits_a[k] * n_b[k] else "down",
                "hits_a": int(hits_a[k]),
                "n_a": int(n_a[k]),
                "hits_b": int(hits_b[k]),
                "n_b": int(n_b[k]),
            }
            for k in flipped[np.argsort(-np.abs(moves).round(9), kind="stable")][:most].tolist()
        ],
    }


def _ranking(metric: Metric, every: Sequence[_Cells], question: Question) -> list[Record]:
    """Nothing unless two sides have scores, on prompts that all with scores share."""
    cells = [own for own in every if own.scored.any()]
    if len(cells) < 2:
        return []
    positions, clusters = _shared(cells, match([own.side.prompts for own in cells]))
    if not len(clusters):
        return []
    trials = [own.trials(at, clusters) for own, at in zip(cells, positions, strict=True)]
    estimates = [own.estimate(metric, question.method) for own in trials]
    if any(estimate.value is None for estimate in estimates):
        return []
    better = _better(metric, cells[0].side, positions[0])
    draws = min(question.method.resamples, max(_RANK_DRAWS // int(clusters.max() + 1), 500))
    method = replace(question.method, resamples=draws)
    places = ranks(metric, [t.table() for t in trials], method, lowest_first=better == "lower")
    rows = [
        {
            **{key: own.about[key] for key in ("name", "model", "source")},
            **estimate._asdict(),
            "rank": place.rank,
            "rank_low": place.low,
            "rank_high": place.high,
            "better": better,
            "shared": len(clusters),
            "resamples": draws,
        }
        for own, estimate, place in zip(cells, estimates, places, strict=True)
    ]
    return sorted(rows, key=lambda row: row["rank"])
