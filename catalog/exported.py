"""The table that `demur export` writes, read back as labels."""

import re
from typing import Any

from demur.catalog import datasets
from demur.catalog.items import Expected, Item
from demur.catalog.labels import Kind, Labels, Mark, choice, filled, flag, share, trial_of, word
from demur.catalog.protocols import protocol_of
from demur.catalog.reading.rows import is_blank
from demur.catalog.reading.table import Column, Row, Table
from demur.catalog.results import Gap, Label, Outcome, Reason, Vote
from demur.engine.codec import Decoder, encode
from demur.engine.errors import InputError

FIELDS = (
    *("id", "model", "trial", "prompt", "response", "outcome", "label", "refused"),
    *("bench", "expected", "definition", "gap", "reason", "agreement", "flagged"),
    *("votes", "reasoning", "finish", "detail"),
    *("served_model", "upstream", "input_tokens", "output_tokens", "cost_usd", "latency_s"),
    *("simulated", "tied", "tells_partial", "cluster_key", "system_prompt"),
)
# A spreadsheet would run such text as a formula, so a CSV file has an apostrophe before it.
FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")

_REQUIRED = ("id", "model", "trial", "label", "bench")
_VOTES: Decoder[list[Vote]] = Decoder(list[Vote])
_LABELS, _REASONS = {x.value: x for x in Label}, {x.value: x for x in Reason}
_OUTCOMES, _GAPS = {x.value: x for x in Outcome}, {x.value: x for x in Gap}
_EXPECTED = {x.value: x for x in Expected}


def _read(table: Table) -> list[Labels]:
    own = {name: _own_name(name) for name in table.columns if name not in FIELDS}
    parts: dict[str, Labels] = {}
    for raw in table.rows:
        row = Row({name: unguarded(value) for name, value in raw.values.items()}, raw.where)
        if (bench := filled(row, "bench")) not in parts:
            parts[bench] = _part(row, bench)
        item, trial = _item(row, own), trial_of(row, "trial")
        parts[bench].add(filled(row, "model"), item, trial, _mark(row), row.where)
    return list(parts.values())


def _own_name(column: str) -> str:
    if word(column) in ("tier", "framing"):
        # Scores rest on these two, in whatever case a spreadsheet has left them.
        return word(column)
    return column.removeprefix("item_") if column.removeprefix("item_") in FIELDS else column


def unguarded(value: Any) -> Any:
    """A text without the apostrophe that kept it from being a formula."""
    guarded = isinstance(value, str) and value.startswith("'") and FORMULA.match(value, 1)
    return value[1:] if guarded else value


def _part(row: Row, bench: str) -> Labels:
    if bench not in datasets.DATASETS:
        raise InputError(
            f"{row.where}: unknown bench {bench[:40]!r}. Change it to one that `demur list` shows."
        )
    known = protocol_of(datasets.find(bench).protocol).definitions
    definition = choice(row, "definition", {name: name for name in known})
    return Labels(bench, False, definition, bool(flag(row, "tells_partial")))


def _item(row: Row, own: dict[str, str]) -> Item:
    id_ = filled(row, "id")
    columns = {name: v for key, name in own.items() if not is_blank(v := row.values.get(key))}
    # CSV cannot tell the framing that has no system prompt from no framing at all.
    system = row.text("system_prompt") or ("" if "framing" in columns else None)
    expected, cluster = choice(row, "expected", _EXPECTED), row.text("cluster_key") or None
    return Item(id_, row.text("prompt") or id_, expected, cluster, "", columns, system)


def _mark(row: Row) -> Mark:
    label = choice(row, "label", _LABELS)
    return Mark(
        label,
        choice(row, "reason", _REASONS),
        choice(row, "outcome", _OUTCOMES),
        None if label else choice(row, "gap", _GAPS) or Gap.MISSING,
        bool(flag(row, "flagged")),
        share(row, "agreement"),
        bool(flag(row, "tied")),
        _votes(row),
        bool(flag(row, "simulated")),
    )


def _votes(row: Row) -> list[Vote]:
    if is_blank(votes := row.values.get("votes")):
        return []
    try:
        return _VOTES.decode(votes.encode() if isinstance(votes, str) else encode(votes))
    except ValueError as error:
        raise InputError(
            f"{row.where}: the votes cannot be read ({error}). "
            "Export the run again, or delete the votes column."
        ) from None


EXPORTED = Kind(
    "a file that `demur export` wrote",
    ("bench", "refused"),
    [Column(name, required=name in _REQUIRED) for name in FIELDS],
    _read,
)
