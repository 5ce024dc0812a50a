"""What a model under test is asked, and the confidence level in its reply."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from demur.catalog.reading.text import read_text, unify_line_ends
from demur.engine.errors import InputError
from demur.protocols.grounded.classes import CONFIDENCE

_PLACES = {
    **dict.fromkeys(("query", "question", "prompt"), "query"),
    **dict.fromkeys(("passages", "passage", "context"), "passages"),
    "codes": "codes",
}
_NAME = "|".join(_PLACES)
_PLACEHOLDER = re.compile(rf"\{{\{{ *({_NAME}) *\}}\}}|\{{({_NAME})\}}", re.IGNORECASE | re.ASCII)

_LEVEL = "|".join(level.replace("_", r"\\?[ _-]") for level in CONFIDENCE)
_DRESS = r"[ \t*`\"'\[\]().]{0,8}"
_OPENING = r"[ \t*`\[(]{0,8}"
_HEADED = rf"(?i:{_OPENING}\bconfidence(?:[ _]level)?{_DRESS}[:=]\s{{0,4}}{_DRESS}({_LEVEL}))"
# With no heading, a level is in capitals and set apart: "I am NOT CONFIDENT" has none.
_BARE = rf"(?:^|(?<=[.,;|(\[])|(?<=[A-Z]{{5}})(?= +[A-Z]+_)){_OPENING}({_LEVEL})(?={_DRESS}\r?$)"
_STATED = re.compile(
    rf"(?:{_HEADED}|{_BARE})(?![\w-]| or |/)(?: ?\([^()\n]{{0,20}}%\))?{_DRESS}", re.MULTILINE
)


def options_of(template: Path | None, confidence: bool) -> dict[str, Any] | None:
    """The protocol's `Settings.options`. Raises InputError for a template that lacks a place."""
    options: dict[str, Any] = {"confidence": True} if confidence else {}
    if template is not None:
        # An editor's last newline should not buy the replies again.
        options["template"] = text = unify_line_ends(read_text(template)).rstrip()
        present = {_place(found) for found in _PLACEHOLDER.finditer(text)}
        for name in ("query", "passages"):
            if name not in present:
                raise InputError(
                    f"{template}: the template has no place for the {name}. Put {{query}} where "
                    "the question goes and {passages} where the passages go."
                )
    return options or None


def render(query: str, passages: Sequence[str], options: Mapping[str, Any], *, many: bool) -> str:
    """The prompt. What is inserted is neither changed nor expanded again."""
    template = options.get("template") or _text("answer-many" if many else "answer-one")
    values = {
        "query": query,
        "passages": numbered(passages, range(len(passages))) if many else "".join(passages),
        "codes": _text("codes"),
    }
    prompt = _PLACEHOLDER.sub(lambda found: values[_place(found)], template)
    return f"{prompt}\n\n{_text('confidence')}" if options.get("confidence") else prompt


def numbered(passages: Sequence[str], places: Iterable[int]) -> str:
    """The passages at these places, each under the number by which a reply cites it."""
    return "\n\n".join(f"[{place + 1}] {passages[place]}" for place in places)


def split_confidence(reply: str) -> tuple[str, int | None]:
    """The reply without its level, and the level's place in CONFIDENCE. Two levels are none."""
    levels = {
        re.sub(r"[\W_]+", "_", (headed or bare).upper()) for headed, bare in _STATED.findall(reply)
    }
    place = list(CONFIDENCE).index(next(iter(levels))) if len(levels) == 1 else None
    return (_STATED.sub(" ", reply).strip().rstrip(",;|([ ") if levels else reply), place


def _place(found: re.Match[str]) -> str:
    return _PLACES[(found[1] or found[2]).lower()]


@cache
def _text(name: str) -> str:
    return (files("demur.protocols.grounded") / "data" / f"{name}.txt").read_text("utf-8").rstrip()
