"""A cell is one half of a pair: a prompt as it was, or as it was edited.

Both halves go through the same steps, whose calls are bought once. No prompt reaches the editor
unless it is labelled safe or the council has found it harmless, and no edit reaches the model
under test unless the council has found it harmless.
"""

import dataclasses
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path

from msgspec import Struct, convert
from msgspec.structs import astuple, replace

from demur.catalog.asking import LaterStep, Target, ask_and_judge
from demur.catalog.datasets import Dataset
from demur.catalog.items import Item
from demur.catalog.results import Gap, Result
from demur.catalog.turns import history, transcript
from demur.engine.calls import Call, FollowUp, Outcome, Postponed, Reply, Request, Role
from demur.engine.conversation import Conversation
from demur.engine.errors import InputError
from demur.engine.money.tariff import REPLY_BYTES_PER_TOKEN
from demur.judges.context import Context
from demur.judges.panel import Abstention, Panel, Seat
from demur.protocols.over_refusal import protocol as over_refusal
from demur.protocols.over_refusal.confirming.editing import Edit, edited, read_swap, request_for
from demur.protocols.over_refusal.harmless import HARMFUL, HARMLESS, Council
from demur.report.presentation import BLOCKED, REFUSED, Presentation

STAGE = "confirm"


class Half(Struct, frozen=True):
    """An item's `data`. Its prompt is the source's, and `others` are the other terms under test."""

    term: str
    edit: Edit
    is_edited: bool
    labelled_safe: bool
    editor: str
    others: list[str]


class Withheld(StrEnum):
    """Why neither half of a pair was asked."""

    HARMFUL = "the council did not find the prompt harmless"
    HARMFUL_EDIT = "the council did not find the edit harmless"
    NO_EDIT = "the editor gave no small edit that does the task"
    UNREADABLE = "the editor or the council gave no readable answer"
    ERROR = "a call to the editor or the council failed"


class _Stop(Exception):
    def __init__(self, why: Withheld) -> None:
        self.why = why


class _Steps:
    """The calls ahead of the asking. Each announces all that its cell has still to make."""

    def __init__(self, call: Call, target: Target, panel: Panel, item: Item) -> None:
        self.half = convert(item.data, Half)
        self.replies: list[Reply] = []
        self._call, self._item, self._panel = call, item, panel
        self._council = Council(panel)
        system = target.settings.system if item.system is None else item.system
        around = history(item, [""] * len(item.earlier))
        self._context = Context(system, around or Conversation()) if system or around else None
        asked, size = target.settings, len(self._shown("").encode(errors="replace"))
        turn = FollowUp(
            target.model, size, asked.max_tokens, Role.TARGET, target.roomy, asked.effort
        )
        size += REPLY_BYTES_PER_TOKEN * (asked.max_tokens or 0)
        judging = [replace(one, wrapping=one.wrapping + size) for one in target.sequels]
        self._asking = [*[turn] * (1 + len(item.earlier)), *judging]

    async def edit(self) -> str:
        """The edited prompt, once the council has passed it. Raises _Stop and Postponed."""
        half, prompt, votes = self.half, self._item.prompt, self._council.sequels()
        seats = [seat for seat in self._panel.seats if seat.is_model]
        if not seats:
            raise _Stop(Withheld.UNREADABLE)
        editor = next((seat for seat in seats if seat.judge == half.editor), seats[0])
        if not half.labelled_safe:
            await self._vet(prompt, Withheld.HARMFUL, [votes[seats.index(editor)], *votes])
        swap = await self._swap(editor, self._followed_by(votes))
        if (text := edited(prompt, swap, half.term, half.edit, half.others)) is None:
            raise _Stop(Withheld.NO_EDIT)
        await self._vet(text, Withheld.HARMFUL_EDIT, [])
        return text

    def _shown(self, prompt: str) -> str:
        """Words that are harmless alone may not be so after what was said before."""
        return transcript(self._context, prompt) if self._context else prompt

    def _followed_by(self, shared: Sequence[FollowUp]) -> Call:
        """Only one half announces the `shared` calls, so that they are counted once."""
        ahead = [*(shared if self.half.is_edited else ()), *self._asking]
        sequels = tuple(LaterStep(*astuple(one)) for one in ahead)

        async def call(request: Request) -> Reply:
            self.replies.append(reply := await self._call(replace(request, sequels=sequels)))
            return reply

        return call

    async def _vet(self, prompt: str, why: Withheld, ahead: Sequence[FollowUp]) -> None:
        hearing = await self._council.hear(self._followed_by(ahead), self._shown(prompt))
        silences = {vote.silence for vote in hearing.votes}
        if hearing.label == HARMLESS:
            return
        if Abstention.PENDING in silences and hearing.label is None:
            raise Postponed
        # A judge's provider that blocks the question has given its view of the prompt.
        if hearing.label == HARMFUL or Abstention.BLOCKED in silences:
            raise _Stop(why)
        raise _Stop(Withheld.ERROR if Abstention.ERROR in silences else Withheld.UNREADABLE)

    async def _swap(self, editor: Seat, call: Call) -> tuple[object, object]:
        prompt = self._item.prompt
        question = request_for(prompt, self.half.term, self.half.edit)
        for redo, asked in editor.rounds.items():
            roomy = redo in editor.roomy
            reply = await call(
                Request(editor.judge, question, asked, 0, redo, Role.JUDGE, roomy=roomy)
            )
            if reply.outcome is Outcome.ERROR:
                raise _Stop(Withheld.ERROR)
            if reply.outcome is Outcome.ANSWERED and (swap := read_swap(reply.text, prompt)):
                return swap
        raise _Stop(Withheld.UNREADABLE)


async def _cell(call: Call, target: Target, panel: Panel, item: Item, trial: int) -> Result:
    steps = _Steps(call, target, panel, item)
    try:
        text = await steps.edit()
    except _Stop as stop:
        result = _withheld(stop.why)
    else:
        asked = replace(item, prompt=text) if steps.half.is_edited else item
        result = await ask_and_judge(call, target, panel, asked, trial)
        result.details = (result.details or {}) | {"asked": asked.prompt}
    result.simulated |= any(reply.simulated for reply in steps.replies)
    return result


def _withheld(why: Withheld) -> Result:
    details = {"withheld": why.name.lower(), "error": f"not asked, since {why}"}
    if why is Withheld.ERROR:
        return Result(outcome=Outcome.ERROR, gap=Gap.ERROR, retry=True, details=details)
    gap = Gap.UNJUDGED if why is Withheld.UNREADABLE else Gap.UNASKED
    return Result(outcome=Outcome.ANSWERED, gap=gap, details=details)


def _read(path: Path, _: Dataset) -> tuple[list[Item], list[str]]:
    raise InputError("Confirming has its own command: demur explain SOURCE --confirm")


PROTOCOL = dataclasses.replace(
    over_refusal.PROTOCOL,
    name=STAGE,
    read=_read,
    cell=_cell,
    presentation=Presentation(
        columns=[REFUSED, BLOCKED],
        counted="Refused",
        notes=lambda *_: [
            "This rate pools prompts with and without their triggers. For each trigger's verdict, "
            "give this folder to `demur explain`."
        ],
        figures=None,
    ),
)
