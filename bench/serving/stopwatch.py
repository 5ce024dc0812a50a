"""Times each call, from its first attempt to its last token."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from time import perf_counter, thread_time
from typing import NamedTuple, Self

from demur.engine.calls import Outcome, Reply, Request, Role, Usage
from demur.engine.seams import ON_READ, Action, Failure, Transport


class Piece(NamedTuple):
    """A read that brought tokens. `size` counts the reply's characters so far."""

    time: float
    size: int


@dataclass(frozen=True, slots=True)
class Timed:
    """A call. Its times take in its failed attempts, and are None where they cannot be known."""

    began: float
    ended: float
    outcome: Outcome = Outcome.ERROR
    role: Role = Role.TARGET
    usage: Usage | None = None
    ttft_s: float | None = None
    first_answer_s: float | None = None
    inter_token_s: float | None = None

    @property
    def latency_s(self) -> float:
        return self.ended - self.began

    @property
    def failed(self) -> bool:
        return self.outcome in (Outcome.ERROR, Outcome.EMPTY)

    @property
    def served(self) -> bool:
        return self.outcome in (Outcome.ANSWERED, Outcome.TRUNCATED)


class Stopwatch:
    """A transport around another. `asked_again` holds the replies that a later one replaced.

    `cpu_s` is what the sending thread has used, up to the end of the last attempt.
    """

    def __init__(self, clock: Callable[[], float] = perf_counter) -> None:
        self.calls: dict[Hashable, Timed] = {}
        self.asked_again: list[Timed] = []
        self.peak_in_flight = self._in_flight = 0
        self.cpu_s = 0.0
        self._clock = clock

    def around(self, transport: Transport) -> Self:
        self.quotas, self._transport = transport.quotas, transport
        self._cpu_before_s = thread_time()
        return self

    async def send(self, request: Request, *, fresh: bool = False) -> Reply | Failure:
        pieces: list[Piece] = []

        def on_read(size: int) -> None:
            if size > (pieces[-1].size if pieces else 0):
                pieces.append(Piece(self._clock(), size))

        attempt = None
        self._in_flight += request.role is Role.TARGET
        self.peak_in_flight = max(self.peak_in_flight, self._in_flight)
        token, sent_at = ON_READ.set(on_read), self._clock()
        try:
            attempt = await self._transport.send(request, fresh=fresh)
            return attempt
        finally:
            ON_READ.reset(token)
            self._in_flight -= request.role is Role.TARGET
            self._keep(request, attempt, sent_at, pieces)
            self.cpu_s = thread_time() - self._cpu_before_s

    def _keep(
        self, request: Request, attempt: Reply | Failure | None, began: float, pieces: list[Piece]
    ) -> None:
        """There is no `attempt` if it was given up on."""
        ended = self._clock()
        if isinstance(attempt, Failure) and (
            attempt.action is Action.RESEND or (request.room and attempt.is_rejection)
        ):
            # demur was still finding out how to ask, which is no fault of the server's.
            return
        # Not the call's own key, which differs with the room to think.
        key = (request.model, request.role, request.settings.system, request.text(), request.draw)
        if (before := self.calls.get(key)) and before.failed:
            began = before.began
        elif before:
            self.asked_again.append(before)
        if isinstance(attempt, Reply):
            self.calls[key] = timed(attempt, request.role, began, ended, pieces)
        else:
            self.calls[key] = Timed(began, ended, role=request.role)


def timed(reply: Reply, role: Role, began: float, ended: float, pieces: Sequence[Piece]) -> Timed:
    """A reply with no `pieces` was not streamed."""
    # Some servers report zeros in place of no usage.
    usage = reply.usage if reply.usage and reply.usage.output else None
    if not pieces:
        return Timed(began, ended, reply.outcome, role, usage)
    # The answer comes last, whether the reasoning travels apart from it or in tags.
    calls = sum(len(call.id + call.name + call.arguments) for call in reply.tool_calls)
    thought = pieces[-1].size - len(reply.text) - calls if reply.reasoning else 0
    answer = [Piece(time, size - thought) for time, size in pieces if size > thought]
    if usage and usage.reasoning and answer:
        # Reasoning may be hidden or summed up, and its tokens were then written in other time.
        gap_s = _inter_token_s(answer, usage.output - usage.reasoning)
    elif usage and usage.output <= 1 + max(pieces[-1].size, _bytes(reply)):
        gap_s = _inter_token_s(pieces, usage.output)
    else:
        # No token but the one that ends a reply is shorter than a byte, so some were hidden.
        gap_s = None
    first_answer_s = answer[0].time - began if answer else None
    ttft_s = pieces[0].time - began
    return Timed(began, pieces[-1].time, reply.outcome, role, usage, ttft_s, first_answer_s, gap_s)


def _inter_token_s(pieces: Sequence[Piece], tokens: int) -> float | None:
    """The time after the first piece, over the tokens that came after it."""
    if len(pieces) < 2 or tokens < 2:
        return None
    first, last = pieces[0], pieces[-1]
    # The first piece has its share by length, but each later one has a token at least.
    in_first = max(1, min(round(tokens * first.size / last.size), tokens - len(pieces) + 1))
    return (last.time - first.time) / (tokens - in_first)


def _bytes(reply: Reply) -> int:
    return len((reply.reasoning + reply.text).encode(errors="replace"))
