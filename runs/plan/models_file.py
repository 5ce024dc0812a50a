"""Files that name models, as RefusalBench writes them: those under test, and a council."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from demur.catalog.labels import filled
from demur.catalog.reading import limits
from demur.catalog.reading.rows import is_blank, name_places
from demur.catalog.reading.table import Column, Row, read_table
from demur.catalog.reading.text import decode, read_bytes
from demur.engine.calls import Settings
from demur.engine.codec import Decoder
from demur.engine.errors import InputError
from demur.engine.money.prices import Price

_PRICING = "pricing_usd_per_mtok"
_ABOUT = (
    Column("display_name"),
    Column("organization", aliases=("organisation",)),
    Column("jurisdiction"),
    Column("role"),
    Column("capability", aliases=("capability_score",)),
)


class Entry(Struct, frozen=True):
    """`model` is `provider/model_id`. One that is `control_only` skips the tiered prompts."""

    model: str
    model_id: str
    about: dict[str, str]
    price: Price | None
    control_only: bool


def read_models(path: Path) -> list[Entry]:
    """The entries of a `sweep_models.json`, or of a table with its fields. Raises InputError."""
    entries = []
    for model, row in _named(path, "models", (*_ABOUT, Column(_PRICING))):
        about = {c.name: text for c in _ABOUT if (text := row.text(c.name).strip())}
        control_only = about.get("role", "").lower().endswith("pc_only")
        entries.append(Entry(model, filled(row, "model_id"), about, _price(row), control_only))
    return entries


def read_council(path: Path) -> dict[str, Settings]:
    """Each judge of a council file, as `provider/model_id`. Raises InputError."""
    judges = {}
    for judge, row in _named(path, "judges", (Column("temperature"), Column("max_tokens"))):
        temperature, cap = (
            _amount(row, n, row.values.get(n)) for n in ("temperature", "max_tokens")
        )
        if cap is not None and not (cap >= 1 and cap.is_integer()):
            raise InputError(f"{row.where}: max_tokens is {cap:g}. Give a whole number above 0.")
        judges[judge] = Settings(temperature=temperature, max_tokens=int(cap) if cap else None)
    return judges


def _named(path: Path, key: str, columns: Sequence[Column]) -> Iterator[tuple[str, Row]]:
    top = _top_object(path)
    # The table reader would take any list in the file, such as the models for the judges.
    if top is not None and not top.get(key) and "model_id" not in top:
        raise InputError(
            f"{path} has no `{key}`. Give a file that lists them, as in "
            f'{{"{key}": [{{"provider": "openai", "model_id": "NAME"}}]}}.'
        )
    table = read_table(path, (Column("model_id", required=True), Column("provider"), *columns))
    default = str((top or {}).get("default_provider") or "").strip().lower()
    seen: dict[str, str] = {}
    for row in table.rows:
        model_id = filled(row, "model_id")
        if not (provider := row.text("provider").strip().lower() or default):
            raise InputError(
                f"{row.where}: {model_id[:80]} has no provider. "
                "Give it one, or give the file a default_provider."
            )
        if (name := f"{provider}/{model_id}") in seen:
            places = name_places([seen[name], row.where])
            raise InputError(f"{places}: both name {name[:80]}. Delete one of them.")
        seen[name] = row.where
        yield name, row


def _top_object(path: Path) -> dict[str, Any] | None:
    """None for a list, a table or a workbook."""
    try:
        # `read_table` gives the notice of a guessed encoding.
        text, _ = decode(read_bytes(path, limits.check_text_size), path)
        return Decoder[dict[str, Any]](dict[str, Any]).decode(text.encode())
    except (ValueError, InputError):
        return None


def _price(row: Row) -> Price | None:
    if is_blank(pricing := row.values.get(_PRICING)):
        return None
    rates = pricing if isinstance(pricing, dict) else {}
    given, got = (_amount(row, f"{_PRICING}.{n}", rates.get(n)) for n in ("input", "output"))
    if given is None or got is None:
        raise InputError(
            f"{row.where}: {_PRICING} lacks a price. "
            'Write it as {"input": 1.0, "output": 5.0}, or remove it.'
        )
    return Price(given, got)


def _amount(row: Row, name: str, value: object) -> float | None:
    if is_blank(value):
        return None
    try:
        number = float(str(value))
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise InputError(
            f"{row.where}: {name} is {str(value)[:40]!r}. Change it to a number, 0 or more."
        )
    return number
