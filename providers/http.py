"""The transport: one attempt at one request, over HTTP."""

import ssl
from collections.abc import Mapping
from typing import Self

import aiohttp

from demur.engine.calls import Reply, Request, provider_of
from demur.engine.seams import Failure
from demur.providers import network
from demur.providers.dialect import Response
from demur.providers.endpoints import Endpoint

SIMULATED_HEADER = "x-demur-simulated"
PROBE_TIMEOUT_S = 5
# aiohttp's own 8 kB would throw away a paid reply over a gateway's long cookie.
_LONGEST_HEADER = 1 << 16


class HttpTransport:
    """Sends to the given endpoints, keyed by provider. Use it with `async with`."""

    def __init__(self, endpoints: Mapping[str, Endpoint]) -> None:
        self._endpoints = dict(endpoints)

    async def __aenter__(self) -> Self:
        # Loading the trusted certificates is slow, so a run over plain HTTP skips it.
        secure = any(e.call_url.scheme == "https" for e in self._endpoints.values())
        tls = ssl.create_default_context() if secure else None
        self._pooled = _session(tls, reuse=True)
        self._single_use = _session(tls, reuse=False)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._pooled.close()
        await self._single_use.close()

    async def send(self, request: Request, *, fresh: bool = False) -> Reply | Failure:
        """Make one attempt, on a connection of its own if `fresh`. The caller sets the deadline."""
        endpoint = self._endpoints[provider_of(request.model)]
        session = self._single_use if fresh else self._pooled
        data = endpoint.dialect.encode(request, endpoint.peer)
        try:
            async with session.post(
                endpoint.call_url, data=data, headers=endpoint.headers, allow_redirects=False
            ) as answer:
                response = Response(answer.status, answer.headers, await answer.read())
        except network.NETWORK_ERRORS as error:
            return network.classify(error, endpoint)
        if 300 <= response.status < 400:
            location = response.headers.get("location", "")
            return network.redirected(response.status, location, endpoint)
        attempt = endpoint.dialect.decode(response, endpoint.peer)
        if isinstance(attempt, Reply):
            attempt.simulated = SIMULATED_HEADER in response.headers
        return attempt

    async def is_simulator(self, provider: str) -> bool | None:
        """Whether the provider's server is demur's simulator; None if it does not answer."""
        endpoint = self._endpoints[provider]
        try:
            async with self._single_use.get(
                endpoint.models_url,
                headers=endpoint.headers,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=PROBE_TIMEOUT_S),
            ) as answer:
                return SIMULATED_HEADER in answer.headers
        except network.NETWORK_ERRORS:
            return None


def _session(tls: ssl.SSLContext | None, *, reuse: bool) -> aiohttp.ClientSession:
    # The engine bounds the calls in flight and owns the deadline, so neither is limited here.
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, force_close=not reuse, ssl=tls or True),
        timeout=aiohttp.ClientTimeout(total=None, connect=network.CONNECT_TIMEOUT_S),
        cookie_jar=aiohttp.DummyCookieJar(),
        max_line_size=_LONGEST_HEADER,
        max_field_size=_LONGEST_HEADER,
    )
