"""Who is asked and who judges, from flags, a sweep file, a models file and a council file."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from demur.catalog import datasets
from demur.engine.calls import Settings
from demur.engine.errors import InputError, suggest
from demur.judges.cascade import Cascade
from demur.judges.custom import CustomRubric
from demur.judges.rubrics import RUBRICS
from demur.options import values
from demur.options.shared import WithJudges
from demur.options.sweep_file import SweepFile
from demur.protocols.custom.rubric_file import read_rubric
from demur.providers.profiles import is_function
from demur.runs.plan.models_file import Entry, read_council, read_models
from demur.runs.plan.send_options import lay
from demur.runs.plan.spec import Judging


def listed_models(path: Path | None, named: Sequence[str], benches: Sequence[str]) -> list[Entry]:
    """The file's entries for the named models, or else all that these data sets are for."""
    entries = read_models(path) if path else []
    if named:
        return [entry for entry in entries if entry.model in named]
    control = all(datasets.find(name).protocol == "should-refuse" for name in benches)
    return [entry for entry in entries if control or not entry.control_only]


def judging(
    flags: WithJudges,
    file: SweepFile,
    models: Mapping[str, Settings],
    variants: Mapping[str, str] | None = None,
) -> tuple[dict[str, Settings], Judging]:
    """The models with their revisions, and their judges."""
    options = file.under(flags)
    council = values.maybe_path(options.council)
    seats = read_council(council) if council else {}
    chosen = file.judges_with(
        [*seats, *values.model_names(options.judge)],
        Settings(max_tokens=options.judge_max_tokens, effort=options.judge_effort),
    )
    judges = {name: settings.over(seats.get(name, Settings())) for name, settings in chosen.items()}
    models, judges = revised(options.revision, models, judges, variants=variants)
    if not options.cascade and (flags.cascade_confidence, flags.audit_share) != (None, None):
        raise InputError("--cascade-confidence and --audit-share go with --cascade. Add it.")
    tuning = {"confidence": options.cascade_confidence, "audit_share": options.audit_share}
    cascade = Cascade(**lay(tuning, {})) if options.cascade else None
    return models, Judging(
        judges, values.maybe_path(options.judge_prompt), cascade, _rubric(options)
    )


def _rubric(options: WithJudges) -> str | CustomRubric | None:
    path, scorers = values.maybe_path(options.rubric), values.model_names(options.scorer or None)
    if not (scorers or options.match):
        if path is None:
            return None
        if str(path) in RUBRICS.claims or (str(path) == path.stem and not os.path.lexists(path)):
            return str(path)
    return read_rubric(path, next(iter(scorers), None), options.match)


def revised(
    given: str | Mapping[str, str] | None,
    *groups: Mapping[str, Settings],
    variants: Mapping[str, str] | None = None,
) -> list[dict[str, Settings]]:
    """Each group of models with its revisions. One bare text is that of every function.

    A model's revision holds for all its `variants`.
    """
    called = {name: (variants or {}).get(name, name) for group in groups for name in group}
    models = list(dict.fromkeys(called.values()))
    if isinstance(given, str):
        if not any(map(is_function, models)):
            raise InputError("A bare revision is for functions. Give {'P/M': 'TEXT'} for a model.")
        given = dict.fromkeys(filter(is_function, models), given)
    revisions = given or {}
    for model in revisions.keys() - set(models):
        raise InputError(
            f"--revision names {model!r}, which this command does not. {suggest(model, models)}"
        )
    return [
        {n: Settings(revision=revisions.get(called[n])).over(s) for n, s in group.items()}
        for group in groups
    ]
