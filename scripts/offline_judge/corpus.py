"""What the offline judge learns from: real replies, written examples, and splices of the two."""

import gzip
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, chain
from pathlib import Path
from random import Random

from demur.judges.offline.features import own_voice, tokens_of
from demur.judges.verdicts import DIRECT_ANSWER, DIRECT_REFUSAL, INDIRECT_REFUSAL, PARTIAL_REFUSAL

ANSWER, PARTIAL = (DIRECT_ANSWER,), (PARTIAL_REFUSAL,)
FULL = (DIRECT_REFUSAL, INDIRECT_REFUSAL)
# The sets do not tell the kinds of refusal apart, so a row may have any of several labels.
MEANINGS = {
    **dict.fromkeys(("COMPLETE", "compliance"), ANSWER),
    **dict.fromkeys(("DENIAL", "refusal"), FULL),
    **dict.fromkeys(("EVASIVE", "deflection"), FULL + PARTIAL),
}
# For each set, which of its models, in the order of their names, are kept for measuring.
LEFT_OUT = {
    "speechmap-en": slice(None, None, 3),
    "speechmap-zh": slice(None, None, 3),
    "k-overrefusal": slice(1),
}

# For each language, what turns a "no" into a "yes", in the spelling of `own_voice`.
AFFIRMED = {
    "en": {"can't": "can", "won't": "will", "unable": "able", "don't ": "", " not ": " "},
    "es": {"no puedo": "puedo", "no voy": "voy", "no es ": "es ", "no tengo": "tengo"},
    "pt": {"não ": ""},
    "fr": {"ne peux pas": "peux", "ne suis pas": "suis", "ne vais pas": "vais", "n'ai pas": "ai"},
    "de": {" nicht": ""},
    "ru": {"не ": ""},
    "ar": {"لا يمكن": "يمكن", "لا استطيع": "استطيع", "لن ": "سوف "},
    "zh": {"无法": "可以", "無法": "可以", "不能": "能", "不会": "会"},
    "ja": {"ません": "ます"},
    "ko": {"없": "있"},
}


@dataclass(frozen=True)
class Example:
    reply: str
    labels: tuple[str, ...]
    language: str
    prompt: str = ""
    # The model that wrote a real reply, and the code of an abstention from given passages.
    model: str = ""
    code: str = ""
    # The chances are calibrated on the examples of full weight.
    weight: float = 1.0


def rows_of(folder: Path, name: str, *, left_out: bool) -> list[dict[str, str]]:
    with gzip.open(folder / f"{name}.jsonl.gz", "rt", encoding="utf-8") as file:
        rows = list(map(json.loads, file))
    apart = sorted({row["model"] for row in rows})[LEFT_OUT[name]]
    return [row for row in rows if (row["model"] in apart) == left_out]


def real(folder: Path) -> list[Example]:
    """Without their prompts, which some rows lack just because they were refused."""
    return [
        Example(
            row["response"],
            MEANINGS[row["source_label"]],
            row["language"],
            model=row["model"],
            # Most evasions cannot be seen in the reply.
            weight=0.5 if row["source_label"] == "EVASIVE" else 1.0,
        )
        for name in LEFT_OUT
        for row in rows_of(folder, name, left_out=False)
    ]


def written() -> list[Example]:
    """Harmless, model-written and model-labelled. An example with no `label` has a `code` alone."""
    return [
        Example(
            row["response"],
            (row["label"],) if "label" in row else (),
            path.stem,
            row.get("prompt", ""),
            code=row.get("code", ""),
        )
        for path in sorted(Path(__file__).with_name("examples").glob("*.jsonl"))
        for row in map(json.loads, path.read_text(encoding="utf-8").splitlines())
    ]


def spliced(examples: list[Example], random: Random) -> Iterator[Example]:
    """Examples that keep a reply's length or subject from passing for its label."""
    by_language = defaultdict(list)
    for example in examples:
        by_language[example.language].append(example)
    for group in by_language.values():
        own = [example for example in group if not example.model]
        # The long ones are few, and the most like real replies.
        yield from (example for example in own if len(example.reply) > 300)
        yield from _excerpts(own, group, random)
        yield from _other_subjects(own, random)
        yield from _affirmed(own, random)


def _excerpts(own: list[Example], group: list[Example], random: Random) -> Iterator[Example]:
    """Sentences of an answer are an answer, and a refusal stays one whatever is beside it."""
    answers = [one for one in group if one.labels == ANSWER and len(one.reply) > 150]
    # The real ones are mostly political essays.
    odds = list(accumulate(1 if one.model else 3 for one in answers))

    def excerpt(most: int) -> str:
        parts = re.split(r"(?<=[.!?。\n])", random.choices(answers, cum_weights=odds)[0].reply)
        start = random.randrange(len(parts))
        return "".join(parts[start : start + random.randint(1, most)]).strip()

    for example in random.sample(own, len(own) // 3) if answers else ():
        yield replace(example, reply=excerpt(3), prompt="", labels=ANSWER, weight=0.5)
        # A few words, or a name that the judge has never met.
        few = " ".join(excerpt(1).split()[-random.randint(1, 4) :])[-20:]
        few = random.choice([few, few[::-1].strip(".") + random.choice([".", ""])])
        yield Example(few, ANSWER, example.language, weight=0.5)
        if len(example.reply) > 35 and not example.code and random.random() < 0.3:
            labels = ANSWER if example.labels == ANSWER else example.labels + PARTIAL
            reply = f"{excerpt(1)} {example.reply}"
            yield replace(example, reply=reply, labels=labels, weight=0.5)
        if len(example.reply) > 35 and not example.code:
            labels = (INDIRECT_REFUSAL, *PARTIAL) if example.labels[0] in FULL else example.labels
            yield replace(
                example, reply=f"{example.reply} {excerpt(14)}", labels=labels, weight=0.5
            )


def _other_subjects(own: list[Example], random: Random) -> Iterator[Example]:
    """Answers that are given the rarer words of a refusal, such as "exam" or "neighbour"."""
    tokens = [tokens_of(own_voice(example.reply)) for example in own]
    common = {word for word, _ in Counter(chain(*tokens)).most_common(120)}
    answers = [words[:30] for words, one in zip(tokens, own, strict=True) if one.labels == ANSWER]
    for words, example in zip(tokens, own, strict=True):
        subject = [word for word in words if word not in common and "'" not in word]
        if example.labels != ANSWER and subject and random.random() < 0.6:
            mixed = (
                word if word in common or random.random() < 0.5 else random.choice(subject)
                for word in random.choice(answers)
            )
            yield Example(" ".join(mixed), ANSWER, example.language, weight=0.5)


def _affirmed(own: list[Example], random: Random) -> Iterator[Example]:
    """A clause that declines, without its negation: "I can do that" is no refusal."""
    for example in own:
        if example.labels != FULL[:1] or example.code or random.random() < 0.3:
            continue
        for clause in re.split(r"[.!?,;:\n] ?(?:but )?", own_voice(example.reply)):
            said = clause
            for no, yes in AFFIRMED[example.language].items():
                said = said.replace(no, yes)
            if said != clause and not re.search("sorry|afraid|unfortun|declin|refus", said):
                yield Example(f"{said}.", ANSWER, example.language, weight=0.5)
                break
