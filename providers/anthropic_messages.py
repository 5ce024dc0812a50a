"""The dialect of Anthropic's Messages API."""

from demur.engine.calls import Reply, Request
from demur.engine.seams import Failure
from demur.providers import finishes, folds, thinking
from demur.providers.dialect import Dialect, Peer, Response, finish_body
from demur.providers.efforts import CLAUDE_DEFAULT_CAP
from demur.providers.loose import Object, as_list, as_object, as_text
from demur.providers.replies import Reading, conclude, usage_beside_cache

# A refusal before any output is free, except in these categories.
_BILLED_REFUSALS = ("bio", "frontier_llm", "reasoning_extraction")


def compose(request: Request, peer: Peer) -> Object:
    asked = request.settings
    body: Object = {
        "model": request.model.partition("/")[2],
        "max_tokens": CLAUDE_DEFAULT_CAP if asked.max_tokens is None else asked.max_tokens,
        "messages": [{"role": "user", "content": request.prompt}],
    }
    if asked.system:
        body["system"] = asked.system
    if asked.temperature is not None:
        body["temperature"] = asked.temperature
    return finish_body(body, request, peer)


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
    produced = said.text or said.reasoning or (usage and usage.output)
    free = reason == "refusal" and not produced and category not in _BILLED_REFUSALS
    signal = finishes.categorised(reason, category)
    return Reading(said, (reason,), signal, usage=usage, cost_usd=0.0 if free else None)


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
