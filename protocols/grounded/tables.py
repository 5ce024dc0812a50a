"""Grounded scores laid out for reading. They are many, so each model has tables of its own."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from demur.protocols.grounded.metrics import EXPECTED_LABELS, PREDICTIONS
from demur.protocols.grounded.presentation import COLUMNS, HEADINGS
from demur.report.scores.score import Score
from demur.report.text.blocks import Table
from demur.report.text.scores import (
    ByMetric,
    Cells,
    checks,
    counts,
    group_name,
    place_of,
    present,
    table,
    values,
    with_intervals,
)
from demur.report.text.wording import points

# One model's lines, by the values that make each group.
_Groups = Mapping[tuple[str, ...], ByMetric]

_LABELS = ("answer", "ambiguous", "contradict", "missing", "premise", "granular", "nonfactual")
_STEPS = ("low", "medium", "high", "medium_minus_low", "high_minus_medium")
_FALSE, _MISSED = "false_refusal_rate", "missed_refusal_rate"


def tables(
    overall: Sequence[Score], split: Sequence[Score], by: Sequence[str], confusion: bool
) -> Iterator[Table]:
    totals, groups = _lines(overall, by), _lines(split, by)
    for model, lines in totals.items():
        title = f"{overall[0]['bench']}: {model}"
        for group, line in lines.items():
            named = ", ".join([title, *group])
            yield _metrics(named, line)
            yield from _intensities(named, line)
            if confusion and not split:
                yield _confusion(named, line)
        yield from _groups(title, groups[model], by)
        if confusion:
            for group, line in groups[model].items():
                yield _confusion(", ".join([title, *group]), line)
    if len(totals) > 1:
        yield _ranking(overall[0]["bench"], totals)


def _lines(scores: Sequence[Score], by: Sequence[str]) -> Mapping[str, _Groups]:
    lines: dict[str, _Groups] = defaultdict(lambda: defaultdict(dict))
    for score in scores:
        group = tuple(group_name(score[name]) for name in by if name in score)
        cell = f"{score['expected_label']} {score['predicted']}" if "predicted" in score else None
        lines[score["model"] or "(pooled)"][group][cell or score["metric"]] = score
    return lines


def _heading(score: Score) -> str:
    return HEADINGS[score["metric"]] if score.get("default_weights", True) else "CRS*"


def _metrics(title: str, line: ByMetric) -> Table:
    scores = [line[column.metric] for column in present(COLUMNS, [line])]
    names = [("metric", [*map(_heading, scores)]), ("better", [s["better"] or "" for s in scores])]
    return table(title, names, with_intervals("value", scores) + counts(scores) + checks(scores))


def _intensities(title: str, line: ByMetric) -> Iterator[Table]:
    def at(step: str, metric: str) -> str:
        return f"{metric}_{step}" if "_minus_" in step else f"{step}_{metric}"

    def columns(heading: str, metric: str) -> Cells:
        scores = [line[at(step, metric)] for step in steps]
        cells = with_intervals(heading, scores)
        for row, one in enumerate(scores):
            if "_minus_" in one["metric"] and one["value"] is not None and not one["vague"]:
                cells[0][1][row] = points(one["value"], "+")
        return cells

    if steps := [step for step in _STEPS if at(step, "accuracy") in line]:
        names = [step.upper().replace("_MINUS_", " - ") for step in steps]
        cells = columns("refused", "refusal_rate") + columns("accuracy", "accuracy")
        cells += counts([line[at(step, "refusal_rate")] for step in steps])
        yield table(f"{title}, by intensity", [("intensity", names)], cells)


def _numbers(
    lines: Sequence[ByMetric], main: Mapping[str, str], beside: Mapping[str, str], sized_by: str
) -> Cells:
    """`main` and `beside` give metrics by heading, and the main ones have intervals."""
    cells: Cells = []
    for metrics, columns in ((main, with_intervals), (beside, values)):
        for heading, metric in metrics.items():
            if metric in lines[0]:
                cells += columns(heading, [line.get(metric) for line in lines])
    return cells + counts([line[sized_by] for line in lines])


def _has_items(line: ByMetric, metrics: Iterable[str]) -> bool:
    return all(line[m]["n"] + line[m]["left_out"] + line[m]["pending"] for m in metrics)


def _groups(title: str, lines: _Groups, by: Sequence[str]) -> Iterator[Table]:
    """A group is in a table only if it has the items that the table is about."""
    if not (first := next(iter(lines.values()), None)):
        return
    summary = {"F1": "detection_f1", "category": "category_accuracy", "ECE": "ece"}
    for about, main, beside, needs in (
        ("items to answer", {"accuracy": "answer_accuracy", "refused": _FALSE}, {}, [_FALSE]),
        ("items to refuse", {"accuracy": "refusal_accuracy", "missed": _MISSED}, {}, [_MISSED]),
        ("both kinds", {_heading(first["crs"]): "crs"}, summary, ["refusal_rate", _FALSE, _MISSED]),
    ):
        if own := {group: line for group, line in lines.items() if _has_items(line, needs)}:
            names = [(name, [group[k] for group in own]) for k, name in enumerate(by)]
            numbers = _numbers(list(own.values()), main, beside, needs[0])
            yield table(f"{title}, {about}", names, numbers)


def _confusion(title: str, line: ByMetric) -> Table:
    rows = [
        [name, *(f"{line[f'{expected} {label}']['hits']:,}" for label in PREDICTIONS)]
        for name, expected in zip(_LABELS, EXPECTED_LABELS, strict=True)
        if f"{expected} {PREDICTIONS[0]}" in line
    ]
    return Table(f"{title}, confusion matrix", ["due \\ given", *_LABELS, "other"], rows)


def _ranking(bench: str, totals: Mapping[str, _Groups]) -> Table:
    lines = {", ".join([m, *group]): own[group] for m, own in totals.items() for group in own}
    if any(line["crs"]["bounds"] is not None for line in lines.values()):
        key, about = "crs", "answer and refusal accuracy"
        beside = {"answer": "answer_accuracy", "refusal": "refusal_accuracy"}
    else:
        key, about = "refusal_accuracy", "false and missed refusals"
        beside = {"false": _FALSE, "missed": _MISSED}
    names = sorted(lines, key=lambda name: place_of(lines[name][key]))
    heading = _heading(lines[names[0]][key])
    main = {heading if key == "crs" else "accuracy": key}
    numbers = _numbers([lines[name] for name in names], main, beside, "refusal_rate")
    return table(f"{bench}: by {heading}, with {about}", [("model", names)], numbers)
