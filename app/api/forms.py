"""Makes a public function from a record of options and the command that takes it.

The function has the parameters of the record's constructor, so editors complete and check them.
"""

import asyncio
import re
from collections.abc import Callable, Coroutine, Mapping, Sequence
from functools import wraps
from inspect import Parameter, Signature, cleandoc, formatannotation, signature
from types import NoneType
from typing import Any, ParamSpec, TypeVar, cast, get_args, get_origin

from demur.api.jobs import Work, carry_out, wait_for
from demur.api.results import Run
from demur.bench.suite.halting import halted_on_leaving
from demur.options.checking import filled
from demur.options.fields import Options, is_bounded, members, options_of
from demur.options.running import Frame

P = ParamSpec("P")
R = TypeVar("R", bound=Options)
T = TypeVar("T")

# For each blocking function that sends calls, the function that only prepares the work.
_PREPARING: dict[Callable[..., object], Callable[..., Work]] = {}


def function(record: Callable[P, R], command: Callable[[R], T]) -> Callable[P, T]:
    """A value of the wrong kind or out of range raises InputError, before anything is done."""
    kind, name = cast(type[R], record), command.__name__
    returns = signature(command).return_annotation
    shown = _signature(kind, returns)
    tables = {key for key, one in options_of(kind).items() if Frame in members(one.kind)}

    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            given = shown.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{name}() {error}") from None
        plain = {key: _unwrapped(value, frames=key in tables) for key, value in given.items()}
        return command(filled(kind, plain, name))

    # pickle finds a function by its module and name.
    call.__module__, call.__name__, call.__qualname__ = "demur", name, name
    call.__doc__ = _help(kind, command)
    vars(call)["__signature__"] = shown
    call.__annotations__ = {key: one.kind for key, one in options_of(kind).items()}
    call.__annotations__["return"] = returns
    return call


def sending(record: Callable[P, R], command: Callable[[R], Work]) -> Callable[P, Run]:
    """A function that carries out the command's work, and waits for it."""
    prepare = function(record, command)

    @wraps(prepare)
    def call(*args: P.args, **kwargs: P.kwargs) -> Run:
        return wait_for(prepare(*args, **kwargs))

    vars(call)["__signature__"] = signature(prepare).replace(return_annotation=_Brief(Run))
    call.__annotations__ = prepare.__annotations__ | {"return": Run}
    _PREPARING[call] = prepare
    return call


def awaitable(blocking: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """When cancelled, a sweep or a benchmark stops. Any other function runs to its end."""

    @wraps(blocking)
    async def call(*args: P.args, **kwargs: P.kwargs) -> T:
        if prepare := _PREPARING.get(blocking):
            return cast(T, await carry_out(await asyncio.to_thread(prepare, *args, **kwargs)))
        with halted_on_leaving():
            return await asyncio.to_thread(blocking, *args, **kwargs)

    call.__module__ = "demur.aio"
    return call


def _signature(record: type[Options], returns: object) -> Signature:
    parameters = [
        Parameter(
            name,
            Parameter.POSITIONAL_OR_KEYWORD if option.positional else Parameter.KEYWORD_ONLY,
            default=option.default,
            annotation=_Brief(option.kind),
        )
        for name, option in options_of(record).items()
    ]
    return Signature(parameters, return_annotation=_Brief(returns))


def _help(record: type[Options], command: Callable[..., object]) -> str:
    """What the command does, what only Python needs to know of it, and each option's help."""
    each = "\n".join(f"{name}: {option.flag.help}" for name, option in options_of(record).items())
    return "\n\n".join(cleandoc(text) for text in (record.__doc__, command.__doc__, each) if text)


class _Brief:
    """A type as a reader wants it: without its modules and its bounds."""

    def __init__(self, kind: object) -> None:
        self._kind = kind

    def __repr__(self) -> str:
        return _brief(self._kind)


def _brief(kind: Any) -> str:
    origin, arguments = get_origin(kind), get_args(kind)
    if len(members(kind)) > 1:
        return " | ".join(map(_brief, arguments))
    if is_bounded(kind):
        return _brief(arguments[0])
    if origin in (Sequence, Mapping):
        return f"{origin.__name__}[{', '.join(map(_brief, arguments))}]"
    return "None" if kind is NoneType else re.sub(r"\b(?:[a-z_]+\.)+", "", formatannotation(kind))


def _unwrapped(value: Any, *, frames: bool) -> Any:
    """numpy's and pandas' values as Python's own. With `frames`, a table keeps its index."""
    if type(value) is dict:
        return {key: _unwrapped(one, frames=frames) for key, one in value.items()}
    if type(value) in (list, tuple):
        return [_unwrapped(one, frames=frames) for one in value]
    if hasattr(value, "tolist") and not (frames and hasattr(value, "to_json")):
        return value.tolist()
    return value
