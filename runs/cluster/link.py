"""The driver's end of one worker: leases go out, and finished attempts come back."""

import asyncio
import pickle
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from time import monotonic
from typing import Any
from uuid import uuid4

from demur import __version__
from demur.engine.calls import Reply, Request
from demur.engine.codec import Decoder, encode
from demur.engine.errors import InputError
from demur.engine.seams import Action, Failure
from demur.runs.cluster.messages import OP, POLL_S, Lease, News, Opening, Orders, Welcome
from demur.runs.cluster.worker import install

CONNECT_S = 5.0
EXCHANGE_S = POLL_S + 8
# A worker whose exchanges have failed for this long is given up, whatever the scheduler says.
SILENT_S = 20.0
IMPORT_S = 600.0
NOT_SENT = Failure(Action.NOT_SENT, "no worker took the call", "Start a worker, then resume.")

_NEWS: Decoder[News] = Decoder(News)


class Broken(Exception):
    """An exchange brought no answer. It may have arrived all the same."""


class Connection:
    """A connection to a Dask server, made again when it has broken. One exchange at a time."""

    def __init__(self, address: str) -> None:
        self.address = address
        self._comm: Any = None

    async def ask(self, message: dict[str, Any], within_s: float) -> Any:
        """Raises Broken."""
        from distributed import Security
        from distributed.comm.core import connect
        from distributed.core import send_recv

        try:
            async with asyncio.timeout(within_s):
                if self._comm is None:
                    tls = Security().get_connection_args("client")  # type: ignore[no-untyped-call]
                    opening = connect(self.address, CONNECT_S, **tls)  # type: ignore[no-untyped-call]
                    self._comm = await opening
                return await send_recv(self._comm, **message)
        except Exception as error:
            # Dask passes on whatever was raised at the far end.
            self.close()
            raise Broken(str(error) or type(error).__name__) from None

    def close(self) -> None:
        if self._comm is not None:
            self._comm.abort()
            self._comm = None


class Relayed(Connection):
    """To a worker through its scheduler, which is all that some networks let a client reach."""

    def __init__(self, scheduler: str, worker: str) -> None:
        super().__init__(scheduler)
        self._worker = worker

    async def ask(self, message: dict[str, Any], within_s: float) -> Any:
        return await super().ask({"op": "proxy", "worker": self._worker, "msg": message}, within_s)


class Link:
    def __init__(self, scheduler: str, address: str) -> None:
        self.address = address
        self.welcome = Welcome()
        self.relayed = False
        # While an exchange is being repeated, new calls are better off elsewhere.
        self.troubled = False
        self.waiting: dict[int, asyncio.Future[Reply | Failure]] = {}
        self._scheduler = scheduler
        self._session = uuid4().hex
        self._ids = count()
        self._unsent: dict[int, Lease] = {}
        self._cancelled: list[int] = []
        self._has_orders = asyncio.Event()

    async def open(self, opening: Opening) -> None:
        """Raises InputError if the worker cannot serve this run, and Broken if it is not there."""
        await self._check_version()
        try:
            # There is nothing to close yet: this only tries the direct way.
            await self._once("close", CONNECT_S)
        except Broken:
            self.relayed = True
        self.welcome = Decoder(Welcome).decode(await self._once("open", IMPORT_S, encode(opening)))
        if self.welcome.fault:
            raise InputError(self.welcome.fault)

    async def serve(self, tell: Callable[[News], None]) -> None:
        """Returns when the worker is lost."""
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._give_orders())
                tasks.create_task(self._take_news(tell))
        except* Broken:
            pass

    async def send(self, request: Request, fresh: bool, stream: bool = False) -> Reply | Failure:
        lease = Lease(next(self._ids), request, fresh, stream)
        self._unsent[lease.id] = lease
        ended: asyncio.Future[Reply | Failure] = asyncio.get_running_loop().create_future()
        self.waiting[lease.id] = ended
        self._has_orders.set()
        try:
            return await ended
        except asyncio.CancelledError:
            if not self._unsent.pop(lease.id, None):
                self._cancelled.append(lease.id)
                self._has_orders.set()
            raise
        finally:
            del self.waiting[lease.id]

    def fail_calls(self) -> int:
        """Returns how many the worker may have sent."""
        cause = f"the worker {self.address} was lost"
        lost = Failure(Action.RETRY, cause, "See its log, then resume.", billed=True)
        left = {key: ended for key, ended in self.waiting.items() if not ended.done()}
        for key, ended in left.items():
            ended.set_result(NOT_SENT if key in self._unsent else lost)
        return len(left.keys() - self._unsent.keys())

    async def close(self) -> None:
        # A worker that does not hear this drops the session by itself, later.
        with suppress(Broken):
            await self._once("close", POLL_S)

    async def _check_version(self) -> None:
        ours, line = __version__, Relayed(self._scheduler, self.address)
        mend = f"Install demur {ours} there, and restart it."
        try:
            ran = await line.ask({"op": "run", "function": pickle.dumps(install)}, 6 * EXCHANGE_S)
        except Broken as error:
            if "ModuleNotFoundError" in str(error) or "ImportError" in str(error):
                raise InputError(f"It cannot import demur ({error}). {mend}") from None
            raise
        finally:
            line.close()
        if (theirs := ran.get("result")) != ours:
            raise InputError(f"It has demur {theirs or 'of no known version'}. {mend}")

    async def _give_orders(self) -> None:
        line = self._line()
        try:
            for number in count(1):
                await self._has_orders.wait()
                self._has_orders.clear()
                orders = Orders([*self._unsent.values()], self._cancelled)
                self._unsent, self._cancelled = {}, []
                await self._insist(line, self._message("orders", number, encode(orders)))
        finally:
            line.close()

    async def _take_news(self, tell: Callable[[News], None]) -> None:
        line = self._line()
        try:
            for number in count(1):
                news = _NEWS.decode(await self._insist(line, self._message("news", number)))
                tell(news)
                for one in news.ended:
                    ended, came = self.waiting.get(one.id), one.reply or one.failure
                    if came and ended and not ended.done():
                        ended.set_result(came)
        finally:
            line.close()

    async def _insist(self, line: Connection, message: dict[str, Any]) -> bytes:
        """Repeats the exchange, which the worker knows by its number. Raises Broken."""
        # Counted from the first failure, since the driver itself may have been suspended.
        failing_since = None
        while True:
            try:
                answer: bytes | None = await line.ask(message, EXCHANGE_S)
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

    async def _once(self, verb: str, within_s: float, data: bytes = b"") -> Any:
        line = self._line()
        try:
            return await line.ask(self._message(verb, 0, data), within_s)
        finally:
            line.close()

    def _line(self) -> Connection:
        return Relayed(self._scheduler, self.address) if self.relayed else Connection(self.address)

    def _message(self, verb: str, number: int, data: bytes = b"") -> dict[str, Any]:
        return {"op": OP, "session": self._session, "verb": verb, "number": number, "data": data}
