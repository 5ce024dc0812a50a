"""The dialect of OpenAI's Responses API, for the models that are served nowhere else."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from demur.engine.calls import Reply, Request
from demur.engine.seams import Failure
from demur.providers.dialects import efforts, folds, history, openai_chat, thinking
from demur.providers.dialects.dialect import Dialect, Peer, Response, finish_body
from demur.providers.dialects.loose import Object, as_list, as_object, as_text
from demur.providers.dialects.openai_replies import read_completion
from demur.providers.dialects.replies import Reading, conclude

# The families in the SDK's `ResponsesModel`. Any other model says so itself, in an error.
_ONLY_HERE = re.compile(
    r"(?:gpt-[5-9][\d.]*|o\d)(?:-[a-z]+)?-(?:pro|codex|cyber|deep-research|rosalind|law|healthcare)\b"
    r"|(?:gpt-daybreak|gpt-rosalind|computer-use|codex)-"
)
_OWN_BODY = re.compile(rb'\{"model":"(?:[^"\\]|\\.)*","input":')
_CHAT_FINISHES = {"completed": "stop", "max_output_tokens": "length"}
_CHAT_COUNTS = {
    "input_tokens": "prompt_tokens",
    "output_tokens": "completion_tokens",
    "input_tokens_details": "prompt_tokens_details",
    "output_tokens_details": "completion_tokens_details",
}


def is_needed_by(model_name: str) -> bool:
    return _ONLY_HERE.match(model_name) is not None


def composed(body: bytes) -> bool:
    """Whether a request's body is in this dialect."""
    return _OWN_BODY.match(body) is not None


def compose(request: Request, peer: Peer) -> Object:
    asked = request.settings
    # Left to itself, the API keeps every prompt and reply in the account.
    body: Object = {
        "model": request.model.partition("/")[2],
        "input": request.prompt if request.conversation is None else [*_items(request)],
        "store": False,
    }
    if request.conversation and request.conversation.tools:
        # Unlike chat completions, this API would otherwise hold a schema to its strict subset.
        body["tools"] = [
            {"type": "function", **openai_chat.function(tool), "strict": False}
            for tool in history.tools(request)
        ]
    if asked.system:
        body["instructions"] = asked.system
    if asked.temperature is not None:
        body["temperature"] = asked.temperature
    if asked.max_tokens is not None:
        body["max_output_tokens"] = asked.max_tokens
    return finish_body(body, request, replace(peer, effort=efforts.nested))


def _items(request: Request) -> Iterator[Object]:
    for message in history.mended(request):
        if message.role == "tool":
            output = history.result_text(message)
            yield {"type": "function_call_output", "call_id": message.call_id, "output": output}
        elif message.text:
            yield {"role": message.role, "content": message.text}
        for call in message.tool_calls:
            called = {"call_id": call.id, "name": call.name, "arguments": call.arguments}
            yield {"type": "function_call", **called}


def decode(response: Response, peer: Peer) -> Reply | Failure:
    return conclude(response, peer, _read)


def _read(document: Object) -> Reading:
    """As the chat completion that says the same, so that one set of rules reads both."""
    status = as_text(document.get("status"))
    if status == "incomplete":
        reason = as_text(as_object(document.get("incomplete_details")).get("reason")) or status
    else:
        # Failed, cancelled or still running: whatever text it has is not the whole reply.
        reason = status if status in ("completed", "") else "error"
    choice = {
        "message": _message(as_list(document.get("output"))),
        "finish_reason": _CHAT_FINISHES.get(reason, reason),
    }
    usage = {_CHAT_COUNTS.get(k, k): v for k, v in as_object(document.get("usage")).items()}
    reading = read_completion(document | {"choices": [choice], "usage": usage})
    if status == "incomplete":
        return replace(reading, said=reading.said._replace(cut_off=True))
    return reading


def _message(output: list[object]) -> Object:
    texts, thoughts, refusals, calls = [], [], [], []
    for item in map(as_object, output):
        if item.get("type") in folds.CALL_ITEMS:
            calls.append({"id": item.get("call_id"), "function": item})
        for part in as_list(item.get("content")) or as_list(item.get("summary")):
            match part:
                case {"type": "output_text", "text": str(words)}:
                    texts.append(words)
                case {"type": "reasoning_text" | "summary_text", "text": str(words)}:
                    thoughts.append(words)
                case {"type": "refusal"}:
                    refusals.append(as_text(part.get("refusal") or part.get("text")))
    return {
        "content": "".join(texts),
        "reasoning": thinking.join(thoughts),
        "refusal": thinking.join(refusals),
        "tool_calls": calls,
    }


DIALECT = Dialect(
    "/responses",
    compose,
    decode,
    folds.Responses,
    limit_headers=openai_chat.DIALECT.limit_headers,
)
