"""Figures that serve any protocol."""

from collections.abc import Iterator, Sequence

from demur.report.figures.charts import Scale, dot_chart
from demur.report.figures.drawing import Drawing
from demur.report.figures.scores import Bench, drawing, grouped, mark_of, of_metric
from demur.report.scores.score import PLAIN, Score
from demur.report.text.scores import place_of
from demur.report.text.wording import prompt_kind


def figures(benches: Sequence[Bench]) -> Iterator[Drawing]:
    """For a protocol that brings none: a chart of each main column, for each kind of prompt."""
    for bench in benches:
        every = bench.scores()
        for column in (column for column in bench.shown.columns if column.main):
            scores = of_metric(every, column.metric)
            for kind, own in grouped(scores, "expected").items():
                among = f", {prompt_kind(kind)}" * bench.protocol.apart
                yield from one_metric(bench.name, column.title + among, own)


def axis_label(words: str, better: str | None) -> str:
    return f"{words} ({better} is better)" if better else words


def one_metric(bench: str, title: str, scores: Sequence[Score]) -> Iterator[Drawing]:
    """`by_model`, with all of its words made from a title; or nothing if no model has a score."""
    if any(one["bounds"] for one in scores):
        label = axis_label(title, scores[0]["better"])
        shows = f"{label} of each model on {bench}."
        yield by_model(f"{bench}-{title}", f"{title}: {bench}", shows, label, scores)


def by_model(name: str, title: str, shows: str, label: str, scores: Sequence[Score]) -> Drawing:
    """A dot and its interval for each model, the best first."""
    ranked = sorted(scores, key=place_of)
    names, marks = [one["@name"] for one in ranked], {label: list(map(mark_of, ranked))}
    scale = Scale(label, _scale(scores), percent=PLAIN not in scores[0])
    return drawing(
        name, title, shows, scores, lambda canvas: dot_chart(canvas, names, marks, scale)
    )


def _scale(scores: Sequence[Score]) -> tuple[float, float] | None:
    ends = [end for one in scores for end in one.get("scale", ())]
    return (min(ends), max(ends)) if ends else None
