"""Sends a POST whose head was built once, on aiohttp's connections and through its parser.

A session builds and checks the URL, the headers and the payload anew for every request, and starts
a task to write them. That costs as much as all of demur's own work on a call.
"""

from collections.abc import Mapping
from typing import Any

import aiohttp
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError
from msgspec import Struct
from multidict import CIMultiDictProxy
from yarl import URL

from demur.providers.http.network import CONNECT_TIMEOUT_S

# The engine owns the deadline of a call.
TIMEOUT = aiohttp.ClientTimeout(total=None, connect=CONNECT_TIMEOUT_S)
# aiohttp's own 8 kB would throw away a paid reply over a gateway's long cookie.
LONGEST_HEADER = 1 << 16


class Answer(Struct, gc=False):
    """A response whose body may be still to come. It must be closed."""

    status: int
    headers: CIMultiDictProxy[str]
    content: aiohttp.StreamReader
    connection: Connection

    def close(self) -> None:
        """The connection is used again only if both request and response went through whole."""
        wire = self.connection.transport
        if self.content.is_eof() and wire and not wire.get_write_buffer_size():
            self.connection.release()
        else:
            self.connection.close()


class Post:
    """Follows no redirect, keeps no cookie and never sends twice. `route` is an endpoint's."""

    def __init__(
        self,
        connector: aiohttp.BaseConnector,
        url: URL,
        headers: Mapping[str, str],
        route: Mapping[str, Any],
    ) -> None:
        self._connector = connector
        self._request = request = aiohttp.ClientRequest("POST", url, headers=headers, **route)
        if request.proxy_headers is not None:
            # The connector would add it later, and then take the first connection for another's.
            request.proxy_headers["Host"] = request.headers["Host"]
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
        try:
            connection = await self._connector.connect(self._request, [], TIMEOUT)
        except TimeoutError as error:
            raise aiohttp.ConnectionTimeoutError from error
        try:
            reader, wire = connection.protocol, connection.transport
            if reader is None or wire is None or wire.is_closing():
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
