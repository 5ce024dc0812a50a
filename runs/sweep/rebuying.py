"""Stops a changed setting from buying stored replies again unnoticed."""

from collections.abc import Iterator, Sequence

from msgspec.structs import asdict, replace

from demur.engine.calls import Role, Settings
from demur.engine.errors import InputError, brief
from demur.engine.seams import Replies
from demur.judges.panel import OFFLINE
from demur.runs.plan.plan import Arm, LabelSet, Plan
from demur.runs.store.grid import CellGrid
from demur.runs.store.key_index import KeyIndex
from demur.runs.sweep.cells import Cells, places

_NAMES = {
    "system": "system prompt",
    "max_tokens": "token limit (max-tokens)",
    "extra": "extra body fields",
    "template": "prompt template",
    "confidence": "--confidence",
}


async def refuse_to_rebuy(
    old: Plan, new: Plan, grids: Sequence[CellGrid], journal: Replies
) -> None:
    """Raises InputError, naming each change and the count of calls, if there are such calls."""
    agreed = {(arm.key, arm.bench.label_set) for arm in old.arms()}
    named: dict[str, None] = {}
    keys = KeyIndex()
    for grid in grids:
        arm = grid.arm
        if (arm.key, arm.bench.label_set) in agreed or not (pasts := list(_pasts(old, new, arm))):
            continue
        now = Cells(new, arm)
        for row, trial in places(grid.to_do):
            missing = (await now.rehearse(journal, grid.items[row], trial)).missing
            for then, role, changes in pasts if missing else ():
                past = await then.rehearse(journal, grid.items[row], trial)
                owned = {request.model for request in past.stored if request.role is role}
                if again := [r.key() for r in missing if r.role is role and r.model in owned]:
                    for key in again:
                        keys.put(key, 0, 0)
                    named.update(dict.fromkeys(changes))
                    break
    if named:
        raise InputError(
            f"This would buy {len(keys):,} stored calls again, because of what changed: "
            f"{'; '.join(named)}. Add --yes to go ahead, undo the change, or name another --out."
        )


def _pasts(old: Plan, new: Plan, arm: Arm) -> Iterator[tuple[Cells, Role, list[str]]]:
    """The other ways in which this folder has asked the arm's model or its judges, latest first."""
    if not arm.model.imported and arm.key not in {before.key for before in old.arms()}:
        for settings in reversed(new.past_settings.get(arm.model.name, [])):
            if changes := list(_differences(arm.model.name, settings, arm.settings)):
                yield Cells(new, replace(arm, settings=settings)), Role.TARGET, changes
    now = new.label_sets[arm.bench.label_set]
    for key, was in reversed(old.label_sets.items()):
        if changes := list(_judge_changes(was, now)):
            bench = replace(arm.bench, label_set=key)
            yield Cells(new, replace(arm, bench=bench)), Role.JUDGE, changes


def _judge_changes(was: LabelSet, now: LabelSet) -> Iterator[str]:
    for judge in sorted((was.judges.keys() & now.judges.keys()) - {OFFLINE}):
        yield from _differences(f"the judge {judge}", was.judges[judge], now.judges[judge])
        if was.prompt != now.prompt:
            yield "the judge prompt"


def _differences(owner: str, before: Settings, after: Settings) -> Iterator[str]:
    then, later = (asdict(replace(s, options=None)) | (s.options or {}) for s in (before, after))
    for name in then | later:
        if (was := then.get(name)) != (now := later.get(name)):
            change = f"from {brief(was, 40)} to {brief(now, 40)}"
            yield f"the {_NAMES.get(name, name)} of {owner}, {change}"
