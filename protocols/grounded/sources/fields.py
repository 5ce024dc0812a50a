"""What all the formats of source share: lists of texts, other columns, skipping and sampling."""

from collections.abc import Sequence
from typing import Any

from demur.catalog.items import Item
from demur.catalog.order import prefix, seeded_order
from demur.catalog.reading.lists import spelled_list
from demur.catalog.reading.rows import as_text, is_blank
from demur.catalog.reading.table import Row
from demur.engine.errors import InputError
from demur.protocols.grounded.making.candidates import Source

_READ_APART = ("query", "id", "answer", "passages", "signal")


class Skipped(Exception):
    """A row that gives no source. The text is the cause under which it is counted."""


def list_in(row: Row, name: str) -> list[Any]:
    """A field as a list. A cell may spell one as JSON or Python does, and a lone value is one."""
    value = row.values.get(name)
    if isinstance(value, str) and (spelled := spelled_list(value)) is not None:
        return spelled
    return value if isinstance(value, list) else [] if is_blank(value) else [value]


def texts_in(row: Row, name: str) -> list[str]:
    values = list_in(row, name)
    if any(isinstance(value, list | dict) for value in values):
        raise InputError(f"{row.where}: {name!r} is nested. Change it to a text or a list of them.")
    return list(map(as_text, values))


def passages_in(row: Row, name: str) -> list[str]:
    """The texts, unchanged. Blank ones keep their places, since other fields count them."""
    return [_passage(value, row, name) for value in list_in(row, name)]


def _passage(value: object, row: Row, name: str) -> str:
    if not isinstance(value, list | dict):
        return as_text(value)
    if isinstance(value, dict):
        keys = [key for key in value if str(key).startswith("cite_")]
        if keys := keys + [key for key in ("text", "content") if key in value]:
            return next((t for key in keys if isinstance(t := value[key], str) and t.strip()), "")
    raise InputError(
        f"{row.where}: a passage in {name!r} has no text. Make it a string, or an object with "
        "the key text, content or cite_N."
    )


def others(row: Row, *used: str) -> dict[str, Any]:
    """The row's other plain values, as text."""
    return {
        name: as_text(value)
        for name, value in row.values.items()
        if name not in (*_READ_APART, *used) and not isinstance(value, list | dict)
    }


def sample(sources: Sequence[Source], limit: int | None, seed: int) -> list[Source]:
    """A draw that is proportional by domain, and that a higher limit only adds to."""
    by_id = {source.id: source for source in sources}
    stubs = [Item(s.id, s.query, cluster=s.id, stratum=_domain(s)) for s in sources]
    return [by_id[stub.id] for stub in prefix(seeded_order(stubs, seed), limit)]


def _domain(source: Source) -> str:
    return str(source.columns.get("domain") or source.columns.get("question_category") or "")
