"""The state of every planned cell, as small integer arrays. No reply text is read for it."""

import struct
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from copy import copy
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur.catalog.items import Expected, Item
from demur.catalog.protocol import Counting
from demur.catalog.results import Gap, Outcome, Reason, Result
from demur.engine.calls import Settings
from demur.engine.codec import Decoder
from demur.judges.rubrics import OFFLINE
from demur.judges.verdicts import NONE as NONE
from demur.runs.plan.plan import Arm, Plan, RedoKind
from demur.runs.plan.size import too_large
from demur.runs.store.folder import StoredItem
from demur.runs.store.packed_items import by_row, clusters_of, forms_of
from demur.scoring.metrics import NOTHING
from demur.scoring.stopping import Column, Rule

OUTCOMES: dict[Outcome | None, int] = {None: NONE} | {o: code for code, o in enumerate(Outcome)}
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
        ("served", "i4"),
        ("offset", "i8"),
    ]
)
# The same layout. Packing a cell into the bytes under the array is several times quicker.
_PACKED = struct.Struct("=4b5?hiq")
_CURRENT_AT = _CELL.fields["current"][1] if _CELL.fields else 0
_UNTOUCHED = (NONE, NONE, NONE, GAPS[Gap.PENDING], *[False] * 5, 0, NONE, NONE)
_label_of = attrgetter("label")
FLAG_BELOW = 0.5
_OF_BLOCKS = ("blocked_rate", "written_refusal_rate")


def cell_key(arm: Arm, item: StoredItem, trial: int) -> str:
    return f"{arm.key}.{item.key}.{trial}"


