"""What generation starts from: documents, or questions in four formats, known by their fields."""

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from demur.catalog.reading import delimited, json_files
from demur.catalog.reading.columns import Wanted, fold
from demur.catalog.reading.ids import hash_id
from demur.catalog.reading.rows import name_places
from demur.catalog.reading.source import picks_of
from demur.catalog.reading.table import Column, Row, Table, read_table
from demur.catalog.reading.text import read_text
from demur.engine.errors import InputError
from demur.protocols.grounded.layouts import SOURCE_LAYOUTS
from demur.protocols.grounded.making.candidates import Source
from demur.protocols.grounded.sources import documents
from demur.protocols.grounded.sources.fields import Skipped, others, passages_in, texts_in
from demur.protocols.grounded.sources.garage import base_set, garage_source

_SOME_PASSAGES = re.compile("passage|context|doc|grounding", re.IGNORECASE)
_COLUMNS = (
    Column("query", ("question", "original_query"), required=True),
    Column("answer", ("answers", "reference_answer"), met_by=lambda name: "answer" in name),
    Column(
        "passages",
        ("passage", "context", "contexts", "documents", "document"),
        met_by=_SOME_PASSAGES.search,
    ),
    Column("signal", ("signal_passages",)),
    Column("id", ("qid", "question_id", "sample_id")),
)
_NUMBERED = re.compile(r"(?:passage|context|document)([0-9]{1,4})")
_NQ_DOCS = ("gold_docs", "retrieved_docs")
_ORIGINALS = ("original_context", "original_grounding", "original_passages")
_ORIGINAL_ANSWERS = ("original_answers", "original_reference_answers", "answer")
_OF_A_RELEASE = {"perturbation_class", "refusalbench_perturbation_metadata", *_ORIGINALS}
_REPEAT = "repeats an earlier source"
_ANOTHER = "has another question on an earlier source's passage"
_ABOUT_THE_QUESTION = ("domain", "question_", "topic_", "source_file", "source_section")


@dataclass(frozen=True)
class Sources:
    """`skipped` counts by cause the rows that gave no source."""

    format: str
    rows: int
    sources: list[Source]
    skipped: dict[str, int]
    notices: list[str]


def read_sources(path: Path, seed: int = 0) -> Sources:
    """At least one source. `seed` draws the base set of raw GaRAGe. Raises InputError."""
    if found_in_documents := _documents(path):
        return found_in_documents
    table = read_table(path, _COLUMNS, layouts=SOURCE_LAYOUTS)
    format_, read = _format(table, path)
    found: dict[str, tuple[Source, str]] = {}
    skipped: defaultdict[str, list[str]] = defaultdict(list)
    for number, row in enumerate(table.rows):
        id_ = row.text("source_id" if format_ == "released" else "id").strip()
        try:
            source = _whole(read(row, id_ or (str(number) if format_ == "nq" else "")))
        except Skipped as cause:
            skipped[str(cause)].append(row.where)
            continue
        first, where = found.setdefault(source.id, (source, row.where))
        if (
            format_ == "released"
            and first.passages == source.passages
            and first.query != source.query
        ):
            # Each generator drafts its own question, and a passage must stay one cluster.
            skipped[_ANOTHER].append(row.where)
            continue
        if replace(first, columns={}) != replace(source, columns={}):
            raise InputError(
                f"{name_places([where, row.where])}: both have the id {source.id[:80]!r}, but "
                "they differ. Give each source its own."
            )
        if first is not source:
            skipped[_REPEAT].append(row.where)

    counts = {cause: len(places) for cause, places in skipped.items()}
    if not found:
        causes = "; ".join(f"{cause}: {n:,}" for cause, n in counts.items())
        raise InputError(f"{path}: every row was skipped ({causes}). Mend those rows.")
    if format_ == "released":
        # Many items of a released set share each source.
        skipped.pop(_REPEAT, None)
    notices = table.notices + [f"{name_places(at)}: skipped, {why}." for why, at in skipped.items()]
    sources = [source for source, _ in found.values()]
    if format_ == "garage":
        sources, short = base_set(sources, seed)
        notices += short
        if left := len(found) - len(sources):
            counts["not drawn for the base set"] = left
    return Sources(format_, len(table.rows), sources, counts, notices)


def _documents(path: Path) -> Sources | None:
    """Their passages, or None if the path stands for tables. Raises InputError for a mixture."""
    files = documents.expanded(path)
    texts = {file: text for file in files if (text := _prose(file)) is not None}
    if not texts:
        return None
    if tables := [file for file in files if file not in texts]:
        raise InputError(
            f"{next(iter(texts))} is a document, and {tables[0]} is not. Name only tables of "
            f"questions, or only documents ({', '.join(documents.SUFFIXES)})."
        )
    if picks_of(path):
        raise InputError(f"{path}: --map is for tables, and this has no header. Leave it out.")
    every = [one for file, text in texts.items() for one in documents.passages_of(text, file)]
    found = {one.id: one for one in reversed(every) if one}
    if not found:
        raise InputError(
            f"{path}: no passage has {documents.SHORTEST} characters. Name a longer document."
        )
    short = every.count(None)
    counts = {"too short": short, _REPEAT: len(every) - short - len(found)}
    skipped = {cause: count for cause, count in counts.items() if count}
    notice = (
        f"{path}: read as documents, so each generator first drafts a question on each passage."
    )
    return Sources("documents", len(every), [*found.values()][::-1], skipped, [notice])


