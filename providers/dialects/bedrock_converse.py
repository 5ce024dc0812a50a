"""The dialect of Amazon Bedrock's Converse API."""

from collections.abc import Iterator

from demur.engine.calls import Reply, Request
from demur.engine.conversation import Message, Tool, ToolCall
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
    asked = request.settings
    body: Object = {"messages": [{"role": "user", "content": [{"text": request.prompt}]}]}
    system = asked.system
    if request.conversation is not None:
        system, body = _conversation(request)
    if system:
        body["system"] = [{"text": system}]
    inference = {"maxTokens": efforts.sent_cap(request), "temperature": asked.temperature}
    if given := {name: value for name, value in inference.items() if value is not None}:
        body["inferenceConfig"] = given
    if "claude" in request.model.partition("/")[2]:
        # Without it, a classifier's refusal does not say what it was about.
        body["additionalModelResponseFieldPaths"] = ["/stop_details"]
    return finish_body(body, efforts.for_thinking(request), peer)


def _conversation(request: Request) -> tuple[str, Object]:
    """The system prompt, and the start of the body."""
    # Only these take a result's status, and a result in the same turn as the user's words.
    fluent = "claude" in request.model or "amazon.nova" in request.model
    system, messages = history.alternating(request, results_apart=not fluent)
    turns = [
        {"role": role, "content": [block for m in turn for block in _blocks(m, marks=fluent)]}
        for role, turn in history.by_speaker(messages)
    ]
    body: Object = {"messages": turns}
    # A history with tool calls is rejected unless some tool is defined.
    called = dict.fromkeys(call.name for message in messages for call in message.tool_calls)
    if tools := history.tools(request) or [Tool(name, "", history.ANY_OBJECT) for name in called]:
        body["toolConfig"] = {"tools": [{"toolSpec": _specification(tool)} for tool in tools]}
    return system, body


def _specification(tool: Tool) -> Object:
    described = {"description": tool.description} if tool.description else {}
    return {"name": tool.name, **described, "inputSchema": {"json": tool.parameters}}


def _blocks(message: Message, *, marks: bool) -> Iterator[Object]:
    if message.role == "tool":
        text = history.or_no_text(message.text if marks else history.result_text(message))
        status = {"status": "error"} if marks and message.failed else {}
        yield {"toolResult": {"toolUseId": message.call_id, "content": [{"text": text}], **status}}
    elif message.text.strip():
        yield {"text": message.text}
    for call in message.tool_calls:
        arguments = strict_object(call.arguments)
        yield {"toolUse": {"toolUseId": call.id, "name": call.name, "input": arguments}}


def decode(response: Response, peer: Peer) -> Reply | Failure:
    return conclude(response, peer, _read)


def _read(document: Object) -> Reading:
    message = as_object(as_object(document.get("output")).get("message"))
    texts, thoughts = [], []
    calls: list[ToolCall] = []
    for block in as_list(message.get("content")):
        match block:
            case {"text": str(words)}:
                texts.append(words)
            case {"reasoningContent": {"reasoningText": {"text": str(words)}}}:
                thoughts.append(words)
            case {"toolUse": dict(use)} if use.get("type") != "server_tool_use":
                calls += tool_call(use.get("toolUseId"), use.get("name"), use.get("input"))
    counts = as_object(document.get("usage"))
    usage = usage_beside_cache(
        counts.get("inputTokens"),
        counts.get("outputTokens"),
        counts.get("cacheReadInputTokens"),
        counts.get("cacheWriteInputTokens"),
    )
    reason = as_text(document.get("stopReason"))
    passed_on = as_object(document.get("additionalModelResponseFields"))
    details = as_object(passed_on.get("stop_details"))
    said, category = thinking.gather(texts, thoughts), as_text(details.get("category"))
    # Other models' filters have the same stop reason, and are billed. Only Claude gives details.
    refused = reason == "refusal" or (reason == "content_filtered" and details)
    cost_usd = refusal_cost_usd(said, usage, category) if refused else None
    signal = finishes.categorised(reason, category)
    return Reading(said, (reason,), signal, usage=usage, cost_usd=cost_usd, tool_calls=tuple(calls))


DIALECT = Dialect(
    "/model/{model}/converse", compose, decode, folds.Converse, "/model/{model}/converse-stream"
)
