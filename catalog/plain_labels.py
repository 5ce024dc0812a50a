"""A table of labels that people or another tool made: a row for each reply, and its verdict."""

from itertools import repeat
from operator import not_
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from demur.catalog import datasets
from demur.catalog.directions import read_directions
from demur.catalog.items import Item
from demur.catalog.labels import Cells, Labels, Mark, flag, trial_of, word
from demur.catalog.prompts import CATEGORY, CLUSTER, PROMPT, or_else
from demur.catalog.protocols import plain_labels
from demur.catalog.reading.coded import (
    Coded,
    Codes,
    are_distinct,
    coded,
    first_rows,
    grouped,
    paired,
    zipped,
)
from demur.catalog.reading.columns import Wanted, fold
from demur.catalog.reading.credentials import without_credentials
from demur.catalog.reading.distinct import read_each
from demur.catalog.reading.ids import ID, hash_id
from demur.catalog.reading.lazy import repeats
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


def as_labels(table: Table, path: Path, model: str) -> Table:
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
    labels = read_each(table, [name], lambda row: read_label(row, name, words))
    models = table.coded_texts(MODEL.name).map(str.strip)
    if any(models.values) and (row := models.first(not_)) is not None:
        raise InputError(f"{table.where(row)}: no model. Name it on every row, or on none.")
    more: dict[str, Coded[Any]] = {"label": labels, "expected": coded(told)}
    more[MODEL.name] = models.map(lambda own: own or model).merged()
    if alias := table.found_as.get(CATEGORY.name):
        more[alias] = table.coded(CATEGORY.name)
    return table.with_columns(more)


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
    if name == "label" and (not of_replies or any(map(is_bare, table.coded_texts(name).values))):
        raise InputError(
            f"{path}: the column 'label' may say which prompts are harmful, or which replies "
            f"refused. {_MEND}"
        )
    return name


def gathered(table: Table) -> Labels:
    """The labels in rows that `as_labels` gave. Repeats of a model and prompt are trials."""
    labels = Labels(datasets.fallback().name, grid=False)
    ids, models = _ids(table), table.coded_texts(MODEL.name)
    trials = _trials(table, models, ids)
    marks = read_each(table, ("label", *_ENDINGS), _mark)
    rows = np.arange(len(ids))
    prompts = labels.places_of(_items(table, ids), table, rows)
    labels.fill(table, models, Cells(prompts, trials, marks, rows))
    return labels


def _trials(table: Table, models: Coded[str], ids: Coded[str]) -> Codes:
    """Where a row names no trial, it counts the rows before it that have its model and prompt."""

    def given(row: Row) -> int:
        return trial_of(row, _TRIAL.name) if row.text(_TRIAL.name).strip() else -1

    if -1 not in (trials := read_each(table, [_TRIAL.name], given)):
        return trials.array(np.int32)
    size = len(ids.values)
    pairs, every = paired(models.codes, ids.codes, size), len(models.values) * size
    if trials.values == [-1] and are_distinct(pairs, every):
        return np.zeros(len(pairs), np.int32)
    first = first_rows(pairs, every)
    later = np.flatnonzero(first != np.arange(len(first)))
    counted = np.zeros(len(first), np.int32)
    counted[later] = 1 + repeats(first[later])
    return counted if trials.values == [-1] else np.where((own := trials.array()) < 0, counted, own)


def _mark(row: Row) -> Mark:
    label = row.values["label"]
    mark = Mark(label, gap=None if label else Gap.MISSING)
    if word(row.text("outcome")) == Outcome.ERROR or word(row.text("error")) not in _NO_ERROR:
        # A script that finds no refusal in an error's words writes 0.
        mark = Mark(outcome=Outcome.ERROR, gap=Gap.ERROR)
    return replace(mark, simulated=bool(flag(row, "simulated")))


def _ids(table: Table) -> Coded[str]:
    ids = table.coded_texts(ID.name).map(str.strip)
    if "" in ids:
        both = zipped([ids, table.coded_texts(PROMPT.name)], len(ids))
        if (row := both.first(lambda own: not (own[0] or own[1].strip()))) is not None:
            raise InputError(
                f"{table.where(row)}: no id and no prompt. Fill in one, or delete the row."
            )
        ids = both.map(lambda own: own[0] or hash_id(own[1]))
    return ids.merged()


def _items(table: Table, ids: Coded[str]) -> Coded[Item]:
    def holds_for_the_prompt(column: Coded[Any]) -> bool:
        unlike = np.flatnonzero(column.codes[ids.firsts].take(ids.codes) != column.codes)
        return all(column[row] == column[ids.firsts[ids.codes[row]]] for row in unlike.data)

    names = (n for n in table.columns if n not in _NOT_THE_PROMPTS and not names_a_reply(n))
    columns = ((name, table.coded(name)) for name in names if name != "expected")
    kept = {name: own.taken(ids.firsts) for name, own in columns if holds_for_the_prompt(own)}

    def short(values: tuple[Any, ...]) -> dict[str, Any]:
        cells = zip(kept, values, strict=True)
        return without_credentials({n: v for n, v in cells if 0 < len(as_text(v)) <= _LONGEST_KEPT})

    prompts, clusters = table.coded_texts(PROMPT.name), table.coded_texts(CLUSTER.name)
    codes, rows = grouped([ids, prompts, expected := table.coded("expected"), clusters])
    own = zipped(list(kept.values()), len(ids.values)).map(short).at(ids.codes[rows])
    named = ids.at(rows)
    texts = [prompt or id_ for prompt, id_ in zip(prompts.at(rows), named, strict=True)]
    bundles = clusters.map(lambda cluster: cluster.strip() or None).at(rows)
    items = list(map(Item, named, texts, expected.at(rows), bundles, repeat(""), own))
    return Coded(items, codes, rows)
