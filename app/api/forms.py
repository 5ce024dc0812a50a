"""The blocking and the awaitable form of each operation, with its arguments checked."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import cache, wraps
from inspect import signature
from typing import Any, ParamSpec, TypeVar

from demur.api.jobs import Job, carry_out, wait_for
from demur.api.results import Run
from demur.engine.errors import InputError

P = ParamSpec("P")
T = TypeVar("T")


def checked(function: Callable[P, T]) -> Callable[P, T]:
    """A value of the wrong kind or out of range raises InputError, before anything is done."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        args, kwargs = _check(function, args, kwargs)
        return function(*args, **kwargs)

    return call


def blocking(prepare: Callable[P, Job]) -> Callable[P, Run]:
    def call(*args: P.args, **kwargs: P.kwargs) -> Run:
        return wait_for(checked(prepare)(*args, **kwargs))

    return _named_after(prepare, call)


def awaitable(prepare: Callable[P, Job]) -> Callable[P, Coroutine[Any, Any, Run]]:
    async def call(*args: P.args, **kwargs: P.kwargs) -> Run:
        return await carry_out(await asyncio.to_thread(checked(prepare), *args, **kwargs))

    return _named_after(prepare, call)


def threaded(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    @wraps(function)
    async def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.to_thread(function, *args, **kwargs)

    return call


def _named_after(prepare: Callable[..., Job], call: Callable[P, T]) -> Callable[P, T]:
    named = wraps(prepare)(call)
    vars(named)["__signature__"] = signature(prepare).replace(return_annotation=Run)
    return named


def _check(function: Callable[..., object], args: Any, kwargs: Any) -> tuple[Any, Any]:
    from pydantic import ValidationError

    own = signature(function)
    try:
        bound = own.bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"{function.__name__}() {error}") from None
    named = {**dict(zip(own.parameters, bound.args, strict=False)), **bound.kwargs}
    try:
        return (), _validator(function)(**named)
    except ValidationError as error:
        first = error.errors()[0]
        name = first["loc"][0]
        if first["type"] == "extra_forbidden":
            raise TypeError(
                f"{function.__name__}() got an unexpected keyword argument {name!r}"
            ) from None
        # The value is not repeated: an endpoint or an environment may hold a key.
        raise InputError(
            f"{function.__name__}() cannot take that {name}. {first['msg']}; "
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
