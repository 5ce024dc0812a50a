"""`demur run`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict
from functools import partial
from typing import Annotated, Any, Unpack

from annotated_types import Interval
from msgspec import to_builtins

from demur.api import options, rosters
from demur.api.jobs import Job
from demur.api.options import Count, File, Models, Names, Revisions, Seed, Sending
from demur.api.prompt_data import Data, run_on
from demur.api.results import Run, View
from demur.engine.calls import Settings
from demur.engine.errors import InputError
from demur.report.scores import gate
from demur.report.scores.score import ScoreOptions
from demur.report.text.markdown import scores_markdown
from demur.report.text.scores import score_blocks
from demur.report.text.status import status_sentences
from demur.runs.plan.spec import Judging, Spec
from demur.runs.plan.sweep_file import SweepFile
from demur.runs.shards import sharding
from demur.runs.store.status import Status
from demur.runs.sweep.sweep import Sweep


class Judged(Sending, total=False):
    """Who labels the replies. With no judge, the offline one does."""

    judge: Models | None
    council: File | None
    judge_prompt: File | None
    judge_max_tokens: Count | None
    judge_effort: str | None
    cascade: bool | None
    cascade_confidence: float | None
    audit_share: float | None
    revision: Revisions


def run(
    bench: Names = (),
    *,
    model: Models = (),
    models: File | None = None,
    data: Mapping[str, Data] | Data | None = None,
    out: File | None = None,
    trials: Annotated[int, Interval(ge=1, le=10_000)] | None = None,
    limit: Count | None = None,
    seed: Seed | None = None,
    shard: str | None = None,
    system: str | None = None,
    framings: File | None = None,
    framing: Names = (),
    template: File | None = None,
    confidence: bool = False,
    snapshot: str | None = None,
    temperature: float | None = None,
    max_tokens: Count | None = None,
    effort: str | None = None,
    extra_body: Mapping[str, Any] | None = None,
    precision: float | None = None,
    drop: Models = (),
    require: Names = (),
    **more: Unpack[Judged],
) -> Job:
    """Ask models the prompts of one or more data sets, and judge their replies.

    Called again with the same folder, it sends only what is missing. A model is "PROVIDER/NAME"
    or a function. `data` is a file, a DataFrame, or a list of dicts or of prompts. `shard` is
    "I/N": one of N parts of the run, for `merge` to join.
    """
    options.check_temperature(temperature)
    options.check_snapshot(snapshot)
    options.check_system(system)
    file, pace, redo = options.read_sending(more, precision)
    if not (benches := options.names(bench) or file.bench):
        raise InputError("Name a data set, as in `demur run starter`. `demur list` shows them.")
    named = options.model_names(model)
    listed = rosters.listed_models(options.maybe_path(models), named, benches)
    asked = file.models_with(
        named or [entry.model for entry in listed],
        Settings(system or None, temperature, max_tokens, effort, options.plain(extra_body)),
    )
    asked, panel = _judging(file, more, asked)
    pace.reads(models, framings, template or file.template, more.get("council"), panel.prompt)
    part = None if shard is None else sharding.read_shard(shard)
    # A sweep file is the same for every shard, and so is its `out`.
    shared = options.maybe_path(file.out)
    spec = Spec(
        benches=benches,
        models=asked,
        judging=panel,
        out=options.maybe_path(out) or (shared and sharding.beside(shared, part)),
        shard=part,
        trials=trials or file.trials or 1,
        limit=limit or file.limit,
        seed=(file.seed or 0) if seed is None else seed,
        framings=options.maybe_path(framings),
        framing_ids=options.names(framing),
        template=options.maybe_path(template or file.template),
        confidence=confidence or file.confidence,
        snapshot=snapshot,
        about={entry.model: entry.about for entry in listed},
        pace=rosters.with_prices(pace, listed),
        drop=options.model_names(drop),
        redo=redo,
    )
    if isinstance(data, Mapping) and "prompt" in data:
        raise InputError(
            "A dict as data maps data sets to their prompts. Give a list of dicts or a DataFrame."
        )
    by_bench = file.data_for(benches) if data is None else data
    given = by_bench if isinstance(by_bench, Mapping) else {"": by_bench}
    if isinstance(data, Run):
        raise InputError("data got a run. To ask its prompts again, give its data set or file.")
    return _job(run_on(spec, given), require)


def _judging(
    file: SweepFile, given: Judged, models: dict[str, Settings]
) -> tuple[dict[str, Settings], Judging]:
    """The models with their revisions, and their judges."""
    judges = rosters.judges(
        file,
        options.maybe_path(given.get("council")),
        options.model_names(given.get("judge") or ()),
        Settings(max_tokens=given.get("judge_max_tokens"), effort=given.get("judge_effort")),
    )
    models, judges = options.revised(given.get("revision"), models, judges)
    cascade = file.cascade_with(
        given.get("cascade"), given.get("cascade_confidence"), given.get("audit_share")
    )
    prompt = options.maybe_path(given.get("judge_prompt") or file.judge_prompt)
    return models, Judging(judges, prompt, cascade)


def _job(opening: AbstractContextManager[Sweep], require: Names) -> Job:
    requirements = [gate.parse(text) for text in options.names(require)]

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
    scored = status.cells.scored and not sweep.interrupted
    view = View(
        partial(score_blocks, stored, ScoreOptions()) if scored else list,
        list(status_sentences(status, stops=False)),
        checks,
        partial(scores_markdown, stored, ScoreOptions(), checks),
    )
    return to_builtins(status) | ({"checks": list(map(asdict, checks))} if checks else {}), view
