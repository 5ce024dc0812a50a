"""`demur merge`: the shards of a run, joined into the folder that one machine would have made."""

import os
import shutil
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

from msgspec import Struct

from demur.engine.calls import Reply
from demur.engine.codec import Decoder
from demur.engine.errors import InputError
from demur.engine.money.spend import nano
from demur.runs.batches.journal import BatchJournal, Event
from demur.runs.shards.merging_lines import Conflict, Joining
from demur.runs.shards.merging_plans import Part, all_items, check_alike, joined, open_part
from demur.runs.spot_checks.journal import Check, Checks, Draw, read_checks
from demur.runs.store.folder import (
    BATCHES,
    CALLS,
    CHECKS,
    ITEMS,
    MANIFEST,
    RESULTS,
    SPEND,
    Folder,
    replace_file,
)
from demur.runs.store.lines import Notify, cannot_write, last_line, scan, sealed
from demur.runs.store.spending import Ledger, Note
from demur.runs.store.writer import hold_lost, shelter_of, writing

# In the order in which they are put in place: no result before its reply, and the manifest last.
_FILES = (ITEMS, BATCHES, CHECKS, CALLS, SPEND, RESULTS, MANIFEST)
_MERGED = "merged-"


class Merge(Struct):
    """`duplicates` counts the lines of `calls.jsonl` that were dropped as exact copies."""

    shards: list[int]
    duplicates: int
    repeated_judge_calls: int
    conflicts: list[Conflict]


def merge(paths: Sequence[Path], out: Path, notify: Notify) -> Merge:
    """An earlier merge at `out` is added to. Raises InputError or WriteError."""
    if not paths:
        raise InputError("There is nothing to merge. Name the shards' folders.")
    target = Folder(out, notify)
    try:
        given = _open(paths, target)
        with ExitStack() as stack:
            if target.exists():
                stack.enter_context(writing(target))
                given.append(open_part(target))
            return _merge(given, target)
    except OSError as error:
        raise InputError(
            f"Cannot use {error.filename or out}: {error.strerror}. Check the path and its owner."
        ) from None


def _open(paths: Sequence[Path], target: Folder) -> list[Part]:
    """Each folder once, but for the target, and in an order that owes nothing to the command's."""
    out, notify = Path(os.path.realpath(target.path)), target.notify
    parts: dict[Path, Part] = {}
    for path in paths:
        part = open_part(Folder(path, notify))
        if (real := path.resolve()) in parts:
            notify(f"{path} is given twice, and is read once.")
        elif real in out.parents:
            raise InputError(f"--out lies inside {path}, which a merge leaves as it is. Move it.")
        elif real != out:
            parts[real] = part
    if target.exists():
        if not target.manifest().plan.merged:
            raise InputError(f"{target.path} holds a run that is no merge. Name another --out.")
    elif out.exists() and (not out.is_dir() or any((out / name).exists() for name in _FILES)):
        raise InputError(
            f"{target.path} holds files that a merge would replace. Name another --out."
        )
    for part in parts.values():
        if part.folder.is_running():
            raise InputError(f"{part} is still running. Wait for it, stop it, or leave it out.")
    return sorted(
        parts.values(),
        key=lambda p: (not p.plan.shard, p.numbers, p.manifest.created, p.manifest.id, str(p)),
    )


def _merge(parts: Sequence[Part], target: Folder) -> Merge:
    notify, out = target.notify, Path(os.path.realpath(target.path))
    before = list(map(_sizes, parts))
    for part in parts:
        _check_at_rest(part)
    check_alike(parts)
    items = all_items(parts)
    run_id = target.manifest().id if target.exists() else uuid.uuid4().hex
    manifest = joined(parts, items, run_id, notify)
    checks, joining = list(_checks(parts)), Joining(parts)

    home = next(path for path in (out, *out.parents) if path.exists())
    draft = Folder(home / f".merge-{uuid.uuid4().hex[:8]}.draft", notify)
    try:
        draft.path.mkdir(mode=0o700)
        draft.save_items(items)
        replace_file(draft.path / CALLS, joining.calls())
        replace_file(draft.path / RESULTS, joining.results(draft, manifest.plan, items))
        held = list(_possibly_spent(parts, joining))
        priced = any(paid.lines for paid in joining.paid)
        replace_file(draft.path / SPEND, chain(held, _settled(draft) if priced else ()))
        for name, lines in ((BATCHES, _batches(parts)), (CHECKS, checks)):
            if lines:
                replace_file(draft.path / name, lines)
        draft.save_manifest(manifest)
        for part, sizes in zip(parts, before, strict=True):
            if _sizes(part) != sizes:
                raise InputError(f"{part} changed during the merge. Merge again when it is idle.")
        _put_in_place(draft.path, out, held)
    except OSError as error:
        raise cannot_write(target.path, error) from None
    finally:
        shutil.rmtree(draft.path, ignore_errors=True)
    numbers = sorted({number for part in parts for number in part.numbers})
    conflicts = sorted(joining.conflicts.values(), key=lambda c: (c.model, c.id or "", c.key))
    return Merge(numbers, joining.duplicates, joining.repeated_judge_calls, conflicts)


