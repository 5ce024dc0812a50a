"""Makes what a server said fit to store and print: short, on one line and free of secrets."""

import html
import json
import re
from collections.abc import Iterable
from urllib.parse import quote, quote_plus

from msgspec.structs import astuple

from demur.engine.calls import Reply
from demur.engine.conversation import ToolCall
from demur.engine.credentials import MASK, REAL_KEY, secrets_in
from demur.providers.concealing import secrets_of

__all__ = ["DISTINCTIVE_LENGTH", "EXCERPT_LENGTH", "MASK", "Redactor", "secrets_in"]

EXCERPT_LENGTH = 200
# From this length on, a secret is unlikely to be part of an ordinary word.
DISTINCTIVE_LENGTH = 8
_NEVER_ESCAPED = re.compile(r"[\w-]+")


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._known: set[str] = set()
        self._secrets: re.Pattern[str] | None = None
        self._keys: list[str] = []
        self._key_marks: list[bytes] = []
        self._searched: list[object] = []
        self.add(secrets)

    def add_from(self, setting: object) -> None:
        """The secrets in an extra body or a URL. Each is searched once, not for every call."""
        if setting not in self._searched:
            self._searched.append(setting)
            self.add(secrets_of(setting))

    def add(self, secrets: Iterable[str]) -> None:
        new = set(filter(None, secrets)) - self._known
        if not new:
            return
        self._known |= new
        spellings = {spelling for secret in self._known for spelling in _spellings(secret)}
        # Longest first, or a secret that begins with another would keep its tail.
        patterns = [_pattern(s) for s in sorted(spellings, key=len, reverse=True)]
        self._secrets = re.compile("|".join(patterns))
        self._keys = sorted(filter(REAL_KEY.fullmatch, self._known), key=len, reverse=True)
        self._key_marks = [max(_NEVER_ESCAPED.findall(k), key=len).encode() for k in self._keys]

    def scrub(self, reply: Reply, body: bytes) -> None:
        """Mask any real key in the reply. One search of its raw body clears nearly all of them."""
        for mark in self._key_marks:
            if mark in body:
                break
        else:
            return
        for key in self._keys:
            for name in ("text", "reasoning", "served_model", "upstream"):
                if said := getattr(reply, name):
                    setattr(reply, name, said.replace(key, MASK))
            reply.tool_calls = tuple(
                ToolCall(*(said.replace(key, MASK) for said in astuple(call)))
                for call in reply.tool_calls
            )

    def mask(self, text: str) -> str:
        return self._secrets.sub(MASK, text) if self._secrets else text

    def excerpt(self, text: str) -> str:
        """The start of the text as one printable line."""
        # Before the cut, which could leave half of a secret that no longer matches.
        line = " ".join(self.mask(text).split())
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
    if len(secret) >= DISTINCTIVE_LENGTH:
        return literal
    if len(secret) > 3 and not secret.isalpha():
        return rf"(?<!\w){literal}(?!\w)"
    # "x" or "none" is also ordinary text, so it is masked only where a credential would stand.
    after = "|".join(f"(?<={lead})" for lead in ("=", "Bearer ", "key ", "key: ", "provided: "))
    return rf"(?:{after}){literal}(?!\w)|(?<=[:/]){literal}(?=[:@])"
