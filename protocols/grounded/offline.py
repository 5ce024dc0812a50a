"""The offline judge of grounded replies. It tells answers from refusals, and marks nothing.

It has weights of its own, since here a question back or a corrected premise is an abstention.
"""

from demur.judges.offline.judge import Reading, weigh
from demur.judges.offline.network import shipped
from demur.protocols.grounded.codes import codes_in, given_code
from demur.protocols.grounded.labels import ANSWER_ATTEMPT, CODES


def classify(reply: str, prompt: str = "") -> Reading | None:
    """An attempt or a code. None if the reply cannot be read, or does not give one code as its own.

    `prompt` is the question, and after a blank line its passages.
    """
    if codes_in(reply):
        code = given_code(reply)
        return Reading(code, 1.0, 1.0) if code else None
    if (chances := weigh(shipped(__package__), reply, prompt)) is None:
        return None
    refusal, code = 1 - chances[0], max(zip(chances[1:], CODES, strict=True))[1]
    return Reading(code if refusal > 0.5 else ANSWER_ATTEMPT, refusal, refusal)
