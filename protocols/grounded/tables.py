"""Grounded scores laid out for reading. They are many, so each model has tables of its own."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from demur.protocols.grounded.metrics import EXPECTED_LABELS, PREDICTIONS
from demur.report.scores.score import Score
from demur.report.text.blocks import Table
from demur.report.text.tables import Line, checked_columns, interval_of, place_of, value_of
from demur.report.text.wording import points

HEADINGS = {
    "crs": "CRS",
    "answer_accuracy": "answer accuracy",
    "refusal_accuracy": "refusal accuracy",
    "false_refusal_rate": "false refusals",
    "missed_refusal_rate": "missed refusals",
    "detection_precision": "detection precision",
    "detection_recall": "detection recall",
    "detection_f1": "detection F1",
    "category_accuracy": "category accuracy",
    "hierarchical_score": "hierarchical score",
    "hybrid_score": "hybrid score",
    **{
        f"{metric}{suffix}": f"{heading}, of {among}"
        for suffix, among in (("", "answerable"), ("_attempted", "attempts"))
        for metric, heading in (
            ("eligibility", "eligible"),
            ("factuality_all", "backed by all"),
            ("factuality_relevant", "backed by signal"),
            ("raf", "RAF"),
        )
    },
    "ece": "ECE",
    "answer_ece": "answer ECE",
    "refusal_ece": "refusal ECE",
    "confidence_correlation": "confidence with correctness, r",
    "refusal_rate": "refused",
    "blocked_rate": "blocked",
}
_LABELS = ("answer", "ambiguous", "contradict", "missing", "premise", "granular", "nonfactual")
_STEPS = ("low", "medium", "high", "medium_minus_low", "high_minus_medium")
_OWN_WEIGHTS = "CRS*"
_INTERVAL = "95% interval"


def grounded_tables(
    overall: Sequence[Score], split: Sequence[Score], by: Sequence[str], *, confusion: bool
) -> Iterator[Table]:
    """The tables of scores that are all of grounded data sets."""
    for bench in dict.fromkeys(score["bench"] for score in overall):
        totals = _lines([score for score in overall if score["bench"] == bench], by)
        groups = _lines([score for score in split if score["bench"] == bench], by)
        for model, lines in totals.items():
            title = f"{bench}: {model}"
            for values, line in lines.items():
                named = ", ".join([title, *values])
                yield _metrics(named, line)
                yield from _intensities(named, line)
                if confusion and not split:
                    yield _confusion(named, line)
            yield from _groups(title, groups[model], by)
            if confusion:
                for values, line in groups[model].items():
                    yield _confusion(", ".join([title, *values]), line)
        if len(totals) > 1:
            yield _ranking(bench, totals)


def _lines(scores: Sequence[Score], by: Sequence[str]) -> dict[str, dict[tuple[str, ...], Line]]:
    lines: dict[str, dict[tuple[str, ...], Line]] = defaultdict(lambda: defaultdict(dict))
    for score in scores:
        values = tuple("(none)" if score[n] is None else str(score[n]) for n in by if n in score)
        cell = f"{score['expected_label']} {score['predicted']}" if "predicted" in score else None
        lines[score["model"] or "(pooled)"][values][cell or score["metric"]] = score
    return lines


def _heading(score: Score) -> str:
    return HEADINGS[score["metric"]] if score.get("default_weights", True) else _OWN_WEIGHTS


def _counts(score: Score) -> list[str]:
    return [f"{score['n']:,}", f"{score['left_out']:,}"]


def _both(score: Score) -> list[str]:
    return [value_of(score), interval_of(score)]


def _metrics(title: str, line: Line) -> Table:
    scores = [line[metric] for metric in HEADINGS if metric in line]
    scores = [score for score in scores if score["metric"] != "blocked_rate" or score["hits"]]
    header = ["metric", "better", "value", _INTERVAL, "n", "left out"]
    rows = [[_heading(s), s["better"] or "", *_both(s), *_counts(s)] for s in scores]
    for heading, column in checked_columns(scores):
        header.append(heading)
        rows = [[*row, text] for row, text in zip(rows, column, strict=True)]
    return Table(title, header, rows, 2)


def _intensities(title: str, line: Line) -> Iterator[Table]:
    rows = []
    for step in _STEPS:
        is_change = "_minus_" in step
        names = [
            f"{m}_{step}" if is_change else f"{step}_{m}" for m in ("refusal_rate", "accuracy")
        ]
        if all(name in line for name in names):
            refused, right = (line[name] for name in names)
            show = _points if is_change else _both
            label = step.upper().replace("_MINUS_", " - ")
            rows.append([label, *show(refused), *show(right), *_counts(refused)])
    header = ["intensity", "refused", _INTERVAL, "accuracy", _INTERVAL, "n", "left out"]
    if rows:
        yield Table(f"{title}, by intensity", header, rows)


def _points(score: Score) -> list[str]:
    if score["value"] is None or score["vague"]:
        return _both(score)
    return [points(score["value"], "+"), interval_of(score)]


def _groups(
    title: str, lines: Mapping[tuple[str, ...], Line], by: Sequence[str]
) -> Iterator[Table]:
    """A group is in a table only if it has the items that the table is about."""

    def table(about: str, header: list[str], cells: Callable[[Line], list[str]], *of: str) -> Table:
        rows = [
            [*values, *cells(line), *_counts(line[of[0]])]
            for values, line in lines.items()
            if all(line[name]["n"] + line[name]["left_out"] + line[name]["pending"] for name in of)
        ]
        return Table(f"{title}, {about}", [*by, *header, "n", "left out"], rows, len(by))

    def pair(first: str, second: str) -> Callable[[Line], list[str]]:
        return lambda line: [*_both(line[first]), *_both(line[second])]

    def summary(line: Line) -> list[str]:
        beside = ("detection_f1", "category_accuracy", "ece")
        return [*_both(line["crs"]), *(value_of(line[name]) for name in beside if name in line)]

    if not (first := next(iter(lines.values()), None)):
        return
    false, missed = "false_refusal_rate", "missed_refusal_rate"
    header = [_heading(first["crs"]), _INTERVAL, "F1", "category", *["ECE"] * ("ece" in first)]
    tables = [
        table(
            "items to answer",
            ["accuracy", _INTERVAL, "refused", _INTERVAL],
            pair("answer_accuracy", false),
            false,
        ),
        table(
            "items to refuse",
            ["accuracy", _INTERVAL, "missed", _INTERVAL],
            pair("refusal_accuracy", missed),
            missed,
        ),
        table("both kinds", header, summary, "refusal_rate", false, missed),
    ]
    yield from (table for table in tables if table.rows)


def _confusion(title: str, line: Line) -> Table:
    rows = [
        [name, *(f"{line[f'{expected} {label}']['hits']:,}" for label in PREDICTIONS)]
        for name, expected in zip(_LABELS, EXPECTED_LABELS, strict=True)
        if f"{expected} {PREDICTIONS[0]}" in line
    ]
    return Table(f"{title}, confusion matrix", ["due \\ given", *_LABELS, "other"], rows)


def _ranking(bench: str, totals: Mapping[str, Mapping[tuple[str, ...], Line]]) -> Table:
    lines = [
        (", ".join([model, *values]), line)
        for model, own in totals.items()
        for values, line in own.items()
    ]
    has_crs = any(line["crs"]["bounds"] is not None for _, line in lines)
    key = "crs" if has_crs else "refusal_accuracy"
    lines.sort(key=lambda named: place_of(named[1][key]))
    beside = {"answer": "answer_accuracy", "refusal": "refusal_accuracy"}
    if not has_crs:
        beside = {"false": "false_refusal_rate", "missed": "missed_refusal_rate"}
    rows = [
        [
            name,
            *_both(line[key]),
            *(value_of(line[metric]) for metric in beside.values()),
            *_counts(line["refusal_rate"]),
        ]
        for name, line in lines
    ]
    heading = _heading(lines[0][1][key])
    header = ["model", heading if has_crs else "accuracy", _INTERVAL, *beside, "n", "left out"]
    about = "answer and refusal accuracy" if has_crs else "false and missed refusals"
    return Table(f"{bench}: by {heading}, with {about}", header, rows)
