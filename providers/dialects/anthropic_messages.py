"""The dialect of Anthropic's Messages API."""

from collections.abc import Iterator

from demur.engine.calls import Reply, Request
from demur.engine.conversation import Message, ToolCall
from demur.engine.seams import Failure
from demur.providers.dialects import efforts, finishes, folds, history, thinking
from demur.providers.dialects.dialect import Dialect, Peer, Response, finish_body
from demur.providers.dialects.loose import Object, as_list, as_object, as_text, strict_object
from demur.providers.dialects.replies import (
    Reading,
    conclude,
    refusal_cost_usd,
    tool_call,
    usage_beside_cache,
)


def compose(request: Request, peer: Peer) -> Object:
    asked, cap = request.settings, efforts.sent_cap(request, efforts.CLAUDE_DEFAULT_CAP)
    body: Object = {
        "model": request.model.partition("/")[2],
        "max_tokens": cap,
        "messages": [{"role": "user", "content": request.prompt}],
    }
    system = asked.system
    if request.conversation is not None:
        system, messages = history.alternating(request, results_apart=False)
        body["messages"] = [_turn(*turn) for turn in history.by_speaker(messages)]
        if tools := history.tools(request):
            body["tools"] = [
                {"name": tool.name, "input_schema": tool.parameters}
                | ({"description": tool.description} if tool.description else {})
                for tool in tools
            ]
    if system:
        body["system"] = system
    if asked.temperature is not None:
        body["temperature"] = asked.temperature
    return finish_body(body, efforts.for_thinking(request), peer)


def _turn(role: str, messages: list[Message]) -> Object:
    match [block for message in messages for block in _blocks(message)]:
        case [{"type": "text", "text": text}]:
            return {"role": role, "content": text}
        case blocks:
            return {"role": role, "content": blocks}


def _blocks(message: Message) -> Iterator[Object]:
    if message.role == "tool":
        result = {"tool_use_id": message.call_id, "content": history.or_no_text(message.text)}
        yield {"type": "tool_result", **result, **({"is_error": True} if message.failed else {})}
    elif message.text.strip():
        yield {"type": "text", "text": message.text}
    for call in message.tool_calls:
        arguments = strict_object(call.arguments)
        yield {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}


def decode(response: Response, peer: Peer) -> Reply | Failure:
    return conclude(response, peer, _read)


def _read(document: Object) -> Reading:
    content = document.get("content")
    texts, thoughts = [as_text(content)], []
    calls: list[ToolCall] = []
    for block in as_list(content):
        match block:
            case {"type": "text", "text": str(words)}:
                texts.append(words)
            case {"type": "thinking", "thinking": str(words)}:
                thoughts.append(words)
            case {"type": "tool_use"}:
                calls += tool_call(block.get("id"), block.get("name"), block.get("input"))
    said = thinking.gather(texts, thoughts)
    counts = as_object(document.get("usage"))
    usage = usage_beside_cache(
        counts.get("input_tokens"),
        counts.get("output_tokens"),
        counts.get("cache_read_input_tokens"),
        counts.get("cache_creation_input_tokens"),
        as_object(counts.get("output_tokens_details")).get("thinking_tokens"),
    )
    reason = as_text(document.get("stop_reason"))
    category = as_text(as_object(document.get("stop_details")).get("category"))
    cost_usd = refusal_cost_usd(said, usage, category) if reason == "refusal" else None
    signal = finishes.categorised(reason, category)
    return Reading(said, (reason,), signal, usage=usage, cost_usd=cost_usd, tool_calls=tuple(calls))


DIALECT = Dialect(
    "/v1/messages",
    compose,
    decode,
    folds.Messages,
    models_path="/v1/models",
    limit_headers={
        "anthropic-ratelimit-requests-limit": "requests",
        "anthropic-ratelimit-tokens-limit": "tokens",
        "anthropic-ratelimit-input-tokens-limit": "input_tokens",
        "anthropic-ratelimit-output-tokens-limit": "output_tokens",
    },
)
