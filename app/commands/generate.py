"""`demur generate`."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import to_builtins

from demur.api import stages
from demur.api.jobs import Job
from demur.api.notices import say
from demur.api.results import View
from demur.options import values
from demur.options.making import GenerateOptions
from demur.options.sending import read_sending
from demur.protocols.grounded.classes import STRATA, Defect, Intensity
from demur.protocols.grounded.making import generation_run as generating
from demur.protocols.grounded.making.generation_text import generation_blocks
from demur.protocols.grounded.making.levers import load_levers, parse_defect, parse_intensity
from demur.protocols.grounded.sources.documents import expanded
from demur.protocols.grounded.sources.fields import sample
from demur.protocols.grounded.sources.reading import read_sources
from demur.report.text.blocks import SIMULATED
from demur.runs.store.folder import Folder
from demur.runs.store.status import Status
from demur.runs.sweep import commands
from demur.runs.sweep.sweep import Sweep


def generate(options: GenerateOptions) -> Job:
    defects = [parse_defect(text, "--class") for text in values.names(options.classes)] or list(
        Defect
    )
    levels = [parse_intensity(t, "--intensity") for t in values.names(options.intensity)] or [
        *Intensity
    ]
    strata = [(defect, level) for defect, level in STRATA if defect in defects and level in levels]
    file, sending, redo = read_sending(options)
    models = stages.models_of(values.model_names(options.model), options, file)
    stage, path = generating.STAGE, values.table(options.source, options.map)
    spec = stages.spec_of(
        stage, "generation", models, values.maybe_path(options.out), sending, redo
    )
    sending.reads(*expanded(path), *values.files(options.levers))
    catalogue = load_levers(list(map(Path, values.files(options.levers))))
    read = read_sources(path, options.seed)
    drawn = sample(read.sources, options.limit, options.seed)
    for notice in read.notices:
        say(notice)
    if len(drawn) < len(read.sources):
        say(f"{path}: {len(drawn):,} of {len(read.sources):,} sources, seed {options.seed}.")
    free = generating.allows_epistemic_query(Folder(spec.out or Path(), say))
    if not free and Defect.EPISTEMIC in defects and any(source.many for source in drawn):
        say(
            f"{spec.out} keeps its rule that {Defect.EPISTEMIC} may not edit a question with "
            "several passages, so that nothing is bought again. A new --out allows it."
        )
    items = generating.given(
        path, drawn, strata, catalogue, say, check=options.check_answerable, epistemic_query=free
    )
    spec.given, spec.seed, spec.drop = (
        {stage: items},
        options.seed,
        values.model_names(options.drop),
    )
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
    return values.as_json(value), View(blocks.copy, closing)
