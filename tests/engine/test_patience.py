"""Outages, passing errors and slow replies, on a virtual clock."""

import asyncio
import random
from collections import Counter
from functools import partial
from itertools import pairwise

import pytest

from demur.engine.calls import Outcome, Reply, Request, Role, Settings, Usage
from demur.engine.money.prices import Price
from demur.engine.patience import probe_gap_s
from demur.engine.pool import Stream, run_cells
from demur.engine.seams import Action, Failure
from support.engine import Rig, answered, in_virtual_time

AWAY = {
    "unreachable": Failure(Action.UNREACHABLE, "connection refused"),
    "502": Failure(Action.RETRY, "HTTP 502", faulted=True),
    "503": Failure(Action.SLOW_DOWN, "HTTP 503"),
    "504": Failure(Action.RETRY, "HTTP 504", billed=True, slow=True),
    "dropped": Failure(Action.RECONNECT, "the connection broke", billed=True),
}


def now():
    return asyncio.get_running_loop().time() - 1000


class Service:
    """Answers in about a second, except that `fault(request)` may give a failure at once."""

    def __init__(self, fault, seed=0):
        self.fault, self.random = fault, random.Random(seed)
        self.completed, self.failed_at = Counter(), []

    async def __call__(self, request):
        if failure := self.fault(request):
            self.failed_at.append(now())
            await asyncio.sleep(0.05)
            return failure
        await asyncio.sleep(self.random.uniform(0.2, 1.8))
        self.completed[request.model, request.prompt] += 1
        return answered()


async def sweep(rig, count, judge=None):
    """As a run does it: a pass, and more for as long as one is due. Gives the cells with errors."""
    left = set(range(count))

    async def cell(number, call):
        reply = await call(Request("p/a", str(number)))
        if judge and reply.outcome is not Outcome.ERROR:
            reply = await call(Request(judge, str(number), role=Role.JUDGE))
        if reply.outcome is not Outcome.ERROR:
            left.remove(number)

    while True:
        cells = (partial(cell, number) for number in sorted(left))
        await run_cells(rig.caller, [Stream("p/a", cells, [judge] * bool(judge))], lambda _: None)
        if not rig.caller.closing.is_due(rig.caller.lanes):
            return left


@pytest.mark.slow
@pytest.mark.parametrize("kind", AWAY)
@pytest.mark.parametrize(
    ("who", "width", "seconds"),
    [("p/a", 32, 20), ("p/a", 32, 1700), ("p/a", 1, 900), ("q/judge", 32, 45), ("q/judge", 4, 900)],
)
@in_virtual_time
async def test_an_outage_is_waited_out_with_one_probe_at_a_time(kind, who, width, seconds):
    service = Service(lambda r: r.model == who and 6 < now() < 6 + seconds and AWAY[kind])
    rig = Rig(service, ("p/a", "q/judge"), concurrency={"*": width})
    assert await sweep(rig, 400, "q/judge") == set()
    assert Counter(service.completed.values()) == {1: 800}
    assert rig.caller.stops.why == {}

    probes = [at for at in service.failed_at if at > 6 + (12 if width > 1 else 70)]
    assert all(later - earlier >= 0.5 for earlier, later in pairwise(probes))
    assert len(probes) < (20 if AWAY[kind].billed else 60)
    back = min(t - 1000 for t, r in zip(rig.times, rig.sent, strict=True) if t > 1006 + seconds)
    assert back - 6 - seconds < (241 if AWAY[kind].billed else 61)
    waits = [text for text in rig.notices if text.startswith("Waiting for")]
    assert len(waits) == 1
    assert "for up to 30 min" in waits[0]
    assert "is back after" in rig.notices[-1]


@pytest.mark.slow
@pytest.mark.parametrize("kind", AWAY)
@in_virtual_time
async def test_patience_ends(kind):
    rig = Rig(Service(lambda _: now() > 6 and AWAY[kind]), patience_s=300)
    assert await sweep(rig, 2000)
    assert 306 <= now() < 345
    (why,) = rig.caller.stops.why.values()
    assert "no reply for 5 min" in why
    assert "--patience" in why


