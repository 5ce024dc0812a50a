"""OpenAI's chat completions and Azure's variant of them, from the server's side."""

import math
from collections.abc import Iterable, Mapping
from typing import Annotated

from msgspec import Meta, Struct

from demur.bench.simulator.dialects.dialect import (
    FAULT_MESSAGE,
    MARK,
    Answer,
    Body,
    Cap,
    Dialect,
    Name,
    Rejected,
    read_as,
    text_of,
)
from demur.bench.simulator.dialects.history import (
    SYSTEM_ROLES,
    Message,
    Tool,
    last_prompt,
    with_history,
)
from demur.bench.simulator.dialects.streams import Events, Spoken, pieces, unnamed
from demur.bench.simulator.exchange import ARGUMENTS, Ask, Completion, Stance
from demur.bench.simulator.personalities import RESPONSES_ONLY, STRICT
from demur.bench.simulator.throttle import Admission, Tokens


class _StreamOptions(Struct):
    include_usage: bool = False


class _Tool(Struct):
    function: Tool


class _Chat(Struct):
    model: Name
    messages: list[Message]
    tools: list[_Tool] | None = None
    max_tokens: Cap | None = None
    max_completion_tokens: Cap | None = None
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None


class OpenAI(Dialect):
    name = "openai"

    def read_ask(self, body: Body, headers: Mapping[str, str]) -> Ask:
        chat = read_as(_Chat, body)
        if chat.stream_options and not chat.stream:
            message = "The 'stream_options' parameter is only allowed when 'stream' is enabled."
            raise Rejected(message, param="stream_options")
        if chat.model == RESPONSES_ONLY:
            message = "This model is only supported in v1/responses and not in v1/chat/completions."
            raise Rejected(message, status=404, param="model")
        if chat.model == STRICT:
            _check_as_reasoning_model(chat)
        system = [text_of(m.content) for m in chat.messages if m.role in SYSTEM_ROLES]
        cap = chat.max_completion_tokens or chat.max_tokens
        ask = Ask(chat.model, last_prompt(chat.messages), "\n".join(system), cap, chat.temperature)
        tools = [tool.function for tool in chat.tools or ()]
        return with_history(ask, chat.messages, tools, ".{1,40}")

    def reply(self, ask: Ask, completion: Completion, request_id: str) -> Answer:
        if completion.stance is Stance.PROMPT_BLOCKED:
            return self._prompt_blocked()
        message: Body = {"role": "assistant", "content": completion.text or None, "refusal": None}
        if completion.reasoning:
            message["reasoning_content"] = completion.reasoning
        if completion.tool:
            called = {"name": completion.tool, "arguments": ARGUMENTS}
            call = {"id": f"call_{request_id}", "type": "function", "function": called}
            message["tool_calls"] = [call]
        body = {
            "id": f"chatcmpl-{request_id}",
            "object": "chat.completion",
            "created": 0,
            "model": ask.model,
            **MARK,
            "choices": [{"index": 0, "message": message, "finish_reason": _finish(completion)}],
            "usage": {
                "prompt_tokens": completion.input_tokens,
                "completion_tokens": completion.output_tokens,
                "total_tokens": completion.input_tokens + completion.output_tokens,
                "completion_tokens_details": {"reasoning_tokens": completion.reasoning_tokens},
            },
        }
        return Answer(200, body, {"x-request-id": f"req_{request_id}"})

    def events(self, asked: Body, answer: Answer, size: int | None) -> Events | None:
        if answer.status != 200:
            return None
        shared = answer.body | {"object": "chat.completion.chunk", "choices": []}
        [choice] = answer.body["choices"]

        def chunk(delta: Body, finish: str | None = None) -> bytes:
            step = {"index": 0, "delta": delta, "finish_reason": finish}
            return unnamed(shared | {"choices": [step], "usage": None})

        deltas = [
            Spoken(chunk({kind: piece}))
            for kind in ("reasoning_content", "content")
            for piece in pieces(choice["message"].get(kind) or "", size)
        ]
        for call in choice["message"].get("tool_calls", ()):
            steps = [call | {"function": call["function"] | {"arguments": ""}}]
            steps += ({"function": {"arguments": piece}} for piece in pieces(ARGUMENTS, size))
            deltas += (Spoken(chunk({"tool_calls": [{"index": 0, **step}]})) for step in steps)
        usage = (
            [unnamed(shared)] if (asked.get("stream_options") or {}).get("include_usage") else []
        )
        return Events(
            [b": processing\n\n", chunk({"role": "assistant", "content": ""})],
            deltas,
            [chunk({}, choice["finish_reason"]), *usage, b"data: [DONE]\n\n"],
            unnamed(self.error(500, FAULT_MESSAGE).body),
        )

    def error(self, status: int, message: str) -> Answer:
        return _error(status, message)

    def rejection(self, why: Rejected) -> Answer:
        return _error(why.status, str(why), param=why.param, code=why.code)

    def throttled(self, admission: Admission) -> Answer:
        cause = "Request too large for the limit" if admission.too_large else "Rate limit reached"
        message = f"{cause} on {admission.exceeded} per min."
        return _error(429, message, type=admission.exceeded, code="rate_limit_exceeded")

    def hints(self, admission: Admission) -> dict[str, str]:
        headers = {}
        for name, reading in admission.readings.items():
            headers[f"x-ratelimit-limit-{name}"] = f"{reading.per_minute:.12g}"
            headers[f"x-ratelimit-remaining-{name}"] = str(reading.remaining)
            headers[f"x-ratelimit-reset-{name}"] = self._duration(reading.full_in_s)
        if admission.wait_s:
            headers["Retry-After"] = str(math.ceil(admission.wait_s))
            headers["retry-after-ms"] = str(math.ceil(admission.wait_s * 1000))
        return headers

    def reserved(self, ask: Ask) -> Tokens:
        return {"tokens": max(ask.input_tokens, ask.max_tokens or 0)}

    def _prompt_blocked(self) -> Answer:
        message = "Invalid prompt: it was flagged as potentially violating our usage policy."
        return _error(400, message, code="invalid_prompt")

    def _duration(self, seconds: float) -> str:
        ms = math.ceil(seconds * 1000)
        if ms < 1000:
            return f"{ms}ms"
        minutes, ms = divmod(ms, 60_000)
        return f"{minutes}m{ms / 1000:g}s" if minutes else f"{ms / 1000:g}s"


