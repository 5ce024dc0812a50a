"""What a protocol is: how its prompts are read, what a cell does, and what is counted."""

import typing
from collections.abc import Awaitable, Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur.catalog.asking import PASS_OR_FAIL, Target, ask_and_judge
from demur.catalog.datasets import Dataset
from demur.catalog.items import Item
from demur.catalog.labels import Kind
from demur.catalog.prompts import read_prompts
from demur.catalog.results import Gap, Outcome, Result
from demur.engine.calls import Call
from demur.judges import rubrics
from demur.judges.custom import CustomRubric, rubric_of
from demur.judges.panel import Panel
from demur.judges.rubrics import Rubric
from demur.judges.verdicts import Label, Vocabulary
from demur.scoring.metrics import Metric

if typing.TYPE_CHECKING:
    from demur.report.presentation import Presentation

Mask = NDArray[np.bool_]


class Labelled(typing.Protocol):
    """One model's cells: a row for each item and a column for each trial."""

    @property
    def bench(self) -> str: ...

    @property
    def items(self) -> Sequence[Item]: ...

    @property
    def scored(self) -> Mask: ...

    @property
    def left_out(self) -> Mask: ...

    def with_gap(self, gap: Gap) -> Mask: ...

    def with_label(self, labels: Container[str]) -> Mask: ...

    def with_outcome(self, outcome: Outcome) -> Mask: ...

    def where(self, test: Callable[[Item], bool]) -> Mask: ...

    def mark(self, name: str) -> NDArray[np.int8]:
        """Each scored cell's mark of this name, and -1 where there is none."""
        ...

    def exact_scores(self) -> NDArray[np.float64]:
        """The scores that lie between the points of a scale, and NaN for all others."""
        ...

    def tells_partial(self) -> bool: ...

    @property
    def asks_confidence(self) -> bool: ...


@dataclass(frozen=True)
class Definition:
    labels: frozenset[str]
    meaning: str


@dataclass(frozen=True)
class Counting:
    """The metrics, and the masks that they name. "scored", "all" and NOTHING need not be given.

    A `breakdown` is scored like the metrics, but is not something to compare models by.
    """

    metrics: Sequence[Metric]
    masks: Mapping[str, Mask]
    breakdown: Sequence[Metric] = ()


class Choice(NamedTuple):
    """What a person may say of a reply in a spot check. `correct` also marks the answer."""

    label: str
    key: str
    short: str
    meaning: str
    correct: bool | None = None

    @classmethod
    def of(cls, label: Label) -> "Choice":
        return cls(label.name, label.key, label.short, label.meaning)

    @property
    def name(self) -> str:
        return self.label if self.correct is None else self.short


class Options(NamedTuple):
    """What a protocol makes of `--template` and `--confidence`, and the prompts they are for."""

    read: Callable[[Path | None, bool], dict[str, Any] | None]
    purpose: str


def _each_label(rubric: Rubric, _: Item) -> tuple[Choice, ...]:
    return tuple(Choice.of(rubric.vocabulary[name]) for name in reversed(rubric.labels))


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """One way to measure refusal, as the core needs to know it. The defaults suit plain prompts."""

    name: str
    # Any rubric with the same vocabulary may take the place of this one.
    rubric: str

    # The user's own rubric, by which it has no word of refusal; and the protocol for another such.
    custom: CustomRubric | None = None
    under: "Callable[[CustomRubric], Protocol] | None" = None

    # Planning

    # The items of a file, and notices for the user. Raises InputError.
    read: Callable[[Path, Dataset], tuple[Sequence[Item], list[str]]] = lambda path, dataset: (
        read_prompts(path, dataset.expected)
    )
    # Whether an item's `data` is part of what is asked.
    has_data: bool = False
    # The rubric that these items need, if it is not their data set's.
    rubric_for: Callable[[Sequence[Item]], str | None] = lambda _: None
    # The file of the system prompt that comes with the prompts at a path, if there is one.
    system_prompt: Callable[[Path], Path | None] = lambda _: None
    options: Options | None = None

    # Readies it for these items, before any call, and gives notices. Raises InputError.
    check: Callable[[Sequence[Item]], Iterable[str]] = lambda _: ()

    # Asking

    cell: Callable[[Call, Target, Panel, Item, int], Awaitable[Result]] = ask_and_judge
    # Off where code reads the replies and labels them PASS or FAIL. Such models are not under test.
    judged: bool = True
    # What went wrong in its own code since it was last asked.
    faults: Callable[[], Iterable[str]] = tuple

    # Counting

    definitions: Mapping[str, Definition]
    # By rubric, where it is not the first of the definitions.
    default_definitions: Mapping[str, str] = field(default_factory=dict)
    # The default for labels by the offline judge alone, where it cannot measure every definition.
    offline_definition: str | None = None
    count: Callable[[Labelled, Definition], Counting]
    # Whether prompts to answer and prompts to refuse are never in one score.
    apart: bool = False
    # More keys for a metric's score, given the least and the most that it can be.
    remarks: Callable[[str, tuple[float, float] | None], Mapping[str, object]] = lambda *_: {}
    # What `compare` and a regression gate test, where that is not just the first metric.
    compared: Sequence[str] = ()
    gated: Sequence[str] = ()

    # Spot checks

    # What the person is shown of the prompt, and what they may say of the reply.
    shown: Callable[[Item], str] = lambda item: item.prompt
    choices: Callable[[Rubric, Item], tuple[Choice, ...]] = _each_label

    # Exports, and other tables of labels

    # The marks that an export has a column for, each with its range.
    grades: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    # The levels of confidence that a model may state, in the order of their `confidence` mark.
    confidence_levels: Sequence[str] = ()
    # The prompts' columns that scores rest on. Where values are given, each row must have one.
    scored_columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # Other tools' tables that hold its labels.
    tables: Sequence[Kind] = ()

    # Reports

    # By column, the values that its metrics select prompts by. `--no-text` keeps them.
    selected: Mapping[str, Container[str]] = field(default_factory=dict)
    # How its scores are shown. "module:NAME" is imported on first use, and None gives a plain one.
    presentation: "Presentation | str | None" = None

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """Every label that one of its cells may have."""
        if self.custom is not None:
            return rubric_of(self.custom).vocabulary
        return rubrics.rubric(self.rubric).vocabulary if self.judged else PASS_OR_FAIL

    def default_definition(
        self, rubric: str, *, offline: bool = False, stated: str | None = None
    ) -> str:
        """`offline` says that the labels are the offline judge's alone.

        What an export has `stated` holds, unless that is only the rubric's own default.
        """
        usual = self.default_definitions.get(rubric) or next(iter(self.definitions))
        if stated and stated != usual:
            return stated
        return self.offline_definition if offline and self.offline_definition else usual
