"""The errors that a user is told about, split by what the user can do.

DemurError
├── InputError   mend the command or the file; nothing was sent
└── WriteError   make room on the disk, then resume
"""

from collections.abc import Iterable
from difflib import get_close_matches


class DemurError(Exception):
    """A failure whose message names its cause and its mend, so it needs no traceback."""

    exit_code = 1


class InputError(DemurError):
    """Bad input or settings."""

    exit_code = 2


class WriteError(DemurError):
    """A file could not be written."""

    exit_code = 3


def brief(value: object, width: int) -> str:
    """A setting's value as a message quotes it, in at most `width` characters."""
    text = "none" if value is None else repr(value)
    return text if len(text) <= width else f"{text[: width - 3]}..."


def suggest(word: str, choices: Iterable[str]) -> str:
    """The sentence that follows "unknown X": the nearest right choice, or else all of them."""
    choices = list(choices)
    nearest = get_close_matches(word.lower(), choices, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(choices)}."
