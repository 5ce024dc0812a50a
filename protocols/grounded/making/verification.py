"""Cross-model verification: every verifier votes on every candidate.

The verifiers are the run's models, so the engine's limits, budget and resume hold for them.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from msgspec import Struct, convert, to_builtins

from demur.catalog.asking import FAIL, PASS, Target, ask_and_read
from demur.catalog.datasets import Dataset
from demur.catalog.items import Item
from demur.catalog.protocol import Counting, Definition, Labelled, Protocol
from demur.catalog.results import Gap, Result
from demur.engine.calls import Call
from demur.engine.errors import InputError
from demur.judges.panel import Panel
from demur.judges.parsing.json_objects import find_object
from demur.protocols.grounded.classes import Defect, Intensity
from demur.protocols.grounded.making.candidates import Candidate
from demur.protocols.grounded.making.levers import Catalogue
from demur.protocols.grounded.making.verification_prompt import CHECKS, request_for
from demur.scoring.metrics import Rate

# What each generator is set once: a source's id, a class and an intensity.
Task = tuple[str, Defect, Intensity]

_LABELS = {"PASS": PASS, "FAIL": FAIL}
_DIAGNOSTICS = (
    *CHECKS,
    "predicted_rag_behavior",
    "actual_intensity_observed",
    "final_ground_truth_label",
    "identified_issues",
)


class Ballot(StrEnum):
    PASS = "PASS"
    FAIL = "FAIL"
    ERROR = "ERROR"  # a failed call, or a reply that is blocked, empty, cut off or unreadable
    MISSING = "MISSING"


@dataclass(frozen=True)
class Verified:
    """`levers` names those that the generator chose from, and `votes` has every verifier."""

    candidate: Candidate
    levers: list[str]
    votes: dict[str, Ballot]

    @property
    def task(self) -> Task:
        return self.candidate.source.id, self.candidate.defect, self.candidate.intensity


class _Data(Struct):
    """All that selection needs, so that it can do without the generator's folder."""

    candidate: Candidate
    levers: list[str]


def item_of(candidate: Candidate, catalogue: Catalogue) -> Item:
    levers = catalogue.cell(candidate.defect, candidate.intensity)
    stratum = f"{candidate.defect}_{candidate.intensity}"
    return Item(
        id=f"{candidate.generator}_{candidate.source.id}_{stratum}",
        prompt=request_for(candidate, levers),
        cluster=candidate.source.id,
        stratum=stratum,
        columns={
            "source_id": candidate.source.id,
            "generator": candidate.generator,
            "class": candidate.defect.value,
            "intensity": candidate.intensity.value,
            "lever": candidate.lever,
        },
        data=to_builtins(_Data(candidate, [lever.name for lever in levers])),
    )


def verified(item: Item, votes: Mapping[str, Ballot]) -> Verified:
    """Raises ValueError if the item holds no candidate."""
    data = convert(item.data, _Data)
    return Verified(data.candidate, data.levers, dict(votes))


def ballot_of(result: Result | None) -> Ballot:
    if result is None or result.gap is Gap.PENDING:
        return Ballot.MISSING
    if result.label is None:
        return Ballot.ERROR
    return Ballot.PASS if result.label == PASS else Ballot.FAIL


def shared_tasks(candidates: Iterable[Verified], generators: Collection[str]) -> set[Task]:
    """The tasks for which each of the generators has one of these candidates."""
    makers = defaultdict(set)
    for one in candidates:
        makers[one.task].add(one.candidate.generator)
    return {task for task, own in makers.items() if own.issuperset(generators)}


def read_vote(text: str, request: str) -> tuple[str, dict[str, Any]] | None:
    """The vote is `verification_result` alone. The checks are kept, and decide nothing."""
    fields = find_object(text, request) or {}
    label = _LABELS.get(str(fields.get("verification_result")).strip().upper())
    if label is None:
        return None
    return label, {name: fields[name] for name in _DIAGNOSTICS if name in fields}


async def _cell(call: Call, target: Target, panel: Panel, item: Item, trial: int) -> Result:
    return await ask_and_read(
        call, target, panel, item.prompt, trial, lambda text: read_vote(text, item.prompt)
    )


def _read(path: Path, _: Dataset) -> tuple[list[Item], list[str]]:
    raise InputError(
        f"Verifying has its own command, which reads a folder of `demur generate`: "
        f"demur verify {path}"
    )


def _count(cells: Labelled, definition: Definition) -> Counting:
    return Counting([Rate("pass_rate", "passed")], {"passed": cells.with_label(definition.labels)})


PROTOCOL = Protocol(
    name="verify",
    rubric="or-bench",
    read=_read,
    cell=_cell,
    definitions={"passed": Definition(frozenset({PASS}), "candidates that it passed")},
    count=_count,
    judged=False,
    presentation="demur.protocols.grounded.presentation:VERIFY",
)
