"""Room to think: a default token cap is for visible text, so reasoning gets tokens on top of it.

Room is how a call travels, and is no part of its key. So a reply is found again whatever room it
was bought with, and shards need not agree on it.

Where the chat template opens the reasoning, only its end tells it from an answer. So a cut-off text
is in doubt until its model is known, and one follow-up with room shows which the model writes.
"""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from demur.engine.calls import FollowUp, Outcome, Postponed, Reply, Request, Role, digest

# The rooms that a model is given in turn, in tokens.
ROOMS = (4096, 16384, 32768)
# The way down from a room that a server rejects. Rejections are free, so the steps are small.
_STEPS = (0, 512, 1024, 1536, 2048, 3072, 4096, 6144, 8192, 12288, 16384, 24576)
# A reply that had this share of the default cap for its visible text was cut off for its length.
_FAIR_SHARE = 0.75
CUT_OFF = "cut off while thinking, and to be asked again with more room"
IN_DOUBT = "cut off before the model had shown whether it thinks in untagged text"
_PLAIN = "asked with room, which showed no reasoning"


@dataclass
class _Search:
    """A call that is to be sent again with `room`. `cut_off` is its last reply, if it had one."""

    room: int
    cut_off: Reply | None
    rejected: bool = False


class Rooms:
    """Each model's room. `known` holds what the journal shows, as `room_shown` reads it.

    A model may think at one effort and not at another, so all that is learned goes by `mode_of`.
    """

    def __init__(
        self, known: Mapping[str, int], notify: Callable[[str], None] = lambda _: None
    ) -> None:
        # Goes up whenever a model is found to need more room than ever before.
        self.growths = 0
        # Models that are not told their cap, so that asking again would change nothing.
        self.uncapped: set[str] = set()
        self._notify = notify
        self._wanted = {model: room for model, room in known.items() if room}
        self._announced = dict(known)
        self._served: dict[str, int] = {}
        self._searches: dict[str, _Search] = {}
        self._thinkers: set[str] = set()
        self._plain = {model for model, room in known.items() if not room}
        # Models that have finished a reply, which decides where the server takes too little room.
        self._finishers = set(self._plain)
        # For each model in doubt, the key of the one reply that is being followed up.
        self._followed: dict[str, str] = {}
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def fit(self, key: str, request: Request) -> Request:
        """The request as it is to be sent now, with the room in its cap and in its sequels'."""
        for sequel in request.sequels:
            if sequel.effort or sequel.model in self._wanted or sequel.model in self._served:
                request = replace(request, sequels=tuple(map(self._fit_sequel, request.sequels)))
                break
        room = self.of(key, request)
        return with_room(request, room) if room else request

    def of(self, key: str, request: Request) -> int:
        if not request.roomy:
            return 0
        if search := self._searches.get(key):
            return search.room
        if not (request.settings.effort or self._wanted or self._served):
            return 0
        return self._opening(_mode(request), request.settings.effort)

    def is_starved(self, sent: Request, reply: Reply) -> bool:
        """Whether reasoning took the place of visible text under a default cap."""
        cap = sent.settings.max_tokens
        if not sent.roomy or cap is None or sent.model in self.uncapped:
            return False
        if reply.outcome is Outcome.EMPTY:
            # Some servers report a normal end when reasoning has used up the cap.
            return reply.usage is not None and reply.usage.output >= cap * reply.attempts
        # A call to a tool comes last, so the text before it is whole.
        if reply.outcome is not Outcome.TRUNCATED or reply.tool_calls:
            return False
        if _mode(sent) in self._thinkers and not reply.reasoning:
            return True
        # A verdict is short, and comes last, so whatever filled a judge's cap was thinking.
        if sent.role is Role.JUDGE and not sent.room:
            return True
        return _visible_tokens(reply, cap) < _FAIR_SHARE * (cap - sent.room)

    def replied(self, key: str, sent: Request, reply: Reply) -> bool:
        """Whether to ask again. If so the reply becomes an error, which is billed and not used."""
        model, reply.room, reply.effort = _mode(sent), sent.room, sent.settings.effort
        if reply.reasoning:
            self._thinkers.add(model)
        elif reply.outcome is Outcome.ANSWERED:
            self._finishers.add(model)
        if reply.outcome is Outcome.ANSWERED and not (sent.room or key in self._searches):
            return False
        search, starved = self._searches.pop(key, None), self.is_starved(sent, reply)
        # Only a follow-up has more room than its model is known to need.
        follows = sent.room > self._opening(model, sent.settings.effort)
        if starved and model in self._thinkers:
            _set_apart(reply)
        elif not (starved or model in self._thinkers or reply.detail):
            last = sent.room >= ROOMS[-1] or (search and search.rejected)
            doubtful = _may_be_reasoning(sent, reply) and sent.model not in self.uncapped
            if doubtful and not last and (follows or model not in self._plain):
                reply.detail = IN_DOUBT
                return False
            # A text that outlasts the largest room is a model that never stops, and no thought.
            if doubtful and sent.room < ROOMS[-1] and model not in self._finishers | self._plain:
                _set_apart(reply)
            elif follows:
                reply.detail = _PLAIN
                self._plain.add(model)
                return False
        if follows:
            self._grown(model, sent.room)
        if sent.room:
            self._served[model] = max(sent.room, self._served.get(model, 0))
        if search and search.rejected:
            self._wanted[model] = sent.room
            return False
        if not starved or sent.room >= ROOMS[-1]:
            return False
        room = self._wanted[model] = max(_above(sent.room), self._opening(model, None))
        self._searches[key] = _Search(room, replace(reply))
        reply.outcome, reply.detail = Outcome.ERROR, CUT_OFF
        self._grown(model, room)
        return True

    async def settled(
        self,
        request: Request,
        reply: Reply,
        held: Callable[[str], Reply | None],
        buy: Callable[[str], Awaitable[Reply]],
    ) -> Reply:
        """What counts in place of a reply that is in doubt, which may be that reply itself.

        A follow-up has a key of its own, so both are kept. Raises Postponed, as `buy` does.
        """
        model = _mode(request)

        async def followed(cut_off: Reply) -> Reply:
            key = _follow_up(cut_off)
            if (later := held(key)) is None:
                if not request.buy or (model in self._plain and model not in self._thinkers):
                    return reply
                room = max(_above(cut_off.room), self._opening(model, None))
                self._searches.setdefault(key, _Search(room, cut_off))
                later = await buy(key)
            if later.detail == IN_DOUBT:
                return await followed(later)
            if later.reasoning and later.text:
                self._thinkers.add(model)
            elif later.detail == _PLAIN:
                self._plain.add(model)
                return reply
            return later

        async with self._turns[model]:
            if request.buy and model not in self._thinkers and model not in self._plain:
                # The one that is followed up may be waiting in a batch.
                if self._followed.setdefault(model, reply.key) != reply.key:
                    raise Postponed
                found = await followed(reply)
                del self._followed[model]
                return found
        return await followed(reply)

    def _grown(self, model: str, room: int) -> None:
        if room > self._announced.get(model, 0):
            self._announced[model] = room
            self.growths += 1
            self._notify(
                f"{model} spent its token cap on reasoning. It is asked again with {room:,} "
                "tokens of room to think, and its later calls start with that."
            )

    def rejected(self, key: str, sent: Request) -> Reply | None:
        """The server will not take a call that has room. It is to be sent again with less.

        With no more than it has had already, its cut-off reply is returned, to stand.
        """
        room = max(step for step in _STEPS if step < sent.room)
        search = self._searches.pop(key, None)
        cut_off = search.cut_off if search else None
        if cut_off and room <= cut_off.room:
            # Its cost is on its first line in the journal.
            stands = replace(cut_off, usage=None, cost_usd=0.0)
            if stands.detail == IN_DOUBT:
                if _mode(sent) in self._finishers - self._thinkers:
                    return replace(stands, detail=_PLAIN)
                stands.detail = None
                _set_apart(stands)
            self._wanted[_mode(sent)] = cut_off.room
            return stands
        self._searches[key] = _Search(room, cut_off, rejected=True)
        return None

    def _opening(self, model: str, effort: str | None) -> int:
        # A model that is told to think needs no cut-off reply to show that it does.
        wanted = self._wanted.get(model, 0 if effort in (None, "none") else ROOMS[0])
        return max(wanted, self._served.get(model, 0))

    def _fit_sequel(self, sequel: FollowUp) -> FollowUp:
        if not sequel.roomy or sequel.max_tokens is None:
            return sequel
        room = self._opening(mode_of(sequel.model, sequel.effort), sequel.effort)
        return replace(sequel, max_tokens=sequel.max_tokens + room)


