"""Limits are used up and not overrun. The clock is virtual, so nothing here is timed."""

import asyncio
import math
import random

import pytest

from demur.engine.calls import Outcome, Reply, Settings, Usage
from demur.engine.metering import Charge, Meter, Quota
from demur.engine.seams import Action, Failure
from support.engine import Rig, in_virtual_time
from support.limited import Limited, ask_for, bucket, fixed_window, sliding_window

HINTS = {"none": lambda _: None, "whole seconds": math.ceil, "exact": lambda wait: wait}


@pytest.mark.parametrize("kind", [bucket, fixed_window, sliding_window])
@in_virtual_time
async def test_a_given_limit_is_used_without_a_429(kind):
    server = Limited(kind(100, 1))
    await ask_for(Rig(server, rpm={"*": 6000}), 15)
    assert len(server.accepted) >= 0.95 * 1500
    assert server.throttled_share < 0.01


@pytest.mark.parametrize("hint", HINTS)
@pytest.mark.parametrize("kind", [bucket, fixed_window, sliding_window])
@in_virtual_time
async def test_a_limit_that_is_not_given_is_found(kind, hint):
    server = Limited(kind(100, 1), HINTS[hint])
    await ask_for(Rig(server), 15)
    assert len(server.accepted) >= 0.8 * 1500
    assert server.throttled_share < 0.1


@in_virtual_time
async def test_a_limit_that_rises_is_followed_upward():
    low, high = bucket(20, 1), bucket(100, 1)
    server = Limited(lambda now: (low if now < 1020 else high)(now))
    await ask_for(Rig(server), 80)
    assert sum(at > 1070 for at in server.accepted) >= 0.8 * 1000


@in_virtual_time
async def test_429s_that_come_at_random_do_not_throttle_a_lane_to_nothing():
    chance, limit = random.Random(1), bucket(100, 1)
    server = Limited(lambda now: 1 if chance.random() < 0.05 else limit(now))
    await ask_for(Rig(server), 90)
    assert len(server.accepted) >= 0.4 * 9000


@in_virtual_time
async def test_an_announced_limit_is_kept():
    server = Limited(bucket(100, 1))
    rig = Rig(server)
    rig.quotas["p/a"] = Quota(requests=6000)
    await ask_for(rig, 15)
    assert (len(server.accepted) >= 0.95 * 1500, server.throttled) == (True, 0)


# Each call has 10 tokens of prompt and a cap of 500, and writes 90 tokens on average.
@pytest.mark.parametrize(
    ("meter", "up_front", "counted"),
    [
        (Meter(Charge.LARGER), 500, lambda _: 500),
        (Meter(Charge.SUM), 510, lambda _: 510),
        (Meter(Charge.HELD, output_weight=5), 510, lambda output: 10 + 5 * output),
        (Meter(Charge.HELD), 510, lambda output: 10 + output),
        (Meter(Charge.USED), 10, lambda output: 10 + output),
        (Meter(output_weight=0), 10, lambda _: 10),
    ],
)
@in_virtual_time
async def test_a_token_limit_is_used_as_the_provider_counts(meter, up_front, counted):
    per_second = 100 * counted(90)
    take, clock, chance = bucket(per_second, 2), asyncio.get_running_loop().time, random.Random(0)
    used, throttled = [], []

    async def server(_):
        if take(clock(), up_front):
            throttled.append(1)
            return Failure(Action.SLOW_DOWN, "HTTP 429")
        await asyncio.sleep(0.2)
        output = chance.randint(10, 170)
        take(clock(), counted(output) - up_front, force=True)
        used.append(counted(output))
        return Reply(Outcome.ANSWERED, "Sure.", usage=Usage(10, output))

    await ask_for(
        Rig(server, meter=meter, tpm={"*": 60 * per_second}), 30, Settings(max_tokens=500)
    )
    assert 0.95 <= sum(used) / (30 * per_second) <= 1.01
    assert throttled == []