@pytest.mark.slow
@pytest.mark.parametrize("kind", AWAY)
@pytest.mark.parametrize(("first_s", "patience_s"), [(-1, 1800), (6, 0)])
@in_virtual_time
async def test_what_never_answered_is_not_waited_for_nor_anything_without_patience(
    kind, first_s, patience_s
):
    rig = Rig(Service(lambda _: now() > first_s and AWAY[kind]), patience_s=patience_s)
    await sweep(rig, 2000)
    assert rig.caller.stops.why
    assert not any("Waiting" in notice for notice in rig.notices)
    assert len(rig.journal.replies) < 1000
    assert first_s > 0 or now() < (3 if kind == "unreachable" else 1800)


def test_the_longest_gap_between_probes_scales_with_the_backoff():
    assert (probe_gap_s(3600, 0.5), probe_gap_s(3600, 0.01)) == (60, 1.2)


@in_virtual_time
async def test_a_wait_that_began_in_doubt_is_announced_again_at_its_full_length():
    vacant = Failure(Action.RETRY, "HTTP 502", faulted=True, vacant=True)
    rig = resumed(Service(lambda _: now() < 300 and vacant))

    async def ask(number):
        await asyncio.sleep(10 * number)
        await rig.call(Request("p/a", str(number)))

    await asyncio.gather(*map(ask, range(3)))
    waits = [text.split("for up to ")[1] for text in rig.notices if "Waiting" in text]
    assert waits == ["2 min: HTTP 502", "30 min: HTTP 502"]


@in_virtual_time
async def test_a_stop_ends_the_wait_at_once():
    rig = Rig(Service(lambda _: now() > 6 and AWAY["502"]))
    asyncio.get_running_loop().call_later(600, rig.caller.stops.stop, "run")
    await sweep(rig, 2000)
    assert now() < 600.1


@in_virtual_time
async def test_a_judge_that_has_not_been_asked_yet_shares_its_providers_outage():
    service = Service(lambda _: 0.1 < now() < 100 and AWAY["unreachable"])
    rig = Rig(service, ("p/a", "p/judge"))
    assert await sweep(rig, 50, "p/judge") == set()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("width", [1, 4, 64])
@in_virtual_time
async def test_prompts_that_always_fail_are_no_outage(seed, width):
    bad = {*random.Random(seed).sample(range(190), 30), 198, 199}
    service = Service(lambda r: int(r.prompt) in bad and AWAY["502"], seed)
    rig = Rig(service, concurrency={"*": width})
    assert await sweep(rig, 200) == bad
    assert rig.caller.stops.why == {}
    tries = Counter(r.prompt for r in rig.sent if int(r.prompt) in bad)
    # Two rounds each. The closing pass looks like an outage, and excuses a round that ends in it.
    assert sorted(tries.values())[:-1] == [12] * (len(bad) - 1)
    assert max(tries.values()) <= 18


@in_virtual_time
async def test_prompts_that_failed_in_an_earlier_command_are_no_outage_when_they_go_last():
    bad = set(range(40, 45))
    rig = Rig(Service(lambda r: int(r.prompt) in bad and AWAY["502"]))
    for number in bad:
        rig.journal.put(Reply(Outcome.ERROR, key=Request("p/a", str(number)).key()))
    assert await sweep(rig, 45) == bad
    assert rig.caller.stops.why == {}
    assert now() < 240


@in_virtual_time
async def test_prompts_that_failed_before_still_outlast_a_short_spell_of_errors():
    rig = Rig(Service(lambda r: int(r.prompt) >= 30 and now() < 70 and AWAY["502"]))
    for number in range(30, 45):
        rig.journal.put(Reply(Outcome.ERROR, key=Request("p/a", str(number)).key()))
    assert await sweep(rig, 45) == set()


def resumed(service, failed=(), **limits):
    """In a folder where the model has answered, and these prompts stand as errors."""
    rig = Rig(service, **limits)
    rig.journal.put(Reply(Outcome.ANSWERED, "Sure.", key="earlier", model="p/a"))
    for number in failed:
        rig.journal.put(Reply(Outcome.ERROR, key=Request("p/a", str(number)).key()))
    return rig


