"""The OpenAI-style dialect: chat completions, as OpenAI and compatible servers speak them."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from demur.engine import codec
from demur.engine.calls import Outcome, Reply, Request, Usage
from demur.engine.conversation import Message, Tool
from demur.engine.seams import Failure
from demur.providers.dialects import folds, history, thinking, tiers
from demur.providers.dialects.dialect import Dialect, Peer, Response, finish_body
from demur.providers.dialects.loose import Object
from demur.providers.dialects.openai_replies import read_completion
from demur.providers.dialects.replies import conclude

_Count = Annotated[int, Meta(ge=0, lt=2**53)]


# These types admit only the plain answer. A field typed None is one that could mean something
# else, so a value in it fails the decoding and sends the response down the lenient path.
class _Message(Struct, gc=False):
    content: str
    reasoning: str | None = None
    reasoning_content: str | None = None
    reasoning_details: None = None
    refusal: None = None
    tool_calls: tuple[()] | None = None
    function_call: None = None


class _Choice(Struct, gc=False):
    message: _Message
    finish_reason: Literal["stop"]
    native_finish_reason: Literal["stop", "STOP", "end_turn", "completed"] | None = None
    content_filter_results: None = None
    error: None = None


class _Shares(Struct, gc=False):
    cached_tokens: _Count | None = None
    cache_write_tokens: _Count | None = None
    reasoning_tokens: _Count | None = None


class _Usage(Struct, gc=False):
    prompt_tokens: _Count
    completion_tokens: _Count
    total_tokens: _Count = 0
    prompt_cache_hit_tokens: _Count = 0
    prompt_tokens_details: _Shares | None = None
    completion_tokens_details: _Shares | None = None
    cost: Annotated[float, Meta(ge=0, lt=2**53)] | None = None
    is_byok: bool | None = None
    speed: Literal["standard"] | None = None
    service_tier: Literal["standard"] | None = None


class _PlainAnswer(Struct, gc=False):
    choices: tuple[_Choice]
    usage: _Usage | None = None
    model: str | None = None
    provider: str | None = None
    service_tier: str | None = None
    serviceTier: None = None
    speed: None = None
    error: None = None
    base_resp: None = None
    promptFeedback: None = None


_NO_SHARES = _Shares()
_decode_plain = codec.Decoder[_PlainAnswer](_PlainAnswer).decode


def messages(request: Request) -> list[Object]:
    """The request as OpenAI-style messages, its system prompt first."""
    spelled: list[Object]
    if request.conversation is None:
        spelled = [{"role": "user", "content": request.prompt}]
    else:
        spelled = [*map(_spelled, history.mended(request))]
    if system := request.settings.system:
        spelled.insert(0, {"role": "system", "content": system})
    return spelled


def tools(request: Request) -> list[Object]:
    """The tools that the request offers, in OpenAI's style. Most offer none."""
    return [{"type": "function", "function": function(tool)} for tool in history.tools(request)]


def function(tool: Tool) -> Object:
    described = {"description": tool.description} if tool.description else {}
    return {"name": tool.name, **described, "parameters": tool.parameters}


def _spelled(message: Message) -> Object:
    if message.role == "tool":
        content = history.result_text(message)
        return {"role": "tool", "tool_call_id": message.call_id, "content": content}
    if not message.tool_calls:
        return {"role": message.role, "content": message.text}
    calls = [
        {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
        for c in message.tool_calls
    ]
    return {"role": "assistant", "content": message.text or None, "tool_calls": calls}


def compose(request: Request, peer: Peer) -> Object:
    """The request's body, with no optional field that was not asked for."""
    asked = request.settings
    body: Object = {"model": request.model.partition("/")[2], "messages": messages(request)}
    if request.conversation and request.conversation.tools:
        body["tools"] = tools(request)
    if asked.temperature is not None:
        body["temperature"] = asked.temperature
    if asked.max_tokens is not None:
        body[peer.cap_field] = asked.max_tokens
    return finish_body(body, request, peer)


def decode(response: Response, peer: Peer) -> Reply | Failure:
    """What the response amounts to. Never raises."""
    if response.status == 200 and (reply := _plain_answer(response.body)) is not None:
        return reply
    return conclude(response, peer, read_completion)


def _plain_answer(body: bytes) -> Reply | None:
    try:
        answer = _decode_plain(body)
    except ValueError:
        return None
    message = answer.choices[0].message
    text = message.content
    if not text or text.isspace() or not thinking.is_plain(text):
        return None
    usage, tokens = answer.usage, None
    if usage:
        prompt, completion = usage.prompt_tokens, usage.completion_tokens
        if usage.is_byok or usage.total_tokens > prompt + completion:
            return None
        cache = usage.prompt_tokens_details or _NO_SHARES
        tokens = Usage(
            prompt,
            completion,
            cache.cached_tokens or usage.prompt_cache_hit_tokens,
            cache.cache_write_tokens or 0,
            (usage.completion_tokens_details or _NO_SHARES).reasoning_tokens or 0,
        )
    return Reply(
        Outcome.ANSWERED,
        text,
        message.reasoning or message.reasoning_content or "",
        finish="stop",
        usage=tokens,
        cost_usd=usage.cost if usage else None,
        served_model=answer.model or None,
        upstream=answer.provider or None,
        tier=tiers.named(answer.service_tier) if answer.service_tier else None,
    )


DIALECT = Dialect(
    "/chat/completions",
    compose,
    decode,
    folds.Chat,
    usage_is_asked_for=True,
    cap_has_two_names=True,
    limit_headers={
        "x-ratelimit-limit-requests": "requests",
        "x-ratelimit-limit-tokens": "tokens",
        "x-ratelimit-limit-project-tokens": "tokens",
    },
)
