"""Limits are used up and not overrun. The clock is virtual, so nothing here is timed."""

import asyncio
import random

import pytest

from demur.engine.calls import Outcome, Reply, Settings, Usage
from demur.engine.metering import Charge, Meter, Quota
from demur.engine.seams import Action, Failure
from support.engine import Rig, in_virtual_time
from support.limited import Limited, ask_for, bucket, fixed_window, sliding_window


@pytest.mark.parametrize("kind", [bucket, fixed_window, sliding_window])
@in_virtual_time
async def test_a_given_limit_is_used_without_a_429(kind):
    server = Limited(kind(100, 1))
    await ask_for(Rig(server, rpm={"*": 6000}), 15)
    assert len(server.accepted) >= 0.95 * 1500
    assert server.throttled_share < 0.01


@in_virtual_time
async def test_an_announced_limit_is_kept():
    server = Limited(bucket(100, 1))
    rig = Rig(server)
    rig.quotas["p/a"] = Quota(requests=6000)
    await ask_for(rig, 15)
    assert (len(server.accepted) >= 0.95 * 1500, server.throttled) == (True, 0)


@pytest.mark.slow
@in_virtual_time
async def test_a_given_limit_is_used_no_less_when_it_is_also_announced():
    server = Limited(bucket(100, 1))
    rig = Rig(server, rpm={"*": 6000})
    rig.quotas["p/a"] = Quota(requests=6000)
    await ask_for(rig, 60)
    assert (len(server.accepted) >= 0.985 * 6000, server.throttled) == (True, 0)


# Each call has 10 tokens of prompt and a cap of 500, and writes 90 tokens on average.
@pytest.mark.slow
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
