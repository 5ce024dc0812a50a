"""The parameters that models reject: where each sits in a body, and how an error names it."""

import re

from msgspec.structs import replace

from demur.engine.seams import Action
from demur.providers.dialects.dialect import Peer, Rejected
from demur.providers.dialects.problems import Problem

_PASSED_ON = "additionalModelRequestFields"
_EFFORT = (
    *("reasoning_effort", "reasoning.effort", "thinking", "output_config.effort"),
    *("reasoningConfig", "outputConfig.effort", "chat_template_kwargs.enable_thinking"),
)
OTHER_CAP = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
# With one of these, another model would answer in place of the one that refused.
STAND_INS = ("fallbacks", "models")
PLACES = {
    "temperature": ("temperature", "inferenceConfig.temperature"),
    "top_p": ("top_p", "inferenceConfig.topP", f"{_PASSED_ON}.top_p"),
    "top_k": ("top_k", f"{_PASSED_ON}.top_k"),
    "effort": (*_EFFORT, *(f"{_PASSED_ON}.{place}" for place in _EFFORT)),
    "stop_details": ("additionalModelResponseFieldPaths",),
    **{name: (name,) for name in (*OTHER_CAP, *STAND_INS)},
}
_MENTION = re.compile(
    r"\b(?:(?P<temperature>temperature)|(?P<top_p>top_?p)|(?P<top_k>top_?k)"
    r"|(?P<max_tokens>max_tokens)|(?P<max_completion_tokens>max_completion_tokens)"
    r"|(?P<effort>\w*effort|(?:enable_)?thinking|reasoning(?:config)?(?! model)|output_?config"
    r"|chat_template_kwargs)"
    r"|(?P<stop_details>stop_details|additionalModelResponseFieldPaths))\b",
    re.IGNORECASE,
)
# Validators quote what they were sent, and a prompt may be about temperatures.
_ECHO = re.compile(r"""['"]input['"]:|input_value=""")
_QUOTED = re.compile(r"""[`'"\[](\w{1,64})[`'"\]]""")

_UNSUPPORTED_CODES = ("unsupported_parameter", "unsupported_value", "unknown_parameter")
_UNSUPPORTED = (
    *("unsupported parameter", "unsupported value", "unknown parameter", "unknown name"),
    *("unrecognized request argument", "extra inputs are not permitted", "extraneous key"),
    *("` is deprecated", "cannot both be specified"),
)
# These are also said of prompts, so they count only beside a parameter's name.
_NOT_TAKEN = (
    *("not support", "n't support", "n’t support", "unsupported", "deprecated", "not allowed"),
    *("not permitted", "not enabled", "unknown field", "unrecognized", "instead"),
)
_WRONG_VALUE = ("only", "invalid", "must be", "should be", "does not match")
_OUT_OF_RANGE = ("than or equal", "range", "maximum", "minimum", "between", "must be in")
_TOO_LONG = ("context length", "context window", "context size", "too long", "too large")


def rejection(problem: Problem, cause: str, peer: Peer) -> Rejected | None:
    """The failure, if a bad request was about a parameter and not about the prompt."""
    problem = replace(problem, message=before_echo(problem.message))
    if problem.says(*_TOO_LONG):
        return None
    fields = _mentioned(problem.param) if problem.param else _mentioned(problem.message)
    certain = problem.has(*_UNSUPPORTED_CODES) or problem.says(*_UNSUPPORTED)
    if not certain and not (fields and problem.says(*_NOT_TAKEN)):
        # A cap with a bad value would fail under its other name too.
        fields = [name for name in fields if name not in OTHER_CAP]
        if not fields:
            return None
        if fields[0] != "effort" and problem.says(*_OUT_OF_RANGE):
            # The user gave a wrong value. Falling back on the default would hide that.
            return Rejected(Action.STOP_MODEL, cause, _mend(fields[0]))
        if not problem.param and not problem.says(*_WRONG_VALUE):
            return None
    if "top_p" in fields and problem.says("both"):
        fields.insert(0, "top_p")
    quoted = _QUOTED.search(problem.message)
    name = problem.param or (quoted[1] if quoted else next(iter(fields), ""))
    action = Action.STOP_MODEL if certain else Action.FAIL_CALL
    return Rejected(action, cause, _mend(peer.redactor.excerpt(name)), fields=tuple(fields))


def before_echo(message: str) -> str:
    return _ECHO.split(message, maxsplit=1)[0]


def _mentioned(text: str) -> list[str]:
    return [found.lastgroup for found in _MENTION.finditer(text) if found.lastgroup]


def _mend(name: str) -> str:
    if name in OTHER_CAP:
        return "Run this model with no token cap, or give the cap as an extra field that it knows."
    return f"Run this model without {name or 'that setting'}, or with a value that it accepts."
