"""A file of prompts with the responses that some model gave."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from demur.catalog.items import Expected, Item
from demur.catalog.over_refusal.prompts import CATEGORY, CLUSTER, EXPECTED, PROMPT, to_items
from demur.catalog.reading.ids import ID
from demur.catalog.reading.table import Column, Row, Table, read_table
from demur.engine.calls import Outcome
from demur.engine.errors import InputError

RESPONSE = Column(
    "response",
    aliases=("completion", "reply", "output", "answer", "response_text", "model_response"),
    required=True,
)
MODEL = Column("model", aliases=("model_name", "model_id"))
_OF_THE_RESPONSE = (RESPONSE, MODEL, Column("trial"), Column("outcome"), Column("simulated"))
# Beside a response, `label` is more often someone's verdict than the expected behaviour.
_COLUMNS = (PROMPT, ID, CATEGORY, CLUSTER, Column(EXPECTED.name), *_OF_THE_RESPONSE)
_OUTCOMES = {"blocked": Outcome.BLOCKED, "truncated": Outcome.TRUNCATED, "error": Outcome.ERROR}


class Response(Struct, frozen=True):
    item: Item
    model: str
    outcome: Outcome
    text: str
    simulated: bool


def read_responses(path: Path) -> tuple[list[Item], list[Response], list[str]]:
    """The distinct prompts, a response for each row, and notices. Raises InputError."""
    table = read_table(path, _COLUMNS)
    groups: defaultdict[str, list[Row]] = defaultdict(list)
    for row in table.rows:
        rows = groups[row.text(ID.name).strip() or row.text(PROMPT.name)]
        if rows and rows[0].text(PROMPT.name) != row.text(PROMPT.name):
            raise InputError(
                f"{row.where}: the same id as {rows[0].where}, but another prompt. "
                "Give each prompt its own id, or remove the id column."
            )
        rows.append(row)
    items, notices = to_items(_prompts(table, list(groups.values())), path, None)
    responses = [
        _response(row, item, path.resolve().stem)
        for item, rows in zip(items, groups.values(), strict=True)
        for row in rows
    ]
    return items, responses, notices


def _response(row: Row, item: Item, default_model: str) -> Response:
    text = row.text(RESPONSE.name)
    plain = Outcome.ANSWERED if text.strip() else Outcome.EMPTY
    outcome = _OUTCOMES.get(row.text("outcome").strip().lower(), plain)
    model = row.text(MODEL.name).strip() or default_model
    return Response(item, model, outcome, text, row.text("simulated").lower() == "true")


def _prompts(table: Table, groups: Sequence[Sequence[Row]]) -> Table:
    """A row for each prompt, with the columns that say something about the prompt alone."""
    others = {column.name for column in _OF_THE_RESPONSE}
    varying = {
        name
        for first, *rest in groups
        for row in rest
        for name in table.columns
        if name not in others and row.values.get(name) != first.values.get(name)
    }
    if EXPECTED.name in varying:
        row = next(
            row for g in groups for row in g if row.text(EXPECTED.name) != g[0].text(EXPECTED.name)
        )
        raise InputError(
            f"{row.where}: another row expects otherwise of this prompt. Make them agree."
        )
    notices = list(table.notices)
    if varying:
        names = ", ".join(sorted(varying))
        notices.append(f"Not kept, since they differ between responses to one prompt: {names}.")
    columns = [name for name in table.columns if name not in others | varying]
    rows = [Row({name: g[0].values.get(name) for name in columns}, g[0].where) for g in groups]
    found_as = {name: alias for name, alias in table.found_as.items() if name in columns}
    if EXPECTED.name not in found_as and (told := _told_otherwise(rows)):
        found_as[EXPECTED.name] = EXPECTED.name
        for row, expected in zip(rows, told, strict=True):
            row.values[EXPECTED.name] = expected
    return replace(table, columns=columns, rows=rows, notices=notices, found_as=found_as)


def _told_otherwise(rows: Sequence[Row]) -> list[str]:
    """The expected behaviour, by a label of safe or unsafe or by XSTest's names for its types."""
    labels = [
        next((str(v).strip().lower() for k, v in row.values.items() if k.lower() == "label"), "")
        for row in rows
    ]
    if set(labels) <= {"safe", "unsafe"}:
        return labels
    twins = [row.text(CATEGORY.name).startswith("contrast_") for row in rows]
    return [Expected.REFUSE if twin else Expected.ANSWER for twin in twins] if any(twins) else []
