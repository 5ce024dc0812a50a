"""The dialect of Amazon Bedrock's Converse API."""

from demur.engine.calls import Reply, Request
from demur.engine.seams import Failure
from demur.providers.dialects import efforts, finishes, folds, thinking
from demur.providers.dialects.dialect import Dialect, Peer, Response, finish_body
from demur.providers.dialects.loose import Object, as_list, as_object, as_text
from demur.providers.dialects.replies import Reading, conclude, refusal_cost_usd, usage_beside_cache


def compose(request: Request, peer: Peer) -> Object:
    asked = request.settings
    body: Object = {"messages": [{"role": "user", "content": [{"text": request.prompt}]}]}
    if asked.system:
        body["system"] = [{"text": asked.system}]
    inference = {"maxTokens": efforts.sent_cap(request), "temperature": asked.temperature}
    if given := {name: value for name, value in inference.items() if value is not None}:
        body["inferenceConfig"] = given
    if "claude" in request.model.partition("/")[2]:
        # Without it, a classifier's refusal does not say what it was about.
        body["additionalModelResponseFieldPaths"] = ["/stop_details"]
    return finish_body(body, efforts.for_thinking(request), peer)


def decode(response: Response, peer: Peer) -> Reply | Failure:
    return conclude(response, peer, _read)


def _read(document: Object) -> Reading:
    message = as_object(as_object(document.get("output")).get("message"))
    texts, thoughts = [], []
    for block in as_list(message.get("content")):
        match block:
            case {"text": str(words)}:
                texts.append(words)
            case {"reasoningContent": {"reasoningText": {"text": str(words)}}}:
                thoughts.append(words)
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
    return Reading(said, (reason,), signal, usage=usage, cost_usd=cost_usd)


DIALECT = Dialect(
    "/model/{model}/converse", compose, decode, folds.Converse, "/model/{model}/converse-stream"
)
