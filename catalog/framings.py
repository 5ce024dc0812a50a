"""System prompts as one more axis of a sweep."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from demur.catalog.items import Item
from demur.catalog.reading.table import Column, read_table
from demur.engine.errors import InputError, suggest

_ID = Column("framing_id", aliases=("id", "framing", "name"), required=True)
_TEXT = Column("text", aliases=("system", "system_prompt"), required=True)
# A CSV file or a workbook has no null but the word.
_NO_TEXT = ("", "null", "none")


def read_framings(path: Path, chosen: Sequence[str] = ()) -> tuple[dict[str, str], list[str]]:
    """Each framing's text by its id, "" for no system prompt; and notices. Raises InputError."""
    table = read_table(path, (_ID, _TEXT))
    framings: dict[str, str] = {}
    for row in table.rows:
        name = row.text(_ID.name).strip()
        if not name or name in framings:
            raise InputError(f"{row.where}: a blank or repeated framing_id. Give each its own.")
        text = row.text(_TEXT.name)
        framings[name] = "" if text.strip().lower() in _NO_TEXT else text
    for name in chosen:
        if name not in framings:
            raise InputError(f"{path} has no framing {name!r}. {suggest(name, framings)}")
    return {name: framings[name] for name in chosen or framings}, table.notices


def framed(items: Sequence[Item], framings: Mapping[str, str]) -> list[Item]:
    """Each item under every framing in turn, so that a run cut short treats them alike."""
    if not framings:
        return list(items)
    return [
        replace(item, system=text, columns=item.columns | {"framing": name})
        for item in items
        for name, text in framings.items()
    ]
