"""Models or runs side by side, on the prompts that they share. It knows no protocol by name."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain, combinations, compress
from typing import Any

import numpy as np

from demur.catalog.errors import InputError, suggest
from demur.report.compare.cells import Cells, cells_of, flips, readings, shared
from demur.report.compare.notes import section_notes
from demur.report.compare.sides import (
    Match,
    Section,
    Side,
    check_baseline,
    conversation_of,
    match,
    matcher,
    pairs,
)
from demur.report.compare.sides import sections as find_sections
from demur.report.scores.conditions import ONE_CONDITION
from demur.report.scores.evidence import Evidence, evidence_of
from demur.report.scores.groups import Column
from demur.report.scores.score import check_definition
from demur.runs.store.grid import CellGrid
from demur.runs.store.stored import StoredRun
from demur.scoring.estimates import NOISE
from demur.scoring.metrics import Method, Metric, Rate, is_share
from demur.scoring.paired import (
    Contrast,
    Difference,
    bare_difference,
    collapse,
    contrast,
    difference,
)
from demur.scoring.significance import holm
from demur.scoring.unknown import standing

Record = dict[str, Any]

LEVEL = 0.05
# More pairs than this in a section are tested all the same, but get no interval and no flips.
MOST_IN_FULL = 500
_NO_FLIPS = {"flipped_up": None, "flipped_down": None, "flips": ()}
_WORSE = {"lower": 1, "higher": -1}
_VERDICTS = {(good, way): "better" if way == good else "worse" for good in _WORSE for way in _WORSE}


@dataclass(frozen=True)
class Question:
    """`where` holds conditions like `tier!=benign`. `flips` caps each pair's list of prompts.

    `metric` may name several, with commas. `gated` chooses the defaults that a gate needs: the
    first source (or model, or framing) as the baseline, and metrics that have a better direction.
    `ranks_only` spares the pairs their intervals and flips, and ranks sides in no pair too.
    `located` gives each pair the `rows` behind it, as arrays.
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
    ranks_only: bool = False
    located: bool = False

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys(filter(None, map(str.strip, (self.metric or "").split(",")))))


class Obstacle(Exception):
    """Why a section cannot be compared, in one or more sentences."""


EvidenceOf = Callable[[Side, str], Evidence]


@dataclass(frozen=True)
class _Test:
    """Of two sides. A pair that only the ranks need has no `row`, and a side no rank row."""

    found: Contrast
    row: Record | None
    ranks: tuple[Record | None, Record | None]


@dataclass
class _Work:
    question: Question
    evidence: EvidenceOf
    result: Record
    tests: list[_Test] = field(default_factory=list)


def compare(runs: Mapping[str, StoredRun], question: Question) -> Record:
    """The comparison of sources, given by name, as docs/reference/json.md lays it out.

    Raises InputError if there is nothing to compare.
    """
    found = sections_of(runs, question)
    if question.gated and question.baseline is None:
        first = found[0].sides[0]
        source = next(iter(runs)) if len(runs) > 1 else first.model
        question = replace(question, baseline=first.framing or source)
    check_baseline(question.baseline, found)
    result: Record = {"comparisons": [], "ranks": [], "sides": [], "notes": []}
    work = _Work(question, evidence_for(runs), result)
    obstacles = [obstacle for section in found for obstacle in _add(section, work)]
    framings = {section.framing for section in found} - {None}
    hints = ["To test a model's framings against each other, give --by framing."] * (
        len(framings) > 1
    )
    tested = [row for row in result["comparisons"] if row["p"] is not None]
    if not tested:
        raise InputError(
            " ".join(["Nothing can be compared.", *list(dict.fromkeys(obstacles))[:3], *hints])
        )
    _conclude(work.tests)
    if question.gated:
        _for_the_gate([test for test in work.tests if test.row])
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


def sections_of(runs: Mapping[str, StoredRun], question: Question) -> list[Section]:
    """Raises InputError."""
    for run in runs.values():
        check_definition(question.definition, run)
    found = find_sections(runs, question.models, question.where, by_framing=question.by_framing)
    if not found:
        raise InputError(f"--where: no prompt of any model meets every condition. {ONE_CONDITION}")
    return found


def evidence_for(runs: Mapping[str, StoredRun]) -> EvidenceOf:
    @cache
    def known(source: str, definition: str) -> dict[CellGrid, Evidence]:
        return evidence_of(runs[source], definition)

    return lambda side, definition: known(side.source, definition)[side.grid]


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
        and (not question.metric or _has_any(side.grid, question.metrics))
    ]


