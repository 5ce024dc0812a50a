"""A deadline counts only the time in which the loop ran."""

import asyncio

import pytest

from demur.engine.deadlines import Deadlines
from support.engine import in_virtual_time


async def expiry(deadlines):
    """How long after its start an attempt that never ends is cancelled."""
    loop = asyncio.get_running_loop()
    task = deadlines.begin(began := loop.time())
    with pytest.raises(asyncio.CancelledError):
        await asyncio.Event().wait()
    assert deadlines.end(task)
    return loop.time() - began


def stall(seconds):
    asyncio.get_running_loop()._now += seconds


@pytest.mark.parametrize("seconds", [0.3, 10, 600])
@in_virtual_time
async def test_each_attempt_expires_on_time(seconds):
    deadlines, attempts = Deadlines(seconds), []
    for gap in (0.01, 0.37, 3, 0):
        attempts.append(asyncio.create_task(expiry(deadlines)))
        await asyncio.sleep(gap * seconds)
    assert await asyncio.gather(*attempts) == pytest.approx([seconds] * 4, abs=1e-4)


@pytest.mark.parametrize("before_s", [0.1, 4.5, 9.99])
@in_virtual_time
async def test_a_stall_is_not_counted_and_leaves_time_to_read(before_s):
    deadlines = Deadlines(10)
    stalled = asyncio.create_task(expiry(deadlines))
    await asyncio.sleep(before_s)
    stall(3600)
    later = asyncio.create_task(expiry(deadlines))
    await asyncio.sleep(0.9)
    assert not stalled.done()
    assert await stalled == pytest.approx(3610, abs=1)
    assert await later == pytest.approx(10, abs=1e-4)


@in_virtual_time
async def test_a_loop_that_is_always_late_still_expires_an_attempt():
    attempt = asyncio.create_task(expiry(Deadlines(10)))
    for _ in range(40):
        stall(5)
        await asyncio.sleep(0)
    assert attempt.done()
