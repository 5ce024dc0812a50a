"""The pool of connections, which opens only so many to a host at a time."""

import asyncio
from collections import defaultdict
from typing import Any

import aiohttp
from aiohttp.connector import Connection

from demur.providers.http import network

# A handshake takes milliseconds of CPU. Thousands at once would share the core, all end together,
# and all be late for their timeout. This many keep a core busy at a round trip of 0.1 s.
MOST_OPENING = 256


class Connector(aiohttp.TCPConnector):
    def __init__(self, *, reuse: bool) -> None:
        # The engine bounds the calls in flight.
        super().__init__(limit=0, force_close=not reuse, socket_factory=network.kept_alive)
        self._turns = defaultdict[object, asyncio.Semaphore](
            lambda: asyncio.Semaphore(MOST_OPENING)
        )
        self._silent: set[object] = set()

    async def connect(
        self, req: aiohttp.ClientRequest, traces: list[Any], timeout: aiohttp.ClientTimeout
    ) -> Connection:
        """The timeout begins with the call's turn. Those in line for a silent host share a fate."""
        host = req.url.host, req.url.port
        in_line = self._turns[host].locked()
        async with self._turns[host]:
            if in_line and host in self._silent:
                raise TimeoutError
            try:
                connection = await super().connect(req, traces, timeout)
            except TimeoutError:
                self._silent.add(host)
                raise
        self._silent.discard(host)
        return connection
