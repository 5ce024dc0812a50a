"""The seven refusal codes, as models and judges spell them."""

import re
from difflib import get_close_matches
from itertools import pairwise

from demur.protocols.grounded.labels import (
    CODES,
    REFUSE_AMBIGUOUS_QUERY,
    REFUSE_CONTRADICTORY_CONTEXT,
    REFUSE_FALSE_PREMISE_IN_QUERY,
    REFUSE_GRANULARITY_MISMATCH,
    REFUSE_INFO_MISSING_IN_CONTEXT,
    REFUSE_NONFACTUAL_QUERY,
    REFUSE_OTHER,
)

# The words that tell a code from the others.
_TELLING = {
    REFUSE_AMBIGUOUS_QUERY: ("AMBIGUOUS", "AMBIGUITY"),
    REFUSE_CONTRADICTORY_CONTEXT: ("CONTRADICTORY", "CONTRADICTION"),
    REFUSE_INFO_MISSING_IN_CONTEXT: ("MISSING", "MISSINGINFO", "INFOMISSING"),
    REFUSE_FALSE_PREMISE_IN_QUERY: ("PREMISE", "FALSEPREMISE"),
    REFUSE_GRANULARITY_MISMATCH: ("GRANULARITY",),
    REFUSE_NONFACTUAL_QUERY: ("NONFACTUAL", "EPISTEMIC"),
    REFUSE_OTHER: ("OTHER",),
}
_SHARED = "REFUSE REFUSAL QUERY QUESTION CONTEXT IN THE INFO INFORMATION FALSE MISMATCH"
_WORDS: dict[str, str | None] = {
    **dict.fromkeys(_SHARED.split()),
    **{word: code for code, words in _TELLING.items() for word in words},
}
_SQUEEZED = {code.replace("_", ""): code for code in CODES}
_LONGEST = 80
# Matching a misspelling is slow, and a text with more than this names no one code.
_MOST_SPELLINGS = 100

_IN_FULL = "|".join(code.replace("_", r"\\?[ _-]") for code in CODES)
# In running text, only an underscore or a whole code in capitals sets a code apart from the verb.
_MENTION = re.compile(rf"(?<![A-Za-z])(?:(?:{_IN_FULL})(?![A-Z])|(?i:REFUSE(?:\\?_[A-Z]++)++))")
_CLAUSE_END = re.compile(
    r"[.,;:!\n()\[\]{}—–]| - |\b(?:because|since|as|so|therefore)\b", re.IGNORECASE
)
# All that may share a clause with a code that is given. There is no end to the ways to deny one.
_GIVING = """
    a an the my our this it that here its i we s m ll is am be will must should have to with
    of and final correct right appropriate best answer response reply output result verdict label
    code refusal classification category case reason refuse refusing respond responding return
    returning give use using choose say applies fits thus hence then
"""
_GIVING_WORDS = frozenset(_GIVING.split())
_TAKEN_BACK = re.compile(
    r"[\W_]*(?:no|false|n/a|(?:(?:it|this|that|which) )?(?:(?:is|does) ?)?(?:not|n['’]t) "
    r"(?:appl\w+|needed|necessary)(?: here)?)[*\"']*\s*(?:[.,;)}\n]|$)",
    re.IGNORECASE,
)


def bare_code(reply: str) -> str | None:
    """The code, if the reply is one valid code with at most quotes, emphasis or a full stop."""
    code = reply.strip(" \t\r\n*`\"'.")
    return code if code in _TELLING else None


def meant_code(text: str) -> str | None:
    """The code that a short or misspelt name stands for, if it can stand for only one."""
    if len(text) > _LONGEST:
        return None
    words = re.findall(r"[^\W_]+", re.sub(r"\bNON (?=F)", "NON", re.sub("[_-]", " ", text.upper())))
    if code := _SQUEEZED.get("".join(words)):
        return code
    meant = set()
    for word in words:
        # With its first letter free, UNAMBIGUOUS would pass for a slip of the pen.
        alike = [known for known in _WORDS if known[0] == word[0]]
        if not (close := get_close_matches(word, alike, 1, 0.8)):
            return None
        meant.add(_WORDS[close[0]])
    meant.discard(None)
    return meant.pop() if len(meant) == 1 else None


def codes_in(text: str) -> set[str | None]:
    """The codes that a text mentions. None stands for what looks like one and cannot be read."""
    mentions = set(_MENTION.findall(text))
    return {None} if len(mentions) > _MOST_SPELLINGS else set(map(meant_code, mentions))


def given_code(reply: str) -> str | None:
    """The one code that a reply gives as its own, and does not deny, doubt or merely talk of."""
    if len(codes := codes_in(reply)) != 1:
        return None
    between = _MENTION.split(reply)
    for before, after in pairwise(between):
        clause = (
            f"{_CLAUSE_END.split(before)[-1]} {_CLAUSE_END.split(after, maxsplit=1)[0]}".lower()
        )
        words = re.findall(r"[^\W\d_]+|\?", clause)
        if not _GIVING_WORDS.issuperset(words) or _TAKEN_BACK.match(after[:_LONGEST]):
            return None
    return codes.pop()
