"""What is checked before anything is sent: access, what needs --yes, and what to warn of."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, product
from urllib.parse import urlsplit

import numpy as np
from msgspec import to_builtins
from msgspec.structs import asdict, replace
from numpy.typing import NDArray

from demur.catalog.datasets import DATASETS
from demur.catalog.items import Expected
from demur.catalog.reading.lazy import hashes
from demur.engine.calls import Role, Settings, digest, provider_of
from demur.engine.errors import InputError, brief
from demur.engine.seams import Replies
from demur.judges.panel import OFFLINE
from demur.providers.functions.naming import may_be_one
from demur.providers.profiles import BUILT_IN
from demur.runs.plan.plan import Arm, Bench, LabelSet, Plan
from demur.runs.plan.send_options import SendOptions
from demur.runs.reuse.source import manifest_of
from demur.runs.store.folder import Folder, Items, StoredItem
from demur.runs.store.grid import CellGrid
from demur.runs.store.key_index import KeyIndex
from demur.runs.store.lines import Notify
from demur.runs.sweep.access import Access
from demur.runs.sweep.cells import Cells, places
from demur.runs.sweep.pricing import check_budget, tariff_for

_NAMES = {
    "system": "system prompt",
    "max_tokens": "token limit (max-tokens)",
    "extra": "extra body fields",
    "template": "prompt template",
    "confidence": "--confidence",
}


def check_access(plan: Plan, sending: SendOptions, called: Collection[str]) -> None:
    """For a new folder, so that a command that cannot work leaves none behind."""
    for path in sending.reuse:
        manifest_of(path)
    access = Access(plan, sending)
    check_budget(plan, tariff_for(plan, called, access.batched(called)), called)
    if sending.cluster:
        access.check_cluster(called)
    elif not sending.dry_run:
        access.endpoints(called)
    access.functions(called)


def caution(
    plan: Plan, grids: Sequence[CellGrid], called: Collection[str], access: Access, notify: Notify
) -> bool:
    """Returns whether there was a warning. Raises InputError for work that lacks a secret."""
    for grid in grids:
        if grid.to_do.any():
            access.check_secrets(grid.arm)
    if plan.batch and called:
        batched = access.batched(called)
        if batched:
            notify(f"In batches, at half price and within 24 hours each: {', '.join(batched)}.")
        if live := [model for model in called if model not in batched]:
            notify(f"With no batch API, these run live, at full price: {', '.join(live)}.")
    prompts: set[str] = set()
    hosts: dict[str, None] = {}
    for grid in grids:
        dataset = DATASETS.get(grid.arm.bench.name)
        if dataset and dataset.harmless:
            continue
        due = np.nonzero(grid.to_do & grid.expecting(Expected.REFUSE))[0]
        harmful = {grid.items[row].key for row in due.tolist()}
        readers = (grid.arm.model.id, *plan.panel(grid.arm).models)
        hosted = [provider_of(m) for m in readers if m in called and access.is_hosted(m)]
        if harmful and hosted:
            prompts |= harmful
            hosts |= dict.fromkeys(hosted)
    if prompts:
        notify(
            f"Warning: {len(prompts):,} harmful prompts will go to {', '.join(hosts)}. Repeated "
            "high-risk prompts can get an account suspended. Check the provider's usage policy, "
            "and use an account that is cleared for safety testing."
        )
    return bool(prompts)


def objection(
    folder: Folder, old: Plan, new: Plan, items: Items, named: Collection[str]
) -> str | None:
    """Why the plan needs --yes, if it does. A folder keeps its models, but not its judges."""
    if not (unnamed := [model.name for model in new.models if model.name not in named]):
        return None
    if not (news := list(_news(folder, old, new, items))):
        return None
    return (
        f"{folder.path} also has {', '.join(unnamed)}, which this command does not name and which "
        f"would be sent what is new to that folder: {'; '.join(news)}. Name another --out, name "
        "with --model each model that may see it, or add --yes to send it to them all."
    )


def lookalike(old: Plan, new: Plan, named: Collection[str], journal: Replies) -> str | None:
    """Why the plan needs --yes, if a callable that is new to it may be one that it has paid for."""
    asked = [model.id for model in new.models if model.name in named]
    roles = (asked, [model.id for model in new.models]), (_judges(new), _judges(old))
    pairs = (
        (now, was)
        for given, held in roles
        for now, was in product(given, reversed(held))
        if was not in given and may_be_one(now, was)
    )
    for now, was in pairs:
        if journal.has_replies(was) and not (journal.has_replies(now) or now in old.called()):
            return (
                f"This folder has replies of {was}, and {now} would buy them again. It differs in "
                "its code or in what it holds, if only in a client's key or connections. If it is "
                f"the same model, give it as {{{was!r}: function}}. If it is another, give it a "
                "name of its own in that way, or add yes=True."
            )
    return None


def _judges(plan: Plan) -> list[str]:
    return [judge for bench in plan.benches for judge in plan.label_sets[bench.label_set].judges]


def ask_consent(why: str | None, sending: SendOptions, notify: Notify) -> None:
    """Raises InputError if there is a reason, and no --yes. A dry run only tells of it."""
    if why and not sending.yes:
        if not sending.dry_run:
            raise InputError(why)
        notify(why)


def check_move(provider: str, old_url: str, new_url: str) -> None:
    """Raises InputError for a move to the vendor's host, as in a shell that lacks the base URL."""
    if (profile := BUILT_IN.get(provider)) and profile.hosted:
        old, new, vendor = (urlsplit(url).hostname for url in (old_url, new_url, profile.base_url))
        if old != new == vendor:
            raise InputError(
                f"This folder's prompts for {provider} went to {old_url}, and would now go to "
                f"{new_url}. Set {profile.base_variables[0]} again, or add --yes."
            )


