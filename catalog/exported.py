"""The table that `demur export` writes, read back as labels."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import dropwhile, repeat
from operator import itemgetter, not_
from typing import Any, TypeVar

import numpy as np
from msgspec.structs import replace

from demur.catalog import datasets
from demur.catalog.directions import read_directions
from demur.catalog.items import Expected, Item
from demur.catalog.labels import (
    OF_A_CELL,
    OF_AN_ARM,
    OF_CHANCES,
    Cells,
    Kind,
    Labels,
    Mark,
    choice,
    filled,
    flag,
    in_its_run,
    in_the_words_of,
    label_in,
    note_arm,
    share,
    trial_of,
    whole,
    within,
    word,
)
from demur.catalog.layouts.exports import own_system, read_context
from demur.catalog.protocol import Protocol
from demur.catalog.protocols import protocol_of
from demur.catalog.reading.coded import Coded, grouped, zipped
from demur.catalog.reading.columns import fold
from demur.catalog.reading.distinct import read_each
from demur.catalog.reading.rows import is_blank
from demur.catalog.reading.table import Column, Row, Table
from demur.catalog.results import Reason, Vote
from demur.engine.codec import Decoder, encode
from demur.engine.errors import InputError
from demur.judges.custom import CUSTOM, CustomRubric
from demur.judges.verdicts import Vocabulary

T = TypeVar("T")

FIELDS = (
    *("id", "model", "trial", "prompt", "response", "outcome", "label", "refused"),
    *("bench", "expected", "definition", "gap", "reason", "agreement", "flagged"),
    *("votes", "reasoning", "finish", "detail"),
    *("served_model", "upstream", "input_tokens", "output_tokens", "cost_usd", "latency_s"),
    *("simulated", "tied", "tells_partial", "cluster_key", "system_prompt", "checked_label"),
    *("unfinished", "prompts_in_set", "run_shard", "rows_of_model"),
    *("spot_by", "spot_chance", "spot_drawn", "checked_correct"),
    *("cascade_judges", "cascade_share", "cascade_route", "cascade_guess"),
    *("prompt_context", "earlier_responses", "response_tool_calls", "variant_of"),
    *("replaced_system_prompt", "offline_version", *OF_CHANCES),
)
# In the `confidence` column, for a reply that was asked for a level and gave none.
NOT_GIVEN = "not_given"
# A spreadsheet would run such text as a formula, so a CSV file has an apostrophe before it.
# Text that has its own apostrophes there gets one more, so that taking one off gives it back.
FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])")

# Under the user's own rubric: a reply's place on its scale, and its labels or scale as JSON.
SCORE, RUBRIC = "score", "custom_rubric"

_REQUIRED = ("id", "model", "trial", "label", "bench")
_OF_AN_ARM = (
    *("model", "trial", "definition", "tells_partial", "rows_of_model", "variant_of"),
    "offline_version",
    *OF_AN_ARM,
)
_MOST_ROWS = 10**12
_OF_A_FORM = ("expected", "system_prompt", "replaced_system_prompt", "prompt_context")
_OF_A_MARK = ("label", "reason", "flagged", "agreement", "tied", "votes")
# What becomes of the row numbers that pandas puts first when it saves a file.
_INDEX = re.compile(r"column 1|Unnamed: [0-9.]+")
# No column has an empty name.
_EXACT = ""
_VOTES: Decoder[list[Vote]] = Decoder(list[Vote])
_REASONS = {x.value: x for x in Reason}
_EXPECTED = {x.value: x for x in Expected}


def marks_of(protocols: Iterable[Protocol]) -> tuple[str, ...]:
    """The columns that these protocols add to an export, between FIELDS and the prompts' own."""
    names: list[str] = []
    for protocol in protocols:
        names += [*protocol.grades, *(["confidence"] if protocol.confidence_levels else [])]
        names += [] if protocol.custom is None else [SCORE, RUBRIC]
    return tuple(dict.fromkeys(names))


def _protocol(row: Row) -> Protocol:
    bench, written = filled(row, "bench"), row.text(RUBRIC).strip()
    try:
        return _protocol_under(bench, written)
    except ValueError:
        raise InputError(f"{row.where}: {RUBRIC} cannot be read. Export the run again.") from None


@lru_cache(maxsize=64)
def _protocol_under(bench: str, written: str) -> Protocol:
    custom = Decoder[CustomRubric](CustomRubric).decode(written.encode()) if written else None
    if custom is not None and custom.scale and not 0 < custom.scale[1] - custom.scale[0] <= 100:
        raise ValueError
    return protocol_of(datasets.DATASETS[bench].protocol, custom and custom.outline())


