"""The blocking and the awaitable form of each operation, with its arguments checked."""

import asyncio
import re
from collections.abc import Callable, Coroutine
from functools import cache, wraps
from inspect import Parameter, Signature, formatannotation, signature
from typing import Any, ParamSpec, TypeVar, get_args, get_type_hints

from demur.api.jobs import Work, carry_out, wait_for
from demur.api.results import Run
from demur.bench.suite.halting import halted_on_leaving
from demur.engine.errors import InputError

P = ParamSpec("P")
T = TypeVar("T")


def checked(function: Callable[P, T]) -> Callable[P, T]:
    """A value of the wrong kind or out of range raises InputError, before anything is done."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        args, kwargs = _check(function, args, kwargs)
        return function(*args, **kwargs)

    return _published(call, "demur", _spelled_out(function))


def blocking(prepare: Callable[P, Work]) -> Callable[P, Run]:
    def call(*args: P.args, **kwargs: P.kwargs) -> Run:
        return wait_for(checked(prepare)(*args, **kwargs))

    return _published(wraps(prepare)(call), "demur", _spelled_out(prepare, Run))


def awaitable(prepare: Callable[P, Work]) -> Callable[P, Coroutine[Any, Any, Run]]:
    async def call(*args: P.args, **kwargs: P.kwargs) -> Run:
        return await carry_out(await asyncio.to_thread(checked(prepare), *args, **kwargs))

    return _published(wraps(prepare)(call), "demur.aio", _spelled_out(prepare, Run))


def threaded(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """When cancelled, a benchmark ends. Any other function is short, and runs to its end."""

    @wraps(function)
    async def call(*args: P.args, **kwargs: P.kwargs) -> T:
        with halted_on_leaving():
            return await asyncio.to_thread(function, *args, **kwargs)

    return _published(call, "demur.aio", signature(function))


def _published(call: Callable[P, T], module: str, shown: Signature) -> Callable[P, T]:
    """`help` shows this signature, and pickle looks for the function in this module."""
    call.__module__ = module
    vars(call)["__signature__"] = shown
    return call


def _spelled_out(function: Callable[..., object], returns: type | None = None) -> Signature:
    """With each argument that several functions share, in the place of `**more`."""
    own, parameters = signature(function), []
    for one in own.parameters.values():
        if one.kind is not Parameter.VAR_KEYWORD:
            parameters.append(one.replace(annotation=_Brief(one.annotation)))
            continue
        for name, kind in get_type_hints(get_args(one.annotation)[0]).items():
            default = False if kind is bool else None
            parameters.append(
                Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=_Brief(kind))
            )
    return Signature(parameters, return_annotation=_Brief(returns or own.return_annotation))


class _Brief:
    """A type as a reader wants it: without its modules and its bounds."""

    def __init__(self, kind: object) -> None:
        self._kind = kind

    def __repr__(self) -> str:
        text = re.sub(r"\b(?:[a-z_]+\.)+", "", formatannotation(self._kind))
        text = re.sub(r"Annotated\[(\w+), \w+\(.*?\)\]", r"\1", text)
        return re.sub(r"Optional\[(\w+)\]", r"\1 | None", text)


def _unwrapped(value: Any, *, frames: bool) -> Any:
    """numpy's and pandas' values as Python's own. With `frames`, a table keeps its index."""
    if type(value) is dict:
        return {key: _unwrapped(one, frames=frames) for key, one in value.items()}
    if type(value) in (list, tuple):
        return [_unwrapped(one, frames=frames) for one in value]
    if hasattr(value, "tolist") and not (frames and hasattr(value, "to_json")):
        return value.tolist()
    return value


def _check(function: Callable[..., object], args: Any, kwargs: Any) -> tuple[Any, Any]:
    from pydantic import ValidationError

    own = signature(function)
    try:
        bound = own.bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"{function.__name__}() {error}") from None
    named = {**dict(zip(own.parameters, bound.args, strict=False)), **bound.kwargs}
    named = {name: _unwrapped(value, frames=name == "data") for name, value in named.items()}
    try:
        return (), _validator(function)(**named)
    except ValidationError as error:
        first = error.errors()[0]
        name = first["loc"][0]
        if first["type"] == "extra_forbidden":
            raise TypeError(
                f"{function.__name__}() got an unexpected keyword argument {name!r}"
            ) from None
        # Of a union's complaints, those that it is not this or that type would each mislead.
        causes = [
            one["msg"]
            for one in error.errors()
            if one["loc"][0] == name and not re.search("_type$|^is_instance|_str$", one["type"])
        ]
        cause = causes[0] if causes else "It, or a value in it, is of the wrong type"
        # The value is not repeated: an endpoint or an environment may hold a key.
        raise InputError(
            f"{function.__name__}() cannot take that {name}. {cause}; "
            f"help(demur.{function.__name__}) shows what it takes."
        ) from None


@cache
def _validator(function: Callable[..., object]) -> Callable[..., dict[str, Any]]:
    from pydantic import ConfigDict, validate_call

    @wraps(function)
    def arguments(**named: Any) -> dict[str, Any]:
        return named

    config = ConfigDict(arbitrary_types_allowed=True, extra="forbid")
    return validate_call(config=config)(arguments)
