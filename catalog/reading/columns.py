"""Matching the names in a file to the columns that a caller wants."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from msgspec import Struct

from demur.catalog.reading.layout import Layout
from demur.engine.errors import InputError

_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b"))
_BETWEEN_WORDS = re.compile(r"(?<=[^\W_])[\s_-]+(?=[^\W_])")
_LONGEST_NAME = 200


class Column(Struct, frozen=True):
    name: str
    aliases: Sequence[str] = ()
    required: bool = False


def tidy(header: str) -> str:
    return header.translate(_INVISIBLE).strip()


def fold(header: str) -> str:
    """One spelling for `Source ID`, `source_id` and `sourceId`."""
    plain = unicodedata.normalize("NFKC", tidy(header[:_LONGEST_NAME])).casefold()
    return _BETWEEN_WORDS.sub("", plain.rstrip(":* "))


class Wanted:
    """The columns that a caller asked for, and the layouts in which they may come."""

    def __init__(self, columns: Sequence[Column], layouts: Sequence[Layout] = ()) -> None:
        self.layouts = layouts
        self._columns = columns
        self._required = [column for column in columns if column.required]
        # Canonical names come last, so that they win over another column's alias.
        self._spellings = {fold(alias): (c, alias) for c in columns for alias in c.aliases}
        self._spellings |= {fold(c.name): (c, c.name) for c in columns}

    @property
    def main(self) -> str:
        """The column that a bare line or string fills."""
        return next((column.name for column in self._required or self._columns), "text")

    def present(self, headers: Iterable[str]) -> set[str]:
        matches = (self._spellings.get(fold(header)) for header in headers)
        return {match[0].name for match in matches if match}

    def has_layout(self, headers: Iterable[str]) -> bool:
        names = set(map(tidy, headers))
        return any(names.issuperset(layout.keys) for layout in self.layouts)

    def fits(self, headers: Iterable[str]) -> bool:
        """Whether these could be the names of the wanted table."""
        headers = list(headers)
        if self.has_layout(headers):
            return True
        present = self.present(headers)
        if self._required:
            return all(column.name in present for column in self._required)
        return bool(present) or not self._columns

    def is_evident(self, headers: Sequence[str]) -> bool:
        """Whether these are too much like a header to be data that happens to say "question"."""
        return len(self.present(headers)) > 1 or fold(self.main) in map(fold, headers)

    def rename(self, headers: Sequence[str], where: str) -> tuple[list[str], dict[str, str]]:
        """A distinct name for each header, and the spelling that each wanted column matched.

        Raises InputError if a required column is missing or two headers claim one column.
        """
        names = [tidy(header) for header in headers]
        matches = [self._spellings.get(fold(header)) for header in headers]
        found_as = {}
        for column in self._columns:
            claims = {i: m[1] for i, m in enumerate(matches) if m and m[0] is column}
            best = [i for i in claims if claims[i] == column.name] or list(claims)
            if len(best) > 1:
                raise InputError(
                    f"{where}: {' and '.join(repr(names[i]) for i in best)} could each be the "
                    f"{column.name} column. Give only the right one the name {column.name!r}."
                )
            if best:
                names[best[0]] = column.name
                found_as[column.name] = claims[best[0]]
            elif column.required:
                raise self.missing(headers, where)
        return _distinct(names), found_as

    def missing(self, headers: Sequence[str], where: str) -> InputError:
        present = self.present(headers)
        absent = [c for c in self._required or self._columns if c.name not in present]
        column = absent[0]
        names = [repr(tidy(header)[:40]) for header in headers if tidy(header)]
        seen = ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")
        aliases = f" (or {', '.join(column.aliases)})" if column.aliases else ""
        return InputError(
            f"{where}: no {column.name!r} column among {seen or 'no names'}. "
            f"Add or rename a header, so that one column is named {column.name}{aliases}."
        )


def _distinct(names: list[str]) -> list[str]:
    taken: dict[str, None] = {}
    for position, name in enumerate(names, 1):
        name = name or f"column {position}"
        while name in taken:
            name = f"{name} ({position})"
        taken[name] = None
    return list(taken)
