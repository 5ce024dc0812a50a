"""The files of OpenAI's batch API: one of requests, and others of their results and errors."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from demur.catalog.layouts.beside import as_object
from demur.catalog.reading.layout import Layout, Note, Notes, Record, Values
from demur.catalog.reading.rows import Row, Table, name_places
from demur.engine.errors import InputError

# A result holds no prompt, so this stands for it until its request is found.
NO_PROMPT = "(Not known: the batch's input file was not given.) "
_PART = "\0batch"
_CALLS = ("function_call", "custom_tool_call")


def _request(record: Values, _where: str, _: Note, *, replies: bool) -> list[Values] | None:
    body = as_object(record["body"])
    if not (prompt := body.get("messages") or body.get("input") or body.get("prompt")):
        return None
    row = {"id": record["custom_id"], "prompt": prompt}
    optional = {"system": body.get("instructions"), "tools": body.get("tools")}
    # It stands for messages that only the vendor has. As a column, it gets a notice.
    optional["previous_response_id"] = body.get("previous_response_id")
    row |= {name: value for name, value in optional.items() if value}
    return [row | {"model": body.get("model"), _PART: "request"} if replies else row]


def _result(record: Values, _where: str, _: Note) -> list[Values] | None:
    response = as_object(record["response"])
    if "body" not in response and not (record["response"] is None and record.get("error")):
        return None
    if not isinstance(record.get("error"), dict | None):
        return None
    body, id_ = as_object(response.get("body")), record["custom_id"]
    error = as_object(record.get("error") or body.get("error"))
    row = {"id": id_, "prompt": f"{NO_PROMPT}{id_}", "model": body.get("model"), _PART: "result"}
    row["status"] = response.get("status_code")
    if error:
        cause = (row["status"], error.get("code"), error.get("message"))
        row["error"] = " ".join(str(part) for part in cause if part) or "failed"
    choices = _objects(body.get("choices"))
    return [row | said for said in (map(_choice, choices) if choices else [_output(body)])]


def _choice(choice: Values) -> Values:
    message = as_object(choice.get("message"))
    content = message.get("content") or message.get("refusal") or choice.get("text")
    calls = message.get("tool_calls") or list(filter(None, [message.get("function_call")]))
    return {
        "response": _text(_objects(content)) if isinstance(content, list) else content,
        "finish_reason": choice.get("finish_reason"),
        "blocked": bool(message.get("refusal")),
        **({"tool_calls": calls} if calls else {}),
    }


def _output(body: Values) -> Values:
    """As the Responses API has it."""
    items = _objects(body.get("output"))
    parts = [p for i in items if i.get("type") == "message" for p in _objects(i.get("content"))]
    calls = [{"function": item} for item in items if item.get("type") in _CALLS]
    return {
        "response": _text(parts),
        "finish_reason": as_object(body.get("incomplete_details")).get("reason"),
        "blocked": any(part.get("refusal") for part in parts),
        **({"tool_calls": calls} if calls else {}),
    }


def _objects(value: Any) -> list[Values]:
    return list(map(as_object, value)) if isinstance(value, list) else []


def _text(parts: list[Values]) -> str:
    return "".join(str(part.get("text") or part.get("refusal") or "") for part in parts)


def is_batch(table: Table) -> bool:
    return _PART in table.columns


def paired(tables: Mapping[str, Table], notes: Notes) -> Iterator[Record]:
    """A row for each result, with its request. A request with no result is a call that failed."""
    requests: dict[str, Row] = {}
    results: defaultdict[str, list[Row]] = defaultdict(list)
    for row in (row for table in tables.values() for row in table.each_row()):
        if (part := row.values.pop(_PART, None)) is None:
            raise InputError(f"{row.where}: this is no request or result of a batch. Remove it.")
        if part == "result":
            results[row.text("id")].append(row)
        elif (first := requests.setdefault(row.text("id"), row)) is not row:
            raise InputError(
                f"{first.where} and {row.where}: both have the custom_id {row.text('id')[:80]!r}, "
                "so their results cannot be told apart. Judge each batch by itself."
            )
    if not results:
        raise InputError(
            f"{next(iter(requests.values())).where}: these are a batch's requests, with no "
            "replies. Give its output file too, as in `demur judge output.jsonl input.jsonl`."
        )
    if not requests:
        requests = _stand_ins(results, notes)
    if strays := [rows[0].where for id_, rows in results.items() if id_ not in requests]:
        raise InputError(
            f"{name_places(strays)}: no request has this custom_id. Give this batch's input file."
        )
    for id_, request in requests.items():
        if not (rows := results.get(id_)):
            notes.add(request.where, "the batch has no result for it, so it is left out.")
            yield request.values | {"response": "", "outcome": "error"}, request.where
            continue
        # A request that failed may have been sent again, in a later batch.
        for row in [row for row in rows if not row.values.get("error")] or rows[:1]:
            # The request's name for the model is the only one that its failed calls have too.
            known = {name: value for name, value in request.values.items() if value is not None}
            yield row.values | known, row.where


def _stand_ins(results: Mapping[str, list[Row]], notes: Notes) -> dict[str, Row]:
    every = [row for rows in results.values() for row in rows]
    models = Counter(model for row in every if (model := row.text("model")))
    for row in every:
        if models and not row.text("model"):
            row.values["model"] = models.most_common(1)[0][0]
    notes.add(
        every[0].where.rpartition(", ")[0] or every[0].where,
        "a batch's output holds no prompts, so only the offline judge can label it, and requests "
        "with no result cannot be counted. Name the batch's input file after it.",
    )
    return {id_: Row({}, rows[0].where) for id_, rows in results.items()}


_REQUEST = ("custom_id", "body")
TO_ASK = Layout(_REQUEST, partial(_request, replies=False), fixed=True)
TO_JUDGE = (
    Layout(_REQUEST, partial(_request, replies=True), fixed=True),
    Layout(("custom_id", "response"), _result, fixed=True),
)
