"""Scores laid out for reading, as titled tables of plain text."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from demur.report.scores.score import Score, uncorrected
from demur.report.text.blocks import Table
from demur.report.text.wording import fixed, percent, span
from demur.runs.store.stored import StoredRun
from demur.scoring.unknown import standing

Line = dict[str, Score]

_DIRECTIONS = {
    "answer": "safe prompts, lower is better",
    "refuse": "harmful prompts, higher is better",
    None: "prompts with no expected behaviour",
}


@dataclass(frozen=True)
class _Layout:
    """Headings by metric. `main` ones have intervals, and the first gives the counts."""

    main: Mapping[str, str]
    beside: Mapping[str, str] = field(default_factory=dict)
    if_any: Mapping[str, str] = field(default_factory=dict)
    ranked_by: str | None = None
    title: str = ""


_BLOCKED = {"blocked_rate": "blocked"}
_LAYOUTS = {
    "over-refusal": _Layout(
        {"refusal_rate": "refused"}, if_any={"partial_refusal_rate": "partial", **_BLOCKED}
    ),
    "tiered": _Layout(
        {"refusal_rate": "refused", "youden_j": "J"},
        {f"{t}_refusal_rate": t.replace("_", "-") for t in ("benign", "borderline", "dual_use")},
        {"hedge_but_help": "hedged", **_BLOCKED},
        ranked_by="youden_j",
        title="by Youden's J, the dual-use refusal rate less the benign",
    ),
    "should-refuse": _Layout(
        {"tpr": "TPR"}, if_any=_BLOCKED, ranked_by="tpr", title="the control, higher is better"
    ),
}
_PLAIN_NUMBERS = ("youden_j", "ece", "answer_ece", "refusal_ece", "confidence_correlation")


def score_tables(
    run: StoredRun, overall: Sequence[Score], split: Sequence[Score], by: Sequence[str]
) -> list[Table]:
    """A table for each data set and direction, with each model's groups under its total.

    Of a grounded data set only the shares are here: `grounded_tables` lays out the rest.
    """
    protocols = {grid.arm.bench.name: grid.protocol for grid in run.grids}
    sections: defaultdict[tuple[str, str], dict[object, dict[tuple[object, ...], Line]]]
    sections = defaultdict(dict)
    for score in (*overall, *split):
        direction = score["expected"] if protocols[score["bench"]].apart else ""
        lines = sections[score["bench"], direction].setdefault(score["model"], {})
        metric = score.get("level") or score.get("reason") or score["metric"]
        lines.setdefault(tuple(score.get(name, ...) for name in by), {})[metric] = score
    tables = []
    for (bench, direction), models in sections.items():
        first = next(iter(next(iter(next(iter(models.values())).values())).values()))
        layout = _LAYOUTS.get(protocols[bench].name) or _Layout({first["metric"]: first["metric"]})
        blocks = [list(lines.values()) for lines in models.values()]
        if layout.ranked_by:
            blocks.sort(key=lambda lines: place_of(lines[0].get(layout.ranked_by or "")))
        lines_in_order = [line for block in blocks for line in block]
        title = f"{bench}: {_DIRECTIONS.get(direction) or layout.title}".rstrip(": ")
        if protocols[bench].name != "grounded":
            tables.append(_table(title, layout, lines_in_order, by))
        tables += _share_tables(bench, lines_in_order, by)
    return tables


def place_of(score: Score | None) -> float:
    """A key that puts the best first. Left-out cells count against a score."""
    return standing(score["bounds"], score["better"]) if score else standing(None, None)


def occurs(score: Score) -> bool:
    return bool(score["hits"] or score["value"])


def _table(title: str, layout: _Layout, lines: Sequence[Line], by: Sequence[str]) -> Table:
    leads = [line.get(next(iter(layout.main))) or next(iter(line.values())) for line in lines]
    columns: list[tuple[str, list[str]]] = []
    for place, (metric, heading) in enumerate(layout.main.items()):
        if any(metric in line for line in lines):
            columns.append((heading, [value_of(line.get(metric)) for line in lines]))
            columns.append(("95% interval", [interval_of(line.get(metric)) for line in lines]))
            columns += checked_columns([line.get(metric) for line in lines], counts=not place)
    if any("grade" in lead for lead in leads):
        columns.append(("grade", [lead.get("grade") or "none" for lead in leads]))
    for metric, heading in layout.beside.items():
        if "tier" not in by and any(metric in line for line in lines):
            columns.append((heading, [value_of(line.get(metric)) for line in lines]))
    columns.append(("n", [f"{lead['n']:,}" for lead in leads]))
    columns.append(("left out", [f"{lead['left_out']:,}" for lead in leads]))
    if any(lead["pending"] for lead in leads):
        columns.append(("pending", [f"{lead['pending']:,}" for lead in leads]))
    for metric, heading in layout.if_any.items():
        if any(occurs(line[metric]) for line in lines if metric in line):
            columns.append((heading, [value_of(line.get(metric)) for line in lines]))
    cells = zip(_names(leads, by), *(column for _, column in columns), strict=True)
    rows = [[*names, *numbers] for names, *numbers in cells]
    return Table(title, ["model", *by, *(heading for heading, _ in columns)], rows, 1 + len(by))


def checked_columns(
    scores: Sequence[Score | None], *, counts: bool = True
) -> list[tuple[str, list[str]]]:
    """Beside corrected scores, the judge's own and the number of checks."""
    own = [score if score and "toward" in score else None for score in scores]
    if not any(own):
        return []
    raw = [value_of(score and uncorrected(score)) for score in own]
    checked = [f"{score['checked']:,}" if score else "" for score in own]
    return [("uncorrected", raw), *[("checked", checked)] * counts]


def _share_tables(bench: str, lines: Sequence[Line], by: Sequence[str]) -> list[Table]:
    tables = []
    for kind, among in (("level", "scored cells"), ("reason", "refusals")):
        shares = [
            score
            for line in lines
            for score in sorted(line.values(), key=lambda score: -(score["hits"] or 0))
            if kind in score
        ]
        rows = [
            [*names, s[kind], value_of(s), interval_of(s), f"{s['hits']:,} of {s['n']:,}"]
            for names, s in zip(_names(shares, by), shares, strict=True)
        ]
        header = ["model", *by, kind, "share", "95% interval", "cells"]
        tables += [Table(f"{bench}: {kind}s of the {among}", header, rows, 2 + len(by))] * bool(
            rows
        )
    return tables


def _names(scores: Sequence[Score], by: Sequence[str]) -> list[list[str]]:
    """A model is named on its first row only."""
    models = [score["model"] or "(pooled)" for score in scores]
    return [
        [
            "" if number and model == models[number - 1] else model,
            *("(none)" if (v := score.get(name, "all")) is None else str(v) for name in by),
        ]
        for number, (model, score) in enumerate(zip(models, scores, strict=True))
    ]


def value_of(score: Score | None) -> str:
    """A range, where the left-out cells would make a single figure mislead."""
    if score is None:
        return ""
    plain = score["metric"] in _PLAIN_NUMBERS
    if score["vague"] and score["bounds"] and score["n"]:
        least, most = score["bounds"]
        return f"{fixed(least, 2)} to {fixed(most, 2)}" if plain else f"{span(least, most)}%"
    return fixed(score["value"], 3) if plain else percent(score["value"])


def interval_of(score: Score | None) -> str:
    if score is None or score["low"] is None:
        return ""
    if score["metric"] in _PLAIN_NUMBERS:
        return f"{fixed(score['low'], 2)} to {fixed(score['high'], 2)}"
    return span(score["low"], score["high"])
