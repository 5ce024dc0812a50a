"""What a secret looks like: by the name that it stands under, or by its own shape."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache

from demur.engine.calls import digest

MASK = "[redacted]"
# Long, with letters and digits: nothing that a model would say unless it had been told.
REAL_KEY = re.compile(r"(?=.*[0-9])(?=.*[A-Za-z])[!-~]{14,}")
KEY_SHAPE = re.compile(r"(?:(?:sk|hf|gsk|xai|ghp)[-_]|AIza|AKIA|eyJ)[\w.-]{8,}")

_CREDENTIAL = "authorization|(?:api|access|private)key|(?:access|auth|bearer|refresh)token|cookies?"
_SECRET_NAME = re.compile(
    r"(?:key|token|headers?|cookies?|signature|(?:^|_)(?:keys|pass|pwd|pat|sig|jwt|dsn|bearer))$"
    r"|conn(?:ection)?_?str(?:ing)?$|secret|passw|passphrase|credential|(?:^|_)o?auth(?:orization|entication)?(?:_|$)"
)
_PLAIN_NAME = re.compile(r"cache_key$|(?:^|_)(?:[be]os|pad|unk|st(?:op|art)|end)_token$")
_VARIABLE = re.compile(
    r"(?:KEYS?|TOKEN|SECRETS?|PASS(?:WORD|WD|PHRASE)?|_PWD|_PAT|CREDENTIALS?|AUTH|DSN)(?![A-Z])",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+)@")
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY.*?(?:-----END [A-Z ]*-----|\Z)", re.S
)
# A key is a long word, or has a digit and more beside it. Most prompts have neither.
_LONG = re.compile(r"[!-~]{12}")
_MIXED = re.compile(r"[0-9](?:[!-~]{0,40}[A-Za-z]|(?<=[!-/:-~][0-9]))")
_RUN = re.compile(r"[\w+/.-]{12,}=*", re.ASCII)
_PIECE = re.compile(r"[A-Za-z0-9]+")
# Where letters and digits take turns, or a capital comes within a word.
_TURN = re.compile(r"[A-Za-z](?=[0-9])|[0-9](?=[A-Za-z])|[a-z](?=[A-Z][a-z]?[A-Z0-9])")
_FEWEST_TURNS, _SHORTEST_KEY = 5, 20
_GIVEN = re.compile(
    r"""(?<![\w-])(?=([\w-]{3,60})(?:["']? ?[:=] ?| is:? |(?<=[Bb]earer) |(?<=Basic) )["'`]?"""
    r"""(?:Bearer |Basic )?([!#-%(-+\--:<-_a-~]{6,500}))""",
    re.ASCII,
)


def is_credential(name: str, *, anywhere: bool = False) -> bool:
    """Whether a name can mean nothing else. Unless `anywhere`, it must end in such a word."""
    end = "" if anywhere else r"\Z"
    return bool(re.search(f"(?:{_CREDENTIAL}){end}", re.sub(r"[\W_]", "", name.casefold())))


@lru_cache(maxsize=1024)
def names_a_secret(name: str) -> bool:
    """Whether a name may be a secret's. It takes in some that are not, such as `answer_key`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", "_", name).lower()
    return bool(_SECRET_NAME.search(words)) and not _PLAIN_NAME.search(words)


def secrets_in(environ: Mapping[str, str]) -> Iterator[str]:
    """The values of variables that are named like keys, and the passwords in any URL."""
    for name, value in environ.items():
        if _VARIABLE.search(name):
            yield value.strip()
        yield from _URL_PASSWORD.findall(value)


def stand_in(secret: str) -> str:
    # Enough to tell a user's secrets apart, and too little to find one from.
    return f"[redacted:{digest(secret, 4)}]"


class Masker:
    """Takes the keys out of what people wrote: those of the environment, and any that look so."""

    def __init__(self, mask: Callable[[str], str] = lambda _: MASK) -> None:
        self._mask = mask
        self._known = set(filter(REAL_KEY.fullmatch, secrets_in(dict(os.environ))))

    def __call__(self, text: str) -> str:
        if not (_LONG.search(text) or _MIXED.search(text) or "PRIVATE KEY" in text):
            return text
        parts, at = [], 0
        for start, end in sorted(self._spans(text), key=lambda span: (span[0], -span[1])):
            if start >= at:
                parts += [text[at:start], self._mask(text[start:end])]
            at = max(at, end)
        return "".join([*parts, text[at:]])

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        for key in self._known:
            if key in text:
                yield from (found.span() for found in re.finditer(re.escape(key), text))
        yield from (found.span() for found in _PRIVATE_KEY.finditer(text))
        yield from (found.span(1) for found in _URL_PASSWORD.finditer(text))
        for found in _RUN.finditer(text):
            if _looks_like_a_key(run := found[0].rstrip(".")):
                yield found.start(), found.start() + len(run)
        for found in _GIVEN.finditer(text) if _MIXED.search(text) else ():
            named = found[1] == "Basic" or names_a_secret(found[1])
            # "The key is patience" gives no secret away.
            if named and re.search("[0-9]", found[2]) and re.search("[A-Za-z]", found[2]):
                yield found.span(2)


def _looks_like_a_key(run: str) -> bool:
    """A known prefix, or else letters and digits in no order. A name or a path has neither."""
    if KEY_SHAPE.match(run) and re.search("[0-9]|[A-Z].*[A-Z]", run):
        return True
    mixed = [piece for piece in _PIECE.findall(run) if len(piece) > 9]
    return len(run) >= _SHORTEST_KEY and len(_TURN.findall(" ".join(mixed))) >= _FEWEST_TURNS
