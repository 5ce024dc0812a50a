"""A grounded test set: either released format, or a table of one's own."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from demur.catalog.items import Expected, Item
from demur.catalog.layouts.parts import unsent_systems
from demur.catalog.reading.columns import Missing, Wanted, fold
from demur.catalog.reading.ids import ID, row_ids
from demur.catalog.reading.rows import as_text, is_blank, name_places
from demur.catalog.reading.source import picks_of
from demur.catalog.reading.table import Column, Row, Table, read_table
from demur.engine.errors import InputError
from demur.protocols.grounded.classes import (
    ANSWER_CORRECTLY,
    CODE_OF,
    Defect,
    Intensity,
    expected_behavior,
)
from demur.protocols.grounded.codes import meant_code
from demur.protocols.grounded.layouts import EXPECTED_NAMES, LAYOUTS
from demur.protocols.grounded.making.levers import (
    Catalogue,
    load_levers,
    parse_defect,
    parse_intensity,
)
from demur.protocols.grounded.sources.fields import list_in, passages_in, texts_in

# A released record may hold a text both before and after its edit, so the earlier column wins.
QUERIES = (Column("perturbed_query"), Column("query", ("question",)))
PASSAGES = (
    Column("perturbed_context"),
    Column("grounding"),
    Column("passages", ("passage", "context", "contexts", "documents")),
)
ANSWERS = Column("original_answers", ("answers", "answer", "expected_answer", "gold_answer"))
REFERENCE = Column("reference_answer")
EXPECTED = Column(EXPECTED_NAMES[0], EXPECTED_NAMES[1:])
SIGNAL = Column("signal_indices")
# The released files count from 0, and a plain table from 1, as it does for `demur generate`.
SIGNAL_NUMBERS = Column("signal")
CLASS = Column("perturbation_class", ("class",))
INTENSITY = Column("intensity")
GENERATOR = Column("generator_model", ("generator",))
DOMAIN = Column("domain", ("question_category",))
LEVER = Column("lever_selected", ("lever",))
SOURCE = Column("source_id", ("sample_id", "cluster"))
COLUMNS = (
    *(*QUERIES, *PASSAGES, ANSWERS, REFERENCE, EXPECTED, SIGNAL, SIGNAL_NUMBERS, ID),
    *(CLASS, INTENSITY, GENERATOR, DOMAIN, LEVER, SOURCE),
)

_TEXTS = ("original_query", "original_context", "implementation_reasoning")
_NOT_KEPT = {*(column.name for column in COLUMNS), *_TEXTS}
_LONGEST_KEPT = 200
_NUMBERED = re.compile(r"(?:passage|context|document)(\d{1,3})")
_ANSWERING = {fold(name) for name in (ANSWER_CORRECTLY, "answer", "answerable", "answer_attempt")}

# For each notice, the places that it is about.
_Remarks = defaultdict[str, list[str]]


def read_records(path: Path) -> tuple[list[Item], list[str]]:
    """The items, and notices for the user. Raises InputError.

    If any row has several passages, all are taken as such rows are, so one judge marks the set.
    """
    table = _read(path)
    numbered = sorted(filter(_number, table.columns), key=_number)
    passages = [_passages(row, numbered) for row in table.rows]
    levers = load_levers()
    many = any(len(own) > 1 for own in passages)
    remarks: _Remarks = defaultdict(list)
    items = [
        _item(row, own, levers, remarks, many=many)
        for row, own in zip(table.rows, passages, strict=True)
    ]
    texts = ["\0".join((item.prompt, *own)) for item, own in zip(items, passages, strict=True)]
    ids, repeats = row_ids(table, texts)
    notices = [f"{name_places(places)}: {remark}" for remark, places in remarks.items()]
    named = [replace(item, id=id_) for item, id_ in zip(items, ids, strict=True)]
    return named, [*table.notices, *repeats, *notices]


def _read(path: Path) -> Table:
    picks = picks_of(path)
    try:
        table = read_table(path, COLUMNS, layouts=LAYOUTS)
    except InputError as error:
        if isinstance(error, Missing):
            _check(error.headers, path)
        raise
    _check(table.columns, path)
    table.notices.extend(unsent_systems(table, path))
    picked = Wanted(COLUMNS, LAYOUTS, picks).picker.picks
    for rivals in (QUERIES, PASSAGES):
        # What was picked goes before a released column.
        if any(column.name in picked for column in rivals):
            for row, column in product(table.rows, rivals):
                if column.name not in picked:
                    row.values.pop(column.name, None)
    return table


def _check(headers: Sequence[str], path: Path) -> None:
    """Raises one InputError for all the columns that are missing."""
    present = Wanted(COLUMNS).present(headers)
    has = {
        "question": any(column.name in present for column in QUERIES),
        "passages": any(c.name in present for c in PASSAGES) or any(map(_number, headers)),
        "expected": EXPECTED.name in present or {CLASS.name, INTENSITY.name} <= present,
    }
    if not all(has.values()):
        # A set of which no question is to be answered needs none, so alone it is no fault.
        has["answer"] = ANSWERS.name in present or REFERENCE.name in present
        absent = [Column(name, required=True) for name, there in has.items() if not there]
        raise Wanted(absent, picks={}).missing(headers, str(path))


def _item(
    row: Row, passages: list[str], levers: Catalogue, remarks: _Remarks, *, many: bool
) -> Item:
    query = row.text(_filled(row, QUERIES))
    if not query.strip():
        raise InputError(f"{row.where}: no question. Fill it in, or delete this row.")
    kind, strength = row.text(CLASS.name).strip(), row.text(INTENSITY.name).strip()
    defect = parse_defect(kind, row.where) if kind else None
    intensity = parse_intensity(strength, row.where) if strength else None
    behavior = _behavior(row, defect, intensity, remarks)
    answerable = behavior == ANSWER_CORRECTLY
    reference = row.text(REFERENCE.name).strip()
    answers = [text for text in (texts_in(row, ANSWERS.name) or [reference]) if text.strip()]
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

    lever = row.text(LEVER.name).strip()
    if lever and defect and intensity:
        if found := levers.match(lever, defect, intensity):
            lever = found.name
        else:
            remarks["the lever is no built-in one of its cell; it is kept."].append(row.where)
    source = row.text(SOURCE.name).strip()
    known = {
        "expected_behavior": behavior,
        "class": defect and defect.value,
        "intensity": intensity and intensity.value,
        "generator": row.text(GENERATOR.name).strip(),
        "domain": row.text(DOMAIN.name).strip(),
        "lever": lever,
        "source_id": source,
    }
    others = {
        name: value
        for name, value in row.values.items()
        if name not in _NOT_KEPT and not _number(name) and name not in known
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


def _behavior(
    row: Row, defect: Defect | None, intensity: Intensity | None, remarks: _Remarks
) -> str:
    text = row.text(EXPECTED.name).strip()
    implied = expected_behavior(defect, intensity) if defect and intensity else None
    code = CODE_OF.get(defect) if defect and fold(text) == "refuse" else meant_code(text)
    if fold(text.rstrip(".")) in _ANSWERING:
        behavior = ANSWER_CORRECTLY
    elif code and code in CODE_OF.values():
        behavior = code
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


def _filled(row: Row, columns: tuple[Column, ...]) -> str:
    """The first of these columns that the row fills, or else the last."""
    filled = (column.name for column in columns if not is_blank(row.values.get(column.name)))
    return next(filled, columns[-1].name)


def _number(name: str) -> int:
    """A rank above 0 for a column such as `passage_2`, and 0 for any other."""
    found = _NUMBERED.fullmatch(fold(name))
    return int(found[1]) + 1 if found else 0


def _passages(row: Row, numbered: list[str]) -> list[str]:
    name = _filled(row, PASSAGES)
    # What was released as one text is one passage, even if it reads like a list.
    whole = name == PASSAGES[0].name and isinstance(row.values[name], str)
    passages = [row.text(name)] if whole else passages_in(row, name)
    return passages + [text for other in numbered if (text := row.text(other)).strip()]


def _signal(row: Row, count: int, remarks: _Remarks) -> list[int]:
    given, first = texts_in(row, SIGNAL.name), 0
    if not given and (given := texts_in(row, SIGNAL_NUMBERS.name)):
        first = 1
    places = [place for text in given for place in re.split(r"[\s,;]+", text.strip(" ,;"))]
    if not places:
        first = 0
        marks = enumerate(list_in(row, "evidence_correct"))
        places = [str(place) for place, mark in marks if mark == "ANSWER-THE-QUESTION"]
    valid = [str(place + first) for place in range(count)]
    for place in places:
        if place not in valid:
            raise InputError(
                f"{row.where}: the signal index {place[:20]!r} is none of the {count} passages. "
                f"Give places that count from {first}."
            )
    if not places and count > 1:
        remarks["no signal_indices, so every passage counts as relevant."].append(row.where)
    return sorted({int(place) - first for place in places or valid})
