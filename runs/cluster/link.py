"""The driver's end of one worker: orders go out, and news comes back."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from itertools import count
from time import monotonic
from typing import Any
from uuid import uuid4

from msgspec import msgpack

from demur import __version__
from demur.engine.calls import Reply, Request
from demur.engine.codec import Decoder, encode
from demur.engine.errors import InputError
from demur.engine.leasing import Claim
from demur.engine.seams import Action, Failure
from demur.runs.cluster.messages import OP, POLL_S, Ended, Lease, News, Opening, Orders, Welcome

CONNECT_S = 5.0
EXCHANGE_S = POLL_S + 8
# A worker whose exchanges have failed for this long is given up, whatever the scheduler says.
SILENT_S = 20.0
IMPORT_S = 600.0
NOT_SENT = Failure(Action.NOT_SENT, "no worker took the call", "Start a worker, then resume.")

_NEWS = msgpack.Decoder(News)
_NO_ORDERS = Orders()


class Broken(Exception):
    """An exchange brought no answer. It may have arrived all the same."""


async def answer_to(ask: Callable[[], Awaitable[Any]], within_s: float) -> Any:
    """Raises Broken."""
    try:
        async with asyncio.timeout(within_s):
            return await ask()
    except Exception as error:
        # Dask passes on whatever was raised at the far end.
        raise Broken(str(error) or type(error).__name__) from error


class Link:
    """`client` is Dask's, and `pool` one of its pools of connections. Call `wake` after adding to
    the `orders`."""

    def __init__(self, client: Any, pool: Any, run: str, address: str) -> None:
        self.address = address
        self.welcome = Welcome()
        # Through the scheduler, which is all that some networks let a client reach.
        self.relayed = False
        # While an exchange is being repeated, new work is better off elsewhere.
        self.troubled = False
        # It is closing or lost, and gets nothing new to send.
        self.leaving = False
        self.orders = Orders()
        self.flying: dict[int, Claim] = {}
        self.leases: dict[int, asyncio.Future[Reply | Failure]] = {}
        self._client, self._pool = client, pool
        self._names = {"run": run, "link": uuid4().hex}
        self._ids, self._numbers = count(), count(1)
        self._has_orders = asyncio.Event()
        self._hearing = False

    @property
    def load(self) -> int:
        return len(self.flying) + len(self.leases)

    async def open(self, opening: Opening) -> None:
        """Raises InputError if the worker cannot serve this run, and Broken if it is not there."""
        await self._check_version()
        try:
            # There is nothing to close yet: this only tries the direct way.
            await self._ask("close", CONNECT_S)
        except Broken:
            self.relayed = True
        welcome = await self._ask("open", IMPORT_S, data=encode(opening))
        self.welcome = Decoder(Welcome).decode(welcome)
        if self.welcome.fault:
            raise InputError(self.welcome.fault)

    async def serve(self, hear: Callable[["Link", News], None]) -> bool:
        """Returns when the worker is gone, and says whether it left with no call in flight."""
        between = asyncio.create_task(self._give_orders())
        try:
            for number in count(1):
                news = _NEWS.decode(await self._insist("news", number))
                self._hearing = True
                hear(self, news)
                self._hearing = False
                if between.done() or (self.leaving and not self.load):
                    break
        except Broken:
            return False
        finally:
            between.cancel()
        return not self.load

    def wake(self) -> None:
        """What is ordered in answer to news goes with the question for the next."""
        if not self._hearing:
            self._has_orders.set()

    async def send(self, request: Request, fresh: bool) -> Reply | Failure:
        number = next(self._ids)
        self.orders.leases[number] = encode(Lease(number, request, fresh))
        ended: asyncio.Future[Reply | Failure] = asyncio.get_running_loop().create_future()
        self.leases[number] = ended
        self.wake()
        try:
            return await ended
        except asyncio.CancelledError:
            if not self.orders.leases.pop(number, None):
                self.orders.cancelled.append(number)
                self.wake()
            raise
        finally:
            self.leases.pop(number, None)

    def end_leases(self, attempts: Iterable[Ended]) -> None:
        for one in attempts:
            ended, came = self.leases.pop(one.id, None), one.reply or one.failure
            if came and ended and not ended.done():
                ended.set_result(came)

    def failure(self, *, sent: bool) -> Failure:
        """What becomes of an attempt when the worker is lost."""
        cause = f"the worker {self.address} was lost"
        lost = Failure(
            Action.RETRY, cause, "See its log, then resume.", billed=True, of_sender=True
        )
        return lost if sent else NOT_SENT

    async def close(self) -> None:
        # A worker that does not hear this drops the session by itself, later.
        with suppress(Broken):
            await self._ask("close", POLL_S, 0, *self._take_orders())

    async def _check_version(self) -> None:
        from demur.runs.cluster.worker import install

        ours, there = __version__, [self.address]
        mend = f"Install demur {ours} there, and restart it."
        try:
            ran = await answer_to(lambda: self._client.run(install, workers=there), 6 * EXCHANGE_S)
        except Broken as error:
            if isinstance(error.__cause__, OSError):
                raise
            raise InputError(f"It cannot import demur ({error}). {mend}") from None
        if (theirs := ran.get(self.address)) != ours:
            raise InputError(f"It has demur {theirs or 'of no known version'}. {mend}")

    async def _give_orders(self) -> None:
        """Those that cannot wait for the worker's next news."""
        with suppress(Broken):
            while await self._has_orders.wait():
                self._has_orders.clear()
                if self.orders != _NO_ORDERS:
                    await self._insist("orders", 0)

    def _take_orders(self) -> tuple[int, bytes]:
        if self.orders == _NO_ORDERS:
            return 0, b""
        orders, self.orders = self.orders, Orders()
        return next(self._numbers), msgpack.encode(orders)

    async def _insist(self, verb: str, number: int) -> bytes:
        """Repeats the exchange, which the worker knows by its numbers. Raises Broken."""
        orders = self._take_orders()
        # Counted from the first failure, since the driver itself may have been suspended.
        failing_since = None
        while True:
            try:
                answer: bytes | None = await self._ask(verb, EXCHANGE_S, number, *orders)
                break
            except Broken:
                self.troubled = True
                failing_since = failing_since or monotonic()
                if monotonic() - failing_since >= SILENT_S:
                    raise
                await asyncio.sleep(0.05)
        if answer is None:
            raise Broken("the worker has dropped the session")
        self.troubled = False
        return answer

    async def _ask(
        self, verb: str, within_s: float, number: int = 0, order: int = 0, data: bytes = b""
    ) -> Any:
        said = {**self._names, "verb": verb, "number": number, "order": order, "data": data}

        def ask() -> Any:
            if self.relayed:
                scheduler = self._pool(self._client.scheduler.address)
                return scheduler.proxy(msg={"op": OP, **said}, worker=self.address)
            return getattr(self._pool(self.address), OP)(**said)

        return await answer_to(ask, within_s)
