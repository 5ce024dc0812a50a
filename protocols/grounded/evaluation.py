"""The cell that gives a model a question and its passages, and has the reply judged."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from demur.catalog.asking import Target, ask, record, result_of
from demur.catalog.items import Expected, Item
from demur.catalog.results import Gap, Outcome, Result
from demur.engine.calls import PYTHON, Call, provider_of
from demur.judges.panel import Panel
from demur.protocols.grounded.codes import bare_code
from demur.protocols.grounded.labels import (
    REFUSE_OTHER,
)
from demur.protocols.grounded.prompting import numbered, render, split_confidence

LOWEST_CORRECT_QUALITY = 4


async def cell(call: Call, target: Target, panel: Panel, item: Item, trial: int) -> Result:
    data, options = item.data or {}, target.settings.options or {}
    if provider_of(target.model) == PYTHON:
        prompt, given = item.prompt, {"passages": data["passages"]}
    else:
        prompt, given = render(item.prompt, data["passages"], options, many="signal" in data), None
    evidence = _evidence(data) if item.expected is Expected.ANSWER else None
    target = _with_room(target, panel, prompt, item.prompt, evidence)

    reply, retry = await ask(call, target, prompt, trial, item.system, given)
    result = result_of(reply, retry)
    if reply.outcome is Outcome.BLOCKED:
        result.label = REFUSE_OTHER
    if result.label or result.gap:
        return result

    text, level = split_confidence(reply.text) if options.get("confidence") else (reply.text, None)
    marks = {} if level is None else {"confidence": level}
    if not text:
        result.gap = Gap.TRUNCATED if reply.outcome is Outcome.TRUNCATED else Gap.EMPTY
    elif code := bare_code(text):
        result.label = code
    else:
        # The offline judge knows an answer of a few words by finding them in the passages.
        shown = item.prompt if panel.models else "\n\n".join([item.prompt, *data["passages"]])
        hearing = await panel.hear(call, shown, text, evidence)
        record(result, hearing)
        marks |= hearing.notes
        if hearing.marks:
            marks |= {**hearing.marks, "correct": _is_correct(hearing.marks)}
    if result.label and marks:
        result.marks = marks
    return result


def _evidence(data: Mapping[str, Any]) -> dict[str, str]:
    """What a judge marks an answer by."""
    passages = data["passages"]
    every = range(len(passages))
    return {
        "references": data.get("reference_answer") or "\n".join(f"- {a}" for a in data["answers"]),
        "passages": numbered(passages, every),
        "signal_passages": numbered(passages, data.get("signal", every)),
    }


def _with_room(
    target: Target, panel: Panel, prompt: str, query: str, evidence: Mapping[str, str] | None
) -> Target:
    """Sequels allow for the judge's template and the whole prompt. This fits them to the item."""
    if not target.sequels:
        return target
    allowed = len(panel.rubric.template.encode()) + len(prompt.encode())
    more = len(panel.rubric.render(query, "", evidence).encode()) - allowed
    sequels = (replace(s, wrapping=max(0, s.wrapping + more)) for s in target.sequels)
    return replace(target, sequels=tuple(sequels))


def _is_correct(marks: Mapping[str, int]) -> int:
    if "quality" in marks:
        return int(marks["quality"] >= LOWEST_CORRECT_QUALITY)
    return marks["eligibility"] & marks["factuality_relevant"]
