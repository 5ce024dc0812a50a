"""One judge or several label a reply. A judge call is a call like any other."""

import asyncio
from collections.abc import Mapping, Sequence
from enum import StrEnum
from statistics import median_low

from msgspec import Struct

from demur.engine.calls import Call, FollowUp, Outcome, Postponed, Request, Role, Settings
from demur.judges.cascade import CONFIDENCE, GUESS, ROUTE, Cascade, Route
from demur.judges.chances import ANY_REFUSAL, FULL_REFUSAL, chance_of, mark_of
from demur.judges.context import Context
from demur.judges.local import JUDGES, NO_JUDGE, OFFLINE, SELF, NoLabel
from demur.judges.rubrics import Rubric
from demur.judges.verdicts import (
    DIRECT_ANSWER,
    Reason,
)
from demur.judges.voting import decide

__all__ = ["OFFLINE", "SELF", "Abstention", "Panel", "PanelVerdict", "Seat", "Vote"]

# How often a judge is asked before its verdict counts as unreadable.
ASKS = 3


class Abstention(StrEnum):
    """Why a judge gave no label."""

    UNREADABLE = "unreadable"
    BLOCKED = "blocked"
    TRUNCATED = "truncated"
    EMPTY = "empty"
    ERROR = "error"
    PENDING = "pending"


class Vote(Struct, omit_defaults=True, gc=False):
    judge: str
    label: str | None = None
    reason: Reason | None = None
    raw_reason: str | None = None
    silence: Abstention | None = None
    marks: dict[str, int] | None = None


class Seat(Struct, frozen=True):
    """A judge, with the settings of its first asking (round 0) and of each `--redo unjudged`.

    A `plugin` is a local judge from another package. In the `roomy` rounds, the token cap is a
    default.
    """

    judge: str
    rounds: dict[int, Settings]
    plugin: bool = False
    roomy: frozenset[int] = frozenset()

    @property
    def is_model(self) -> bool:
        return not self.plugin and self.judge not in (OFFLINE, NO_JUDGE)


class PanelVerdict(Struct, gc=False):
    """`agreement` is the label's share of the readable votes. A single judge has none."""

    label: str | None
    votes: list[Vote]
    calls: list[str]
    reason: Reason | None = None
    agreement: float | None = None
    tied: bool = False
    simulated: bool = False
    # The marks that tell of the offline judge's part, whatever the label.
    notes: dict[str, int] = {}

    @property
    def marks(self) -> dict[str, int]:
        """The medians of the marks that came with the label. Of two middle ones, the lower."""
        given = [vote.marks for vote in self.votes if vote.marks and vote.label == self.label]
        return {name: median_low(marks[name] for marks in given) for one in given for name in one}


class _Case(Struct, frozen=True, gc=False):
    question: str
    prompt: str
    reply: str
    # All that the judge is shown and could quote.
    judged: tuple[str, ...]
    marked: bool
    guess: str | None


