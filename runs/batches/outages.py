"""Outlasting a batch API that has answered in this command and then goes away."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from time import monotonic
from typing import Any

from demur.engine.calls import provider_of
from demur.engine.patience import probe_gap_s, waiting_for
from demur.engine.retry import worth_retrying
from demur.engine.seams import Failure, Waiting
from demur.engine.stops import LONGEST_WAIT_S
from demur.providers.batch.api import Wire
from demur.providers.dialects.loose import Object
from demur.providers.http.transport import HttpTransport


@dataclass
class _Outage:
    # Kept for each step, since listing may work while a download keeps failing.
    failing_since: dict[str, float] = field(default_factory=dict)
    probe_at: float = 0.0
    probing: asyncio.Lock = field(default_factory=asyncio.Lock)


class _Heard(Wire):
    def __init__(self, transport: HttpTransport, model: str, heard: Callable[[], None]) -> None:
        super().__init__(transport, model)
        self._heard = heard

    async def ask(self, method: str, path: str, **options: Any) -> Object:
        answer = await super().ask(method, path, **options)
        self._heard()
        return answer


class Outages:
    """A step is the watching of one batch, or the submitting of one model's calls."""

    def __init__(
        self,
        patience_s: float,
        backoff_s: float,
        pause: Callable[[float], Awaitable[None]],
        notify: Callable[[str], None],
        waiting: Waiting,
    ) -> None:
        self._patience_s = patience_s
        self._backoff_s = backoff_s
        self._pause = pause
        self._notify = notify
        self._waiting = waiting
        self._answered: set[str] = set()
        self._outlasted: set[str] = set()
        self._outages: defaultdict[str, _Outage] = defaultdict(_Outage)

    def wire(self, transport: HttpTransport, model: str) -> Wire:
        """Exchanges whose answers show that the address and the key are right."""
        return _Heard(transport, model, partial(self._answered.add, provider_of(model)))

    @asynccontextmanager
    async def turn(self, provider: str) -> AsyncIterator[None]:
        """While any step is failing, steps go one at a time, each once the last gap is over."""
        outage = self._outages[provider]
        if not outage.failing_since:
            yield
            return
        async with outage.probing:
            await self._pause(outage.probe_at - monotonic())
            yield

    def bear(self, provider: str, step: str, failure: Failure) -> bool:
        """Whether to try the step again, at its next `turn`."""
        outage, now, asked_s = self._outages[provider], monotonic(), failure.wait_s or 0.0
        since = outage.failing_since.get(step, now)
        left_s = since + self._patience_s - now
        passing = worth_retrying(failure) and asked_s <= max(LONGEST_WAIT_S, self._patience_s)
        if provider not in self._answered or not passing or left_s <= 0:
            if left_s <= 0 < self._patience_s:
                self._outlasted.add(step)
            self.end(provider, step)
            return False
        if not outage.failing_since:
            sentence = waiting_for(provider, 0.0, self._patience_s, failure.cause)
            self._notify(sentence)
            self._waiting(provider, sentence)
        outage.failing_since[step] = since
        gap_s = probe_gap_s(now - since, self._backoff_s)
        outage.probe_at = now + max(asked_s, min(gap_s, left_s))
        return True

    def outlasted(self, step: str) -> bool:
        """Whether the step's patience has run out. One that had none still has its attempts."""
        return step in self._outlasted

    def end(self, provider: str, step: str) -> None:
        """The step has worked, or is given up."""
        outage = self._outages[provider]
        if outage.failing_since.pop(step, None) is not None and not outage.failing_since:
            self._waiting(provider, None)

    def close(self) -> None:
        for provider, outage in self._outages.items():
            for step in [*outage.failing_since]:
                self.end(provider, step)
