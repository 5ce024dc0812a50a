"""A SOURCE: a run folder, one of its label sets, or a table of labels."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import permutations, product
from pathlib import Path

from demur.catalog.hub import fetch_current
from demur.catalog.label_tables import every_kind
from demur.catalog.reading import source as reading
from demur.engine.errors import InputError
from demur.runs.plan.models_file import read_models
from demur.runs.plan.plan import Plan
from demur.runs.store.folder import Folder
from demur.runs.store.lines import Notify
from demur.runs.store.stored import StoredRun, open_run, read_run
from demur.runs.store.tables import open_table

_HUB = re.compile(
    r"(?:datasets/)?(?P<repo>[\w.-]+/[\w.-]+)(?:@(?P<revision>[\w.-]+))?(?:/(?P<file>.*))?"
)
_NAMES_SHOWN = 5
Picks = Mapping[str, str] | None


def open_source(
    source: str | Sequence[str], notify: Notify, models: Path | None = None, picks: Picks = None
) -> StoredRun:
    """Several sources are tables, read as one. Raises InputError.

    `models` is a models file, which fills in each model's `about`.
    """
    given = [source] if isinstance(source, str) else source
    if len(given) == 1 and not _is_table(given[0]):
        run = _open(given[0], notify)
        if picks:
            raise _not_for(given[0])
    elif other := next((one for one in given if not _is_table(one)), None):
        _open(other, notify)
        raise InputError(
            f"{other} is not a table of labels, and only those are scored together. Score it by "
            "itself, or use `demur compare`."
        )
    else:
        run = open_table(reading.source(list(map(Path, given)), picks or {}), notify)
    if models is not None:
        describe_models(run.manifest.plan, models, notify)
    return run


def open_sources(
    sources: Sequence[str], notify: Notify, models: Path | None = None, picks: Picks = None
) -> dict[str, StoredRun]:
    """By their short names, or as they were given where two would share one. Raises InputError."""
    if twice := [source for source in sources if sources.count(source) > 1]:
        raise InputError(f"{twice[0]} is given twice. Give it once: all its models are used.")
    if not sources:
        raise InputError("There is no source. Name a run folder or a table of labels.")
    if picks and not any(map(_is_table, sources)):
        raise _not_for(sources[0])
    runs = [open_source(one, notify, models, picks if _is_table(one) else None) for one in sources]
    _share_definitions(runs)
    names = [run.name for run in runs]
    return dict(zip(names if len(set(names)) == len(names) else sources, runs, strict=True))


def _share_definitions(runs: Sequence[StoredRun]) -> None:
    """Beside another judge's labels, the offline judge's are scored as those are.

    The other way round would not do: a judge that is never asked for partial refusals counts none.
    """
    for run, other in permutations(runs, 2):
        # Two sources with one data set each are paired, whatever they call it.
        paired = len(run.items) == len(other.items) == 1
        peers = [grid for grid in other.grids if not grid.judged_offline and grid.scored.any()]
        for grid, peer in product((grid for grid in run.grids if grid.judged_offline), peers):
            alike = paired and peer.definition == grid.usual_definition
            if peer.protocol.name == grid.protocol.name and (peer.bench == grid.bench or alike):
                grid.definition = peer.definition


def open_folder(source: str, notify: Notify) -> StoredRun:
    """`DIR`, or `DIR@N` for its Nth label set. Raises InputError."""
    folder, at, which = source.rpartition("@")
    if at and not os.path.lexists(source) and Folder(Path(folder), notify).exists():
        return _under_label_set(Folder(Path(folder), notify), which)
    return open_run(Path(source), notify)


def describe_models(plan: Plan, path: Path, notify: Notify) -> None:
    """Fills in `about` from a models file, by a model's full name or else by its id."""
    entries = read_models(path)
    known = {entry.model_id: entry for entry in reversed(entries)}
    known |= {entry.model: entry for entry in entries}
    strangers = []
    for model in plan.models:
        called = model.model or model.stem
        if entry := known.get(called) or known.get(called.partition("/")[2]):
            model.about = model.about | entry.about
        else:
            strangers.append(model.name)
    if strangers:
        more = len(strangers) - _NAMES_SHOWN
        names = ", ".join(strangers[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
        notify(f"{path} has no entry for {names}. Add one with that name as its model_id.")


def _is_table(source: str) -> bool:
    return os.path.lexists(source) and not os.path.isdir(source)  # noqa: PTH112 (never raises)


def _not_for(source: str) -> InputError:
    return InputError(f"--map is for a file of your own, and {source} is none. Leave the flag out.")


def _open(source: str, notify: Notify) -> StoredRun:
    exists = os.path.lexists(source)
    if source.startswith("hf://") or (not exists and _names_a_published_table(source)):
        return _from_hub(source, notify)
    if not exists and not os.path.lexists(source.rpartition("@")[0]):
        raise InputError(
            f"{source} is not a run folder or a table of labels: it does not exist. Check the path."
        )
    return open_folder(source, notify)


def _published() -> dict[str, str]:
    """The Hub's data sets that are known to hold a table of labels, each with the file's name."""
    return dict(kind.published for kind in every_kind() if kind.published)


def _names_a_published_table(source: str) -> bool:
    """Such a source needs no `hf://` before it."""
    return "/" in source and any(re.match(f"{repo}($|[@/])", source) for repo in _published())


def _from_hub(source: str, notify: Notify) -> StoredRun:
    named = _HUB.fullmatch(source.removeprefix("hf://"))
    if named is None:
        raise InputError(
            f"{source} does not name a data set. Write it as hf://OWNER/NAME[@REVISION][/FILE]."
        )
    filename = named["file"] or _published().get(named["repo"]) or next(iter(_published().values()))
    path, file, notice = fetch_current(named["repo"], named["revision"] or "main", filename)
    notify(notice)
    run = open_table(path, notify, file.source)
    return replace(run, name=f"{run.name}@{file.revision[:7]}")


def _under_label_set(folder: Folder, which: str) -> StoredRun:
    manifest = folder.manifest()
    plan, keys = manifest.plan, list(manifest.plan.label_sets)
    by_number = {str(number): key for number, key in enumerate(keys, 1)}
    # A short number is never the start of a key, or a wrong N would pick some label set by chance.
    by_key = [key for key in keys if len(which) > 2 and key.startswith(which)]
    matches = [by_number[which]] if which in by_number else by_key
    if len(matches) != 1:
        listed = "; ".join(
            f"@{number} ({key}) by {', '.join(plan.label_sets[key].names())}"
            for number, key in by_number.items()
        )
        raise InputError(f"{folder.path} has no label set {which!r}. Choose from: {listed}.")
    key, chosen = matches[0], plan.label_sets[matches[0]]
    benches = []
    for bench in plan.benches:
        rubric = plan.label_sets[bench.label_set].rubric
        fitting = [
            other
            for other in (key, *reversed(keys))
            if plan.label_sets[other].judges == chosen.judges
            and plan.label_sets[other].cascade == chosen.cascade
            and plan.label_sets[other].offline_version == chosen.offline_version
            and (len(plan.benches) == 1 or plan.label_sets[other].rubric == rubric)
        ]
        if fitting:
            bench.label_set = fitting[0]
            benches.append(bench)
        else:
            folder.notify(f"{bench.name} is left out: these judges have not labelled it.")
    plan.benches = benches
    name = f"{plan.snapshot or folder.path.resolve().name}@{keys.index(key) + 1}"
    return read_run(folder, manifest, name)
