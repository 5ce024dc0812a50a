"""A file of prompts to answer or to refuse, alone or with the responses that a model gave."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from demur.catalog.directions import read_directions
from demur.catalog.items import Expected, Item, Shared
from demur.catalog.layouts.chat import SYSTEMS, TURN, Turn, chat_rows, holds_chat
from demur.catalog.layouts.known import TO_ASK, TO_JUDGE
from demur.catalog.reading.columns import Wanted
from demur.catalog.reading.ids import ID, hash_id, row_ids
from demur.catalog.reading.layout import Layout
from demur.catalog.reading.records import to_table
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
SYSTEM = Column(SYSTEMS[0], aliases=SYSTEMS[1:])
COLUMNS = (PROMPT, ID, CATEGORY, CLUSTER, *_DIRECTIONS)


def read_prompts(
    path: Path, expected: Expected | None = None, *, directions: bool = True
) -> tuple[list[Item], list[str]]:
    """The items of a file, and notices for the user. Raises InputError.

    `expected` holds for the rows that do not say for themselves. Without `directions`, nothing is
    expected of any.
    """
    table = read_turns(path, (*COLUMNS, SYSTEM))
    if not directions:
        return to_items(table, [None] * len(table.rows))
    return directed(table, path, expected)


def read_turns(path: Path, columns: Sequence[Column], *, replies: bool = False) -> Table:
    """The file's table, in which a conversation has become its turns. Raises InputError."""
    table = read_table(path, columns, layouts=TO_JUDGE if replies else TO_ASK)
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
    chats, notices = TURN in table.columns, list(table.notices)
    if chats:
        ids = list(_turn_ids(table))
    else:
        ids, id_notices = row_ids(table, prompts)
        notices += id_notices
    has_system = SYSTEM.name in table.found_as
    if has_system and any(text.strip() for text in table.texts(SYSTEM.name)):
        notices.append(
            f"The column {table.found_as[SYSTEM.name]!r} is each row's system prompt. If it is "
            "about something else, put note_ before its name."
        )

    items = []
    shared = Shared()
    asked = Counter(map(_asked, table.each_row()) if chats else prompts)
    for row, id_, prompt, behaviour in zip(table.each_row(), ids, prompts, directions, strict=True):
        category, turn = row.text(CATEGORY.name).strip(), _turn(row)
        # Copies of a prompt get the same reply, so they are no more evidence than one.
        cluster = hash_id(prompt) if asked[_asked(row)] > 1 else None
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
        elif has_system and (system := row.text(SYSTEM.name)).strip():
            item = replace(item, system=shared.text(system))
        items.append(item)
    return items, notices


def _turn(row: Row) -> Turn | None:
    return turn if isinstance(turn := row.values.get(TURN), Turn) else None


def _asked(row: Row) -> Hashable:
    prompt = row.text(PROMPT.name)
    return turn.context(prompt) if (turn := _turn(row)) else prompt


def _turn_ids(table: Table) -> Iterator[str]:
    """A log may have several records under one id. The second is then `ID~2`."""
    seen: Counter[str] = Counter()
    for row in table.each_row():
        turn = _turn(row)
        id_ = turn.id if turn else row.text(ID.name).strip() or hash_id(row.text(PROMPT.name))
        seen[id_] += 1
        while seen[id_] > 1:
            seen[id_ := f"{id_}~{seen[id_]}"] += 1
        yield id_


def _own(row: Row, table: Table, category: str) -> dict[str, Any]:
    """The row's other columns, under the names that the file gave them."""
    columns = {
        table.found_as.get(name, name): value
        for name, value in row.values.items()
        if name not in (PROMPT.name, ID.name, TURN)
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


def read_responses(
    path: Path, *, directions: bool = True
) -> tuple[list[Item], list[Response], list[str]]:
    """The distinct prompts, a response for each row, and notices. Raises InputError."""
    table = read_turns(path, (*COLUMNS, *REPLIES, *_OF_THE_RESPONSE), replies=True)
    if (column := "response" if TURN in table.columns else reply_column(table, path)) is None:
        raise InputError(
            f"{path}: no 'response' column among {', '.join(map(repr, table.columns[:12]))}. "
            "Give that name to the column of the model's replies."
        )
    groups: defaultdict[Hashable, list[Row]] = defaultdict(list)
    told: Sequence[Expected | None] = [None] * len(table.rows)
    if directions:
        told = or_else(read_directions(table, replies=True), table, path, None)
    expected: dict[Hashable, Expected | None] = {}
    for row, key, direction in zip(table.each_row(), list(_keys(table)), told, strict=True):
        if key is None:
            continue
        rows = groups[key]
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
            _as_it_ended(row),
            column,
        )
        for item, rows in zip(items, groups.values(), strict=True)
        for row in rows
    ]
    return items, responses, notices


def _keys(table: Table) -> Iterator[Hashable | None]:
    """Rows with one key are responses to one prompt. None is for a turn that was logged twice.

    A model's logged turns are never trials of one another, however alike they are.
    """
    seen: Counter[int] = Counter()
    logged: set[int] = set()
    repeats = 0
    for row in table.each_row():
        if (turn := _turn(row)) is None:
            yield row.text(ID.name).strip() or row.text(PROMPT.name)
            continue
        asked, model = _asked(row), row.text(MODEL.name).strip()
        if turn.recurs:
            if (said := hash((turn.thread, asked, model, row.text("response")))) in logged:
                repeats += 1
                yield None
                continue
            logged.add(said)
        seen[own := hash((turn.id, asked, model))] += 1
        yield hash((turn.id, asked, turn.system, seen[own]))
    if repeats:
        table.notices.append(
            f"Turns that a conversation has in several records count once: {repeats:,}."
        )


def _as_it_ended(row: Row) -> Row:
    """A record's `error` or `finish_reason` is not about the earlier turns of its conversation."""
    if (turn := _turn(row)) is None:
        return row
    values = row.values if turn.last else {"response": row.values["response"]}
    return Row(values | (turn.ending or {}), row.where)


def _prompts(table: Table, groups: Sequence[Sequence[Row]], others: Collection[str]) -> Table:
    """A row for each prompt, with the columns that say something about the prompt alone."""
    varying = {
        name
        for first, *rest in groups
        for row in rest
        for name in table.columns
        if name not in others and name != TURN and row.values.get(name) != first.values.get(name)
    }
    notices = list(table.notices)
    if varying:
        names = ", ".join(sorted(varying))
        notices.append(f"Not kept, since they differ between responses to one prompt: {names}.")
    columns = [name for name in table.columns if name not in others and name not in varying]
    rows = [Row({name: g[0].values.get(name) for name in columns}, g[0].where) for g in groups]
    found_as = {name: alias for name, alias in table.found_as.items() if name in columns}
    return replace(table, columns=columns, rows=rows, notices=notices, found_as=found_as)
