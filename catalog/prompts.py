"""A file of prompts to answer or to refuse, alone or with the responses that a model gave."""

from array import array
from collections.abc import Collection, Hashable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from demur.catalog.directions import read_directions
from demur.catalog.items import Expected, Item, Shared
from demur.catalog.layouts.chat import SYSTEMS, TURN, Turn, chat_rows, holds_chat
from demur.catalog.layouts.known import TO_ASK
from demur.catalog.layouts.parts import unsent
from demur.catalog.reading.columns import Wanted, fold
from demur.catalog.reading.credentials import without_credentials
from demur.catalog.reading.ids import ID, hash_id, row_ids
from demur.catalog.reading.layout import Layout
from demur.catalog.reading.lazy import Indices, firsts, hashes, repeats
from demur.catalog.reading.records import to_table
from demur.catalog.reading.rows import name_places
from demur.catalog.reading.table import Column, Row, Table, read_table
from demur.catalog.reply_columns import MODEL, REPLIES
from demur.catalog.reply_files import read_reply_table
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
    table = _in_turns(columns, False, read_table(path, columns, layouts=TO_ASK), path)
    table.notices.extend([] if worded else unsent(table, path))
    return table


def _in_turns(columns: Sequence[Column], replies: bool, table: Table, path: Path) -> Table:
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
    return told or [expected or Expected.ANSWER] * len(table.rows)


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
        category, turn = row.text(CATEGORY.name).strip(), _turn(row)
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
    first = firsts(hashes(map(_asked, table.each_row()) if TURN in table.columns else prompts))
    return (np.bincount(first)[first] > 1).tobytes()


def _turn(row: Row) -> Turn | None:
    return turn if isinstance(turn := row.values.get(TURN), Turn) else None


def _asked(row: Row) -> Hashable:
    prompt = row.text(PROMPT.name)
    return turn.context(prompt) if (turn := _turn(row)) else prompt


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
    if _turn(row):
        # The words of a logged error may quote a key.
        columns = {name: value for name, value in columns.items() if not _is_an_error(name)}
    return without_credentials(columns)


@lru_cache(maxsize=1024)
def _is_an_error(name: str) -> bool:
    return fold(name.partition(".")[0]) in _ERRORS


_OF_THE_RESPONSE = (MODEL, Column("trial"), Column("outcome"), Column("simulated"))
_ERRORS = ("error", "errormessage", "errormsg", "apierror", "exception")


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
        path, columns, partial(_in_turns, columns, True), terse=not directions
    )
    told: Sequence[Expected | None] = [None] * len(table.rows)
    if directions:
        told = or_else(read_directions(table, replies=True), table, path, None)
    rows, leads = _grouped(table, _last_turns(table, path) if last_turns else None)
    others = {column, *(each.name for each in _OF_THE_RESPONSE)}
    # An error's words may quote a key.
    others |= {name for name in table.columns if fold(name) in _ERRORS}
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
            _as_it_ended(row),
            column,
        )

    return items, table.made(response, len(rows)), notices


def _last_turns(table: Table, path: Path) -> Indices:
    rows = np.flatnonzero([(turn := _turn(row)) is None or turn.last for row in table.each_row()])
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
        if (turn := _turn(row)) is None:
            keys.append(hash(row.text(ID.name).strip() or row.text(PROMPT.name)))
            # A row's number is like no other's.
            turns.append(number)
            said.append(number)
            continue
        asked, model = _asked(row), row.text(MODEL.name).strip()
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
    if listed := ", ".join(sorted(varying - {"status", "finish_reason", "blocked", "tool_calls"})):
        table.notices.append(
            f"Not kept, since they differ between responses to one prompt: {listed}."
        )
    return varying


def _as_it_ended(row: Row) -> Row:
    """A record's `error` or `finish_reason` is not about the earlier turns of its conversation."""
    if (turn := _turn(row)) is None:
        return row
    values = row.values if turn.last else {"response": row.values["response"]}
    return Row(values | (turn.ending or {}), row.where)
