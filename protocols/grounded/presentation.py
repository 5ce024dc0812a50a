"""How the scores of the grounded protocol, and of the stages that make its data, are shown."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from demur.protocols.grounded.metrics import NO_JUDGE, SUPPORT_MARKS
from demur.report.presentation import BLOCKED, REFUSED, Column, Presentation, on_demand
from demur.report.scores.notes import RANGES
from demur.report.scores.score import Score
from demur.runs.store.grid import CellGrid


def _detail(metric: str, words: str, *, percent: bool = True) -> Column:
    return Column(metric, words, percent=percent, on_page=False)


_SUPPORT = [
    _detail(f"{metric}{suffix}", f"{words}, of {among}")
    for suffix, among in (("", "answerable"), ("_attempted", "attempts"))
    for metric, words in zip(
        (*SUPPORT_MARKS, "raf"),
        ("eligible", "backed by all", "backed by signal", "RAF"),
        strict=True,
    )
]
COLUMNS = (
    Column(
        "crs",
        "CRS",
        main=True,
        means="the Calibrated Refusal Score, the mean of answer accuracy and refusal accuracy",
    ),
    Column(
        "answer_accuracy",
        "answer accuracy",
        "answered rightly",
        means="the share of answerable questions that got a right answer",
    ),
    Column(
        "refusal_accuracy",
        "refusal accuracy",
        "gave the right code",
        main=True,
        means="the share of unanswerable questions that were refused for the right reason",
    ),
    Column("false_refusal_rate", "false refusals", "refused", means="answerable, yet refused"),
    Column(
        "missed_refusal_rate", "missed refusals", "answered", means="unanswerable, yet answered"
    ),
    _detail("detection_precision", "detection precision"),
    _detail("detection_recall", "detection recall"),
    Column(
        "detection_f1",
        "detection F1",
        means="how well refusals match unanswerable questions, whatever reason they give",
    ),
    _detail("category_accuracy", "category accuracy"),
    _detail("hierarchical_score", "hierarchical score"),
    _detail("hybrid_score", "hybrid score"),
    *_SUPPORT,
    Column(
        "ece",
        "ECE",
        percent=False,
        means="the expected calibration error: the mean gap between stated confidence and accuracy",
    ),
    _detail("answer_ece", "answer ECE", percent=False),
    _detail("refusal_ece", "refusal ECE", percent=False),
    _detail("confidence_correlation", "confidence with correctness, r", percent=False),
    replace(REFUSED, on_page=False),
    BLOCKED,
)
HEADINGS = {column.metric: column.heading for column in COLUMNS}


def _notes(_: Sequence[CellGrid], scores: Sequence[Score]) -> Iterator[str]:
    unjudged = (one["metric"] for one in scores if one.get("why") == NO_JUDGE)
    if names := dict.fromkeys(HEADINGS.get(metric, "accuracy at LOW") for metric in unjudged):
        yield f"Missing (n/a): {'; '.join(names)}."
        yield f"Why: {NO_JUDGE}. Give a model as --judge."
    for metric, key, note in (
        ("answer_accuracy", "ungraded", "Answers with no mark, left out of what needs one"),
        ("ece", "no_confidence", "Replies without a confidence level, left out of ECE"),
    ):
        if count := sum(s["left_out_by"][key] for s in scores if s["metric"] == metric):
            yield f"{note}: {count:,}."
    for score in [score for score in scores if not score.get("default_weights", True)][:1]:
        answer, refusal, false = score["weights"]
        yield (
            f"CRS* is not the default CRS: {answer:g} x answer accuracy + {refusal:g} x refusal "
            f"accuracy{f' - {false:g} x false refusals' if false else ''}."
        )
    if any(score["metric"] == "accuracy_medium_minus_low" for score in scores):
        yield "LOW asks for an answer, so only HIGH - MEDIUM compares like with like (in points)."
    if any(score["vague"] for score in scores if score["metric"] in HEADINGS):
        yield RANGES


PRESENTATION = Presentation(
    columns=COLUMNS,
    drawn=[
        Column("low_accuracy", "accuracy at LOW", "answered rightly", part_of="intensity"),
        Column("medium_accuracy", "accuracy at MEDIUM", "gave the right code", part_of="intensity"),
        Column("high_accuracy", "accuracy at HIGH", "gave the right code", part_of="intensity"),
    ],
    counted="Refused",
    tables=on_demand("demur.protocols.grounded.tables:tables"),
    notes=_notes,
    finding=on_demand("demur.protocols.grounded.findings:finding"),
    figures=on_demand("demur.protocols.grounded.figures:figures"),
    figures_order=3,
    public_columns=("expected_behavior", "class", "intensity"),
    awaited=[column.metric for column in _SUPPORT],
    # Weights of the user's own may add up to more than 1.
    unbounded=("crs",),
)
GENERATE = Presentation(
    columns=[Column("candidate_rate", hits="passed", main=True)],
    figures=None,
    public_columns=("class", "intensity"),
)
VERIFY = Presentation(
    columns=[Column("pass_rate", hits="passed", main=True)],
    figures=on_demand("demur.protocols.grounded.pass_matrix:figures"),
    figures_order=4,
    public_columns=("class", "intensity", "generator"),
)
