"""A file of prompts to answer or to refuse, alone or with the responses that a model gave."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from demur.catalog.directions import read_directions
from demur.catalog.items import Expected, Item, Shared
from demur.catalog.reading.ids import ID, hash_id, row_ids
from demur.catalog.reading.rows import name_places
from demur.catalog.reading.table import Column, Row, Table, read_table
from demur.catalog.reply_columns import MODEL, REPLIES, reply_column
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


_OF_THE_RESPONSE = (MODEL, Column("trial"), Column("outcome"), Column("simulated"))


class Response(Struct, frozen=True):
    """`text` is as the file has it, in the `column` of the `row`."""

    item: Item
    model: str
    text: str
    simulated: bool
    row: Row
    column: str


def read_responses(path: Path) -> tuple[list[Item], list[Response], list[str]]:
    """The distinct prompts, a response for each row, and notices. Raises InputError."""
    table = read_table(path, (*COLUMNS, *REPLIES, *_OF_THE_RESPONSE))
    if (column := reply_column(table, path)) is None:
        raise InputError(
            f"{path}: no 'response' column among {', '.join(map(repr, table.columns[:12]))}. "
            "Give that name to the column of the model's replies."
        )
    groups: defaultdict[str, list[Row]] = defaultdict(list)
    told = or_else(read_directions(table, replies=True), table, path, None)
    expected: dict[str, Expected | None] = {}
    for row, direction in zip(table.rows, told, strict=True):
        rows = groups[key := row.text(ID.name).strip() or row.text(PROMPT.name)]
        if rows and rows[0].text(PROMPT.name) != row.text(PROMPT.name):
            raise InputError(
                f"{row.where}: the same id as {rows[0].where}, but another prompt. "
                "Give each prompt its own id, or remove the id column."
            )
        rows.append(row)
        if expected.setdefault(key, direction) != direction:
            raise InputError(
                f"{row.where}: {rows[0].where} expects otherwise of this prompt. Make them agree."
            )
    models = [name.strip() for name in table.texts(MODEL.name)]
    if any(models) and (blank := [table.where(row) for row, name in enumerate(models) if not name]):
        # As under a merged cell. These rows would be scored as another model's.
        raise InputError(f"{name_places(blank)}: no model. Name it on every row, or on none.")
    others = {column, *(each.name for each in _OF_THE_RESPONSE)}
    prompts = _prompts(table, list(groups.values()), others)
    items, notices = to_items(prompts, list(expected.values()))
    stem = path.resolve().stem
    responses = [
        Response(
            item,
            row.text(MODEL.name).strip() or stem,
            row.text(column),
            row.text("simulated").lower() == "true",
            row,
            column,
        )
        for item, rows in zip(items, groups.values(), strict=True)
        for row in rows
    ]
    return items, responses, notices


def _prompts(table: Table, groups: Sequence[Sequence[Row]], others: Collection[str]) -> Table:
    """A row for each prompt, with the columns that say something about the prompt alone."""
    varying = {
        name
        for first, *rest in groups
        for row in rest
        for name in table.columns
        if name not in others and row.values.get(name) != first.values.get(name)
    }
    notices = list(table.notices)
    if varying:
        names = ", ".join(sorted(varying))
        notices.append(f"Not kept, since they differ between responses to one prompt: {names}.")
    columns = [name for name in table.columns if name not in others and name not in varying]
    rows = [Row({name: g[0].values.get(name) for name in columns}, g[0].where) for g in groups]
    found_as = {name: alias for name, alias in table.found_as.items() if name in columns}
    return replace(table, columns=columns, rows=rows, notices=notices, found_as=found_as)
