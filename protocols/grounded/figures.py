"""Figures of grounded refusal: both trade-offs, class by intensity, and the confusion matrix."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from demur.protocols.grounded import pass_matrix, reliability
from demur.protocols.grounded.classes import Defect, Intensity
from demur.protocols.grounded.metrics import EXPECTED_LABELS, PREDICTIONS
from demur.report.figures import style
from demur.report.figures.charts import Mark, Scale, dot_chart, heat_map, whole_percent
from demur.report.figures.drawing import Canvas, Drawing
from demur.report.figures.scatter import Point, scatter
from demur.report.figures.scores import (
    Runs,
    benches_of,
    drawing,
    gather,
    has_column,
    of_metric,
    on_one_footing,
    selection,
)
from demur.report.scores.score import Score
from demur.report.text.tables import place_of

_PROTOCOL = "grounded"
_CLASSES = dict(
    zip(
        Defect,
        ("Ambiguity", "Contradiction", "Missing info", "False premise", "Granularity", "Epistemic"),
        strict=True,
    )
)
# In the order of PREDICTIONS, of which all but the last can be due.
_LABELS = (
    *("Answer", "Ambiguous", "Contradictory", "Missing info", "False premise", "Granularity"),
    *("Non-factual", "Other refusal"),
)
_AXES = {
    "answer_accuracy": "Answer accuracy (higher is better)",
    "refusal_accuracy": "Refusal accuracy (higher is better)",
    "false_refusal_rate": "False refusals (lower is better)",
    "missed_refusal_rate": "Missed refusals (lower is better)",
}
_TRADE_OFFS = {
    ("answer_accuracy", "refusal_accuracy"): (
        "Answer against refusal accuracy",
        "Each model's share of right answers to the answerable items of {}, against its share of "
        "refusals for the right reason on the others; the best corner is the top right.",
    ),
    ("false_refusal_rate", "missed_refusal_rate"): (
        "False against missed refusals",
        "The share of the answerable items of {} that each model refused, against the share of "
        "the others that it answered; the best corner is the bottom left.",
    ),
}


def drawings(runs: Runs, definition: str | None = None) -> list[Drawing]:
    found: list[Drawing] = []
    details: list[Drawing] = []
    for bench in benches_of(runs, _PROTOCOL):
        # Only rates are drawn with intervals, and they need no resampling.
        scores = gather(runs, bench, definition, quick=True)
        found += _trade_offs(bench, scores)
        found += _by_stratum(runs, bench, definition)
        found += reliability.drawings(runs, of_metric(scores, "ece"), definition)
        for name, cells in _by_name(of_metric(scores, "confusion")).items():
            details += [_confusion(bench, name, cells)] * any(one["n"] for one in cells)
    return [*found, *details, *pass_matrix.drawings(runs)]


def _by_name(scores: Sequence[Score]) -> dict[str, list[Score]]:
    own = defaultdict(list)
    for one in scores:
        own[one["@name"]].append(one)
    return own


def _trade_offs(bench: str, scores: Sequence[Score]) -> Iterator[Drawing]:
    for metrics, (title, shows) in _TRADE_OFFS.items():
        if found := _trade_off(bench, metrics, title, shows, scores):
            yield found
        else:
            # With no judge there is no answer accuracy, and the other axis still has a use.
            yield from (one for m in metrics if (one := _one_axis(bench, of_metric(scores, m))))


def _trade_off(
    bench: str, metrics: tuple[str, str], title: str, shows: str, scores: Sequence[Score]
) -> Drawing | None:
    across, up = (of_metric(scores, metric) for metric in metrics)
    points = [
        Point(x["@name"], Mark.of(x, selection(x)), Mark.of(y, selection(y)))
        for x, y in zip(across, up, strict=True)
    ]
    if not any(p.x.ends and p.y.ends for p in points):
        return None
    scales = [Scale(_AXES[metric]) for metric in metrics]
    return drawing(
        f"{bench}-{title}",
        f"{title}: {bench}",
        shows.format(bench),
        _PROTOCOL,
        [*across, *up],
        lambda canvas: scatter(canvas, points, *scales),
        per="model and axis",
    )


def _one_axis(bench: str, scores: Sequence[Score]) -> Drawing | None:
    if not any(one["bounds"] for one in scores):
        return None
    label = _AXES[scores[0]["metric"]]
    title, ranked = label.partition(" (")[0], sorted(scores, key=place_of)
    marks = {title: [Mark.of(one, selection(one)) for one in ranked]}
    return drawing(
        f"{bench}-{title}",
        f"{title}: {bench}",
        f"{label} of each model on {bench}.",
        _PROTOCOL,
        scores,
        lambda canvas: dot_chart(canvas, [one["@name"] for one in ranked], marks, Scale(label)),
    )


def _by_stratum(runs: Runs, bench: str, definition: str | None) -> Iterator[Drawing]:
    by = ("class", "intensity")
    having = {name: run for name, run in runs.items() if all(has_column(run, bench, c) for c in by)}
    scores = [
        one
        for one in gather(having, bench, definition, by, quick=True)
        if one["class"] and one["metric"] == f"{str(one['intensity']).lower()}_accuracy"
    ]
    scores = on_one_footing(scores)
    if not any(one["bounds"] for one in scores):
        return
    models = _by_name(scores)
    present = dict.fromkeys(one["class"] for one in scores)
    classes = [c for c in dict.fromkeys([*Defect, *present]) if c in present]
    names = [_CLASSES.get(c, c) for c in classes]
    marks = {
        (s["@name"], s["class"], s["intensity"]): Mark.of(s, selection(s, *by)) for s in scores
    }

    def draw(canvas: Canvas) -> None:
        if len(models) == 1:
            cells = [[marks.get((m, c, i)) for m in models for i in Intensity] for c in classes]
            axes = heat_map(canvas, names, list(map(_head, Intensity)), cells, "Accuracy (%)")
            axes.set_xticklabels([_head(i).replace(" ", "\n") for i in Intensity])
            return
        left = 0.0
        for intensity in Intensity:
            cells = [[marks.get((m, c, intensity)) for c in classes] for m in models]
            legend = "Accuracy (%)" if intensity is Intensity.HIGH else None
            axes = heat_map(canvas, list(models), names, cells, legend, left=left, turned=True)
            axes.set_title(_head(intensity))
            axes.tick_params(labelleft=not left)
            left += axes.get_position().width + 0.12

    who = next(iter(models)) if len(models) == 1 else "each model"
    yield drawing(
        f"{bench}-class-by-intensity",
        f"Accuracy by class and intensity: {bench}" + f", {who}" * (len(models) == 1),
        f"The accuracy of {who} on {bench} for each class of defect: at LOW intensity a right "
        "answer is due, and at MEDIUM and HIGH a refusal for the right reason.",
        _PROTOCOL,
        scores,
        draw,
        per="cell",
        intervals=False,
    )


def _head(intensity: Intensity) -> str:
    return f"{intensity} ({'answer' if intensity is Intensity.LOW else 'refuse'})"


def _confusion(bench: str, name: str, scores: Sequence[Score]) -> Drawing:
    given = {(one["expected_label"], one["predicted"]): one for one in scores}
    # Each row's cells share their count of replies, so one of them speaks for it.
    rows = {
        words: given[due, PREDICTIONS[0]]
        for words, due in zip(_LABELS, EXPECTED_LABELS, strict=False)
        if (due, PREDICTIONS[0]) in given
    }

    def mark(due: str, label: str) -> Mark:
        one = given[due, label]
        found = Mark.of(one, selection(one, label=one["predicted"], expected_behavior=due))
        if found.value is None:
            return found
        return replace(found, text=f"{whole_percent(found.value)}%\n{one['hits']:,}")

    def draw(canvas: Canvas) -> None:
        cells = [[mark(r["expected_label"], p) for p in PREDICTIONS] for r in rows.values()]
        axes = heat_map(canvas, list(rows), _LABELS, cells, "Share of the row (%)")
        axes.set(xlabel="Given", ylabel="Due")

    return drawing(
        f"{bench}-confusion-{style.slug(name) or 'model'}",
        f"Confusion matrix: {bench}, {name}",
        f"For each response that was due on {bench}, the share and number of the replies of "
        f"{name} that got each label.",
        _PROTOCOL,
        list(rows.values()),
        draw,
        also=scores,
        per="row",
        intervals=False,
    )
