"""The driver's view of a Dask cluster: its client, its workers, and attempts that they make."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from operator import attrgetter
from time import monotonic
from typing import Any, Self
from uuid import uuid4

from demur.engine.calls import Reply, Request
from demur.engine.codec import Decoder
from demur.engine.errors import InputError
from demur.engine.metering import Quota
from demur.engine.patience import span
from demur.engine.seams import Failure
from demur.runs.cluster.blocks import Blocks
from demur.runs.cluster.dealing import Dealer
from demur.runs.cluster.link import CONNECT_S, EXCHANGE_S, NOT_SENT, Broken, Link, answer_to
from demur.runs.cluster.local import local_cluster
from demur.runs.cluster.messages import Ended, Events, Inherited, News, Opening, Place
from demur.runs.plan.send_options import SendOptions
from demur.runs.store.lines import Notify

ROLL_CALL_S = 0.5
NO_SCHEDULER_S = 10.0
NO_WORKER_S = 30.0
_LONGEST_HOLD_S = 4.0
# Roll calls that find failed tasks, with none begun between them, before the run is given up.
_FAILURES = 20
_EVENTS: Decoder[Events] = Decoder(Events)


@dataclass(frozen=True)
class Waits:
    """A call's timeout, how long an outage is waited for, and whether the user has had enough."""

    timeout_s: float
    patience_s: float
    interrupted: Callable[[], bool]


@asynccontextmanager
async def join(
    sending: SendOptions, opening: Opening, waits: Waits, notify: Notify
) -> AsyncIterator["Cluster"]:
    """The cluster that `sending` names, or a local one. Raises InputError."""
    async with AsyncExitStack() as stack:
        address = sending.cluster
        if not address:
            environ = None if sending.environ is None else dict(sending.environ)
            starting = local_cluster(sending.workers or 1, Inherited(environ, sending.endpoints))
            address = await stack.enter_async_context(starting)
            waits = Waits(waits.timeout_s, 0, waits.interrupted)
        log = logging.getLogger("distributed.client")
        log.addFilter(_is_news)
        stack.callback(log.removeFilter, _is_news)
        client = await _client(address)
        stack.push_async_callback(_close, client)
        yield await stack.enter_async_context(Cluster(client, address, opening, waits, notify))


def _is_news(record: logging.LogRecord) -> bool:
    """The run itself says that the scheduler is gone, and what to do."""
    return not str(record.msg).startswith("Failed to reconnect to scheduler")


async def _client(address: str) -> Any:
    from distributed import Client

    client = None
    try:
        client = Client(  # type: ignore[no-untyped-call]
            address, asynchronous=True, set_as_default=False, name="demur", timeout=CONNECT_S
        )
        return await client
    except Exception as error:
        await _close(client)
        mend = "Check --cluster, and that `dask scheduler` runs there."
        if address.startswith(("tls://", "wss://")):
            mend += (
                " Check CA_FILE, CLIENT__CERT and CLIENT__KEY too, each a variable that "
                "begins DASK_DISTRIBUTED__COMM__TLS__."
            )
        else:
            mend += " If it uses TLS, begin the address with tls://."
        raise InputError(f"No Dask scheduler answers at {address} ({error}). {mend}") from None


async def _close(client: Any) -> None:
    with suppress(Broken):
        await answer_to(lambda: client.close(), CONNECT_S)


