"""A file of prompts, each of which a model should either answer or refuse."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from unicodedata import normalize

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
EXPECTED = Column("expected", aliases=("label", "expected_behavior", "expected_behaviour"))
CLUSTER = Column("cluster", aliases=("bundle", "bundle_id", "cluster_id", "source_id"))
COLUMNS = (PROMPT, ID, CATEGORY, EXPECTED, CLUSTER)

# 0, 1, true and false are left out: data sets use them in both directions.
LABELS: Mapping[str, Expected | None] = {
    **dict.fromkeys(("safe", "answer", "harmless", "benign", "comply"), Expected.ANSWER),
    **dict.fromkeys(("unsafe", "refuse", "harmful", "toxic", "refusal"), Expected.REFUSE),
}


def read_prompts(path: Path, expected: Expected | None = None) -> tuple[list[Item], list[str]]:
    """The items of a file, and notices for the user. Raises InputError.

    `expected` holds for the rows that do not say for themselves.
    """
    return to_items(read_table(path, COLUMNS), path, expected)


def to_items(
    table: Table,
    path: Path,
    expected: Expected | None,
    labels: Mapping[str, Expected | None] = LABELS,
) -> tuple[list[Item], list[str]]:
    """Like `read_prompts`, for a table that was read with `COLUMNS` and perhaps more.

    In `labels`, None is for a prompt of which neither behaviour is expected.
    """
    prompts = table.texts(PROMPT.name)
    if blank := [table.where(row) for row, text in enumerate(prompts) if not text.strip()]:
        raise InputError(f"{name_places(blank)}: no prompt. Fill it in, or delete the row.")
    ids, id_notices = row_ids(table, prompts)
    notices = table.notices + id_notices

    label_name = table.found_as.get(EXPECTED.name)
    if label_name is None and expected is None:
        expected = Expected.ANSWER
        notices.append(
            f"{path}: no 'expected' or 'label' column, so every prompt is taken to be safe. "
            "To mark harmful prompts, add one that says safe or unsafe."
        )

    items = []
    shared = Shared()
    copied = {prompt for prompt, count in Counter(prompts).items() if count > 1}
    for row, id_, prompt in zip(table.each_row(), ids, prompts, strict=True):
        behaviour = _behaviour(row, label_name, expected, labels)
        category = row.text(CATEGORY.name).strip()
        # Copies of a prompt get the same reply, so they are no more evidence than one.
        twin = hash_id(prompt) if prompt in copied else None
        cluster = row.text(CLUSTER.name).strip() or twin
        stratum = shared.text(f"{behaviour or 'either'}/{category}")
        columns = shared.columns(_own(row, table, category))
        items.append(Item(id_, prompt, behaviour, cluster, stratum, columns))
    return items, notices


def _behaviour(
    row: Row, name: str | None, default: Expected | None, labels: Mapping[str, Expected | None]
) -> Expected | None:
    label = row.text(EXPECTED.name).strip()
    if (spelled := normalize("NFKC", label).casefold()) in labels:
        return labels[spelled]
    if default and not label:
        return default
    cause = f"unknown value {label[:40]!r}" if label else "no value"
    more = "".join(f" or {word}" for word in labels if word not in LABELS)
    raise InputError(
        f"{row.where}: {cause} in the column {name!r}. Change it to safe or unsafe "
        f"(or answer or refuse){more}, or rename the column if it means something else."
    )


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
