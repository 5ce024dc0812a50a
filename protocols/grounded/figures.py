"""Figures of grounded refusal: both trade-offs, class by intensity, and the confusion matrix."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from demur.protocols.grounded import reliability
from demur.protocols.grounded.classes import Defect, Intensity
from demur.protocols.grounded.metrics import EXPECTED_LABELS, PREDICTIONS
from demur.protocols.grounded.presentation import PRESENTATION
from demur.report.figures import style
from demur.report.figures.charts import Mark, Scale, heat_map, whole_percent
from demur.report.figures.drawing import Canvas, Drawing
from demur.report.figures.plain import axis_label, one_metric
from demur.report.figures.scatter import Point, scatter
from demur.report.figures.scores import (
    Bench,
    drawing,
    grouped,
    mark_of,
    of_metric,
    on_one_footing,
)
from demur.report.scores.score import Score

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


def figures(benches: Sequence[Bench]) -> Iterator[Drawing]:
    details: list[Drawing] = []
    for bench in benches:
        # Only rates are drawn with intervals, and they need no resampling.
        scores = bench.scores(quick=True)
        for metrics, (title, shows) in _TRADE_OFFS.items():
            axes = {PRESENTATION.column(m).title: of_metric(scores, m) for m in metrics}
            yield from _trade_off(bench.name, title, shows, axes)
        yield from _by_stratum(bench)
        yield from reliability.drawings(bench, of_metric(scores, "ece"))
        for name, cells in grouped(of_metric(scores, "confusion"), "@name").items():
            details += [_confusion(bench.name, name, cells)] * any(one["n"] for one in cells)
    yield from details


def _trade_off(
    bench: str, title: str, shows: str, axes: dict[str, list[Score]]
) -> Iterator[Drawing]:
    across, up = axes.values()
    points = [Point(x["@name"], mark_of(x), mark_of(y)) for x, y in zip(across, up, strict=True)]
    if not any(p.x.ends and p.y.ends for p in points):
        # With no judge there is no answer accuracy, and the other axis still has a use.
        for words, scores in axes.items():
            yield from one_metric(bench, words, scores)
        return
    scales = [Scale(axis_label(words, scores[0]["better"])) for words, scores in axes.items()]
    yield drawing(
        f"{bench}-{title}",
        f"{title}: {bench}",
        shows.format(bench),
        [*across, *up],
        lambda canvas: scatter(canvas, points, *scales),
        per="model and axis",
    )


def _by_stratum(bench: Bench) -> Iterator[Drawing]:
    by = ("class", "intensity")
    scores = [
        one
        for one in bench.scores(*by, quick=True)
        if one["class"] and one["metric"] == f"{str(one['intensity']).lower()}_accuracy"
    ]
    scores = on_one_footing(scores)
    if not any(one["bounds"] for one in scores):
        return
    models = grouped(scores, "@name")
    present = dict.fromkeys(one["class"] for one in scores)
    classes = [c for c in dict.fromkeys([*Defect, *present]) if c in present]
    names = [_CLASSES.get(c, c) for c in classes]
    marks = {(s["@name"], s["class"], s["intensity"]): mark_of(s, *by) for s in scores}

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
        found = mark_of(one, label=one["predicted"], expected_behavior=due)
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
        list(rows.values()),
        draw,
        also=scores,
        per="row",
        intervals=False,
    )