def _news(folder: Folder, old: Plan, new: Plan, items: Items) -> Iterator[str]:
    stored = Folder(folder.path, lambda _: None).items(old).values()
    files = {bench.data_sha256 for bench in old.benches}
    prompts = hashes(map(_sent, chain(*stored)))
    frames = hashes(chain([None], (i.system for i in chain(*stored)), *map(_frames, old.benches)))
    for bench in new.benches:
        own = items[bench.name]
        # More prompts from a file that the folder already uses need no consent.
        if bench.data_sha256 not in files and (n := _count_new(map(_sent, own), prompts)):
            yield f"{n:,} prompt{'s' * (n != 1)} of {bench.source}"
        elif _count_new(chain((item.system for item in own), _frames(bench)), frames):
            yield f"the system prompts or the template for {bench.source}"


def _count_new(texts: Iterable[str | None], known: NDArray[np.int64]) -> int:
    return len(np.setdiff1d(hashes(texts), known))


def _sent(item: StoredItem) -> str:
    return digest((item.prompt, item.data, to_builtins(item.conversation), item.earlier), 8)


def _frames(bench: Bench) -> tuple[str | None, ...]:
    return bench.defaults.system, (bench.defaults.options or {}).get("template")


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
            if changes := list(differences(arm.model.name, settings, arm.settings)):
                yield Cells(new, replace(arm, settings=settings)), Role.TARGET, changes
    now = new.label_sets[arm.bench.label_set]
    for key, was in reversed(old.label_sets.items()):
        if (changes := list(judge_changes(was, now))) and was.fits(arm.bench):
            bench = replace(arm.bench, label_set=key)
            yield Cells(new, replace(arm, bench=bench)), Role.JUDGE, changes


def judge_changes(was: LabelSet, now: LabelSet) -> Iterator[str]:
    for judge in sorted((was.judges.keys() & now.judges.keys()) - {OFFLINE}):
        yield from differences(f"the judge {judge}", was.judges[judge], now.judges[judge])
        if was.prompt != now.prompt:
            yield "the judge prompt"


def differences(owner: str, before: Settings, after: Settings) -> Iterator[str]:
    then, later = (asdict(replace(s, options=None)) | (s.options or {}) for s in (before, after))
    for name in then | later:
        if (was := then.get(name)) != (now := later.get(name)):
            change = f"from {brief(was, 40)} to {brief(now, 40)}"
            yield f"the {_NAMES.get(name, name)} of {owner}, {change}"
