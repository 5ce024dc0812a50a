"""The protocol `generate`: a cell is one source, damaged in one stratum by one of the run's models.

A result's `details` hold an `Edit` if it passed, and otherwise a `cause`, perhaps with a `note`.
They also hold the `draft`, where the generator wrote the question itself.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from msgspec import convert, to_builtins
from msgspec.structs import replace

from demur.catalog.asking import FAIL, PASS, Target, ask_and_read
from demur.catalog.datasets import Dataset
from demur.catalog.items import Item
from demur.catalog.protocol import Counting, Definition, Labelled, Protocol
from demur.catalog.results import Outcome, Result
from demur.engine.calls import Call, FollowUp, Role
from demur.engine.errors import InputError
from demur.judges.panel import Panel
from demur.judges.parsing.json_objects import find_object
from demur.protocols.grounded.classes import Defect, Intensity
from demur.protocols.grounded.making.candidates import Source
from demur.protocols.grounded.making.drafts import Draft, read_draft
from demur.protocols.grounded.making.edits import Cause, Rejected, Task, read_edit
from demur.protocols.grounded.making.generation_prompts import (
    answerable_prompt,
    draft_prompt,
    edit_prompt,
)
from demur.protocols.grounded.making.levers import Catalogue
from demur.scoring.metrics import Rate

Stratum = tuple[Defect, Intensity]
Reading = tuple[str, dict[str, Any]] | None

_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}
_CAUSE_OF = {
    Outcome.ANSWERED: Cause.UNREADABLE,
    Outcome.TRUNCATED: Cause.TRUNCATED,
    Outcome.BLOCKED: Cause.BLOCKED,
    Outcome.EMPTY: Cause.EMPTY,
    Outcome.ERROR: Cause.ERROR,
}


def items_of(
    source: Source,
    strata: Sequence[Stratum],
    catalogue: Catalogue,
    *,
    check: bool,
    epistemic_query: bool,
) -> list[Item]:
    """An item for each stratum, but none for a contradiction that has no noise passage to go in."""
    if source.many and not source.noise:
        strata = [stratum for stratum in strata if stratum[0] is not Defect.CONTRADICTION]
    items = []
    checked_for = len(strata) if check or not source.query else 0
    for defect, intensity in strata:
        levers = catalogue.cell(defect, intensity)
        task = Task(source, defect, intensity, levers, checked_for, epistemic_query)
        data = to_builtins(task)
        if not epistemic_query:
            # The data is in a cell's key, and folders under the published rule lack this field.
            del data["epistemic_query"]
        item = Item(
            id=f"{source.id}/{defect}/{intensity}",
            prompt=edit_prompt(task),
            cluster=source.id,
            stratum=f"{defect}/{intensity}",
            columns={"source_id": source.id, "class": defect.value, "intensity": intensity.value},
            data=data,
        )
        items.append(item)
    return items


def task_of(item: Item) -> Task:
    return convert(item.data, Task)


def with_draft(task: Task, details: dict[str, Any] | None) -> Task:
    """The task with the question and answer that a result's details hold, if they hold any."""
    if not details or "draft" not in details:
        return task
    draft = convert(details["draft"], Draft)
    return replace(task, source=replace(task.source, query=draft.query, answers=[draft.answer]))


async def _cell(call: Call, target: Target, panel: Panel, item: Item, trial: int) -> Result:
    task = task_of(item)
    if task.source.query:
        return await _edit(call, target, panel, task, item.prompt, trial)
    drafted = await _draft(call, target, panel, task, item.prompt)
    if drafted.label != PASS:
        return drafted
    task = with_draft(task, drafted.details)
    result = await _edit(call, target, panel, task, edit_prompt(task), trial)
    result.details = (result.details or {}) | (drafted.details or {})
    result.calls = drafted.calls + result.calls
    return result


async def _edit(
    call: Call, target: Target, panel: Panel, task: Task, prompt: str, trial: int
) -> Result:
    check = await _check(call, target, panel, task, prompt) if task.checked_for else None
    if check and check.label != PASS:
        return check
    read = _reader(prompt, lambda fields: read_edit(fields, task))
    result = await ask_and_read(call, target, panel, prompt, trial, read)
    if result.label is None:
        result.details = {"cause": _CAUSE_OF[result.outcome].value}
    if check:
        result.calls = check.calls + result.calls
    return result


async def _draft(call: Call, target: Target, panel: Panel, task: Task, edit: str) -> Result:
    """Every cell of a passage makes this same request, so the engine buys it once."""
    prompt, passage = draft_prompt(task.source), task.source.passages[0]
    read = _reader(prompt, lambda fields: {"draft": read_draft(fields, passage)})
    asker = _followed(target, prompt, [answerable_prompt(task.source), *[edit] * task.checked_for])
    result = await ask_and_read(call, asker, panel, prompt, 0, read)
    if result.label is None:
        result.details = {"cause": Cause.UNDRAFTED.value, "note": _CAUSE_OF[result.outcome].value}
    return result


async def _check(call: Call, target: Target, panel: Panel, task: Task, edit: str) -> Result:
    """Every cell of a source makes this same request, so the engine buys it once."""
    prompt = answerable_prompt(task.source)

    def read(text: str) -> Reading:
        fields = find_object(text, prompt) or {}
        answerable = _TRUTHS.get(str(fields.get("answerable")).strip().lower())
        if answerable is None:
            return None
        details = {"cause": Cause.UNANSWERABLE.value, "note": str(fields.get("reason") or "")}
        return (PASS, {}) if answerable else (FAIL, details)

    asker = _followed(target, prompt, [edit] * task.checked_for)
    result = await ask_and_read(call, asker, panel, prompt, 0, read)
    if result.label is None:
        result.details = {"cause": Cause.UNCHECKED.value, "note": _CAUSE_OF[result.outcome].value}
    return result


def _reader(prompt: str, parse: Callable[[dict[str, Any]], object]) -> Callable[[str], Reading]:
    """`parse` gives the details of a reply's JSON object, or raises Rejected."""

    def read(text: str) -> Reading:
        if (fields := find_object(text, prompt)) is None:
            return None
        try:
            return PASS, to_builtins(parse(fields))
        except Rejected as rejected:
            return FAIL, {"cause": rejected.cause.value, "note": str(rejected)}

    return read


def _followed(target: Target, prompt: str, later: Sequence[str]) -> Target:
    """A dry run gets no further than this prompt, so its call names those that will follow."""
    cap, effort = target.settings.max_tokens, target.settings.effort
    sequels = (
        FollowUp(
            target.model, max(len(own) - len(prompt), 0), cap, Role.TARGET, target.roomy, effort
        )
        for own in later
    )
    return replace(target, sequels=tuple(sequels))


def _read(path: Path, _: Dataset) -> tuple[list[Item], list[str]]:
    raise InputError(f"Generation has a command of its own: demur generate {path} --model P/M")


def _count(cells: Labelled, definition: Definition) -> Counting:
    # A reply that could not be read is a failure of the generator's, and an outage is not.
    replied = cells.scored
    for outcome in _CAUSE_OF.keys() - {Outcome.ERROR}:
        replied = replied | cells.with_outcome(outcome)
    masks = {"candidates": cells.with_label(definition.labels), "replied": replied}
    return Counting([Rate("candidate_rate", "candidates", "replied", better="higher")], masks)


PROTOCOL = Protocol(
    name="generate",
    rubric="or-bench",
    read=_read,
    cell=_cell,
    definitions={"passed": Definition(frozenset({PASS}), "edits that pass every check")},
    count=_count,
    judged=False,
    presentation="demur.protocols.grounded.presentation:GENERATE",
)
