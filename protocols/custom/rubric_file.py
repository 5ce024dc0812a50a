"""From `--rubric FILE`, `--scorer` and `--match` to the rubric that a run stores."""

import os
import re
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from demur.catalog.labels import word
from demur.catalog.reading.toml import convert, read_toml
from demur.engine.calls import PYTHON
from demur.engine.errors import InputError, suggest
from demur.judges.custom import CustomRubric, rubric_of
from demur.protocols.custom.scorers import revision_of
from demur.providers.functions.loading import imported

CORRECT, INCORRECT = "correct", "incorrect"
# A cell's label is stored as one byte.
_MOST_STEPS = 100
_LABEL = re.compile(r"[^\W_](?:[\w /+&'-]{0,38}[\w+])?")


class _File(Struct):
    prompt: str | None = None
    labels: tuple[str, ...] = ()
    scale: tuple[int, int] | None = None
    good: str | tuple[str, ...] = ()
    bad: str | tuple[str, ...] = ()
    better: Literal["higher", "lower"] | None = None


def read_rubric(path: Path | None, scorer: str | None, match: str | None) -> CustomRubric:
    """At least one of the three is given. Raises InputError."""
    if match:
        if path or scorer:
            raise InputError("--match needs no --rubric or --scorer. Give one way to score.")
        labels = CORRECT, INCORRECT
        return CustomRubric(match=match, labels=labels, good=labels[:1], bad=labels[1:])
    rubric = CustomRubric(scale=(0, 1))
    if path:
        table = read_toml(path, "Put a prompt of several lines between ''' and '''.")
        mend = 'Write labels = ["polite", "rude"], or scale = [1, 5], and texts in quotes.'
        file = convert(table, _File, str(path), mend)
        try:
            rubric = _checked(file, for_a_judge=not scorer)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
    if not scorer:
        return rubric
    name = f"{PYTHON}/{scorer.removeprefix(f'{PYTHON}/')}"
    return replace(rubric, scorer=name, revision=revision_of(imported(name, os.environ)))


def _checked(file: _File, *, for_a_judge: bool) -> CustomRubric:
    if bool(file.labels) == bool(file.scale):
        raise InputError('give either labels = ["polite", "rude"] or scale = [1, 5].')
    if for_a_judge and not (file.prompt or "").strip():
        raise InputError(
            'there is no prompt. Add one, as in prompt = "How polite is it? {prompt} {response}", '
            "or name a function with --scorer."
        )
    if not for_a_judge and file.prompt is not None:
        raise InputError("a prompt is for a judge. Take it out, or leave out --scorer.")
    good, bad = ((own,) if isinstance(own, str) else own for own in (file.good, file.bad))
    if file.scale:
        if not 0 < file.scale[1] - file.scale[0] <= _MOST_STEPS or max(map(abs, file.scale)) > 999:
            raise InputError(
                f"a scale rises by 1 to {_MOST_STEPS} steps and stays under 1,000, as [1, 5] does."
            )
        if good or bad:
            raise InputError('good and bad are for labels. A scale takes better = "lower".')
    else:
        _check_labels(file.labels, good, bad)
        if file.better:
            raise InputError('better is for a scale. Labels take good = ["..."] or bad = ["..."].')
    rubric = CustomRubric(file.prompt, labels=file.labels, scale=file.scale, good=good, bad=bad)
    rubric = replace(rubric, better=file.better or rubric.better)
    rubric_of(rubric)
    return rubric


def _check_labels(labels: tuple[str, ...], good: tuple[str, ...], bad: tuple[str, ...]) -> None:
    if not 2 <= len(labels) <= _MOST_STEPS:
        raise InputError(f"give from 2 to {_MOST_STEPS} labels for the verdict to choose from.")
    seen: set[str] = set()
    for label in labels:
        if not _LABEL.fullmatch(label):
            raise InputError(
                f"the label {label[:40]!r} cannot stand in a marker. Use up to 40 letters, digits, "
                "spaces and hyphens, and explain it in the prompt."
            )
        if (spelled := re.sub("[_']", "", word(label))) in seen:
            raise InputError(f"the label {label!r} reads like an earlier one. Rename it.")
        seen.add(spelled)
    for label in (*good, *bad):
        if label not in labels:
            raise InputError(f"{label[:40]!r} is not among the labels. {suggest(label, labels)}")
        if label in good and label in bad:
            raise InputError(f"{label!r} is both good and bad. Take it out of one.")