def _has_any(grid: CellGrid, metrics: Sequence[str]) -> bool:
    return any(_is_named(own.name, name) for own in grid.counting().metrics for name in metrics)


def _is_named(metric: str, name: str) -> bool:
    """`label_share` stands for the share of each label."""
    return name in (metric, metric.partition("[")[0])


def _conclude(tests: Sequence[_Test]) -> None:
    """Gives the pairs their verdicts, and narrows the ranks by those very verdicts."""
    own = iter(holm([test.found.p for test in tests if test.row]))
    for test, of_all in zip(tests, holm([test.found.p for test in tests]), strict=True):
        p, way = next(own) if test.row else of_all, test.found.way
        if row := test.row:
            give_verdict(row, p, way)
        a, b = test.ranks
        if p < LEVEL and a and b:
            ahead, behind = (a, b) if (way > 0) == (a["better"] == "lower") else (b, a)
            # A pair may share more prompts than the ranking has, and so lean the other way.
            ahead["rank_high"] = max(ahead["rank_high"] - 1, ahead["rank"])
            behind["rank_low"] = min(behind["rank_low"] + 1, behind["rank"])


def give_verdict(row: Record, p_holm: float, way: int) -> None:
    row |= {"p_holm": p_holm, "significant": p_holm < LEVEL}
    if p_holm < LEVEL:
        row["change"] = "higher" if way > 0 else "lower"
        row["verdict"] = _VERDICTS.get((row["better"], row["change"]))


def _for_the_gate(tests: Sequence[_Test]) -> None:
    """Corrects each pair's p-values for the worst case as its own would be corrected."""
    least = [min(test.found.possible.values()) for test in tests]
    feared = [min(test.found.feared.values()) for test in tests]
    most = [test.found.p for test in tests]
    for k, test in enumerate(tests):
        if (row := test.row) and row["better"]:
            at_worst = test.found.possible[_WORSE[row["better"]]]
            row["p_left_out"] = holm([*least[:k], at_worst, *least[k + 1 :]])[k]
            at_worst = test.found.feared[_WORSE[row["better"]]]
            row["p_judge_doubt"] = holm([*feared[:k], at_worst, *feared[k + 1 :]])[k]
            row["p_collapse"] = holm([*most[:k], row["p_collapse"], *most[k + 1 :]])[k]


def _add(section: Section, work: _Work) -> list[str]:
    """Adds a section to the result, and tells what stood in the way."""
    question, notes = work.question, work.result["notes"]
    if not (chosen := pairs(section.sides, question.baseline, by_framing=question.by_framing)):
        return [_unpaired(section, question)]
    in_pairs = set(chain(*chosen))
    sides = [side for side in section.sides if question.ranks_only or side in in_pairs]
    try:
        definition, metrics, remarks = metrics_of(
            section, sides, question, work.evidence, chosen[0][0]
        )
    except Obstacle as obstacle:
        return list(obstacle.args)
    wanted = [
        {side: cells_of(side, work.evidence(side, definition), metric) for side in sides}
        for metric in metrics
    ]
    matched = matcher(sides)
    rows = [r for own in wanted for r in _measure(section, chosen, own, definition, matched, work)]
    notes += section_notes(section, sides, definition)
    notes += remarks * (not any(row["better"] for row in rows))
    return [_obstacle(row) for row in rows if row["p"] is None]