def _check_at_rest(part: Part) -> None:
    """Replies that are paid for and not yet in the journal would be bought again."""
    take_in = f"Take them in with `demur resume {part}`, and merge again."
    journal = BatchJournal(part.folder.path, lambda _: None)
    if batches := journal.forgotten():
        raise InputError(batches.complaint())
    if journal.open:
        raise InputError(f"{part} has batches that are still with their providers. {take_in}")
    if any(shelter_of(part.manifest.id).glob("*.jsonl")):
        raise InputError(f"{part} has replies that arrived after a failed write. {take_in}")
    for path in (part.folder.path / name for name in (CALLS, SPEND, BATCHES)):
        if (state := last_line(path)) == "whole":
            raise InputError(
                f"The last line of {path} lacks its line end, and would be lost. "
                f"Repair it with `demur resume {part}`, and merge again."
            )
        if state == "torn":
            part.folder.notify(f"{path}: its last line is torn, and passed over.")


def _sizes(part: Part) -> list[int]:
    paths = (part.folder.path / name for name in _FILES)
    return [path.stat().st_size if path.exists() else 0 for path in paths]


def _put_in_place(draft: Path, out: Path, held: list[bytes]) -> None:
    if not out.exists():
        out.parent.mkdir(parents=True, exist_ok=True)
        draft.rename(out)
        return
    if (out / RESULTS).exists():
        # These hold with the old replies and with the new, so a crash leaves no wrong label.
        replace_file(out / RESULTS, _in_both(draft / RESULTS, out / RESULTS))
    # The rest of the ledger must follow the replies, or a crash would make them look lost.
    replace_file(out / SPEND, held)
    for name in _FILES:
        if (draft / name).exists():
            (draft / name).replace(out / name)


def _in_both(new: Path, old: Path) -> Iterator[bytes]:
    with old.open("rb") as file:
        had = set(map(hash, file))
    with new.open("rb") as file:
        yield from (line for line in file if hash(line) in had)


def _possibly_spent(parts: Sequence[Part], joining: Joining) -> Iterator[bytes]:
    """Each amount is keyed by the folder that risked it, so that a copy of it adds nothing."""
    amounts: Counter[str] = Counter()
    for part, paid in zip(parts, joining.paid, strict=True):
        ledger = Ledger(part.folder.path / SPEND, part.folder.notify)
        hold_lost(part.folder, ledger, paid)
        own: Counter[str] = Counter()
        for key, amount in ledger.held().items():
            own[key if key.startswith(_MERGED) else f"{_MERGED}{part.manifest.id}-{key}"] += amount
        amounts |= own
    return (sealed(Note(key, amount)) for key, amount in amounts.items())


def _settled(merged: Folder) -> Iterator[bytes]:
    """A note for each line that has a cost, so that the ledger will miss one that is lost."""
    for _, _, reply in scan(merged.path / CALLS, Decoder[Reply](Reply), merged.notify):
        if reply.cost_usd and reply.attempts:
            yield sealed(Note(reply.key, -nano(reply.cost_usd)))


def _batches(parts: Sequence[Part]) -> list[bytes]:
    events = (
        scan(part.folder.path / BATCHES, Decoder[Event](Event), part.folder.notify)
        for part in parts
    )
    return list(dict.fromkeys(sealed(event) for own in events for _, _, event in own))


def _checks(parts: Sequence[Part]) -> Iterator[bytes]:
    """Each cell was drawn by a chance of its own, so the shards' draws add up to one."""
    whole = Checks()
    labellers: dict[str, Part] = {}
    for part in parts:
        own = read_checks(part.folder.path / CHECKS, part.folder.notify)
        if own.seed is not None:
            whole.add(Draw(own.seed, max(own.size, whole.size), own.by, [*own.chances.values()]))
        if own.labels:
            whole.labels |= own.labels
            whole.correct |= own.correct
            labellers.setdefault(own.by, part)
    if len(labellers) > 1:
        told = " and ".join(f"by {by!r} in {part}" for by, part in labellers.items())
        raise InputError(
            f"The spot checks are {told}, and a folder has one labeller. "
            f"Move {CHECKS} out of the shards whose labels are not to count."
        )
    by = next(iter(labellers), whole.by)
    if whole.seed is not None:
        yield sealed(Draw(whole.seed, whole.size, by, [*whole.chances.values()]))
    for subject, label in whole.labels.items():
        yield sealed(Check(*subject, label, by, whole.correct[subject]))
