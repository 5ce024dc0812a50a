"""Reads what a function returned."""

from collections.abc import Mapping
from functools import partial
from typing import SupportsFloat

from msgspec.structs import astuple, replace

from demur.engine.calls import Outcome, Reply, Usage
from demur.engine.conversation import ToolCall
from demur.engine.seams import Action, Failure
from demur.providers.dialects import thinking
from demur.providers.dialects.loose import as_amount
from demur.providers.dialects.replies import TOO_LONG, is_too_long, outcome_of, tool_call

_AMOUNTS = ("cost_usd", "input_tokens", "output_tokens")
_FLAGS = ("blocked", "truncated")
_ABSENT = object()
_MEND = (
    "Return a string, or a mapping or object with `text` and optionally "
    f"{', '.join(('tool_calls', *_AMOUNTS, *_FLAGS))}."
)


def read(returned: object) -> Reply | Failure:
    """Anything that is not a reply stops the model: a guess at it could pass for an answer."""
    if returned is None or isinstance(returned, str):
        returned = {"text": returned}
    field = partial(_field, returned)
    text, faults = field("text", _ABSENT), []
    if (calls := _tool_calls(field("tool_calls"))) is None:
        faults.append("`tool_calls` that are not a list, each with a `name` and JSON `arguments`")
    elif calls and text is _ABSENT:
        text = field("content")
    flags = {name: field(name) for name in _FLAGS}
    for name, flag in flags.items():
        if flag not in (None, True, False):
            faults.append(f"a `{name}` that is not true or false")
    if text is _ABSENT and not flags["blocked"]:
        faults.append(f"a value of type {type(returned).__name__}, with no `text`")
    elif text is not _ABSENT and not isinstance(text, str | None):
        faults.append(f"a `text` of type {type(text).__name__}")
    amounts = []
    for name in _AMOUNTS:
        given = field(name)
        amounts.append(amount := _amount(given))
        if amount is None and given is not None:
            faults.append(f"a `{name}` that is not a number of 0 or more")
    cost_usd, tokens_in, tokens_out = amounts

    # The journal takes no subclass of str.
    reply = Reply(Outcome.ANSWERED, str.__str__(text) if isinstance(text, str) else "")
    reply.cost_usd, reply.tool_calls = cost_usd, calls or ()
    if tokens_in is not None and tokens_out is not None and tokens_in + tokens_out:
        reply.usage = Usage(int(tokens_in), int(tokens_out))
    too_long = is_too_long(reply.text)
    if too_long:
        reply.text = ""
    if faults:
        cause = f"it returned {faults[0]}"
        return Failure(Action.STOP_MODEL, cause, _MEND, unusable=reply, billed=True)
    if too_long:
        return replace(TOO_LONG, mend="Have the function return less.", unusable=reply)
    said = thinking.part(reply.text)
    reply.text, reply.reasoning = said.text, said.reasoning
    if flags["blocked"]:
        reply.outcome, reply.detail = Outcome.BLOCKED, "blocked"
    elif flags["truncated"]:
        reply.outcome = Outcome.TRUNCATED
    else:
        reply.outcome = outcome_of(said, (), calls_tool=bool(calls))
    return reply


def _field(holder: object, name: str, default: object = None) -> object:
    if isinstance(holder, Mapping):
        return holder.get(name, default)
    return getattr(holder, name, default)


def _tool_calls(listed: object) -> tuple[ToolCall, ...] | None:
    """Plain, or as the vendors' libraries give them. None if one cannot be read."""
    if not isinstance(listed, list | tuple):
        return () if listed is None else None
    calls: list[ToolCall] = []
    for call in listed:
        called = _field(call, "function") or call
        given = (_field(called, name) for name in ("arguments", "args", "input"))
        arguments = next((value for value in given if value is not None), None)
        try:
            calls += tool_call(_field(call, "id"), _field(called, "name"), arguments)
        except (TypeError, ValueError, RecursionError):
            return None
    # The journal takes no subclass of str.
    plain = tuple(ToolCall(*map(str.__str__, astuple(call))) for call in calls)
    return plain if len(plain) == len(listed) else None


def _amount(value: object) -> float | None:
    """Also of a Decimal, or of one of NumPy's numbers."""
    if isinstance(value, SupportsFloat) and not isinstance(value, int):
        value = float(value)
    return as_amount(value)
