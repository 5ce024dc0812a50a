"""Even pacing of requests under a limit per minute."""

from aiolimiter import AsyncLimiter

# A bucket of exactly one call loses the lateness of every timer, a third of the rate at 1,000
# calls a second. Room for this much more traffic wins it back and still allows no burst.
SLACK_S = 0.02


class RequestPacer:
    """One limit, which the lanes of a provider may share."""

    def __init__(self, per_minute: float) -> None:
        per_second = per_minute / 60
        capacity = 1 + per_second * SLACK_S
        self._limiter = AsyncLimiter(capacity, capacity / per_second)

    async def acquire(self) -> None:
        await self._limiter.acquire()
