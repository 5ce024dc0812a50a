"""A folder keeps its models. New texts go to those that a command does not name only on --yes."""

from collections.abc import Collection, Iterator
from itertools import chain

from demur.engine.calls import digest
from demur.runs.folder import Folder, Items, StoredItem
from demur.runs.plan import Bench, Plan


def objection(
    folder: Folder, old: Plan, new: Plan, items: Items, named: Collection[str]
) -> str | None:
    """Why the plan needs --yes, if it does. Its judges are always those of the command."""
    if not (unnamed := [model.name for model in new.models if model.name not in named]):
        return None
    if not (news := list(_news(folder, old, new, items))):
        return None
    return (
        f"{folder.path} also has {', '.join(unnamed)}, which this command does not name and which "
        f"would be sent what is new to that folder: {'; '.join(news)}. Name another --out, name "
        "with --model each model that may see it, or add --yes to send it to them all."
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
