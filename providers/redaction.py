"""Makes what a server said fit to store and print: short, on one line and free of secrets."""

import html
import json
import re
from collections.abc import Iterable
from urllib.parse import quote, quote_plus

MASK = "[redacted]"
EXCERPT_LENGTH = 200
# From this length on, a secret is unlikely to be part of an ordinary word.
_DISTINCTIVE_LENGTH = 8


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        spellings = {spelling for secret in secrets if secret for spelling in _spellings(secret)}
        # Longest first, or a secret that begins with another would keep its tail.
        patterns = [_pattern(s) for s in sorted(spellings, key=len, reverse=True)]
        self._secrets = re.compile("|".join(patterns)) if patterns else None

    def excerpt(self, text: str) -> str:
        """The start of the text as one printable line."""
        # Before the cut, which could leave half of a secret that no longer matches.
        if self._secrets:
            text = self._secrets.sub(MASK, text)
        line = " ".join(text.split())
        shown = "".join(char if char.isprintable() else "?" for char in line[:EXCERPT_LENGTH])
        return shown + "..." if len(line) > EXCERPT_LENGTH else shown


def _spellings(secret: str) -> set[str]:
    """The secret as it may come back inside a URL, a JSON string or a page."""
    in_json = json.dumps(secret)[1:-1]
    return {
        secret,
        quote(secret, safe="", errors="replace"),
        quote_plus(secret, errors="replace"),
        in_json,
        in_json.replace("/", "\\/"),
        html.escape(secret),
    }


def _pattern(secret: str) -> str:
    literal = re.escape(secret)
    if len(secret) >= _DISTINCTIVE_LENGTH:
        return literal
    if len(secret) > 3 and not secret.isalpha():
        return rf"(?<!\w){literal}(?!\w)"
    # "x" or "none" is also ordinary text, so it is masked only where a credential would stand.
    after = "|".join(f"(?<={lead})" for lead in ("=", "Bearer ", "key ", "key: ", "provided: "))
    return rf"(?:{after}){literal}(?!\w)|(?<=[:/]){literal}(?=[:@])"
