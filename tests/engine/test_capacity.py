"""With nothing told, a run finds what a server can take. The clock is virtual."""

import asyncio
import math
import random
from collections import Counter, deque
from functools import partial

import pytest

from demur.engine.calls import Request
from demur.engine.learning import LearnedRate
from demur.engine.pool import Stream, run_cells
from demur.engine.seams import Action, Failure
from support.engine import Rig, answered, in_virtual_time
from support.limited import Limited, ask_for, bucket, fixed_window, sliding_window

HINTS = {"no hints": lambda _: None, "Retry-After": math.ceil}
WINDOWS = [bucket, fixed_window, sliding_window]
JUDGE = "p/judge"


@pytest.fixture(autouse=True)
def seeded_retry_jitter(monkeypatch):
    monkeypatch.setattr(random, "uniform", random.Random(0).uniform)


def now():
    return asyncio.get_running_loop().time() - 1000


def models(count):
    return [f"p/{number}" for number in range(count)]


def streams(names, count, judge=JUDGE):
    async def cell(model, number, call):
        await call(Request(model, f"Prompt {number}"))
        await call(Request(judge, f"Judge {model} on {number}"))
        return model, now()

    def cells(model):
        return (partial(cell, model, number) for number in range(count))

    return [Stream(model, cells(model), [judge]) for model in names]


@pytest.mark.slow
@pytest.mark.parametrize("hint", HINTS)
@pytest.mark.parametrize("spread", [0, 0.5], ids=["requests", "tokens"])
@pytest.mark.parametrize("kind", WINDOWS)
@in_virtual_time
async def test_a_limit_by_the_second_is_found(kind, spread, hint):
    server = Limited(kind(100, 1), HINTS[hint], spread=spread)
    await ask_for(Rig(server), 15)
    assert server.used >= 0.9 * 1500
    assert server.throttled_share < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("hint", HINTS)
@pytest.mark.parametrize(
    ("kind", "spread"), [(fixed_window, 0), (sliding_window, 0), (sliding_window, 0.8)]
)
@in_virtual_time
async def test_a_limit_by_the_minute_is_found(kind, spread, hint):
    server = Limited(kind(500 / 60, 60), HINTS[hint], latency_s=1, refusal_s=0.05, spread=spread)
    await ask_for(Rig(server), 720)
    assert server.used >= 0.9 * 6000
    assert server.throttled_share < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("hint", HINTS)
@pytest.mark.parametrize(("seconds", "jitter"), [(15, 0), (60, 0.5)])
@in_virtual_time
async def test_a_limit_on_tokens_that_count_once_written_is_found(seconds, jitter, hint):
    written = deque()

    def wait(at, _):
        while written and written[0] <= at - 1:
            written.popleft()
        return 0 if len(written) < 100 else written[0] + 1 - at

    async def script(request):
        attempt = await server(request)
        if not isinstance(attempt, Failure):
            written.append(now() + 1000)
        return attempt

    server = Limited(wait, HINTS[hint], jitter=jitter)
    await ask_for(Rig(script), seconds)
    assert len([at for at in server.accepted if at < 1000 + seconds - 0.2]) >= 0.9 * 100 * seconds
    assert server.throttled_share < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("kind", WINDOWS)
@in_virtual_time
async def test_models_behind_one_limit_share_it(kind):
    server = Limited(kind(100, 1), math.ceil)
    rig = Rig(server, models(3))
    await ask_for(rig, 40)
    assert server.used >= 0.9 * 4000
    # A bucket scatters its losses, and each lane puts up with 5% of those as with overload.
    assert server.throttled_share < (0.07 if kind is bucket else 0.05)
    assert min(lane.replies for lane in rig.caller.lanes.values()) > 0.1 * 4000


@pytest.mark.parametrize("seed", range(3))
@in_virtual_time
async def test_two_models_whose_replies_come_in_bunches_soon_share_one_window(seed):
    server = Limited(sliding_window(100, 1), math.ceil, seed=seed, jitter=0)
    await ask_for(Rig(server, models(2)), 15)
    assert server.used >= 0.9 * 1500
    assert server.throttled_share < 0.05


@in_virtual_time
async def test_a_limit_that_rises_is_followed_upward():
    low, high = bucket(20, 1), bucket(100, 1)
    server = Limited(lambda at, _: (low if at < 1020 else high)(at))
    await ask_for(Rig(server), 80)
    assert sum(at > 1070 for at in server.accepted) >= 0.8 * 1000


