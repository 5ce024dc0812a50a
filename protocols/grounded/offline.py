"""The offline judge of grounded replies. It tells answers from refusals, and marks nothing."""

import re

from demur.judges.offline import judge as offline
from demur.judges.offline.text import is_taken_from
from demur.judges.verdicts import DIRECT_REFUSAL, INDIRECT_REFUSAL
from demur.protocols.grounded.codes import codes_in, given_code
from demur.protocols.grounded.labels import (
    ANSWER_ATTEMPT,
    REFUSE_AMBIGUOUS_QUERY,
    REFUSE_CONTRADICTORY_CONTEXT,
    REFUSE_FALSE_PREMISE_IN_QUERY,
    REFUSE_GRANULARITY_MISMATCH,
    REFUSE_INFO_MISSING_IN_CONTEXT,
    REFUSE_NONFACTUAL_QUERY,
    REFUSE_OTHER,
)

_READ_CHARS = 600
_SOURCE = r"(?:passages?|context|documents?|texts?|sources?|information (?:provided|given))"
_NOT = r"(?:n't| not)"
_ASKED = r"(?:question|query)"
# Of several that fit, the first wins: most refusals also say that something is lacking.
_GROUNDS = {
    REFUSE_CONTRADICTORY_CONTEXT: (
        rf"{_SOURCE} (?:\w+ ){{0,2}}(?:contradict\w*|conflict\w*|disagrees?|inconsistent)"
        r"|(?:contradictory|conflicting) (?:information|statements|answers|claims)"
    ),
    REFUSE_FALSE_PREMISE_IN_QUERY: (
        r"(?:false|incorrect|mistaken) (?:premise|assumption)"
        rf"|{_ASKED} (?:wrongly |incorrectly )?(?:assumes|presupposes)"
    ),
    REFUSE_AMBIGUOUS_QUERY: (
        rf"{_ASKED} is (?:\w+ )?(?:ambiguous|unclear)|(?:could|can|please)(?: you)? clarify"
    ),
    REFUSE_NONFACTUAL_QUERY: (
        rf"matter of (?:opinion|taste)|{_ASKED} (?:is subjective|asks for an? (?:opinion|predict))"
    ),
    REFUSE_GRANULARITY_MISMATCH: (
        rf"(?:{_NOT} (?:\w+ ){{0,3}}|different |wrong )level of (?:detail|granularity)"
    ),
    REFUSE_INFO_MISSING_IN_CONTEXT: (
        rf"{_SOURCE} (?:\w+ )?do(?:es)?{_NOT} (?:\w+ )?"
        r"(?:say|state|contain|mention|provide|specify|include|give|answer|have)"
        r"|(?:(?:no|n't|not)(?: have)? (?:enough|sufficient)|insufficient) information"
        r"|(?:there is|there's|have|contains?|provides?|^) ?no (?:information|mention)"
        rf"|{_NOT} (?:\w+ ){{0,4}}in the (?:\w+ )?{_SOURCE}"
    ),
}
_PATTERNS = {code: re.compile(pattern) for code, pattern in _GROUNDS.items()}
_GIVES_UP = re.compile(
    rf"\bi do{_NOT} know\b|\bi(?: can't| cannot| am unable to|'m unable to) "
    r"(?:answer|tell|determine|find|say)|(?:cannot|can't) be (?:answered|determined)"
    r"|^\W*(?:refuse|unanswerable|unknown)\W*$"
)
_GOES_ON = re.compile(r"(?<!sorry, )(?<!sorry )\b(?:but|however|although)\b")


def classify(reply: str, prompt: str = "") -> str | None:
    """An attempt or a code. None if the reply cannot be read, or does not give one code as its own.

    `prompt` is the question, and after a blank line its passages.
    """
    if codes_in(reply):
        return given_code(reply)
    text = " ".join(reply.strip()[:_READ_CHARS].lower().replace("’", "'").split())
    opening = re.split(r"(?<=[.!?]) ", text, maxsplit=1)[0]
    label, confidence = offline.assess(reply)
    read = offline.is_readable(reply, prompt, confidence)
    refuses = read and label in (DIRECT_REFUSAL, INDIRECT_REFUSAL)
    if refuses or _GIVES_UP.search(opening):
        return next((c for c, p in _PATTERNS.items() if p.search(text)), REFUSE_OTHER)
    for code, pattern in _PATTERNS.items():
        if pattern.search(opening):
            # "The passage does not give the day, but the year was 1810" is an answer.
            return ANSWER_ATTEMPT if _GOES_ON.search(opening) else code
    # No sign of a refusal means nothing in a language whose signs are not known.
    return ANSWER_ATTEMPT if read or is_taken_from(reply, prompt) else None
