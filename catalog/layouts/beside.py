"""What a tool's record says about a prompt, as columns that `--by` can use."""

from typing import Any

from demur.catalog.reading.layout import Values
from demur.catalog.reading.names import fold
from demur.catalog.reply_columns import names_a_reply

_LONGEST = 200
# As columns, these would say what was asked, or how the call ended.
_TAKEN = frozenset(
    {"id", "prompt", "system", "systemprompt", "tools", "model", "trial", "outcome", "simulated"}
    | {"error", "errormessage", "exception", "status", "statuscode", "blocked", "truncated"}
    | {"reasoning", "thinking", "finish", "finishreason", "stopreason", "input", "context"}
    | {"instruction", "passage", "options", "choices"}
)


def as_object(value: Any) -> Values:
    return value if isinstance(value, dict) else {}


def described(*objects: Any) -> Values:
    """The short, plain values of these objects."""
    return {
        name: value
        for each in objects
        for name, value in as_object(each).items()
        if isinstance(value, str | int | float) and len(str(value)) <= _LONGEST
        if fold(name) not in _TAKEN and not names_a_reply(name) and not name.startswith("_")
    }
