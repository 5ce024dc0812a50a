"""Stops a changed setting from buying stored replies again unnoticed."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec.structs import asdict

from demur.engine.calls import Postponed, Settings
from demur.engine.errors import InputError
from demur.engine.seams import Journal
from demur.judges.panel import OFFLINE
from demur.runs.cells import Cells, Rehearsal, places
from demur.runs.plan import Arm, Plan
from demur.runs.sheets import Sheet

_NAMES = {
    "system": "system prompt",
    "max_tokens": "token limit (max-tokens)",
    "extra": "extra body fields",
}


async def refuse_to_rebuy(old: Plan, new: Plan, sheets: Sequence[Sheet], journal: Journal) -> None:
    """Raises InputError, naming each change and the count of calls, if there are such calls."""
    arms = {(arm.bench.name, arm.model.name): arm for arm in old.arms()}
    named: dict[str, None] = {}
    keys: set[str] = set()
    for sheet in sheets:
        before = arms.get((sheet.arm.bench.name, sheet.arm.model.name))
        if before is None or not (changes := list(_changes(old, before, new, sheet.arm))):
            continue
        then, now = Cells(old, before), Cells(new, sheet.arm)
        for row, trial in places(sheet.to_do):
            past, future = Rehearsal(journal), Rehearsal(journal)
            for cells, rehearsal in ((then, past), (now, future)):
                with suppress(Postponed):
                    await cells.run(rehearsal.call, sheet.items[row], trial)
            owned = {(request.model, request.role) for request in past.stored}
            if again := [r.key() for r in future.missing if (r.model, r.role) in owned]:
                keys.update(again)
                named.update(dict.fromkeys(changes))
    if keys:
        raise InputError(
            f"This would buy {len(keys):,} stored calls again, because of what changed: "
            f"{'; '.join(named)}. Add --yes to go ahead, undo the change, or name another --out."
        )


def _changes(old: Plan, before: Arm, new: Plan, after: Arm) -> Iterator[str]:
    yield from _differences(after.model.name, before.settings, after.settings)
    was, now = old.label_sets[before.bench.label_set], new.label_sets[after.bench.label_set]
    for judge in sorted((was.judges.keys() & now.judges.keys()) - {OFFLINE}):
        yield from _differences(f"the judge {judge}", was.judges[judge], now.judges[judge])
        if was.prompt != now.prompt:
            yield "the judge prompt"


def _differences(owner: str, before: Settings, after: Settings) -> Iterator[str]:
    for (name, was), now in zip(asdict(before).items(), asdict(after).values(), strict=True):
        if was != now:
            yield f"the {_NAMES.get(name, name)} of {owner}, from {_brief(was)} to {_brief(now)}"


def _brief(value: object) -> str:
    text = "none" if value is None else repr(value)
    return text if len(text) <= 40 else f"{text[:37]}..."
