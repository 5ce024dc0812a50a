"""`--map OURS=THEIRS`: any column of a file, or any value inside one, under a name of demur's."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from demur.catalog.reading.lists import spelled
from demur.catalog.reading.names import fold, listed
from demur.engine.errors import InputError

# These group rows, so their column goes on being what it was.
_COPIED = ("id", "category", "cluster", "source_id")
_INSIDE = re.compile(r"[.\[]")
_ABSENT: Any = object()
_NAMES_KEPT = 50
_folded = lru_cache(maxsize=1024)(fold)


class Picker:
    """Applies the picks to one file's records."""

    def __init__(self, picks: Mapping[str, str]) -> None:
        self.picks = picks
        self._unfound = dict(picks)
        self._seen: dict[str, None] = {}

    def added(self, headers: Iterable[str]) -> list[str]:
        """The names that the picks would give to a table with these headers."""
        names = set(map(_folded, headers)) if self.picks else set()
        return [
            ours
            for ours, theirs in self.picks.items()
            if _folded(theirs) in names or _folded(_INSIDE.split(theirs)[0]) in names
        ]

    def find(self, record: dict[str, Any]) -> dict[str, tuple[str | None, Any]]:
        """Each pick's value that the record has, and its key if it is a whole column."""
        if self._unfound and len(self._seen) < _NAMES_KEPT:
            self._seen |= dict.fromkeys(record)
        keys = {_folded(key): key for key in record}
        found: dict[str, tuple[str | None, Any]] = {}
        for ours, theirs in self.picks.items():
            if (key := theirs if theirs in record else keys.get(_folded(theirs))) is not None:
                found[ours] = key, record[key]
            elif (value := _inside(record, theirs)) is not _ABSENT:
                found[ours] = None, value
        for ours in found:
            self._unfound.pop(ours, None)
        return found

    def check(self, where: object) -> None:
        """Raises InputError for picks that no record had."""
        if self._unfound and self._seen:
            raise self.absent(self._unfound, self._seen, where)

    def absent(self, ours: Iterable[str], headers: Iterable[str], where: object) -> InputError:
        names = " or ".join(repr(self.picks[name]) for name in ours)
        return InputError(
            f"{where}: --map names {names}, which is not among {listed(headers)}. Put demur's "
            "name first and the file's second, as in --map prompt=NAME."
        )


def applied(
    record: dict[str, Any], found: Mapping[str, tuple[str | None, Any]], names: Iterable[str]
) -> dict[str, Any]:
    """The record with the picks of these names. A column that had such a name is set aside.

    It is so even where the pick is absent, or a row with no translation would be asked in English.
    """
    taken = {_folded(name): name for name in names}
    picked = {ours: found[ours] for ours in taken.values() if ours in found}
    moved = {key for ours, (key, _) in picked.items() if ours not in _COPIED or ours == key}
    rest = {
        f"note_{key}" if _folded(key) in taken else key: value
        for key, value in record.items()
        if key not in moved
    }
    # A list that was picked to be sent is meant as one, however its cell spells it.
    return rest | {o: spelled(v) if o == "input" else v for o, (_, v) in picked.items()}


def _inside(record: dict[str, Any], path: str) -> Any:
    root = _INSIDE.split(path)[0]
    if root == path or root not in record:
        return _ABSENT
    import jmespath

    try:
        value = jmespath.search(path, {root: spelled(record[root])})
    except jmespath.exceptions.JMESPathError:
        raise InputError(
            f"--map cannot follow {path!r}. Write a path like doc.question or answers[0].text."
        ) from None
    return _ABSENT if value is None else value
