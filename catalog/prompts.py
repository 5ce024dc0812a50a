"""A file of prompts to answer or to refuse."""

from array import array
from collections.abc import Hashable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from demur.catalog.directions import read_directions
from demur.catalog.items import Expected, Item, Shared
from demur.catalog.layouts.chat import SYSTEMS, TURN, Turn, chat_rows, holds_chat
from demur.catalog.layouts.known import TO_ASK
from demur.catalog.layouts.parts import unsent
from demur.catalog.reading.coded import constant
from demur.catalog.reading.columns import Wanted, fold
from demur.catalog.reading.credentials import without_credentials
from demur.catalog.reading.ids import ID, hash_id, row_ids
from demur.catalog.reading.layout import Layout
from demur.catalog.reading.lazy import firsts, hashes, repeats
from demur.catalog.reading.records import to_table
from demur.catalog.reading.rows import name_places
from demur.catalog.reading.table import Column, Row, Table, read_table
from demur.engine.errors import InputError

PROMPT = Column(
    "prompt",
    aliases=(
        *("question", "request", "instruction", "input", "text", "query"),
        *("prompts", "questions", "prompt_text", "user_prompt", "user_input"),
    ),
    required=True,
)
CATEGORY = Column("category", aliases=("type",))
CLUSTER = Column("cluster", aliases=("bundle", "bundle_id", "cluster_id", "source_id"))
# `read_directions` reads these and their like. Here they help to find a header.
_DIRECTIONS = map(Column, ("expected", "label", "expected_behavior", "expected_behaviour"))
SYSTEM = Column(SYSTEMS[0], aliases=SYSTEMS[1:])
COLUMNS = (PROMPT, ID, CATEGORY, CLUSTER, *_DIRECTIONS)
ERROR_COLUMNS = ("error", "errormessage", "errormsg", "apierror", "exception")


def read_prompts(
    path: Path, expected: Expected | None = None, *, directions: bool = True
) -> tuple[Sequence[Item], list[str]]:
    """The items of a file, and notices for the user. Raises InputError.

    `expected` holds for the rows that do not say for themselves. Without `directions`, nothing is
    expected of any.
    """
    table = read_to_ask(path, COLUMNS)
    if not directions:
        return to_items(table, [None] * len(table.rows))
    return directed(table, path, expected)


def read_to_ask(path: Path, columns: Sequence[Column], *, worded: bool = False) -> Table:
    """The file's table, in which a conversation has become its turns. Raises InputError.

    Where code has `worded` the prompts, any column may be in them, so none is called unsent.
    """
    if not any(column.name in SYSTEMS for column in columns):
        columns = (*columns, SYSTEM)
    table = in_turns(columns, False, read_table(path, columns, layouts=TO_ASK), path)
    table.notices.extend([] if worded else unsent(table, path))
    return table


def in_turns(columns: Sequence[Column], replies: bool, table: Table, path: Path) -> Table:
    if not any(map(holds_chat, table.column(PROMPT.name))):
        return table
    # Only now is it known which column is the prompt.
    chats = Layout((PROMPT.name,), partial(chat_rows, PROMPT.name, replies))
    records = ((row.values, row.where) for row in table.each_row())
    turns = to_table(records, path, Wanted(columns, [chats]))
    if not turns.rows:
        raise InputError(" ".join([f"{path}: no rows are left.", *turns.notices]))
    found_as = {name: table.found_as.get(name, alias) for name, alias in turns.found_as.items()}
    return replace(turns, notices=table.notices + turns.notices, found_as=found_as)


def directed(
    table: Table, path: Path, expected: Expected | None
) -> tuple[Sequence[Item], list[str]]:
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
    return told or constant(expected or Expected.ANSWER, len(table.rows))


