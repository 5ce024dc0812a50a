"""The ways in which servers enforce a rate, on the loop's clock."""

import asyncio
import random
from collections import Counter, deque
from functools import partial
from itertools import count

from demur.engine.calls import Request
from demur.engine.pool import Stream, run_cells
from demur.engine.seams import Action, Failure
from support.engine import answered


def bucket(rate, seconds):
    """Each of these gives a function from the time and a cost to the wait, 0 if it is let in."""
    level, then = rate * seconds, None

    def wait(now, cost=1, force=False):
        nonlocal level, then
        level, then = min(rate * seconds, level + (now - (then or now)) * rate), now
        if level < cost and not force:
            return (cost - level) / rate
        level -= cost
        return 0

    return wait


def fixed_window(rate, seconds):
    used = Counter()

    def wait(now, cost=1):
        window = (now + 0.37) // seconds
        if used[window] + cost > rate * seconds:
            return (window + 1) * seconds - now - 0.37
        used[window] += cost
        return 0

    return wait


def sliding_window(rate, seconds):
    costs, used = deque(), 0

    def wait(now, cost=1):
        nonlocal used
        while costs and costs[0][0] <= now - seconds:
            used -= costs.popleft()[1]
        if used + cost > rate * seconds:
            return costs[0][0] + seconds - now
        costs.append((now, cost))
        used += cost
        return 0

    return wait


class Limited:
    """A script for a Rig. `hint` turns the true wait into the one that the server names.

    A call costs 1 on average, and with `spread` up to so much more or less, as tokens do.
    With no `jitter` in their latency, replies come back in bunches.
    """

    def __init__(
        self,
        wait,
        hint=lambda _: None,
        latency_s=0.2,
        refusal_s=0.002,
        spread=0,
        seed=0,
        jitter=0.5,
    ):
        self.accepted, self.throttled, self.used = [], 0, 0
        self._wait, self._hint, self._spread = wait, hint, spread
        self._latency_s, self._refusal_s = latency_s, refusal_s
        self._jitter = jitter
        self._random = random.Random(seed)

    async def __call__(self, request):
        vary = self._random.uniform
        await asyncio.sleep(vary(0, 0.003))
        now, cost = asyncio.get_running_loop().time(), 1 + self._spread * vary(-1, 1)
        if wait := self._wait(now, cost):
            self.throttled += 1
            await asyncio.sleep(self._refusal_s)
            return Failure(Action.SLOW_DOWN, "HTTP 429", wait_s=self._hint(wait))
        self.accepted.append(now)
        self.used += cost
        await asyncio.sleep(self._latency_s * vary(1 - self._jitter, 1 + self._jitter))
        return answered()

    @property
    def throttled_share(self):
        return self.throttled / (self.throttled + len(self.accepted))


async def ask_for(rig, seconds, settings=None):
    """Keeps each of the rig's models busy for so long."""

    async def cell(model, number, call):
        await call(Request(model, f"{number:040}", *([settings] if settings else [])))

    def cells(model):
        return (partial(cell, model, number) for number in count())

    asyncio.get_running_loop().call_later(seconds, rig.caller.stops.stop, "run")
    streams = [Stream(model, cells(model)) for model in rig.caller.lanes]
    await run_cells(rig.caller, streams, lambda _: None)
