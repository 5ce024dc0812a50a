"""What runs on a Dask worker: a plugin that holds each driver's session, and the task of a block.

A task carries no cells. It offers itself to the driver, which deals it some, so Dask may steal it
or run it again. Every exchange is numbered, so the driver can repeat one whose answer was lost.
"""

import asyncio
import os
import sys
import threading
from collections.abc import Mapping
from concurrent.futures import Future, wait
from contextlib import AsyncExitStack, suppress
from time import monotonic, sleep
from typing import Any

from distributed import WorkerPlugin, get_worker, secede
from msgspec import msgpack

from demur import __version__
from demur.engine.calls import Reply, Request, provider_of
from demur.engine.codec import Decoder, encode
from demur.engine.errors import InputError
from demur.engine.metering import Quota
from demur.engine.seams import Action, Failure
from demur.engine.tuning import speed_up_sockets, tune_collector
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
    Opening,
    Orders,
    Place,
    Welcome,
)
from demur.runs.cluster.outbox import Outbox
from demur.runs.cluster.running import Runner, makers_of
from demur.runs.sweep.access import load_functions
from demur.runs.sweep.identity import Checked, contexts
from demur.runs.sweep.open_files import raise_open_file_limit
from demur.runs.sweep.signals import forgiving, leave_signals_to_the_driver

# A driver that is silent for this long is taken for dead. One that is only suspended comes back
# for replies that are paid for, and keeping them costs little.
ABANDONED_S = 7 * 24 * 3600.0
# How long a worker that is told to close goes on, for its calls in flight.
LEAVE_S = 60.0

_ORDERS = msgpack.Decoder(Orders)
_LEASES: Decoder[Lease] = Decoder(Lease)
# The revisions that each function had when this process imported it.
_imported: dict[str, list[str]] = {}


async def install(dask_worker: Any) -> str:
    """Returns demur's version. Drivers of every version call this, so its name must stay.

    The scheduler is not told of the plugin, or it would force it on workers that have no demur.
    """
    if OP not in dask_worker.plugins:
        if INHERITED in os.environ:
            leave_signals_to_the_driver()
            tune_collector()
            sys.stdout = sys.stderr = forgiving(sys.stderr)
        await dask_worker.plugin_add(plugin=Host(), name=OP)
    return __version__


def run_block(run: str, name: str) -> int:
    """The task. It lasts while its cells run on the worker's event loop, and gives their count."""
    worker = get_worker()

    def is_wanted() -> bool:
        task = worker.state.tasks.get(name)
        closing = worker.status.name in ("closing", "closed", "failed")
        return task is not None and task.state != "cancelled" and not closing

    while is_wanted():
        host = worker.plugins.get(OP)
        sessions = dict(host.sessions) if isinstance(host, Host) else {}
        if (session := sessions.pop(run, None)) is None:
            sleep(0.05)
        elif session.turn.acquire(timeout=0.02):
            # This frees the thread for the next block, and Dask retires no worker with such a task.
            secede()  # type: ignore[no-untyped-call]
            done: Future[int] = Future()
            worker.loop.add_callback(session.offer, name, done)
            while not wait([done], 0.5).done and is_wanted():
                pass
            worker.loop.add_callback(session.end_block, name, 0, done)
            return done.result() if done.done() else 0
        elif any(other.is_heard and other.lacks_block for other in sessions.values()):
            # Another run's block may need this thread. The driver replaces a task that ends empty.
            break
    return 0


class Host(WorkerPlugin):
    """It has a session for each run."""

    def __init__(self) -> None:
        self.sessions: dict[str, _Session] = {}

    def setup(self, worker: Any) -> None:
        worker.handlers[OP] = self.exchange
        speed_up_sockets(asyncio.get_running_loop())

    async def teardown(self, worker: Any) -> None:
        """Each driver closes its session once it has the replies that are on their way."""
        for session in self.sessions.values():
            session.outbox.events.leaving = True
            session.outbox.stir()
        # A local cluster closes only once its driver has done with it.
        until = monotonic() + LEAVE_S * (INHERITED not in os.environ)
        while monotonic() < until and any(s.is_heard for s in self.sessions.values()):
            await asyncio.sleep(0.02)
        for run in [*self.sessions]:
            await self._close(run)

    async def exchange(
        self, run: str, link: str, verb: str, number: int, order: int, data: bytes
    ) -> bytes | None:
        """None says that there is no such session. `order` numbers the orders in `data`."""
        if verb == "open":
            return encode(await self._open(run, link, Decoder(Opening).decode(data)))
        if (session := self.sessions.get(run)) is None or session.link != link:
            return None
        session.silent = 0
        if data:
            session.receive(order, data)
        if verb == "news":
            return await session.news(number)
        if verb == "close":
            await self._close(run)
        return b""

    async def _open(self, run: str, link: str, opening: Opening) -> Welcome:
        # The driver may have given this worker up, and found it again.
        await self._close(run)
        session = _Session(link)
        try:
            places = await session.open(opening)
        except Exception as error:
            await session.close()
            # An unexpected error's message could hold a key, so only its type is sent.
            odd = f"It met an unexpected {type(error).__name__}. Try the command there alone."
            return Welcome(fault=str(error) if isinstance(error, InputError) else odd)
        self.sessions[run] = session
        session.watch = asyncio.create_task(self._close_when_abandoned(run, session))
        return Welcome(places=places, open_files=raise_open_file_limit(), takes=session.takes)

    async def _close_when_abandoned(self, run: str, session: "_Session") -> None:
        while self.sessions.get(run) is session:
            if session.silent > ABANDONED_S / POLL_S:
                await self._close(run)
            await asyncio.sleep(POLL_S)
            session.silent += 1

    async def _close(self, run: str) -> None:
        if session := self.sessions.pop(run, None):
            await session.close()


