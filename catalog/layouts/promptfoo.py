"""What `promptfoo eval --output` writes, as JSON or JSON Lines."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

from demur.catalog.layouts.beside import as_object, described
from demur.catalog.reading.ids import hash_id
from demur.catalog.reading.layout import PLACE, Layout, Note, Values
from demur.engine.errors import InputError

# Its `failureReason` where the call worked and an assertion failed. That has an `error` too.
_ASSERTION = 1


def _file(record: Values, where: str, _: Note, *, replies: bool) -> Iterator[Values] | None:
    results = as_object(record["results"]).get("results", record["results"])
    if not isinstance(results, list):
        return None
    return (
        _row(as_object(result), f"{where}, result {n}", replies) | {PLACE: f"result {n}"}
        for n, result in enumerate(results, 1)
    )


def _line(record: Values, where: str, _: Note, *, replies: bool) -> list[Values] | None:
    return [_row(record, where, replies)] if "raw" in as_object(record["prompt"]) else None


def _row(result: Values, where: str, replies: bool) -> Values:
    response, test = as_object(result.get("response")), as_object(result.get("testCase"))
    # A provider that rewrote the prompt says what it sent.
    prompt = response.get("prompt") or as_object(result.get("prompt")).get("raw")
    output = response.get("output")
    if prompt == "[prompt stripped]" or (replies and output == "[output stripped]"):
        raise InputError(
            f"{where}: promptfoo left the text out. Export again without PROMPTFOO_STRIP_ set."
        )
    variables = result.get("vars") or test.get("vars")
    row = described(variables, test.get("metadata")) | {
        "id": hash_id(str(prompt)),
        "prompt": prompt,
    }
    if variables:
        # One test under several templates is one piece of evidence.
        row["cluster"] = hash_id(json.dumps(variables, sort_keys=True))
    if label := as_object(result.get("prompt")).get("label"):
        row["template"] = str(label)[:80]
    if not replies:
        return row
    provider = as_object(result.get("provider"))
    failed = output is None and result.get("failureReason") != _ASSERTION
    return row | {
        "model": provider.get("label") or provider.get("id"),
        **_said(output),
        "finish_reason": response.get("finishReason"),
        "error": response.get("error") or (result.get("error") if failed else None),
        "blocked": not output and as_object(response.get("guardrails")).get("flagged"),
    }


def _said(output: Any) -> Values:
    match output:
        case [{"function": _}, *_]:
            return {"response": "", "tool_calls": output}
        case {"tool_calls": list(calls)}:
            return {"response": output.get("content") or "", "tool_calls": calls}
        case list() | dict():
            return {"response": json.dumps(output, ensure_ascii=False)}
    return {"response": output}


def _layouts(*, replies: bool) -> tuple[Layout, ...]:
    # Each prompt is written once for every provider.
    layout = partial(Layout, fixed=True, same=() if replies else ("prompt",))
    whole = partial(_file, replies=replies)
    return (
        layout(("results", "evalId"), whole),
        layout(("results", "shareableUrl"), whole),
        layout(("provider", "prompt"), partial(_line, replies=replies)),
    )


TO_ASK, TO_JUDGE = _layouts(replies=False), _layouts(replies=True)
