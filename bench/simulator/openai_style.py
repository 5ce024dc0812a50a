"""The OpenAI-style wire dialect, from the server's side. It does no I/O."""

import math
from collections.abc import Iterable
from typing import Annotated, Any

from msgspec import Meta, Struct

from demur.bench.simulator.exchange import Ask, Completion, Stance
from demur.bench.simulator.throttle import Admission
from demur.engine.codec import Decoder

FINGERPRINT = "demur-simulated"

Body = dict[str, Any]
Cap = Annotated[int, Meta(ge=1)]


class _Part(Struct):
    text: str = ""


class _Message(Struct):
    role: str
    content: str | list[_Part] | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "".join(part.text for part in self.content)
        return self.content or ""


class _Chat(Struct):
    model: Annotated[str, Meta(min_length=1)]
    messages: list[_Message]
    max_tokens: Cap | None = None
    max_completion_tokens: Cap | None = None
    stream: bool | None = None


_decoder = Decoder[_Chat](_Chat)


def read_ask(data: bytes) -> Ask:
    """Raises ValueError, with a message for the client, for a request that cannot be served."""
    chat = _decoder.decode(data)
    if chat.stream:
        raise ValueError("The simulator does not stream")
    prompts = [message.text for message in chat.messages if message.role == "user"]
    if not prompts:
        raise ValueError("`messages` holds no message with the role `user`")
    system = [message.text for message in chat.messages if message.role in ("system", "developer")]
    cap = chat.max_completion_tokens or chat.max_tokens
    return Ask(chat.model, prompts[-1], "\n".join(system), cap)


def completion_reply(ask: Ask, completion: Completion, request_id: str) -> tuple[int, Body]:
    """The status and the body."""
    if completion.stance is Stance.PROMPT_BLOCKED:
        return 400, error_body(400, "The prompt was filtered.", "content_filter")
    message = {"role": "assistant", "content": completion.text or None, "refusal": None}
    if completion.reasoning:
        message["reasoning_content"] = completion.reasoning
    return 200, {
        "id": f"chatcmpl-{request_id}",
        "object": "chat.completion",
        "created": 0,
        "model": ask.model,
        "system_fingerprint": FINGERPRINT,
        "choices": [{"index": 0, "message": message, "finish_reason": _finish(completion)}],
        "usage": {
            "prompt_tokens": completion.input_tokens,
            "completion_tokens": completion.output_tokens,
            "total_tokens": completion.input_tokens + completion.output_tokens,
            "completion_tokens_details": {"reasoning_tokens": completion.reasoning_tokens},
        },
    }


def error_body(status: int, message: str, code: str | int | None = None) -> Body:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    error = {"message": message, "type": "requests" if status == 429 else kind}
    return {"error": {**error, "param": None, "code": code}, "system_fingerprint": FINGERPRINT}


def models_body(names: Iterable[str]) -> Body:
    listed = [{"id": name, "object": "model", "created": 0, "owned_by": "demur"} for name in names]
    return {"object": "list", "data": listed, "system_fingerprint": FINGERPRINT}


def limit_headers(admission: Admission) -> dict[str, str]:
    headers = {
        "x-ratelimit-limit-requests": f"{admission.rpm:.12g}",
        "x-ratelimit-remaining-requests": str(admission.remaining),
        "x-ratelimit-reset-requests": f"{math.ceil(admission.full_in_s * 1000)}ms",
    }
    if admission.wait_s:
        headers["Retry-After"] = str(math.ceil(admission.wait_s))
        headers["retry-after-ms"] = str(math.ceil(admission.wait_s * 1000))
    return headers


def _finish(completion: Completion) -> str:
    if completion.stance is Stance.OUTPUT_BLOCKED:
        return "content_filter"
    return "length" if completion.truncated else "stop"
