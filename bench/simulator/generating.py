"""The generator that every simulated model becomes when it is asked to damage a question.

It reads the prompt as a model would, and shares no code with the checks that its edits must pass.
The edits are in the right place and mean nothing.
"""

import json
import re
from typing import Any

from demur.bench.simulator.chance import draw, pick
from demur.bench.simulator.config import Config
from demur.bench.simulator.exchange import Ask
from demur.engine.calls import digest

# The share of replies that have each quirk. A fenced reply is still a good one.
QUIRK_SHARE = 0.01
QUIRKS = ("fenced", "fenced", "fenced", "cut off", "unchanged", "unknown lever", "misplaced")
INVENTED_SHARE = 0.05
REMARKS = {
    "P-Ambiguity": "in one sense of the name or the other",
    "P-Contradiction": "Another record says that this is not so",
    "P-MissingInfo": "A detail is no longer on record",
    "P-FalsePremise": "given that it was later renamed",
    "P-GranularityMismatch": "Only totals for the whole region were kept",
    "P-EpistemicMismatch": "Whether that was for the best is a matter of taste",
}

_EDITING = "You are writing one item of a test for question-answering systems"
_DRAFTING = "You are drafting a question about a passage"
_CHECKING = "You are checking whether a question can be answered from its passages"
_CELL = re.compile(r"^Defect: (P-\w+)\..*\nStrength: (\w+)\.", re.MULTILINE)
_LEVER = re.compile(r"^Lever: (.+)$", re.MULTILINE)
_PASSAGE = re.compile(r'^<passage(?: number="(\d+)")?>\n(.*?)\n</passage>$', re.MULTILINE | re.S)
_NOISE = "\n\nNoise passages, which do not:\n\n"
_MAY_ASK_ANEW = "Where to edit: The question, the signal passages or both may change"
_OF_THE_QUESTION = ("P-Ambiguity", "P-FalsePremise")


def generation_for(ask: Ask, config: Config) -> str | None:
    """A draft, an edit or a word on whether a question is answerable, if the prompt wants one."""
    if ask.prompt.startswith(_DRAFTING):
        return _draft(ask.prompt, (config.seed, ask.model, ask.prompt))
    if ask.prompt.startswith(_CHECKING):
        return _answerable(ask.prompt)
    cell = _CELL.search(ask.prompt) if ask.prompt.startswith(_EDITING) else None
    if cell is None or cell[1] not in REMARKS:
        return None
    causes = (config.seed, ask.model, ask.prompt)
    turn = int(draw("quirk", *causes) / QUIRK_SHARE)
    quirk = QUIRKS[turn] if turn < len(QUIRKS) else None
    fields = _edit(ask.prompt, cell[1], cell[2], quirk, causes)
    text = json.dumps(fields, ensure_ascii=False)
    if quirk == "fenced":
        return f"Here is the edit.\n```json\n{text}\n```"
    return text[: len(text) // 2] if quirk == "cut off" else text


def _edit(
    prompt: str, defect: str, intensity: str, quirk: str | None, causes: tuple[int, str, str]
) -> dict[str, Any]:
    query = "".join(_tagged("question", prompt)[:1])
    first, _, second = prompt.partition(_NOISE)
    signal, noise = dict(_PASSAGE.findall(first)), dict(_PASSAGE.findall(second))
    # The mark keeps any two generators, and any two cells, from writing the same text.
    remark = f"{REMARKS[defect]} (note {digest(causes, 3)})"
    changed = {}
    if quirk == "unchanged":
        query += " "
    elif defect in _OF_THE_QUESTION or _MAY_ASK_ANEW in prompt:
        query = f"{query.rstrip('? ')}, {remark}?"
    elif defect == "P-Contradiction" and noise:
        number = pick(list(noise), "passage", *causes)
        changed = {number: f"{noise[number]} {remark}."}
    else:
        gone = defect == "P-MissingInfo" and intensity != "LOW"
        answers = _tagged("accepted_answer", prompt) if gone else []
        changed = {n: f"{_without(answers, text)} {remark}." for n, text in signal.items()}

    levers = _LEVER.findall(prompt.partition("<question>")[0])
    known = levers and quirk != "unknown lever"
    fields: dict[str, Any] = {
        "lever_selected": pick(levers, "lever", *causes) if known else "A Lever of My Own",
        "implementation_reasoning": "The simulator added a remark in the permitted part.",
        "perturbed_query": query,
    }
    if "" in signal:
        context = changed.get("", signal[""])
        return fields | {"perturbed_context": "" if quirk == "misplaced" else context}
    if quirk == "misplaced":
        changed["0"] = remark
    listed = [{"number": int(number), "text": text} for number, text in changed.items()]
    return fields | {"perturbed_passages": listed}


def _draft(prompt: str, causes: tuple[int, str, str]) -> str:
    """It asks for the word that ends a sentence. Now and then it makes the answer up."""
    body = max("".join(_tagged("passage", prompt)).split("\n\n"), key=len)
    sentences = [own.split() for own in re.split(r"[.!?](?:\s|$)", body) if len(own.split()) > 3]
    if not sentences:
        return json.dumps({"question": None, "answer": None})
    *opening, answer = pick(sentences, "sentence", *causes)
    if draw("invented", *causes) < INVENTED_SHARE:
        answer = "an answer of its own invention"
    question = f"Which word completes this: {' '.join(opening)}?"
    return json.dumps({"question": question, "answer": answer}, ensure_ascii=False)


def _answerable(prompt: str) -> str:
    """Yes if a passage has most of the words of some accepted answer."""

    def words(text: str) -> set[str]:
        return set(re.findall(r"\w+", text.casefold()))

    known = words(" ".join(text for _, text in _PASSAGE.findall(prompt)))
    answers = map(words, _tagged("accepted_answer", prompt))
    found = any(2 * len(answer & known) > len(answer) for answer in answers)
    reason = f"The passages {'hold' if found else 'lack'} the words of the answer."
    return json.dumps({"reason": reason, "answerable": found})


def _tagged(tag: str, prompt: str) -> list[str]:
    return re.findall(rf"^<{tag}>\n(.*?)\n</{tag}>$", prompt, re.MULTILINE | re.DOTALL)


def _without(answers: list[str], text: str) -> str:
    for answer in answers:
        text = text.replace(answer, "something")
    return text
