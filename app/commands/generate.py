"""`demur generate`."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from msgspec import to_builtins

from demur.api import options, stages
from demur.api.jobs import Job
from demur.api.notices import say
from demur.api.options import Count, File, Files, Models, Names, Revisions, Seed, Sending
from demur.api.results import View
from demur.protocols.grounded.classes import STRATA, Defect, Intensity
from demur.protocols.grounded.making import generation_run as generating
from demur.protocols.grounded.making.generation_text import generation_blocks
from demur.protocols.grounded.making.levers import load_levers, parse_defect, parse_intensity
from demur.protocols.grounded.sources.fields import sample
from demur.protocols.grounded.sources.reading import read_sources
from demur.report.text.blocks import SIMULATED
from demur.runs.store.status import Status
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
