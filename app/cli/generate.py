"""`demur generate`: models turn answerable questions into candidates for a grounded benchmark."""

import shlex
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from demur.cli import flags
from demur.cli.flags import Texts
from demur.cli.output import Json, print_json, print_table, say, show

if TYPE_CHECKING:
    from demur.runs.generating import Coverage, Yield
    from demur.runs.pace import Pace
    from demur.runs.status import Status
    from demur.runs.stored import StoredRun


@flags.sending
def generate(
    *,
    source: Annotated[
        Path, Argument(metavar="SOURCE", help="A file of questions, answers and passages.")
    ],
    model: Annotated[Texts, Option(metavar="P/M", help="A generator; repeat for several.")] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The run folder. Default: demur-runs/generate.")
    ] = None,
    limit: Annotated[
        int | None, Option(min=1, metavar="N", help="Use only a fair sample of N sources.")
    ] = None,
    seed: Annotated[int, Option(min=0, max=2**63 - 1, metavar="N", help="Decides the sample.")] = 0,
    classes: Annotated[
        Texts, Option("--class", metavar="CLASS", help="Only this class, such as P-Ambiguity.")
    ] = None,
    intensity: Annotated[
        Texts, Option(metavar="LOW|MEDIUM|HIGH", help="Only this intensity.")
    ] = None,
    levers: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Levers of your own, to add to the rest.")
    ] = None,
    check_answerable: Annotated[
        bool,
        Option("--check-answerable", help="First ask if each question is answerable as it is."),
    ] = False,
    temperature: Annotated[float | None, Option(metavar="T", help="Default: 0.1.")] = None,
    max_tokens: flags.MaxTokens = None,
    revision: flags.Revisions = None,
    config: flags.Config = None,
    pace: "Pace",
    drop: Annotated[Texts, Option(metavar="P/M", help="Take a generator out of the run.")] = None,
    redo: flags.Redo = None,
    as_json: Json = False,
) -> None:
    """Have models damage answerable questions, to make a grounded benchmark.

    Each generator edits each source once for every class and intensity, and code checks each
    edit. Given again with the same folder, it sends only what is missing.
    """
    from demur.catalog.grounded.classes import STRATA, Defect, Intensity
    from demur.catalog.grounded.levers import load_levers, parse_defect, parse_intensity
    from demur.catalog.grounded.sources import read_sources
    from demur.catalog.grounded.sources_fields import sample
    from demur.cli import stages
    from demur.cli.summary import print_estimate
    from demur.runs.generating import STAGE, given

    defects = [parse_defect(text, "--class") for text in classes or []] or list(Defect)
    levels = [parse_intensity(text, "--intensity") for text in intensity or []] or list(Intensity)
    strata = [(defect, level) for defect, level in STRATA if defect in defects and level in levels]
    file = flags.sweep_file(config)
    models = stages.models_of(model or [], temperature, max_tokens, file, revision)
    pace = pace.over(file.pace())
    spec = stages.spec_of(STAGE, "generation", models, out, pace, flags.redo(redo))
    catalogue = load_levers(levers or [])
    read = read_sources(source, seed)
    drawn = sample(read.sources, limit, seed)
    for notice in read.notices:
        say(notice)
    if len(drawn) < len(read.sources):
        say(f"{source}: {len(drawn):,} of {len(read.sources):,} sources, seed {seed}.")
    spec.given = {STAGE: given(source, drawn, strata, catalogue, say, check=check_answerable)}
    spec.seed, spec.drop = seed, drop or []
    about = {"format": read.format, "rows": read.rows, "skipped": read.skipped, "used": len(drawn)}
    stages.carry_out(
        spec, partial(print_estimate, as_json=as_json), partial(_print, about, as_json)
    )


def _print(sources: dict[str, Any], as_json: bool, run: "StoredRun", status: "Status") -> None:
    from msgspec import to_builtins

    from demur.cli.summary import SIMULATED, print_status
    from demur.runs.generating import outcome_of

    yields, coverage = outcome_of(run)
    total = sum(one.candidates for one in yields)
    if as_json:
        outcome = {"generators": list(map(asdict, yields)), "coverage": list(map(asdict, coverage))}
        print_json(
            {"sources": sources, "candidates": total, **outcome, "status": to_builtins(status)}
        )
        return
    if status.simulated:
        show(f"{SIMULATED}\n", "yellow")
    skipped = "; ".join(f"{cause}: {n:,}" for cause, n in sources["skipped"].items())
    show(f"Sources: {sources['used']:,}, from {sources['rows']:,} rows ({sources['format']}).")
    show(f"Rows skipped: {skipped}.\n" if skipped else "")
    _print_yields(yields)
    _print_coverage(coverage)
    print_status(status, as_json=False, per_model=False)
    if total and status.complete:
        show(f"Next: demur verify {shlex.quote(status.folder)}")


def _print_yields(yields: Sequence["Yield"]) -> None:
    causes = sorted({cause for one in yields for cause in one.failures})
    lines = {"cells": [one.cells for one in yields]}
    lines["candidates"] = [one.candidates for one in yields]
    lines |= {f"failed: {c}": [one.failures.get(c, 0) for one in yields] for c in causes}
    if any(pending := [one.pending for one in yields]):
        lines["pending"] = pending
    if any(doubted := [len(one.unanswerable_sources) for one in yields]):
        lines["sources found unanswerable"] = doubted
    lines["levers used"] = [one.levers_used for one in yields]
    rows = [[name, *(f"{n:,}" for n in counts)] for name, counts in lines.items()]
    print_table(["generator", *(one.generator for one in yields)], rows)
    show("")


def _print_coverage(coverage: Sequence["Coverage"]) -> None:
    rows: dict[str, list[str]] = {}
    for cell in coverage:
        used = sum(map(bool, cell.levers.values()))
        rows.setdefault(cell.perturbation_class, []).append(f"{used} of {len(cell.levers)}")
    header = ["levers used", *dict.fromkeys(cell.intensity for cell in coverage)]
    print_table(header, [[name, *cells] for name, cells in rows.items()])
    show("")
