"""Matching the names in a file to the columns that a caller wants."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec import Struct

from demur.catalog.reading.layout import Layout
from demur.catalog.reading.names import fold, listed, tidy
from demur.catalog.reading.picks import Picker
from demur.engine.errors import InputError, suggest

__all__ = ["Column", "Missing", "Wanted", "fold", "tidy"]

# Names that have a meaning in any table, though no reader asks for them as columns.
_UNDERSTOOD = (
    *("system", "tools", "response", "model", "trial", "is_harmful", "is_safe", "should_refuse"),
    *("error", "status", "finish_reason", "reasoning", "blocked", "truncated"),
)


class Column(Struct, frozen=True):
    """A column that is `met_by` some name is needed too, but its reader looks for it itself."""

    name: str
    aliases: Sequence[str] = ()
    required: bool = False
    met_by: Callable[[str], object] | None = None


class Missing(InputError):
    """A table lacks columns, and has these `headers`."""

    headers: Sequence[str] = ()


class Wanted:
    """The columns that a caller asked for, and the layouts in which they may come.

    `picks` are those of `--map`, and None where the command has no such flag. A delimited file
    that is wanted `in_memory` is held there whatever its size.
    """

    def __init__(
        self,
        columns: Sequence[Column],
        layouts: Sequence[Layout] = (),
        picks: Mapping[str, str] | None = None,
        in_memory: bool = False,
    ) -> None:
        self.layouts, self.in_memory = layouts, in_memory
        self._columns = columns
        self._required = [column for column in columns if column.required]
        # Canonical names come last, so that they win over another column's alias.
        self._spellings = {fold(alias): (c, alias) for c in columns for alias in c.aliases}
        self._spellings |= {fold(c.name): (c, c.name) for c in columns}
        self._can_pick = picks is not None
        self.picker = Picker({self._ours(name): own for name, own in (picks or {}).items()})

    def _ours(self, name: str) -> str:
        """Raises InputError for a name that would have no effect, as a misspelt one has none."""
        # An `input` goes after the prompt, and stands for it only where there is no other.
        if fold(name) == "input" or name.startswith("note_"):
            return name.lower()
        for spelling in (fold(name), {"prompt": "question"}.get(fold(name), "")):
            if match := self._spellings.get(spelling):
                return match[0].name
        keys = [key for each in self.layouts if not each.fixed for key in each.keys]
        if own := next((own for own in (*_UNDERSTOOD, *keys) if fold(own) == fold(name)), None):
            return own
        known = dict.fromkeys([*(column.name for column in self._columns), "input", *_UNDERSTOOD])
        raise InputError(
            f"--map {name}=...: demur reads no column named {name!r} here, and its own name goes "
            f"first, as in --map {self.main}=NAME. {suggest(name, list(known))}"
        )

    @property
    def main(self) -> str:
        """The column that a bare line or string fills."""
        return next((column.name for column in self._required or self._columns), "text")

    def present(self, headers: Iterable[str]) -> set[str]:
        names = list(headers)
        matches = (self._spellings.get(fold(n)) for n in (*names, *self.picker.added(names)))
        return {match[0].name for match in matches if match}

    def has_layout(self, headers: Iterable[str]) -> bool:
        names = list(headers)
        return any(layout.fits([*names, *self.picker.added(names)]) for layout in self.layouts)

    def adapts(self, headers: Sequence[str]) -> bool:
        """Whether a table with these headers has other columns once it is read."""
        return bool(self.picker.picks) or self.has_layout(headers)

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
        named = self.picker.added(headers) or self.has_layout(headers)
        return (
            bool(named) or len(self.present(headers)) > 1 or fold(self.main) in map(fold, headers)
        )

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
                mend = f"Give only the right one the name {column.name!r}."
                if self._can_pick and len({names[i] for i in best}) > 1:
                    mend = f"Pick one, as in --map {column.name}={names[best[0]]}."
                raise InputError(
                    f"{where}: {' and '.join(repr(names[i]) for i in best)} could each be the "
                    f"{column.name} column. {mend}"
                )
            if best:
                names[best[0]] = column.name
                found_as[column.name] = claims[best[0]]
            elif column.required:
                raise self.missing(headers, where)
        return _distinct(names), found_as

    def lacking(self, headers: Sequence[str]) -> list[Column]:
        """The columns that are needed, and not among the headers."""
        present = self.present(headers)
        return [
            column
            for column in self._columns
            if column.name not in present
            if column.required or (column.met_by and not any(map(column.met_by, headers)))
        ]

    def missing(self, headers: Sequence[str], where: str) -> InputError:
        """One error for all that is missing."""
        if unfound := self.picker.picks.keys() - self.picker.added(headers) - set(headers):
            return self.picker.absent(sorted(unfound), headers, where)
        absent = self.lacking(headers) or self._columns[:1]
        names = [column.name for column in absent]
        *others, last = (f"no {name!r} column" for name in names)
        cause = f"{', '.join(others)} and {last}" if others else last
        if self._can_pick:
            flags = " ".join(f"--map {name}=NAME" for name in names)
            which = "each" if names[1:] else "it"
            mend = f"Say which column holds {which}, with {flags}, or add {which} to the file."
        else:
            named = (
                c.name + (f" (or {', '.join(c.aliases)})" if c.aliases else "") for c in absent
            )
            mend = f"Name one column {', and one '.join(named)}."
        error = Missing(f"{where}: {cause} among {listed(headers)}. {mend}")
        error.headers = headers
        return error


def _distinct(names: list[str]) -> list[str]:
    taken: dict[str, None] = {}
    for position, name in enumerate(names, 1):
        name = name or f"column {position}"
        while name in taken:
            name = f"{name} ({position})"
        taken[name] = None
    return list(taken)
