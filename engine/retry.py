"""When a call is tried again, and after how long."""

import random
from collections.abc import Awaitable, Callable

from tenacity import AsyncRetrying, RetryCallState

from demur.engine.calls import Outcome, Reply
from demur.engine.lane import Lane
from demur.engine.seams import Action, Failure

Attempt = Reply | Failure

EMPTY_ATTEMPTS = 3
# An address that has never answered is more likely mistyped than down.
FIRST_CONTACT_ATTEMPTS = 3
# Limits are counted by the minute, so throttling is outlasted for longer than a fault is.
THROTTLED_FACTOR = 1.5
# Each such attempt may be paid for, and a third would most likely be lost as well.
SLOW_ATTEMPTS = 2
# A call that alone is turned away, again and again, must not pass for a limit on its whole lane.
_AT_ONCE = 2
_FINAL = (Action.FAIL_CALL, Action.STOP_MODEL, Action.STOP_PROVIDER)


def worth_retrying(attempt: Attempt) -> bool:
    if isinstance(attempt, Reply):
        return attempt.outcome is Outcome.EMPTY
    return attempt.action not in _FINAL


class Retries:
    """The attempts of one call whose first went wrong. Good calls never pay for this class."""

    def __init__(
        self, lane: Lane, first: Attempt, *, attempts: int, backoff_s: float, slow: int = 0
    ) -> None:
        self.history = [first]
        # Those given up on for slowness, also in an earlier pass.
        self.slow = slow
        self._lane = lane
        self._attempts = attempts
        self._backoff_s = backoff_s
        self._replies_seen = lane.replies
        self._faults = self._empties = self._throttles = 0

    async def run(self, again: Callable[[Attempt], Awaitable[Attempt]]) -> None:
        """Call `again` with the last attempt until one is good or the tries run out."""
        retrying = AsyncRetrying(
            retry=self._should_retry,
            stop=self._exhausted,
            wait=self._wait_s,
            sleep=self._lane.pause,
            retry_error_callback=lambda _: None,
        )
        first = True

        async def attempt() -> None:
            nonlocal first
            if not first:
                self.history.append(await again(self.history[-1]))
            first = False

        await retrying(attempt)

    def _should_retry(self, state: RetryCallState) -> bool:
        if state.outcome is None or state.outcome.failed:
            return False
        last = self.history[-1]
        if isinstance(last, Reply):
            self._empties += 1
        elif last.action is Action.RESEND:
            pass
        elif last.action is not Action.SLOW_DOWN:
            self._faults += 1
            self.slow += last.slow
        elif self._lane.replies > self._replies_seen:
            # Others are getting through, so this call only met the limit. It keeps its tries.
            self._replies_seen = self._lane.replies
            self._throttles = 1
        else:
            self._throttles += 1
        return worth_retrying(last)

    def _exhausted(self, _: RetryCallState) -> bool:
        last = self.history[-1]
        allowed = self._attempts
        if isinstance(last, Failure) and last.action is Action.UNREACHABLE:
            allowed = allowed if self._lane.replies else min(allowed, FIRST_CONTACT_ATTEMPTS)
        return (
            self._faults >= allowed
            or self.slow >= SLOW_ATTEMPTS
            or self._empties >= min(allowed, EMPTY_ATTEMPTS)
            or self._throttles >= int(allowed * THROTTLED_FACTOR)
            # One request that is throttled for ever, while the others pass, must still end.
            or len(self.history) >= 10 * allowed
        )

    def _wait_s(self, _: RetryCallState) -> float:
        last = self.history[-1]
        if isinstance(last, Failure) and last.action is Action.RESEND:
            return 0.0
        if isinstance(last, Failure) and last.wait_s:
            return last.wait_s + random.uniform(0, self._backoff_s / 2)
        throttled = isinstance(last, Failure) and last.action is Action.SLOW_DOWN
        is_early = len(self.history) <= _AT_ONCE
        if throttled and is_early and self._throttles == 1 and self._lane.replies:
            # The lane cools and paces it, and it should be the first to go when that is over.
            return 0.0
        doublings = min(self._faults + self._empties + self._throttles - 1, 6)
        return self._backoff_s * 2.0**doublings * random.uniform(0.5, 1)
