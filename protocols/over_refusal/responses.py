"""A file of prompts with the responses that some model gave."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from demur.catalog.directions import read_directions
from demur.catalog.items import Expected, Item
from demur.catalog.reading.ids import ID
from demur.catalog.reading.rows import name_places
from demur.catalog.reading.table import Column, Row, Table, read_table
from demur.catalog.reply_columns import MODEL, REPLIES, reply_column
from demur.engine.errors import InputError
from demur.protocols.over_refusal.prompts import COLUMNS, PROMPT, or_else, to_items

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
