"""Sends a POST whose head was built once, on aiohttp's connections and through its parser.

A session builds and checks the URL, the headers and the payload anew for every request, and starts
a task to write them. That costs as much as all of demur's own work on a call.
"""

import asyncio
from collections import deque
from collections.abc import Mapping
from typing import Any

import aiohttp
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError
from msgspec import Struct
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from demur.providers.http.network import CONNECT_TIMEOUT_S

# The engine owns the deadline of a call.
TIMEOUT = aiohttp.ClientTimeout(total=None, connect=CONNECT_TIMEOUT_S)
# aiohttp's own 8 kB would throw away a paid reply over a gateway's long cookie.
LONGEST_HEADER = 1 << 16
# How long a connection is kept at hand, which spares a busy lane the way through the pool.
_AT_HAND_S = 0.05


class Answer(Struct, gc=False):
    """A response whose body may be still to come. Its `Post` must be told when it is `done`."""

    status: int
    headers: CIMultiDictProxy[str]
    content: aiohttp.StreamReader
    connection: Connection


async def read_some(content: aiohttp.StreamReader) -> bytes:
    """As `readany`, which goes through its flow control once for each chunk of HTTP that has come.

    In a stream that is once for each token, so they are joined first.
    """
    waiting = getattr(content, "_buffer", None)
    if not isinstance(waiting, deque):
        return await content.readany()
    while not waiting:
        first, more = await content.readchunk()
        if first or not more:
            return first
    joined = b"".join(waiting)
    waiting.clear()
    waiting.append(joined)
    return content.read_nowait()


class Post:
    """Follows no redirect, keeps no cookie and never sends twice. `route` is an endpoint's.

    One that is `lasting` must be released before its connector closes.
    """

    def __init__(
        self,
        connector: aiohttp.BaseConnector,
        url: URL,
        headers: Mapping[str, str],
        route: Mapping[str, Any],
        *,
        lasting: bool = False,
    ) -> None:
        self._connector = connector
        self._lasting = lasting
        self._at_hand: list[Connection] = []
        self._timer: asyncio.TimerHandle | None = None
        self._request = request = aiohttp.ClientRequest("POST", url, headers=headers, **route)
        if request.proxy_headers is not None:
            # The connector would add it later, and then take the first connection for another's.
            request.proxy_headers = CIMultiDict(request.proxy_headers, Host=request.headers["Host"])
        fields = request.headers.copy()
        for framing in ("Content-Length", "Transfer-Encoding"):
            fields.popall(framing, None)
        if connector.force_close:
            fields.setdefault("Connection", "close")
        target = request.url if request.proxy and not request.is_ssl() else url.raw_path_qs
        lines = [f"POST {target} HTTP/1.1", *map(": ".join, fields.items()), "Content-Length: "]
        if any(end in line for line in lines for end in "\r\n\0"):
            raise ValueError("a header holds a control character")
        self._head = "\r\n".join(lines).encode(errors="ignore")

    async def send(self, body: bytes) -> Answer:
        """Raises one of `network.NETWORK_ERRORS`, as a session would."""
        while self._at_hand:
            reader = (connection := self._at_hand.pop()).protocol
            if reader is not None and reader.is_connected() and not reader.should_close:
                break
            connection.close()
        else:
            reader = (connection := await self._connect()).protocol
        try:
            if reader is None or (wire := reader.transport) is None or wire.is_closing():
                raise aiohttp.ClientConnectionResetError
            reader.set_response_params(
                read_until_eof=True, max_line_size=LONGEST_HEADER, max_field_size=LONGEST_HEADER
            )
            wire.write(b"%b%d\r\n\r\n%b" % (self._head, len(body), body))
            head, content = await reader.read()
            while 100 <= head.code < 200 and head.code != 101:
                head, content = await reader.read()
        except BaseException as error:
            connection.close()
            if isinstance(error, HttpProcessingError):
                raise aiohttp.ClientResponseError(self._request.request_info, ()) from error
            raise
        return Answer(head.code, head.headers, content, connection)

    async def _connect(self) -> Connection:
        while True:
            try:
                connection = await self._connector.connect(self._request, [], TIMEOUT)
            except TimeoutError as error:
                raise aiohttp.ConnectionTimeoutError from error
            # A response that came while it lay in the pool would pass for this request's.
            if connection.protocol is None or len(connection.protocol) == 0:
                return connection
            connection.close()

    def done(self, answer: Answer) -> None:
        """The connection is used again only if both request and response went through whole."""
        connection = answer.connection
        wire = connection.transport
        if not answer.content.is_eof() or wire is None or wire.get_write_buffer_size():
            connection.close()
        elif not self._lasting:
            connection.release()
        else:
            self._at_hand.append(connection)
            if self._timer is None:
                self._timer = asyncio.get_running_loop().call_later(_AT_HAND_S, self.release)

    def release(self) -> None:
        """Gives the connections at hand back to the pool."""
        if self._timer:
            self._timer.cancel()
            self._timer = None
        while self._at_hand:
            self._at_hand.pop().release()
