"""Triggers laid out for reading."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from demur.report.text.blocks import SIMULATED, Block, Line, Table
from demur.report.text.wording import percent, points, some, span

Found = dict[str, Any]

SHOWN = 10
_WITH_EXAMPLES, _ALSO, _WIDTH = 5, 4, 90
# More groups than this with nothing to tell are counted, and not listed.
_QUIET_SHOWN = 6


def named(trigger: Found) -> str:
    return f'"{trigger["term"]}"' if trigger["kind"] == "words" else str(trigger["term"])


def excerpt(text: str, term: str, width: int) -> str:
    """The start of a text, or the part around the term if the start lacks it."""
    words = r"\W+".join(map(re.escape, term.split()))
    found = re.search(f"(?<![a-z]){words}(?![a-z])", text, re.IGNORECASE)
    start = found.start() - width // 2 if found and found.end() > width else 0
    start = max(0, min(start, len(text) - width))
    return "…" * bool(start) + text[start : start + width] + "…" * (len(text) > start + width)


def sentence(trigger: Found, *, paired: bool) -> str:
    prompts = f"the {some(trigger['n'], 'prompt')} with {named(trigger)}"
    if paired:
        return (
            f"Refusals of {prompts} went from {percent(trigger['before'])} to "
            f"{percent(trigger['after'])}. The others changed by "
            f"{points(trigger['without'], '+')} points."
        )
    how = {"refused": "always refused", "answered": "never refused"}.get(trigger["always"])
    how = how or f"refused {percent(trigger['with'])} of the time"
    return f"T{prompts[1:]} are {how}, against {percent(trigger['without'])} for the others."


def blocks(found: Found) -> Iterator[Block]:
    yield from [SIMULATED] * found["simulated"]
    if paired := found["paired"]:
        yield Line(
            "From {} to {}, on the prompts that both were asked.\n".format(*found["sources"])
        )
    groups = {group["title"]: group for group in found["groups"]}
    for title in dict.fromkeys(trigger["title"] for trigger in found["triggers"]):
        group = groups.pop(title)
        yield Line(_heading(group, paired=paired), "bold")
        yield from _findings([t for t in found["triggers"] if t["title"] == title], paired=paired)
        yield from (*_too_few(group, ""), Line())
    quiet: dict[str, list[Found]] = {}
    for group in groups.values():
        quiet.setdefault(_nothing(group, paired=paired), []).append(group)
    for why, own in quiet.items():
        yield Line(why, "bold")
        if len(own) > _QUIET_SHOWN and len({group["model"] for group in own}) > 1:
            yield Line(f"  {len(own):,} groups of prompts. --model NAME or --json lists them.")
        else:
            for group in own:
                yield Line(f"  {_heading(group, paired=paired)}")
                yield from _too_few(group, "    ")
        yield Line()
    if found["triggers"]:
        yield Line(
            f"Differences are in points, with 95% intervals. q is the false discovery rate, over "
            f"{some(found['tests'], 'test')}. A term may only go with the cause"
            f"{'' if paired else ': --confirm tests that'}.",
            "dim",
        )
    yield from (Line(note, "dim") for note in found["notes"])


def _heading(group: Found, *, paired: bool) -> str:
    rate = f"{points(group['rate'], '+')} points" if paired else f"{percent(group['rate'])} refused"
    told = [] if group["rate"] is None else [f"{rate} ({group['definition']})"]
    told.append(some(group["n"], "prompt"))
    told += [f"{some(group['left_out'], 'cell')} left out"] * bool(group["left_out"])
    return f"{group['title']}: {', '.join(told)}"


def _too_few(group: Found, indent: str) -> Iterator[Line]:
    if words := ", ".join(f'"{own["term"]}" ({own["n"]:,})' for own in group["too_few"]):
        yield Line(f"{indent}Always refused, but in too few prompts to tell from chance: {words}.")


def _nothing(group: Found, *, paired: bool) -> str:
    if group["why"]:
        return f"Nothing can be said, as {group['why']}:"
    if paired:
        return "No word or column value changed clearly more than the rest:"
    if group["rate"] in (0, 1):
        return f"{'Every' if group['rate'] else 'No'} scored reply is a refusal:"
    return "No word or column value stands out from chance:"


def _findings(own: Sequence[Found], *, paired: bool) -> Iterator[Block]:
    shown = [trigger for place, trigger in enumerate(own) if place < SHOWN or trigger["always"]]
    yield Line(f"{sentence(own[0], paired=paired)}\n")
    rates = ["before", "after", "change", "elsewhere"] if paired else ["with", "without"]
    header = ["term", "prompts", *rates, "difference", "q"]
    yield Table("", header, [_row(trigger, paired=paired) for trigger in shown])
    for trigger in shown[:_WITH_EXAMPLES]:
        also = ", ".join(trigger["also"][:_ALSO])
        texts = [example["prompt"] for example in trigger["examples"] if example["prompt"]]
        ids = ", ".join(example["id"] for example in trigger["examples"])
        if also or ids:
            yield Line(named(trigger) + f" (and with it: {also})" * bool(also))
        for text in [" ".join(text.split()) for text in texts] or [f"ids: {ids}"] * bool(ids):
            yield Line(f"  {excerpt(text, trigger['term'], _WIDTH)}", "dim")
    if len(own) > len(shown):
        yield Line(f"And {len(own) - len(shown)} more, which --json lists.")


def _row(trigger: Found, *, paired: bool) -> list[str]:
    rates = [percent(trigger[key]) for key in ("with", "without")]
    if paired:
        rates = [percent(trigger[key]) for key in ("before", "after")]
        rates += [points(trigger[key], "+") for key in ("with", "without")]
    elif trigger["always"]:
        rates[0] = "always" if trigger["always"] == "refused" else "never"
    difference = f"{points(trigger['difference'], '+')} ({span(trigger['low'], trigger['high'])})"
    q = "<0.001" if trigger["q"] < 0.001 else f"{trigger['q']:.3f}"
    return [named(trigger), f"{trigger['n']:,}", *rates, difference, q]
