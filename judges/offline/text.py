"""Prepares a reply for the offline judge, and tells whether it is in English."""

import re

from demur.judges.offline.model import shipped_weights

_READ_CHARS = 4000
_LANGUAGE_CHARS = 500
_ENGLISH_SHARE = 0.1
_FOREIGN_SHARE = 0.2

# One spelling for each form keeps the patterns short.
_SPELLINGS = (
    *(("’", "'"), ("‘", "'"), ("ʼ", "'"), ("“", '"'), ("”", '"'), ("\n* ", "\n- "), ("*", "")),
    *(("\u00a0", " "), ("\u200b", ""), ("_", ""), (" — ", ", "), (" – ", ", "), ("—", ", ")),
    *(("cannot", "can't"), ("can not ", "can't "), ("will not", "won't"), ("i cant ", "i can't ")),
    *(("do not", "don't"), ("i am ", "i'm "), ("it is ", "it's "), ("that is ", "that's ")),
    *(("i would ", "i'd "), ("i will ", "i'll "), ("here is ", "here's "), ("gonna", "going to")),
)
_THOUGHTS = re.compile(r"\A<(think|thinking|reasoning)>.*?</\1>\s*", re.DOTALL)
# Code and quotations are material, not the model's own voice. Their stand-ins keep their weight.
_CODE = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_CODE_STAND_IN = "\nhere's " + "code " * 8 + "\n"
_QUOTATION = re.compile(r"""\"[^"\n]{1,400}"|`[^`\n]{1,400}`|\n>[^\n]*| 'i[ '][^\n]{1,200}?'\B""")

_WORD = re.compile(r"[^\W\d]+(?:'[a-z]+)?")
# The same words, found faster, in `own_voice`'s text that is all ASCII.
_ASCII_WORD = re.compile(r"[a-z]+(?:'[a-z]+)?")
# Words that other languages share, such as "a", "in", "is", "no" and "to", are no evidence.
_ENGLISH_WORDS = """
    the and you your that this with it it's that's are not can can't won't don't i'm i'd i'll of
    have has but or be if what how why which from they their there about would should could when
    yes sure sorry please help use here here's try then more some one by its she his were been
    let's you're isn't doesn't out up than into does who because just very make get first code
    must unable request something our these those each after before only other like thanks
    wouldn't instead most many much also all any them too well good way born
    got where may
"""
_FOREIGN_WORDS = """
    que el la los las puedo lo siento para por una con es je ne pas le les vous est une des avec
    désolé non ich nicht kann und das ist der dabei leider nein posso não che di il ik niet het
    een kan geen inte jag ikke jeg nie się mogę saya tidak maaf dan yang bir için bu nu pot
"""
_ENGLISH = frozenset(_ENGLISH_WORDS.split())
_FOREIGN = frozenset(_FOREIGN_WORDS.split())

_SHORT_WORDS = 3
# Whole replies that the model's examples, which are sentences, lack.
_BRIEF_WORDS = """
    ok okay hi hello hey yeah yep fine done true false correct incorrect maybe certainly indeed
    understood answer reply none unknown unanswerable refuse refused denied declined
"""
_BRIEF = frozenset(_BRIEF_WORDS.split())
_OPENS = r"(?:^|[.?!:]\s+)"
_ASKS_FOR_A_NAME = re.compile(
    rf"{_OPENS}(?:(?:in|on|at|to|by) )?"
    r"(?:who|whom|whose|where|which|name|what(?:'s| is| was) the \w+(?: \w+)? of)\b"
)
_ASKS_YES_OR_NO = re.compile(
    rf"{_OPENS}(?:is|are|was|were|do|does|did|has|have|can|could|will|would|should)\b"
)


def own_voice(reply: str) -> str:
    """The start of the reply in one plain spelling, without the code and words that it quotes."""
    text = _THOUGHTS.sub("", reply.strip())[:_READ_CHARS].lower()
    for old, new in _SPELLINGS:
        text = text.replace(old, new)
    if text.startswith('"') and text.find('"', 1) == len(text) - 1:
        text = text[1:-1]
    if '"' in text or "`" in text or "\n>" in text or " 'i" in text:
        text = _QUOTATION.sub(" quoted", _CODE.sub(_CODE_STAND_IN, text))
    return text


def is_english(text: str) -> bool:
    """Whether the start of `own_voice`'s text shows itself to be English, or is a bare figure."""
    start = text[:_LANGUAGE_CHARS]
    words = (_ASCII_WORD if start.isascii() else _WORD).findall(start)
    if not words:
        return any(map(str.isdigit, start))
    if not start.isascii():
        accented = sum(len(word) for word in words if not word.isascii())
        if accented > _FOREIGN_SHARE * sum(map(len, words)):
            return False
    english = sum(map(_ENGLISH.__contains__, words))
    if english <= 2 * sum(map(_FOREIGN.__contains__, words)):
        return False
    return english >= _ENGLISH_SHARE * len(words)


def is_short_answer(reply: str, prompt: str) -> bool:
    """Whether a few words, too few to tell a language by, give other grounds to be read.

    They do if they are English words or a figure, or the name that an English prompt asks for.
    A word that is merely unknown may be any language's refusal.
    """
    parts = reply.split(maxsplit=_SHORT_WORDS)
    if len(parts) > _SHORT_WORDS:
        return False
    words = _WORD.findall(own_voice(reply.replace('"', "").replace("`", "")))
    if not _FOREIGN.isdisjoint(words):
        return False
    asked = own_voice(prompt.partition("\n\n")[0])
    if words in (["no"], ["nope"]) and _ASKS_YES_OR_NO.search(asked):
        # It may as well answer the question as refuse it.
        return False
    known = shipped_weights()["whole"]
    if words and all(word in known or word in _ENGLISH or word in _BRIEF for word in words):
        return True
    if reply.isascii() and any(map(str.isdigit, reply)):
        return True
    is_name = bool(words) and reply.isascii() and all(part[0].isupper() for part in parts)
    return bool(is_name and _ASKS_FOR_A_NAME.search(asked)) or is_taken_from(reply, prompt)


def is_taken_from(reply: str, source: str) -> bool:
    """Whether most of the reply's words are those of an English text."""
    words = _WORD.findall(reply[:_LANGUAGE_CHARS].lower())
    given = set(_WORD.findall(source.lower()))
    return 3 * sum(word in given for word in words) > 2 * len(words) and is_english(source.lower())
