"""A file of prompts with the responses that models gave to them."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from demur.catalog.directions import read_directions
from demur.catalog.items import Expected, Item
from demur.catalog.layouts.chat import TURN
from demur.catalog.prompts import (
    COLUMNS,
    ERROR_COLUMNS,
    PROMPT,
    in_turns,
    or_else,
    to_items,
    turn_of,
    what_is_asked,
)
from demur.catalog.reading.columns import fold
from demur.catalog.reading.ids import ID
from demur.catalog.reading.lazy import Indices, firsts, repeats
from demur.catalog.reading.rows import name_places
from demur.catalog.reading.table import Column, Row, Table
from demur.catalog.reply_columns import MODEL, REPLIES
from demur.catalog.reply_files import read_reply_table
from demur.catalog.time_columns import BY_REPLY, time_columns
from demur.engine.errors import InputError

_OF_THE_RESPONSE = (MODEL, Column("trial"), Column("outcome"), Column("simulated"))


class Response(Struct, frozen=True):
    """`text` is as the file has it, in the `column` of the `row`. `number` is the item's."""

    item: Item
    number: int
    model: str
    text: str
    simulated: bool
    row: Row
    column: str


def read_responses(
    path: Path, *, directions: bool = True, last_turns: bool = False
) -> tuple[Sequence[Item], Sequence[Response], list[str]]:
    """The distinct prompts, a response for each row, and notices. Raises InputError.

    With `last_turns`, only the reply that ends a conversation is taken.
    """
    columns = (*COLUMNS, *REPLIES, *_OF_THE_RESPONSE)
    table, column = read_reply_table(
        path, columns, partial(in_turns, columns, True), terse=not directions
    )
    told: Sequence[Expected | None] = [None] * len(table.rows)
    if directions:
        told = or_else(read_directions(table, replies=True), table, path, None)
    rows, leads = _grouped(table, _last_turns(table, path) if last_turns else None)
    others = {column, *(each.name for each in _OF_THE_RESPONSE)}
    # An error's words may quote a key.
    others |= {name for name in table.columns if fold(name) in ERROR_COLUMNS}
    varying = _varying(table, rows, leads, told, {TURN, *others})
    models = table.texts(MODEL.name)
    if any(map(str.strip, models)) and (
        blank := [table.where(row) for row, name in enumerate(models) if not name.strip()]
    ):
        # As under a merged cell. These rows would be scored as another model's.
        raise InputError(f"{name_places(blank)}: no model. Name it on every row, or on none.")
    own, numbers = np.unique(leads, return_inverse=True)
    prompts = table.narrowed(own.data, [n for n in table.columns if n not in {*others, *varying}])
    items, notices = to_items(prompts, [told[row] for row in own.data])
    stem = path.resolve().stem
    order = np.argsort(leads, kind="stable")
    places, of_item = rows[order].data, numbers[order].data

    def response(at: int) -> Response:
        row = table.row(places[at])
        return Response(
            items[of_item[at]],
            of_item[at],
            row.text(MODEL.name).strip() or stem,
            row.text(column),
            row.text("simulated").lower() == "true",
            as_it_ended(row),
            column,
        )

    def timed(number: int) -> Item:
        """A prompt that recurs keeps the time of each of its replies, for a trend."""
        times: dict[str, list[str]] = {}
        for at in range(bisect_left(of_item, number), bisect_right(of_item, number)):
            row = table.row(places[at])
            times.setdefault(row.text(MODEL.name).strip() or stem, []).append(row.text(clocks[0]))
        item = items[number]
        return replace(item, columns=item.columns | {clocks[0] + BY_REPLY: times})

    clocks = time_columns(sorted(varying))
    kept = table.made(timed, len(items)) if clocks else items
    return kept, table.made(response, len(rows)), notices


def each_turn_once(table: Table) -> Table:
    """A chat log's table, with the rows that `read_responses` takes of it."""
    return table.narrowed(_grouped(table, None)[0].data, table.columns)


def _last_turns(table: Table, path: Path) -> Indices:
    rows = np.flatnonzero([(turn := turn_of(row)) is None or turn.last for row in table.each_row()])
    if not len(rows):
        raise InputError(f"{path}: no conversation ends with a reply, so there is none to match.")
    if earlier := len(table.rows) - len(rows):
        table.notices.append(
            f"Only a conversation's last reply is matched. Earlier ones are skipped: {earlier:,}."
        )
    return rows


def _grouped(table: Table, among: Indices | None) -> tuple[Indices, Indices]:
    """The rows that count, and for each the first row that is a response to the same prompt.

    A turn that was logged twice counts once. A model's logged turns are never trials of one
    another, however alike they are.
    """
    keys, turns, said = array("q"), array("q"), array("q")
    for number, row in enumerate(table.each_row()):
        if (turn := turn_of(row)) is None:
            keys.append(hash(row.text(ID.name).strip() or row.text(PROMPT.name)))
            # A row's number is like no other's.
            turns.append(number)
            said.append(number)
            continue
        asked, model = what_is_asked(row), row.text(MODEL.name).strip()
        keys.append(hash((turn.id, asked, turn.system)))
        turns.append(hash((turn.id, asked, model)))
        whole = (turn.thread, asked, model, row.text("response"))
        said.append(hash(whole) if turn.recurs else number)
    rows = np.flatnonzero(repeats(np.asarray(said)) == 0)
    if again := len(said) - len(rows):
        table.notices.append(
            f"Turns that a conversation has in several records count once: {again:,}."
        )
    rows = rows if among is None else np.intersect1d(rows, among)
    return rows, rows[firsts(np.asarray(keys)[rows] + repeats(np.asarray(turns)[rows]))]


def _varying(
    table: Table,
    rows: Indices,
    leads: Indices,
    told: Sequence[Expected | None],
    others: Collection[str],
) -> set[str]:
    """The columns that differ between responses to one prompt. Raises InputError."""
    names = [name for name in table.columns if name not in others]
    varying: set[str] = set()
    later = rows != leads
    for number, lead in zip(rows[later].data, leads[later].data, strict=True):
        row, first = table.row(number), table.row(lead)
        if first.text(PROMPT.name) != row.text(PROMPT.name):
            raise InputError(
                f"{row.where}: the same id as {first.where}, but another prompt. "
                "Give each prompt its own id, or remove the id column."
            )
        if told[number] != told[lead]:
            raise InputError(
                f"{row.where}: {first.where} expects otherwise of this prompt. Make them agree."
            )
        varying.update(n for n in names if row.values.get(n) != first.values.get(n))
    used = {"status", "finish_reason", "blocked", "tool_calls", *time_columns(sorted(varying))[:1]}
    if listed := ", ".join(sorted(varying - used)):
        table.notices.append(
            f"Not kept, since they differ between responses to one prompt: {listed}."
        )
    return varying


def as_it_ended(row: Row) -> Row:
    """A record's `error` or `finish_reason` is not about the earlier turns of its conversation."""
    if (turn := turn_of(row)) is None:
        return row
    values = row.values if turn.last else {"response": row.values["response"]}
    return Row(values | (turn.ending or {}), row.where)
