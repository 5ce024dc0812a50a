"""Whether folders are shards of one run, and the plan and prompts of that run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass

from msgspec import to_builtins
from msgspec.structs import replace

from demur.engine.errors import InputError, brief
from demur.runs.plan.plan import Merged, Plan, Redo
from demur.runs.shards.sharding import hash_of
from demur.runs.store.folder import (
    ALL_ITEMS,
    ITEM_LINES,
    ITEMS,
    Folder,
    Items,
    Manifest,
    StoredItem,
)
from demur.runs.store.lines import Notify, scan

_NAMED = 4
_VERSION = "the offline judge's version"
_PROMPTS = "the prompts or their framings (by hash)"


@dataclass
class Part:
    """A shard, or an earlier merge, which holds the shards in `numbers` out of `count`."""

    folder: Folder
    manifest: Manifest
    numbers: list[int]
    count: int
    items_sha256: str

    @property
    def plan(self) -> Plan:
        return self.manifest.plan

    def __str__(self) -> str:
        return str(self.folder.path)


def open_part(folder: Folder) -> Part:
    manifest = folder.manifest()
    if shard := manifest.plan.shard:
        return Part(folder, manifest, [shard.number], manifest.plan.limits.shards, shard.all_sha256)
    if merged := manifest.plan.merged:
        numbers = sorted(set(range(1, merged.count + 1)) - set(merged.missing))
        return Part(folder, manifest, numbers, merged.count, hash_of(folder.items(manifest.plan)))
    raise InputError(
        f"{folder.path} is a whole run, not a shard. Merge the folders of `demur run --shard I/N`; "
        "`demur compare` and `demur report` take several whole runs."
    )


def check_alike(parts: Sequence[Part]) -> None:
    """Raises InputError, naming what differs."""
    first, ours = parts[0], _facts(parts[0])
    for part in parts[1:]:
        theirs = _facts(part)
        if differing := [name for name in ours | theirs if ours.get(name) != theirs.get(name)]:
            # What is said of a model or data set that only one has would be noise.
            causes = [n for n in differing if n in ("the models", "the data sets")]
            causes = causes or [n for n in differing if n != _PROMPTS] or differing
            told = [f"{n}: {brief(ours.get(n), 80)} and {brief(theirs.get(n), 80)}" for n in causes]
            if all(name.startswith(_VERSION) for name in causes):
                raise InputError(
                    f"{first} and {part} differ in {told[0]}. Label the older one again: "
                    "`demur judge DIR`, with the run's judges if it had any, and --yes if it is a "
                    "cascade."
                )
            raise InputError(
                f"{first} and {part} are not of the same run. They differ in "
                f"{'; '.join(told[:_NAMED])}. Give every shard the same command but for I in "
                "--shard I/N; stored replies are used again. An earlier merge of another plan "
                "needs another --out."
            )


def _facts(part: Part) -> dict[str, object]:
    """All that decides which cells there are, what they ask, and who labels them."""
    plan = part.plan
    facts: dict[str, object] = {
        "the count of shards": part.count,
        "the data sets": ", ".join(sorted(bench.name for bench in plan.benches)),
        "the models": ", ".join(sorted(model.name for model in plan.models)),
        "--trials": plan.trials,
        "--seed": plan.seed,
        "--snapshot": plan.snapshot,
        _PROMPTS: part.items_sha256[:12],
    }
    for bench in plan.benches:
        name, labels = bench.name, plan.label_sets[bench.label_set]
        facts |= {
            f"the rows of {name}": bench.rows,
            f"the prompts asked of {name} (--limit)": (
                plan.shard.all_asked[name] if plan.shard else bench.asked
            ),
            f"the judges of {name}": ", ".join(labels.names()),
            f"the judge prompt of {name}": f"{labels.rubric} {labels.prompt_sha256[:12]}",
            f"the cascade of {name}": to_builtins(labels.cascade),
            f"{_VERSION} on {name}": labels.offline_version,
        }
        for judge, settings in labels.judges.items():
            own = to_builtins(settings)
            facts |= {f"{key} of the judge {judge} on {name}": own[key] for key in own}
    for arm in plan.arms():
        own = {"the model": arm.model.id, **to_builtins(arm.settings)}
        facts |= {f"{key} of {arm.model.name} on {arm.bench.name}": own[key] for key in own}
    return facts


def all_items(parts: Sequence[Part]) -> Items:
    """From the first folder whose copy is whole."""
    for part in parts:
        items: dict[str, list[StoredItem]] = {bench.name: [] for bench in parts[0].plan.benches}
        path = part.folder.path / (ALL_ITEMS if part.plan.shard else ITEMS)
        for _, _, item in scan(path, ITEM_LINES, part.folder.notify):
            items.setdefault(item.bench, []).append(item)
        if hash_of(items) == part.items_sha256:
            return items
    raise InputError(
        f"{ALL_ITEMS} is lost or damaged in every shard. Give one of them its `demur run` command "
        "again to restore it; the stored replies will be used."
    )


def joined(parts: Sequence[Part], items: Items, run_id: str, notify: Notify) -> Manifest:
    """Raises InputError. Where it changes no score, the first part has its way."""
    plan, count = deepcopy(parts[0].plan), parts[0].count
    present = {number for part in parts for number in part.numbers}
    plan.shard, plan.merged = None, Merged(count, sorted(set(range(1, count + 1)) - present))
    plan.limits = replace(plan.limits, shards=1)
    plan.redos = list(_rounds(parts))
    for bench in plan.benches:
        bench.asked = len(items[bench.name])
    budgets = {part.plan.budget_usd for part in parts}
    plan.budget_usd = min((budget for budget in budgets if budget is not None), default=None)
    if len(budgets) > 1:
        notify(f"The shards' budgets differ. The merge has the lowest, ${plan.budget_usd:g}.")
    manifest = Manifest(id=run_id, created=min(part.manifest.created for part in parts), plan=plan)
    servers: dict[str, Part] = {}
    for part in parts:
        own = part.plan
        plan.label_sets |= own.label_sets
        plan.prices, plan.list_prices = own.prices | plan.prices, own.list_prices | plan.list_prices
        plan.withheld += [name for name in own.withheld if name not in plan.endpoints]
        plan.endpoints = own.endpoints | plan.endpoints
        for name, past in own.past_settings.items():
            known = plan.past_settings.setdefault(name, [])
            known += [settings for settings in past if settings not in known]
        manifest.reusing = sorted({*manifest.reusing, *part.manifest.reusing})
        manifest.base_urls = part.manifest.base_urls | manifest.base_urls
        for name, served in part.manifest.served_models.items():
            first = servers.setdefault(name, part)
            if (other := manifest.served_models.setdefault(name, served)) != served:
                raise InputError(
                    f"{name} was served by {other!r} in {first} and by {served!r} in {part}. "
                    "Leave out the shard that had the wrong model, and run it in a new folder."
                )
    return manifest


def _rounds(parts: Sequence[Part]) -> Iterator[Redo]:
    """A shard may lack the last rounds, whose cells are then still to do."""
    rounds: defaultdict[int, list[tuple[Part, Redo]]] = defaultdict(list)
    for part in parts:
        for number, redo in enumerate(part.plan.redos, 1):
            rounds[number].append((part, redo))
    for number, ((first, ours), *others) in rounds.items():
        for part, theirs in others:
            if (ours.what, ours.settings) != (theirs.what, theirs.settings):
                a, b = (f"{r.what} {to_builtins(r.settings) or ''}".strip() for r in (ours, theirs))
                raise InputError(
                    f"{first} and {part} differ in round {number} of --redo: {a} and {b}. "
                    "Leave out one of them, and finish the merged folder with `demur resume`."
                )
        yield replace(ours, keys=sorted({k for _, redo in rounds[number] for k in redo.keys}))
