"""The columns of a row, as a rubric, a scorer or `--match` names them."""

from collections.abc import Iterator, Sequence
from typing import Any

from demur.catalog.items import Item
from demur.catalog.prompts import PROMPT
from demur.catalog.reading.columns import fold
from demur.catalog.reading.rows import as_text, is_blank
from demur.engine.codec import encode
from demur.engine.errors import InputError, suggest

_OF_THE_PROMPT = {fold(name) for name in (PROMPT.name, *PROMPT.aliases)}
_IDS_SHOWN = 3


def value_in(item: Item, column: str) -> Any:
    """In whatever case. None if the row lacks it."""
    if column in item.columns:
        return item.columns[column]
    folded = fold(column)
    for name, value in item.columns.items():
        if fold(name) == folded:
            return value
    # The reader has taken these out of the columns, under whatever name they had.
    if folded in _OF_THE_PROMPT:
        return item.prompt
    return {"id": item.id, "system": item.system}.get(folded)


def text_of(value: object) -> str:
    if isinstance(value, list | dict):
        return encode(value).decode(errors="replace")
    return as_text(value)


def check_column(items: Sequence[Item], column: str, who: str, *, whole: bool) -> Iterator[str]:
    """Raises InputError if no row fills it, or any does not and it must be `whole`."""
    blank = [item.id for item in items if is_blank(v := value_in(item, column)) or v == []]
    if not blank:
        return
    if len(blank) == len(items):
        known = dict.fromkeys(name for item in items for name in item.columns)
        known.pop(column, None)
        raise InputError(
            f"{who} the column {column!r}, which no row has filled. "
            + suggest(column, ["prompt", *known])
        )
    ids = ", ".join(id_[:40] for id_ in blank[:_IDS_SHOWN]) + ", ..." * (len(blank) > _IDS_SHOWN)
    told = f"{who} the column {column!r}, which is blank in {len(blank):,} of {len(items):,} rows"
    if whole:
        raise InputError(f"{told} (ids: {ids}). Fill it in, or delete those rows.")
    yield f"Warning: {told[0].lower()}{told[1:]} (ids: {ids}). They are scored all the same."


def check_turns(items: Sequence[Item], column: str) -> None:
    """Raises InputError where each conversation has one right answer for all of its turns."""
    answers: dict[str, int] = {}
    shared = False
    for item in items:
        thread, _, turn = item.id.rpartition("/")
        if thread and turn == as_text(item.columns.get("turn")):
            answer, known = hash(text_of(value_in(item, column))), thread in answers
            if answers.setdefault(thread, answer) != answer:
                return
            shared |= known
    if shared:
        raise InputError(
            f"--match would hold every turn of a conversation to the same {column!r}. For a log, "
            "give `demur judge` its file, and only last replies are matched. For `turns`, list an "
            "answer for each turn under `reference`."
        )
