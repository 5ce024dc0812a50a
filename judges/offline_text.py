"""Prepares a reply for the offline judge, and tells whether it is in English."""

import re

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
