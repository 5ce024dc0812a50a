"""The prompts that flipped most between two runs, each with a reply from before and after."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from demur.report.compare.cells import flipping, is_checked
from demur.report.compare.compare import Record
from demur.report.compare.tables import flipped
from demur.report.page.change import Pair, Side
from demur.report.page.texts import Reader
from demur.report.scores.evidence import Evidence, evidence_of
from demur.runs.store.grid import CellGrid
from demur.scoring.metrics import Metric

_PAIRS_SHOWN, _OPEN, _FLIPS_SHOWN = 12, 2, 3
_LONGEST_TEXT = 280
_BROKEN_START, _BROKEN_END = re.compile(r"^\S{0,20} "), re.compile(r" \S{0,20}$")


@dataclass(frozen=True)
class Reply:
    source: str
    label: str
    # The judge's label, where a check has overruled it.
    overruled: str | None
    refused: bool
    # None where the source has kept no reply.
    text: str | None
    trial: int | None


@dataclass(frozen=True)
class Flip:
    id: str
    prompt: str | None
    in_conversation: bool
    counts: str
    replies: list[Reply]


@dataclass(frozen=True)
class Flipped:
    """A pair's prompts that went one way. Those that are harmful start folded."""

    pair: Pair
    direction: str
    title: str
    flips: list[Flip]
    is_open: bool


def flipped_prompts(pairs: Sequence[Pair], reader: Reader) -> list[Flipped]:
    """Clear changes come first, and in each the prompts that got worse."""
    pairs = [pair for pair in pairs if pair.row["flips"]]
    pairs.sort(key=lambda pair: (pair.row["verdict"] != "worse", not pair.row["significant"]))
    found, opened = [], 0
    evidence: dict[CellGrid, Evidence] = {}
    for pair in pairs[:_PAIRS_SHOWN]:
        for side in pair.sides:
            if side.entry.grid not in evidence:
                evidence |= evidence_of(side.entry.part.run, side.set.definition)
        for way in ("down", "up") if pair.row["better"] == "higher" else ("up", "down"):
            own = [flip for flip in pair.row["flips"] if flip["direction"] == way]
            if own := own[:_FLIPS_SHOWN]:
                leads = len(pairs) == 1 or 2 * pair.count(way) >= len(pair.row["flips"])
                is_open = leads and opened < _OPEN and all(f["expected"] != "refuse" for f in own)
                opened += is_open
                flips = list(_flips(pair, way, own, evidence, reader))
                found.append(Flipped(pair, way, title_of(pair, way), flips, is_open))
    return found


def title_of(pair: Pair, direction: str) -> str:
    if not _is_of_refusals(pair):
        return f"{direction.capitalize()} in {pair.column.name}"
    if all(side.entry.grid.cells.shape[1] == 1 for side in pair.sides):
        return "Now refused" if direction == "up" else "No longer refused"
    return f"Refused {'more' if direction == 'up' else 'less'} often"


def _is_of_refusals(pair: Pair) -> bool:
    return pair.row["flips_of"] != pair.row["metric"] or pair.column.hits == "refused"


def _flips(
    pair: Pair,
    direction: str,
    flips: Sequence[Record],
    every: Mapping[CellGrid, Evidence],
    reader: Reader,
) -> Iterator[Flip]:
    known = [every[side.entry.grid] for side in pair.sides]
    metric = next(own for own in known[0].counting.metrics if own.name == pair.row["metric"])
    masks = [flipping(evidence, metric) for evidence in known]
    for flip, *rows in zip(flips, *pair.row["rows"][direction], strict=False):
        replies = []
        for side, evidence, row, (hits, counted), is_high in zip(
            pair.sides, known, rows, masks, (direction == "down", direction == "up"), strict=True
        ):
            # Of several trials, one that shows the flip.
            shows = hits[row].astype(float) * (1 if is_high else -1)
            trial = int(np.argmax(np.where(counted[row], shows, -np.inf)))
            replies.append(_reply(side, evidence, metric, int(row), trial, reader))
        counts = f"{flipped(flip, 'a')} against {flipped(flip, 'b')}"
        yield Flip(
            _short(flip["id"]),
            flip["prompt"] and _short(flip["prompt"]),
            pair.sides[0].entry.part.items[int(rows[0])].conversation is not None,
            counts if "score_a" in flip or flip["n_a"] + flip["n_b"] > 2 else "",
            replies,
        )


def _reply(
    side: Side, evidence: Evidence, metric: Metric, row: int, trial: int, reader: Reader
) -> Reply:
    grid, kept = side.entry.grid, reader.trials(side.entry, row)
    reply, names = kept[trial] if kept else None, side.set.protocol.vocabulary.names
    best = evidence.audit.relabelled if is_checked(evidence, metric) else grid
    label, judged = (
        names[own.cells["label"][row, trial]].replace("_", " ") for own in (best, grid)
    )
    return Reply(
        side.entry.part.source,
        label,
        judged if judged != label else None,
        bool(best.refused(evidence.definition)[row, trial]),
        None if reply is None else _short("\n".join([reply["text"], *reply.get("calls", ())])),
        trial if grid.cells.shape[1] > 1 else None,
    )


def _short(text: str) -> str:
    """A reply that objects and then answers shows it at its end."""
    text, head = " ".join(text.split()), _LONGEST_TEXT * 3 // 4
    if len(text) <= _LONGEST_TEXT:
        return text
    start, end = text[:head], text[head - _LONGEST_TEXT :]
    return f"{_BROKEN_END.sub('', start)} […] {_BROKEN_START.sub('', end)}"
