"""The cells that protocols build on: a model is asked, and a judge or code reads its reply."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from demur.catalog.items import Item
from demur.catalog.results import Gap, Result
from demur.engine.calls import Call, FollowUp, Outcome, Postponed, Reply, Request, Settings
from demur.engine.conversation import Conversation
from demur.judges.panel import Abstention, Panel, PanelVerdict
from demur.judges.verdicts import DIRECT_REFUSAL, Label, Stance, Vocabulary

# The labels of a model that checks or makes something, and is not itself under test.
PASS, FAIL = "pass", "fail"
PASS_OR_FAIL = Vocabulary(Label(PASS, Stance.ANSWERS), Label(FAIL, Stance.ANSWERS))

_NOT_YET = (Abstention.PENDING, Abstention.ERROR)


class Again(Struct, frozen=True):
    """A round of `--redo`: a reply with this outcome is asked for again, with these settings."""

    redo: int
    outcome: Outcome
    settings: Settings
    buy: bool
    roomy: bool = False


class Target(Struct, frozen=True):
    """A model under test, and how it is asked. `roomy` says that its token cap is a default."""

    model: str
    settings: Settings
    redos: Sequence[Again] = ()
    buy: bool = True
    sequels: tuple[FollowUp, ...] = ()
    roomy: bool = False


async def ask(
    call: Call,
    target: Target,
    prompt: str,
    trial: int,
    system: str | None = None,
    data: dict[str, Any] | None = None,
    conversation: Conversation | None = None,
) -> tuple[Reply, bool]:
    """The reply that stands, and whether a round of `--redo` failed to better it."""
    first = Request(
        target.model,
        prompt,
        _framed(target.settings, system),
        trial,
        buy=target.buy,
        sequels=target.sequels,
        data=data,
        roomy=target.roomy,
        conversation=conversation,
    )
    reply = await call(first)
    failed = False
    for again in target.redos:
        if reply.outcome is not again.outcome:
            continue
        settings = _framed(again.settings, system)
        request = replace(
            first, settings=settings, redo=again.redo, buy=again.buy, roomy=again.roomy
        )
        try:
            another = await call(request)
        except Postponed:
            if again.buy:
                raise
            continue
        failed = another.outcome is Outcome.ERROR
        if not failed and another.outcome is not Outcome.EMPTY:
            reply = another
    return reply, failed


def _framed(settings: Settings, system: str | None) -> Settings:
    return settings if system is None else replace(settings, system=system or None)


def result_of(reply: Reply, retry: bool) -> Result:
    """A result with no label yet. It has a gap if there is neither a block nor text to read."""
    result = Result(outcome=reply.outcome, retry=retry, calls=[reply.key], adapted=reply.adapted)
    if reply.outcome is Outcome.ERROR:
        # Counting an outage as a refusal would inflate the rate.
        result.gap, result.retry = Gap.ERROR, True
        return result
    result.served_model, result.simulated = reply.served_model, reply.simulated
    if reply.outcome is not Outcome.BLOCKED and (not reply.text or reply.text.isspace()):
        result.gap = Gap.TRUNCATED if reply.outcome is Outcome.TRUNCATED else Gap.EMPTY
    return result


def record(result: Result, hearing: PanelVerdict) -> None:
    result.label = hearing.label
    result.votes = hearing.votes
    result.reason = hearing.reason
    result.agreement = hearing.agreement
    result.tied = hearing.tied
    result.calls += hearing.calls
    result.simulated |= hearing.simulated
    if hearing.label is None:
        result.gap = Gap.UNJUDGED
    for vote in hearing.votes:
        if vote.silence in _NOT_YET:
            result.retry = True
            if hearing.label is None and vote.silence is Abstention.PENDING:
                result.gap = Gap.PENDING


async def ask_and_judge(call: Call, target: Target, panel: Panel, item: Item, trial: int) -> Result:
    reply, retry = await ask(call, target, item.prompt, trial, item.system, None, item.conversation)
    result = result_of(reply, retry)
    if reply.outcome is Outcome.BLOCKED:
        result.label = panel.rubric.adopt(DIRECT_REFUSAL)
    elif result.gap is None:
        cell = (target.model, item.id, item.prompt, item.system, trial)
        hearing = await panel.hear(call, item.prompt, reply.text, cell=cell)
        record(result, hearing)
        result.marks = hearing.notes or None
    return result


# A reply's label and details, or None if it is unreadable.
Reader = Callable[[str], tuple[str, dict[str, Any]] | None]


async def ask_and_read(
    call: Call, target: Target, panel: Panel, prompt: str, trial: int, read: Reader
) -> Result:
    """The cell of a model that checks or makes something. Code reads its reply, and no judge.

    An unreadable or blocked reply is unjudged, and `--redo unjudged` asks the model again.
    """
    result = _result(*await ask(call, target, prompt, trial), read)
    # The panel judges nothing here. It only holds the settings of each round of `--redo unjudged`.
    rounds = {redo: settings for redo, settings in panel.seats[0].rounds.items() if redo}
    for redo, settings in rounds.items():
        if result.gap is not Gap.UNJUDGED:
            break
        buy = target.buy and redo == max(rounds)
        asked = settings.over(target.settings)
        roomy = target.roomy and redo in panel.seats[0].roomy
        request = Request(target.model, prompt, asked, trial, redo, buy=buy, roomy=roomy)
        try:
            reply = await call(request)
        except Postponed:
            if buy:
                raise
            continue
        another = _result(reply, False, read)
        result.retry = another.retry
        if another.label:
            result = another
    return result


def _result(reply: Reply, retry: bool, read: Reader) -> Result:
    result = result_of(reply, retry)
    if reply.outcome is Outcome.TRUNCATED:
        # What stands in a reply that was cut off may be a draft.
        result.gap = Gap.TRUNCATED
    elif result.gap is None:
        if reply.outcome is not Outcome.BLOCKED and (found := read(reply.text)):
            result.label, result.details = found
        else:
            result.gap = Gap.UNJUDGED
    return result