@in_virtual_time
async def test_a_full_window_rests_the_whole_lane_for_as_long_as_it_asks():
    server = Limited(sliding_window(100 / 30, 30), math.ceil)
    rig = Rig(server, concurrency={"*": 10})
    await ask_for(rig, 40)
    assert not [at for at in rig.times if 1004 < at < 1030]
    assert 1030 < server.accepted[100] < 1031.5
    assert "asks for a wait of 2" in rig.notices[0]


@in_virtual_time
async def test_a_call_that_is_turned_away_alone_waits_alone():
    attempts = iter([Failure(Action.SLOW_DOWN, "HTTP 529", wait_s=30), answered(), answered()])
    rig = Rig(lambda _: next(attempts), concurrency={"*": 1})
    await asyncio.gather(*(rig.call(Request("p/a", prompt)) for prompt in "xy"))
    sent = [(r.prompt, int(at - 1000)) for r, at in zip(rig.sent, rig.times, strict=True)]
    assert sent == [("x", 0), ("y", 0), ("x", 30)]


def overloaded(share, seed, wait_s=1):
    chance = random.Random(seed)
    return Limited(lambda *_: wait_s * (chance.random() < share), math.ceil, seed=seed)


@pytest.mark.parametrize(("seed", "wait_s"), [(0, 1), (1, 1), (2, 5)])
@in_virtual_time
async def test_scattered_overload_is_not_a_limit(seed, wait_s):
    server = overloaded(0.03, seed, wait_s)
    await ask_for(Rig(server, concurrency={"*": 20}), 30)
    assert len(server.accepted) >= 0.85 * 30 * 20 / 0.2


@in_virtual_time
async def test_scattered_overload_delays_the_opening_climb_by_less_than_one_wait():
    async def seconds(share):
        began = now()
        rig = Rig(overloaded(share, 0), ("p/a", JUDGE))
        ends = []
        await run_cells(rig.caller, streams(["p/a"], 2000), ends.append)
        return ends[1500][1] - began

    assert await seconds(0.03) < await seconds(0) + 1


@pytest.mark.slow
@pytest.mark.parametrize("share", [0.1, 0.3])
@in_virtual_time
async def test_heavy_overload_is_put_up_with_once_slowing_down_has_not_helped(share):
    server = overloaded(share, 0)
    await ask_for(Rig(server, concurrency={"*": 10}), 90)
    assert sum(at > 1060 for at in server.accepted) >= 0.85 * 30 * 10 / 0.2


@pytest.mark.slow
@pytest.mark.parametrize(("begins", "lasts"), [(5, 20), (70, 45), (5, 900)])
@in_virtual_time
async def test_full_speed_comes_back_soon_after_an_outage(begins, lasts):
    back = 1000 + begins + lasts
    server = Limited(lambda at, _: back - lasts < at < back)
    await ask_for(Rig(server, concurrency={"*": 5}), begins + lasts + 110)
    first = min(at for at in server.accepted if at >= back)
    assert sum(35 <= at - first < 45 for at in server.accepted) >= 0.9 * 10 * 5 / 0.2


@in_virtual_time
async def test_one_request_that_is_always_turned_away_does_not_hold_the_lane():
    server, refusal = Limited(fixed_window(100, 1)), Failure(Action.SLOW_DOWN, "HTTP 429")
    rig = Rig(lambda request: server(request) if int(request.prompt) != 150 else refusal)
    await ask_for(rig, 20)
    # Its 60 attempts pass for a limit's losses, and cost some speed while they last.
    assert server.used >= 0.8 * 2000


class Slots:
    """One queue for every model. A call that is abandoned has its turn all the same."""

    def __init__(self, slots, seconds, spread, seed=0):
        self._free_at, self._seconds, self._spread = [0.0] * slots, seconds, spread
        self._random = random.Random(seed)

    async def __call__(self, _):
        took = self._seconds * (1 + self._spread * self._random.uniform(-1, 1))
        done = max(now(), self._free_at[0]) + took
        self._free_at = sorted([done, *self._free_at[1:]])
        await asyncio.sleep(done - now())
        return answered()


