"""The chaos server's own faults must be the ones that it means."""

import asyncio
import socket
from contextlib import closing, suppress

import pytest

from chaos.server import _Door


@pytest.mark.parametrize("turns", range(5))
async def test_a_connection_that_arrives_as_the_port_shuts_is_served_or_reset(turns):
    heard = b""
    with closing(_Door(lambda _, writer: writer.close())) as door:
        await door.open()
        with socket.create_connection(("127.0.0.1", int(door.url.rpartition(":")[2]))) as caller:
            caller.setblocking(False)
            for _ in range(turns):
                await asyncio.sleep(0)
            await door.refuse(0.01, asyncio.Event())
            with suppress(ConnectionResetError):
                async with asyncio.timeout(30):
                    heard = await asyncio.get_running_loop().sock_recv(caller, 1)
    assert heard == b""
