"""Checks the values of a record against the types and bounds of its fields."""

import operator
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, TypeVar, get_args, get_origin

from demur.engine.errors import InputError
from demur.options.fields import Options, Range, is_bounded, members, options_of

R = TypeVar("R", bound=Options)

_COMPARISONS = {
    "ge": "greater than or equal to",
    "gt": "greater than",
    "le": "less than or equal to",
    "lt": "less than",
}
_TRUTHS: dict[object, bool] = {
    **dict.fromkeys((1, "1", "true", "t", "yes", "y", "on"), True),
    **dict.fromkeys((0, "0", "false", "f", "no", "n", "off"), False),
}
# By the type that is wanted and the type that was given.
_INCONVERTIBLE = {
    (int, str): "integer, unable to parse string as an integer",
    (int, float): "integer, got a number with a fractional part",
    (float, str): "number, unable to parse string as a number",
    (bool, str): "boolean, unable to interpret input",
    (bool, int): "boolean, unable to interpret input",
}


class _WrongType(Exception):
    pass


class _WrongValue(Exception):
    """The type fits, but the value is not one of the choices, or is out of bounds."""


def filled(record: type[R], given: Mapping[str, Any], function: str) -> R:
    """The record with these values. Raises InputError, which names the Python `function`."""
    options, values = options_of(record), {}
    for name, value in given.items():
        option = options[name]
        try:
            values[name] = _fit(value, option.kind, option.spelling)
        except (_WrongType, _WrongValue) as error:
            # The value is not repeated, because an endpoint or an environment may hold a key.
            cause = str(error) or "It, or a value in it, is of the wrong type"
            raise InputError(
                f"{function}() cannot take that {name}. {cause}; "
                f"help(demur.{function}) shows what it takes."
            ) from None
    return record(**values)


def _fit(value: Any, kind: Any, flag: str) -> Any:
    if kind is Any or type(value) is kind:
        return value
    origin, arguments = get_origin(kind) or kind, get_args(kind)
    if len(members(kind)) > 1:
        return _fit_any(value, arguments, flag)
    if is_bounded(kind):
        return _within(_fit(value, arguments[0], flag), arguments[1], flag)
    if origin is Literal:
        if isinstance(value, str) and value in arguments:
            return arguments[arguments.index(value)]
        *others, last = map(repr, arguments)
        raise _WrongValue(f"Input should be {', '.join(others)} or {last}")
    if kind in (int, float, bool):
        return _converted(value, kind)
    if not isinstance(value, origin) or (origin is Sequence and isinstance(value, str | bytes)):
        raise _WrongType
    if origin is Sequence:
        return [_fit(item, arguments[0], flag) for item in value]
    if origin is Mapping:
        return {_fit(k, arguments[0], flag): _fit(v, arguments[1], flag) for k, v in value.items()}
    # A member of a StrEnum becomes plain text.
    return str.__str__(value) if kind is str else value


def _fit_any(value: Any, kinds: Sequence[Any], flag: str) -> Any:
    """Of a union's complaints, one about the value says more than one about the type."""
    wrong = []
    for kind in kinds:
        with suppress(_WrongType):
            try:
                return _fit(value, kind, flag)
            except _WrongValue as error:
                wrong.append(error)
    raise wrong[0] if wrong else _WrongType


def _converted(value: Any, kind: type) -> Any:
    """A value may come from a table or the environment, so 5.0 and "5" are taken for 5."""
    with suppress(KeyError, TypeError, ValueError, ArithmeticError):
        if kind is bool:
            return _TRUTHS[value.lower() if isinstance(value, str) else value]
        if kind is float:
            return kind(value)
        if isinstance(value, str):
            return kind(re.sub(r"\.0+\s*$", "", value))
        if kind(value) == value:
            return kind(value)
    why = _INCONVERTIBLE.get((kind, type(value)))
    raise _WrongValue(f"Input should be a valid {why}") if why else _WrongType


def _within(number: float, allowed: Range, flag: str) -> float:
    for comparison, bound in allowed.bounds().items():
        if number == allowed.also or getattr(operator, comparison)(number, bound):
            continue
        if allowed.error:
            raise InputError(f"{flag} {allowed.error.format(number)}")
        raise _WrongValue(f"Input should be {_COMPARISONS[comparison]} {bound}")
    return number
