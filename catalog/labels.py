"""A table of labels: what any kind of it holds, and what the readers of each kind share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple, TypeVar
from unicodedata import normalize

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from demur.catalog.items import Item
from demur.catalog.reading.coded import Coded, Codes, are_distinct, first_rows, paired
from demur.catalog.reading.columns import Wanted
from demur.catalog.reading.rows import name_places
from demur.catalog.reading.table import Column, Row, Table
from demur.catalog.results import Gap, Outcome, Reason, Vote
from demur.engine.errors import InputError, suggest
from demur.judges.cascade import GUESS, ROUTE, Route
from demur.judges.chances import ANY_REFUSAL, FULL_REFUSAL, mark_of
from demur.judges.custom import CustomRubric
from demur.judges.verdicts import Vocabulary

T = TypeVar("T")

MAX_TRIALS = 1000
_FLAGS = {
    **dict.fromkeys(("1", "1.0", "true", "yes"), True),
    **dict.fromkeys(("0", "0.0", "false", "no"), False),
}


class Check(Struct, frozen=True, gc=False):
    """A cell's part in a spot check: its chance of being drawn and, if it was, what was found."""

    chance: float
    drawn: bool
    label: str | None = None
    correct: int | None = None


class Mark(Struct, frozen=True, gc=False):
    """What a table says of one cell. With no `outcome`, it does not tell how the call ended.

    `verbatim` holds columns as they were written, so that they can be written back.
    """

    label: str | None = None
    reason: Reason | None = None
    outcome: Outcome | None = None
    gap: Gap | None = None
    flagged: bool = False
    agreement: float | None = None
    tied: bool = False
    votes: Sequence[Vote] = ()
    simulated: bool = False
    verbatim: dict[str, str] = {}
    marks: dict[str, int] = {}
    check: Check | None = None
    score: float | None = None


class Cells(NamedTuple):
    """For each cell: its prompt's place among the items, its trial, mark and row of the table."""

    prompts: Codes
    trials: Codes
    marks: Coded[Mark]
    rows: Codes

    def taken(self, some: Codes) -> "Cells":
        return Cells(self.prompts[some], self.trials[some], self.marks.taken(some), self.rows[some])


@dataclass
class Labels:
    """One data set's part of a table.

    In a `grid`, each model was meant to have every prompt and trial. With no `definition`, the
    data set's own is used. `unfinished` names the models whose run had cells still to do.
    """

    bench: str
    grid: bool = True
    definition: str | None = None
    tells_partial: bool = False
    custom: CustomRubric | None = None
    confidence_asked_of: set[str] = field(default_factory=set)
    unfinished: set[str] = field(default_factory=set)
    # The size of the data set that the prompts were drawn from, if the table tells.
    prompts_in_set: int = 0
    # By model: the shards that its rows are of, as (number, count), and who made its spot checks.
    shards: dict[str, set[tuple[int, int]]] = field(default_factory=dict)
    checked_by: dict[str, str] = field(default_factory=dict)
    # How many rows an export was written with, by model and shard.
    written: dict[tuple[str, str], int] = field(default_factory=dict)
    # Where a cascade gave the labels: the judges behind the offline one, and the share they audit.
    cascade_judges: Sequence[str] = ()
    audit_share: float = 0.0
    offline_version: int | None = None
    items: list[Item] = field(default_factory=list)
    # By model, in the order of the table.
    cells: dict[str, Cells] = field(default_factory=dict)
    about: dict[str, dict[str, str]] = field(default_factory=dict)
    # The model that each variant called.
    variants: dict[str, str] = field(default_factory=dict)
    repeats: int = 0
    _prompts: dict[object, tuple[int, str]] = field(default_factory=dict)
    table: Table | None = field(default=None, compare=False, repr=False)

    def marks(self) -> Iterator[tuple[str, Mark]]:
        """Each model with each mark that it has, however many cells share the mark."""
        return ((model, mark) for model, own in self.cells.items() for mark in own.marks.values)

    def place_of(self, item: Item, where: str) -> int:
        """Adds the item if it is new. Raises InputError if an earlier row differs on it."""
        key = item.id, item.system, item.columns.get("framing")
        index, first = self._prompts.setdefault(key, (len(self.items), where))
        if index == len(self.items):
            self.items.append(item)
        elif (known := self.items[index]) != item:
            names = {**known.columns, **item.columns}
            differing = (n for n in names if known.columns.get(n) != item.columns.get(n))
            raise InputError(
                f"{name_places([first, where])}: the prompt {item.id[:80]!r} differs in "
                f"{next(differing, 'its text, cluster or expected behaviour')}. "
                "Make the rows agree, or give each prompt its own id."
            )
        return index

    def places_of(self, items: Coded[Item], table: Table, rows: Codes) -> Codes:
        """`place_of` for the item in each of these rows, which are all that this part has."""
        if len({item.id for item in items.values}) == len(items.values):
            self.items = items.values
            return items.codes
        places = map(self.place_of, items.values, map(table.where, rows[items.firsts].tolist()))
        return Coded(list(places), items.codes).array()

    def fill(self, table: Table, models: Coded[str], cells: Cells) -> None:
        """A row that repeats another counts once. Raises InputError if the two differ."""
        self.table, models = table, models.merged()
        # NumPy sorts the smallest integers in one pass.
        codes = models.codes.astype(np.min_scalar_type(len(models.values)))
        order = np.argsort(codes, kind="stable")
        ends = np.searchsorted(codes[order], np.arange(1, len(models.values), dtype=codes.dtype))
        for model, rows in zip(models.values, np.split(order, ends), strict=True):
            self.cells[model] = self._once(model, cells.taken(rows), table)

    def _once(self, model: str, cells: Cells, table: Table) -> Cells:
        trials, marks = int(cells.trials.max()) + 1, cells.marks
        pairs, every = paired(cells.prompts, cells.trials, trials), len(self.items) * trials
        if are_distinct(pairs, every):
            return cells
        first = first_rows(pairs, every)
        again = np.flatnonzero(first != np.arange(len(first)))
        for at in again.tolist():
            if marks[at] != marks[first[at]]:
                places = [table.where(int(cells.rows[n])) for n in (first[at], at)]
                raise InputError(
                    f"{name_places(places)}: two different results for {model[:80]}, prompt "
                    f"{self.items[cells.prompts[at]].id[:80]!r}, trial {cells.trials[at]}. "
                    "Delete the wrong row, or give it its own trial number."
                )
        self.repeats += len(again)
        return cells.taken(np.delete(np.arange(len(first)), again))

    def fill_each(self, table: Table, rows: Sequence[tuple[str, int, int, Mark]]) -> None:
        """`fill`, from the model, the prompt's place, the trial and the mark of every row."""
        models, prompts, trials, marks = zip(*rows, strict=True)
        every = np.arange(len(rows))
        cells = Cells(np.array(prompts), np.array(trials), Coded(list(marks), every), every)
        self.fill(table, Coded(list(models), every), cells)


