import asyncio
from functools import partial

import pytest

from demur.engine.calls import Request
from demur.engine.money.tariff import Tariff
from demur.engine.pool import Stream, run_cells
from support.engine import Rig, answered, in_virtual_time


def taking(seconds):
    async def script(request):
        await asyncio.sleep(seconds[request.model])
        return answered(request.prompt)

    return script


async def ask_and_judge(model, number, call):
    reply = await call(Request(model, f"{model} {number}"))
    await call(Request("p/judge", reply.text))
    return model, asyncio.get_running_loop().time() - 1000


def stream(model, count):
    cells = (partial(ask_and_judge, model, number) for number in range(count))
    return Stream(model, cells, ["p/judge"])


@in_virtual_time
async def test_judging_overlaps_with_asking():
    rig = Rig(taking({"p/a": 1, "p/judge": 1}), ("p/a", "p/judge"), concurrency={"*": 10})
    results = []
    await run_cells(rig.caller, [stream("p/a", 100)], results.append)
    assert (len(results), round(results[-1][1])) == (100, 11)
    assert rig.peak == {"p/a": 10, "p/judge": 10}


@in_virtual_time
async def test_a_slow_judge_pushes_back():
    rig = Rig(taking({"p/a": 0.01, "p/judge": 5}), ("p/a", "p/judge"), concurrency={"*": 4})
    ahead = []

    def keep(_):
        ahead.append(sum(request.model == "p/a" for request in rig.sent) - len(ahead))

    await run_cells(rig.caller, [stream("p/a", 200)], keep)
    assert max(ahead) == 8


@in_virtual_time
async def test_a_slow_model_does_not_hold_up_another():
    seconds = {"p/slow": 100, "p/fast": 1, "p/judge": 0}
    rig = Rig(taking(seconds), tuple(seconds), concurrency={"*": 5})
    results = []
    await run_cells(rig.caller, [stream("p/slow", 50), stream("p/fast", 50)], results.append)
    assert {model: round(time) for model, time in results} == {"p/fast": 10, "p/slow": 1000}


@in_virtual_time
async def test_a_lane_with_no_set_concurrency_starts_low_and_climbs():
    rig = Rig(taking({"p/a": 1, "p/judge": 1}), ("p/a", "p/judge"))
    await run_cells(rig.caller, [stream("p/a", 1000)], lambda _: None)
    assert sum(time < 1000.5 for time in rig.times) == 8
    assert rig.peak["p/a"] > 150


@in_virtual_time
async def test_it_stops_climbing_at_a_server_that_only_queues():
    slots = asyncio.Semaphore(4)

    async def queueing(request):
        if request.model == "p/a":
            async with slots:
                await asyncio.sleep(1)
        return answered(request.prompt)

    rig = Rig(queueing, ("p/a", "p/judge"))
    await run_cells(rig.caller, [stream("p/a", 600)], lambda _: None)
    assert rig.peak["p/a"] < 80


@in_virtual_time
async def test_a_bug_in_one_cell_does_not_cost_the_replies_in_flight():
    async def broken(_):
        await asyncio.sleep(1)
        raise KeyError("bug")

    rig = Rig(taking({"p/a": 10}), ("p/a", "p/judge"))
    with pytest.raises(KeyError):
        streams = [stream("p/a", 5), Stream("p/a", iter([broken]))]
        await run_cells(rig.caller, streams, lambda _: None)
    assert len(rig.journal.replies) == len(rig.sent) == 5


@in_virtual_time
async def test_a_bug_in_pricing_a_reply_ends_the_run(monkeypatch):
    monkeypatch.setattr(Tariff, "cost_usd", lambda *_: {}["bug"])
    rig = Rig(taking({"p/a": 1}), ("p/a", "p/judge"))
    with pytest.raises(KeyError):
        async with asyncio.timeout(60):
            await run_cells(rig.caller, [stream("p/a", 5)], lambda _: None)
    assert asyncio.get_running_loop().time() < 1000 + 2