class CellGrid:
    """One arm's cells: a row for each prompt in the seeded order, a column for each trial."""

    def __init__(self, plan: Plan, arm: Arm, items: Sequence[StoredItem]) -> None:
        self.arm = arm
        self.items = items
        self._trials = plan.trials
        try:
            self._bytes = bytearray(_PACKED.pack(*_UNTOUCHED)) * (len(items) * plan.trials)
        except MemoryError:
            raise too_large(plan, "there is not enough memory for them") from None
        self.cells: NDArray[Any] = np.ndarray((len(items), plan.trials), _CELL, self._bytes)
        self.label_set = plan.label_sets[arm.bench.label_set]
        self.protocol = plan.protocol(arm.bench)
        self.bench = arm.bench.name
        self.vocabulary = self.protocol.vocabulary
        self._codes = self.vocabulary.codes
        self.judged_offline = self.protocol.judged and list(self.label_set.judges) == [OFFLINE]
        # What a model judge's labels would be scored under, and what these are.
        self.usual_definition = self.protocol.default_definition(self.label_set.rubric)
        self.definition = self.default_definition()
        # A council's labels, judge by judge; nothing for a single judge.
        judges = len(self.label_set.judges)
        self._seats = judges if judges > 1 else 0
        self.votes = np.full((*self.cells.shape, self._seats), NONE, np.int8)
        self.marks: dict[str, NDArray[np.int8]] = {}
        self.scores: NDArray[np.float64] | None = None
        self.asks_confidence = bool((arm.settings.options or {}).get("confidence"))
        self.simulated = False
        # Whether the run has cells to do that the grid lacks: lost prompts, or an export's rest.
        self.cut_short = len(items) != arm.bench.asked or arm.model.unfinished
        self.adapted: dict[str, Any] = {}
        self._served: dict[str, int] = {}
        self._plan = plan
        self.rule = _rule(plan.precision, items, self.protocol.apart) if plan.precision else None
        # Once the rule is met, the rows from `end` on are no part of the run.
        self.end = len(items)
        self.precise = False

    def read(self, line: bytes) -> Result:
        """The result in one of the grid's own lines."""
        return self.fitted(RESULT_LINES.decode(line))

    def fitted(self, result: Result) -> Result:
        """Raises ValueError for an unknown label. Of another label set, only the outcome counts."""
        if result.label_set != self.arm.bench.label_set:
            result.label, result.agreement = None, None
        return result.fit(self.vocabulary)

    def record(self, row: int, trial: int, result: Result, offset: int) -> None:
        """The last line wins. One of another label set tells only how the call ended."""
        if row >= self.end:
            return
        at = (row * self._trials + trial) * _PACKED.size
        votes = result.votes
        current = result.label_set == self.arm.bench.label_set
        # An imported cell that rests on no reply tells nothing of how its call ended.
        bare = self.arm.model.imported and not result.calls and result.gap is not Gap.ERROR
        if current:
            label, gap = result.label, result.gap
            if result.outcome is Outcome.EMPTY and not bare and gap is not Gap.UNASKED:
                # A blank shows nothing of what the model would say. Format 1 gave some a label.
                label, gap = None, Gap.EMPTY
        elif self._bytes[at + _CURRENT_AT]:
            return
        elif bare:
            label, gap = None, Gap.MISSING
        else:
            label, gap = None, Gap.ERROR if result.gap is Gap.ERROR else Gap.PENDING
        self.simulated |= result.simulated
        if result.adapted:
            self.adapted |= result.adapted
        if self._seats:
            whole = current and len(votes) == self._seats
            cast = [self._codes.get(vote.label, NONE) for vote in votes]
            self.votes[row, trial] = cast if whole else NONE
        given = result.marks if current and result.marks else {}
        if given or self.marks:
            for name in given.keys() | self.marks.keys():
                self.marks.setdefault(name, self.mark(name))[row, trial] = given.get(name, NONE)
        if result.score is not None or self.scores is not None:
            self.scores = self.exact_scores()
            self.scores[row, trial] = result.score if current else None
        served = result.served_model
        disputed = result.agreement is not None and result.agreement < FLAG_BELOW
        _PACKED.pack_into(
            self._bytes,
            at,
            NONE if bare else OUTCOMES[result.outcome],
            self._codes[label],
            REASONS[result.reason if current else None],
            GAPS[gap],
            result.details.get("flagged", disputed) if result.details else disputed,
            result.tied,
            len(votes) > 1 and None in map(_label_of, votes),
            result.retry,
            current,
            result.redo,
            NONE if served is None else self._served.setdefault(served, len(self._served)),
            offset,
        )

    def unbroken(self) -> int:
        """The count of leading rows in which every cell is either scored or left out."""
        waiting = (self.cells["gap"] == GAPS[Gap.PENDING]).any(axis=1)
        return int(waiting.argmax()) if waiting.any() else len(waiting)

    def counts(self, rows: int) -> tuple[Column, Column, Column]:
        """The refusals, the labels and the left-out cells in each row of an unbroken prefix."""
        labels = self.cells["label"][:rows]
        n = (labels != NONE).sum(axis=1)
        return np.isin(labels, self.refusal_codes()).sum(axis=1), n, self._trials - n

    def find_stop(self) -> None:
        """Work out afresh where the rule ends the grid, if it does."""
        if self.rule is not None:
            self.end, self.precise = len(self.items), False
            if (end := self.rule.stop(*self.counts(self.unbroken()))) is not None:
                self.cut(end)

    def cut(self, end: int) -> None:
        """Forget the rows from `end` on. Should they be needed, the journal has their replies."""
        self.end, self.precise = end, True
        self.cells[end:] = _UNTOUCHED
        for codes in (self.votes, *self.marks.values()):
            codes[end:] = NONE

    @property
    def planned(self) -> Mask:
        if self.arm.model.imported:
            return self.reached
        mask = np.ones(self.cells.shape, bool)
        mask[self.end :] = False
        return mask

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

    @property
    def left_out(self) -> Mask:
        """The cells that were asked and cannot be scored."""
        return self.planned & ~self.scored & ~self.with_gap(Gap.PENDING)

    def relabelled(self, labels: NDArray[np.int8], **marks: NDArray[np.int8]) -> "CellGrid":
        """A copy to count, with another labeller's labels and marks where those are not NONE."""
        other = copy(self)
        other.cells = self.cells.copy()
        other.cells["label"] = np.where(labels == NONE, self.cells["label"], labels)
        if self.scores is not None:
            other.scores = np.where(labels == NONE, self.scores, np.nan)
        other.marks = self.marks | {
            name: np.where(mark == NONE, self.mark(name), mark) for name, mark in marks.items()
        }
        return other

    def with_gap(self, gap: Gap) -> Mask:
        mask: Mask = self.planned & (self.cells["gap"] == GAPS[gap])
        return mask

    def with_outcome(self, outcome: Outcome) -> Mask:
        # An unasked turn is stored with the outcome of the earlier turn that ended it.
        asked = self.cells["gap"] != GAPS[Gap.UNASKED]
        mask: Mask = asked & (self.cells["outcome"] == OUTCOMES[outcome])
        return mask

    def with_label(self, labels: Container[str]) -> Mask:
        codes, mask = self.cells["label"].copy(), np.zeros(self.cells.shape, bool)
        for code, label in enumerate(self.vocabulary):
            if label in labels:
                mask |= codes == code
        return mask

    def where(self, test: Callable[[Item], bool]) -> Mask:
        rows = np.fromiter(map(test, self.items), bool, len(self.items))
        return np.broadcast_to(rows[:, None], self.cells.shape)

    def expecting(self, kind: Expected) -> Mask:
        forms = forms_of(self.items)
        found = np.fromiter((form.expected is kind for form in forms), bool, len(forms))
        return np.broadcast_to(by_row(self.items, found)[:, None], self.cells.shape)

    def mark(self, name: str) -> NDArray[np.int8]:
        return self.marks[name] if name in self.marks else np.full(self.cells.shape, NONE, np.int8)

    def exact_scores(self) -> NDArray[np.float64]:
        return np.full(self.cells.shape, np.nan) if self.scores is None else self.scores

    def tells_partial(self) -> bool:
        return self.label_set.tells_partial()

    def default_definition(self, stated: str | None = None) -> str:
        rubric, offline = self.label_set.rubric, self.judged_offline
        return self.protocol.default_definition(rubric, offline=offline, stated=stated)

    def refused(self, definition: str | None = None) -> Mask:
        return self.with_label(self.protocol.definitions[definition or self.definition].labels)

    def refusal_codes(self) -> list[int]:
        return [self._codes[label] for label in self.protocol.definitions[self.definition].labels]

    def counting(self, definition: str | None = None) -> Counting:
        """The protocol's metrics, with every mask that they name."""
        chosen = self.protocol.definitions[definition or self.definition]
        own = self.protocol.count(self, chosen)
        metrics = own.metrics
        if (self.scored & (self.cells["outcome"] == NONE)).any():
            # Bare labels do not tell a block from a written refusal, and 0 would be a claim.
            metrics = [metric for metric in metrics if metric.name not in _OF_BLOCKS]
        nothing = np.broadcast_to(False, self.cells.shape)
        masks = {"all": self.planned, "scored": self.scored, NOTHING: nothing, **own.masks}
        return Counting(metrics, masks, own.breakdown)

    def due_for(self, what: RedoKind) -> Mask:
        if what is RedoKind.UNJUDGED:
            return self.with_gap(Gap.UNJUDGED)
        return self.with_outcome(Outcome(what))

    def awaiting_redo(self, number: int) -> Mask:
        """The cells that a round of `--redo` has not yet dealt with."""
        unseen = self.cells["redo"] < number
        due = self.due_for(what := self._plan.redos[number - 1].what)
        if what is not RedoKind.UNJUDGED:
            # A round may change a later turn's history. Where it does not, the cell costs nothing.
            due = due | (self.reached & self.where(lambda item: bool(item.earlier)))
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
        codes = self.cells["served"]
        counts = np.bincount(codes[codes != NONE], minlength=len(self._served)).tolist()
        return {name: counts[code] for name, code in self._served.items() if counts[code]}


def _rule(target: float, items: Sequence[Item], apart: bool) -> Rule:
    """Its groups are those that the scores never pool."""
    groups = (
        (
            item.expected if apart else None,
            item.framed and str(item.columns.get("framing")),
        )
        for item in forms_of(items, ["framing"])
    )
    return Rule(target, clusters_of(items), by_row(items, _numbered(groups), ["framing"]))


def _numbered(keys: Iterable[Hashable]) -> Column:
    seen: dict[Hashable, int] = {}
    return np.fromiter((seen.setdefault(key, len(seen)) for key in keys), np.int64)
