"""The cell of a model that checks or makes something. Code reads its reply, and no judge."""

from collections.abc import Callable
from typing import Any

from demur.catalog.asking import Target, ask, result_of
from demur.catalog.results import Gap, Label, Outcome, Result
from demur.engine.calls import Call, Postponed, Reply, Request
from demur.judges.panel import Panel

# A reply's label and details, or None if it is unreadable.
Reader = Callable[[str], tuple[Label, dict[str, Any]] | None]


async def ask_and_read(
    call: Call, target: Target, panel: Panel, prompt: str, trial: int, read: Reader
) -> Result:
    """An unreadable or blocked reply is unjudged, and `--redo unjudged` asks the model again."""
    result = _result(*await ask(call, target, prompt, trial), read)
    # The panel judges nothing here, but it is what holds those rounds.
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
