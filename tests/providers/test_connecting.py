"""Connections are opened a few at a time."""

import asyncio
from contextlib import asynccontextmanager

import aiohttp
import pytest
from yarl import URL

from demur.providers.http import connecting

PATIENT = aiohttp.ClientTimeout(connect=60)


@pytest.fixture
async def connector(monkeypatch):
    monkeypatch.setattr(connecting, "MOST_OPENING", 3)
    async with connecting.Connector(reuse=True) as made:
        yield made


@asynccontextmanager
async def silent_server(scheme):
    """It accepts and says nothing, so no handshake ends. Gives a request and the connections."""
    accepted = asyncio.Queue()
    async with await asyncio.start_server(
        lambda _, writer: accepted.put_nowait(writer), "127.0.0.1", 0
    ) as server:
        url = URL(f"{scheme}://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        yield aiohttp.ClientRequest("POST", url), accepted
        while not accepted.empty():
            accepted.get_nowait().close()


async def test_all_get_their_turn_and_a_silent_host_holds_up_no_other(connector):
    async with silent_server("https") as (stuck, accepted), silent_server("http") as (other, _):
        line = [asyncio.create_task(connector.connect(stuck, [], PATIENT)) for _ in range(5)]
        first = [await accepted.get() for _ in range(3)]
        opened = await asyncio.gather(*(connector.connect(other, [], PATIENT) for _ in range(10)))
        assert accepted.empty()
        for each in (*opened, *first):
            each.close()
        for _ in range(2):
            (await accepted.get()).close()
        ends = await asyncio.gather(*line, return_exceptions=True)
    assert all(isinstance(end, aiohttp.ClientConnectorError) for end in ends)


async def test_those_in_line_for_a_silent_host_do_not_each_wait_for_a_timeout(connector):
    async with silent_server("https") as (request, _):
        timeouts = [aiohttp.ClientTimeout(connect=0.05)] * 3 + [aiohttp.ClientTimeout()] * 20
        line = (connector.connect(request, [], timeout) for timeout in timeouts)
        ends = await asyncio.wait_for(asyncio.gather(*line, return_exceptions=True), 60)
    assert all(isinstance(end, TimeoutError) for end in ends)
