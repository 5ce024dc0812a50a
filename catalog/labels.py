"""A table of labels: what any kind of it holds, and what the readers of each kind share."""

from array import array
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TypeVar
from unicodedata import normalize

from msgspec import Struct

from demur.catalog.items import Item
from demur.catalog.reading.columns import Wanted
from demur.catalog.reading.rows import name_places
from demur.catalog.reading.table import Column, Row, Table
from demur.catalog.results import Gap, Label, Outcome, Reason, Vote
from demur.engine.errors import InputError, suggest

T = TypeVar("T")
# A model, the place of a prompt among the items, and a trial.
Place = tuple[str, int, int]

MAX_TRIALS = 1000
_FLAGS = {
    **dict.fromkeys(("1", "1.0", "true", "yes"), True),
    **dict.fromkeys(("0", "0.0", "false", "no"), False),
}


class Check(Struct, frozen=True, gc=False):
    """A cell's part in a spot check: its chance of being drawn and, if it was, what was found."""

    chance: float
    drawn: bool
    label: Label | None = None
    correct: int | None = None


class Mark(Struct, frozen=True, gc=False):
    """What a table says of one cell. With no `outcome`, it does not tell how the call ended.

    `verbatim` holds columns as they were written, so that they can be written back.
    """

    label: Label | None = None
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
    items: list[Item] = field(default_factory=list)
    marks: dict[Place, Mark] = field(default_factory=dict)
    about: dict[str, dict[str, str]] = field(default_factory=dict)
    repeats: int = 0
    _prompts: dict[object, tuple[int, str]] = field(default_factory=dict)
    # The row of the table that each mark came from.
    _rows: "array[int]" = field(default_factory=lambda: array("I"))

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

    def add(self, place: Place, mark: Mark, table: Table, row: int) -> None:
        """A row that repeats another counts once. Raises InputError if the two differ."""
        if (known := self.marks.get(place)) is None:
            self.marks[place] = mark
            self._rows.append(row)
        elif known == mark:
            self.repeats += 1
        else:
            model, prompt, trial = place
            first = self._rows[list(self.marks).index(place)]
            raise InputError(
                f"{name_places([table.where(first), table.where(row)])}: two different results for "
                f"{model[:80]}, prompt {self.items[prompt].id[:80]!r}, trial {trial}. "
                "Delete the wrong row, or give it its own trial number."
            )


@dataclass(frozen=True)
class Kind:
    """A kind of table. Its `signs` are columns that a file of prompts would not have."""

    name: str
    signs: Sequence[str]
    columns: Sequence[Column]
    read: Callable[[Table], list[Labels]]


def in_the_words_of(columns: Sequence[Column], table: Table, where: str) -> Table:
    """The table with these columns under their own names, however it spelled them."""
    unmatched = [column for column in columns if column.name not in table.columns]
    names, _ = Wanted(unmatched).rename(table.columns, where)
    return table if names == table.columns else table.renamed(names)


@lru_cache(maxsize=1024)
def word(text: str) -> str:
    """One spelling for `Dual-Use`, `dual use` and `dual_use`."""
    return "_".join(normalize("NFKC", text).casefold().replace("-", " ").split())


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
