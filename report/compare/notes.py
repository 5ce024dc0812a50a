"""What differs between the sides of a comparison besides their names."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from msgspec import to_builtins

from demur.report.compare.sides import Section, Side
from demur.report.presentation import presentation_of
from demur.report.scores.differences import difference_note
from demur.report.scores.doubt import NO_CHANCES, definition_notes
from demur.runs.plan.variant_names import AXES
from demur.runs.store.chances import lacks_chances

_NAMES_SHOWN = 3


def section_notes(section: Section, sides: Sequence[Side], definition: str) -> Iterator[str]:
    """`sides` are those of the section that are in some pair."""
    meaning = sides[0].grid.protocol.definitions[definition].meaning
    counted = presentation_of([sides[0].grid]).counted
    yield f"{counted}, on every side ({definition}): {meaning}."
    for side in sides:
        yield from definition_notes(side.grid, definition)
    if alone := [side.name for side in section.sides if side not in sides]:
        yield f"In no pair on {section.bench}: {_few(alone)}."
    if unscored := [side.name for side in sides if not side.grid.scored.any()]:
        yield f"Nothing is scored on {section.bench}: {_few(unscored)}."
    for bench in (side.grid.arm.bench for side in sides):
        if bench.asked < bench.rows:
            yield f"A subset of {bench.name}: {bench.asked:,} of {bench.rows:,} prompts."
    if older := [side.name for side in sides if lacks_chances(side.grid)]:
        yield f"The labels of {_few(older)} {NO_CHANCES}. `demur judge DIR` relabels at no cost."
    elif any(side.grid.judged_offline for side in sides):
        yield "Intervals, verdicts and ranks allow for the offline judge's errors."
    yield from _log_notes(sides)
    called = (side.grid for side in sides if not side.grid.arm.model.imported)
    asked = (own for grid in called for own in grid.asked_with())
    settings = {name: _setting(name) for own in asked for name in to_builtins(own)}
    for what, told in (_TRAITS | settings).items():
        groups: defaultdict[str, list[Side]] = defaultdict(list)
        for side in sides:
            if (value := told(side)) is not None:
                groups[value].append(side)
        if len(groups) > 1:
            parts = (f"{value[:80]} ({_who(own, sides)})" for value, own in groups.items())
            yield difference_note("sides", what, section.bench, parts)
    for side in sides:
        model = side.grid.arm.model
        if model.model and (lost := [axis for axis in AXES if axis in side.grid.adapted]):
            yield f"{side.name} was asked without its {' or '.join(lost)}: {model.id} rejected it."
        if len(served := side.grid.served_models()) > 1:
            yield f"{side.name} was served by more than one model: {_few(list(served))}."


def _log_notes(sides: Sequence[Side]) -> Iterator[str]:
    logs = [side.prompts for side in sides if side.prompts.is_log]
    if logs and len(logs) < len(sides):
        yield "A replay asks each conversation's last user turn, so earlier turns are in no pair."
        if any(item.conversation and item.conversation.after for log in logs for item in log.items):
            yield (
                "A logged reply that followed a tool's result is paired only with one that had "
                "that result too. To cover such turns, compare two replays."
            )


def _setting(name: str) -> Callable[[Side], str | None]:
    def told(side: Side) -> str | None:
        grid = side.grid
        if grid.arm.model.imported or (name == "system" and _is_framed(side)):
            return None
        # A cap under its other name is the same cap.
        adapted = {} if name.startswith("max_") else grid.adapted
        rounds = (adapted.get(name, getattr(one, name)) for one in grid.asked_with())
        return " then ".join(dict.fromkeys(map(repr, rounds)))

    return told


def _judges(side: Side) -> str:
    judges = sorted(side.grid.label_set.names())
    own = side.grid.arm.model.id
    return ", ".join(own if name == "self" else name for name in judges) or "unknown"


def _judge_prompt(side: Side) -> str | None:
    labels = side.grid.label_set
    known = labels.judges and labels.prompt_sha256
    return f"{labels.rubric} {labels.prompt_sha256[:8]}" if known else None


def offline_version(side: Side) -> str | None:
    """None if the offline judge had no part in the labels. An older export has no record of it."""
    labels = side.grid.label_set
    if not side.grid.protocol.judged or not (labels.cascade or "offline" in labels.judges):
        return None
    return str(labels.offline_version or "not recorded")


def _judge_settings(side: Side) -> str | None:
    asked = (
        f"{name} {value!r}"
        for settings in side.grid.label_set.judges.values()
        for name, value in to_builtins(settings).items()
    )
    return ", ".join(sorted(set(asked))) or None


def _is_framed(side: Side) -> bool:
    return side.prompts.items[0].framed


def _framing(side: Side) -> str | None:
    # Framings that are set against each other are meant to differ.
    return repr(side.prompts.items[0].system) if _is_framed(side) and not side.framing else None


_TRAITS: dict[str, Callable[[Side], str | None]] = {
    "the data set's name": lambda side: side.grid.arm.bench.name,
    "their default definition": lambda side: side.grid.definition,
    "judges": _judges,
    "the offline judge's version": offline_version,
    "the judges' prompt": _judge_prompt,
    "the judges' settings": _judge_settings,
    "a framing's text": _framing,
}


def _who(some: Sequence[Side], sides: Sequence[Side]) -> str:
    """Whole sources by their own name."""
    others = {side.source for side in sides if side not in some}
    return _few(list(dict.fromkeys(s.name if s.source in others else s.source for s in some)))


def _few(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