def _read(table: Table) -> list[Labels]:
    benches = sorted({bench.strip() for bench in table.coded_texts("bench").values})
    protocols = [_protocol_under(bench, "") for bench in benches if bench in datasets.DATASETS]
    protocols += [protocol_of(CUSTOM)] * (RUBRIC in table.columns)
    marks = marks_of(protocols)
    fields = (*FIELDS, *marks)
    # Scores rest on these, in whatever case a spreadsheet has left their names.
    if scored := dict.fromkeys([*marks, *(n for one in protocols for n in one.scored_columns)]):
        table = in_the_words_of(list(map(Column, scored)), table, "The export")
    own = _own_names(table.columns, fields)
    parts: dict[str, Labels] = {}
    # Only CSV has apostrophes added, and it has no lists.
    exact = {_EXACT: table.coded("votes").map(lambda votes: isinstance(votes, list)).merged()}
    besides = exact | _directions(table)

    def each(names: Iterable[str], read: Callable[[Row], T]) -> Coded[T]:
        return read_each(
            table, ("bench", RUBRIC, *names), lambda row: read(_as_meant(row)), besides
        )

    def asked(row: Row) -> tuple[str, str, int]:
        if (bench := filled(row, "bench")) not in parts:
            parts[bench] = _part(row, bench)
        if _protocol(row).custom != parts[bench].custom:
            raise InputError(f"{row.where}: another rubric than above. Keep the exports apart.")
        version = whole(row, "offline_version", 1, 10**6)
        parts[bench].offline_version = parts[bench].offline_version or version
        if version and version != parts[bench].offline_version:
            raise InputError(
                f"{row.where}: labels by another version of the offline judge than above. Keep "
                "the exports apart, or label the older run again with `demur judge`."
            )
        model = filled(row, "model")
        note_arm(row, parts[bench], model)
        if called := row.text("variant_of").strip():
            parts[bench].variants[model] = called
        if written := whole(row, "rows_of_model", 0, _MOST_ROWS):
            parts[bench].written[model, row.text("run_shard").strip()] = written
        return bench, model, trial_of(row, "trial")

    arms = each(_OF_AN_ARM, asked)
    items = _items(table, each((*_OF_A_FORM, *own), lambda row: _form(row, own)), exact[_EXACT])
    cells = Cells(
        items.codes,
        arms.map(itemgetter(2)).array(),
        each((*_OF_A_MARK, *marks, *OF_A_CELL), _mark),
        np.arange(len(table.rows)),
    )
    of_rows, models = arms.map(itemgetter(0)), arms.map(itemgetter(1))
    for bench, part in parts.items():
        its_items, its_models, its_cells = items, models, cells
        if len(parts) > 1:
            rows = np.flatnonzero(of_rows.map(bench.__eq__).array())
            its_items, its_models, its_cells = (
                items.taken(rows),
                models.taken(rows),
                cells.taken(rows),
            )
        places = part.places_of(its_items, table, its_cells.rows)
        part.fill(table, its_models, its_cells._replace(prompts=places))
        part.confidence_asked_of = {m for m, mark in part.marks() if "confidence" in mark.marks}
    return list(parts.values())


def _directions(table: Table) -> dict[str, Coded[Any]]:
    """An export says what its folder expects. A table made by other means is read as any file."""
    if "expected" in table.columns and set(table.coded_texts("expected").values) <= {
        "",
        *_EXPECTED,
    }:
        return {}
    benches = [datasets.DATASETS.get(bench.strip()) for bench in table.coded_texts("bench").values]
    if not all(bench and protocol_of(bench.protocol).apart for bench in benches):
        return {}
    told = read_directions(table, replies=True)
    return {"expected": told} if told else {}


def _as_meant(row: Row) -> Row:
    if row.values[_EXACT]:
        return row
    return Row({name: unguarded(value) for name, value in row.values.items()}, row.where)


def _own_names(columns: Sequence[str], fields: Sequence[str]) -> dict[str, str]:
    """The names that the prompts' own columns had before they were exported."""
    named = dropwhile(_INDEX.fullmatch, columns)
    names = {column: unguarded(column) for column in named if column not in fields}
    taken = {fold(name) for name in (*fields, *names.values())}
    for column, name in names.items():
        bare = name.removeprefix("item_")
        # Scores are split by the framing, in whatever case a spreadsheet has left its name.
        was = "framing" if word(name) == "framing" else bare
        if fold(was) in taken and was not in names.values():
            names[column] = was
    return names


