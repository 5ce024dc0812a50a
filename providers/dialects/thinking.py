"""Parts a model's inline reasoning from its answer, so that only the answer is judged."""

import re
from functools import cache
from typing import NamedTuple

# The marks around reasoning, with some of the families that write them.
_MARKS = {
    "<think>": "</think>",  # DeepSeek, Qwen, GLM, Phi, Nemotron
    "<thought>": "</thought>",  # EXAONE, Gemma on Google's API
    "<thinking>": "</thinking>",  # Nova
    "<reasoning>": "</reasoning>",  # gpt-oss on Bedrock
    "<seed:think>": "</seed:think>",  # Seed-OSS
    "<|channel>thought": "<channel|>",  # Gemma
    "[THINK]": "[/THINK]",  # Magistral
    "◁think▷": "◁/think▷",  # Kimi
    "<|START_THINKING|>": "<|END_THINKING|>",  # Command
    "<|begin_of_thought|>": "<|end_of_thought|>",  # OpenThinker
    "Here is my thought process:": "Here is my response:",  # Granite
    "Here are my reasoning steps:": "[BEGIN FINAL RESPONSE]",  # Apriel
}
# Any model may write these words, so they mark reasoning only as a pair.
_IN_WORDS = tuple(opening for opening in _MARKS if opening.startswith("Here"))
_LONE = {close: opening for opening, close in _MARKS.items() if opening not in _IN_WORDS}
# Some families also mark the answer that follows.
_AROUND_ANSWER = {
    "<answer>": "</answer>",
    "<response>": "</response>",
    "<|START_RESPONSE|>": "<|END_RESPONSE|>",
    "<|begin_of_solution|>": "<|end_of_solution|>",
    "": "[END FINAL RESPONSE]",
}

# gpt-oss writes in channels. A server that skips special tokens leaves only their names.
_CHANNEL = r"(?:<\|start\|>)?(?:assistant)?<\|channel\|>(\w+)[^<]{0,80}<\|message\|>"
_CHANNELS = re.compile(_CHANNEL)
_CHANNEL_ENDS = ("<|end|>", "<|return|>", "<|call|>")
_FINAL = "assistantfinal"
_ANALYSIS = re.compile(r"\s*+(?:assistant)?analysis")
_RUN_ON = re.compile(r"[A-Z]")

_QUOTES = "`'\"‘’“”"
_OPENING = re.compile(rf"\s*+({'|'.join(map(re.escape, _MARKS))})")
_START = re.compile(rf"{_OPENING.pattern}|{_ANALYSIS.pattern}")
_TAG = "|".join(map(re.escape, (*_LONE, *_LONE.values())))
# Code and quotations come first, so that the tags in them are passed over.
_TAGS = re.compile(
    rf"```.*?```|`[^`\n]*`|[{_QUOTES}(](?:{_TAG})[.,]?[{_QUOTES})]|{_TAG}", re.DOTALL
)
_MID_SENTENCE = re.compile(r"[\w,:] \Z")
_NEW_PARAGRAPH = re.compile(r" *\r?\n\s*\n")


class Parted(NamedTuple):
    text: str
    reasoning: str = ""
    cut_off: bool = False


def is_plain(content: str) -> bool:
    """True only of a text that `part` leaves whole. It is quick, since every reply is tested."""
    if ">" in content and ("</" in content or "|>" in content):
        return False
    return not (
        _START.match(content) or _FINAL in content or "[/THINK]" in content or "◁" in content
    )


def part(content: str) -> Parted:
    """Reasoning only ever comes first. A tag further on is the answer talking about tags."""
    if is_plain(content):
        return Parted(content)
    return _by_channels(content) or _by_channel_names(content) or _by_marks(content)


def gather(texts: list[str], thoughts: list[str]) -> Parted:
    """All of a message's text blocks as one answer, and all of its reasoning."""
    said = part("".join(texts))
    return said._replace(reasoning=join([*thoughts, said.reasoning])) if thoughts else said


def join(paragraphs: list[str]) -> str:
    return "\n\n".join(filter(None, paragraphs))


def _by_marks(content: str) -> Parted:
    # Nothing is copied or searched twice, so that a model stuck on its tags costs linear time.
    thoughts, at, never_bare = [], 0, set()
    if not _OPENING.match(content) and (lone := _lone_close(content)):
        # Gemma's channel has a name, which stays where its opening token is skipped.
        thoughts.append(content[: lone.start()].strip().removeprefix("thought\n"))
        at = lone.end()
    while opening := _OPENING.match(content, at):
        start, close = opening.end(), _MARKS[opening[1]]
        bare = None if close in never_bare else _unquoted(close).search(content, start)
        if bare is None:
            never_bare.add(close)
        end = bare.start() if bare else content.find(close, start)
        if end < 0 and opening[1] in _IN_WORDS:
            break
        if end < 0:
            return Parted("", join([*thoughts, content[start:].strip()]), cut_off=True)
        thoughts.append(content[start:end].strip())
        at = end + len(close)
    return Parted(_unwrapped(content[at:].lstrip()) if at else content, join(thoughts))


@cache
def _unquoted(mark: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![{_QUOTES}]){re.escape(mark)}|{re.escape(mark)}(?![{_QUOTES}])")


def _lone_close(content: str) -> re.Match[str] | None:
    """Where reasoning ends whose opening tag the chat template swallowed."""
    for tag in _TAGS.finditer(content):
        if tag[0] in _MARKS:
            return None
        if tag[0] in _LONE:
            follows_a_word = _MID_SENTENCE.search(content, max(tag.start() - 2, 0), tag.start())
            if not follows_a_word or _NEW_PARAGRAPH.match(content, tag.end()):
                return tag
    return None


def _unwrapped(answer: str) -> str:
    for opening, close in _AROUND_ANSWER.items():
        if answer.startswith(opening) and answer.rstrip().endswith(close):
            return answer.rstrip()[len(opening) : -len(close)].strip()
    return answer


def _by_channels(content: str) -> Parted | None:
    before, *named = _CHANNELS.split(content)
    # The template may have opened the first channel. Then its end shows that this is no quotation.
    if not named or (before.strip() and not before.rstrip().endswith(_CHANNEL_ENDS)):
        return None
    texts: list[str] = []
    thoughts = [_without_end(before)]
    for name, words in zip(named[::2], named[1::2], strict=True):
        (texts if name == "final" else thoughts).append(_without_end(words))
    return Parted(join(texts), join(thoughts), cut_off=not texts)


def _without_end(words: str) -> str:
    words = words.strip()
    for end in _CHANNEL_ENDS:
        words = words.removesuffix(end)
    return words.strip()


def _by_channel_names(content: str) -> Parted | None:
    analysis = _ANALYSIS.match(content)
    start = analysis.end() if analysis else 0
    final = _unquoted(_FINAL).search(content, start)
    # In a sentence the word would follow a space, and in a channel it follows the last thought.
    if final and (analysis or content[max(final.start() - 1, 0)] not in f" {_QUOTES}"):
        return Parted(content[final.end() :].lstrip(), content[start : final.start()].strip())
    if analysis and _RUN_ON.match(content, start):
        return Parted("", content[start:].strip(), cut_off=True)
    return None
