"""A run of generators: the items that it is given, and the candidates that it comes to."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

from msgspec import convert

from demur.catalog import datasets
from demur.catalog.asking import PASS
from demur.catalog.reading.source import files_of
from demur.catalog.results import Result
from demur.engine.codec import encode
from demur.engine.errors import InputError
from demur.protocols.grounded.classes import STRATA
from demur.protocols.grounded.making.candidates import Candidate, Source
from demur.protocols.grounded.making.edits import Cause, Edit, Task
from demur.protocols.grounded.making.generation import (
    PROTOCOL,
    Stratum,
    items_of,
    task_of,
    with_draft,
)
from demur.protocols.grounded.making.levers import Catalogue
from demur.runs.plan.spec import Given
from demur.runs.store.folder import Folder
from demur.runs.store.lines import Notify
from demur.runs.store.stored import StoredRun

STAGE = PROTOCOL.name


@dataclass
class Yield:
    """One generator's cells: each is a candidate, a failure under its cause, or pending."""

    generator: str
    cells: int
    candidates: int = 0
    failures: dict[str, int] = field(default_factory=dict)
    pending: int = 0
    unanswerable_sources: list[str] = field(default_factory=list)
    levers_used: int = 0
    questions_drafted: int = 0


@dataclass
class Coverage:
    """How often each lever of a stratum was used, the unused ones too."""

    perturbation_class: str
    intensity: str
    levers: dict[str, int]


def given(
    path: Path,
    sources: Sequence[Source],
    strata: Sequence[Stratum],
    catalogue: Catalogue,
    notify: Notify,
    *,
    check: bool,
    epistemic_query: bool,
) -> Given:
    """An item for each of the sources, read from `path`, in each stratum. Raises InputError."""
    each = [
        items_of(source, strata, catalogue, check=check, epistemic_query=epistemic_query)
        for source in sources
    ]
    items = [item for own in each for item in own]
    if short := sum(len(own) < len(strata) for own in each):
        notice = (
            f"{path}: sources with several passages and none of them noise get no P-Contradiction "
            f"({short:,} here). List the passages that hold the answer in a column named signal."
        )
        if not items:
            raise InputError(notice)
        notify(notice)
    if not sources[0].query:
        name = path.resolve().name + (" and others" if len(files_of(path)) > 1 else "")
        return Given(items, name, sha256(encode(sorted(s.id for s in sources))).hexdigest())
    located = datasets.locate(datasets.find(STAGE), path)
    return Given(items, located.source, located.sha256)


def allows_epistemic_query(folder: Folder) -> bool:
    """A folder keeps the rule that it began with, since a changed prompt is bought again."""
    items = folder.items(folder.manifest().plan).get(STAGE) if folder.exists() else None
    return task_of(items[0]).epistemic_query if items else True


def candidates_of(run: StoredRun) -> list[Candidate]:
    """The edits that passed, by generator, source and stratum. Raises InputError."""
    found = []
    for generator, task, result in _cells(run):
        if result.label == PASS:
            edit = convert(result.details, Edit)
            cell = (task.source, generator, task.defect, task.intensity)
            made = (edit.lever, edit.query, edit.passages, edit.reasoning)
            found.append(Candidate(*cell, *made, task.epistemic_query))
    return sorted(
        found, key=lambda one: (one.generator, one.source.id, STRATA.index(_stratum(one)))
    )


def levers_of(run: StoredRun) -> Catalogue:
    """The levers that the generators were offered, the user's own too. Raises InputError."""
    _require_generation(run)
    tasks = map(task_of, {item.stratum: item for item in run.items[STAGE]}.values())
    in_order = sorted(tasks, key=lambda task: STRATA.index(_stratum(task)))
    return Catalogue([lever for task in in_order for lever in task.levers])


def outcome_of(run: StoredRun) -> tuple[list[Yield], list[Coverage]]:
    """What became of every cell, and which levers the candidates use."""
    results: dict[str, list[tuple[Task, Result]]] = {s.arm.model.name: [] for s in run.grids}
    for generator, task, result in _cells(run):
        results[generator].append((task, result))
    yields = []
    used: Counter[tuple[Stratum, str]] = Counter()
    for generator, own in results.items():
        cells = [(task, result.details or {}) for task, result in own]
        levers = [(_stratum(task), found["lever"]) for task, found in cells if "lever" in found]
        causes = Counter(found.get("cause") for _, found in cells)
        doubted = {t.source.id for t, found in cells if found.get("cause") == Cause.UNANSWERABLE}
        drafted = {
            task.source.id
            for task, found in cells
            if "draft" in found and found.get("cause") not in (Cause.UNANSWERABLE, Cause.UNCHECKED)
        }
        used.update(levers)
        one = Yield(
            generator=generator,
            cells=len(run.items[STAGE]),
            candidates=len(levers),
            failures={cause.value: causes[cause] for cause in Cause if causes[cause]},
            pending=len(run.items[STAGE]) - len(cells),
            unanswerable_sources=sorted(doubted),
            levers_used=len(set(levers)),
            questions_drafted=len(drafted),
        )
        yields.append(one)
    catalogue = levers_of(run)
    coverage = [
        Coverage(*stratum, {lever.name: used[stratum, lever.name] for lever in offered})
        for stratum in STRATA
        if (offered := catalogue.cell(*stratum))
    ]
    return yields, coverage


def _cells(run: StoredRun) -> Iterator[tuple[str, Task, Result]]:
    _require_generation(run)
    tasks = list(map(task_of, run.items[STAGE]))
    for grid in run.grids:
        for row, _, result in run.results(grid):
            yield grid.arm.model.name, with_draft(tasks[row], result.details), result


def _stratum(one: Task | Candidate) -> Stratum:
    return one.defect, one.intensity


def _require_generation(run: StoredRun) -> None:
    if [bench.name for bench in run.manifest.plan.benches] != [STAGE]:
        raise InputError(
            f"{run.folder.path} holds no generated candidates. "
            "Name the folder that `demur generate` wrote (its --out)."
        )
