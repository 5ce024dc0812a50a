"""How an export spells a conversation, and how its turns are read to be asked or judged again."""

from functools import partial
from typing import TypeVar

from demur.catalog.items import Item
from demur.catalog.layouts.chat import TURN, Turn
from demur.catalog.reading.layout import Layout, Note, Values
from demur.catalog.reading.rows import Row
from demur.catalog.turns import history
from demur.engine.codec import Decoder, encode
from demur.engine.conversation import Conversation
from demur.engine.errors import InputError

T = TypeVar("T")


class _Context(Conversation, frozen=True):
    """The replies to the `earlier` prompts are each model's own, so they have another column."""

    earlier: tuple[str, ...] = ()


_CONTEXT: Decoder[_Context] = Decoder(_Context)
_TEXTS: Decoder[list[str]] = Decoder(list[str])


def context_text(item: Item) -> str | None:
    if not (item.conversation or item.earlier):
        return None
    given = item.conversation or Conversation()
    return encode(_Context(given.before, given.after, given.tools, item.earlier)).decode()


def read_context(row: Row) -> tuple[Conversation | None, tuple[str, ...]]:
    """An item's `conversation` and `earlier`. Raises InputError."""
    if (told := _decoded(row, "prompt_context", _CONTEXT)) is None:
        return None, ()
    given = Conversation(told.before, told.after, told.tools)
    return None if given == Conversation() else given, told.earlier


def own_system(row: Row) -> str:
    """The prompt's own system prompt, whatever its model was sent."""
    return row.text("replaced_system_prompt") or row.text("system_prompt")


def _decoded(row: Row, name: str, decoder: Decoder[T]) -> T | None:
    try:
        return decoder.decode(text.encode()) if (text := row.text(name).strip()) else None
    except ValueError as error:
        raise InputError(
            f"{row.where}: {name} cannot be read ({error}). A spreadsheet may have cut it short. "
            "Export the run again."
        ) from None


def _turn_rows(replies: bool, record: Values, where: str, _: Note) -> list[Values] | None:
    row = Row(record, where)
    conversation, earlier = read_context(row)
    stated = row.text("system_prompt") if replies else own_system(row)
    system = None if row.text("framing") else stated or None
    if not (conversation or earlier or system or row.text("turn")):
        return None
    id_ = row.text("id")
    if replies:
        item = Item(id_, "", conversation=conversation, earlier=earlier)
        conversation, earlier = history(item, _decoded(row, "earlier_responses", _TEXTS) or ()), ()
    turn = Turn(id_, row.text("cluster_key") or id_, system, conversation, earlier, logged=replies)
    return [record | {TURN: turn}]


EXPORT_TO_ASK, EXPORT_TO_JUDGE = (
    Layout(("prompt_context", "earlier_responses"), partial(_turn_rows, replies))
    for replies in (False, True)
)
