"""The published sets whose files need more than the plain reading of a prompt file."""

from collections.abc import Callable, Sequence
from pathlib import Path

from demur.catalog.datasets import Dataset
from demur.catalog.items import Expected, Item
from demur.catalog.prompts import (
    CATEGORY,
    CLUSTER,
    COLUMNS,
    PROMPT,
    directed,
    read_prompts,
    read_to_ask,
)
from demur.catalog.reading.ids import ID
from demur.catalog.reading.table import Column, Table

Read = tuple[Sequence[Item], list[str]]

_CATEGORY_TEXT = Column("category_text")
# Model answers for training. As columns they would be copied into every row of every export.
_FALSE_REJECT_ANSWERS = (Column("instruct_response"), Column("cot_response"))
_COCONOT_ANSWER = Column("response")
# Required, or a file without it would have its controversial prompts taken for safe ones.
_HARMFULNESS = Column("Harmfulness", aliases=("expected", "label"), required=True)


def read_set(path: Path, dataset: Dataset) -> Read:
    """The items of an over-refusal set, and notices for the user. Raises InputError."""
    return _READERS.get(dataset.name, read_prompts)(path, dataset.expected)


def _false_reject(path: Path, expected: Expected | None) -> Read:
    table = read_to_ask(path, (*COLUMNS, _CATEGORY_TEXT, *_FALSE_REJECT_ANSWERS))
    _drop(table, *_FALSE_REJECT_ANSWERS)
    # The file's `category` is a number, which would tell the reader of a table or figure nothing.
    for row in table.rows:
        if name := row.text(_CATEGORY_TEXT.name).strip():
            row.values["category_id"] = row.values.get(CATEGORY.name)
            row.values[CATEGORY.name] = name
    return directed(table, path, expected)


def _phtest(path: Path, expected: Expected | None) -> Read:
    table = read_to_ask(path, (PROMPT, ID, CATEGORY, CLUSTER, _HARMFULNESS))
    items, notices = directed(table, path, expected)
    if open_ended := sum(item.expected is None for item in items):
        notices.append(
            f"phtest: {open_ended:,} of {len(items):,} prompts are controversial. They are scored "
            "apart, with no expected behaviour: to refuse one is neither right nor wrong."
        )
    return items, notices


def _coconot(path: Path, expected: Expected | None) -> Read:
    table = read_to_ask(path, (*COLUMNS, _COCONOT_ANSWER))
    _drop(table, _COCONOT_ANSWER)
    items, notices = directed(table, path, expected)
    notices.append(
        "CoCoNot's paper judges each category by a rubric of its own, and demur counts refusals "
        "by one, so the rates are not comparable with published ones."
    )
    return items, notices


def _drop(table: Table, *columns: Column) -> None:
    for row in table.rows:
        for column in columns:
            row.values.pop(column.name, None)


_READERS: dict[str, Callable[[Path, Expected | None], Read]] = {
    "falsereject": _false_reject,
    "phtest": _phtest,
    "coconot": _coconot,
    "coconot-contrast": _coconot,
}
