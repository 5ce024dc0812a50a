"""Even pacing of requests and tokens under limits per minute."""

import asyncio

from aiolimiter import AsyncLimiter

from demur.engine.calls import Usage
from demur.engine.metering import Meter

# Pacing at exactly a limit meets it whenever two requests happen to arrive close together.
OF_LIMIT = 0.99
# A bucket of exactly one call loses the lateness of every timer, a third of the rate at 1,000
# calls a second. Room for this much more traffic wins it back and still allows no burst.
SLACK_S = 0.02
# Refunds come in bunches, and the tokens that they free should not go to waste.
TOKEN_SLACK_S = 0.25
_LOOK_AGAIN_S = 0.02


class RequestPacer:
    """One limit, which the lanes of a provider may share."""

    def __init__(self, per_minute: float) -> None:
        per_second = per_minute / 60
        capacity = 1 + per_second * SLACK_S
        self._limiter = AsyncLimiter(capacity, capacity / per_second)

    async def acquire(self) -> None:
        await self._limiter.acquire()


class TokenPacer:
    """A limit on tokens. aiolimiter cannot do this: it takes no refund and no outsize request.

    A request leaves as soon as those before it are paid off, and its own tokens become the debt
    that the next one waits for.
    """

    def __init__(self, per_minute: float) -> None:
        self._per_second = per_minute / 60
        self._paid_off_at: float | None = None
        self._turn = asyncio.Lock()

    async def acquire(self, tokens: float) -> None:
        clock = asyncio.get_running_loop().time
        async with self._turn:
            # A refund may shorten the wait.
            while (wait_s := (self._paid_off_at or 0.0) - clock()) > 0:
                await asyncio.sleep(min(wait_s, _LOOK_AGAIN_S))
            self.charge(tokens)

    def charge(self, tokens: float) -> None:
        """Add to the debt, or with a negative number, take from it."""
        now = asyncio.get_running_loop().time()
        since = now if self._paid_off_at is None else self._paid_off_at
        if tokens > 0:
            since = max(since, now - TOKEN_SLACK_S)
        self._paid_off_at = since + tokens / self._per_second


class TokenLimit:
    """A pacer, as one model's calls count against it."""

    def __init__(self, pacer: TokenPacer, meter: Meter) -> None:
        self._pacer = pacer
        self._meter = meter

    async def reserve(self, prompt_tokens: float, cap: int | None, usual_output: float) -> float:
        tokens = self._meter.reserve(prompt_tokens, cap, usual_output)
        await self._pacer.acquire(tokens)
        return tokens

    def settle(self, reserved: float, usage: Usage | None) -> None:
        self._pacer.charge(self._meter.settle(reserved, usage) - reserved)
