"""Reads an OpenAI-style response of any shape: the lenient path, for all but the plain answer."""

from demur.engine.calls import Usage
from demur.engine.conversation import ToolCall
from demur.providers.dialects import finishes, thinking
from demur.providers.dialects.loose import Object, as_amount, as_count, as_list, as_object, as_text
from demur.providers.dialects.problems import Problem, filtered_categories, read_problem
from demur.providers.dialects.replies import Reading, tool_call


def read_completion(document: Object) -> Reading:
    choice = as_object(next(iter(as_list(document.get("choices"))), None))
    # OpenRouter may report `stop` for what its upstream called a refusal.
    reasons = (as_text(choice.get("finish_reason")), as_text(choice.get("native_finish_reason")))
    message = as_object(choice.get("message"))
    said, refusal = _read_message(message)
    usage = as_object(document.get("usage"))
    return Reading(
        said._replace(text=thinking.join([said.text, refusal])),
        reasons,
        signal=_find_block(document, choice, reasons) or ("refusal" if refusal else None),
        problem=_find_problem(document, choice),
        usage=read_usage(usage),
        cost_usd=read_cost_usd(usage),
        tool_calls=_read_calls(message),
    )


def _read_calls(message: Object) -> tuple[ToolCall, ...]:
    calls: list[ToolCall] = []
    listed = as_list(message.get("tool_calls")) or [{"function": message.get("function_call")}]
    for call in map(as_object, listed):
        called = as_object(call.get("function") or call.get("custom"))
        arguments = called.get("arguments", called.get("input"))
        calls += tool_call(call.get("id"), called.get("name"), arguments)
    return tuple(calls)


def _read_message(message: Object) -> tuple[thinking.Parted, str]:
    """What the model said, and the words of its refusal if the provider set those apart."""
    content = message.get("content")
    texts, thoughts, refusal = [], [], as_text(message.get("refusal"))
    for piece in content if isinstance(content, list) else [content]:
        match piece:
            case {"type": "thinking" | "reasoning"} | {"thought": True}:
                thoughts.append(_first_text(as_object(piece), "thinking", "reasoning", "text"))
            case {"type": "refusal", "refusal": str(words)}:
                refusal = refusal or words
            case str(words) | {"text": str(words)}:
                texts.append(words)
    # Servers repeat the same reasoning under several of these names.
    reasoning = _first_text(message, "reasoning", "reasoning_content", "reasoning_details")
    return thinking.gather(texts, [reasoning, *thoughts]), refusal.strip()


def _first_text(fields: Object, *names: str) -> str:
    return next(filter(None, (_plain(fields.get(name)) for name in names)), "")


def _plain(value: object) -> str:
    """The text of a string, or of a list of parts."""
    parts = map(as_object, as_list(value))
    return as_text(value) or "".join(as_text(p.get("text") or p.get("summary")) for p in parts)


def _find_block(document: Object, choice: Object, reasons: tuple[str, str]) -> str | None:
    if categories := filtered_categories(choice.get("content_filter_results")):
        return f"content_filter: {', '.join(categories)}"
    prompt_reason = as_text(as_object(document.get("promptFeedback")).get("blockReason"))
    return finishes.block_signal(*reasons, prompt_reason)


def _find_problem(document: Object, choice: Object) -> Problem | None:
    if choice.get("error"):
        return read_problem(choice)
    minimax = as_object(document.get("base_resp"))
    if (code := minimax.get("status_code")) and isinstance(code, int):
        return Problem(as_text(minimax.get("status_msg")), label=str(code))
    return None


def read_usage(usage: Object) -> Usage | None:
    """None if the reply does not report its tokens."""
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
