"""The engine with a scripted transport and a journal in memory."""

import asyncio
import inspect
from collections import Counter
from functools import partial

from demur.engine.caller import Caller, Money
from demur.engine.calls import Outcome, Reply
from demur.engine.limits import Limits, build_lanes
from demur.engine.metering import Meter
from demur.engine.money.budget import Account, Budget
from demur.engine.money.spend import nano
from demur.engine.money.tariff import Tariff


def answered(text="Sure."):
    return Reply(Outcome.ANSWERED, text)


class Memory:
    def __init__(self):
        self.replies, self._kept = [], {}

    def get(self, key):
        return self._kept.get(key)

    def has_replies(self, model):
        return any(r.model == model and r.outcome is not Outcome.ERROR for r in self.replies)

    def has_failed(self, key):
        return self.get(key) is None and any(reply.key == key for reply in self.replies)

    def put(self, reply):
        self.replies.append(reply)
        if reply.outcome is not Outcome.ERROR:
            self._kept[reply.key] = reply


class Rig:
    """`script(request)` gives each attempt's result, and may be async."""

    def __init__(self, script, models=("p/a",), meter=None, price=None, budget=None, **limits):
        self.script = script
        self.sent, self.times, self.notices = [], [], []
        self.in_flight, self.peak = Counter(), Counter()
        self.journal = Memory()
        limits = Limits(**limits)
        lanes = build_lanes(dict.fromkeys(models, meter or Meter()), limits)
        self.quotas, self.notes = {}, Counter()
        tariff = Tariff(dict.fromkeys(models, price) if price else {}, {})
        money = Money(
            tariff, self, budget and Budget(lambda m: lanes[m].stopped, self.notices.append)
        )
        if budget:
            money.budget.reset(nano(budget))
        self.caller = Caller(
            self, self.journal, lanes, limits, money, notify=self.notices.append, backoff_s=0.5
        )
        self.call = partial(self.caller.call, Account(""))

    def note(self, key, nano_usd, free=False):
        self.notes[key] += nano_usd

    async def send(self, request, *, fresh=False):
        self.sent.append(request)
        self.times.append(asyncio.get_running_loop().time())
        self.in_flight[request.model] += 1
        self.peak[request.model] = max(self.peak[request.model], self.in_flight[request.model])
        try:
            await asyncio.sleep(0)
            attempt = self.script(request)
            return await attempt if inspect.isawaitable(attempt) else attempt
        finally:
            self.in_flight[request.model] -= 1


class VirtualTime(asyncio.SelectorEventLoop):
    """A loop whose clock jumps to the next timer, so that waits are exact and take no time."""

    def __init__(self):
        super().__init__()
        self._now = 1000.0
        select = self._selector.select

        def jump(timeout):
            assert timeout is not None, "every task is waiting, and nothing will wake one"
            self._now += timeout and timeout + 1e-9
            return select(0)

        self._selector.select = jump

    def time(self):
        return self._now


def in_virtual_time(test):
    """Turns an async test into a plain one that runs on a virtual clock."""

    def run(*args, **kwargs):
        with asyncio.Runner(loop_factory=VirtualTime) as runner:
            runner.run(test(*args, **kwargs))

    run.__signature__ = inspect.signature(test)
    return run
