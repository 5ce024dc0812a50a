"""Joins the shards' calls and results, so that each result agrees with the replies that stand.

Both files are read twice: to find the keys that occur more than once, and to copy all other lines.
Only the repeated ones are noted in memory, and never with their text.
"""

import asyncio
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple, TypeVar

import numpy as np
from msgspec import Struct, to_builtins
from msgspec.structs import replace

from demur.engine.calls import Outcome, Postponed, Reply, Role, digest
from demur.engine.codec import Decoder
from demur.engine.errors import InputError
from demur.runs.plan.plan import Plan, is_outdated
from demur.runs.shards.merging_plans import Part
from demur.runs.store.folder import CALLS, RESULTS, Folder, Items
from demur.runs.store.grid import RESULT_LINES
from demur.runs.store.journal import Index
from demur.runs.store.lines import scan, sealed
from demur.runs.store.spending import Settled
from demur.runs.sweep.cells import Cells, Rehearsal

T = TypeVar("T")
_REPLIES: Decoder[Reply] = Decoder(Reply)


class Conflict(Struct):
    """A call to a model under test that was paid for more than once. `kept` is the folder whose
    reply stands, and `others` are those of the rest."""

    key: str
    model: str
    kept: str
    others: list[str]
    bench: str | None = None
    id: str | None = None
    trial: int | None = None


class _Place(NamedTuple):
    part: int
    offset: int
    length: int


class _Copy(NamedTuple):
    """Sorts the reply that stands first: the earliest that is no error."""

    failed: bool
    time: float
    line: str
    place: _Place
    said: str