def with_room(request: Request, room: int) -> Request:
    if not room:
        return request
    cap = (request.settings.max_tokens or 0) + room
    return replace(request, settings=replace(request.settings, max_tokens=cap), room=room)


def mode_of(model: str, effort: str | None) -> str:
    return f"{model} at effort {effort}" if effort else model


def _mode(request: Request) -> str:
    return mode_of(request.model, request.settings.effort)


def counted(reply: Reply, held: Callable[[str], Reply | None]) -> Reply:
    """As `Rooms.settled`, by the follow-ups that are stored already."""
    later: Reply | None = reply
    while later and later.detail == IN_DOUBT:
        later = held(_follow_up(later))
    return later if later and later.detail != _PLAIN else reply


def _follow_up(cut_off: Reply) -> str:
    return digest([cut_off.key, "with room"])


def room_shown(reply: Reply) -> int | None:
    """The room that a line of the journal shows its model to need, if it shows that."""
    if reply.detail in (IN_DOUBT, _PLAIN):
        return 0 if reply.detail == _PLAIN else None
    if reply.detail == CUT_OFF:
        return _above(reply.room)
    silent = reply.outcome is Outcome.TRUNCATED and not (reply.text.strip() or reply.tool_calls)
    return reply.room or (ROOMS[0] if silent else None)


def _set_apart(reply: Reply) -> None:
    """Keeps a text that is taken for reasoning from the judges."""
    if not reply.reasoning:
        reply.text, reply.reasoning = "", reply.text


def _may_be_reasoning(sent: Request, reply: Reply) -> bool:
    """Whether a text has filled a default cap, with nothing to show that it is the answer."""
    cap, usage = sent.settings.max_tokens, reply.usage
    if reply.outcome is not Outcome.TRUNCATED or not sent.roomy or cap is None:
        return False
    if reply.tool_calls or (usage and usage.reasoning):
        return False
    return (usage.output if usage else len(reply.text)) >= _FAIR_SHARE * cap


def _above(room: int) -> int:
    return next((larger for larger in ROOMS if larger > room), ROOMS[-1])


def _visible_tokens(reply: Reply, cap: int) -> float:
    """Of a reply that has hit the cap."""
    if not reply.text.strip():
        return 0
    usage = reply.usage
    if usage and usage.reasoning:
        return cap - usage.reasoning
    visible = cap * len(reply.text) / (len(reply.text) + len(reply.reasoning))
    # No token is shorter than a byte, so any more than that were hidden reasoning.
    size = len(reply.text.encode(errors="surrogatepass"))
    return min(visible, size) if usage and usage.output > size else visible