class _Session:
    """One driver's transport, cells and blocks on this worker."""

    def __init__(self, link: str) -> None:
        self.link = link
        # For how many polls the driver has not been heard.
        self.silent = 0
        self.takes: dict[str, list[str]] = {}
        self.watch: asyncio.Task[None] | None = None
        self.outbox = Outbox()
        # Held by the one block that is being dealt cells. The others stay in Dask's queues.
        self.turn = threading.Semaphore()
        self._filling: str | None = None
        self._blocks: dict[str, Future[int]] = {}
        self._closed = False
        self._stack = AsyncExitStack()
        self._runner: Runner | None = None
        self._leases: dict[int, asyncio.Task[None]] = {}
        self._obeyed = 0
        self._early: dict[int, bytes] = {}
        self._quotas: dict[str, Quota] = {}
        self._streamed: list[str] = []

    @property
    def is_heard(self) -> bool:
        return self.silent < 3

    @property
    def lacks_block(self) -> bool:
        return self._filling is None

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
        sender = await self._stack.enter_async_context(WithFunctions(http, functions, self._notify))
        self._sender = Checked(sender, contexts(endpoints, opening.named, self._notify))
        if plan := opening.plan:
            makers = await asyncio.to_thread(makers_of, plan)
            self._runner = Runner(plan, makers, self._send, self.outbox)
        places = {name: Place(e.public_url, e.local) for name, e in endpoints.items()}
        for name in places.keys() & opening.simulated:
            places[name].simulator = await http.is_simulator(name)
        return places

    async def close(self) -> None:
        self._closed = True
        for name in [*self._blocks]:
            self.end_block(name, 0)
        for task in self._leases.values():
            task.cancel()
        if self._runner:
            self._runner.close()
        await self._stack.aclose()

    def offer(self, name: str, done: Future[int]) -> None:
        self._filling, self._blocks[name] = name, done
        self.outbox.news.blocks.append(name)
        self.outbox.stir()
        if self._closed:
            self.end_block(name, 0)

    def end_block(self, name: str, cells: int, only: Future[int] | None = None) -> None:
        if name in self._blocks and only in (None, self._blocks[name]):
            self._pass_turn(name)
            self._blocks.pop(name).set_result(cells)

    def receive(self, number: int, data: bytes) -> None:
        """Orders come by two connections, and are obeyed once each, in their order."""
        if number > self._obeyed:
            self._early[number] = data
        while (data := self._early.pop(self._obeyed + 1, b"")) != b"":
            self._obeyed += 1
            self._obey(_ORDERS.decode(data))

    async def news(self, number: int) -> bytes:
        await self.outbox.wait(number)
        if self._sender.quotas != self._quotas:
            self.outbox.events.quotas = self._quotas = dict(self._sender.quotas)
        if (streamed := self._http.streamed()) != self._streamed:
            self.outbox.events.streamed = self._streamed = streamed
        return self.outbox.take(number)

    def _obey(self, orders: Orders) -> None:
        for model in orders.streamed:
            self._http.stream(model)
        for number, lease in orders.leases.items():
            self._leases[number] = asyncio.create_task(self._attempt(_LEASES.decode(lease)))
        for number in orders.cancelled:
            if task := self._leases.pop(number, None):
                task.cancel()
        if self._runner:
            self._runner.obey(orders)
        for name in orders.full:
            self._pass_turn(name)
        for name, cells in orders.done.items():
            self.end_block(name, cells)

    def _pass_turn(self, name: str) -> None:
        if self._filling == name:
            self._filling = None
            self.turn.release()

    async def _attempt(self, lease: Lease) -> None:
        came = await self._send(lease.request, lease.fresh)
        self._leases.pop(lease.id, None)
        self.outbox.events.leases.append(
            Ended(lease.id, came, None) if isinstance(came, Reply) else Ended(lease.id, None, came)
        )
        self.outbox.stir()

    async def _send(self, request: Request, fresh: bool = False) -> Reply | Failure:
        """A reply is timed here, since its way to the driver is no part of its latency."""
        self.outbox.flying += 1
        sent_at = monotonic()
        try:
            came = await self._sender.send(request, fresh=fresh)
        except Exception as error:
            # Its message could hold a key.
            cause = f"an unexpected {type(error).__name__} on a worker"
            mend = "Resume without the cluster to see where it arises."
            return Failure(Action.STOP_MODEL, cause, mend, billed=True)
        finally:
            self.outbox.flying -= 1
        if reply := came if isinstance(came, Reply) else came.unusable:
            reply.latency_s = round((monotonic() - sent_at) * 1e4) / 1e4
        return came

    def _notify(self, text: str) -> None:
        self.outbox.events.notices.append(text)
        self.outbox.stir()


def _refuse_stale_code(revisions: Mapping[str, list[str]]) -> None:
    for model, wanted in revisions.items():
        if not set(wanted) <= set(had := _imported.get(model, wanted)):
            raise InputError(
                f"{model} was imported as revision {', '.join(had)}, and that code is still "
                "loaded. Restart the workers."
            )
