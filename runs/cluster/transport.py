"""A Dask cluster as a transport. The one engine stays on the driver, and with it every limit."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from time import monotonic
from typing import Self

from demur.engine.calls import Reply, Request
from demur.engine.errors import InputError
from demur.engine.metering import Quota
from demur.engine.seams import Failure
from demur.runs.cluster.link import EXCHANGE_S, NOT_SENT, Broken, Connection, Link
from demur.runs.cluster.local import local_cluster
from demur.runs.cluster.messages import Inherited, News, Opening, Place
from demur.runs.plan.send_options import SendOptions
from demur.runs.store.lines import Notify

ROLL_CALL_S = 0.5
NO_SCHEDULER_S = 10.0
NO_WORKER_S = 30.0
_LONGEST_HOLD_S = 4.0


@asynccontextmanager
async def join(
    sending: SendOptions, opening: Opening, timeout_s: float, notify: Notify
) -> AsyncIterator["Cluster"]:
    """The cluster that `sending` names, or a local one. Raises InputError."""
    async with AsyncExitStack() as stack:
        address = sending.cluster
        if not address:
            environ = None if sending.environ is None else dict(sending.environ)
            starting = local_cluster(sending.workers or 1, Inherited(environ, sending.endpoints))
            address = await stack.enter_async_context(starting)
        yield await stack.enter_async_context(Cluster(address, opening, timeout_s, notify))


class Cluster:
    """Use it with `async with`. Entering raises InputError unless every worker can serve."""

    def __init__(self, address: str, opening: Opening, timeout_s: float, notify: Notify) -> None:
        self.quotas: dict[str, Quota] = {}
        # Models that some worker had to stream. Other workers stream them from the start.
        self._streamed: set[str] = set()
        self.places: dict[str, Place] = {}
        # What each function is given, of a request.
        self.takes: dict[str, list[str]] = {}
        # Stops the run, with the reason.
        self.stop: Callable[[str], None] = notify
        self._scheduler = Connection(address)
        self._opening = opening
        # A call that waits for a worker must not meet its deadline, and so count as billed.
        self._hold_s = min(_LONGEST_HOLD_S, timeout_s / 2)
        self._notify = notify
        self._told: set[str] = set()
        self._links: list[Link] = []
        self._tending: dict[str, asyncio.Task[None]] = {}
        self._joining: set[str] = set()
        self._faults: dict[str, str] = {}
        self._has_workers = asyncio.Event()
        self._alone_since = monotonic()
        self._scheduler_gone = False
        self._running = False
        self._watching: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        try:
            await self._gather()
        except BaseException:
            await self.__aexit__()
            raise
        self._running = True
        return self

    async def __aexit__(self, *_: object) -> None:
        self._running = False
        links = [*self._links]
        tasks = [*self._tending.values(), *filter(None, [self._watching])]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self._scheduler.close()
        await asyncio.gather(*(link.close() for link in links))

    async def send(self, request: Request, *, fresh: bool = False) -> Reply | Failure:
        if self._scheduler_gone:
            self.stop(
                f"The Dask scheduler at {self._scheduler.address} is gone. Start the cluster "
                "again, or leave out --cluster, and resume."
            )
        elif self._links:
            stream = request.model in self._streamed
            return await min(self._links, key=_load).send(request, fresh, stream)
        elif monotonic() - self._alone_since > NO_WORKER_S:
            self.stop(
                f"The cluster has had no usable worker for {NO_WORKER_S:g} s. "
                "See the workers' logs, start one, and resume."
            )
        else:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_workers.wait(), self._hold_s)
        # It goes through its lane again, or the waiting calls would leave in one burst.
        return NOT_SENT

    async def is_simulator(self, provider: str) -> bool | None:
        return self.places[provider].simulator

    def open_files(self) -> list[int]:
        return [link.welcome.open_files for link in self._links]

    async def _gather(self) -> None:
        address = self._scheduler.address
        try:
            await self._call_roll()
        except Broken as error:
            mend = "Check --cluster, and that `dask scheduler` runs there."
            if address.startswith(("tls://", "wss://")):
                mend += (
                    " Check CA_FILE, CLIENT__CERT and CLIENT__KEY too, each a variable that "
                    "begins DASK_DISTRIBUTED__COMM__TLS__."
                )
            else:
                mend += " If it uses TLS, begin the address with tls://."
            raise InputError(f"No Dask scheduler answers at {address} ({error}). {mend}") from None
        self._watching = asyncio.create_task(self._watch())
        if not self._tending:
            self._notify(f"Waiting up to {NO_WORKER_S:g} s for a worker to join {address}.")
        # The start waits for the workers that are present now, and for no later one.
        first = set(self._joining)
        while first & self._joining or not (self._links or self._faults):
            if not first & self._joining and monotonic() - self._alone_since > NO_WORKER_S:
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
        self._scheduler_gone = True

    async def _call_roll(self) -> None:
        workers = await self._scheduler.ask({"op": "ncores"}, EXCHANGE_S)
        for address, task in [*self._tending.items()]:
            if address not in workers:
                task.cancel()
            # One that was lost and is still listed is tried anew; one that was refused is not.
            if task.done() and (address not in workers or address not in self._faults):
                del self._tending[address]
                self._joining.discard(address)
                self._faults.pop(address, None)
        for address in workers.keys() - self._tending.keys():
            self._joining.add(address)
            self._tending[address] = asyncio.create_task(self._tend(address))

    async def _tend(self, address: str) -> None:
        """One worker, from its joining to its loss."""
        link = Link(self._scheduler.address, address)
        try:
            await link.open(self._opening)
        except InputError as error:
            self._faults[address] = str(error)
            if self._running:
                self._notify(f"The worker {address} gets no calls. {error}")
            return
        except Broken:
            return
        finally:
            self._joining.discard(address)
        self._admit(link)
        try:
            await link.serve(self._hear)
        finally:
            self._links.remove(link)
            if not self._links:
                self._has_workers.clear()
                self._alone_since = monotonic()
            in_flight = link.fail_calls()
            if self._running:
                self._notify(f"Lost the worker {address}. Its calls in flight: {in_flight:,}.")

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
        self._links.append(link)
        self._has_workers.set()

    def _hear(self, news: News) -> None:
        self._streamed.update(news.streamed)
        for model, quota in news.quotas.items():
            if quota != self.quotas.get(model):
                self.quotas[model] = quota
        for notice in news.notices:
            self._once(notice)

    def _once(self, notice: str) -> None:
        """Each worker finds out the same things."""
        if notice not in self._told:
            self._told.add(notice)
            self._notify(notice)


def _load(link: Link) -> tuple[bool, int]:
    return link.troubled, len(link.waiting)
