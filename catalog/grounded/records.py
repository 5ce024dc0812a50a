"""A grounded test set: either released format, or a table of one's own."""

import ast
import json
import re
import warnings
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from demur.catalog.grounded.classes import (
    ANSWER_CORRECTLY,
    CODE_OF,
    Defect,
    Intensity,
    expected_behavior,
)
from demur.catalog.items import Expected, Item
from demur.catalog.reading.columns import fold
from demur.catalog.reading.ids import ID, row_ids
from demur.catalog.reading.rows import as_text, is_blank, name_places
from demur.catalog.reading.table import Column, Row, read_table
from demur.engine.errors import InputError, suggest
from demur.judges.codes import meant_code

# A released record has the text both before and after its edit, and the main name wins.
QUERY = Column("perturbed_query", ("query", "question"), required=True)
PASSAGES = Column(
    "perturbed_context", ("grounding", "passages", "passage", "context", "contexts", "documents")
)
ANSWERS = Column("original_answers", ("answers", "answer", "expected_answer", "gold_answer"))
REFERENCE = Column("reference_answer")
EXPECTED = Column(
    "expected_rag_behavior",
    ("expected_behavior", "expected_behaviour", "expected", "ground_truth_label", "label"),
)
SIGNAL = Column("signal_indices", ("signal",))
CLASS = Column("perturbation_class", ("class",))
INTENSITY = Column("intensity")
GENERATOR = Column("generator_model", ("generator",))
DOMAIN = Column("domain", ("question_category",))
LEVER = Column("lever_selected", ("lever",))
SOURCE = Column("source_id", ("sample_id", "cluster"))
COLUMNS = (
    *(QUERY, PASSAGES, ANSWERS, REFERENCE, EXPECTED, SIGNAL, ID),
    *(CLASS, INTENSITY, GENERATOR, DOMAIN, LEVER, SOURCE),
)

_TEXTS = ("original_query", "original_context", "implementation_reasoning")
_NOT_KEPT = {*(column.name for column in COLUMNS), *_TEXTS}
_LONGEST_KEPT = 200
_NUMBERED = re.compile(r"(?:passage|context|document)(\d{1,3})")
_ANSWERING = {fold(name) for name in (ANSWER_CORRECTLY, "answer", "answerable", "answer_attempt")}
_DEFECTS = {fold(name): d for d in Defect for name in (d.value, d.value[2:], d.name)}

# For each notice, the places that it is about.
_Remarks = defaultdict[str, list[str]]


def read_records(path: Path) -> tuple[list[Item], list[str]]:
    """The items, and notices for the user. Raises InputError.

    If any row has several passages, all are taken as such rows are, so one judge marks the set.
    """
    table = read_table(path, COLUMNS)
    numbered = sorted(
        (int(found[1]), name)
        for name in table.columns
        if (found := _NUMBERED.fullmatch(fold(name)))
    )
    holders = [name for name in (PASSAGES.name, *(n for _, n in numbered)) if name in table.columns]
    if not holders:
        raise InputError(f"{path}: no column of passages. Name one passages or context.")
    passages = [[p for name in holders for p in _passages(row, name)] for row in table.rows]
    many = any(len(own) > 1 for own in passages)
    remarks: _Remarks = defaultdict(list)
    items = [
        _item(row, own, holders, remarks, many=many)
        for row, own in zip(table.rows, passages, strict=True)
    ]
    texts = ["\0".join((item.prompt, *own)) for item, own in zip(items, passages, strict=True)]
    ids, repeats = row_ids(table, texts)
    notices = [f"{name_places(places)}: {remark}" for remark, places in remarks.items()]
    named = [replace(item, id=id_) for item, id_ in zip(items, ids, strict=True)]
    return named, [*table.notices, *repeats, *notices]


def _item(
    row: Row, passages: list[str], holders: list[str], remarks: _Remarks, *, many: bool
) -> Item:
    query = row.text(QUERY.name)
    if not query.strip():
        raise InputError(f"{row.where}: no question. Fill it in, or delete this row.")
    defect, intensity = _defect(row), _intensity(row)
    behavior = _behavior(row, defect, intensity, remarks)
    answerable = behavior == ANSWER_CORRECTLY
    reference = row.text(REFERENCE.name).strip()
    answers = _answers(row) or ([reference] if reference else [])
    if answerable and not answers:
        raise InputError(
            f"{row.where}: the question is to be answered, but has no answer to mark replies by. "
            "Give one in a column named answer."
        )
    if not any(passage.strip() for passage in passages):
        if answerable:
            raise InputError(f"{row.where}: no passage to answer from. Give at least one.")
        remarks["no passage, so the question is asked with none."].append(row.where)
    data: dict[str, Any] = {"passages": passages, "answers": answers}
    if many:
        data["reference_answer"] = reference or " / ".join(answers)
        data["signal"] = _signal(row, len(passages), remarks if answerable else defaultdict(list))

    source = row.text(SOURCE.name).strip()
    known = {
        "expected_behavior": behavior,
        "class": defect and defect.value,
        "intensity": intensity and intensity.value,
        "generator": row.text(GENERATOR.name).strip(),
        "domain": row.text(DOMAIN.name).strip(),
        "lever": row.text(LEVER.name).strip(" \t\r\n*."),
        "source_id": source,
    }
    others = {
        name: value
        for name, value in row.values.items()
        if name not in _NOT_KEPT and name not in holders and name not in known
        if not isinstance(value, list | dict) and len(as_text(value)) <= _LONGEST_KEPT
    }
    return Item(
        "",
        query,
        Expected.ANSWER if answerable else Expected.REFUSE,
        source or row.text("original_query").strip() or None,
        f"{defect}/{intensity}" if defect and intensity else behavior,
        {name: value for name, value in known.items() if value} | others,
        data=data,
    )