class Cluster:
    """Use it with `async with`. Entering raises InputError unless every worker can serve."""

    def __init__(
        self, client: Any, address: str, opening: Opening, waits: Waits, notify: Notify
    ) -> None:
        self.quotas: dict[str, Quota] = {}
        self.places: dict[str, Place] = {}
        # What each function is given, of a request.
        self.takes: dict[str, list[str]] = {}
        # Stops the run, with the reason.
        self.stop: Callable[[str], None] = notify
        self.runs_cells = opening.plan is not None
        self.dealer: Dealer | None = None
        self._run = uuid4().hex[:8]
        self.blocks = Blocks(client, self._run)
        self._client, self._address = client, address
        self._opening = opening
        self._waits = waits
        # A call that waits for a worker must not meet its deadline, and so count as billed.
        self._hold_s = min(_LONGEST_HOLD_S, waits.timeout_s / 2)
        self._no_worker_s = NO_WORKER_S
        self._notify = notify
        self._told: set[str] = set()
        # Models that some worker had to stream. Other workers stream them from the start.
        self._streamed: set[str] = set()
        self._links: dict[str, Link] = {}
        self._tending: dict[str, asyncio.Task[None]] = {}
        self._joining: set[str] = set()
        self._unreached: set[str] = set()
        self._faults: dict[str, str] = {}
        self._has_block = asyncio.Event()
        self._served_at = self._working_at = monotonic()
        self._running = False
        self._watching: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        from distributed.core import ConnectionPool

        # The client's own pool is too small for two connections to each of many workers.
        tls = self._client.connection_args
        self._pool = await ConnectionPool(
            1 << 20, allow_offload=False, connection_args=tls, timeout=CONNECT_S
        )
        try:
            await self._gather()
        except BaseException:
            await self.__aexit__()
            raise
        self._running = True
        return self

    async def __aexit__(self, *_: object) -> None:
        self._running, self.dealer = False, None
        links = [*self._links.values()]
        tasks = [*self._tending.values(), *filter(None, [self._watching])]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await asyncio.gather(*(link.close() for link in links))
        await self._pool.close()

    async def send(self, request: Request, *, fresh: bool = False) -> Reply | Failure:
        """An attempt of the driver's own caller. It too is made within a block."""
        blocks = self.blocks
        if not (usable := blocks.serving()):
            self._has_block.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_block.wait(), self._hold_s)
            # It goes through its lane again, or the waiting calls would leave in one burst.
            return NOT_SENT
        link = min(usable, key=attrgetter("troubled", "load"))
        block = blocks.begun[link][-1]
        if self.runs_cells or not block.room:
            block.running += 1
        else:
            blocks.take(block, 1)
        try:
            return await link.send(request, fresh)
        finally:
            block.running -= 1
            blocks.end_if_idle(block)
            if self.dealer:
                self.dealer.review()

    async def is_simulator(self, provider: str) -> bool | None:
        return self.places[provider].simulator

    def open_files(self) -> list[int]:
        return [link.welcome.open_files for link in self._links.values()]

    def stream(self, models: Iterable[str]) -> None:
        if new := set(models) - self._streamed:
            self._streamed |= new
            for link in self._links.values():
                link.orders.streamed += new

    async def _gather(self) -> None:
        address = self._address
        try:
            await self._call_roll()
            # A cluster manager leaves this, and may have to queue for machines.
            about = self._client.get_metadata
            if await answer_to(lambda: about("cluster-manager-info", None), EXCHANGE_S):
                self._no_worker_s = max(NO_WORKER_S, self._waits.patience_s)
        except Broken as error:
            raise InputError(
                f"The Dask scheduler at {address} does not answer ({error})."
            ) from None
        self._watching = asyncio.create_task(self._watch())
        if not self._tending:
            self._notify(f"Waiting up to {span(self._no_worker_s)} for a worker to join {address}.")
        # The start waits for the workers that are present now, and for no later one.
        first = set(self._joining)
        while first & self._joining or not (self._links or self._faults):
            late = monotonic() - self._served_at > self._no_worker_s or self._watching.done()
            if not first & self._joining and (late or self._waits.interrupted()):
                raise InputError(
                    f"No worker of {address} answers. Start one with `dask worker {address}`."
                )
            first = first or set(self._joining)
            await asyncio.sleep(0.02)
        if self._faults:
            fault = self._faults[min(self._faults)]
            names = sorted(name for name, own in self._faults.items() if own == fault)
            more = f" and {len(names) - 3} more" if names[3:] else ""
            raise InputError(
                f"The worker{'s' * (len(names) > 1)} {', '.join(names[:3])}{more} "
                f"cannot serve this run. {fault}"
            )

    async def _watch(self) -> None:
        failing_since = None
        while not failing_since or monotonic() - failing_since < NO_SCHEDULER_S:
            await asyncio.sleep(ROLL_CALL_S)
            try:
                await self._call_roll()
                failing_since = None
            except Broken:
                failing_since = failing_since or monotonic()
            else:
                self._check_progress()
        self._has_block.set()
        # The engine may be wired only later, and it is what has to be stopped.
        while self._running:
            self.stop(
                f"The Dask scheduler at {self._address} is gone. Start the cluster again, or "
                "leave out --cluster, and resume."
            )
            await asyncio.sleep(ROLL_CALL_S)

    def _check_progress(self) -> None:
        now, idle = monotonic(), not self.blocks.left()
        if idle or self._links or self._joining - self._unreached:
            self._served_at = now
        if idle or not self._links or any(self.blocks.begun.values()):
            self._working_at = now
        if not self._running:
            return
        if now - self._served_at > self._no_worker_s:
            self.stop(
                f"The cluster has had no usable worker for {span(self._no_worker_s)}. "
                "See the workers' logs, start one, and resume."
            )
        elif self.blocks.failures > _FAILURES:
            self.stop("The run's tasks fail on the cluster. See its logs, then resume.")
        elif now - self._working_at > NO_WORKER_S:
            self._once("The workers are busy with other tasks. The run's tasks wait their turn.")

    async def _call_roll(self) -> None:
        workers = await answer_to(lambda: self._client.nthreads(), EXCHANGE_S)
        for address, task in [*self._tending.items()]:
            if address not in workers:
                # One that was retired may still hand over the replies that are on their way.
                if (link := self._links.get(address)) and not link.troubled:
                    self._let_go(link)
                else:
                    task.cancel()
            # One that was lost and is still listed is tried anew; one that was refused is not.
            if task.done() and (address not in workers or address not in self._faults):
                del self._tending[address]
                self._joining.discard(address)
                self._faults.pop(address, None)
        for address in workers.keys() - self._tending.keys():
            self._joining.add(address)
            self._tending[address] = asyncio.create_task(self._tend(address))
        self.blocks.keep_to(sorted(self._links) if self._faults else None)
        self.blocks.check(sum(n for address, n in workers.items() if address not in self._links))

    async def _tend(self, address: str) -> None:
        """One worker, from its joining to its loss."""
        link = Link(self._client, self._pool, self._run, address)
        try:
            await link.open(self._opening)
        except InputError as error:
            self._faults[address] = str(error)
            if self._running:
                self._notify(f"The worker {address} gets no calls. {error}")
            return
        except Broken:
            self._unreached.add(address)
            return
        finally:
            self._joining.discard(address)
        self._admit(link)
        in_peace = False
        try:
            in_peace = await link.serve(self._hear)
        finally:
            del self._links[address]
            in_flight = link.load - len(link.orders.leases) - len(link.orders.go)
            self._lose(link)
            if self._running and not in_peace:
                self._notify(f"Lost the worker {address}. Its calls in flight: {in_flight:,}.")
        if in_peace:
            await link.close()

    def _admit(self, link: Link) -> None:
        for provider, place in link.welcome.places.items():
            known = self.places.setdefault(provider, place)
            if known.public_url != place.public_url:
                self._once(f"The workers do not all reach {provider} at the same base URL.")
            # If any worker sees the provider as local, it counts as local.
            known.local |= place.local
            if known.simulator is not False and not place.simulator:
                known.simulator = place.simulator
        self.takes |= link.welcome.takes
        if link.relayed:
            self._once("Some workers are reached only through the scheduler, which is slower.")
        link.orders.streamed += self._streamed
        self._links[link.address] = link

    def _let_go(self, link: Link) -> None:
        link.leaving = True
        self.blocks.shut(link)

    def _lose(self, link: Link) -> None:
        link.leaving = True
        self.blocks.lose(link)
        unsent = link.orders.leases
        link.end_leases([Ended(n, None, link.failure(sent=n not in unsent)) for n in link.leases])
        if self.dealer:
            self.dealer.lose(link)

    def _hear(self, link: Link, news: News) -> None:
        events = _EVENTS.decode(news.events) if news.events else None
        if events:
            self.stream(events.streamed)
            self.quotas.update((m, q) for m, q in events.quotas.items() if q != self.quotas.get(m))
            for notice in events.notices:
                self._once(notice)
            link.end_leases(events.leases)
            if events.bug:
                self.stop(
                    f"A cell met an unexpected {events.bug} on the worker {link.address}. "
                    "Resume without the cluster to see where it arises."
                )
        for name in news.blocks:
            self.blocks.began(link, name)
            self._has_block.set()
        if link.leaving or (events and events.leaving):
            self._let_go(link)
        if self.dealer:
            self.dealer.hear(link, news, events.strays if events else ())

    def _once(self, notice: str) -> None:
        """Each worker finds out the same things."""
        if notice not in self._told:
            self._told.add(notice)
            self._notify(notice)