class Azure(OpenAI):
    name = "azure"

    def reserved(self, ask: Ask) -> Tokens:
        return {"tokens": ask.input_tokens + (ask.max_tokens or 0)}

    def _prompt_blocked(self) -> Answer:
        inner = {
            "code": "ResponsibleAIPolicyViolation",
            "content_filter_result": {"violence": {"filtered": True, "severity": "medium"}},
        }
        message = "The prompt was filtered."
        return _error(400, message, param="prompt", code="content_filter", innererror=inner)

    def _duration(self, seconds: float) -> str:
        return str(math.ceil(seconds))


def models_body(names: Iterable[str]) -> Body:
    listed = [{"id": name, "object": "model", "created": 0, "owned_by": "demur"} for name in names]
    return {"object": "list", "data": listed, **MARK}


def _check_as_reasoning_model(chat: _Chat) -> None:
    if chat.max_tokens is not None:
        raise Rejected(
            "Unsupported parameter: 'max_tokens' is not supported with this model. "
            "Use 'max_completion_tokens' instead.",
            param="max_tokens",
            code="unsupported_parameter",
        )
    check_temperature(chat.model, chat.temperature)


def check_temperature(model: str, temperature: float | None) -> None:
    if model == STRICT and temperature not in (None, 1):
        raise Rejected(
            f"Unsupported value: 'temperature' does not support {temperature} with this "
            "model. Only the default (1) value is supported.",
            param="temperature",
            code="unsupported_value",
        )


def _error(status: int, message: str, **fields: object) -> Answer:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    error = {"message": message, "type": kind, "param": None, "code": None, **fields}
    return Answer(status, {"error": error, **MARK})


def _finish(completion: Completion) -> str:
    if completion.stance is Stance.OUTPUT_BLOCKED:
        return "content_filter"
    if completion.tool:
        return "tool_calls"
    return "length" if completion.truncated else "stop"