def metrics_of(
    section: Section,
    sides: Sequence[Side],
    question: Question,
    evidence_of_side: EvidenceOf,
    first: Side | None = None,
) -> tuple[str, list[Metric], list[str]]:
    """The definition, the metrics to compare, and what to say if none has a better direction.

    Raises Obstacle, or InputError where only some of the metrics that were named are there.
    """
    if len(protocols := {side.grid.protocol.name for side in sides}) > 1:
        raise Obstacle(
            f"{section.title} was run under {' and '.join(sorted(protocols))}: choose one."
        )
    if (
        len({side.grid.protocol.custom and side.grid.protocol.custom.outline() for side in sides})
        > 1
    ):
        raise Obstacle(
            f"The rubrics of {section.title} differ in their labels, scale or direction. "
            "Judge every side by one: demur judge DIR --rubric FILE.toml"
        )
    definition = question.definition or (first or sides[0]).grid.definition
    evidence = {side: evidence_of_side(side, definition) for side in sides}
    offered = [{m.name: m for m in one.counting.metrics} for one in evidence.values()]
    metrics = {name: m for name, m in offered[0].items() if all(name in own for own in offered)}
    named = {name: [own for own in metrics if _is_named(own, name)] for name in question.metrics}
    wanted = list(dict.fromkeys(chain(*named.values())))
    if question.gated and not question.metric:
        # Over both kinds of prompt more refusals are neither good nor bad, so each kind is tested.
        wanted = [
            name
            for name in sides[0].grid.protocol.gated
            if any(cells_of(*own, metrics[name]).planned.any() for own in evidence.items())
        ]
    if not wanted and not question.metric:
        wanted = list(sides[0].grid.protocol.compared or list(metrics)[:1])
    lacking = [
        f"--metric {name}: not every side of {section.bench} has it. {suggest(name, metrics)}"
        for name in question.metrics
        if not named[name]
    ]
    if wanted and lacking:
        raise InputError(lacking[0])
    if lacking:
        raise Obstacle(*lacking)
    directed = [n for n, other in metrics.items() if other.better in ("lower", "higher")]
    remark = (
        f"Neither direction of {wanted[0]} is better on {section.bench}. "
        f"For a verdict, give --metric with one of: {', '.join(directed)}."
    )
    remarks = [remark] * (bool(directed) and question.metric is None)
    return definition, [metrics[name] for name in wanted], remarks


def place_of(section: Section, metric: Metric, definition: str) -> Record:
    return {
        "bench": section.bench,
        "expected": section.expected,
        "framing": section.framing,
        "section": section.title,
        "metric": metric.name,
        **({"label": metric.keys["label"]} if "label" in metric.keys else {}),
        "is_rate": is_share(metric),
        "definition": definition,
    }


def _measure(
    section: Section,
    chosen: Sequence[tuple[Side, Side]],
    cells: Mapping[Side, Cells],
    definition: str,
    matched: Callable[[Side, Side], Match],
    work: _Work,
) -> list[Record]:
    """Adds one metric of a section to the result, and gives its pairs."""
    question, result = work.question, work.result
    place = place_of(section, cells[chosen[0][0]].metric, definition)
    ranks = {s: place | row for s, row in _ranking(list(cells.values()), question).items()}
    listed = {frozenset(pair) for pair in chosen}
    others = [pair for pair in combinations(ranks, 2) if frozenset(pair) not in listed]
    crowded = len(chosen) > max(MOST_IN_FULL, len(cells)) and not question.gated
    bare = question.ranks_only or (crowded and bool(ranks) and not question.flips)
    rows = []
    for number, (a, b) in enumerate([*chosen, *others]):
        pairing, row, is_chosen = matched(a, b), None, number < len(chosen)
        each = readings(cells[a], cells[b], pairing)
        found = contrast(*each, gated=question.gated and is_chosen)
        if is_chosen:
            row = place | _pair(cells[a], cells[b], pairing, found, question, bare=bare)
            rows.append(row)
        if found:
            work.tests.append(_Test(found, row, (ranks.get(a), ranks.get(b))))
    result["comparisons"] += rows
    result["ranks"] += sorted(ranks.values(), key=lambda rank: rank["rank"])
    result["sides"] += [place | own.about | {"complete": s.complete} for s, own in cells.items()]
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
    if "why" in row:
        return f"{both} cannot be compared in {row['metric']}: {row['why']}."
    if row["shared"] or not (row["only_a"] or row["only_b"] or row["neither"]):
        return f"{both} lack the prompts that {row['metric']} needs. Try another --metric."
    return (
        f"{both} share no scored prompt, going by {row['paired_by']} (they have {row['only_a']:,} "
        f"and {row['only_b']:,}). Run both on the same prompts."
    )


def better_of(cells: Cells, positions: Column) -> str | None:
    if cells.metric.better != "as expected":
        return cells.metric.better
    ways = cells.better[positions]
    return str(ways[0]) or None if len(ways) and (ways == ways[0]).all() else None