def _prose(file: Path) -> str | None:
    """A document's text. A table may have a document's extension, and is known by its header."""
    if file.suffix.lower() not in documents.SUFFIXES:
        return None
    text, wanted = read_text(file), Wanted(_COLUMNS, SOURCE_LAYOUTS, picks_of(file))
    if json_files.looks_like_json(text.removeprefix("```json").removeprefix("```")):
        return None
    with suppress(InputError):
        if layout := delimited.find_layout(text, file, wanted):
            named = wanted.present(layout.header.texts)
            # Further down, a table of questions and answers is part of a document.
            if len(named) > 1 + layout.has_title:
                return None
    return text


def _format(table: Table, path: Path) -> tuple[str, Callable[[Row, str], Source]]:
    names = {*table.columns, *table.found_as.values()}
    if names & _OF_A_RELEASE:
        if "original_query" not in names or names.isdisjoint(_ORIGINALS):
            raise InputError(
                f"{path}: these items are already perturbed, and do not have original_query and "
                "original_context. Name the file that they were made from, or write this one "
                "again with `demur select`."
            )
        return "released", _released
    if {"grounding", "evidence_correct", "answer_generate"} <= names:
        return "garage", garage_source
    is_nq = not names.isdisjoint(_NQ_DOCS)
    numbers = {name: int(m[1]) for name in table.columns if (m := _NUMBERED.fullmatch(fold(name)))}
    columns = ["passages"] * ("passages" in names) + sorted(numbers, key=numbers.__getitem__)
    has = {"answer": "answer" in table.found_as, "passages": is_nq or columns}
    if absent := [Column(name, required=True) for name, there in has.items() if not there]:
        raise Wanted(absent, picks={}).missing(table.columns, str(path))
    if is_nq:
        return "nq", _nq
    return "table", lambda row, id_: _plain(row, id_, columns)


def _nq(row: Row, id_: str) -> Source:
    docs = [text for name in _NQ_DOCS for text in passages_in(row, name) if text.strip()]
    answers = texts_in(row, "answer")
    return Source(id_, row.text("query"), docs[:1], answers, None, others(row, *_NQ_DOCS))


def _released(row: Row, id_: str) -> Source:
    passages = next(filter(None, (passages_in(row, name) for name in _ORIGINALS)), [])
    return Source(
        id=id_,
        query=row.text("original_query" if "original_query" in row.values else "query"),
        passages=passages,
        answers=next(filter(None, (texts_in(row, name) for name in _ORIGINAL_ANSWERS)), []),
        signal=_signal(row, "signal_indices", passages, first=0),
        columns={k: v for k, v in others(row).items() if k.startswith(_ABOUT_THE_QUESTION)},
    )


def _plain(row: Row, id_: str, columns: list[str]) -> Source:
    passages = [text for name in columns for text in passages_in(row, name) or [""]]
    name, first = ("signal_indices", 0) if "signal_indices" in row.values else ("signal", 1)
    signal = _signal(row, name, passages, first)
    answers = texts_in(row, "answer")
    return Source(id_, row.text("query"), passages, answers, signal, others(row, name, *columns))


def _signal(row: Row, name: str, passages: list[str], first: int) -> list[int]:
    """The places that the field names, counting from `first`. If it names none, then all."""
    places = {str(n + first): n for n, text in enumerate(passages) if text.strip()}
    named = re.findall(r"[^\s,;]+", " ".join(texts_in(row, name)))
    if places and (wrong := [number for number in named if number not in places]):
        raise InputError(
            f"{row.where}: {name!r} names the passage {wrong[0][:20]!r}, which is not there. "
            f"Give numbers among {', '.join(places)}."
        )
    return [place for number, place in places.items() if number in named or not named]


def _whole(source: Source) -> Source:
    """The source without its blank texts, and with an id. Raises Skipped."""
    kept = [place for place, text in enumerate(source.passages) if text.strip()]
    answers = [answer for answer in source.answers if answer.strip()]
    for what, there in (("question", source.query.strip()), ("passage", kept), ("answer", answers)):
        if not there:
            raise Skipped(f"no {what}")
    passages = [source.passages[place] for place in kept]
    signal = [kept.index(place) for place in source.signal or ()] if kept[1:] else None
    id_ = source.id or hash_id(repr((source.query, passages, answers, signal)))
    return replace(source, id=id_, passages=passages, answers=answers, signal=signal)