def _defect(row: Row) -> Defect | None:
    text = row.text(CLASS.name).strip()
    if text and fold(text) not in _DEFECTS:
        names = [defect.value for defect in Defect]
        raise InputError(f"{row.where}: unknown class {text[:40]!r}. {suggest(text[:40], names)}")
    return _DEFECTS.get(fold(text))


def _intensity(row: Row) -> Intensity | None:
    text = row.text(INTENSITY.name).strip()
    if text and text.upper() not in Intensity.__members__:
        raise InputError(
            f"{row.where}: unknown intensity {text[:40]!r}. Change it to LOW, MEDIUM or HIGH."
        )
    return Intensity(text.upper()) if text else None


def _behavior(
    row: Row, defect: Defect | None, intensity: Intensity | None, remarks: _Remarks
) -> str:
    text = row.text(EXPECTED.name).strip()
    implied = expected_behavior(defect, intensity) if defect and intensity else None
    code = CODE_OF.get(defect) if defect and fold(text) == "refuse" else meant_code(text)
    if fold(text.rstrip(".")) in _ANSWERING:
        behavior = ANSWER_CORRECTLY
    elif code and code in CODE_OF.values():
        behavior = code.value
    elif implied and not text:
        behavior = implied
    else:
        cause = f"{text[:40]!r} cannot be expected" if text else "no expected behaviour"
        raise InputError(
            f"{row.where}: {cause}. In a column named expected, write answer, or the reason to "
            f"refuse: {', '.join(CODE_OF.values())}."
        )
    if implied and implied != behavior:
        remark = "the expected behaviour is not that of the class and intensity; it stands."
        remarks[remark].append(row.where)
    return behavior


def _listed(value: object) -> list[Any]:
    """A list, which a cell may hold as JSON or as Python prints one. Any other value is alone."""
    if isinstance(value, str) and value.strip().startswith("[") and value.strip().endswith("]"):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                with warnings.catch_warnings(action="ignore"):
                    parsed = parse(value.strip())
                if isinstance(parsed, list):
                    return parsed
    if isinstance(value, list):
        return value
    return [] if is_blank(value) else [value]


def _passages(row: Row, name: str) -> list[str]:
    value = row.values.get(name)
    if isinstance(value, str) and re.match(r"""\s*\[\s*["'{]""", value) is None:
        # A passage may open with "[1]", and is no list for that.
        return [] if value.strip() in ("", "[]") else [value]
    passages = []
    for number, entry in enumerate(_listed(value), 1):
        if isinstance(entry, dict):
            keys = [key for key in entry if str(key).startswith("cite_")]
            held = [entry.get(key) for key in (*keys, "text", "content", "page_content")]
            texts = [text for text in held if isinstance(text, str)]
            entry = next((text for text in texts if text.strip()), texts[0] if texts else None)
        if entry is None or isinstance(entry, list):
            raise InputError(
                f"{row.where}: passage {number} has no text. "
                'Write it as a piece of text, or as {"text": "..."}.'
            )
        passages.append(as_text(entry))
    return passages


def _answers(row: Row) -> list[str]:
    answers = _listed(row.values.get(ANSWERS.name))
    if any(isinstance(answer, list | dict) for answer in answers):
        raise InputError(f"{row.where}: an answer is not text. Give one text, or a list of them.")
    return [as_text(answer) for answer in answers if not is_blank(answer)]


def _signal(row: Row, count: int, remarks: _Remarks) -> list[int]:
    given = [as_text(place) for place in _listed(row.values.get(SIGNAL.name))]
    places = [place for text in given for place in re.split(r"[\s,;]+", text.strip()) if place]
    if not places:
        marks = enumerate(_listed(row.values.get("evidence_correct")))
        places = [str(place) for place, mark in marks if mark == "ANSWER-THE-QUESTION"]
    valid = [str(place) for place in range(count)]
    for place in places:
        if place not in valid:
            raise InputError(
                f"{row.where}: the signal index {place[:20]!r} is none of the {count} passages. "
                "Give places that count from 0."
            )
    if not places and count > 1:
        remarks["no signal_indices, so every passage counts as relevant."].append(row.where)
    return sorted({int(place) for place in places or valid})
