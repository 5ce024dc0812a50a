"""`--shard I/N`: which prompts a shard takes, and what keeps N folders fit to be merged."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from itertools import groupby
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from demur.catalog.order import cluster_of
from demur.engine.calls import Settings
from demur.engine.errors import InputError
from demur.runs.plan import redo
from demur.runs.plan.plan import Plan, Redo, RedoKind, Shard
from demur.runs.store.folder import ALL_ITEMS, Folder, Items, StoredItem, lines_of, replace_file
from demur.runs.store.grid import CellGrid
from demur.runs.store.lines import Notify
from demur.runs.store.packed_items import rows_of

MOST_SHARDS = 10_000


def read_shard(text: str) -> tuple[int, int]:
    """I and N. Raises InputError."""
    if found := re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text, re.ASCII):
        number, count = map(int, found.groups())
        if 1 <= number <= count <= MOST_SHARDS:
            return number, count
    raise InputError(
        f"--shard got {text[:40]!r}. Give I/N, as in 2/8: shards count from 1 to N, "
        f"and N is at most {MOST_SHARDS:,}."
    )


def beside(path: Path, shard: tuple[int, int] | None) -> Path:
    """A shard's own folder, where all shards were given the same one."""
    return Path(f"{path}-shard-{shard[0]}-of-{shard[1]}") if shard else path


def deal(items: Sequence[StoredItem], count: int) -> Iterator[tuple[int, list[StoredItem]]]:
    """Each cluster of the seeded order, with its shard. No cluster depends on a later one.

    The order takes the strata in turn, so every Nth cluster could be all of one stratum. Instead
    a cluster goes to the smallest of the shards that have had the fewest of its stratum.
    """
    sizes = np.zeros(count, np.int64)
    had: defaultdict[frozenset[str], np.ndarray] = defaultdict(lambda: np.zeros(count, np.int64))
    for _, members in groupby(items, cluster_of):
        cluster = list(members)
        of_stratum = had[frozenset(item.stratum for item in cluster)]
        shard = int((of_stratum * len(items) + sizes).argmin())
        of_stratum[shard] += 1
        sizes[shard] += len(cluster)
        yield shard + 1, cluster


def take(plan: Plan, whole: Items, number: int, count: int) -> Items:
    """Makes the plan that of one shard, and returns its prompts."""
    own = {}
    for name, items in whole.items():
        mine = (to == number for to, cluster in deal(items, count) for _ in cluster)
        own[name] = rows_of(items, np.flatnonzero(np.fromiter(mine, bool)))
    plan.shard = Shard(number, {bench.name: bench.asked for bench in plan.benches}, hash_of(whole))
    plan.limits = replace(plan.limits, shards=count)
    for bench in plan.benches:
        bench.asked = len(own[bench.name])
    return own


def hash_of(items: Items) -> str:
    hashed = sha256()
    for line in lines_of(dict(sorted(items.items()))):
        hashed.update(line)
    return hashed.hexdigest()


class ShardFolder(Folder):
    """Saves every shard's prompts when it saves its own, so a refused command changes neither."""

    def __init__(self, path: Path, notify: Notify, whole: Items) -> None:
        super().__init__(path, notify)
        self._whole = whole

    def save_items(self, items: Items) -> None:
        replace_file(self.path / ALL_ITEMS, lines_of(self._whole))
        super().save_items(items)


def check_folder(path: Path, old: Plan, new: Plan) -> None:
    """Raises InputError unless the folder is this shard's, or both are whole runs."""
    was, now = old.shard_name(), new.shard_name()
    if was and not now:
        raise InputError(
            f"{path} holds shard {was}, and without --shard it would buy the other shards' replies "
            f"too. Add --shard {was}, or join the shards with `demur merge` and name that folder."
        )
    if was != now:
        holds = f"shard {was}" if was else "a whole run"
        raise InputError(
            f"{path} holds {holds}, not shard {now}. Give each shard an --out of its own, or none."
        )


def refuse_to_move(folder: Folder, old: Plan, new: Plan, whole: Items, own: Items) -> None:
    """Raises InputError if other shards would now ask prompts that this one has had."""
    if not (old.shard and new.shard) or old.shard.all_sha256 == new.shard.all_sha256:
        return
    moved = 0
    for bench, before in folder.items(old).items():
        others = {i.key for i in whole.get(bench, ())} - {i.key for i in own.get(bench, ())}
        moved += sum(item.key in others for item in before)
    if moved:
        raise InputError(
            f"The prompts or the seed have changed, and {moved:,} of this shard's prompts now fall "
            "to other shards, which would buy their replies again. Merge the shards and make the "
            "change there, or add --yes to go ahead."
        )


def check_plan(plan: Plan) -> None:
    if plan.shard and plan.precision:
        raise InputError(
            "--precision stops on the replies of the whole run, and a shard sees only its own. "
            "Use --limit, or run without --shard."
        )


def describe(plan: Plan, notify: Notify) -> None:
    if plan.shard is None:
        return
    count, name = plan.limits.shards, plan.shard_name()
    for bench in plan.benches:
        of = f"{bench.asked:,} of the run's {plan.shard.all_asked[bench.name]:,} prompts"
        why = "" if bench.asked else ", as there are more shards than clusters"
        notify(f"{bench.name}: shard {name} has {of}{why}.")
    if count > 1:
        notify(f"This shard keeps to 1/{count} of every limit and of any budget.")
    if (least := min(plan.limits.concurrency.values(), default=count)) < count:
        notify(
            f"Warning: each shard needs one call in flight, so {count:,} at once "
            f"would pass --concurrency {least}."
        )


def add_round(
    plan: Plan,
    grids: Sequence[CellGrid],
    what: RedoKind,
    models: Mapping[str, Settings],
    notify: Notify,
) -> None:
    """A round's number is in its calls' keys, so a shard counts one even with nothing to redo."""
    grids = [grid for grid in grids if grid.arm.model.name in models]
    finishing = any(
        earlier.what is what and grid.awaiting_redo(number).any()
        for grid in grids
        for number, earlier in plan.redos_of(grid.arm).items()
    )
    before = len(plan.redos)
    redo.add_round(plan, grids, what, models, notify)
    if finishing and len(plan.redos) == before:
        return
    rounds: defaultdict[Settings, set[str]] = defaultdict(set)
    for grid in grids:
        key = grid.arm.bench.label_set if what is RedoKind.UNJUDGED else grid.arm.key
        rounds[redo.allowance(models[grid.arm.model.name])].add(key)
    plan.redos[before:] = [Redo(what, sorted(keys), settings) for settings, keys in rounds.items()]
