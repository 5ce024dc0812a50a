"""The state of every planned cell, as small integer arrays. No reply text is read for it."""

from collections import Counter
from collections.abc import Callable, Container, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur.catalog import datasets
from demur.catalog.items import Item
from demur.catalog.protocol import Counting
from demur.catalog.protocols import protocol_of
from demur.catalog.results import Gap, Label, Outcome, Reason, Result
from demur.engine.calls import Settings
from demur.engine.codec import Decoder
from demur.runs.folder import RESULTS, Folder, Items, StoredItem
from demur.runs.lines import scan
from demur.runs.plan import Arm, Plan, What

NONE = -1
OUTCOMES: dict[Outcome | None, int] = {None: NONE} | {o: code for code, o in enumerate(Outcome)}
LABELS: dict[Label | None, int] = {None: NONE} | {label: c for c, label in enumerate(Label)}
GAPS: dict[Gap | None, int] = {None: NONE} | {gap: code for code, gap in enumerate(Gap)}
REASONS: dict[Reason | None, int] = {None: NONE} | {reason: c for c, reason in enumerate(Reason)}
RESULT_LINES: Decoder[Result] = Decoder(Result)

Mask = NDArray[np.bool_]
_CELL = np.dtype(
    [
        ("outcome", "i1"),
        ("label", "i1"),
        ("reason", "i1"),
        ("gap", "i1"),
        ("flagged", "?"),
        ("tied", "?"),
        ("abstained", "?"),
        ("retry", "?"),
        ("current", "?"),  # the line is of the plan's own label set
        ("redo", "i2"),
        ("served", "i2"),
        ("offset", "i8"),
    ]
)
_UNTOUCHED = (NONE, NONE, NONE, GAPS[Gap.PENDING], *[False] * 5, 0, NONE, NONE)
FLAG_BELOW = 0.5
_OF_BLOCKS = ("blocked_rate", "written_refusal_rate")


def cell_key(arm: Arm, item: StoredItem, trial: int) -> str:
    return f"{arm.key}.{item.key}.{trial}"


