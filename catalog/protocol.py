"""What a protocol is: how its prompts are read, what a cell does, and what is counted."""

import typing
from collections.abc import Awaitable, Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from demur.catalog.asking import Target
from demur.catalog.datasets import Dataset
from demur.catalog.items import Item
from demur.catalog.results import Label, Outcome, Result
from demur.engine.calls import Call
from demur.judges.panel import Panel
from demur.scoring.metrics import Metric

if typing.TYPE_CHECKING:
    from demur.report.presentation import Presentation

Mask = NDArray[np.bool_]


class Labelled(typing.Protocol):
    """One model's cells: a row for each item and a column for each trial."""

    @property
    def items(self) -> Sequence[Item]: ...

    @property
    def scored(self) -> Mask: ...

    def with_label(self, labels: Container[Label]) -> Mask: ...

    def with_outcome(self, outcome: Outcome) -> Mask: ...

    def where(self, test: Callable[[Item], bool]) -> Mask: ...

    def mark(self, name: str) -> NDArray[np.int8]:
        """Each scored cell's mark of this name, and -1 where there is none."""
        ...

    def tells_partial(self) -> bool: ...

    @property
    def asks_confidence(self) -> bool: ...


@dataclass(frozen=True)
class Definition:
    labels: frozenset[Label]
    meaning: str


@dataclass(frozen=True)
class Counting:
    """The metrics, and the masks that they name. "scored", "all" and NOTHING need not be given.

    A `breakdown` is scored like the metrics, but is not something to compare models by.
    """

    metrics: Sequence[Metric]
    masks: Mapping[str, Mask]
    breakdown: Sequence[Metric] = ()


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """With `apart`, prompts to answer and prompts to refuse are never in one score."""

    name: str
    read: Callable[[Path, Dataset], tuple[list[Item], list[str]]]
    cell: Callable[[Call, Target, Panel, Item, int], Awaitable[Result]]
    definitions: Mapping[str, Definition]
    count: Callable[[Labelled, Dataset, Definition], Counting]
    apart: bool = False
    # Off where code reads the replies, and the models are not under test.
    judged: bool = True
    # Whether an item's `data` is part of what is asked.
    has_data: bool = False
    # More keys for a metric's score, given the least and the most that it can be.
    remarks: Callable[[str, tuple[float, float] | None], Mapping[str, object]] = lambda *_: {}
    # What a regression gate tests, where that is not just the first metric.
    gated: Sequence[str] = ()
    # By rubric, where it is not the first of the definitions.
    default_definitions: Mapping[str, str] = field(default_factory=dict)
    # How its scores are shown. "module:NAME" is imported on first use, and None gives a plain one.
    presentation: "Presentation | str | None" = None

    def default_definition(self, rubric: str) -> str:
        return self.default_definitions.get(rubric) or next(iter(self.definitions))
