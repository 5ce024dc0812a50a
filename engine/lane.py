"""A lane decides when each call to one model may leave."""

import asyncio
from collections import deque
from collections.abc import Sequence

from demur.engine.calls import Postponed
from demur.engine.pacing import RequestPacer
from demur.engine.width import Width


class Lane:
    """Admits calls in order, under a width, a cooling period and the limits per minute.

    Waiting calls sit in a queue that one task serves. So a limiter never has more than one waiter
    for each lane, lanes that share it take turns, and a stop reaches every waiter at once.
    """

    def __init__(self, model: str, width: Width, pacers: Sequence[RequestPacer] = ()) -> None:
        self.model = model
        self.width = width
        self.in_flight = 0
        self.sent = 0
        self.replies = 0
        self.retries = 0
        self.failed_in_a_row = 0
        self.stopped = False
        self.clock = asyncio.get_running_loop().time
        self._pacers = pacers
        self._cool_until = 0.0
        self._queue: deque[asyncio.Future[bool]] = deque()
        self._pauses: set[asyncio.Future[bool]] = set()
        self._server: asyncio.Task[None] | None = None
        self._room = asyncio.Event()

    async def enter(self, *, again: bool = False) -> None:
        """Wait for a place, which `leave` gives back. Raises Postponed once the lane stops."""
        if self.stopped:
            raise Postponed
        if self._queue or self._pacers or self.full or self._cool_until > self.clock():
            turn = asyncio.get_running_loop().create_future()
            # A retry goes first, so that the finished cells stay a prefix of the order.
            (self._queue.appendleft if again else self._queue.append)(turn)
            if self._server is None:
                self._server = asyncio.create_task(self._serve())
            admitted = await turn
            if self.stopped:
                self.in_flight -= admitted
                raise Postponed
        else:
            self.in_flight += 1
        self.sent += 1
        self.retries += again

    def leave(self) -> None:
        self.in_flight -= 1
        self._room.set()

    @property
    def full(self) -> bool:
        return self.in_flight >= self.width.now

    def cool(self, seconds: float) -> None:
        self._cool_until = max(self._cool_until, self.clock() + seconds)

    async def pause(self, seconds: float) -> None:
        """Sleep, unless the lane stops first."""
        if not self.stopped:
            stop = asyncio.get_running_loop().create_future()
            self._pauses.add(stop)
            await asyncio.wait([stop], timeout=seconds)
            self._pauses.discard(stop)

    def stop(self) -> None:
        """Send nothing more. Calls in flight carry on."""
        self.stopped = True
        if self._server is not None:
            self._server.cancel()
        for waiter in (*self._queue, *self._pauses):
            if not waiter.done():
                waiter.set_result(False)
        self._queue.clear()

    async def _serve(self) -> None:
        while self._queue:
            if self.full:
                self._room.clear()
                await self._room.wait()
            elif (wait_s := self._cool_until - self.clock()) > 0:
                await asyncio.sleep(wait_s)
            else:
                for pacer in self._pacers:
                    await pacer.acquire()
                if self._cool_until <= self.clock() and not (turn := self._queue.popleft()).done():
                    self.in_flight += 1
                    turn.set_result(True)
        self._server = None
