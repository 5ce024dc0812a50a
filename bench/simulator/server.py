"""Runs the simulator on a loopback port, from a thread of its own."""

import asyncio
import errno
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from aiohttp import web

from demur.bench.simulator.config import Config
from demur.bench.simulator.routes import build_app
from demur.bench.simulator.stats import Stats
from demur.engine.errors import InputError

__all__ = ["Config", "Running", "serve"]

HOST = "127.0.0.1"
BACKLOG = 16_384
SHUTDOWN_S = 0.1


def environ_for(root: str) -> dict[str, str]:
    """The variables that point a client of each dialect at the simulator."""
    return {
        "OPENAI_BASE_URL": f"{root}/v1",
        "ANTHROPIC_BASE_URL": root,
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": root,
        "AWS_REGION": "us-east-1",
        # With a token, no client goes looking for real AWS credentials.
        "AWS_BEARER_TOKEN_BEDROCK": "simulated",
    }


class Running:
    """A simulator that is listening. `url` is `root` with the `/v1` of OpenAI-style clients."""

    def __init__(self, port: int, stats: Stats, loop: asyncio.AbstractEventLoop) -> None:
        self.root = f"http://{HOST}:{port}"
        self.url = f"{self.root}/v1"
        self.environ = environ_for(self.root)
        self._stats = stats
        self._loop = loop

    def stats(self) -> dict[str, Any]:
        """What `GET /stats` gives. It can still be read after the simulator has stopped."""
        if self._loop.is_closed():
            return self._stats.snapshot()

        async def between_requests() -> dict[str, Any]:
            return self._stats.snapshot()

        return asyncio.run_coroutine_threadsafe(between_requests(), self._loop).result()


@contextmanager
def serve(config: Config, port: int = 0) -> Iterator[Running]:
    """Serves until the block ends; port 0 picks a free one. Raises InputError for a bad port."""
    stats = Stats(config)
    runner = web.AppRunner(build_app(config, stats), access_log=None, shutdown_timeout=SHUTDOWN_S)

    async def start(listener: socket.socket) -> None:
        await runner.setup()
        await web.SockSite(runner, listener, backlog=BACKLOG).start()

    async def stop() -> None:
        await runner.cleanup()
        # The runner forgets a request whose client has gone, but its task still waits.
        orphans = asyncio.all_tasks() - {asyncio.current_task()}
        for task in orphans:
            task.cancel()
        await asyncio.gather(*orphans, return_exceptions=True)

    with _listen(port) as listener, _loop_in_thread() as loop:
        asyncio.run_coroutine_threadsafe(start(listener), loop).result()
        try:
            yield Running(listener.getsockname()[1], stats, loop)
        finally:
            asyncio.run_coroutine_threadsafe(stop(), loop).result()


def _listen(port: int) -> socket.socket:
    if not 0 <= port <= 65_535:
        raise InputError(f"There is no port {port}. Give 1 to 65535, or 0 for any free one.")
    try:
        return socket.create_server((HOST, port), backlog=BACKLOG)
    except OSError as error:
        cause = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be opened ({error})"
        raise InputError(
            f"Port {port} {cause}. Choose another with --port, or 0 for any free one."
        ) from None


@contextmanager
def _loop_in_thread() -> Iterator[asyncio.AbstractEventLoop]:
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="demur-simulator", daemon=True)
    thread.start()
    try:
        yield loop
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
