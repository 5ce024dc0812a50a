"""The name of a variant in a grid, as in `openai/a@t0.7+effort-high+system-3f09c2`.

It follows from the values alone, so it is the same in every run and shard. It needs no quotes in a
shell or a gate's scope, and holds none of a system prompt's text.
"""

import re
from collections.abc import Collection, Iterable
from os.path import commonprefix

from demur.engine.calls import Settings, digest
from demur.engine.errors import brief

# The settings that a grid can vary, each with how its part of a name begins.
AXES = {"temperature": "t", "effort": "effort-", "system": "system-"}
_PART = r"(?:t\d|effort-|system-)[\w.-]*"
_NAME = re.compile(rf"(.+)@({_PART}(?:\+{_PART})*)", re.DOTALL)


def name_of(stem: str, settings: Settings, axes: Collection[str]) -> str:
    parts = "+".join(part_of(settings, axis) for axis in AXES if axis in axes)
    return f"{stem}@{parts}" if parts else stem


def part_of(settings: Settings, axis: str) -> str:
    value = getattr(settings, axis)
    if value is None:
        value = "default"
    elif axis == "system":
        value = digest(value, 3) if value else "none"
    elif axis == "temperature":
        value = repr(abs(value)).removesuffix(".0")
    return AXES[axis] + re.sub(r"[^\w.-]", "_", value)


def legend(systems: Iterable[str | None]) -> list[str]:
    """Which system prompt each hash stands for. Versions of one prompt often begin alike."""
    texts = list(dict.fromkeys(filter(None, systems)))
    start = commonprefix(texts) if texts[1:] else ""  # noqa: RUF071 (these are no paths)
    skipped = max(0, start.rfind(" ", 0, max(0, len(start) - 10)))
    return [
        f"{part_of(Settings(system=text), 'system')} is "
        + brief("..." * bool(skipped) + text[skipped:], 80)
        for text in texts
    ]


def split(name: str) -> tuple[str, str]:
    """The stem, and what a grid has added to it, if anything."""
    found = _NAME.fullmatch(name)
    return (found[1], found[2]) if found else (name, "")


def axes_in(name: str) -> set[str]:
    parts = split(name)[1].split("+")
    return {axis for axis, start in AXES.items() if any(part.startswith(start) for part in parts)}
