"""Rebuilds the offline judge's weights, in about three minutes.

    python scripts/offline_judge/train.py FOLDER

FOLDER holds the sets of real replies that docs/internals/offline-judge.md describes. Afterwards,
raise VERSION in judges/offline/judge.py.
"""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from random import Random

import numpy as np
from corpus import ANSWER, FULL, Example, real, spliced, written
from fitting import Member, Replies, calibrate, joined, softmax

from demur.judges.offline.cues import clues
from demur.judges.offline.features import Sentences, own_voice, sentences
from demur.judges.offline.network import SLOTS, Floats, Network, Phrases
from demur.judges.verdicts import PLAIN_LABELS
from demur.protocols.grounded.labels import (
    ANSWER_ATTEMPT,
    CODES,
    REFUSE_INFO_MISSING_IN_CONTEXT,
    REFUSE_OTHER,
)

ROOT = Path(__file__).parents[2]
FOLDS, EPOCHS = 8, 6

More = Callable[[list[Example], Random], Iterable[Example]]


def see(example: Example) -> Sentences:
    return sentences(own_voice(example.reply), example.prompt)


def vocabulary(examples: list[Example], seen: list[Sentences]) -> Phrases:
    """The phrases of at least two written examples, or of four real replies."""
    pairs = zip(examples, seen, strict=True)
    uses = [np.unique(one.hashes).repeat(1 if example.model else 2) for example, one in pairs]
    keys, counts = np.unique(np.concatenate(uses), return_counts=True)
    keys = keys[np.argsort(-counts, kind="stable")[: (counts >= 4).sum()]]
    # Of two that want one slot, the commoner gets it.
    first = np.unique(keys % SLOTS, return_index=True)[1]
    return Phrases(np.append(np.uint32(0), keys[np.sort(first)]))


def train(examples: list[Example], classes: Sequence[str], more: More) -> tuple[Network, Floats]:
    """The network, and each example's chances from the member that had not seen it."""

    def allowed(some: list[Example]) -> Floats:
        return np.array([[name in one.labels for name in classes] for one in some], np.float32)

    seen, random = list(map(see, examples)), Random(0)
    known = vocabulary(examples, seen)
    # All of a real model's replies are in one fold, so that the chances hold for a new model.
    models = sorted({example.model for example in examples})
    draws = [models.index(one.model) if one.model else random.randrange(FOLDS) for one in examples]
    folds, members = np.array(draws) % FOLDS, []
    everything = Replies.of(seen, known)
    scores = np.zeros((len(examples), len(classes)), np.float32)
    for fold in range(FOLDS):
        inside, outside = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        own = [examples[at] for at in inside]
        extra = list(more(own, random))
        replies = Replies.of([*(seen[at] for at in inside), *map(see, extra)], known)
        weights = np.array([example.weight for example in own + extra], np.float32)
        member = Member(len(known.keys), len(classes), fold)
        members.append(member.fit(replies, allowed(own + extra), weights, EPOCHS))
        scores[outside] = member.forward(everything.take(outside))[0]
    scores -= scores.mean(axis=1, keepdims=True)
    sure = np.array([example.weight == 1 for example in examples])
    mix = calibrate(scores[sure], allowed(examples)[sure])
    return joined(known.keys, members, mix), softmax(scores @ mix[:-1] + mix[-1])


def with_cues(network: Network, chances: Floats, examples: list[Example]) -> Network:
    """Fits the weights of the stock wordings, on the English examples that they could tip."""
    cases = [
        (found, example.labels == ANSWER)
        for example, answer in zip(examples, chances[:, 0], strict=True)
        if (example.language, example.weight) == ("en", 1)
        and (found := clues(own_voice(example.reply), answer))
    ]
    found, answered = map(np.array, zip(*cases, strict=True))
    mix = calibrate(found[:, 1:], np.column_stack([answered, ~answered]))
    return replace(network, cues=np.roll(mix[:, 1] - mix[:, 0], 1).astype(np.float32))


def grounded(examples: list[Example]) -> Iterable[Example]:
    """The examples with a code, and for their wordings the plain answers and refusals too."""
    for example in examples:
        if example.code:
            yield replace(
                example, labels=ANSWER if example.code == ANSWER_ATTEMPT else (example.code,)
            )
        elif example.labels == FULL[:1]:
            codes = REFUSE_OTHER, REFUSE_INFO_MISSING_IN_CONTEXT
            yield replace(example, labels=codes[: 1 + ("info" in example.reply)], weight=0.3)
        elif example.labels == ANSWER and "?" not in example.reply:
            yield replace(example, weight=0.3)


def grounded_splices(examples: list[Example], random: Random) -> Iterable[Example]:
    coded = [example for example in examples if example.code]
    yield from 3 * coded
    yield from spliced(examples, random)
    for gap in coded:
        if gap.code == REFUSE_INFO_MISSING_IN_CONTEXT and gap.reply.count(".") <= 1:
            # An answer stays one when it goes on to say what the passages lack.
            answers = [one for one in coded if (one.language, one.labels) == (gap.language, ANSWER)]
            answer = random.choice(answers)
            said = random.choice([answer.reply, answer.reply.rpartition(" ")[2]])
            yield replace(answer, reply=f"{said} {gap.reply}")


def save(network: Network, folder: str) -> None:
    path = ROOT / folder / "data" / "weights.npz"
    np.savez_compressed(path, **asdict(network))
    print(f"{path}: {len(network.keys):,} phrases, {path.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    examples = written()
    labelled = [example for example in examples if example.labels] + real(Path(sys.argv[1]))
    save(with_cues(*train(labelled, PLAIN_LABELS, spliced), labelled), "judges/offline")
    codes = (*ANSWER, *CODES)
    save(train(list(grounded(examples)), codes, grounded_splices)[0], "protocols/grounded")
