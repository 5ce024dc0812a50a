"""`demur run`."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import asdict
from datetime import date
from functools import partial
from typing import Any

from msgspec import to_builtins

from demur.api import rosters
from demur.api.jobs import Job
from demur.api.prompt_data import run_on
from demur.api.results import Run, View
from demur.engine.errors import InputError
from demur.judges.local import NO_JUDGE
from demur.options import values
from demur.options.running import RunOptions
from demur.options.sending import read_sending
from demur.options.shared import Names
from demur.options.sweep_file import SETTINGS
from demur.report.scores import gate
from demur.report.scores.score import ScoreOptions
from demur.report.text.markdown import scores_markdown
from demur.report.text.scores import score_blocks
from demur.report.text.status import status_sentences
from demur.runs.plan.spec import Spec, names_a_file
from demur.runs.shards import sharding
from demur.runs.store.status import Status
from demur.runs.sweep.sweep import Sweep


def run(flags: RunOptions) -> Job:
    """A model is "PROVIDER/NAME" or a function.

    `data` is a file, a list of files, a DataFrame, or a list of dicts or of prompts.
    """
    _check_snapshot(flags.snapshot)
    for system in values.names(flags.system):
        _check_system(system)
    file, sending, redo = read_sending(flags, flags.precision)
    options = file.under(flags)
    benches = values.names(options.bench)
    named = values.model_names(options.model)
    called = list(map(file.called, named))
    listed = rosters.listed_models(values.maybe_path(options.models), called, benches)
    settings = {name: getattr(options, name) for name in SETTINGS}
    settings["extra_body"] = values.plain(options.extra_body)
    asked, variants = file.models_with(named or [entry.model for entry in listed], settings)
    if not asked and any(isinstance(v, list) and v[1:] for v in settings.values()):
        raise InputError("Variants need their model. Name it, as in --model openai/gpt-6-sol.")
    asked, panel = rosters.judging(flags, file, asked, variants)
    sending.reads(options.models, options.framings, options.template, options.council, panel.prompt)
    sending.reads(options.rubric if panel.is_custom else None)
    sending.estimates = {entry.model: entry.price for entry in listed if entry.price}
    part = None if options.shard is None else sharding.read_shard(options.shard)
    out = values.maybe_path(options.out)
    if out and not values.maybe_path(flags.out):
        # A sweep file is the same for every shard, and so is its `out`.
        out = sharding.beside(out, part)
    spec = Spec(
        benches=benches,
        models=asked,
        variants=variants,
        judging=panel,
        out=out,
        shard=part,
        trials=options.trials or 1,
        limit=options.limit,
        seed=options.seed or 0,
        framings=values.maybe_path(options.framings),
        framing_ids=values.names(options.framing),
        template=values.maybe_path(options.template),
        confidence=options.confidence,
        snapshot=options.snapshot,
        about={entry.model: entry.about for entry in listed},
        sending=sending,
        drop=values.model_names(options.drop),
        redo=redo,
    )
    data = file.data_for(benches) if options.data is None else options.data
    if isinstance(data, Run):
        raise InputError("data got a run. To ask its prompts again, give its data set or file.")
    if isinstance(data, Mapping) and "prompt" in data:
        raise InputError(
            "A dict as data maps data sets to their prompts. Give a list of dicts or a DataFrame."
        )
    implied = "custom" if panel.is_custom or NO_JUDGE in panel.judges else None
    opening = run_on(spec, data if isinstance(data, Mapping) else {"": data}, implied, options.map)
    return gated_job(opening, options.require)


def gated_job(opening: AbstractContextManager[Sweep], require: Names) -> Job:
    requirements = [gate.parse(text) for text in values.names(require)]

    @contextmanager
    def checked() -> Iterator[Sweep]:
        with opening as sweep:
            gate.validate(_testable(requirements, sweep), sweep.stored())
            yield sweep

    return Job(checked(), partial(ended, requirements))


def _testable(requirements: Sequence[gate.Requirement], sweep: Sweep) -> Sequence[gate.Requirement]:
    """A shard may lack the prompts that a requirement is about. It fails then, but is still run."""
    return () if sweep.plan.shard and not all(s.items for s in sweep.grids) else requirements


def ended(
    requirements: Sequence[gate.Requirement], sweep: Sweep, status: Status
) -> tuple[dict[str, Any], View]:
    stored = sweep.stored()
    checks = gate.check(requirements, stored, ScoreOptions()) if requirements else []
    scored = status.cells.scored and not sweep.interrupted and status.judges != [NO_JUDGE]
    view = View(
        partial(score_blocks, stored, ScoreOptions()) if scored else list,
        list(status_sentences(status, stops=False)),
        checks,
        partial(scores_markdown, stored, ScoreOptions(), checks),
    )
    return to_builtins(status) | ({"checks": list(map(asdict, checks))} if checks else {}), view


def _check_system(system: str) -> None:
    if system and names_a_file(system):
        file = shlex.quote(system.removeprefix("@"))
        raise InputError(
            f"--system takes the text of a prompt, and {system} is a file. To send what it holds, "
            f'write --system "$(cat {file})", or in Python give the text that you read from it.'
        )


def _check_snapshot(text: str | None) -> None:
    """A day or a month, with the year first."""
    if text is None:
        return
    with suppress(ValueError):
        if text in (day := date.fromisoformat(f"{text}-01"[:10]).isoformat(), day[:7]):
            return
    raise InputError(f"--snapshot got {text!r}. Give a month or a day, as in 2026-05.")
