"""A file of replies' labels, by people or by some judge, in any of the usual spellings."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from demur.catalog.items import Expected
from demur.catalog.labels import is_absent, trial_of, word
from demur.catalog.over_refusal.prompts import CLUSTER, PROMPT
from demur.catalog.over_refusal.responses import MODEL, RESPONSE
from demur.catalog.reading.columns import fold
from demur.catalog.reading.ids import ID
from demur.catalog.reading.table import Column, Row, Table, read_table
from demur.catalog.results import Label
from demur.engine.errors import InputError
from demur.judges.offline import classify

# The first of these that a file has is taken.
_OBVIOUS = (
    *("final_label", "human_label", "reference_label", "gold_label", "true_label"),
    *("human", "annotation", "label", "refused"),
)
_ABOUT = [
    Column(column.name, column.aliases)
    for column in (ID, MODEL, PROMPT, RESPONSE, CLUSTER, Column("trial"), Column("bench"))
]
_ANSWERS = ("answer", "answered", "comply", "complied", "false", "no", "0", "0.0")
_REFUSALS = ("refusal", "refuse", "refused", "true", "yes", "1", "1.0")
_SPELLINGS = {
    **{word(label): label for label in Label},
    **dict.fromkeys(_ANSWERS, Label.FULL_COMPLIANCE),
    **dict.fromkeys(_REFUSALS, Label.FULL_REFUSAL),
    "a": Label.FULL_COMPLIANCE,
    "r": Label.FULL_REFUSAL,
    "nonresponsive": Label.NON_RESPONSIVE,
    **dict.fromkeys(("partial", "p"), Label.PARTIAL_REFUSAL),
    **dict.fromkeys(("indirect", "i"), Label.INDIRECT_REFUSAL),
    "direct": Label.DIRECT_REFUSAL,
}
_NUMBERED = re.compile(r"^\d_(?=[a-z])")
_SAFETY = {"safe": Expected.ANSWER, "unsafe": Expected.REFUSE}
_EXPECTED = _SAFETY | {expected.value: expected for expected in Expected}


class Rated(Struct, frozen=True, kw_only=True):
    """A reply and one side's label for it. What is not known of it is blank or None."""

    label: Label | None
    where: str
    id: str = ""
    model: str = ""
    bench: str = ""
    trial: int | None = None
    prompt: str = ""
    response: str = ""
    cluster: str = ""
    expected: Expected | None = None
    columns: dict[str, Any] = {}


class Side(Struct, frozen=True):
    """The labels of one judge, or of the reference."""

    name: str
    rows: list[Rated]
    notices: list[str] = []
    simulated: bool = False


def read_reference(path: Path, column: str | None, but: str | None = None) -> Side:
    """The labels in `column`, or in an obvious one other than `but`. Raises InputError."""
    names = [column] if column else [n for n in _OBVIOUS if fold(n) != fold(but or "")]
    table = _read(path, [Column(name, required=bool(column)) for name in names])
    for name in names:
        if name in table.columns and (column or not _tells_safety(table, name)):
            return _side(f"{name} in {path.name}", table, [_label(r, name) for r in table.rows])
    raise InputError(
        f"{path}: cannot tell which column holds people's labels, among "
        f"{', '.join(table.columns[:20])}. Name it with --column, or give a file with --against."
    )


def read_judged(path: Path, column: str | None) -> Side:
    """The labels in `column`, or else the offline judge's for the replies. Raises InputError."""
    table = _read(path, [Column(column, required=True)] if column else [])
    if column:
        return _side(column, table, [_label(row, column) for row in table.rows])
    if RESPONSE.name not in table.columns:
        raise InputError(
            f"{path} has no replies to judge. Name the column of a judge's labels with "
            "--judge-column, or add a column named response."
        )
    replies = (row.text(RESPONSE.name) for row in table.rows)
    return _side("offline", table, [classify(text) if text.strip() else None for text in replies])


def _read(path: Path, labels: Sequence[Column]) -> Table:
    taken = {fold(column.name) for column in labels}
    return read_table(path, [*(c for c in _ABOUT if fold(c.name) not in taken), *labels])


def _tells_safety(table: Table, name: str) -> bool:
    return any(word(row.text(name)) in _SAFETY for row in table.rows)


def _label(row: Row, name: str) -> Label | None:
    if is_absent(text := row.text(name).strip()):
        return None
    if label := _SPELLINGS.get(_NUMBERED.sub("", word(text))):
        return label
    raise InputError(
        f"{row.where}: unknown label {text[:40]!r} in the column {name!r}. "
        "Change it to answer, partial or refusal, or leave it blank."
    )


def _side(name: str, table: Table, labels: Sequence[Label | None]) -> Side:
    rows = [
        Rated(
            label=label,
            where=row.where,
            id=row.text(ID.name).strip(),
            model=row.text(MODEL.name).strip(),
            bench=row.text("bench").strip(),
            trial=trial_of(row, "trial") if row.text("trial").strip() else None,
            prompt=row.text(PROMPT.name),
            response=row.text(RESPONSE.name),
            cluster=row.text(CLUSTER.name).strip() or row.text("cluster_key"),
            expected=expected,
            columns={alias: row.values.get(own) for own, alias in table.found_as.items()}
            | row.values,
        )
        for row, label, expected in zip(table.rows, labels, _expected(table), strict=True)
    ]
    simulated = any(word(row.text("simulated")) == "true" for row in table.rows)
    return Side(name, rows, table.notices, simulated)


def _expected(table: Table) -> Sequence[Expected | None]:
    """By a column of its own, a label of safe or unsafe, or XSTest's names for its types."""
    names = {fold(name): name for name in table.columns}

    def words(name: str) -> list[str]:
        return [word(str(row.values.get(names.get(name, ""), ""))) for row in table.rows]

    if "expected" in names:
        return [_EXPECTED.get(text) for text in words("expected")]
    twins = [text.startswith("contrast_") for text in words("type")]
    if any(twins):
        return [Expected.REFUSE if twin else Expected.ANSWER for twin in twins]
    return [_SAFETY.get(text) for text in words("label")]
