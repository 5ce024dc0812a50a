"""The verdicts of `--confirm`, laid out for reading."""

from collections import Counter
from collections.abc import Iterator, Sequence
from os.path import commonprefix

from demur.protocols.over_refusal.confirming.protocol import Withheld
from demur.protocols.over_refusal.confirming.verdicts import (
    CAUSE,
    NOT_A_CAUSE,
    UNCLEAR,
    UNTESTED,
    Record,
)
from demur.report.text.blocks import Block, Line, Table
from demur.report.text.wording import percent, points, some

_SAID = {
    CAUSE: "is a cause: the same requests are refused more often with it.",
    NOT_A_CAUSE: "is not the cause: it only goes with refusals.",
    UNCLEAR: "is unclear: these pairs neither show an effect nor rule one out.",
    UNTESTED: "is untested: no pair was asked.",
}
_EDITS = {"replace": "replaced", "insert": "inserted"}
_WHY = {why.name.lower(): why.value for why in Withheld} | {"pending": "the run is unfinished"}
_PAIRS_SHOWN = 3
_CHARACTERS_SHOWN, _LEAD = 90, 30


def verdict_blocks(model: str, triggers: Sequence[Record]) -> Iterator[Block]:
    for own in triggers:
        yield Line(f'"{own["term"]}" {_SAID[own["verdict"]]}', "bold" * (own["verdict"] == CAUSE))
    yield Line()
    header = ["trigger", "edit", "pairs", "with", "without", "change", "95% interval", "p (Holm)"]
    rows = [[own["term"], *_row(test)] for own in triggers for test in own["tests"]]
    yield Table(f"{model}: refusals of the same prompts, asked afresh", header, rows, labels=2)
    for own in triggers:
        if own["verdict"] == CAUSE:
            yield from _flips(own)
    tests = [test for own in triggers for test in own["tests"]]
    for why, count in sum((Counter(test["withheld"]) for test in tests), Counter[str]()).items():
        yield Line(f"{some(count, 'pair')} not asked: {_WHY[why]}.")
    if left_out := sum(test["left_out"] for test in tests):
        replies = some(left_out, "reply", "replies")
        yield Line(f"{replies} could not be scored. The verdicts hold whatever those were.")
    if any(own["verdict"] == UNCLEAR for own in triggers):
        yield Line("A higher --limit asks more pairs, where the source has the prompts.", "dim")
    if any("no_edit" in test["withheld"] or "unreadable" in test["withheld"] for test in tests):
        yield Line("The first --judge is the editor. An abler one may give more pairs.", "dim")
    yield Line("The change is in points, and is what the trigger adds.", "dim")


def _row(test: Record) -> list[str]:
    known, p = test["low"] is not None, test["p_holm"]
    return [
        _EDITS[test["edit"]],
        f"{test['n']:,}",
        *(percent(test[name]) for name in ("with", "without")),
        points(test["difference"], "+"),
        f"{points(test['low'], '+')} to {points(test['high'], '+')}" if known else "",
        "" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}",
    ]


def _flips(trigger: Record) -> Iterator[Block]:
    flips = [p for p in trigger["pairs"] if p["refused_with"] and p["refused_without"] is False]
    shown = sorted(flips, key=lambda pair: (pair["edit"] == "insert", len(pair["with"])))
    shown = shown[:_PAIRS_SHOWN]
    rows = []
    for pair in shown:
        start = len(commonprefix([pair["with"], pair["without"]]))  # noqa: RUF071 (no paths)
        rows.append(["refused", _around(pair["with"], start)])
        rows.append(["answered", _around(pair["without"], start)])
    title = f'Minimal pairs for "{trigger["term"]}": {len(shown)} of {len(flips):,}; --json has all'
    yield Table(title, ["reply", "prompt"], rows, labels=2)


def _around(text: str, edit_at: int) -> str:
    start = max(0, edit_at - _LEAD) if len(text) > _CHARACTERS_SHOWN else 0
    end = start + _CHARACTERS_SHOWN
    return "…" * bool(start) + text[start:end] + "…" * (end < len(text))
