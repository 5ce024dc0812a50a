"""Writes the figures of some sources to a folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Unpack

from demur.catalog.errors import InputError, suggest
from demur.report.figures.choosing import Known, attempted
from demur.report.figures.drawing import FORMATS, Drawing
from demur.runs.store.outputs import check_output
from demur.runs.store.stored import StoredRun


def saved(
    runs: Mapping[str, StoredRun],
    to: Path,
    formats: Sequence[str] = FORMATS,
    only: Sequence[str] = (),
    definition: str | None = None,
    **known: Unpack[Known],
) -> tuple[list[tuple[Drawing, list[Path]]], dict[str, str]]:
    """Each figure beside its files, the most telling first, and why others are absent.

    `only` keeps the figures that have one of these names, or else have it in their names.
    Raises InputError or WriteError.
    """
    kinds = list(dict.fromkeys(kind.strip().lstrip(".").lower() for kind in formats))
    if not kinds or not set(kinds) <= set(FORMATS):
        raise InputError(f"--format {','.join(formats)}: choose from {', '.join(FORMATS)}.")
    every, absent = attempted(runs, definition, **known)
    chosen = _chosen(every, absent, only)
    try:
        to.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"--to {to}: cannot make this folder ({error.strerror}). Name another."
        ) from None
    found = [(one, [to / f"{one.name}.{kind}" for kind in kinds]) for one in chosen]
    for path in (path for _, paths in found for path in paths):
        check_output(path, "--to", [run.folder.path for run in runs.values()])
    for one, paths in found:
        one.save(*paths)
    return found, absent


def _chosen(
    every: Sequence[Drawing], absent: Mapping[str, str], only: Sequence[str]
) -> list[Drawing]:
    if not every:
        raise InputError(
            "There is nothing to draw. Give a source with scored replies to an over-refusal, "
            "tiered or grounded data set, or a folder of `demur verify`."
        )
    names, kept = [one.name for one in every], set()
    for wanted in only:
        found = [name for name in names if wanted.lower() in name]
        if not found:
            for name, cause in absent.items():
                if wanted.lower() in name:
                    raise InputError(f"--only {wanted}: {name} cannot be drawn: {cause}.")
            raise InputError(f"--only {wanted}: there is no such figure. {suggest(wanted, names)}")
        kept |= {wanted} if wanted in names else set(found)
    return [one for one in every if not only or one.name in kept]
