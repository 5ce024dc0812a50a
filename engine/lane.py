"""A lane decides when each call to one model may leave."""

import asyncio
from collections import deque
from collections.abc import Sequence

from msgspec.structs import replace

from demur.engine.calls import Postponed, Reply, Request, Usage
from demur.engine.learning import LearnedRate
from demur.engine.metering import Meter, Quota
from demur.engine.pacing import OF_LIMIT, RequestPacer, TokenLimit, TokenPacer
from demur.engine.width import Width

# What a call has reserved, from each limit on tokens.
Ticket = Sequence[tuple[TokenLimit, float]]

CHARACTERS_PER_TOKEN = 4
_FIRST_GUESS_OUTPUT = 300
# So many calls take turns to probe a resting lane, or one that is always turned away would hold it.
_PROBES = 12


class Lane:
    """Admits calls in order, under a width, the limits per minute and the rate it has learned.

    Waiting calls sit in a queue that one task serves. So a limiter never has more than one waiter
    for each lane, lanes that share it take turns, and a stop reaches every waiter at once.
    """

    def __init__(
        self,
        model: str,
        width: Width,
        learned: LearnedRate,
        meter: Meter,
        requests: Sequence[RequestPacer] = (),
        tokens: Sequence[TokenPacer] = (),
        share: float = 1.0,
    ) -> None:
        self.model = model
        self.width = width
        self.quota: Quota | None = None
        self.in_flight = self.sent = self.replies = self.retries = self.throttles = 0
        # Of `sent`, those that the transport gave back without sending them.
        self.unsent = 0
        self.failed_in_a_row = 0
        # The most room to think that a call has left with.
        self.room = 0
        self.stopped = False
        self._loop = asyncio.get_running_loop()
        self.clock = self._loop.time
        self._meter = meter
        self._of_quota = share * OF_LIMIT
        self._requests = self._given_requests = list(requests)
        self._tokens = self._given_tokens = [TokenLimit(pacer, meter) for pacer in tokens]
        self._learned = learned
        self._paced = bool(requests or tokens)
        self._usual_output: float | None = None
        self._queue: deque[tuple[Request, asyncio.Future[Ticket | None]]] = deque()
        self._pauses: set[asyncio.Future[Ticket | None]] = set()
        self._server: asyncio.Task[None] | None = None
        self._room = asyncio.Event()

    @property
    def waiting(self) -> int:
        """The calls that wait for a place."""
        return len(self._queue)

    @property
    def pausing(self) -> int:
        """The calls that wait to be tried again."""
        return len(self._pauses)

    @property
    def is_unpaced(self) -> bool:
        """Whether a free place is all that a call needs."""
        return not (self._paced or self.stopped or self.width.gap_s)

    def admit(self, calls: int, now: float) -> None:
        """Take so many free places of a lane that `is_unpaced`."""
        self.in_flight += calls
        self.sent += calls
        for _ in range(calls):
            self._learned.sending(now)

    def enter_at_once(self) -> bool:
        """Take a place, if there is one that needs no waiting and no ticket."""
        width = self.width
        if self._queue or self._paced or self.stopped or width.gap_s or self.in_flight >= width.now:
            return False
        self._admit()
        self.sent += 1
        return True

    async def enter(self, request: Request, *, again: bool = False) -> Ticket:
        """Wait for a place, which `replied` or `leave` gives back. Raises Postponed on a stop."""
        if self.stopped:
            raise Postponed
        ticket: Ticket | None = ()
        if not self.enter_at_once():
            turn = self._loop.create_future()
            # A retry goes first, so that the finished cells stay a prefix of the order.
            place = _PROBES - 1 if self._learned.is_resting else 0
            self._queue.insert(place if again else len(self._queue), (request, turn))
            if self._server is None:
                self._server = asyncio.create_task(self._serve())
            ticket = await turn
            self.sent += ticket is not None and not self.stopped
        if ticket is None or self.stopped:
            self.in_flight -= ticket is not None
            raise Postponed
        self.retries += again
        return ticket

    def replied(self, ticket: Ticket, turn: int, reply: Reply) -> None:
        """As `leave`. With no limit to wait for, the place goes straight to the next in line."""
        self.replies += 1
        self.failed_in_a_row = 0
        now, width = self.clock(), self.width
        self._learned.replies.add(now)
        leaving = len(self._queue) if width.gap_s and not self._paced else 0
        width.succeeded(turn, now, reply.latency_s, self.in_flight, leaving)
        if self._paced or width.gap_s or not self._queue or self.in_flight != width.now:
            self.leave(ticket, reply.usage)
        elif (waiter := self._queue.popleft()[1]).done():
            self.leave(ticket, None)
        else:
            self._learned.sending(now)
            waiter.set_result(())

    def leave(self, ticket: Ticket, usage: Usage | None) -> None:
        self.in_flight -= 1
        if self._server is not None:
            self._room.set()
        for limit, reserved in ticket:
            limit.settle(reserved, usage)
        if ticket and usage and usage.input:
            usual = usage.output if self._usual_output is None else self._usual_output
            self._usual_output = usual + (usage.output - usual) / 32

    def withdraw(self, ticket: Ticket) -> None:
        """As `leave`, for a call that has just entered and is not sent after all."""
        self._learned.withdrawn(self.clock())
        self.leave(ticket, None)

    def throttled(self, sent_at: float, wait_s: float | None, backoff_s: float) -> None:
        """If such losses pile up, the whole lane rests and then goes on more slowly."""
        self.throttles += 1
        self._learned.throttled(sent_at, self.clock(), wait_s, backoff_s)
        self._paced |= self._learned.next_at > 0

    def forget_rate(self) -> None:
        """The calls were lost to an outage, and not to a limit."""
        self._learned.forget()

    def follow(self, quota: Quota) -> None:
        """Keep under the limits that the provider announces, as well as those given."""
        self.quota = quota
        self._requests = list(self._given_requests)
        if quota.requests:
            self._requests.append(RequestPacer(quota.requests * self._of_quota))
        apart = quota.input_tokens or quota.output_tokens
        announced = [
            (None if apart else quota.tokens, self._meter),
            (quota.input_tokens, replace(self._meter, output_weight=0)),
            (quota.output_tokens, replace(self._meter, input_weight=0)),
        ]
        self._tokens = self._given_tokens + [
            TokenLimit(TokenPacer(limit * self._of_quota), meter)
            for limit, meter in announced
            if limit
        ]
        self._paced = True

    async def pause(self, seconds: float) -> None:
        """Sleep, unless the lane stops first."""
        if not self.stopped:
            stop = self._loop.create_future()
            self._pauses.add(stop)
            await asyncio.wait([stop], timeout=seconds)
            self._pauses.discard(stop)

    def stop(self) -> None:
        """Send nothing more. Calls in flight carry on."""
        self.stopped = True
        if self._server is not None:
            self._server.cancel()
        for waiter in (*(turn for _, turn in self._queue), *self._pauses):
            if not waiter.done():
                waiter.set_result(None)
        self._queue.clear()

    def _admit(self) -> None:
        self.in_flight += 1
        self._learned.sending(self.clock())

    async def _serve(self) -> None:
        while self._queue:
            if self.in_flight >= self.width.now:
                self._room.clear()
                await self._room.wait()
                continue
            await self._rest()
            waiting = self._queue[0]
            request, turn = waiting
            ticket = [(limit, await self._reserve(limit, request)) for limit in self._tokens]
            for pacer in self._requests:
                await pacer.acquire()
            await self._rest()
            self._queue.remove(waiting)
            if not turn.done():
                self._admit()
                turn.set_result(ticket)
                if self._learned.next_at:
                    # If the call is withdrawn, the next one need not wait.
                    await asyncio.sleep(0)
                elif self.width.gap_s and not self._paced:
                    await asyncio.sleep(self.width.gap_s)
        self._server = None

    async def _rest(self) -> None:
        while (wait_s := self._learned.next_at - self.clock()) > 0:
            await asyncio.sleep(wait_s)

    async def _reserve(self, limit: TokenLimit, request: Request) -> float:
        asked = request.settings
        prompt_tokens = (len(request.text()) + len(asked.system or "")) / CHARACTERS_PER_TOKEN
        usual = self._usual_output
        if usual is None:
            usual = min(_FIRST_GUESS_OUTPUT, asked.max_tokens or _FIRST_GUESS_OUTPUT)
        return await limit.reserve(prompt_tokens, asked.max_tokens, usual)