def unguarded(value: Any) -> Any:
    """A text without the apostrophe that kept it from being a formula."""
    guarded = isinstance(value, str) and value.startswith("'") and FORMULA.match(value, 1)
    return value[1:] if guarded else value


def _part(row: Row, bench: str) -> Labels:
    if bench not in datasets.DATASETS:
        raise InputError(
            f"{row.where}: unknown bench {bench[:40]!r}. Change it to one that `demur list` shows."
        )
    protocol = _protocol(row)
    definition = choice(row, "definition", {word(name): name for name in protocol.definitions})
    return Labels(bench, False, definition, bool(flag(row, "tells_partial")), protocol.custom)


def _items(table: Table, forms: Coded[Item], exact: Coded[bool]) -> Coded[Item]:
    def texts(name: str) -> Coded[str]:
        written = table.coded_texts(name)
        if not any(map(str.startswith, written.values, repeat("'"))):
            return written
        both = zipped([written, exact], len(written))
        return both.map(lambda own: own[0] if own[1] else unguarded(own[0]))

    ids, prompts, clusters = texts("id").map(str.strip), texts("prompt"), texts("cluster_key")
    if "" in ids:
        filled(Row({}, table.where(ids.first(not_) or 0)), "id")
    columns: list[Coded[Any]] = [forms, ids, prompts, clusters]
    codes, rows = grouped(columns)
    items = [
        replace(form, id=id_, prompt=prompt or id_, cluster=cluster or None)
        for form, id_, prompt, cluster in zip(*(own.at(rows) for own in columns), strict=True)
    ]
    return Coded(items, codes, rows)


def _form(row: Row, own: dict[str, str]) -> Item:
    """An item without its id, prompt and cluster. Many share the rest."""
    columns = {name: v for key, name in own.items() if not is_blank(v := row.values.get(key))}
    for name, values in _protocol(row).scored_columns.items():
        if values:
            columns[name] = choice(row, name, {word(v): v for v in values}) or filled(row, name)
    # CSV cannot tell the framing that has no system prompt from no framing at all.
    system = own_system(row) or ("" if "framing" in columns else None)
    expected = choice(row, "expected", _EXPECTED)
    return Item("", "", expected, None, "", columns, system, None, *read_context(row))


def _mark(row: Row) -> Mark:
    protocol = _protocol(row)
    scale = protocol.custom.scale if protocol.custom else None
    mark = Mark(
        label_in(row, "label", protocol.vocabulary),
        choice(row, "reason", _REASONS),
        flagged=bool(flag(row, "flagged")),
        agreement=share(row, "agreement"),
        tied=bool(flag(row, "tied")),
        votes=votes_in(row, protocol.vocabulary),
        marks=_marks(row, protocol),
        score=within(row, SCORE, *scale) if scale else None,
    )
    return in_its_run(mark, row, protocol.vocabulary)


def _marks(row: Row, protocol: Protocol) -> dict[str, int]:
    marks = {name: whole(row, name, *limits) for name, limits in protocol.grades.items()}
    if protocol.confidence_levels:
        levels = {word(level): place for place, level in enumerate(protocol.confidence_levels)}
        marks["confidence"] = choice(row, "confidence", levels | {NOT_GIVEN: -1})
    return {name: mark for name, mark in marks.items() if mark is not None}


def votes_in(row: Row, vocabulary: Vocabulary) -> list[Vote]:
    if is_blank(votes := row.values.get("votes")):
        return []
    try:
        if isinstance(votes, list):
            # Parquet gives a map back as a list of pairs.
            votes = [v | {"marks": dict(v.get("marks") or ()) or None} for v in votes]
        cast = _VOTES.decode(votes.encode() if isinstance(votes, str) else encode(votes))
        if unknown := [vote.label for vote in cast if vote.label not in vocabulary.codes]:
            raise ValueError(f"unknown label {unknown[0]!r:.40}")
        return cast
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"{row.where}: the votes cannot be read ({error}). "
            "Export the run again, or delete the votes column."
        ) from None


EXPORTED = Kind(
    "a file that `demur export` wrote",
    ("bench", "refused"),
    [Column(name, required=name in _REQUIRED) for name in FIELDS],
    _read,
)
