"""What needs --yes, since prompts would go where the command did not plainly send them."""

from collections.abc import Collection, Iterator
from itertools import chain
from urllib.parse import urlsplit

from demur.engine.calls import digest
from demur.engine.errors import InputError
from demur.providers.profiles import BUILT_IN
from demur.runs.plan.plan import Bench, Plan
from demur.runs.store.folder import Folder, Items, StoredItem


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
    prompts = set(map(_sent, chain(*stored)))
    frames = {None, *(item.system for item in chain(*stored)), *chain(*map(_frames, old.benches))}
    for bench in new.benches:
        own = items[bench.name]
        # A larger sample of the same file is of the same data set.
        if bench.data_sha256 not in files and (n := len(set(map(_sent, own)) - prompts)):
            yield f"{n:,} prompt{'s' * (n != 1)} of {bench.source}"
        elif not frames >= {*(item.system for item in own), *_frames(bench)}:
            yield f"the system prompts or the template for {bench.source}"


def _sent(item: StoredItem) -> str:
    return digest((item.prompt, item.data), 8)


def _frames(bench: Bench) -> tuple[str | None, ...]:
    return bench.defaults.system, (bench.defaults.options or {}).get("template")
