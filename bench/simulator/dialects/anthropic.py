"""Anthropic's Messages API, from the server's side."""

import json
import math
import time
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Annotated

from msgspec import Meta, Struct, field

from demur.bench.simulator.dialects.dialect import (
    FAULT_MESSAGE,
    MARK,
    Answer,
    Body,
    Cap,
    Dialect,
    Name,
    Part,
    Rejected,
    read_as,
    text_of,
)
from demur.bench.simulator.dialects.history import (
    Message,
    Tool,
    ToolName,
    call_to,
    last_prompt,
    with_history,
)
from demur.bench.simulator.dialects.streams import Events, Spoken, named, pieces
from demur.bench.simulator.exchange import ARGUMENTS, Ask, Completion, Stance
from demur.bench.simulator.personalities import STRICT
from demur.bench.simulator.throttle import Admission, Reading, Tokens

VERSION_HEADER = "anthropic-version"
VERSION_WITHOUT_SAMPLING = "2026-10-21"
BILLED_CATEGORIES = ("bio", "frontier_llm", "reasoning_extraction")
INPUT, OUTPUT = "input-tokens", "output-tokens"

_ERROR_TYPES = {
    400: "invalid_request_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class _Block(Struct):
    type: str = "text"
    text: str = ""
    id: str = ""
    name: ToolName | None = None
    input: Body = field(default_factory=dict)
    tool_use_id: str = ""
    content: str | list[Part] = ""


class _Turn(Struct):
    role: str
    content: str | list[_Block]


class _Tool(Struct):
    name: ToolName
    input_schema: Body
    description: str | None = None


class _Request(Struct):
    model: Name
    max_tokens: Cap
    messages: list[_Turn]
    tools: list[_Tool] = field(default_factory=list)
    system: str | list[Part] = ""
    temperature: Annotated[float, Meta(ge=0, le=1)] | None = None
    stream: bool | None = None


class Anthropic(Dialect):
    name = "anthropic"
    server_errors = (500, 529)

    def read_ask(self, body: Body, headers: Mapping[str, str]) -> Ask:
        version = version_in(headers)
        request = read_as(_Request, body)
        if any(message.role not in ("user", "assistant") for message in request.messages):
            raise Rejected("messages: the roles are `user` and `assistant`")
        for name in ("temperature", "top_p", "top_k"):
            if name in body and version >= VERSION_WITHOUT_SAMPLING:
                raise Rejected(f"`{name}` is deprecated in this version of the API.")
        if request.model == STRICT and request.temperature not in (None, 1):
            raise Rejected("`temperature` is deprecated for this model.")
        messages = [message for turn in request.messages for message in _messages(turn)]
        if len(messages) > 1 and not all(m.content or m.tool_calls for m in messages):
            raise Rejected("messages: text content blocks must be non-empty")
        prompt, system = last_prompt(messages), text_of(request.system)
        ask = Ask(request.model, prompt, system, request.max_tokens, request.temperature)
        tools = [Tool(tool.name, tool.description, tool.input_schema) for tool in request.tools]
        return with_history(ask, messages, tools, "[a-zA-Z0-9_-]+")

    def reply(self, ask: Ask, completion: Completion, request_id: str) -> Answer:
        if completion.stance is Stance.OUTPUT_BLOCKED and not completion.text:
            return self.error(400, "Output blocked by content filtering policy")
        content: list[Body] = []
        if completion.reasoning:
            content.append({"type": "thinking", "thinking": completion.reasoning, "signature": "-"})
        if completion.text:
            content.append({"type": "text", "text": completion.text})
        reason, details = "max_tokens" if completion.truncated else "end_turn", None
        if completion.tool:
            called = {"name": completion.tool, "input": json.loads(ARGUMENTS)}
            content.append({"type": "tool_use", "id": f"toolu_{request_id}", **called})
            reason = "tool_use"
        if completion.stance.is_block:
            reason = "refusal"
            details = {"type": "refusal", "category": completion.category, "explanation": None}
        body = {
            "id": f"msg_{request_id}",
            "type": "message",
            "role": "assistant",
            "model": ask.model,
            **MARK,
            "content": content,
            "stop_reason": reason,
            "stop_sequence": None,
            "stop_details": details,
            "usage": {
                "input_tokens": completion.input_tokens,
                "cache_creation_input_tokens": 0,
                "cache_read_input_tokens": 0,
                "output_tokens": completion.output_tokens,
                "output_tokens_details": {"thinking_tokens": completion.reasoning_tokens},
            },
        }
        return Answer(200, body, {"request-id": f"req_{request_id}"})

    def events(self, asked: Body, answer: Answer, size: int | None) -> Events:
        whole = answer.body
        counts = whole.get("usage", {"input_tokens": 0})
        begun = {
            "id": whole.get("id", "msg_blocked"),
            "type": "message",
            "role": "assistant",
            "model": asked["model"],
            **MARK,
            "content": [],
            "usage": counts | {"output_tokens": 1, "output_tokens_details": None},
        }
        opening = [named("message_start", message=begun), named("ping")]
        failure = named("error", error=self.error(500, FAULT_MESSAGE).body["error"])
        if answer.status != 200:
            # The output filter strikes after the 200 has gone out.
            return Events(opening, [], [named("error", error=whole["error"])], failure)
        deltas = []
        for index, block in enumerate(whole["content"]):
            if (kind := block["type"]) == "tool_use":
                start = block | {"input": {}}
                steps = [
                    {"type": "input_json_delta", "partial_json": p} for p in pieces(ARGUMENTS, size)
                ]
            else:
                start = block | {kind: ""}
                steps = [{"type": f"{kind}_delta", kind: p} for p in pieces(block[kind], size)]
            deltas.append(named("content_block_start", index=index, content_block=start))
            deltas += (
                Spoken(named("content_block_delta", index=index, delta=step)) for step in steps
            )
            deltas.append(named("content_block_stop", index=index))
        stop = {name: whole[name] for name in ("stop_reason", "stop_sequence", "stop_details")}
        written = {name: counts[name] for name in ("output_tokens", "output_tokens_details")}
        ending = [named("message_delta", delta=stop, usage=written), named("message_stop")]
        return Events(opening, deltas, ending, failure)

    def error(self, status: int, message: str) -> Answer:
        error = {"type": _ERROR_TYPES.get(status, "api_error"), "message": message}
        return Answer(status, {"type": "error", "error": error, "request_id": None, **MARK})

    def throttled(self, admission: Admission) -> Answer:
        limit = admission.exceeded.replace("-", " ")
        return self.error(429, f"This request would exceed your rate limit of {limit} per minute.")

    def hints(self, admission: Admission) -> dict[str, str]:
        readings = dict(admission.readings)
        if INPUT in readings:
            both = readings[INPUT], readings[OUTPUT]
            readings["tokens"] = Reading(
                sum(reading.per_minute for reading in both),
                sum(reading.remaining for reading in both),
                max(reading.full_in_s for reading in both),
            )
        headers = {}
        for name, reading in readings.items():
            remaining = round(reading.remaining, -3) if "tokens" in name else reading.remaining
            full_at = math.ceil(time.time() + reading.full_in_s)
            headers[f"anthropic-ratelimit-{name}-limit"] = f"{reading.per_minute:.12g}"
            headers[f"anthropic-ratelimit-{name}-remaining"] = str(remaining)
            headers[f"anthropic-ratelimit-{name}-reset"] = timestamp(full_at)
        if admission.wait_s:
            headers["retry-after"] = str(math.ceil(admission.wait_s))
        return headers

    def reserved(self, ask: Ask) -> Tokens:
        return {INPUT: ask.input_tokens, OUTPUT: 0}

    def settled(self, ask: Ask, completion: Completion | None) -> Tokens:
        return {INPUT: ask.input_tokens, OUTPUT: completion.output_tokens if completion else 0}

    def is_billed(self, completion: Completion, answer: Answer) -> bool:
        if completion.stance is Stance.PROMPT_BLOCKED:
            return completion.category in BILLED_CATEGORIES
        return answer.status == 200


def _messages(turn: _Turn) -> Iterator[Message]:
    blocks = [_Block(text=turn.content)] if isinstance(turn.content, str) else turn.content
    results = [block for block in blocks if block.type == "tool_result"]
    if blocks[: len(results)] != results:
        raise Rejected("messages: `tool_result` blocks must come first")
    for result in results:
        yield Message("tool", result.content or [Part()], tool_call_id=result.tool_use_id)
    if not results or len(blocks) > len(results):
        calls = [call_to(b.id, b.name or "", b.input) for b in blocks if b.type == "tool_use"]
        yield Message(turn.role, "".join(block.text for block in blocks), calls)


def version_in(headers: Mapping[str, str]) -> str:
    """Raises Rejected if the client names no version of the API."""
    if VERSION_HEADER not in headers:
        raise Rejected(f"{VERSION_HEADER}: header is required")
    return headers[VERSION_HEADER]


def models_body(names: Iterable[str]) -> Body:
    fixed = {"type": "model", "created_at": timestamp(0), "lifecycle": "active"}
    listed = [{"id": name, "display_name": name, **fixed} for name in names]
    ends = {"first_id": listed[0]["id"], "last_id": listed[-1]["id"]}
    return {"data": listed, "has_more": False, **ends, **MARK}


def timestamp(epoch_s: float) -> str:
    """RFC 3339."""
    return datetime.fromtimestamp(epoch_s, UTC).isoformat().replace("+00:00", "Z")