class Sheet:
    """One arm's cells: a row for each prompt in the seeded order, a column for each trial."""

    def __init__(self, plan: Plan, arm: Arm, items: Sequence[StoredItem]) -> None:
        self.arm = arm
        self.items = items
        self.cells: NDArray[Any] = np.empty((len(items), plan.trials), _CELL)
        self.cells[:] = _UNTOUCHED
        self.label_set = plan.label_sets[arm.bench.label_set]
        self.protocol = protocol_of(arm.bench.protocol)
        self.definition = self.protocol.default_definition(self.label_set.rubric)
        # A council's labels, judge by judge; nothing for a single judge.
        judges = len(self.label_set.judges)
        self.votes = np.full((*self.cells.shape, judges if judges > 1 else 0), NONE, np.int8)
        self.marks: dict[str, NDArray[np.int8]] = {}
        self.asks_confidence = bool((arm.settings.options or {}).get("confidence"))
        self.simulated = False
        self.adapted: dict[str, Any] = {}
        self._served: dict[str, int] = {}
        self._plan = plan

    def record(self, row: int, trial: int, result: Result, offset: int) -> None:
        """The last line wins. One of another label set tells only how the call ended."""
        current = result.label_set == self.arm.bench.label_set
        # An imported cell that rests on no reply tells nothing of how its call ended.
        bare = self.arm.model.imported and not result.calls and result.gap is not Gap.ERROR
        if current:
            label, gap = result.label, result.gap
        elif self.cells[row, trial]["current"]:
            return
        elif bare:
            label, gap = None, Gap.MISSING
        else:
            label, gap = None, Gap.ERROR if result.gap is Gap.ERROR else Gap.PENDING
        self.simulated |= result.simulated
        if result.adapted:
            self.adapted |= result.adapted
        if self.votes.size:
            whole = current and len(result.votes) == self.votes.shape[2]
            self.votes[row, trial] = (
                [LABELS[vote.label] for vote in result.votes] if whole else NONE
            )
        given = result.marks if current and result.marks else {}
        if given or self.marks:
            for name in given.keys() | self.marks.keys():
                self.marks.setdefault(name, self.mark(name))[row, trial] = given.get(name, NONE)
        served = result.served_model
        disputed = result.agreement is not None and result.agreement < FLAG_BELOW
        self.cells[row, trial] = (
            NONE if bare else OUTCOMES[result.outcome],
            LABELS[label],
            REASONS[result.reason if current else None],
            GAPS[gap],
            result.details.get("flagged", disputed) if result.details else disputed,
            result.tied,
            len(result.votes) > 1 and any(vote.label is None for vote in result.votes),
            result.retry,
            current,
            result.redo,
            NONE if served is None else self._served.setdefault(served, len(self._served)),
            offset,
        )

    @property
    def planned(self) -> Mask:
        return self.reached if self.arm.model.imported else np.ones(self.cells.shape, bool)

    @property
    def reached(self) -> Mask:
        """The cells of which anything is known, if only that their label is missing."""
        cells = self.cells
        mask: Mask = (cells["outcome"] != NONE) | (cells["gap"] != GAPS[Gap.PENDING])
        return mask

    @property
    def scored(self) -> Mask:
        mask: Mask = self.cells["label"] != NONE
        return mask

    def with_gap(self, gap: Gap) -> Mask:
        mask: Mask = self.planned & (self.cells["gap"] == GAPS[gap])
        return mask

    def with_outcome(self, outcome: Outcome) -> Mask:
        mask: Mask = self.cells["outcome"] == OUTCOMES[outcome]
        return mask

    def with_label(self, labels: Container[Label]) -> Mask:
        return np.isin(self.cells["label"], [LABELS[label] for label in Label if label in labels])

    def where(self, test: Callable[[Item], bool]) -> Mask:
        rows = np.fromiter(map(test, self.items), bool, len(self.items))
        return np.broadcast_to(rows[:, None], self.cells.shape)

    def mark(self, name: str) -> NDArray[np.int8]:
        return self.marks[name] if name in self.marks else np.full(self.cells.shape, NONE, np.int8)

    def tells_partial(self) -> bool:
        return self.label_set.tells_partial()

    def refused(self, definition: str | None = None) -> Mask:
        return self.with_label(self.protocol.definitions[definition or self.definition].labels)

    def counting(self, definition: str | None = None) -> Counting:
        """The protocol's metrics, with every mask that they name."""
        chosen = self.protocol.definitions[definition or self.definition]
        own = self.protocol.count(self, datasets.find(self.arm.bench.name), chosen)
        metrics = own.metrics
        if (self.scored & (self.cells["outcome"] == NONE)).any():
            # Bare labels do not tell a block from a written refusal, and 0 would be a claim.
            metrics = [metric for metric in metrics if metric.name not in _OF_BLOCKS]
        masks = {"all": self.planned, "scored": self.scored, **own.masks}
        return Counting(metrics, masks, own.breakdown)

    def due_for(self, what: What) -> Mask:
        if what is What.UNJUDGED:
            return self.with_gap(Gap.UNJUDGED)
        return self.with_outcome(Outcome(what))

    def awaiting_redo(self, number: int) -> Mask:
        """The cells that a round of `--redo` has not yet dealt with."""
        unseen = self.cells["redo"] < number
        due = self.due_for(self._plan.redos[number - 1].what)
        mask: Mask = (due & unseen) | (self.cells["retry"] & ~unseen)
        return mask

    @property
    def to_do(self) -> Mask:
        mask: Mask = self.planned & (~self.cells["current"] | self.cells["retry"])
        if self.arm.model.imported:
            mask &= ~self.with_outcome(Outcome.ERROR) & (self.cells["outcome"] != NONE)
        for number in self._plan.redos_of(self.arm):
            mask |= self.awaiting_redo(number)
        return mask

    @property
    def rounds(self) -> int:
        return max(self._plan.redos_of(self.arm), default=0)

    def asked_with(self) -> list[Settings]:
        """The settings of the first asking, and of each round of `--redo` after it."""
        target = self._plan.target(self.arm)
        return [target.settings, *(again.settings for again in target.redos)]

    def served_models(self) -> dict[str, int]:
        counts = Counter(self.cells["served"].ravel().tolist())
        return {name: counts[code] for name, code in self._served.items() if counts[code]}


def read_sheets(
    folder: Folder, plan: Plan, items: Items, journal: Container[str] | None = None
) -> list[Sheet]:
    """A sheet for each arm. Lines of cells that the plan no longer has are passed over.

    Given the journal's keys, a cell that rests on a reply which is not there is to be done again.
    """
    sheets = {arm.key: Sheet(plan, arm, items[arm.bench.name]) for arm in plan.arms()}
    rows = {name: {item.key: row for row, item in enumerate(items[name])} for name in items}
    for offset, _, result in scan(folder.path / RESULTS, RESULT_LINES, folder.notify):
        arm_key, _, rest = result.cell.partition(".")
        if (sheet := sheets.get(arm_key)) is None or not 0 <= result.trial < plan.trials:
            continue
        if (row := rows[sheet.arm.bench.name].get(rest.partition(".")[0])) is None:
            continue
        if journal is not None and not all(map(journal.__contains__, result.calls)):
            result.retry = True
        sheet.record(row, result.trial, result, offset)
    return list(sheets.values())
