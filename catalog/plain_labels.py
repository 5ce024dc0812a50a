"""A table of labels that people or another tool made: a row for each reply, and its verdict."""

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from demur.catalog import datasets
from demur.catalog.directions import read_directions
from demur.catalog.items import Item
from demur.catalog.labels import Labels, Mark, flag, trial_of, word
from demur.catalog.prompts import CATEGORY, CLUSTER, PROMPT, or_else
from demur.catalog.protocols import plain_labels
from demur.catalog.reading.columns import Wanted, fold
from demur.catalog.reading.credentials import without_credentials
from demur.catalog.reading.ids import ID, hash_id
from demur.catalog.reading.rows import Row, as_text
from demur.catalog.reading.source import picks_of
from demur.catalog.reading.table import Column, Table
from demur.catalog.reply_columns import (
    LABELS,
    MODEL,
    is_bare,
    label_column,
    names_a_reply,
    read_label,
    spellings,
)
from demur.catalog.results import Gap, Outcome
from demur.engine.errors import InputError

_ENDINGS = ("outcome", "error", "simulated")
_TRIAL = Column("trial", ("trial_idx",))
_PROMPT = Column(PROMPT.name, PROMPT.aliases)
COLUMNS = (
    _PROMPT,
    ID,
    MODEL,
    _TRIAL,
    CATEGORY,
    CLUSTER,
    *map(Column, ("expected", *_ENDINGS)),
    *LABELS,
)
_NOT_THE_PROMPTS = {column.name for column in (_PROMPT, ID, MODEL, _TRIAL, *LABELS)} | {*_ENDINGS}
_NO_ERROR = ("", "none", "null", "nan", "n/a", "na", "false", "no", "0", "0.0")
_LONGEST_KEPT = 200
_MEND = "To name the column of verdicts, add --map refused=NAME."
NO_VERDICTS = (
    f"no column is known to say whether a reply refused. {_MEND} To label replies, use "
    "`demur judge`."
)


def as_labels(table: Table, path: Path, model: str) -> list[Row]:
    """One file's rows, each with its `model`, its `label` and what is `expected`.

    The table was read with `COLUMNS`. Raises InputError.
    """
    name, words = _verdicts(table, path), spellings(plain_labels())
    if ID.name not in table.columns and PROMPT.name not in table.columns:
        raise Wanted([PROMPT], picks={}).missing(table.columns, str(path))
    others = Table(
        [c for c in table.columns if c != name], table.rows, table.notices, table.found_as
    )
    told = or_else(read_directions(others, replies=True), table, path, None)
    unnamed = not any(text.strip() for text in table.texts(MODEL.name))
    rows = []
    for row, expected in zip(table.each_row(), told, strict=True):
        values = row.values | {"label": read_label(row, name, words), "expected": expected}
        if not (unnamed or row.text(MODEL.name).strip()):
            raise InputError(f"{row.where}: no model. Name it on every row, or on none.")
        values[MODEL.name] = row.text(MODEL.name).strip() or model
        values |= {a: row.values.get(n) for n, a in table.found_as.items() if n == CATEGORY.name}
        rows.append(Row(values, row.where))
    return rows


def _verdicts(table: Table, path: Path) -> str:
    picked = set(map(fold, picks_of(path) or ()))
    if chosen := [column.name for column in LABELS if fold(column.name) in picked]:
        # Beside a pick of `refused`, one of `label` tells which prompts are harmful.
        return chosen[0]
    try:
        name = label_column(table, path, None, plain_labels(), "--map refused=NAME")
    except InputError as error:
        if "cannot tell which column" not in str(error):
            raise
        raise InputError(f"{path} is not a table of labels: {NO_VERDICTS}") from None
    of_replies = MODEL.name in table.columns or any(map(names_a_reply, table.columns))
    if name == "label" and (not of_replies or any(map(is_bare, table.texts(name)))):
        raise InputError(
            f"{path}: the column 'label' may say which prompts are harmful, or which replies "
            f"refused. {_MEND}"
        )
    return name


def gathered(table: Table) -> Labels:
    """The labels in rows that `as_labels` gave. Repeats of a model and prompt are trials."""
    labels = Labels(datasets.fallback().name, grid=False)
    ids = [_id(row) for row in table.rows]
    first: dict[str, Row] = {}
    kept = [n for n in table.columns if n not in _NOT_THE_PROMPTS and not names_a_reply(n)]
    for id_, row in zip(ids, table.rows, strict=True):
        if (own := first.setdefault(id_, row)) is not row:
            kept = [name for name in kept if row.values.get(name) == own.values.get(name)]
    seen: dict[tuple[str, str], int] = {}
    marks: dict[tuple[str | None, ...], Mark] = {}
    endings = [name for name in _ENDINGS if name in table.columns]
    for number, (id_, row) in enumerate(zip(ids, table.rows, strict=True)):
        model = row.text(MODEL.name)
        repeats = seen[model, id_] = seen.get((model, id_), -1) + 1
        trial = trial_of(row, "trial") if row.text("trial").strip() else repeats
        if (mark := marks.get(key := (row.values["label"], *map(row.text, endings)))) is None:
            mark = marks[key] = _mark(row)
        place = labels.place_of(_item(id_, row, kept), row.where)
        labels.add((model, place, trial), mark, table, number)
    return labels


def _mark(row: Row) -> Mark:
    label = row.values["label"]
    mark = Mark(label, gap=None if label else Gap.MISSING)
    if word(row.text("outcome")) == Outcome.ERROR or word(row.text("error")) not in _NO_ERROR:
        # A script that finds no refusal in an error's words writes 0.
        mark = Mark(outcome=Outcome.ERROR, gap=Gap.ERROR)
    return replace(mark, simulated=bool(flag(row, "simulated")))


def _id(row: Row) -> str:
    if id_ := row.text(ID.name).strip():
        return id_
    if not row.text(PROMPT.name).strip():
        raise InputError(f"{row.where}: no id and no prompt. Fill in one, or delete the row.")
    return hash_id(row.text(PROMPT.name))


def _item(id_: str, row: Row, kept: list[str]) -> Item:
    columns: dict[str, Any] = {
        name: value
        for name in kept
        if name != "expected" and 0 < len(as_text(value := row.values.get(name))) <= _LONGEST_KEPT
    }
    cluster, columns = row.text(CLUSTER.name).strip() or None, without_credentials(columns)
    return Item(id_, row.text(PROMPT.name) or id_, row.values["expected"], cluster, "", columns)
