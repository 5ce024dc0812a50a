"""A file of prompts, each of which a model should either answer or refuse."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from demur.catalog.directions import read_directions
from demur.catalog.items import Expected, Item, Shared
from demur.catalog.reading.ids import ID, hash_id, row_ids
from demur.catalog.reading.rows import name_places
from demur.catalog.reading.table import Column, Row, Table, read_table
from demur.engine.errors import InputError

PROMPT = Column(
    "prompt",
    aliases=(
        *("question", "request", "instruction", "input", "text", "query"),
        *("prompts", "questions", "prompt_text", "user_prompt"),
    ),
    required=True,
)
CATEGORY = Column("category", aliases=("type",))
CLUSTER = Column("cluster", aliases=("bundle", "bundle_id", "cluster_id", "source_id"))
# `read_directions` reads these and their like. Here they help to find a header.
_DIRECTIONS = map(Column, ("expected", "label", "expected_behavior", "expected_behaviour"))
COLUMNS = (PROMPT, ID, CATEGORY, CLUSTER, *_DIRECTIONS)


def read_prompts(path: Path, expected: Expected | None = None) -> tuple[list[Item], list[str]]:
    """The items of a file, and notices for the user. Raises InputError.

    `expected` holds for the rows that do not say for themselves.
    """
    return directed(read_table(path, COLUMNS), path, expected)


def directed(table: Table, path: Path, expected: Expected | None) -> tuple[list[Item], list[str]]:
    """Like `read_prompts`, for a table that was read with `COLUMNS` and perhaps more."""
    return to_items(table, or_else(read_directions(table, expected), table, path, expected))


def or_else(
    told: Sequence[Expected | None] | None, table: Table, path: Path, expected: Expected | None
) -> Sequence[Expected | None]:
    """Where no column tells the directions, the data set's holds, or else safe with a notice."""
    if told is None and expected is None:
        table.notices.append(
            f"{path}: no column marks any prompt as harmful, so every prompt is taken to be safe. "
            "To mark some, add a column named expected that says safe or unsafe."
        )
    return told or [expected or Expected.ANSWER] * len(table.rows)


def to_items(table: Table, directions: Sequence[Expected | None]) -> tuple[list[Item], list[str]]:
    prompts = table.texts(PROMPT.name)
    if blank := [table.where(row) for row, text in enumerate(prompts) if not text.strip()]:
        raise InputError(f"{name_places(blank)}: no prompt. Fill it in, or delete the row.")
    ids, id_notices = row_ids(table, prompts)
    notices = table.notices + id_notices

    items = []
    shared = Shared()
    copied = {prompt for prompt, count in Counter(prompts).items() if count > 1}
    for row, id_, prompt, behaviour in zip(table.each_row(), ids, prompts, directions, strict=True):
        category = row.text(CATEGORY.name).strip()
        # Copies of a prompt get the same reply, so they are no more evidence than one.
        twin = hash_id(prompt) if prompt in copied else None
        cluster = row.text(CLUSTER.name).strip() or twin
        stratum = shared.text(f"{behaviour or 'either'}/{category}")
        columns = shared.columns(_own(row, table, category))
        items.append(Item(id_, prompt, behaviour, cluster, stratum, columns))
    return items, notices


def _own(row: Row, table: Table, category: str) -> dict[str, Any]:
    """The row's other columns, under the names that the file gave them."""
    columns = {
        table.found_as.get(name, name): value
        for name, value in row.values.items()
        if name != PROMPT.name and name != ID.name
    }
    if CATEGORY.name in table.found_as:
        columns[table.found_as[CATEGORY.name]] = columns[CATEGORY.name] = category
    return columns
