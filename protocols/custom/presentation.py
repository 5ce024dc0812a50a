"""How the scores of a custom run are shown."""

from collections.abc import Iterator, Sequence

from demur.judges.custom import CustomRubric
from demur.report.presentation import Column, Presentation
from demur.report.scores.score import Score
from demur.report.text import scores as text
from demur.report.text.blocks import Table

# The page has a bar and a figure for each main column.
_MOST_MAIN = 3


def presentation(rubric: CustomRubric, metrics: Sequence[str], lead: str) -> Presentation:
    """`metrics` are in the order of the rubric's labels, and `lead` ranks the models."""
    if rubric.scale:
        low, high = rubric.scale
        t = "Student's t, clustered"
        return Presentation(
            columns=[Column(lead, "mean score", "", main=True, percent=False)],
            ranked_by=lead,
            subtitle=f"from {low} to {high}, {rubric.better} is better",
            counted="Scored",
            intervals=f"{t}; Wilson if every score is {low} or {high}" if high - low == 1 else t,
        )
    if not rubric.labels:
        columns = [Column(lead, "replied", "replied", main=True, noun="share of replies")]
        return Presentation(columns=columns, ranked_by=lead, counted="Not scored", figures=None)
    columns = [
        Column(metric, f"“{label}” share", label, main=k < _MOST_MAIN or metric == lead)
        for k, (metric, label) in enumerate(zip(metrics, rubric.labels, strict=True))
    ]
    return Presentation(columns=columns, ranked_by=lead, counted="Scored", tables=_shares)


def _shares(
    whole: Sequence[Score], parts: Sequence[Score], by: Sequence[str], _: bool
) -> Iterator[Table]:
    """A row for each label, since there may be too many for a column each."""
    models = {model: k for k, model in enumerate(dict.fromkeys(one["model"] for one in whole))}
    shares = (one for one in (*whole, *parts) if "label" in one)
    if rows := sorted(shares, key=lambda one: models[one["model"]]):
        names = [*text.names_of(rows, by), ("label", [one["label"] for one in rows])]
        numbers = [*text.with_intervals("share", rows), *text.checks(rows), *text.counts(rows)]
        yield text.table(f"{rows[0]['bench']}: share of each label", names, numbers)
