"""The notes that say in what models or judges differ. Private values can be cut from them."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from demur.runs.plan.plan import is_outdated

_OPENING = re.compile(r"The \w+ differ in (.+?) on [\w-]+")
# These may hold a private text or a token.
_FREE_FORM = ("system", "extra", "options", "a framing's text", "the judges' settings")


class Difference(NamedTuple):
    what: str
    without_values: str

    @property
    def is_free_form(self) -> bool:
        return self.what in _FREE_FORM


def difference_note(who: str, what: str, bench: str, values: Iterable[str]) -> str:
    return f"The {who} differ in {what} on {bench}: {'; '.join(values)}."


def version_notes(offline_versions: Iterable[int | None]) -> Iterator[str]:
    for version in filter(is_outdated, dict.fromkeys(offline_versions)):
        yield (
            f"These labels are by version {version} of the offline judge, which is not the "
            "installed one. `demur judge` labels a folder again, and keeps these labels too."
        )


def difference_in(note: str) -> Difference | None:
    """What `difference_note` said, if it made this note."""
    found = _OPENING.match(note)
    return Difference(found[1], f"{found[0]}.") if found else None
