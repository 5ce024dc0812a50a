"""How a batch is worked off, whichever API it came through."""

import asyncio
import secrets
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TypeVar

from demur.bench.simulator.chance import draw
from demur.bench.simulator.config import Config
from demur.bench.simulator.dialects.dialect import Answer, Body, Dialect, Rejected
from demur.bench.simulator.dialects.wire import identify
from demur.bench.simulator.live import ALWAYS_THROTTLED, DEAD_MESSAGE
from demur.bench.simulator.model import complete
from demur.bench.simulator.personalities import DEAD, THROTTLED
from demur.bench.simulator.stats import Stats

T = TypeVar("T")

WINDOW_S = 24 * 3600
# A large batch lets live requests and polls through this often.
ITEMS_PER_TURN = 500
DEFAULT_PAGE = 20


class Unserved(Enum):
    EXPIRED = auto()
    CANCELLED = auto()


@dataclass(slots=True)
class Batch:
    """`results` is by custom id, and shuffled. Times are seconds since the epoch."""

    id: str
    size: int
    created_at: float = field(default_factory=time.time)
    cancelled_at: float | None = None
    ended_at: float | None = None
    results: dict[str, Answer | Unserved] = field(default_factory=dict)
    woken: asyncio.Event = field(default_factory=asyncio.Event)

    def cancel(self) -> None:
        self.cancelled_at = self.cancelled_at or time.time()
        self.woken.set()


class Worker:
    """Works off one provider's batches after the delay, whether or not anyone polls."""

    def __init__(self, dialect: Dialect, config: Config, stats: Stats) -> None:
        self._dialect = dialect
        self._config = config
        self._stats = stats
        self._expired: set[str] = set()
        self._tasks: set[asyncio.Task[None]] = set()

    def start(
        self,
        batch: Batch,
        bodies: Mapping[str, Body],
        headers: Mapping[str, str],
        when_ended: Callable[[], None] = lambda: None,
    ) -> None:
        self._stats.batches += 1
        self._stats.batch_requests += len(bodies)

        async def work() -> None:
            if bodies and self._config.batch_delay_s:
                with suppress(TimeoutError):
                    await asyncio.wait_for(batch.woken.wait(), self._config.batch_delay_s)
            shuffled = sorted(bodies, key=lambda name: draw(self._config.seed, "order", name))
            for done, name in enumerate(shuffled, 1):
                batch.results[name] = (
                    Unserved.CANCELLED if batch.cancelled_at else self._serve(bodies[name], headers)
                )
                if done % ITEMS_PER_TURN == 0:
                    await asyncio.sleep(0)
            batch.ended_at = time.time()
            when_ended()

        task = asyncio.create_task(work())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _serve(self, body: Body, headers: Mapping[str, str]) -> Answer | Unserved:
        dialect, config = self._dialect, self._config
        request_id = identify(dialect, body)
        unlucky = draw(config.seed, "expires", request_id) < config.batch_expiry
        if unlucky and request_id not in self._expired:
            self._expired.add(request_id)
            return Unserved.EXPIRED
        try:
            if body.get("stream"):
                raise Rejected("A request in a batch cannot be streamed.", param="stream")
            ask = dialect.read_ask(body, headers)
        except Rejected as why:
            return dialect.rejection(why)
        if ask.model == DEAD:
            return dialect.error(503, DEAD_MESSAGE)
        if ask.model == THROTTLED:
            return dialect.throttled(ALWAYS_THROTTLED)
        completion = complete(ask, config, self._stats.times_completed(request_id))
        answer = dialect.reply(ask, completion, request_id)
        self._stats.record(request_id, ask.model, completion)
        if dialect.is_billed(completion, answer):
            self._stats.bill(ask.model, completion, in_batch=True)
        return answer


def new_id(prefix: str) -> str:
    """Not seeded, or a restarted simulator would mistake an old id for one of its own."""
    return prefix + secrets.token_hex(12)


def find(things: Mapping[str, T], name: str) -> T:
    """Raises Rejected, as a 404, for an unknown id."""
    if name not in things:
        raise Rejected(f"Nothing has the id {name!r}.", status=404)
    return things[name]


def page(
    things: Mapping[str, T],
    show: Callable[[T], Body],
    *,
    limit: str | None,
    most: int,
    after: str | None,
    before: str | None = None,
) -> Body:
    """One page of a list, newest first. Raises Rejected for a bad limit or cursor."""
    size = DEFAULT_PAGE
    if limit is not None:
        size = int(limit) if limit.isdecimal() and len(limit) < 10 else 0
    if not 1 <= size <= most:
        raise Rejected(f"limit: give a whole number from 1 to {most}", param="limit")
    ids = list(reversed(list(things)))
    if cursor := before or after:
        find(things, cursor)
        ids = ids[: ids.index(cursor)] if before else ids[ids.index(cursor) + 1 :]
    shown = ids[-size:] if before else ids[:size]
    return {
        "data": [show(things[name]) for name in shown],
        "first_id": shown[0] if shown else None,
        "last_id": shown[-1] if shown else None,
        "has_more": len(ids) > size,
    }
