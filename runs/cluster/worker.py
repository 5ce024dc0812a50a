"""What runs on a Dask worker: it makes the attempts that a driver leases to it.

They are not Dask tasks, which Dask may steal or run again. Every exchange is numbered, so the
driver can repeat one whose answer was lost.
"""

import asyncio
import os
import sys
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from typing import Any

from demur import __version__
from demur.engine.calls import Reply, provider_of
from demur.engine.codec import Decoder, encode
from demur.engine.errors import InputError
from demur.engine.seams import Action, Failure
from demur.providers.endpoints import load_environment, resolve
from demur.providers.functions.transport import WithFunctions
from demur.providers.http.transport import HttpTransport
from demur.providers.profiles import is_function
from demur.runs.cluster.messages import (
    INHERITED,
    OP,
    POLL_S,
    Ended,
    Inherited,
    Lease,
    News,
    Opening,
    Orders,
    Place,
    Welcome,
)
from demur.runs.sweep.access import load_functions
from demur.runs.sweep.open_files import raise_open_file_limit
from demur.runs.sweep.signals import forgiving, leave_signals_to_the_driver

# A driver that is silent for this long is taken for dead. One that is only suspended comes back
# for replies that are paid for, and keeping them costs little.
ABANDONED_S = 7 * 24 * 3600.0

_ORDERS: Decoder[Orders] = Decoder(Orders)
_sessions: dict[str, "_Session"] = {}
# The revisions that each function had when this process imported it.
_imported: dict[str, list[str]] = {}


def install(dask_worker: Any) -> str:
    """Returns demur's version. Drivers of every version call this, so its name must stay."""
    if INHERITED in os.environ and OP not in dask_worker.handlers:
        leave_signals_to_the_driver()
        sys.stdout = sys.stderr = forgiving(sys.stderr)
    dask_worker.handlers[OP] = exchange
    return __version__


async def exchange(session: str, verb: str, number: int, data: bytes) -> bytes | None:
    """None says that there is no such session."""
    if verb == "open":
        return encode(await _open(session, Decoder(Opening).decode(data)))
    if (found := _sessions.get(session)) is None:
        return None
    found.heard = True
    if verb == "news":
        return await found.news(number)
    if verb == "orders":
        found.obey(number, _ORDERS.decode(data))
    elif verb == "close":
        await _close(session)
    return b""


async def _open(name: str, opening: Opening) -> Welcome:
    session = _Session()
    try:
        places = await session.open(opening)
    except Exception as error:
        await session.close()
        # An unexpected error's message could hold a key, so only its type is sent.
        unexpected = f"It met an unexpected {type(error).__name__}. Try the command there alone."
        return Welcome(fault=str(error) if isinstance(error, InputError) else unexpected)
    _sessions[name] = session
    session.watch = asyncio.create_task(_close_when_abandoned(name, session))
    return Welcome(places=places, open_files=raise_open_file_limit(), takes=session.takes)


async def _close_when_abandoned(name: str, session: "_Session") -> None:
    silent = 0
    while name in _sessions and silent < ABANDONED_S / POLL_S:
        session.heard = False
        await asyncio.sleep(POLL_S)
        silent = 0 if session.heard else silent + 1
    await _close(name)


async def _close(name: str) -> None:
    if session := _sessions.pop(name, None):
        await session.close()


class _Session:
    """One driver's transport on this worker."""

    def __init__(self) -> None:
        self.heard = True
        self.takes: dict[str, list[str]] = {}
        self.watch: asyncio.Task[None] | None = None
        self._stack = AsyncExitStack()
        self._running: dict[int, asyncio.Task[None]] = {}
        self._orders_number = self._news_number = 0
        self._told = b""
        self._untold = News()
        self._has_news = asyncio.Event()

    async def open(self, opening: Opening) -> dict[str, Place]:
        """Raises InputError."""
        inherited: Inherited = Decoder(Inherited).decode(os.environ.get(INHERITED, "{}").encode())
        environ = load_environment() if inherited.environ is None else inherited.environ
        named = opening.named | inherited.named
        providers = {provider_of(m) for m in opening.models if not is_function(m, named)}
        endpoints = {name: resolve(name, environ, named) for name in sorted(providers)}
        for name in set(opening.simulated) - providers:
            with suppress(InputError):
                endpoints[name] = resolve(name, environ, named)
        _refuse_stale_code(opening.revisions)
        # A module may take long to import, or run an event loop of its own.
        functions = await asyncio.to_thread(load_functions, opening.models, named, environ)
        self.takes = {model: sorted(own.arguments.taken) for model, own in functions.items()}
        _imported.update(opening.revisions | _imported)
        http = HttpTransport(endpoints, self._notify, stream=opening.stream)
        self._http = await self._stack.enter_async_context(http)
        sender = WithFunctions(http, functions, self._notify)
        self._sender = await self._stack.enter_async_context(sender)
        places = {name: Place(e.public_url, e.local) for name, e in endpoints.items()}
        for name in places.keys() & opening.simulated:
            places[name].simulator = await http.is_simulator(name)
        return places

    async def close(self) -> None:
        for task in self._running.values():
            task.cancel()
        await self._stack.aclose()

    def obey(self, number: int, orders: Orders) -> None:
        if number <= self._orders_number:
            return
        self._orders_number = number
        for lease in orders.leases:
            self._running[lease.id] = asyncio.create_task(self._attempt(lease))
        for cancelled in orders.cancelled:
            if task := self._running.pop(cancelled, None):
                task.cancel()

    async def news(self, number: int) -> bytes:
        """All that has ended, as soon as anything has. It is kept until the next is asked for."""
        if number > self._news_number and not self._has_news.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_S):
                    await self._has_news.wait()
        # The same question may have come twice, and been answered meanwhile.
        if number > self._news_number:
            self._untold.quotas = dict(self._sender.quotas)
            self._untold.streamed = self._http.streamed()
            self._news_number, self._told, self._untold = number, encode(self._untold), News()
            self._has_news.clear()
        return self._told

    async def _attempt(self, lease: Lease) -> None:
        try:
            if lease.stream:
                self._http.stream(lease.request.model)
            came = await self._sender.send(lease.request, fresh=lease.fresh)
        except Exception as error:
            # Its message could hold a key.
            cause = f"an unexpected {type(error).__name__} on a worker"
            mend = "Resume without the cluster to see where it arises."
            came = Failure(Action.STOP_MODEL, cause, mend, billed=True)
        self._running.pop(lease.id, None)
        self._untold.ended.append(
            Ended(lease.id, came, None) if isinstance(came, Reply) else Ended(lease.id, None, came)
        )
        self._has_news.set()

    def _notify(self, text: str) -> None:
        self._untold.notices.append(text)
        self._has_news.set()


def _refuse_stale_code(revisions: Mapping[str, list[str]]) -> None:
    for model, wanted in revisions.items():
        if not set(wanted) <= set(had := _imported.get(model, wanted)):
            raise InputError(
                f"{model} was imported as revision {', '.join(had)}, and that code is still "
                "loaded. Restart the workers."
            )
