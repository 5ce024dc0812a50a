"""What a worker has yet to tell the driver, and when it is worth a message."""

import asyncio
from contextlib import suppress

from msgspec import msgpack

from demur.engine.codec import encode
from demur.runs.cluster.messages import POLL_S, Events, News

# A message costs the driver as much as twenty calls do. So news waits for more: this long for each
# call that is still out, or until most of them are back.
_LINGER_S = 0.0002
_LONGEST_LINGER_S = 0.02
_MOST = 2


class Outbox:
    """Call `stir` after adding to `news` or `events`."""

    def __init__(self) -> None:
        self.news, self.events = News(), Events()
        self.flying = 0
        self._loop = asyncio.get_running_loop()
        self._ripe = asyncio.Event()
        self._stirred = False
        self._timer: asyncio.TimerHandle | None = None
        self._number, self._told = 0, b""

    def stir(self) -> None:
        if not self._stirred:
            self._stirred = True
            self._loop.call_soon(self._weigh)

    async def wait(self, number: int) -> None:
        if number > self._number and not self._ripe.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_S):
                    await self._ripe.wait()

    def take(self, number: int) -> bytes:
        """It is kept until the next is asked for, since the same question may come twice."""
        if number > self._number:
            if self.events != Events():
                self.news.events, self.events = encode(self.events), Events()
            self._number, self._told, self.news = number, msgpack.encode(self.news), News()
            self._ripe.clear()
            if self._timer:
                self._timer.cancel()
                self._timer = None
        return self._told

    def _weigh(self) -> None:
        self._stirred = False
        back = len(self.news.replies) + len(self.events.leases) + len(self.events.strays)
        if back >= _MOST * self.flying:
            self._ripe.set()
        elif self._timer is None:
            linger_s = min(_LINGER_S * self.flying, _LONGEST_LINGER_S)
            self._timer = self._loop.call_later(linger_s, self._ripe.set)
