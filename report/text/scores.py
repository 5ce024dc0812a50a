"""A run's scores, laid out for reading as titled tables of plain text."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from demur.report.presentation import Column, Presentation, presentations
from demur.report.scores.notes import score_notes
from demur.report.scores.score import PLAIN, Score, ScoreOptions, score, uncorrected
from demur.report.text.blocks import SIMULATED, Block, Line, Table
from demur.report.text.wording import fixed, percent, prompt_kind, span
from demur.runs.store.stored import StoredRun
from demur.scoring.unknown import standing

# One model's scores on one group of prompts, by metric.
ByMetric = dict[str, Score]
# Some columns of a table, each as its heading and its cells.
Cells = list[tuple[str, list[str]]]


def score_blocks(
    run: StoredRun,
    asked: ScoreOptions,
    known: tuple[list[Score], list[str]] | None = None,
    *,
    breakdown: bool = False,
) -> Iterator[Block]:
    """`known` is what `score` gave for the same question."""
    scores, by = known or score(run, asked)
    split = scores if asked.by else []
    overall = score(run, replace(asked, by=()))[0] if asked.by else scores
    if any(row["simulated"] for row in overall):
        yield SIMULATED
    shown = presentations(run)
    for bench, own in shown.items():
        if own.tables:
            whole, parts = ([s for s in each if s["bench"] == bench] for each in (overall, split))
            yield from own.tables(whole, parts, by, breakdown)
    totals = [] if asked.reasons and split else overall
    for (bench, kind), models in _sections(run, [*totals, *split], by).items():
        own = shown[bench]
        if metric := own.ranked_by:
            models.sort(key=lambda lines: place_of(lines[0].get(metric)))
        lines = [line for model in models for line in model]
        if not own.tables:
            yield _models(bench, kind, own, lines, by)
        yield from _shares(bench, lines, by)
    yield from (Line(note, "dim") for note in score_notes(run, overall))


def _sections(
    run: StoredRun, scores: Iterable[Score], by: Sequence[str]
) -> dict[tuple[str, str], list[list[ByMetric]]]:
    """For each data set and kind of prompt, each model's total and then its groups."""
    apart = {grid.arm.bench.name for grid in run.grids if grid.protocol.apart}
    sections: defaultdict[tuple[str, str], dict[object, dict[object, ByMetric]]] = defaultdict(dict)
    for one in scores:
        kind = prompt_kind(one["expected"]) if one["bench"] in apart else ""
        lines = sections[one["bench"], kind].setdefault(one["model"], {})
        metric = one.get("level") or one.get("reason") or one["metric"]
        lines.setdefault(tuple(one.get(name, ...) for name in by), {})[metric] = one
    return {key: [[*lines.values()] for lines in own.values()] for key, own in sections.items()}


def _models(
    bench: str, kind: str, shown: Presentation, lines: Sequence[ByMetric], by: Sequence[str]
) -> Table:
    columns = [own for own in present(shown.columns, lines) if own.part_of not in by]
    leads = [line.get(shown.columns[0].metric) or next(iter(line.values())) for line in lines]
    cells: Cells = []
    last: Cells = []
    for place, column in enumerate(columns):
        scores = [line.get(column.metric) for line in lines]
        if column.main:
            cells += with_intervals(column.heading, scores) + checks(scores, counts=not place)
        else:
            (last if column.only_if_any else cells).extend(values(column.heading, scores))
        if remark := column.remark:
            cells.append((remark, [str((one or {}).get(remark) or "none") for one in scores]))
    cells += counts(leads)
    if any(lead["pending"] for lead in leads):
        cells.append(("pending", [f"{lead['pending']:,}" for lead in leads]))
    if kind and (better := leads[0]["better"]):
        kind += f", {better} is better"
    title = f"{bench}: {kind or shown.subtitle}".rstrip(": ")
    return table(title, names_of(leads, by), cells + last)


def _shares(bench: str, lines: Sequence[ByMetric], by: Sequence[str]) -> Iterator[Table]:
    for kind, among in (("level", "scored cells"), ("reason", "refusals")):
        shares = [
            one
            for line in lines
            for one in sorted(line.values(), key=lambda one: -(one["hits"] or 0))
            if kind in one
        ]
        if shares:
            names = [*names_of(shares, by), (kind, [one[kind] for one in shares])]
            sizes = "cells", [f"{one['hits']:,} of {one['n']:,}" for one in shares]
            title = f"{bench}: {kind}s of the {among}"
            yield table(title, names, [*with_intervals("share", shares), sizes])


def names_of(scores: Sequence[Score], by: Sequence[str]) -> Cells:
    """A model is named on its first row only."""
    models = [one["model"] or "(pooled)" for one in scores]
    first = [own * (own != above) for own, above in zip(models, ["", *models], strict=False)]
    return [("model", first), *((n, [group_name(s.get(n, "all")) for s in scores]) for n in by)]


def group_name(value: object) -> str:
    return "(none)" if value is None else str(value)


def table(title: str, names: Cells, numbers: Cells) -> Table:
    header, columns = zip(*names, *numbers, strict=True)
    return Table(title, list(header), list(map(list, zip(*columns, strict=True))), len(names))


def present(columns: Iterable[Column], lines: Sequence[ByMetric]) -> list[Column]:
    """The columns that have something to show in these lines."""
    return [
        column
        for column in columns
        if (own := [line[column.metric] for line in lines if column.metric in line])
        if not column.only_if_any or any(one["hits"] or one["value"] for one in own)
    ]


def values(heading: str, scores: Sequence[Score | None]) -> Cells:
    return [(heading, list(map(value_of, scores)))]


def with_intervals(heading: str, scores: Sequence[Score | None]) -> Cells:
    return [*values(heading, scores), ("95% interval", list(map(interval_of, scores)))]


def counts(scores: Sequence[Score]) -> Cells:
    return [(key.replace("_", " "), [f"{s[key]:,}" for s in scores]) for key in ("n", "left_out")]


def checks(scores: Sequence[Score | None], *, counts: bool = True) -> Cells:
    """Beside corrected scores, the judge's own and the number of checks."""
    own = [one if one and "toward" in one else None for one in scores]
    if not any(own):
        return []
    raw = values("uncorrected", [one and uncorrected(one) for one in own])
    return raw + [("checked", [f"{one['checked']:,}" if one else "" for one in own])] * counts


def place_of(score: Score | None) -> float:
    """A key that puts the best first. Left-out cells count against a score."""
    return standing(score["bounds"], score["better"]) if score else standing(None, None)


def number_of(score: Score, value: float | None) -> str:
    """A value, written as those of this score's metric are."""
    return fixed(value, 3) if PLAIN in score else percent(value)


def value_of(score: Score | None) -> str:
    """A range, where the left-out cells would make a single figure mislead."""
    if score is None:
        return ""
    if score["vague"] and score["bounds"] and score["n"]:
        return _span(score, *score["bounds"]) + "%" * (PLAIN not in score)
    return number_of(score, score["value"])


def interval_of(score: Score | None) -> str:
    return _span(score, score["low"], score["high"]) if score and score["low"] is not None else ""


def _span(score: Score, low: float, high: float) -> str:
    return f"{fixed(low, 2)} to {fixed(high, 2)}" if PLAIN in score else span(low, high)
