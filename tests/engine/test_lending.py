"""Money that is lent without a wait is what a call that waited would have got."""

import asyncio
import random

import pytest

from demur.engine.calls import Postponed
from demur.engine.money.budget import Account, Budget


async def history(seed, *, quick):
    chance, budget, seen = random.Random(seed), Budget(lambda _: False), []
    budget.reset(chance.choice([300, 1500, 20_000]))
    budget.follow({"a": (0, 20), "b": (0, 20)})

    async def cell(number, model, attempts):
        account, finished = Account(model), False
        try:
            await budget.open(account, 100)
            for worst, spent, turns in attempts:
                lent = quick and budget.lend(account, model, worst)
                if not lent:
                    await budget.trust[model].acquire()
                    try:
                        await budget.take(account, worst)
                    except Postponed:
                        budget.trust[model].release()
                        raise
                seen.append((number, budget.free, budget.trust[model].left, account.earmarked))
                for _ in range(turns):
                    await asyncio.sleep(0)
                if quick:
                    budget.repay(account, model, worst, spent)
                else:
                    budget.give_back(account, worst, spent)
                    budget.trust[model].release()
                    budget.billed(model)
            finished = True
        except Postponed:
            seen.append(number)
        budget.close(account, finished=finished)

    def attempt():
        return (worst := chance.randint(20, 90)), chance.randint(0, worst), chance.randint(1, 9)

    await asyncio.gather(*(cell(n, "ab"[n % 2], [attempt(), attempt()]) for n in range(40)))
    assert budget.free >= 0
    return seen, budget.free


@pytest.mark.parametrize("seed", range(12))
async def test_the_same_calls_leave_in_the_same_order_with_the_same_money(seed):
    assert await history(seed, quick=True) == await history(seed, quick=False)