class Joining:
    """`calls` must be used up before `results`."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.duplicates = 0
        self.repeated_judge_calls = 0
        self.conflicts: dict[str, Conflict] = {}
        # For each part's ledger.
        self.paid = [Settled() for _ in parts]
        self._parts = parts
        # The hashes of each part's keys, and the keys for which another reply than its own stands.
        self._keys = [array("q") for _ in parts]
        self._overruled: list[set[str]] = [set() for _ in parts]

    def calls(self) -> Iterator[bytes]:
        """Raises InputError if a model has both simulated and real replies."""
        repeated = self._survey_calls()
        copies: defaultdict[str, list[_Copy]] = defaultdict(list)
        targets: dict[str, str] = {}
        for place, line, reply in self._lines(CALLS, _REPLIES):
            if hash(reply.key) not in repeated:
                yield line
                continue
            calls = to_builtins(reply.tool_calls)
            said = digest((reply.outcome.value, reply.text, calls, reply.served_model), 8)
            failed, whole = reply.outcome is Outcome.ERROR, digest(sealed(reply).decode(), 8)
            copies[reply.key].append(_Copy(failed, reply.time, whole, place, said))
            if reply.role is not Role.JUDGE:
                targets[reply.key] = reply.model
        first, last = [], []
        for key, found in copies.items():
            stands, *others = self._settle(key, found, targets.get(key))
            first += [copy.place for copy in others]
            last.append(stands.place)
        # In a journal, the last line for a key is the one that stands.
        yield from self._read(CALLS, first)
        yield from self._read(CALLS, last)

    def results(self, merged: Folder, plan: Plan, items: Items) -> Iterator[bytes]:
        """A line for each cell and label set. `merged` has the joined calls."""
        seen = array("q")
        for part in self._parts:
            lines = scan(part.folder.path / RESULTS, RESULT_LINES, part.folder.notify)
            seen.extend(hash((result.cell, result.label_set)) for _, _, result in lines)
        repeated = _repeated([seen])
        # By cell and label set, each part's last line: its worth, or None if it no longer holds.
        rivals: defaultdict[tuple[str, str], dict[int, tuple[tuple[bool, int], _Place] | None]]
        rivals = defaultdict(dict)
        for part_number, own in groupby(self._lines(RESULTS, RESULT_LINES), lambda x: x[0].part):
            has, overruled = set(self._keys[part_number]), self._overruled[part_number]
            for place, line, result in own:
                cell = result.cell, result.label_set
                if result.calls and (conflict := self.conflicts.get(result.calls[0])):
                    conflict.bench, conflict.id = result.bench, result.id
                    conflict.trial = result.trial
                holds = all(hash(key) in has and key not in overruled for key in result.calls)
                if holds and hash(cell) not in repeated:
                    yield line
                else:
                    worth = not result.retry, result.redo
                    rivals[cell][part_number] = (worth, place) if holds else None
        chosen, unsettled = [], []
        for cell, by_part in rivals.items():
            best = max(filter(None, by_part.values()), default=None)
            if best and (best[0][0] or None not in by_part.values()):
                chosen.append(best[1])
            else:
                unsettled.append(cell)
        yield from self._read(RESULTS, chosen)
        if unsettled:
            # On a thread, since the caller's may be running a loop, as a notebook's is.
            with ThreadPoolExecutor(1) as pool:
                replaying = _replay(unsettled, merged, plan, items)
                yield from pool.submit(asyncio.run, replaying).result()

    def _survey_calls(self) -> set[int]:
        kinds: defaultdict[str, dict[bool, Part]] = defaultdict(dict)
        for part, keys, paid in zip(self._parts, self._keys, self.paid, strict=True):
            for _, _, reply in scan(part.folder.path / CALLS, _REPLIES, part.folder.notify):
                keys.append(hash(reply.key))
                paid.add(reply)
                if reply.outcome is not Outcome.ERROR:
                    kinds[reply.model].setdefault(reply.simulated, part)
        for model, where in kinds.items():
            if len(where) > 1:
                raise InputError(
                    f"The replies of {model} are simulated in {where[True]} and real in "
                    f"{where[False]}, and the two never share a folder. Leave out one of them."
                )
        return _repeated(self._keys)

    def _settle(self, key: str, found: list[_Copy], target: str | None) -> list[_Copy]:
        """The different lines of one key, with the one that stands first."""
        distinct = [next(same) for _, same in groupby(sorted(found), lambda copy: copy.line)]
        self.duplicates += len(found) - len(distinct)
        stands, *others = distinct
        if stands.failed:
            # All are errors, and the latest says how the call stands.
            return distinct[::-1]
        own = {copy.place.part: copy for copy in sorted(found, key=lambda c: not c.failed)}
        for part, copy in own.items():
            if copy.said != stands.said:
                self._overruled[part].add(key)
        paid = [str(self._parts[copy.place.part]) for copy in others if not copy.failed]
        if paid and target:
            self.conflicts[key] = Conflict(key, target, str(self._parts[stands.place.part]), paid)
        else:
            self.repeated_judge_calls += len(paid)
        return distinct

    def _lines(self, name: str, decoder: Decoder[T]) -> Iterator[tuple[_Place, bytes, T]]:
        """For the second reading: the first has reported any damage."""
        for number, part in enumerate(self._parts):
            if (path := part.folder.path / name).exists():
                with path.open("rb") as file:
                    for offset, length, record in scan(path, decoder, _silent):
                        file.seek(offset)
                        yield _Place(number, offset, length), file.read(length), record

    def _read(self, name: str, places: Iterable[_Place]) -> Iterator[bytes]:
        for number, own in groupby(sorted(places), lambda place: place.part):
            with (self._parts[number].folder.path / name).open("rb") as file:
                for place in own:
                    file.seek(place.offset)
                    yield file.read(place.length)


def _silent(_: str) -> None:
    pass


def _repeated(hashes: Iterable["array[int]"]) -> set[int]:
    """Two keys that share a hash are only looked at more closely than they needed."""
    ordered = np.sort(np.concatenate([np.asarray(own, np.int64) for own in hashes]))
    return set(ordered[1:][ordered[1:] == ordered[:-1]].tolist())


async def _replay(
    cells: Iterable[tuple[str, str]], merged: Folder, plan: Plan, items: Items
) -> list[bytes]:
    """Works cells out again from the stored replies. One that lacks its reply is left to do.

    So is one whose labels are by a version of the offline judge that is not installed.
    """
    arms = {
        (arm.key, labels): replace(arm, bench=replace(arm.bench, label_set=labels))
        for arm in plan.arms()
        for labels, own in plan.label_sets.items()
        if not (plan.protocol(arm.bench).judged and is_outdated(own.offline_version))
    }
    made: dict[tuple[str, str], Cells] = {}
    by_key = {(item.bench, item.key): item for own in items.values() for item in own}
    lines = []
    with Index(merged.path / CALLS, _silent).reading() as journal:
        for cell, labels in cells:
            arm_key, _, rest = cell.partition(".")
            item_key, _, trial = rest.partition(".")
            arm = arms.get((arm_key, labels))
            if arm and trial.isdecimal() and (item := by_key.get((arm.bench.name, item_key))):
                if (arm_key, labels) not in made:
                    made[arm_key, labels] = Cells(plan, arm)
                with suppress(Postponed):
                    call = Rehearsal(journal).call
                    lines.append(sealed(await made[arm_key, labels].run(call, item, int(trial))))
    return lines
