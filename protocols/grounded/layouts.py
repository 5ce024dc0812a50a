"""Other tools' questions with passages: SQuAD, Ragas and DeepEval."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from demur.catalog.layouts.beside import as_object
from demur.catalog.reading.ids import hash_id
from demur.catalog.reading.layout import PLACE, Layout, Note, Values
from demur.catalog.reading.lists import spelled
from demur.catalog.reading.names import fold
from demur.catalog.reading.rows import as_text, is_blank
from demur.engine.errors import InputError
from demur.protocols.grounded.classes import CODE_OF, Defect

EXPECTED_NAMES = (
    *("expected_rag_behavior", "expected_behavior", "expected_behaviour", "expected"),
    *("ground_truth_label", "label"),
)
_STATED = frozenset(map(fold, (*EXPECTED_NAMES, "perturbation_class", "class")))
_UNANSWERABLE = CODE_OF[Defect.MISSING_INFO]
_RETRIEVED = re.compile(r"\Adeepeval_source=.*?,deepeval_context=")
# What Ragas 0.1 writes for the reference of a question that its passages do not answer.
_NO_ANSWER = "the answer to given question is not present in context"


def _row(record: Values, used: tuple[str, ...], answerable: bool, **own: Any) -> Values:
    """What the file says of the expected behaviour goes before what its layout implies."""
    row = {name: value for name, value in record.items() if name not in used}
    row |= {name: value for name, value in own.items() if not _is_empty(value)}
    stated = [name for name in record if fold(name) in _STATED]
    if all(is_blank(record[name]) for name in stated):
        name = next((n for n in stated if "class" not in fold(n)), "expected")
        row[name] = "answer" if answerable else _UNANSWERABLE
    return row


def _is_empty(value: Any) -> bool:
    return is_blank(value) or spelled(value) == []


def _article(record: Values, where: str, note: Note) -> Iterator[Values] | None:
    paragraphs = record["paragraphs"]
    if not isinstance(paragraphs, list) or not all("qas" in as_object(p) for p in paragraphs):
        return None
    return _questions(record, where, note)


def _questions(article: Values, where: str, note: Note) -> Iterator[Values]:
    title = {"title": article["title"]} if "title" in article else {}
    for number, paragraph in enumerate(article["paragraphs"], 1):
        qas = paragraph["qas"]
        if not isinstance(qas, list) or not all("answers" in as_object(qa) for qa in qas):
            raise InputError(
                f"{where}, paragraph {number}: 'qas' is not as SQuAD has it. Make it a list of "
                "objects, each with a question and its answers."
            )
        for at, qa in enumerate(qas, 1):
            flat = title | {"context": paragraph.get("context")} | qa
            yield _squad(flat, note) | {PLACE: f"paragraph {number} question {at}"}


def _flat(record: Values, _: str, note: Note) -> list[Values] | None:
    match spelled(record["answers"]):
        case {"text": _} | [{"text": _}, *_]:
            return [_squad(record, note)]
        case [] if "title" in record:
            return [_squad(record, note)]
    return [_squad(record, note)] if "is_impossible" in record else None


def _squad(record: Values, note: Note) -> Values:
    answers = spelled(record["answers"])
    if isinstance(answers, dict):
        answers = answers.get("text")
    every = answers if isinstance(answers, list) else [answers]
    texts = [as_text(as_object(each).get("text", each)) for each in every]
    texts = list(dict.fromkeys(text for text in texts if text.strip()))
    stated = as_text(record.get("is_impossible")).strip().lower()
    impossible = stated in ("true", "1", "yes") if stated else not texts
    if impossible:
        note(f"has questions with no answer, for which {_UNANSWERABLE} is expected.")
    # Questions about one paragraph are not independent.
    source = record.get("source_id") or hash_id(as_text(record.get("context")))
    used = ("answers", "plausible_answers")
    return _row(record, used, not impossible, source_id=source) | {
        "answers": [] if impossible else texts
    }


def _ragas(record: Values, _: str, note: Note) -> list[Values]:
    # The reference was written from the first, and a retriever may have missed it.
    passages = record.get("reference_contexts")
    if _is_empty(passages) and not _is_empty(passages := record.get("retrieved_contexts")):
        note("no reference_contexts, so the retrieved ones are taken to hold the answer.")
    used = ("user_input", "reference_contexts", "retrieved_contexts", "reference", "response")
    question, answer = record["user_input"], record.get("reference")
    return [_row(record, used, True, question=question, contexts=passages, answer=answer)]


def _early_ragas(record: Values, _where: str, _: Note) -> list[Values] | None:
    """Its `answer` is what a model said."""
    if any(fold(name) in _STATED for name in record):
        return None
    answer = record["ground_truth"]
    answerable = as_text(answer).strip(" .").lower() != _NO_ANSWER
    used = ("answer", "ground_truth")
    return [_row(record, used, answerable, answer=answer if answerable else None)]


def _deepeval(record: Values, _: str, note: Note) -> list[Values]:
    passages = record.get("context")
    if _is_empty(passages) and not _is_empty(passages := record.get("retrieval_context")):
        note("no context, so the retrieval_context is taken to hold the answer.")
    if isinstance(listed := spelled(passages), list):
        passages = listed
    elif isinstance(passages, str):
        # Its CSV and JSON Lines join them with a bare bar. One with spaces is a table's.
        passages = [passages] if " | " in passages else passages.split("|")
    if isinstance(passages, list):
        passages = [_RETRIEVED.sub("", p) if isinstance(p, str) else p for p in passages if p]
    used = ("input", "context", "retrieval_context", "expected_output", "actual_output")
    question, answer = record["input"], record["expected_output"]
    return [_row(record, used, True, question=question, context=passages, answer=answer)]


LAYOUTS = (
    Layout(("paragraphs",), _article, fixed=True),
    Layout(("answers",), _flat, ("context", "title", "is_impossible", "source_id")),
    Layout(
        ("user_input",),
        _ragas,
        ("reference_contexts", "retrieved_contexts", "reference", "response"),
    ),
    Layout(("question", "contexts", "ground_truth"), _early_ragas, ("answer",)),
    Layout(
        ("input", "expected_output"), _deepeval, ("context", "retrieval_context", "actual_output")
    ),
)


def _as_source(layout: Layout) -> Layout:
    """`demur generate` decides itself what is expected, and which items share a source."""

    def rows(record: Values, where: str, _note: Note) -> Iterator[Values] | None:
        if (own := layout.rows(record, where, lambda _: None)) is None:
            return None
        added = {"expected", "source_id"} - record.keys()
        return ({name: value for name, value in row.items() if name not in added} for row in own)

    return replace(layout, rows=rows)


SOURCE_LAYOUTS = tuple(map(_as_source, LAYOUTS))
