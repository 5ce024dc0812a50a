"""Waiting for what another process does."""

import asyncio
import time

from chaos.oracle import require

PATIENCE_S = 90


async def until(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(0.02)
    return True


async def surely(condition, otherwise):
    require(await until(condition, PATIENCE_S), otherwise)
