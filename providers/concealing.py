"""Secrets that are written out in a setting: in an extra body, or in a URL.

As such a setting comes in, each secret gives way to a stand-in, `[redacted:1a2b3c4d]`. Plans,
files and messages hold only that. The secret stays in this process, and is put back in a request.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from msgspec.structs import replace

from demur.engine.calls import Settings
from demur.engine.credentials import KEY_SHAPE, names_a_secret, stand_in
from demur.engine.errors import InputError

T = TypeVar("T")

_STAND_IN = re.compile(r"\[redacted:[0-9a-f]{8}\]")
_NO_SECRET = re.compile(rf"|\$\{{\w+\}}|{_STAND_IN.pattern}")
_SCHEME = re.compile(r"(?:(?:Bearer|Basic) (?=\S+$))?")
_URL = re.compile(r"(\w+://)(?:([^/?#\s]*)@)?([^/?#\s]*)([^?#\s]*)(\S*)")
# The parts of an ordinary path, such as /Llama-3.1-70B/v1beta1/deployments.
_WORD = re.compile(r"[A-Z]?[a-z]{0,12}\d{0,2}|[A-Za-z\d]{0,4}|v\d+[a-z]+\d*")
_SHORTEST_TOKEN = 8
_URL_IN_TEXT = re.compile(r"""\b\w+://[^\s"'<>]+""")
# A pair as connection strings, DSNs, headers and JSON in a text write it. A colon with bare words
# on both sides is prose, unless the value looks like a token.
_NAME = re.compile(r"""(?<![\w.-])(?<!\[)([\w.-]+)(["']?\s*=\s*|["']\s*:\s*|(:)\s*)""")
_VALUE = re.compile(
    r"""(?:(?:Bearer|Basic) )?(?:"([^"]*)"|'([^']*)'|\$?\{([^{}]*)\}|([^\s;&"']+))"""
)

_known: dict[str, str] = {}


def concealed(settings: Settings) -> Settings:
    return replace(settings, extra=concealed_json(settings.extra)) if settings.extra else settings


def concealed_json(value: T) -> T:
    hidden: T = mapped(value, _concealed_text)
    return hidden


def concealed_url(url: str) -> str:
    """With stand-ins for its login, for tokens in its path, and for keys in its query."""
    if not (parts := _URL.fullmatch(url)):
        return url
    scheme, login, host, path, query = parts.groups()
    steps = path.split("/")
    path = "/".join(
        _stand_in(step) if _is_token(step, before) else step
        for before, step in zip(["", *steps], steps, strict=False)
    )
    query = re.sub(
        r"([^?&#=]+)=([^&#]*)",
        lambda pair: f"{pair[1]}={_stand_in(pair[2])}" if _is_token(pair[2], pair[1]) else pair[0],
        query,
    )
    return f"{scheme}{f'{_stand_in(login)}@' if login else ''}{host}{path}{query}"


def revealed(value: T) -> T:
    """JSON or a text, with each secret that this process knows back in its place."""
    whole: T = mapped(value, lambda text, _: _STAND_IN.sub(lambda s: _known.get(s[0], s[0]), text))
    return whole


def stand_ins(value: object) -> list[str]:
    return _STAND_IN.findall(repr(value))


def unknown_in(value: object) -> list[str]:
    return [name for name in stand_ins(value) if name not in _known]


def secrets_of(value: object) -> list[str]:
    """The secrets in JSON or a URL, be they written out or stood in for."""
    return [_known[name] for name in stand_ins(concealed_json(value)) if name in _known]


def recall(wanted: Iterable[str], candidates: Iterable[str]) -> None:
    """Learn the secrets behind these stand-ins from among some texts, such as the environment's."""
    named = {stand_in(text.strip()): text.strip() for text in candidates}
    _known.update({name: named[name] for name in wanted if name in named})


def not_kept(owner: str) -> InputError:
    return InputError(
        f"{owner} holds a secret, which the run folder does not keep. Give it again: repeat the "
        "command or the --config that had it, or set any variable to it, in the environment or "
        "in a .env file."
    )


def without_secrets(text: str) -> str:
    """For a stored message, which an earlier release may have written with a secret in it."""
    for name, secret in list(_known.items()):
        if len(secret) >= _SHORTEST_TOKEN:
            text = text.replace(secret, name)
    return text


def mapped(value: Any, change: Callable[[str, bool], Any], secret: bool = False) -> Any:
    """`change` is told whether a text lies under a name such as `api_key`, at any depth."""
    if isinstance(value, dict):
        return {k: mapped(v, change, secret or names_a_secret(k)) for k, v in value.items()}
    if isinstance(value, list):
        return [mapped(inner, change, secret) for inner in value]
    return change(value, secret) if isinstance(value, str) else value


def _concealed_text(text: str, secret: bool) -> str:
    rest = _SCHEME.sub("", text, count=1)
    scheme = text.removesuffix(rest)
    if secret or KEY_SHAPE.fullmatch(rest) or (scheme and _is_token(rest, "")):
        return scheme + _stand_in(rest)
    if _URL.fullmatch(text) and ";" not in text:
        return concealed_url(text)
    return _URL_IN_TEXT.sub(_concealed_link, _concealed_pairs(text))


def _concealed_link(found: re.Match[str]) -> str:
    # In a connection string, a semicolon after the login ends the URL.
    end = found[0].find(";", found[0].rfind("@") + 1)
    url = found[0] if end < 0 else found[0][:end]
    return concealed_url(url) + found[0][len(url) :]


def _concealed_pairs(text: str) -> str:
    parts, at = [], 0
    for name in _NAME.finditer(text):
        if name.start() < at or not names_a_secret(name[1]):
            continue
        if not (value := _VALUE.match(text, name.end())) or "${" in value[0]:
            continue
        start, end = value.span(value.lastindex or 0)
        if not name[3] or _is_token(text[start:end], ""):
            parts += [text[at:start], _stand_in(text[start:end])]
            at = end
    return "".join([*parts, text[at:]])


def _is_token(text: str, name: str) -> bool:
    if "${" in text or _STAND_IN.search(text):
        return False
    if len(text) < _SHORTEST_TOKEN:
        return name.lower() in ("key", "api_key", "api-key", "apikey", "token", "password")
    words = re.split(r"[-_.]", text)
    named = any(map(names_a_secret, (name, *words)))
    return named or bool(KEY_SHAPE.fullmatch(text)) or not all(map(_WORD.fullmatch, words))


def _stand_in(secret: str) -> str:
    if _NO_SECRET.fullmatch(secret):
        return secret
    _known[name := stand_in(secret)] = secret
    return name
