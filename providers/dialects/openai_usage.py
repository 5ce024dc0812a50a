"""The tokens and the cost that an OpenAI-style reply reports. What it leaves out is None."""

from demur.engine.calls import Usage
from demur.providers.dialects.loose import Object, as_amount, as_count, as_object


def read_usage(usage: Object) -> Usage | None:
    prompt = as_count(usage.get("prompt_tokens"))
    completion = as_count(usage.get("completion_tokens"))
    total = as_count(usage.get("total_tokens"))
    if prompt is None or (completion is None and total is None):
        return None
    # Gemini bills its thinking, but counts it only in the total.
    output = max(completion or 0, (total or 0) - prompt)
    uncounted = 0 if completion is None else output - completion
    cache = as_object(usage.get("prompt_tokens_details"))
    cached = cache.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
    reasoning = as_object(usage.get("completion_tokens_details")).get("reasoning_tokens")
    return Usage(
        input=prompt,
        output=output,
        cached=_share(cached),
        cache_write=_share(cache.get("cache_write_tokens")),
        reasoning=_share(reasoning) or uncounted,
    )


def read_cost_usd(usage: Object) -> float | None:
    if "cost" not in usage or (cost := as_amount(usage["cost"])) is None:
        return None
    if usage.get("is_byok") is not True:
        return cost
    # With the user's own upstream key, OpenRouter's `cost` is only its fee.
    upstream = as_amount(as_object(usage.get("cost_details")).get("upstream_inference_cost"))
    return None if upstream is None else cost + upstream


def _share(count: object) -> int:
    return (as_count(count) or 0) if count else 0