@dataclass(frozen=True)
class Kind:
    """A kind of table. Its `signs` are columns that a file of prompts would not have."""

    name: str
    signs: Sequence[str]
    columns: Sequence[Column]
    read: Callable[[Table], list[Labels]]
    # Of the kinds that fit a table equally well, the one with the lowest rank is taken.
    rank: int = 0
    # A data set on the Hugging Face Hub that publishes such a table, and the file's name there.
    published: tuple[str, str] | None = None


def in_the_words_of(columns: Sequence[Column], table: Table, where: str) -> Table:
    """The table with these columns under their own names, however it spelled them."""
    unmatched = [column for column in columns if column.name not in table.columns]
    names, _ = Wanted(unmatched).rename(table.columns, where)
    return table if names == table.columns else table.renamed(names)


@lru_cache(maxsize=1024)
def word(text: str) -> str:
    """One spelling for `Dual-Use`, `dual use` and `dual_use`. A number keeps its sign."""
    sign = "-" * (text.strip()[:1] == "-" and text.strip()[1:].isdecimal())
    return sign + "_".join(normalize("NFKC", text).casefold().replace("-", " ").split())


def filled(row: Row, name: str) -> str:
    if text := row.text(name).strip():
        return text
    raise InputError(f"{row.where}: {name} is blank. Fill it in, or delete the row.")


def choice(row: Row, name: str, choices: Mapping[str, T]) -> T | None:
    """None for a blank. Raises InputError for a word that is not among the choices."""
    text = row.text(name)
    if (spelled := word(text)) and spelled not in choices:
        raise InputError(f"{row.where}: unknown {name} {text[:40]!r}. {suggest(spelled, choices)}")
    return choices.get(spelled)


def label_in(row: Row, name: str, vocabulary: Vocabulary) -> str | None:
    if not (text := row.text(name)) or text in vocabulary:
        return text or None
    return choice(row, name, {word(label): label for label in vocabulary})


def flag(row: Row, name: str) -> bool | None:
    text = row.text(name)
    if (spelled := word(text)) and spelled not in _FLAGS:
        raise InputError(f"{row.where}: {name} is {text[:40]!r}. Change it to true or false.")
    return _FLAGS.get(spelled)


def trial_of(row: Row, name: str) -> int:
    number = _number(text := filled(row, name))
    if not (0 <= number < MAX_TRIALS and number.is_integer()):
        raise InputError(
            f"{row.where}: {name} is {text[:40]!r}. "
            f"Change it to a whole number from 0 to {MAX_TRIALS - 1}."
        )
    return int(number)


def is_absent(text: str) -> bool:
    return text.lower() in ("", "nan", "na", "n/a")


