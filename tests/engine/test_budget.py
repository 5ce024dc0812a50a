"""The bill, added up here as a server would, never passes the budget."""

import asyncio
import random
from collections import Counter
from functools import partial

import pytest

from demur.engine.calls import FollowUp, Outcome, Postponed, Reply, Request, Role, Settings, Usage
from demur.engine.money.budget import Account, Budget
from demur.engine.money.prices import Price
from demur.engine.pool import Stream, run_cells
from demur.engine.seams import Action, Failure
from support.engine import Rig, in_virtual_time

LATENCY_S = {"p/fast": 0.1, "p/slow": 3.0, "p/judge": 0.5}
CAP = Settings(max_tokens=200)


class Server:
    """Charges $1 and $2 for a million tokens, also for a reply that is lost on the way."""

    def __init__(self, seed, faults=0.0, dead=()):
        self.bill = 0.0
        self._random, self._faults, self._dead = random.Random(seed), faults, dead

    async def __call__(self, request):
        await asyncio.sleep(LATENCY_S[request.model] * self._random.uniform(0.5, 1.5))
        if request.model in self._dead:
            return Failure(Action.STOP_MODEL, "HTTP 404")
        fault = self._random.choice("edx") if self._random.random() < self._faults else None
        if fault == "x":
            return Failure(Action.RETRY, "HTTP 500")
        usage = Usage(len(request.prompt) // 4, self._random.randint(20, 200))
        self.bill += (usage.input + 2 * usage.output) / 1e6
        if fault == "d":
            return Failure(Action.RECONNECT, "dropped", billed=True)
        if fault == "e":
            return Reply(Outcome.EMPTY, usage=usage)
        return Reply(Outcome.ANSWERED, request.prompt + "word" * usage.output, usage=usage)


async def cell(model, number, call):
    asked = Request(model, f"{model} {number}", CAP, sequels=(FollowUp("p/judge", 0, 200),))
    reply = await call(asked)
    if reply.text:
        await call(Request("p/judge", reply.text, CAP, role=Role.JUDGE))
    return model


async def spend(server, budget, cells=5000):
    rig = Rig(server, tuple(LATENCY_S), price=Price(1, 2), budget=budget, concurrency={"*": 500})
    finished = []

    def stream(model):
        return Stream(model, (partial(cell, model, n) for n in range(cells)), ["p/judge"], 0, cells)

    await run_cells(rig.caller, [stream("p/fast"), stream("p/slow")], finished.append)
    return rig, Counter(finished)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@in_virtual_time
async def test_a_budget_is_nearly_all_used_with_the_models_in_step_and_every_reply_judged(seed):
    rig, finished = await spend(server := Server(seed), budget=0.5)
    assert 0.95 * 0.5 <= server.bill <= 0.5
    assert abs(finished["p/fast"] - finished["p/slow"]) <= 1
    assert Counter(request.model for request in rig.sent)["p/judge"] == finished.total()
    assert sum(reply.cost_usd for reply in rig.journal.replies) == pytest.approx(server.bill)
    assert set(rig.notes.values()) == {0}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
@in_virtual_time
async def test_it_holds_through_retries_and_what_is_unknown_is_on_the_books(seed):
    budget = random.Random(seed).choice([0.001, 0.01, 0.1, 0.3])
    rig, _ = await spend(server := Server(seed, faults=0.4), budget)
    known = sum(reply.cost_usd or 0 for reply in rig.journal.replies)
    assert server.bill <= known + rig.notes.total() / 1e9 + 1e-12
    assert server.bill <= budget


@in_virtual_time
async def test_a_dead_model_is_not_waited_for():
    _, finished = await spend(server := Server(0, dead=["p/slow"]), budget=0.2)
    assert 0.95 * 0.2 <= server.bill <= 0.2
    assert finished["p/fast"] > 300


@pytest.mark.slow
@in_virtual_time
async def test_with_ample_money_a_slow_model_holds_up_no_other():
    rig, finished = await spend(Server(0), budget=100, cells=2000)
    last = {request.model: time for request, time in zip(rig.sent, rig.times, strict=True)}
    assert finished.total() == 4000
    assert last["p/fast"] - 1000 < (last["p/slow"] - 1000) / 2


def test_cached_tokens_and_long_calls_have_their_own_rates():
    price = Price(1, 2, cached=0.1, long_above=2000, long=Price(10, 20))
    assert price.of(Usage(1000, 500, cached=400, reasoning=300)) == pytest.approx(0.00164)
    assert price.of(Usage(3000, 100)) == pytest.approx(0.032)


async def ask(rig, count, cap):
    async def one(number, call):
        return await call(Request("p/a", str(number), Settings(max_tokens=cap)))

    replies = []
    cells = (partial(one, number) for number in range(count))
    await run_cells(rig.caller, [Stream("p/a", cells, total=count)], replies.append)
    return Counter(reply.outcome for reply in replies)


@in_virtual_time
async def test_a_blip_takes_a_quarter_of_the_money_at_most_and_the_sweep_finishes():
    """1,000 replies cost $3, and each could have cost $0.16."""
    clock = asyncio.get_running_loop().time

    async def script(_):
        if 1010 < clock() < 1012:
            return Failure(Action.UNREACHABLE, "no route")
        began = clock()
        await asyncio.sleep(1)
        if began < 1010 < clock():
            return Failure(Action.RECONNECT, "broke", billed=True)
        return Reply(Outcome.ANSWERED, "Sure.", usage=Usage(5, 300))

    rig = Rig(script, price=Price(1, 10), budget=10, concurrency={"*": 256})
    assert await ask(rig, 1000, 16_000) == {Outcome.ANSWERED: 1000}
    assert 2 < rig.notes.total() / 1e9 <= 2.5
    assert sum("budget is what limits the speed" in notice for notice in rig.notices) == 1


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("refusals", [0, 0.3])
@in_virtual_time
async def test_a_server_that_bills_past_the_cap_is_seen_before_many_calls_leave(seed, refusals):
    chance, bills = random.Random(seed), []

    async def script(_):
        tokens = 20 if chance.random() < refusals else 4000
        await asyncio.sleep(tokens / 100)
        bills.append(tokens * 10 / 1e6)
        return Reply(Outcome.ANSWERED, "Sure.", usage=Usage(0, tokens))

    rig = Rig(script, price=Price(0, 10), budget=1, concurrency={"*": 256})
    await ask(rig, 1000, 50)
    assert sum(bills) <= (1 if refusals else 0.04)
    assert "$0.040000" in rig.caller.stops.why["p/a"]


BROKEN = Failure(Action.RETRY, "HTTP 502", faulted=True)
OVERLOADED = Failure(Action.SLOW_DOWN, "HTTP 503", vacant=True)


@pytest.mark.parametrize(
    ("error", "after_s", "booked"),
    [(BROKEN, 0.05, 0), (BROKEN, 0.9, 1), (OVERLOADED, 5, 0), (OVERLOADED, 29, 1)],
)
@in_virtual_time
async def test_a_server_error_is_possibly_spent_if_the_model_had_time_to_work(
    error, after_s, booked
):
    async def script(request):
        if request.prompt == "3" and [r.prompt for r in rig.sent].count("3") == 1:
            return await asyncio.sleep(after_s, error)
        return await asyncio.sleep(1, Reply(Outcome.ANSWERED, "Sure.", usage=Usage(5, 10)))

    rig = Rig(script, price=Price(0, 10), budget=10)
    await ask(rig, 5, 100)
    assert rig.notes.total() / 1e9 == pytest.approx(booked * 0.001, abs=1e-8)
    assert not rig.notices


@pytest.mark.parametrize(("other_spends", "again"), [(1, True), (10, False)])
@in_virtual_time
async def test_a_retry_that_found_the_money_held_gets_another_pass_if_it_comes_back(
    other_spends, again
):
    budget = Budget(lambda _: False)
    budget.reset(40)
    retried, other = Account("p/a"), Account("p/a")
    budget.follow({"p/a": (0, 2)})
    for account in (retried, other):
        await budget.open(account, 10)
    await budget.take(retried, 10)
    budget.give_back(retried, 10, 10)
    with pytest.raises(Postponed):
        await budget.take(retried, 25)
    budget.close(retried, finished=False)
    await budget.take(other, 10)
    budget.give_back(other, 10, other_spends)
    budget.close(other, finished=True)
    assert (budget.exhausted, budget.ended_early()) == (True, again)