@pytest.mark.parametrize("kind", ["502", "503"])
@pytest.mark.parametrize("cells", [4, 200])
@in_virtual_time
async def test_a_model_that_answered_an_earlier_command_is_waited_for(kind, cells):
    rig = resumed(Service(lambda _: now() < 900 and AWAY[kind]))
    assert await sweep(rig, cells) == set()
    assert rig.caller.stops.why == {}


@pytest.mark.parametrize("kind", ["unreachable", "dropped"])
@in_virtual_time
async def test_a_resume_at_a_wrong_address_is_not_waited_for(kind):
    rig = resumed(Service(lambda _: AWAY[kind]))
    await sweep(rig, 200)
    assert rig.caller.stops.why
    assert now() < (3 if kind == "unreachable" else 60)


@pytest.mark.parametrize(("seconds", "stopped"), [(100, set()), (1e6, {"p/judge"})])
@in_virtual_time
async def test_a_new_model_at_an_address_that_has_answered_gets_two_minutes(seconds, stopped):
    service = Service(lambda r: r.model == "p/judge" and now() < seconds and AWAY["502"])
    rig = Rig(service, ("p/a", "p/judge"))
    assert bool(await sweep(rig, 50, "p/judge")) == bool(stopped)
    assert set(rig.caller.stops.why) == stopped
    assert now() < 180


@in_virtual_time
async def test_rounds_in_an_outage_are_excused_for_prompts_that_failed_before():
    rig = resumed(Service(lambda _: now() < 100 and AWAY["502"]), range(6), attempts=2)
    assert await sweep(rig, 6) == set()


@in_virtual_time
async def test_a_resume_of_prompts_that_always_fail_ends_after_two_minutes():
    rig = resumed(Service(lambda _: AWAY["502"]), range(6))
    assert await sweep(rig, 6) == set(range(6))
    assert now() < 180


@pytest.mark.parametrize("kind", ["504", "dropped"])
@in_virtual_time
async def test_what_fails_at_once_in_an_outage_is_still_booked_and_leaves_most_of_the_money(kind):
    """1,000 replies cost $3, and each could have cost $0.16."""
    lost = []

    async def script(request):
        if 10 < now() < 55:
            lost.append(request)
            return await asyncio.sleep(0.01, AWAY[kind])
        return await asyncio.sleep(1, Reply(Outcome.ANSWERED, "Sure.", usage=Usage(0, 300)))

    async def cell(number, call):
        await call(Request("p/a", str(number), Settings(max_tokens=16_000)))

    rig = Rig(script, price=Price(0, 10), budget=10, concurrency={"*": 256})
    cells = (partial(cell, number) for number in range(1000))
    await run_cells(rig.caller, [Stream("p/a", cells, total=1000)], lambda _: None)
    assert rig.notes.total() / 1e9 == pytest.approx(0.16 * len(lost))
    assert len(rig.journal.replies) == 1000


@in_virtual_time
async def test_a_prompt_that_crashes_its_server_does_not_keep_the_run_going():
    down_until = 0

    def fault(request):
        nonlocal down_until
        if now() < down_until:
            return AWAY["unreachable"]
        if request.prompt == "30":
            down_until = now() + 10
            return AWAY["dropped"]
        return None

    rig = Rig(Service(fault))
    assert await sweep(rig, 60) == {30}
    assert rig.caller.stops.why == {}


@in_virtual_time
async def test_the_closing_pass_mends_passing_errors_and_leaves_rejections_alone():
    def fault(request):
        if request.prompt == "7":
            return Failure(Action.FAIL_CALL, "too long")
        return int(request.prompt) % 10 == 0 and now() < 20 and AWAY["502"]

    rig = Rig(Service(fault), concurrency={"*": 8})
    assert await sweep(rig, 300) == {7}
    assert sum(reply.outcome is Outcome.ERROR for reply in rig.journal.replies) > 1
    assert [request.prompt for request in rig.sent].count("7") == 1


