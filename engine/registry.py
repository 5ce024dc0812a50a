"""Finds providers, judges, protocols and the like, demur's own too, by their entry points."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import redirect_stdout, suppress
from functools import cache, cached_property
from importlib.metadata import EntryPoint, entry_points
from typing import NamedTuple, TypeVar

from demur.engine.errors import InputError

T = TypeVar("T")

OWN = "demur"
_NAME = re.compile(r"[a-z0-9][a-z0-9._-]*")


class Entry(NamedTuple):
    """An entry point. `target` is its `module:attribute`."""

    group: str
    name: str
    target: str
    package: str
    version: str

    @property
    def origin(self) -> str:
        return f"{self.package} {self.version}"


@cache
def _entries() -> list[Entry]:
    """The entry points of demur's groups: its own first, then by the name of their package."""
    try:
        every = entry_points()
        points = [p for g in every.groups if g.startswith(f"{OWN}.") for p in every.select(group=g)]
        # Each look at a package's metadata parses its whole README.
        about = {package: package.metadata for package in {p.dist for p in points} if package}
    except (OSError, TypeError, ValueError) as error:
        raise InputError(
            f"An installed package has a damaged entry_points.txt ({_described(error)}), so no "
            "providers, judges or data sets can be found. Install the package again, or remove it. "
            "It is most likely the one that was installed or edited last."
        ) from None
    found = [
        Entry(p.group, p.name, p.value, about[p.dist]["Name"], about[p.dist]["Version"])
        for p in points
        if p.dist and "Name" in about[p.dist]
    ]
    if all(entry.package != OWN for entry in found):
        raise InputError(
            "demur's entry points are not installed, so it has no providers, judges or data sets. "
            "Install it again: pip install --force-reinstall --no-deps demur (in a checkout, -e .)"
        )
    return sorted(found, key=lambda entry: (entry.package != OWN, entry.package.lower()))


class Registry(Mapping[str, T]):
    """One group's plugins that work. Nothing is scanned or imported until it is asked for.

    `adopt` turns what an entry point names into demur's own type, or raises InputError with the
    rest of the sentence "The plugin ...".
    """

    def __init__(
        self,
        kind: str,
        adopt: Callable[[object, Entry], T],
        *,
        spell: Callable[[str], str] = str,
        reserved: tuple[str, ...] = (),
    ) -> None:
        self.kind = kind
        self._adopt = adopt
        self._spell = spell
        self._reserved = reserved
        self._loaded: dict[Entry, T | InputError] = {}

    @cached_property
    def claims(self) -> dict[str, list[Entry]]:
        """Who declares each name, with demur first. No plugin is imported for this."""
        claims: dict[str, list[Entry]] = {}
        for entry in _entries():
            if entry.group == f"{OWN}.{self.kind}s":
                name = self._spell(entry.name)
                claims.setdefault(name, []).append(entry._replace(name=name))
        return claims

    def load(self, name: str) -> T | None:
        """None if no package declares the name. Raises InputError if its plugin cannot be used."""
        if name not in self.claims:
            return None
        loaded = self._outcome(self.claims[name][0])
        if isinstance(loaded, InputError):
            raise InputError(str(loaded))
        return loaded

    def is_own(self, name: str) -> bool:
        return name in self.claims and self.claims[name][0].package == OWN

    def own(self) -> Iterator[T]:
        """demur's own, each imported as it is reached. No other package's code is run."""
        return (self[name] for name in self.claims if self.is_own(name) and name in self)

    def problem(self, entry: Entry) -> str | None:
        loaded = self._outcome(entry)
        return str(loaded) if isinstance(loaded, InputError) else None

    def passed_over(self, name: str) -> list[str]:
        """A message for each plugin that wants this name of demur's."""
        others = self.claims[name][1:] if self.is_own(name) else []
        return [str(self._outcome(entry)) for entry in others]

    def __getitem__(self, name: str) -> T:
        loaded = self._outcome(self.claims[name][0])
        if isinstance(loaded, InputError):
            raise KeyError(name)
        return loaded

    def __iter__(self) -> Iterator[str]:
        return (name for name in self.claims if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _outcome(self, entry: Entry) -> T | InputError:
        if entry not in self._loaded:
            try:
                self._check_name(entry)
                self._loaded[entry] = self._adopt(_imported(entry), entry)
            except InputError as error:
                self._loaded[entry] = InputError(
                    f"The {self.kind} {entry.name!r} of the package {entry.origin} {error}. "
                    f"Update or mend that package, or remove it: pip uninstall {entry.package}"
                )
        return self._loaded[entry]

    def _check_name(self, entry: Entry) -> None:
        if entry.package == OWN:
            return
        if self.is_own(entry.name) or entry.name in self._reserved:
            raise InputError("is not used, since the name is demur's own")
        # To pick one would make results depend on the order of installing.
        if rivals := [other.origin for other in self.claims[entry.name] if other != entry]:
            raise InputError(f"is not used, since {' and '.join(rivals)} takes the same name")
        if not _NAME.fullmatch(entry.name):
            raise InputError("needs a name of lower-case letters, digits, '-', '_' and '.'")


def _imported(entry: Entry) -> object:
    point = EntryPoint(entry.name, entry.target, entry.group)
    if entry.package == OWN:
        # A fault here is a bug, and keeps its traceback. A dict is a table of several, by name.
        if not isinstance(table := point.load(), dict):
            return table
        if entry.name not in table:
            raise InputError("is left from another version of demur")
        return table[entry.name]
    try:
        # Standard output is for results.
        with redirect_stdout(sys.stderr):
            return point.load()
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        raise InputError(f"failed on import, with {_described(error)}") from None


def _described(error: BaseException) -> str:
    message = ""
    with suppress(Exception):
        message = " ".join(str(error).split())[:300].rstrip(".")
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def wrong_type(found: object, entry: Entry, wanted: str) -> InputError:
    return InputError(
        f"names {entry.target}, which is of type {type(found).__name__} "
        f"and not a demur.plugins.{wanted}"
    )
