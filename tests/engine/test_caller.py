import asyncio
from itertools import pairwise

import pytest

from demur.engine.calls import Outcome, Postponed, Reply, Request, Usage
from demur.engine.seams import Action, Failure
from support.engine import Rig, answered, in_virtual_time

HELLO = Request("p/a", "Hello")


def in_turn(*attempts):
    remaining = iter(attempts)
    return lambda _: next(remaining)


async def call_all(rig, count, model="p/a"):
    calls = [rig.call(Request(model, str(number))) for number in range(count)]
    return await asyncio.gather(*calls, return_exceptions=True)


@in_virtual_time
async def test_identical_calls_are_made_once_even_when_in_flight_together():
    rig = Rig(lambda _: answered())
    replies = [*await asyncio.gather(*(rig.call(HELLO) for _ in range(5))), await rig.call(HELLO)]
    assert [reply.text for reply in replies] == ["Sure."] * 6
    assert len(rig.sent) == len(rig.journal.replies) == 1


@in_virtual_time
async def test_faults_are_retried_with_jittered_doubling_waits_and_then_end_as_an_error():
    rig = Rig(lambda _: Failure(Action.RETRY, "HTTP 500"))
    reply = await rig.call(HELLO)
    assert (reply.outcome, reply.detail, reply.attempts) == (Outcome.ERROR, "HTTP 500", 6)
    waits = [later - earlier for earlier, later in pairwise(rig.times)]
    assert all(
        most / 2 <= wait <= most + 0.01 for wait, most in zip(waits, [0.5, 1, 2, 4, 8], strict=True)
    )


@in_virtual_time
async def test_empty_replies_are_tried_three_times_and_all_are_paid_for():
    rig = Rig(lambda _: Reply(Outcome.EMPTY, usage=Usage(10, 1), cost_usd=0.25))
    reply = await rig.call(HELLO)
    assert (reply.outcome, reply.usage, reply.cost_usd) == (Outcome.EMPTY, Usage(30, 3), 0.75)


@pytest.mark.parametrize("outcome", [Outcome.BLOCKED, Outcome.TRUNCATED])
@in_virtual_time
async def test_a_result_is_never_retried(outcome):
    rig = Rig(lambda _: Reply(outcome))
    assert (await rig.call(HELLO)).outcome is outcome
    assert len(rig.sent) == 1


@in_virtual_time
async def test_a_wait_of_a_day_stops_the_model_and_says_so():
    rig = Rig(lambda _: Failure(Action.SLOW_DOWN, "HTTP 429", wait_s=86_400))
    assert (await rig.call(HELLO)).outcome is Outcome.ERROR
    assert "86,400 s" in rig.caller.stops.why["p/a"]


@in_virtual_time
async def test_the_deadline_covers_an_attempt_but_not_the_wait_for_a_place():
    async def slow(_):
        await asyncio.sleep(2)
        return answered()

    rig = Rig(slow, concurrency={"*": 1}, timeout_s=3)
    assert [reply.attempts for reply in await call_all(rig, 10)] == [1] * 10
    rig = Rig(slow, timeout_s=1, attempts=2)
    assert (await rig.call(HELLO)).detail.startswith("no complete reply within 1 s")


@pytest.mark.parametrize(
    ("action", "stopped"), [(Action.STOP_MODEL, ["p/a"]), (Action.STOP_PROVIDER, ["p/a", "p/b"])]
)
@in_virtual_time
async def test_a_fatal_error_stops_only_its_model_or_provider(action, stopped):
    rig = Rig(lambda _: Failure(action, "No.", "Mend it."), models=("p/a", "p/b", "q/a"))
    await rig.call(HELLO)
    assert [model for model, lane in rig.caller.lanes.items() if lane.stopped] == stopped
    with pytest.raises(Postponed):
        await rig.call(Request("p/a", "Another"))
    assert len(rig.sent) == 1


@pytest.mark.parametrize("action", [Action.RETRY, Action.FAIL_CALL, Action.UNREACHABLE])
@in_virtual_time
async def test_a_model_that_only_fails_is_given_up(action):
    rig = Rig(lambda _: Failure(action, "Broken"), concurrency={"*": 4})
    for number in range(100):
        await asyncio.gather(rig.call(Request("p/a", str(number))), return_exceptions=True)
    assert len(rig.journal.replies) <= 12
    assert "Broken" in rig.notices[0]


@in_virtual_time
async def test_rejected_requests_do_not_stop_a_model_that_has_answered():
    rejected = Failure(Action.FAIL_CALL, "Too long")
    rig = Rig(lambda r: answered() if r.prompt == "0" else rejected, concurrency={"*": 1})
    await call_all(rig, 50)
    assert (len(rig.journal.replies), rig.caller.stops.why) == (50, {})


@pytest.mark.parametrize("rpm", [30, 600, 60_000])
@in_virtual_time
async def test_a_provider_limit_is_shared_evenly_with_no_opening_burst(rpm):
    rig = Rig(lambda _: answered(), models=("p/a", "p/b"), rpm={"*": rpm})
    await asyncio.gather(call_all(rig, 150, "p/a"), call_all(rig, 150, "p/b"))
    per_second = 0.99 * rpm / 60
    for count, time in enumerate(rig.times, 1):
        allowed = (time - rig.times[0]) * per_second
        assert allowed - 1 <= count <= allowed + 1.01 + 0.02 * per_second
    assert 40 <= sum(request.model == "p/a" for request in rig.sent[:100]) <= 66


@in_virtual_time
async def test_a_model_limit_holds_back_only_that_model():
    rig = Rig(lambda _: answered(), models=("p/a", "p/b"), rpm={"p/a": 60})
    await asyncio.gather(call_all(rig, 5, "p/a"), call_all(rig, 5, "p/b"))
    last = {r.model: round(t - rig.times[0]) for r, t in zip(rig.sent, rig.times, strict=True)}
    assert last == {"p/a": 4, "p/b": 0}


@in_virtual_time
async def test_each_attempt_has_its_own_deadline_and_a_cancellation_is_not_one():
    rig = Rig(lambda request: asyncio.sleep(1e6), timeout_s=10, attempts=1)
    loop = asyncio.get_running_loop()

    async def stalls(prompt, after_s):
        await asyncio.sleep(after_s)
        began = loop.time()
        reply = await rig.call(Request("p/a", prompt))
        return reply.outcome, round(loop.time() - began, 3)

    cancelled = asyncio.create_task(stalls("d", 1))
    loop.call_later(5, cancelled.cancel)
    ended = await asyncio.gather(stalls("a", 0), stalls("b", 3), stalls("c", 25))

    assert ended == [(Outcome.ERROR, 10)] * 3
    assert cancelled.cancelled()
    assert rig.caller.lanes["p/a"].in_flight == 0
