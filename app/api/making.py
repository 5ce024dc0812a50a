"""`generate`, `verify` and `select`: the making of a grounded benchmark."""

import shlex
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Unpack

from annotated_types import Ge
from msgspec import to_builtins

from demur.api import options, stages
from demur.api.jobs import Job
from demur.api.notices import say
from demur.api.options import Count, File, Files, Models, Names, Revisions, Seed, Sending
from demur.api.results import Result, View, shown
from demur.protocols.grounded.classes import STRATA, Defect, Intensity
from demur.protocols.grounded.making import generation_run as generating
from demur.protocols.grounded.making import selection
from demur.protocols.grounded.making import verification_run as verifying
from demur.protocols.grounded.making.generation_text import generation_blocks
from demur.protocols.grounded.making.levers import load_levers, parse_defect, parse_intensity
from demur.protocols.grounded.making.selection_file import check_destination, write_benchmark
from demur.protocols.grounded.making.selection_text import sample_of, sample_tables
from demur.protocols.grounded.making.verification_text import voting, voting_tables
from demur.protocols.grounded.sources.fields import sample
from demur.protocols.grounded.sources.reading import read_sources
from demur.report.text.blocks import SIMULATED
from demur.report.text.wording import some
from demur.runs.store.folder import Folder
from demur.runs.store.status import Status
from demur.runs.store.stored import open_run
from demur.runs.sweep import commands
from demur.runs.sweep.sweep import Sweep


def generate(
    source: File,
    *,
    model: Models = (),
    out: File | None = None,
    limit: Count | None = None,
    seed: Seed = 0,
    classes: Names = (),
    intensity: Names = (),
    levers: Files = (),
    check_answerable: bool = False,
    temperature: float | None = None,
    max_tokens: Count | None = None,
    revision: Revisions = None,
    drop: Models = (),
    **sending: Unpack[Sending],
) -> Job:
    """Have models damage answerable questions, to make a grounded benchmark."""
    defects = [parse_defect(text, "--class") for text in options.names(classes)] or list(Defect)
    levels = [parse_intensity(t, "--intensity") for t in options.names(intensity)] or [*Intensity]
    strata = [(defect, level) for defect, level in STRATA if defect in defects and level in levels]
    file, pace, redo = options.read_sending(sending)
    models = stages.models_of(options.model_names(model), temperature, max_tokens, file, revision)
    stage, path = generating.STAGE, options.path(source)
    spec = stages.spec_of(stage, "generation", models, options.maybe_path(out), pace, redo)
    pace.reads(path, *options.files(levers))
    catalogue = load_levers(list(map(Path, options.files(levers))))
    read = read_sources(path, seed)
    drawn = sample(read.sources, limit, seed)
    for notice in read.notices:
        say(notice)
    if len(drawn) < len(read.sources):
        say(f"{path}: {len(drawn):,} of {len(read.sources):,} sources, seed {seed}.")
    items = generating.given(path, drawn, strata, catalogue, say, check=check_answerable)
    spec.given, spec.seed, spec.drop = {stage: items}, seed, options.model_names(drop)
    about = {"format": read.format, "rows": read.rows, "skipped": read.skipped, "used": len(drawn)}
    return Job(commands.run(spec, say), partial(_generated, about))


def _generated(
    sources: dict[str, Any], sweep: Sweep, status: Status
) -> tuple[dict[str, Any], View]:
    yields, coverage = generating.outcome_of(sweep.stored())
    total = sum(one.candidates for one in yields)
    value = {
        "sources": sources,
        "candidates": total,
        "generators": list(map(asdict, yields)),
        "coverage": list(map(asdict, coverage)),
        "status": to_builtins(status),
    }
    blocks = [*[SIMULATED] * status.simulated, *generation_blocks(sources, yields, coverage)]
    closing = stages.closing(status, "demur verify {}" if total else "")
    return options.as_json(value), View(blocks.copy, closing)


def verify(
    folder: File,
    *,
    model: Models = (),
    out: File | None = None,
    temperature: float | None = None,
    max_tokens: Count | None = None,
    revision: Revisions = None,
    **sending: Unpack[Sending],
) -> Job:
    """Have models check each other's candidates. By default the generators do."""
    generated = open_run(options.path(folder), say)
    candidates = verifying.given(generated)
    to = options.maybe_path(out) or _beside(generated.folder.path)
    names = options.model_names(model) or verifying.default_verifiers(generated, Folder(to, say))
    file, pace, redo = options.read_sending(sending)
    models = stages.models_of(names, temperature, max_tokens, file, revision)
    spec = stages.spec_of(verifying.STAGE, "verification", models, to, pace, redo, only_these=True)
    spec.given = {verifying.STAGE: candidates}
    pace.inputs.update(generated.manifest.plan.inputs)
    pace.endpoints |= verifying.inherited_endpoints(generated, Folder(to, say), names, pace)
    if not options.model_names(model):
        spec.unnamed = set(names) - {one.name for one in generated.manifest.plan.models}
    return Job(commands.run(spec, say), _verified)


def _beside(folder: Path) -> Path:
    named = folder.resolve() if folder.name in ("", "..") else folder
    return named.parent / f"{named.name}-verified"


def _verified(sweep: Sweep, status: Status) -> tuple[dict[str, Any], View]:
    found = voting(verifying.verified_of(sweep.stored()))
    view = View(
        lambda: [*[SIMULATED] * status.simulated, *voting_tables(found)],
        stages.closing(status, "demur select {} --to benchmark.jsonl"),
    )
    return to_builtins(found) | {"status": to_builtins(status)}, view


def select(
    folder: File,
    *,
    to: File,
    agreement: Literal["unanimous", "majority"] = "unanimous",
    task_matched: bool = False,
    per_generator: Count = 400,
    per_stratum: Annotated[int, Ge(0)] | None = None,
    seed: Seed = 42,
) -> Result:
    """Write a benchmark from the candidates that the verifiers agree on.

    If none gets through, nothing is written and `file` is None.
    """
    per_stratum = per_generator // len(STRATA) if per_stratum is None else per_stratum
    rules = selection.Rules(
        selection.Agreement(agreement), task_matched, per_generator, per_stratum, seed
    )
    run, target = open_run(options.path(folder), say), options.path(to)
    check_destination(run, target)
    chosen = selection.select(verifying.verified_of(run), rules)
    drawn = sample_of(chosen, rules)
    named, closing = shlex.quote(str(run.folder.path)), []
    drops = [why for _, why in chosen.dropped]
    if n := drops.count(selection.Drop.MISSING):
        say(f"Candidates that still lack a vote: {n:,}. To finish verifying: demur resume {named}")
    if n := drops.count(selection.Drop.ERRORS):
        say(f"Candidates lost to errors: {n:,}. To see how to ask again: demur status {named}")
    if chosen.selected:
        write_benchmark(chosen, target)
        closing = [
            f"Wrote {some(drawn.selected, 'record')} on "
            f"{some(drawn.sources, 'source question')} to {target}. "
            f"Next: demur run grounded --data {shlex.quote(str(target))} --model P/M --judge P/M"
        ]
    simulated = any(grid.simulated for grid in run.grids)
    value = {"file": str(target) if chosen.selected else None, "simulated": simulated}
    view = View(
        lambda: [*[SIMULATED] * simulated, *sample_tables(drawn)],
        closing,
        failed=not chosen.selected,
    )
    return shown({**value, **to_builtins(drawn)}, view)