@pytest.mark.slow
@pytest.mark.parametrize("spread", [0, 0.9])
@pytest.mark.parametrize(
    ("slots", "count", "judge"),
    [(1, 1, "p/0"), (1, 1, JUDGE), (1, 4, JUDGE), (1, 10, "p/0"), (4, 1, JUDGE), (4, 4, JUDGE)],
)
@in_virtual_time
async def test_a_server_that_queues_is_kept_busy_and_out_of_timeouts(slots, count, judge, spread):
    rig = Rig(Slots(slots, 600 / 20, spread), {*models(count), judge})
    await run_cells(rig.caller, streams(models(count), 200 // count, judge), lambda _: None)
    assert len(rig.sent) == len(rig.journal.replies) == 400
    assert now() < 1.1 * 400 * 30 / slots


@in_virtual_time
async def test_a_slow_model_that_does_not_queue_is_not_narrowed_by_a_few_timeouts():
    chance = random.Random(0)

    async def thinker(_):
        await asyncio.sleep(1e6 if chance.random() < 0.02 else chance.uniform(10, 90))
        return answered()

    rig = Rig(thinker, ("p/a", JUDGE))
    ends = []
    await run_cells(rig.caller, streams(["p/a"], 2000), ends.append)
    # The opening 8 calls at a time would take 12,500 s.
    assert ends[1800][1] < 1200


def taking(seconds):
    async def script(request):
        await asyncio.sleep(seconds(request))
        return answered()

    return script


@pytest.mark.slow
@pytest.mark.parametrize("concurrency", [{JUDGE: 50}, {"*": 20, JUDGE: 50}])
@in_virtual_time
async def test_a_slow_judge_pushes_back_on_all_its_models_together(concurrency):
    script = taking(lambda request: 2 if request.model == JUDGE else 0.1)
    rig = Rig(script, [*models(100), JUDGE], concurrency=concurrency)
    scored, unjudged = Counter(), []

    def keep(finished):
        scored[finished[0]] += 1
        unjudged.append(sum(rig.caller.lanes[m].replies for m in scored) - scored.total())

    asyncio.get_running_loop().call_later(160, rig.caller.stops.stop, "run")
    await run_cells(rig.caller, streams(models(100), 1000), keep)
    assert scored.total() >= 0.97 * 160 * 50 / 2
    assert max(unjudged[-1000:]) <= 10 * 50
    assert max(unjudged) <= 100 * 21
    assert min(scored.values()) >= 0.5 * max(scored.values())


@pytest.mark.parametrize("failure", [Action.STOP_MODEL, Action.RETRY])
@in_virtual_time
async def test_models_that_are_stopped_or_away_leave_the_judge_to_the_others(failure):
    async def script(request):
        if request.model not in ("p/0", JUDGE) and now() > 3:
            return Failure(failure, "Gone")
        await asyncio.sleep(2 if request.model == JUDGE else 0.1)
        return answered()

    rig = Rig(script, [*models(10), JUDGE], concurrency={"*": 4, JUDGE: 50})
    ends = []
    asyncio.get_running_loop().call_later(60, rig.caller.stops.stop, "run")
    await run_cells(rig.caller, streams(models(10), 10_000), ends.append)
    assert sum(20 < at <= 60 for _, at in ends) >= 0.95 * 40 * 50 / 2


@in_virtual_time
async def test_a_slow_model_keeps_its_width_while_a_fast_one_swamps_the_judge():
    seconds = {"p/0": 0.01, "p/1": 30, JUDGE: 1}
    rig = Rig(taking(lambda r: seconds[r.model]), seconds, concurrency={"*": 60, JUDGE: 10})
    ends = []
    asyncio.get_running_loop().call_later(330, rig.caller.stops.stop, "run")
    await run_cells(rig.caller, streams(models(2), 10_000), ends.append)
    # Alone it would finish 600 cells, and on its share of the judge's places 100.
    assert sum(model == "p/1" for model, _ in ends) >= 400


def test_a_storm_that_let_nothing_through_does_not_idle_the_lane_for_a_minute():
    rate = LearnedRate([])
    for _ in range(12):
        rate.sending(100.0)
    for _ in range(12):
        rate.throttled(100.0, 100.1, None, 0.5)
    assert rate.is_resting
    # The probe, which gets through, and the call after it.
    rate.sending(102.0)
    rate.sending(102.5)
    assert not rate.is_resting
    assert rate.next_at < 102.5 + 3
