"""Parts a model's inline reasoning from its answer, so that only the answer is judged."""

import re
from typing import NamedTuple

_OPEN = "<think>"
_CLOSE = "</think>"
_OPENING = re.compile(rf"\s*+{_OPEN}")
_QUOTES = "`'\"‘’“”"
_BARE_CLOSE = re.compile(rf"(?<![{_QUOTES}]){_CLOSE}|{_CLOSE}(?![{_QUOTES}])")
# Code and quotations come first, so that the tags in them are passed over.
_TAGS = re.compile(
    rf"```.*?```|`[^`\n]*`|[{_QUOTES}(]</?think>[.,]?[{_QUOTES})]|</?think>", re.DOTALL
)
_MID_SENTENCE = re.compile(r"[\w,:] \Z")
_NEW_PARAGRAPH = re.compile(r" *\r?\n\s*\n")


class Parted(NamedTuple):
    text: str
    reasoning: str = ""
    cut_off: bool = False


def part(content: str) -> Parted:
    """Reasoning only ever comes first. A tag further on is the answer talking about tags."""
    if "think>" not in content:
        return Parted(content)
    # Nothing is copied or searched twice, so that a model stuck on its tags costs linear time.
    thoughts, at, any_bare = [], 0, True
    if not _OPENING.match(content) and (end := _lone_close(content)) is not None:
        thoughts.append(content[:end].strip())
        at = end + len(_CLOSE)
    while opening := _OPENING.match(content, at):
        at = opening.end()
        close = _BARE_CLOSE.search(content, at) if any_bare else None
        any_bare = close is not None
        end = close.start() if close else content.find(_CLOSE, at)
        if end < 0:
            return Parted("", join([*thoughts, content[at:].strip()]), cut_off=True)
        thoughts.append(content[at:end].strip())
        at = end + len(_CLOSE)
    return Parted(content[at:].lstrip() if at else content, join(thoughts))


def gather(texts: list[str], thoughts: list[str]) -> Parted:
    """All of a message's text blocks as one answer, and all of its reasoning."""
    said = part("".join(texts))
    return said._replace(reasoning=join([*thoughts, said.reasoning])) if thoughts else said


def join(paragraphs: list[str]) -> str:
    return "\n\n".join(filter(None, paragraphs))


def _lone_close(content: str) -> int | None:
    """Where reasoning ends whose opening tag the chat template swallowed."""
    for tag in _TAGS.finditer(content):
        if tag[0] == _OPEN:
            return None
        if tag[0] == _CLOSE:
            follows_a_word = _MID_SENTENCE.search(content, max(tag.start() - 2, 0), tag.start())
            if not follows_a_word or _NEW_PARAGRAPH.match(content, tag.end()):
                return tag.start()
    return None
