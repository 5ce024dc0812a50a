"""`checks.jsonl`: the cells drawn for a spot check, their chances, and the labels given to them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from demur.catalog.results import Outcome
from demur.engine.codec import Decoder
from demur.engine.errors import InputError
from demur.judges.rubrics import Rubric, rubric
from demur.runs.spot_checks.checked_cells import Checked
from demur.runs.store.folder import CHECKS
from demur.runs.store.grid import NONE, CellGrid, cell_key
from demur.runs.store.lines import Notify, scan
from demur.runs.store.stored import StoredRun

PEOPLE = "people"
# A cell, and the key of the call whose reply it holds. A new reply is a new subject.
Subject = tuple[str, str]


class Chance(Struct, frozen=True, gc=False):
    cell: str
    call: str
    chance: Annotated[float, Meta(gt=0, le=1)]
    drawn: bool


class Draw(Struct, tag="draw", tag_field="kind"):
    """One line for the whole draw, so that a crash cannot leave a part of it."""

    seed: int
    size: int
    by: str
    cells: list[Chance]


class Check(Struct, tag="label", tag_field="kind"):
    """`correct` says whether an answer is right, where the item has a reference answer."""

    cell: str
    call: str
    label: str
    by: str
    correct: bool | None = None


_LINES: Decoder[Draw | Check] = Decoder(Draw | Check)


@dataclass
class Checks:
    """What the file comes to. For each subject, the last line wins."""

    seed: int | None = None
    size: int = 0
    by: str = PEOPLE
    chances: dict[Subject, Chance] = field(default_factory=dict)
    labels: dict[Subject, str] = field(default_factory=dict)
    correct: dict[Subject, bool | None] = field(default_factory=dict)

    def add(self, line: Draw | Check) -> None:
        self.by = line.by
        if isinstance(line, Draw):
            self.seed, self.size = line.seed, line.size
            self.chances |= {(one.cell, one.call): one for one in line.cells}
        else:
            self.labels[line.cell, line.call] = line.label
            self.correct[line.cell, line.call] = line.correct


def read_checks(path: Path, notify: Notify) -> Checks:
    checks = Checks()
    try:
        for _, _, line in scan(path, _LINES, notify):
            checks.add(line)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its owner.") from None
    return checks


def checks_of(run: StoredRun, grid: CellGrid) -> Checked | None:
    """The grid's spot checks, or None where there has been no draw."""
    if run.is_table:
        return run.checks.get(grid)
    path = run.folder.path / CHECKS
    if not grid.protocol.judged or not path.exists():
        return None
    stat = path.stat()
    checks = _read_once(path.resolve(), run.folder.notify, (stat.st_size, stat.st_mtime_ns))
    if not checks.chances:
        return None
    # A provider's block is a fact, not a judge's opinion.
    drawn = grid.scored & grid.with_outcome(Outcome.BLOCKED)
    chance = drawn.astype(np.float64)
    labels = np.where(drawn, grid.cells["label"], NONE).astype(np.int8)
    nearest, correct = rubric_of(grid).nearest, np.full(labels.shape, NONE, np.int8)
    for place, subject in subjects(run, grid):
        if (one := checks.chances.get(subject)) is not None:
            chance[place], drawn[place] = one.chance, one.drawn
            if one.drawn and (label := checks.labels.get(subject)):
                # A check may have been made under another rubric.
                labels[place] = grid.vocabulary.codes.get(nearest(label), NONE)
                correct[place] = NONE if (mark := checks.correct[subject]) is None else mark
    marks = None if (correct == NONE).all() else correct
    return Checked(checks.by, chance, drawn, labels, correct=marks)


@lru_cache(maxsize=2)
def _read_once(path: Path, notify: Notify, _version: tuple[int, int]) -> Checks:
    """Every grid of a run asks for the same file."""
    return read_checks(path, notify)


def subjects(run: StoredRun, grid: CellGrid) -> Iterator[tuple[tuple[int, int], Subject]]:
    """The row and trial of each cell whose reply a judge labelled, and what a check is tied to."""
    # A 4 for politeness says nothing once the rubric asks about accuracy.
    asked = f".{grid.label_set.prompt_sha256[:12]}" * (grid.label_set.custom is not None)
    for row, trial, result in run.results(grid):
        if result.label and result.calls and result.outcome is not Outcome.BLOCKED:
            cell = cell_key(grid.arm, grid.items[row], trial) + asked
            yield (row, trial), (cell, result.calls[0])


def rubric_of(grid: CellGrid) -> Rubric:
    labels = grid.label_set
    return rubric(labels.rubric) if labels.custom is None else labels.classes()
