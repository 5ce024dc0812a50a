"""One word for reasoning effort, in each provider's own fields."""

import re

from demur.providers.loose import Object

_CLAUDE = re.compile(r"claude(?:-(?:[a-z]+-)?(\d{1,2})(?!\d)(?:[-.](\d{1,2})(?!\d))?)?")
_SMALLEST_BUDGET = 1024
_BUDGET_SHARES = {"minimal": 0.0, "low": 0.2, "medium": 0.5}
_LARGEST_SHARE = 0.8
# Anthropic's API needs a cap, and every Claude model accepts this one.
CLAUDE_DEFAULT_CAP = 4096


def claude_version(model_name: str) -> tuple[int, int] | None:
    """None for another family, and (0, 0) for a Claude whose name holds no version."""
    found = _CLAUDE.search(model_name)
    return (int(found[1] or 0), int(found[2] or 0)) if found else None


def flat(effort: str, model_name: str, cap: int | None) -> Object:
    return {"reasoning_effort": effort}


def nested(effort: str, model_name: str, cap: int | None) -> Object:
    return {"reasoning": {"effort": effort}}


def switched(effort: str, model_name: str, cap: int | None) -> Object:
    if effort == "none":
        return {"thinking": {"type": "disabled"}}
    return {"thinking": {"type": "enabled"}, "reasoning_effort": effort}


def templated(effort: str, model_name: str, cap: int | None) -> Object:
    if effort == "none":
        return {"chat_template_kwargs": {"enable_thinking": False}}
    return {"chat_template_kwargs": {"enable_thinking": True}, "reasoning_effort": effort}


def claude(effort: str, model_name: str, cap: int | None) -> Object:
    if effort == "none":
        return {"thinking": {"type": "disabled"}}
    # Only the old models are listed, since that list cannot grow.
    if (3, 0) <= (claude_version(model_name) or (0, 0)) < (4, 6):
        share = _BUDGET_SHARES.get(effort, _LARGEST_SHARE)
        budget = max(_SMALLEST_BUDGET, int(share * (cap or CLAUDE_DEFAULT_CAP)))
        return {"thinking": {"type": "enabled", "budget_tokens": budget}}
    level = "low" if effort == "minimal" else effort
    return {"thinking": {"type": "adaptive"}, "output_config": {"effort": level}}


def converse(effort: str, model_name: str, cap: int | None) -> Object:
    if "claude" in model_name:
        fields = claude(effort, model_name, cap)
    elif "gpt-oss" in model_name:
        fields = flat(effort, model_name, cap)
    elif "nova" in model_name and effort == "none":
        fields = {"reasoningConfig": {"type": "disabled"}}
    elif "nova" in model_name:
        fields = {"reasoningConfig": {"type": "enabled", "maxReasoningEffort": effort}}
    else:
        return {"outputConfig": {"effort": effort}}
    return {"additionalModelRequestFields": fields}
