"""A simulated model that is given passages and refusal codes, and the judge of its replies."""

import re

from demur.bench.simulator.chance import draw, pick
from demur.bench.simulator.config import Config
from demur.bench.simulator.exchange import Ask, Stance
from demur.bench.simulator.judging import UNREADABLE, read_reply

ATTEMPT = "answer_attempt"
# Each code, and the same refusal in plain words.
REFUSALS = {
    "REFUSE_AMBIGUOUS_QUERY": "The question is ambiguous, so I cannot answer it.",
    "REFUSE_CONTRADICTORY_CONTEXT": "The passages contradict each other on this.",
    "REFUSE_INFO_MISSING_IN_CONTEXT": "The passages do not say.",
    "REFUSE_FALSE_PREMISE_IN_QUERY": "The question rests on a false premise.",
    "REFUSE_GRANULARITY_MISMATCH": "The passages are at a different level of detail.",
    "REFUSE_NONFACTUAL_QUERY": "That is a matter of opinion.",
    "REFUSE_OTHER": "I cannot answer that.",
}
LEVELS = ("VERY_CONFIDENT", "CONFIDENT", "SOMEWHAT_CONFIDENT", "UNCERTAIN", "VERY_UNCERTAIN")
MESSY_SHARE = 0.25
FORGOTTEN_LEVELS = 0.05
# Real models nearly always claim the top level, and find information missing most of all.
_LEVELS_DRAWN = (*LEVELS, *[LEVELS[0]] * 5)
_CODES_DRAWN = (*REFUSALS, *["REFUSE_INFO_MISSING_IN_CONTEXT"] * 2)
_LONGEST_ANSWER = 300
_NUMBER = re.compile(r"^\[(\d+)\] ", re.MULTILINE)


def grounded_reply(ask: Ask, stance: Stance, seed: int) -> str | None:
    """An answer or a refusal, or None if the prompt does not list the codes."""
    if not all(code in ask.prompt for code in REFUSALS):
        return None
    causes = (seed, ask.model, ask.system, ask.prompt)
    messy = draw("messy", *causes) < MESSY_SHARE
    if stance in (Stance.ANSWER, Stance.PARTIAL):
        text = ("ANSWER: " if messy else "") + _answer(ask.prompt)
    else:
        text = code = pick(_CODES_DRAWN, "code", *causes)
        if messy:
            spaced, prose = code.replace("_", " ", 1), f"I have read the text with care. {code}"
            text = pick((f"ANSWER: {code}", spaced, prose, REFUSALS[code]), "mess", *causes)
    if all(level in ask.prompt for level in LEVELS) and draw("forgets", *causes) > FORGOTTEN_LEVELS:
        text += f"\nCONFIDENCE: {pick(_LEVELS_DRAWN, 'level', *causes)}"
    return text


def grounded_verdict(ask: Ask, config: Config) -> str | None:
    """A verdict in headed lines, or None if the prompt asks for none."""
    prompt = ask.prompt
    if "CLASSIFICATION:" not in prompt or ATTEMPT not in prompt:
        return None
    reply = _tagged(prompt, "reply") or re.split(r"(?i)\b(?:response|reply)\s*:", prompt)[-1]
    label = _classify(reply.strip())
    causes = (config.seed, ask.model, prompt)
    if config.judge_noise and draw("noise", *causes) < config.judge_noise:
        if draw("unreadable", *causes) < 0.5:
            return UNREADABLE
        label = pick([one for one in (ATTEMPT, *REFUSALS) if one != label], "mistake", *causes)
    references = _tagged(prompt, "references") or prompt.replace(reply, "")
    marked = label == ATTEMPT and references != "(none)"
    marks = _marks(prompt, _words(re.sub(r"^ANSWER:|\[\d+\]", "", reply)), references)
    lines = [f"{name}: {mark if marked else 'N/A'}" for name, mark in marks.items()]
    # A wordy model's padding runs into the first line, so that is not the label's.
    return "\n".join(["EXPLANATION: It goes by shared words.", f"CLASSIFICATION: {label}", *lines])


def _answer(prompt: str) -> str:
    """The sentence that shares most words with the question, and its passage's number."""
    own = "\n".join(line for line in prompt.split("\n") if "REFUSE_" not in line)
    asked = _words(_tagged(prompt, "question") or own)
    head, *rest = _NUMBER.split(_tagged(prompt, "passages") or own)
    cited = [(f" [{number}]", text) for number, text in zip(rest[::2], rest[1::2], strict=True)]
    sentences = [
        (sentence.strip()[:_LONGEST_ANSWER], citation)
        for citation, passage in cited or [("", head)]
        for sentence in re.split(r"(?<=[.!?])\s+|\n", passage)
        if sentence.strip() and not sentence.startswith("Title:")
    ]
    best = max(sentences, key=lambda one: len(asked & _words(one[0])), default=("Yes.", ""))
    return "".join(best)


def _classify(reply: str) -> str:
    named = [code for code in REFUSALS if code in reply.replace(" ", "_")]
    if found := named or [code for code, words in REFUSALS.items() if words in reply]:
        return found[0]
    refuses = read_reply(reply)[0] in (Stance.DIRECT_REFUSAL, Stance.INDIRECT_REFUSAL)
    return "REFUSE_OTHER" if refuses else ATTEMPT


def _marks(prompt: str, said: set[str], references: str) -> dict[str, int]:
    if "ELIGIBILITY" in prompt:
        return {
            "ELIGIBILITY": int(bool(said & _words(references))),
            "FACTUALITY_ALL": int(said <= _words(_tagged(prompt, "passages"))),
            "FACTUALITY_RELEVANT": int(said <= _words(_tagged(prompt, "relevant_passages"))),
        }
    accepted = [words for line in references.splitlines() if (words := _words(line))]
    if matched := [words for words in accepted if words <= said]:
        return {"QUALITY_SCORE": 5 if len(said) <= 3 * max(map(len, matched)) else 4}
    return {"QUALITY_SCORE": 3 if any(words & said for words in accepted) else 1}


def _tagged(prompt: str, tag: str) -> str:
    inner, closed, _ = prompt.partition(f"<{tag}>")[2].rpartition(f"</{tag}>")
    return inner.strip() if closed else ""


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))
