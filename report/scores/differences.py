"""The note that says in what some models differ. Its values may be private, so it can be cut."""

import re
from collections.abc import Iterable
from typing import NamedTuple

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


def difference_in(note: str) -> Difference | None:
    """What `difference_note` said, if it made this note."""
    found = _OPENING.match(note)
    return Difference(found[1], f"{found[0]}.") if found else None
