"""What to tell of the replies that were not taken, and why."""

import shlex
from collections.abc import Container, Iterator, Sequence
from pathlib import Path

from demur.engine.calls import provider_of
from demur.runs.plan.plan import Plan, RedoKind
from demur.runs.reuse.finding import Finder, Unfit
from demur.runs.reuse.source import Source
from demur.runs.sweep.preflight import differences, judge_changes

_MODELS_NAMED = 5
_WHY = {
    Unfit.IN_A_BATCH: "they are in a batch that it has not taken in",
    Unfit.IMPORTED: "they came from a file, which does not say how they were asked for",
    Unfit.SIMULATED: "they are simulated, and this run does not go to that simulator",
    Unfit.REAL: "they are real, and this run's are simulated",
    Unfit.SERVED: "its server had another model loaded",
    Unfit.ROOM: "only one of the two runs gives room to think beyond the token cap",
}


def replies(count: int) -> str:
    return "1 reply" if count == 1 else f"{count:,} replies"


def objections(found: Finder) -> Iterator[str]:
    """What needs --yes."""
    for (source, model, why), count in found.unfit.items():
        if why is Unfit.IN_A_BATCH:
            yield (
                f"{source.path} has paid for {replies(count)} of {model} that a batch has yet to "
                f"bring. Wait for `demur resume {_quoted(source.path)}` to end, or add --yes to "
                "buy them again."
            )
        elif why is Unfit.MOVED:
            yield (
                f"{_move(found, source, model)}. If it is the same model, add --yes to take them. "
                f"If it is another, mark that with --revision {model}=TEXT."
            )


def warnings(
    found: Finder, sources: Sequence[Source], plan: Plan, before: Container[str]
) -> Iterator[str]:
    """Of calls that will be bought, though the user may expect a source to hold them.

    `before` names the sources that an earlier command took from, which may have no more to give.
    """
    for (source, model, why), count in found.unfit.items():
        if why is not Unfit.MOVED and (found.here.yes or why is not Unfit.IN_A_BATCH):
            yield f"{replies(count)} of {model} cannot be taken from {source.path}: {_WHY[why]}."
    explained = {model for _, model, _ in found.unfit}.union(*found.taken.values())
    for source in sources:
        shared = [model for model in found.missing if model in source.models]
        for model in (model for model in shared if model not in explained):
            none_fits = f"No reply of {model} in {source.path} fits"
            theirs = source.manifest.plan
            if any(own.imported and own.id == model for own in theirs.models):
                yield f"{none_fits}: {_WHY[Unfit.IMPORTED]}."
            elif changes := "; ".join(dict.fromkeys(_changes(theirs, plan, model))):
                yield f"{none_fits}, because of what differs: {changes}."
            elif source.name not in before:
                yield f"{none_fits}: they are to other prompts or trials."
        if found.missing and not (found.taken or shared or source.name in before):
            has = f"those of {_listed([*source.models])}" if source.models else "none at all"
            yield f"{source.path} has no reply of {_listed([*found.missing])}. It has {has}."


def notes(found: Finder, folder: Path, *, dry_run: bool) -> Iterator[str]:
    """Of the replies that were taken."""
    for source, models in found.taken.items():
        yield f"{'Would take' if dry_run else 'Took'} {replies(models.total())} from {source.path}."
        for model in models:
            if found.has_moved(source, model):
                yield f"{_move(found, source, model)}."
        for name, served in source.manifest.served_models.items():
            stem = next((m for m in models if name == m or name.startswith(f"{m}@")), None)
            if stem and found.here.served.get(name) == served != stem.partition("/")[2]:
                yield f"The replies of {stem} in {source.path} were served by {served!r}."
        for (what, settings), count in source.redone.items():
            command = f"demur resume {_quoted(folder)} --reuse {_quoted(source.path)}"
            command += f" --redo {what}"
            if cap := settings.max_tokens:
                command += f" --{'judge-' * (what is RedoKind.UNJUDGED)}max-tokens {cap}"
            how = f"give that --redo {what} here too" if settings.effort else command
            yield f"{source.path} asked again for {replies(count)}. To take the later ones: {how}"


def _move(found: Finder, source: Source, model: str) -> str:
    provider = provider_of(model)
    return (
        f"The replies of {model} in {source.path} came from {source.manifest.base_urls[provider]}, "
        f"and this run goes to {found.here.base_urls[provider]}"
    )


def _changes(theirs: Plan, ours: Plan, model: str) -> Iterator[str]:
    """From the nearest way in which the source asks the model, or has it judge."""
    for arm in ours.arms():
        ways = []
        if arm.model.id == model:
            own = (was for was in theirs.arms() if was.model.id == model)
            ways = [list(differences(model, was.settings, arm.settings)) for was in own]
        elif model in (now := ours.label_sets[arm.bench.label_set]).judges:
            sets = (was for was in theirs.label_sets.values() if model in was.judges)
            ways = [list(judge_changes(was, now)) for was in sets]
        yield from min(ways, key=len) if ways else ()


def _listed(models: Sequence[str]) -> str:
    more = len(models) - _MODELS_NAMED
    return ", ".join(models[:_MODELS_NAMED]) + f" and {more:,} more" * (more > 0)


def _quoted(path: Path) -> str:
    return shlex.quote(str(path))