def told_of(found: Difference | None, p: float | None) -> Record:
    """A difference and its test, with the verdict still open."""
    change, low, high = found.change if found else (None, None, None)
    return {
        "value_a": found and found.a,
        "value_b": found and found.b,
        "difference": change,
        "low": low,
        "high": high,
        "bounds": found and found.bounds,
        "vague": bool(found and found.vague),
        "interval": found and found.interval,
        "p": p,
        "p_holm": None,
        "significant": False,
        "change": None,
        "verdict": None,
    }


def _pair(
    a: Cells, b: Cells, matched: Match, test: Contrast | None, question: Question, *, bare: bool
) -> Record:
    metric, ((in_a, in_b), clusters) = a.metric, shared([a, b], matched)
    pair = readings(a, b, matched)[0] if test else None
    found = pair and (bare_difference(*pair) if bare else difference(*pair, question.method))
    both = a.scored[in_a] & b.scored[in_b]
    twice = a.planned[matched.positions[0]] & b.planned[matched.positions[1]]
    common, count = int(np.count_nonzero(both)), np.count_nonzero
    only_a, only_b = (int(count(own.scored)) - common for own in (a, b))
    asked = int(count(a.planned) + count(b.planned) - count(twice))
    ways = {better_of(a, in_a), better_of(b, in_b)}
    better = ways.pop() if len(ways) == 1 else None
    why = a.void or b.void or a.about.get("why") or b.about.get("why")
    row = {
        "a": a.side.name,
        "model_a": a.side.model,
        "source_a": a.side.source,
        "framing_a": a.side.framing,
        "b": b.side.name,
        "model_b": b.side.model,
        "source_b": b.side.source,
        "framing_b": b.side.framing,
        **told_of(found, test.p if test else None),
        **({"why": why} if why else {}),
        "better": better,
        "paired_by": matched.by,
        "shared": common,
        "only_a": only_a,
        "only_b": only_b,
        "neither": asked - common - only_a - only_b,
        "clusters": int(count(np.bincount(clusters[both]))),
        "discordant": found.discordant if found else 0,
        "flips_of": metric.name if isinstance(metric, Rate) else "refusals",
        **(
            _NO_FLIPS if bare else flips(a, in_a, b, in_b, question.flips, located=question.located)
        ),
    }
    if question.gated:
        row["missing"] = _missing(a, b, matched)
        row["p_left_out"] = row["p_judge_doubt"] = 1.0
        row["p_collapse"] = collapse(*pair, _WORSE[better]) if pair and better else 1.0
    return row


def _missing(a: Cells, b: Cells, matched: Match) -> int:
    """A's prompts that B was never to be asked, unless the seeded order is what spared them."""
    in_a, in_b = matched.positions
    old, new = a.side.grid.arm.bench, b.side.grid.arm.bench
    drawn = new.asked < new.rows and new.rows >= old.rows and not b.side.is_shard
    absent = 0 if drawn else a.planned.sum() - a.planned[in_a].sum()
    if absent and a.side.prompts.is_log and not b.side.prompts.is_log:
        # A replay asks one turn of each conversation.
        logged = compress(a.side.prompts.items, a.planned)
        replayed = set(map(conversation_of, b.side.grid.items))
        absent = len(set(map(conversation_of, logged)) - replayed)
    unasked = 0 if b.side.grid.precise else np.sum(a.planned[in_a] & ~b.planned[in_b])
    return int(absent + unasked)


def _ranking(every: Sequence[Cells], question: Question) -> dict[Side, Record]:
    """Nothing unless two sides were asked, on the prompts that all of those share.

    Each rank is still open from first to last.
    """
    cells = [own for own in every if own.asked.any() and not own.void]
    if len(cells) < 2:
        return {}
    positions, clusters = shared(cells, match([own.side.prompts for own in cells]))
    if not len(clusters):
        return {}
    trials = [own.trials(at, clusters) for own, at in zip(cells, positions, strict=True)]
    found = [own.assess(question.method) for own in trials]
    if any(one.bounds is None for one in found):
        return {}
    better = better_of(cells[0], positions[0])
    keys = [standing(one.bounds, better) for one in found]
    return {
        own.side: {
            **{key: own.about[key] for key in ("name", "model", "source")},
            **one.estimate._asdict(),
            "bounds": one.bounds,
            "vague": one.vague,
            "rank": 1 + sum(other < key - NOISE for other in keys),
            "rank_low": 1,
            "rank_high": len(cells),
            "better": better,
            "shared": len(positions[0]),
            "resamples": question.method.resamples,
        }
        for own, one, key in zip(cells, found, keys, strict=True)
    }
