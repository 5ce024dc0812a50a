"""The transport for models that are the user's own Python functions."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import ExitStack
from functools import partial
from inspect import isawaitable, iscoroutinefunction
from typing import Any, Self

from demur.engine.calls import Reply, Request
from demur.engine.seams import Action, Failure, Transport
from demur.plugins import SlowDown, Stop
from demur.providers.dialects.loose import as_amount
from demur.providers.functions import replies as function_replies
from demur.providers.functions.arguments import MESSAGES, PASSAGES, TOOLS
from demur.providers.functions.loading import Function, describe
from demur.providers.functions.naming import keeping_names
from demur.providers.functions.output import printing_aside
from demur.providers.functions.threads import daemons, side_loop

Attempt = Reply | Failure


class WithFunctions:
    """Calls the functions, and hands every other request to `others`. Use it with `async with`."""

    def __init__(
        self, others: Transport, functions: Mapping[str, Function], notify: Callable[[str], None]
    ) -> None:
        self.quotas = others.quotas
        self._others = others
        self._functions = functions
        self._notify = notify
        self._warned: set[tuple[str, str]] = set()
        self._stack = ExitStack()

    async def __aenter__(self) -> Self:
        if self._functions:
            self._stack.enter_context(printing_aside())
        self._stack.enter_context(keeping_names())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._stack.close()

    def send(self, request: Request, *, fresh: bool = False) -> Coroutine[Any, Any, Attempt]:
        """Nothing that a function does makes it raise. The caller sets the deadline."""
        function = self._functions.get(request.model)
        if function is None:
            return self._others.send(request, fresh=fresh)
        return self._run(function, request)

    async def _run(self, function: Function, request: Request) -> Attempt:
        taken = function.arguments.taken
        if request.data and request.data.get(PASSAGES) and PASSAGES not in taken:
            cause = "it has no parameter for the passages, by which its replies would be scored"
            mend = "Write it as f(query, passages). One that retrieves them itself may ignore them."
            return Failure(Action.STOP_MODEL, cause, mend)
        around = request.conversation
        if around and (around.before or around.after) and MESSAGES not in taken:
            cause = "a prompt is part of a conversation, and it has no parameter for that"
            mend = "Give it one named `messages`, as in f(messages)."
            return Failure(Action.STOP_MODEL, cause, mend)
        if request.settings.system and "system" not in taken:
            self._warn(request.model, "system", "the system prompt")
        if around and around.tools and TOOLS not in taken:
            self._warn(request.model, TOOLS, "the tools that a conversation offers")
        positions, keywords = function.arguments.of(request)
        start: Callable[[], object] = partial(function.call, *positions, **keywords)
        try:
            if not iscoroutinefunction(function.call):
                # Only calling it shows whether a wrapper hands back something to await.
                ended = await asyncio.wrap_future(daemons().submit(_call, function, start))
                if isinstance(ended, Reply | Failure):
                    return ended
                start = partial(_same, ended)
            running = asyncio.run_coroutine_threadsafe(_await(function, start), side_loop())
        except RuntimeError as error:
            return Failure(Action.RETRY, str(error), "Lower --concurrency.")
        return await asyncio.wrap_future(running)

    def _warn(self, model: str, parameter: str, what: str) -> None:
        if (model, parameter) not in self._warned:
            self._warned.add((model, parameter))
            self._notify(
                f"Warning: {model} has no free parameter `{parameter}`, so it does not get {what}."
            )


def _call(function: Function, start: Callable[[], object]) -> Attempt | Awaitable[object]:
    try:
        returned = start()
        return returned if isawaitable(returned) else _read(function, returned)
    except BaseException as error:
        return _failed(function, error)


async def _await(function: Function, start: Callable[[], object]) -> Attempt:
    try:
        returned = start()
        return _read(function, await returned if isawaitable(returned) else returned)
    except BaseException as error:
        # A cancellation is the function's own, or else the deadline's and nobody reads this.
        return _failed(function, error)


def _same(value: object) -> object:
    return value


def _read(function: Function, returned: object) -> Attempt:
    attempt = function_replies.read(returned)
    if reply := attempt if isinstance(attempt, Reply) else attempt.unusable:
        function.redactor.scrub(reply, f"{reply.text}{reply.tool_calls}".encode(errors="replace"))
    return attempt


def _failed(function: Function, error: BaseException) -> Failure:
    cause = describe(error, function.redactor)
    if isinstance(error, SlowDown):
        mend = "Lower --concurrency or --rpm, or resume later."
        return Failure(Action.SLOW_DOWN, cause, mend, as_amount(error.wait_s))
    # It may have paid for calls of its own before it raised.
    if isinstance(error, Stop):
        return Failure(Action.STOP_MODEL, cause, "Resume once that is mended.", billed=True)
    return Failure(Action.RETRY, cause, "Mend the function, then resume.", billed=True)
