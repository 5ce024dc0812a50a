"""Anthropic's Messages API, from the server's side."""

import math
import time
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Annotated

from msgspec import Meta, Struct

from demur.bench.simulator.dialects.dialect import (
    FAULT_MESSAGE,
    MARK,
    Answer,
    Body,
    Cap,
    Dialect,
    Message,
    Name,
    Part,
    Rejected,
    last_prompt,
    read_as,
    text_of,
)
from demur.bench.simulator.dialects.streams import Events, named, pieces
from demur.bench.simulator.exchange import Ask, Completion, Stance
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


class _Request(Struct):
    model: Name
    max_tokens: Cap
    messages: list[Message]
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
        prompt = last_prompt(request.messages)
        system = text_of(request.system)
        return Ask(request.model, prompt, system, request.max_tokens, request.temperature)

    def reply(self, ask: Ask, completion: Completion, request_id: str) -> Answer:
        if completion.stance is Stance.OUTPUT_BLOCKED and not completion.text:
            return self.error(400, "Output blocked by content filtering policy")
        content = []
        if completion.reasoning:
            content.append({"type": "thinking", "thinking": completion.reasoning, "signature": "-"})
        if completion.text:
            content.append({"type": "text", "text": completion.text})
        reason, details = "max_tokens" if completion.truncated else "end_turn", None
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

    def events(self, asked: Body, answer: Answer) -> Events:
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
            kind = block["type"]
            deltas.append(
                named("content_block_start", index=index, content_block=block | {kind: ""})
            )
            for piece in pieces(block[kind]):
                delta = {"type": f"{kind}_delta", kind: piece}
                deltas.append(named("content_block_delta", index=index, delta=delta))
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