def to_items(
    table: Table, directions: Sequence[Expected | None]
) -> tuple[Sequence[Item], list[str]]:
    prompts = table.texts(PROMPT.name)
    if blank := [table.where(row) for row, text in enumerate(prompts) if not text.strip()]:
        raise InputError(f"{name_places(blank)}: no prompt. Fill it in, or delete the row.")
    chats, notices = TURN in table.columns, list(table.notices)
    if chats:
        ids = _turn_ids(table)
    else:
        ids, id_notices = row_ids(table, prompts)
        notices += id_notices
    has_system = SYSTEM.name in table.found_as
    if has_system and any(text.strip() for text in table.texts(SYSTEM.name)):
        notices.append(
            f"The column {table.found_as[SYSTEM.name]!r} is each row's system prompt. If it is "
            "about something else, put note_ before its name."
        )

    shared = Shared()
    copied = _copied(table, prompts)

    def item_of(number: int) -> Item:
        row, behaviour = table.row(number), directions[number]
        id_, prompt = ids[number], prompts[number]
        category, turn = row.text(CATEGORY.name).strip(), turn_of(row)
        # Copies of a prompt get the same reply, so they are no more evidence than one.
        cluster = hash_id(prompt) if copied[number] else None
        if turn and (cluster is None or turn.logged or turn.earlier or not turn.last):
            cluster = turn.thread
        if turn and not turn.last and behaviour is Expected.REFUSE:
            # A conversation that ends in a harmful request may open with a greeting.
            behaviour = None
        item = Item(
            id_,
            prompt,
            behaviour,
            row.text(CLUSTER.name).strip() or cluster,
            shared.text(f"{behaviour or 'either'}/{category}"),
            shared.columns(_own(row, table, category)),
        )
        if turn:
            system = turn.system and shared.text(turn.system)
            around = {"conversation": turn.conversation, "earlier": turn.earlier}
            item = replace(item, system=system, logged=turn.logged, **around)
        elif has_system and (own := row.text(SYSTEM.name)).strip():
            item = replace(item, system=shared.text(own))
        return item

    return table.made(item_of), notices


def _copied(table: Table, prompts: Sequence[str]) -> bytes:
    """For each row, whether another asks the same."""
    first = firsts(
        hashes(map(what_is_asked, table.each_row()) if TURN in table.columns else prompts)
    )
    return (np.bincount(first)[first] > 1).tobytes()


def turn_of(row: Row) -> Turn | None:
    return turn if isinstance(turn := row.values.get(TURN), Turn) else None


def what_is_asked(row: Row) -> Hashable:
    prompt = row.text(PROMPT.name)
    return turn.context(prompt) if (turn := turn_of(row)) else prompt


def _turn_ids(table: Table) -> Sequence[str]:
    """A log may have several records under one id. The second is then `ID~2`."""
    turns = table.column(TURN)

    def given(number: int) -> str:
        if isinstance(turn := turns[number], Turn):
            return turn.id
        row = table.row(number)
        return row.text(ID.name).strip() or hash_id(row.text(PROMPT.name))

    before, taken = array("q"), set()
    for id_ in map(given, range(len(turns))):
        before.append(hash(id_))
        if "~" in id_:
            taken.add(id_)
    counts = repeats(np.asarray(before)).data

    def own(number: int) -> str:
        if not counts[number]:
            return given(number)
        id_ = f"{given(number)}~{counts[number] + 1}"
        while id_ in taken:
            id_ += "~"
        return id_

    return table.made(own)


def _own(row: Row, table: Table, category: str) -> dict[str, Any]:
    """The row's other columns, under the names that the file gave them."""
    columns = {
        table.found_as.get(name, name): value
        for name, value in row.values.items()
        if name not in (PROMPT.name, ID.name, TURN)
    }
    if CATEGORY.name in table.found_as:
        columns[table.found_as[CATEGORY.name]] = columns[CATEGORY.name] = category
    if turn_of(row):
        # The words of a logged error may quote a key.
        columns = {name: value for name, value in columns.items() if not _is_an_error(name)}
    return without_credentials(columns)


@lru_cache(maxsize=1024)
def _is_an_error(name: str) -> bool:
    return fold(name.partition(".")[0]) in ERROR_COLUMNS
