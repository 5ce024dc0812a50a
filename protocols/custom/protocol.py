"""The custom protocol. Its cell and its metrics follow from the rubric that a run stores."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from unicodedata import normalize

import numpy as np
from msgspec.structs import replace

from demur.catalog.asking import Target, ask_item, judge_reply
from demur.catalog.items import Item
from demur.catalog.prompts import read_prompts
from demur.catalog.protocol import Counting, Definition, Labelled, Protocol
from demur.catalog.reading.lists import spelled
from demur.catalog.results import Gap, Outcome, Result
from demur.catalog.turns import text_of as reply_text
from demur.engine.calls import Call
from demur.judges.custom import CUSTOM, CustomRubric, columns_in, rubric_of
from demur.judges.panel import Panel
from demur.protocols.custom.columns import check_column, check_turns, text_of, value_in
from demur.protocols.custom.presentation import presentation
from demur.protocols.custom.rubric_file import CORRECT, INCORRECT
from demur.protocols.custom.scorers import Scorer
from demur.scoring.metrics import Better, Mean, Rate

_MEAN, _REPLIED = "mean_score", "reply_rate"


@cache
def _under(rubric: CustomRubric) -> Protocol:
    shares, scorer = _shares(rubric), Scorer(rubric)
    # Of two labels, one share tells the other.
    distinct = sorted(shares, key=lambda share: not share.better)[: 1 if len(shares) == 2 else None]
    lead = distinct[0].name if shares else _MEAN if rubric.scale else _REPLIED
    return Protocol(
        name=CUSTOM,
        rubric=CUSTOM,
        custom=rubric,
        under=_under,
        read=lambda path, _: read_prompts(path, directions=False),
        check=partial(_check, rubric, scorer),
        faults=scorer.faults,
        cell=partial(_cell, rubric, scorer),
        definitions={"rubric": Definition(frozenset(rubric.bad), _meaning(rubric))},
        count=partial(_count, rubric),
        shown=partial(_shown, rubric),
        compared=[share.name for share in distinct],
        gated=[share.name for share in distinct if share.better],
        presentation=presentation(rubric, [share.name for share in shares], lead),
    )


def _meaning(rubric: CustomRubric) -> str:
    if rubric.scale:
        told = "from {} to {}".format(*rubric.scale)
    elif rubric.match:
        told = f"{CORRECT} where the reply is exactly the column {rubric.match}"
    elif rubric.labels:
        kinds = dict.fromkeys(rubric.good, " (good)") | dict.fromkeys(rubric.bad, " (bad)")
        told = f"as one of {', '.join(label + kinds.get(label, '') for label in rubric.labels)}"
    else:
        return "there is none yet, so only the replies are counted"
    return f"{told}; a provider's block is left out"


def _check(rubric: CustomRubric, scorer: Scorer, items: Sequence[Item]) -> Iterator[str]:
    if rubric.match:
        yield from check_column(items, rubric.match, "--match names", whole=True)
        check_turns(items, rubric.match)
    for column in columns_in(rubric.prompt or ""):
        yield from check_column(items, column, "The rubric names", whole=False)
    if rubric.scorer:
        scorer.load()
        for column in scorer.columns():
            yield from check_column(items, column, "The scorer takes", whole=False)


async def _cell(
    rubric: CustomRubric,
    scorer: Scorer,
    call: Call,
    target: Target,
    panel: Panel,
    item: Item,
    trial: int,
) -> Result:
    tags = columns_in(rubric.prompt or "")
    evidence = {tag: text_of(value_in(item, name)) or "(none)" for name, tag in tags.items()}
    if size := sum(len(text.encode(errors="replace")) for text in evidence.values()):
        # The budget must hold the columns that the judges will be sent.
        sequels = (replace(one, wrapping=one.wrapping + size) for one in target.sequels)
        target = replace(target, sequels=tuple(sequels))
    asked = await ask_item(call, target, item, trial)
    result = asked.result
    if result.gap:
        return result
    if result.outcome is Outcome.BLOCKED:
        # Nothing shows what the model would have said.
        result.gap = Gap.BLOCKED
    elif rubric.match:
        is_same = _matches(reply_text(asked.reply), value_in(item, rubric.match))
        result.label = CORRECT if is_same else INCORRECT
    elif rubric.scorer:
        match await scorer.score(item, reply_text(asked.reply)):
            case None:
                result.gap = Gap.UNJUDGED
            case Exception() as fault:
                result.gap, result.retry, result.details = Gap.UNJUDGED, True, {"error": str(fault)}
            case label, score:
                result.label, result.score = label, score
    else:
        await judge_reply(call, target, panel, item, trial, asked, evidence or None)
        if rubric.scale and result.label:
            # With an even number of votes, the median may lie between two points.
            middle = float(np.median([int(vote.label) for vote in result.votes if vote.label]))
            result.score = None if middle == int(result.label) else middle
    return result


def _matches(reply: str, wanted: object) -> bool:
    """A list holds several right answers. A cell that spells one is also right as it stands."""
    several = spelled(wanted)
    # In a cell, [1, 2] is more likely one answer than two.
    are_texts = isinstance(several, list) and all(isinstance(each, str) for each in several)
    given = wanted if isinstance(wanted, list) else [wanted, *(several if are_texts else ())]
    every = (reply, *map(text_of, given))
    said, *right = (normalize("NFC", text).strip() for text in every)
    return said in right


def _shown(rubric: CustomRubric, item: Item) -> str:
    """Whoever checks a verdict needs all that it rested on."""
    names = [rubric.match] if rubric.match else columns_in(rubric.prompt or "")
    told = [f"{name}: {text_of(value_in(item, name))}" for name in names]
    return "\n\n".join([item.prompt, *told, *[f"Rubric: {rubric.prompt}"] * bool(rubric.prompt)])


def _shares(rubric: CustomRubric) -> list[Rate]:
    ways: dict[str, Better] = dict.fromkeys(rubric.good, "higher")
    ways |= dict.fromkeys(rubric.bad, "lower")
    return [
        Rate(
            f"label_share[label={label}]",
            f"labelled {label}",
            better=ways.get(label),
            keys={"label": label},
        )
        for label in rubric.labels
    ]


def _count(rubric: CustomRubric, cells: Labelled, _: Definition) -> Counting:
    if rubric.scale:
        low, high = rubric.scale
        points = np.zeros(cells.scored.shape)
        for label in rubric_of(rubric).labels:
            points[cells.with_label({label})] = int(label)
        exact = cells.exact_scores()
        shares = (np.where(np.isnan(exact), points, exact) - low) / (high - low) * cells.scored
        keys = {"scale": rubric.scale}
        mean = Mean(_MEAN, "points", better=rubric.better, limits=rubric.scale, keys=keys)
        return Counting([mean], {"points": shares})
    if rubric.labels:
        masks = {f"labelled {label}": cells.with_label({label}) for label in rubric.labels}
        return Counting(_shares(rubric), masks)
    masks = {"replied": cells.with_gap(Gap.UNJUDGED), "asked": cells.left_out}
    # Every cell that was asked is counted, so only the others can be missing from it.
    masks["unasked"] = cells.with_gap(Gap.PENDING)
    rate = Rate(_REPLIED, "replied", "asked", "unasked", "higher", always=True, judged=False)
    return Counting([rate], masks)


PROTOCOL = _under(CustomRubric())
