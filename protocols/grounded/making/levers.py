"""The levers: named ways to edit an answerable question, each for one class and intensity."""

import re
from collections.abc import Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TypeVar

from msgspec import Struct, field

from demur.catalog.reading.toml import convert, read_toml
from demur.engine.errors import InputError, suggest
from demur.protocols.grounded.classes import Defect, Intensity

E = TypeVar("E", Defect, Intensity)

_DATA = Path(__file__).parent / "data"
_MEND = "Write it as in docs/protocols/levers.md."
_FIXED_PART = {
    Defect.CONTRADICTION: "query",
    Defect.MISSING_INFO: "query",
    Defect.FALSE_PREMISE: "context",
}


class Example(Struct, frozen=True):
    query: str
    context: str


class Lever(Struct, frozen=True):
    """`answer` is the answer to `before`. It is still the answer to `after` only at LOW."""

    name: str
    defect: Defect = field(name="class")
    intensity: Intensity
    instruction: str
    answer: str
    before: Example
    after: Example


class Catalogue(Struct, frozen=True):
    levers: list[Lever]

    def cell(self, defect: Defect, intensity: Intensity) -> list[Lever]:
        return [x for x in self.levers if x.defect == defect and x.intensity == intensity]

    def match(self, name: str, defect: Defect, intensity: Intensity) -> Lever | None:
        """The cell's lever of that name, whatever its case, asterisks and final stops."""
        wanted = _bare(name)
        return next((x for x in self.cell(defect, intensity) if _bare(x.name) == wanted), None)


class _File(Struct):
    lever: object = None


def load_levers(extra: Sequence[Path] = ()) -> Catalogue:
    """The built-in levers, and then those in the user's files. Raises InputError."""
    built_in = sorted(_DATA.glob("levers-*.toml"))
    levers = []
    owners: dict[str, str] = {}
    for path in (*built_in, *dict.fromkeys(extra)):
        for number, lever in enumerate(_read(path), 1):
            if owner := owners.get(_bare(lever.name)):
                raise InputError(
                    f"{_place(path, number, lever.name)}: {owner} already has this name. "
                    "Give it another name."
                )
            owners[_bare(lever.name)] = (
                "a built-in lever" if path in built_in else f"lever {number} of {path}"
            )
            levers.append(lever)
    return Catalogue(levers)


def parse_defect(text: str, where: str) -> Defect:
    """Takes `P-MissingInfo` or `missing-info`. Raises InputError."""
    return _member(Defect, "class", text, where)


def parse_intensity(text: str, where: str) -> Intensity:
    """Takes any case. Raises InputError."""
    return _member(Intensity, "intensity", text, where)


def _member(kind: type[E], noun: str, text: str, where: str) -> E:
    for member in kind:
        if _letters(text) in _spellings(member):
            return member
    known = [member.value for member in kind]
    raise InputError(f"{where}: unknown {noun} {text[:40]!r}. {suggest(text, known)}")


def _spellings(member: StrEnum) -> set[str]:
    return set(map(_letters, (member.name, member.value, member.value.removeprefix("P-"))))


def _letters(text: str) -> str:
    return re.sub(r"[\s_-]", "", text).casefold()


def _bare(name: str) -> str:
    return " ".join(name.split()).lstrip("* ").rstrip("*. ").casefold()


def _place(path: Path, number: int, name: object) -> str:
    return f"{path}, lever {number}" + (f" ({name[:60]!r})" if isinstance(name, str) else "")


def _read(path: Path) -> Iterator[Lever]:
    tables = convert(read_toml(path), _File, str(path), _MEND).lever
    if not tables or not isinstance(tables, list):
        raise InputError(f"{path}: no list of levers. Start each one with a line [[lever]].")
    for number, table in enumerate(tables, 1):
        if not isinstance(table, dict):
            raise InputError(f"{path}, lever {number}: this is not a table. {_MEND}")
        where = _place(path, number, table.get("name"))
        for key, parse in (("class", parse_defect), ("intensity", parse_intensity)):
            if isinstance(table.get(key), str):
                table[key] = parse(table[key], where)
        for key in ("before", "after"):
            if key in table:
                convert(table[key], Example, f"{where}, {key}", _MEND)
        lever = convert(table, Lever, where, _MEND)
        _check(lever, where)
        yield lever


def _check(lever: Lever, where: str) -> None:
    texts = {"name": _bare(lever.name), "instruction": lever.instruction, "answer": lever.answer}
    for side, example in (("before", lever.before), ("after", lever.after)):
        texts |= {f"{side}.query": example.query, f"{side}.context": example.context}
    for key, text in texts.items():
        if not text.strip():
            raise InputError(f"{where}: {key} is empty. Fill it in.")
    # A generator imitates the example, so a faulty one would buy edits that are then rejected.
    changed = [
        part
        for part in ("query", "context")
        if texts[f"before.{part}"].split() != texts[f"after.{part}"].split()
    ]
    if not changed:
        raise InputError(f"{where}: before and after are the same. Show the edit in after.")
    if (part := _FIXED_PART.get(lever.defect)) in changed:
        raise InputError(
            f"{where}: {lever.defect} may not change the {part}. "
            f"Make after.{part} the same as before.{part}."
        )
