"""One word for reasoning effort, in each provider's own fields."""

import re

from msgspec.structs import replace

from demur.engine.calls import Request
from demur.providers.dialects.loose import Object

_CLAUDE = re.compile(r"claude(?:-(?:[a-z]+-)?(\d{1,2})(?!\d)(?:[-.](\d{1,2})(?!\d))?)?")
_SMALLEST_BUDGET = 1024
_BUDGET_SHARES = {"minimal": 0.0, "low": 0.2, "medium": 0.5}
_LARGEST_SHARE = 0.8
# Anthropic's API needs a cap, and every Claude model accepts this one.
CLAUDE_DEFAULT_CAP = 4096
# Every Claude that takes a thinking budget accepts a cap of this size, and some no larger.
_CLAUDE_SAFE_CAP = 32_000


def claude_version(model_name: str) -> tuple[int, int] | None:
    """None for another family, and (0, 0) for a Claude whose name holds no version."""
    found = _CLAUDE.search(model_name)
    return (int(found[1] or 0), int(found[2] or 0)) if found else None


def sent_cap(request: Request, default: int | None = None) -> int | None:
    """The token cap as Anthropic's and Bedrock's APIs are told it, and so as they may bill.

    A thinking budget comes on top of the cap, unless the cap has room to think that holds it.
    """
    effort, name = request.settings.effort, request.model.partition("/")[2]
    cap = request.settings.max_tokens or default
    # Nova takes no cap at this effort. The user's own is sent even so, since none is ever dropped.
    if cap is None or (effort == "high" and "amazon.nova" in name and request.roomy):
        return default
    if effort in (None, "none") or request.room >= _SMALLEST_BUDGET:
        return cap
    if not (3, 7) <= (claude_version(name) or (0, 0)) < (4, 6):
        return cap
    return max(cap, min(cap + _budget(effort, cap), _CLAUDE_SAFE_CAP))


def for_thinking(request: Request) -> Request:
    """The request with the cap that a thinking budget is a share of: its room, if it has one."""
    if request.room < _SMALLEST_BUDGET:
        return request
    return replace(request, settings=replace(request.settings, max_tokens=request.room))


def _budget(effort: str, cap: int) -> int:
    return max(_SMALLEST_BUDGET, int(_BUDGET_SHARES.get(effort, _LARGEST_SHARE) * cap))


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
    version = claude_version(model_name) or (0, 0)
    if effort == "none":
        # With no tools to think between, the lowest setting of these models is no thinking.
        always_on = "sonnet" in model_name and version >= (5, 5)
        return {"thinking": {"type": "between_tools" if always_on else "disabled"}}
    # Only the old models are listed, since that list cannot grow.
    if (3, 0) <= version < (4, 6):
        budget = _budget(effort, cap or CLAUDE_DEFAULT_CAP)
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
