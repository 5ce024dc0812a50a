"""Parts a model's inline reasoning from its answer, so that only the answer is judged."""

import re
from typing import NamedTuple

_OPEN = "<think>"
_CLOSE = "</think>"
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
    thoughts = []
    text = content
    if not text.lstrip().startswith(_OPEN) and (end := _lone_close(text)) is not None:
        thoughts.append(text[:end].strip())
        text = text[end + len(_CLOSE) :].lstrip()
    while text.lstrip().startswith(_OPEN):
        text = text.lstrip().removeprefix(_OPEN)
        close = _BARE_CLOSE.search(text)
        end = close.start() if close else text.find(_CLOSE)
        if end < 0:
            return Parted("", join([*thoughts, text.strip()]), cut_off=True)
        thoughts.append(text[:end].strip())
        text = text[end + len(_CLOSE) :].lstrip()
    return Parted(text, join(thoughts))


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