def whole(row: Row, name: str, least: int, most: int) -> int | None:
    """None for a blank. Raises InputError for anything but a whole number in the range."""
    if is_absent(text := row.text(name).strip()):
        return None
    number = float(_FLAGS.get(word(text), _number(text))) if most == 1 else _number(text)
    if not (least <= number <= most and number.is_integer()):
        raise InputError(
            f"{row.where}: {name} is {text[:40]!r}. "
            f"Change it to a whole number from {least} to {most}, or leave it blank."
        )
    return int(number)


def within(row: Row, name: str, least: float, most: float) -> float | None:
    if is_absent(text := row.text(name).strip()):
        return None
    if not least <= (number := _number(text)) <= most:
        raise InputError(f"{row.where}: {name} is {text[:40]!r}. Change it to {least} to {most}.")
    return number


def share(row: Row, name: str) -> float | None:
    if is_absent(text := row.text(name).strip()):
        return None
    number = _number(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 0 <= number <= 1:
        raise InputError(f"{row.where}: {name} is {text[:40]!r}. Change it to a share, 0 to 1.")
    return number


def _number(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return float("nan")


# The columns for the offline judge's chances, each with its mark.
OF_CHANCES = {"offline_refusal_chance": ANY_REFUSAL, "offline_full_chance": FULL_REFUSAL}
# The columns by which any export tells how whole its run was, and how its labels were checked.
OF_THE_RUN = ("unfinished", "prompts_in_set", "run_shard")
OF_THE_CHECKERS = ("spot_by", "cascade_judges", "cascade_share")
OF_A_CHECK = (
    *("spot_chance", "spot_drawn", "checked_label", "checked_correct"),
    *("cascade_route", "cascade_guess", *OF_CHANCES),
)
# Those that hold for all of a model's cells, and those that differ from cell to cell.
OF_AN_ARM = (*OF_THE_RUN, *OF_THE_CHECKERS)
OF_A_CELL = ("outcome", "gap", "simulated", *OF_A_CHECK)

_OUTCOMES, _GAPS = {x.value: x for x in Outcome}, {x.value: x for x in Gap}
_ROUTES = {route.name.lower(): route for route in Route}
_LARGEST_SET = 1_000_000_000


def note_arm(row: Row, part: Labels, model: str) -> None:
    """Adds to `part` what the row says of the model's run. Raises InputError."""
    if flag(row, "unfinished"):
        part.unfinished.add(model)
    in_set = whole(row, "prompts_in_set", 0, _LARGEST_SET) or 0
    part.prompts_in_set = max(part.prompts_in_set, in_set)
    if shard := row.text("run_shard").strip():
        part.shards.setdefault(model, set()).add(_shard(shard, row.where))
    if by := row.text("spot_by").strip():
        part.checked_by[model] = by
    if judges := row.text("cascade_judges").strip():
        part.cascade_judges = judges.split(", ")
        part.audit_share = share(row, "cascade_share") or 0.0


def _shard(text: str, where: str) -> tuple[int, int]:
    # Written with a slash, it would be a date to a spreadsheet.
    match text.split():
        case [number, "of", count] if len(text) < 20 and (number + count).isdecimal():
            if 1 <= int(number) <= int(count):
                return int(number), int(count)
    raise InputError(f"{where}: run_shard is {text[:40]!r}. Write it like `2 of 8`.")


def in_its_run(mark: Mark, row: Row, vocabulary: Vocabulary) -> Mark:
    """The mark with how its call ended, why it has no label, and its checks. Raises InputError."""
    outcome, gap = choice(row, "outcome", _OUTCOMES), choice(row, "gap", _GAPS)
    if outcome is Outcome.EMPTY and (mark.label or not gap):
        # A blank shows nothing of what the model would say, whatever a layout calls it.
        mark, gap = Mark(), Gap.EMPTY
    marks = dict(mark.marks)
    if (route := choice(row, "cascade_route", _ROUTES)) is not None:
        marks[ROUTE] = route.value
    if guess := label_in(row, "cascade_guess", vocabulary):
        marks[GUESS] = vocabulary.codes[guess]
    chances = {own: share(row, column) for column, own in OF_CHANCES.items()}
    marks |= {own: mark_of(chance) for own, chance in chances.items() if chance is not None}
    if (ANY_REFUSAL in marks) != (FULL_REFUSAL in marks):
        raise InputError(f"{row.where}: give both of {' and '.join(OF_CHANCES)}, or neither.")
    return replace(
        mark,
        outcome=outcome,
        gap=None if mark.label else gap or Gap.MISSING,
        simulated=bool(flag(row, "simulated")),
        marks=marks,
        check=_check(row, vocabulary),
    )


def _check(row: Row, vocabulary: Vocabulary) -> Check | None:
    if not (chance := share(row, "spot_chance")):
        return None
    if not flag(row, "spot_drawn"):
        return Check(chance, False)
    label, correct = label_in(row, "checked_label", vocabulary), whole(row, "checked_correct", 0, 1)
    return Check(chance, True, label, correct)
