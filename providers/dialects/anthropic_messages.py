"""The dialect of Anthropic's Messages API."""

from demur.engine.calls import Reply, Request
from demur.engine.seams import Failure
from demur.providers.dialects import efforts, finishes, folds, thinking
from demur.providers.dialects.dialect import Dialect, Peer, Response, finish_body
from demur.providers.dialects.loose import Object, as_list, as_object, as_text
from demur.providers.dialects.replies import Reading, conclude, refusal_cost_usd, usage_beside_cache


def compose(request: Request, peer: Peer) -> Object:
    asked, cap = request.settings, efforts.sent_cap(request, efforts.CLAUDE_DEFAULT_CAP)
    body: Object = {
        "model": request.model.partition("/")[2],
        "max_tokens": cap,
        "messages": [{"role": "user", "content": request.prompt}],
    }
    if asked.system:
        body["system"] = asked.system
    if asked.temperature is not None:
        body["temperature"] = asked.temperature
    return finish_body(body, efforts.for_thinking(request), peer)


def decode(response: Response, peer: Peer) -> Reply | Failure:
    return conclude(response, peer, _read)


def _read(document: Object) -> Reading:
    content = document.get("content")
    texts, thoughts = [as_text(content)], []
    for block in as_list(content):
        match block:
            case {"type": "text", "text": str(words)}:
                texts.append(words)
            case {"type": "thinking", "thinking": str(words)}:
                thoughts.append(words)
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
    return Reading(said, (reason,), signal, usage=usage, cost_usd=cost_usd)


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