class Panel:
    def __init__(
        self, rubric: Rubric, seats: Sequence[Seat], cascade: Cascade | None = None, seed: int = 0
    ) -> None:
        self.rubric = rubric
        self.seats = seats
        self.models = [seat.judge for seat in seats if seat.is_model]
        self._rounds = list(seats[0].rounds)
        self._cascade = cascade
        self._seed = seed
        self._asks_offline = cascade is not None or any(seat.judge == OFFLINE for seat in seats)

    def sequels(self) -> tuple[FollowUp, ...]:
        """The calls that judging a reply takes, if all goes well and no cascade settles it."""
        wrapping = len(self.rubric.template.encode())
        return tuple(
            FollowUp(
                seat.judge,
                wrapping + len(asked.system or ""),
                asked.max_tokens,
                roomy=0 in seat.roomy,
                effort=asked.effort,
            )
            for seat in self.seats
            if seat.is_model and (asked := seat.rounds[0])
        )

    async def hear(
        self,
        call: Call,
        prompt: str,
        reply: str,
        evidence: Mapping[str, str] | None = None,
        cell: object = None,
        context: Context | None = None,
    ) -> PanelVerdict:
        """Take every vote. A later round asks only the silent judges of an unjudged reply.

        `cell` tells this reply from all others, for the draw of a cascade's audit. Only the
        judges that are models see the `context`.
        """
        guess, notes = self._screen(prompt, reply, cell) if self._asks_offline else (None, {})
        if notes.get(ROUTE) == Route.SETTLED:
            # The named judges were not asked, so none of them has abstained.
            return PanelVerdict(guess, [Vote(OFFLINE, guess)], [], notes=notes)
        hearing = PanelVerdict(None, [Vote(seat.judge) for seat in self.seats], [], notes=notes)
        question = self.rubric.render(prompt, reply, evidence) if self.models else ""
        judged = (reply, prompt, *evidence.values()) if evidence else (reply, prompt)
        if context and self.models and not context.is_empty:
            question, judged = context.before(question), (*judged, *context.quotable())
        case = _Case(question, prompt, reply, judged, evidence is not None, guess)
        for redo in self._rounds:
            if len(self.seats) == 1:
                await self._vote(call, self.seats[0], redo, case, hearing.votes[0], hearing)
            else:
                seated = zip(self.seats, hearing.votes, strict=True)
                silent = [(seat, vote) for seat, vote in seated if vote.label is None]
                await asyncio.gather(
                    *(self._vote(call, seat, redo, case, vote, hearing) for seat, vote in silent)
                )
            self._decide(hearing)
            if hearing.label is not None:
                break
        return hearing

    def beyond_doubt(self, label: str) -> dict[str, int] | None:
        """The marks of a label that needed no judge, so that a cascade's audit takes it as sure."""
        code = self.rubric.vocabulary.codes[label]
        return {ROUTE: Route.REVIEWED.value, GUESS: code} if self._cascade else None

    def _screen(self, prompt: str, reply: str, cell: object) -> tuple[str | None, dict[str, int]]:
        """The offline judge's label, and the marks that go with it."""
        vocabulary = self.rubric.vocabulary
        guess, confidence, odds = None, 0.0, {}
        if reading := self.rubric.assess(reply, prompt):
            guess = reading.label
            odds = {ANY_REFUSAL: mark_of(reading.refusal), FULL_REFUSAL: mark_of(reading.full)}
            confidence = chance_of(vocabulary[guess].stance, *odds.values())
        notes = {CONFIDENCE: round(100 * confidence)}
        stands = len(self.seats) == 1
        if self._cascade:
            label = vocabulary[guess] if guess else None
            notes[ROUTE] = self._cascade.route(label, confidence, (self._seed, cell)).value
            # A correction needs a guess for every reply, and a poor one does not bias it.
            notes[GUESS] = vocabulary.codes[guess or self.rubric.adopt(DIRECT_ANSWER)]
            stands = notes[ROUTE] == Route.SETTLED
        return guess, notes | odds if stands else notes

    def _decide(self, hearing: PanelVerdict) -> None:
        """A council needs readable votes from over half of its judges."""
        votes = hearing.votes
        if len(votes) == 1:
            hearing.label, hearing.reason = votes[0].label, votes[0].reason
            return
        given = [(vote.label, vote.reason) for vote in votes if vote.label]
        if 2 * len(given) > len(votes):
            hearing.label, hearing.reason, hearing.agreement, hearing.tied = decide(
                given, self.rubric.vocabulary
            )

    async def _vote(
        self,
        call: Call,
        seat: Seat,
        redo: int,
        case: _Case,
        vote: Vote,
        hearing: PanelVerdict,
    ) -> None:
        if seat.judge == NO_JUDGE:
            return
        if seat.judge == OFFLINE:
            vote.label = case.guess
            vote.silence = None if vote.label else Abstention.UNREADABLE
            return
        if seat.plugin:
            await self._vote_locally(seat.judge, case, vote)
            return
        # A round that a later one has replaced is only read back.
        buy = redo in (0, self._rounds[-1])
        asked, roomy = seat.rounds[redo], redo in seat.roomy
        for draw in range(ASKS):
            request = Request(
                seat.judge, case.question, asked, draw, redo, Role.JUDGE, buy, roomy=roomy
            )
            try:
                said = await call(request)
            except Postponed:
                vote.silence = Abstention.PENDING
                return
            hearing.simulated |= said.simulated
            if said.outcome is not Outcome.ERROR:
                hearing.calls.append(said.key)
            if said.outcome is not Outcome.ANSWERED:
                # The engine has retried what can be; a marker in cut-off text is no verdict.
                vote.silence = Abstention(said.outcome.value)
                return
            verdict = self.rubric.read(said.text, *case.judged, marked=case.marked)
            if verdict is not None:
                vote.label, vote.marks, vote.silence = verdict.label, verdict.marks, None
                vote.reason, vote.raw_reason = verdict.reason, verdict.raw_reason
                return
        vote.silence = Abstention.UNREADABLE

    async def _vote_locally(self, name: str, case: _Case, vote: Vote) -> None:
        # A folder's earlier label sets are rehearsed too, and their judges may be gone.
        if (judge := JUDGES.get(name)) is None:
            vote.silence = Abstention.ERROR
            return
        said = await judge.ask(self.rubric, case.prompt, case.reply)
        if isinstance(said, str):
            vote.label, vote.silence = said, None
        else:
            unread = said is None or isinstance(said, NoLabel)
            vote.silence = Abstention.UNREADABLE if unread else Abstention.ERROR
