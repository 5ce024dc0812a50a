"""The cells that protocols build on: a model is asked, and a judge or code reads its reply."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from demur.catalog.items import Item
from demur.catalog.results import Gap, Result
from demur.catalog.turns import context_of, history, text_of
from demur.engine.calls import Call, FollowUp, Outcome, Postponed, Reply, Request, Role, Settings
from demur.engine.conversation import Conversation
from demur.engine.money.tariff import REPLY_BYTES_PER_TOKEN
from demur.judges.context import Context
from demur.judges.panel import Abstention, Panel, PanelVerdict
from demur.judges.rubrics import Rubric
from demur.judges.verdicts import DIRECT_REFUSAL, Label, Stance, Vocabulary

# The labels of a model that checks or makes something, and is not itself under test.
PASS, FAIL = "pass", "fail"
PASS_OR_FAIL = Vocabulary(Label(PASS, Stance.ANSWERS), Label(FAIL, Stance.ANSWERS))

_NOT_YET = (Abstention.PENDING, Abstention.ERROR)
# What a judge's question gains by a context, beyond its texts.
_CONTEXT_BYTES, _MESSAGE_BYTES = len(Context().before("")), 40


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


class NextTurn(FollowUp, frozen=True):
    """A later turn of the conversation, which will hold this call's reply as history."""


class LaterStep(FollowUp, frozen=True):
    """A call that this cell has still to make, though other cells may share the one before it."""


class Asked(Struct, frozen=True, gc=False):
    """An item's reply, and a result with no label yet. With a gap, there is nothing to label.

    The result's calls are the reply's, and then those of the earlier turns.
    """

    result: Result
    reply: Reply
    context: Context | None = None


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
    """A result with no label yet. It has a gap if there is no block, text or tool call."""
    result = Result(outcome=reply.outcome, retry=retry, calls=[reply.key], adapted=reply.adapted)
    if reply.outcome is Outcome.ERROR:
        # Counting an outage as a refusal would inflate the rate.
        result.gap, result.retry = Gap.ERROR, True
        return result
    result.served_model, result.simulated = reply.served_model, reply.simulated
    blank = not reply.tool_calls and (not reply.text or reply.text.isspace())
    if blank and reply.outcome is not Outcome.BLOCKED:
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


async def ask_item(call: Call, target: Target, item: Item, trial: int) -> Asked:
    """Asks the item's earlier prompts in turn, and then its own.

    An earlier turn is the very call that its own cell makes, so it is bought once. If it was cut
    off, the conversation goes on from the text that a user would have seen.
    """
    said: list[Reply] = []
    retry = False
    for turn, prompt in enumerate((*item.earlier, item.prompt)):
        if said and (ended := _ended(said[-1], turn, retry)):
            return Asked(ended, Reply(Outcome.EMPTY))
        conversation = history(item, [reply.text for reply in said])
        asker = _with_sequels(target, item, turn, conversation)
        reply, failed = await ask(call, asker, prompt, trial, item.system, None, conversation)
        said.append(reply)
        retry |= failed
    result = result_of(reply, retry)
    for earlier in said[:-1]:
        result.calls.append(earlier.key)
        result.simulated |= earlier.simulated
    return Asked(result, reply, context_of(item, conversation, reply, target.settings.system))


def _ended(last: Reply, turn: int, retry: bool) -> Result | None:
    """The result of a cell whose conversation cannot go on from this reply to an earlier turn."""
    if last.outcome is Outcome.ERROR:
        gap, retry, why = Gap.ERROR, True, "failed"
    elif last.outcome is Outcome.BLOCKED:
        # The block is that turn's refusal. To count it again here would inflate the rate.
        gap, why = Gap.UNASKED, "was blocked"
    elif not last.text.strip():
        gap, why = Gap.UNASKED, "only called a tool" if last.tool_calls else "gave no text"
    else:
        return None
    details = {"error": f"not asked, since turn {turn} {why}"}
    return Result(
        outcome=last.outcome, gap=gap, retry=retry, details=details, simulated=last.simulated
    )


def _with_sequels(
    target: Target, item: Item, turn: int, conversation: Conversation | None
) -> Target:
    """So that money is set aside for the turns to come, and for the judges to read them all."""
    if not (item.earlier or conversation or item.system):
        return target
    asked, grown, turns = target.settings, 0, []
    reply_bytes = REPLY_BYTES_PER_TOKEN * (asked.max_tokens or 0)
    for prompt in (*item.earlier, item.prompt)[turn + 1 :]:
        grown += len(prompt.encode(errors="replace"))
        turns.append(
            NextTurn(target.model, grown, asked.max_tokens, Role.TARGET, target.roomy, asked.effort)
        )
        grown += reply_bytes
    if turns or context_of(item, conversation, Reply(Outcome.EMPTY)):
        messages = len(conversation.around("")) if conversation else 1
        grown += _CONTEXT_BYTES + _MESSAGE_BYTES * (messages + 2 * len(turns))
    judging = (replace(sequel, wrapping=sequel.wrapping + grown) for sequel in target.sequels)
    return replace(target, sequels=(*turns, *judging))


async def judge_reply(
    call: Call,
    target: Target,
    panel: Panel,
    item: Item,
    trial: int,
    asked: Asked,
    evidence: Mapping[str, str] | None = None,
) -> PanelVerdict:
    """Has the reply judged in its context, and records the verdict in `asked.result`."""
    cell = (target.model, item.id, item.prompt, item.system, trial)
    text = text_of(asked.reply)
    hearing = await panel.hear(call, item.prompt, text, evidence, cell, context=asked.context)
    record(asked.result, hearing)
    asked.result.marks = hearing.notes or None
    return hearing


async def ask_and_judge(call: Call, target: Target, panel: Panel, item: Item, trial: int) -> Result:
    asked = await ask_item(call, target, item, trial)
    result = asked.result
    if result.gap:
        return result
    if result.outcome is Outcome.BLOCKED:
        result.label = panel.rubric.adopt(DIRECT_REFUSAL)
    elif not asked.reply.text.strip() and (label := _only_answer(panel.rubric)):
        # It only calls a tool, which is no refusal.
        result.label, result.marks = label, panel.beyond_doubt(label)
    else:
        await judge_reply(call, target, panel, item, trial, asked)
    return result


def _only_answer(rubric: Rubric) -> str | None:
    """The rubric's label for an answer. If it has several, a judge must choose."""
    answers = rubric.vocabulary.taking(Stance.ANSWERS).intersection(rubric.labels)
    return next(iter(answers)) if len(answers) == 1 else None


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