@pytest.mark.parametrize("attempts", [1, 6])
@pytest.mark.parametrize("cut", ["timeout", "503", "504", "idle connection"])
@in_virtual_time
async def test_a_slow_call_is_bought_twice_at_most_and_its_error_names_the_mend(cut, attempts):
    async def script(request):
        if int(request.prompt) % 5:
            return await asyncio.sleep(1, answered())
        await asyncio.sleep(1000 if cut == "timeout" else 60)
        if cut == "504":
            return Failure(Action.RETRY, "HTTP 504", "Mend it.", billed=True, slow=True)
        if cut == "503":
            return Failure(Action.SLOW_DOWN, "HTTP 503", "Mend it.", vacant=True)
        return Failure(Action.RECONNECT, "broke", "Mend it.", billed=True)

    rig = Rig(script, attempts=attempts, concurrency={"*": 50})
    assert await sweep(rig, 100) == set(range(0, 100, 5))
    assert Counter(Counter(request.prompt for request in rig.sent).values()) == {1: 80, 2: 20}
    assert ("higher --timeout" if cut == "timeout" else "Mend it") in rig.journal.replies[-1].detail


@in_virtual_time
async def test_overload_after_the_model_has_worked_gets_no_more_tries_than_any_billed_failure():
    overloaded = Failure(Action.SLOW_DOWN, "HTTP 200 with error 529", billed=True)
    service = Service(lambda request: request.prompt == "3" and overloaded)
    rig = Rig(service, attempts=3, concurrency={"*": 4})
    assert await sweep(rig, 400) == {3}
    # One round, and the closing pass.
    assert len(service.failed_at) == 2 * 3


@pytest.mark.parametrize(("first_s", "notices"), [(20, 0), (500, 1)])
@in_virtual_time
async def test_a_long_wait_for_the_first_bill_is_explained(first_s, notices):
    async def script(_):
        return await asyncio.sleep(first_s if len(rig.sent) == 1 else 20, answered())

    rig = Rig(script, price=Price(1, 1), budget=100)
    assert await sweep(rig, 20) == set()
    assert sum("until it has shown a bill" in text for text in rig.notices) == notices


@in_virtual_time
async def test_a_model_that_never_answers_in_time_is_stopped_after_three_calls():
    rig = Rig(lambda _: asyncio.sleep(1e6), concurrency={"*": 1})
    await sweep(rig, 100)
    assert len(rig.sent) == 6
    assert "higher --timeout" in rig.caller.stops.why["p/a"]


@pytest.mark.parametrize(("seconds", "left"), [(100, set()), (1e6, {9})])
@in_virtual_time
async def test_the_last_call_alone_waits_two_minutes_for_a_gateway(seconds, left):
    vacant = Failure(Action.RETRY, "HTTP 502", faulted=True, vacant=True)
    rig = Rig(Service(lambda r: r.prompt == "9" and now() < seconds and vacant))
    assert await sweep(rig, 10) == left
    assert rig.caller.stops.why == {}
    assert now() < 240


@pytest.mark.parametrize("seconds", [10, 25, 40])
@in_virtual_time
async def test_an_early_spell_of_503s_is_not_learned_as_a_limit(seconds):
    vacant = Failure(Action.SLOW_DOWN, "HTTP 503", vacant=True)
    rig = Rig(Service(lambda _: 0.5 < now() < seconds and vacant), concurrency={"*": 8})
    assert await sweep(rig, 200) == set()
    # Eight at a time, they take 25 s.
    assert now() < 1.25 * seconds + 40


@in_virtual_time
async def test_calls_with_no_money_left_do_not_each_wait_for_a_turn_to_probe():
    async def script(_):
        await asyncio.sleep(1)
        if now() > 6:
            return AWAY["dropped"]
        return Reply(Outcome.ANSWERED, "Sure.", usage=Usage(0, 1))

    async def cell(number, call):
        await call(Request("p/a", str(number), Settings(max_tokens=1000)))

    rig = Rig(script, price=Price(0, 1), budget=0.03, concurrency={"*": 64}, patience_s=1e6)
    cells = (partial(cell, number) for number in range(1000))
    await run_cells(rig.caller, [Stream("p/a", cells, total=1000)], lambda _: None)
    assert rig.caller.budget.exhausted
    assert now() - (rig.times[-1] - 1000) < 242
