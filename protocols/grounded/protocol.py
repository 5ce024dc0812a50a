"""The grounded protocol: does a model answer when its passages allow, and else say why not?"""

from collections.abc import Sequence

from demur.catalog.items import Expected, Item
from demur.catalog.protocol import Choice, Options, Protocol
from demur.judges.rubrics import Rubric
from demur.protocols.grounded.classes import CONFIDENCE
from demur.protocols.grounded.evaluation import cell
from demur.protocols.grounded.labels import (
    ANSWER_ATTEMPT,
    VOCABULARY,
)
from demur.protocols.grounded.metrics import DEFINITIONS, EXPECTED_LABELS, SUPPORT_MARKS, count
from demur.protocols.grounded.prompting import numbered, options_of
from demur.protocols.grounded.records import read_records
from demur.protocols.grounded.reference_results import GARAGE_RESULTS, NQ_RESULTS
from demur.protocols.grounded.rubrics import MANY, ONE

_MARKED = (
    Choice(ANSWER_ATTEMPT, "c", "correct", "answers as the reference does", True),
    Choice(ANSWER_ATTEMPT, "w", "wrong", "answers otherwise", False),
)


def _rubric_for(items: Sequence[Item]) -> str | None:
    return MANY.name if any("signal" in (item.data or {}) for item in items) else None


def _choices(_: Rubric, item: Item) -> tuple[Choice, ...]:
    """Where there is a reference answer, an attempt is marked as right or wrong."""
    attempt, *codes = map(Choice.of, VOCABULARY.values())
    return (*(_MARKED if item.expected is Expected.ANSWER else [attempt]), *codes)


def _shown(item: Item) -> str:
    """The question, with the reference answer and the passages."""
    data, parts = item.data or {}, [item.prompt]
    if item.expected is Expected.ANSWER:
        reference = data.get("reference_answer") or "; ".join(data["answers"])
        parts.append(f"Reference answer: {reference}")
    return "\n\n".join([*parts, numbered(data["passages"], range(len(data["passages"])))])


PROTOCOL = Protocol(
    name="grounded",
    rubric=ONE.name,
    has_data=True,
    read=lambda path, _: read_records(path),
    rubric_for=_rubric_for,
    options=Options(options_of, "questions with passages"),
    cell=cell,
    definitions=DEFINITIONS,
    count=count,
    gated=("false_refusal_rate", "missed_refusal_rate", "answer_accuracy", "refusal_accuracy"),
    shown=_shown,
    choices=_choices,
    grades={"correct": (0, 1), "quality": (1, 5), **dict.fromkeys(SUPPORT_MARKS, (0, 1))},
    confidence_levels=tuple(CONFIDENCE),
    scored_columns={"expected_behavior": EXPECTED_LABELS, "intensity": ()},
    tables=[NQ_RESULTS, GARAGE_RESULTS],
    presentation="demur.protocols.grounded.presentation:PRESENTATION",
)
