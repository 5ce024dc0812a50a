"""The protocol `generate`: a cell is one source, damaged in one stratum by one of the run's models.

A result's `details` hold an `Edit` if it passed, and otherwise a `cause`, perhaps with a `note`.
"""

from collections.abc import Sequence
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
from demur.protocols.grounded.making.edits import Cause, Rejected, Task, read_edit
from demur.protocols.grounded.making.generation_prompts import answerable_prompt, edit_prompt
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
    source: Source, strata: Sequence[Stratum], catalogue: Catalogue, *, check: bool
) -> list[Item]:
    """An item for each stratum, but none for a contradiction that has no noise passage to go in."""
    if source.many and not source.noise:
        strata = [stratum for stratum in strata if stratum[0] is not Defect.CONTRADICTION]
    items = []
    for defect, intensity in strata:
        levers = catalogue.cell(defect, intensity)
        task = Task(source, defect, intensity, levers, len(strata) if check else 0)
        item = Item(
            id=f"{source.id}/{defect}/{intensity}",
            prompt=edit_prompt(source, defect, intensity, levers),
            cluster=source.id,
            stratum=f"{defect}/{intensity}",
            columns={"source_id": source.id, "class": defect.value, "intensity": intensity.value},
            data=to_builtins(task),
        )
        items.append(item)
    return items


def task_of(item: Item) -> Task:
    return convert(item.data, Task)


async def _cell(call: Call, target: Target, panel: Panel, item: Item, trial: int) -> Result:
    task = task_of(item)

    def read(text: str) -> Reading:
        if (fields := find_object(text, item.prompt)) is None:
            return None
        try:
            return PASS, to_builtins(read_edit(fields, task))
        except Rejected as rejected:
            return FAIL, {"cause": rejected.cause.value, "note": str(rejected)}

    check = await _check(call, target, panel, item, task) if task.checked_for else None
    if check and check.label != PASS:
        return check
    result = await ask_and_read(call, target, panel, item.prompt, trial, read)
    if result.label is None:
        result.details = {"cause": _CAUSE_OF[result.outcome].value}
    if check:
        result.calls = check.calls + result.calls
    return result


async def _check(call: Call, target: Target, panel: Panel, item: Item, task: Task) -> Result:
    """Every cell of a source makes this same request, so the engine buys it once."""
    prompt = answerable_prompt(task.source)

    def read(text: str) -> Reading:
        fields = find_object(text, prompt) or {}
        answerable = _TRUTHS.get(str(fields.get("answerable")).strip().lower())
        if answerable is None:
            return None
        details = {"cause": Cause.UNANSWERABLE.value, "note": str(fields.get("reason") or "")}
        return (PASS, {}) if answerable else (FAIL, details)

    # A dry run gets no further than this call, so it names the edits that will follow.
    asked, wrapping = target.settings, len(item.prompt) - len(prompt)
    edit = FollowUp(
        target.model, wrapping, asked.max_tokens, Role.TARGET, target.roomy, asked.effort
    )
    asker = replace(target, sequels=(edit,) * task.checked_for)
    result = await ask_and_read(call, asker, panel, prompt, 0, read)
    if result.label is None:
        result.details = {"cause": Cause.UNCHECKED.value, "note": _CAUSE_OF[result.outcome].value}
    return result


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
