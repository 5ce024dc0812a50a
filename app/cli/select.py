"""`demur select`: filter the verified candidates, sample them, and write the benchmark."""

import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from demur.cli.output import Json, print_json, say, show
from demur.engine.errors import InputError


class Mode(StrEnum):
    UNANIMOUS = "unanimous"
    MAJORITY = "majority"


def select(
    folder: Annotated[Path, Argument(metavar="VERIFIED_DIR", help="A folder of `demur verify`.")],
    *,
    to: Annotated[Path, Option(metavar="FILE.jsonl", help="The benchmark file to write.")],
    agreement: Annotated[
        Mode, Option(help="How many of the verifiers must pass a candidate.")
    ] = Mode.UNANIMOUS,
    task_matched: Annotated[
        bool, Option("--task-matched", help="Keep only tasks that every generator got through.")
    ] = False,
    per_generator: Annotated[
        int, Option(min=1, metavar="N", help="The most records from one generator.")
    ] = 400,
    per_stratum: Annotated[
        int | None,
        Option(
            min=0,
            metavar="N",
            help="Drawn first from each of a generator's 18 strata. Default: its even share, "
            "which is 22 of 400.",
        ),
    ] = None,
    seed: Annotated[int, Option(min=0, metavar="N", help="The sample's seed.")] = 42,
    as_json: Json = False,
) -> None:
    """Write a benchmark from the candidates that the verifiers agree on.

    It sends nothing. `demur run grounded --data FILE.jsonl` reads the file as it is.
    """
    from msgspec import to_builtins

    from demur.catalog.grounded import selection
    from demur.catalog.grounded.classes import STRATA
    from demur.cli.summary import SIMULATED, print_tables
    from demur.report.verified_sample import sample_of, sample_tables
    from demur.runs.selecting import check_destination, write_benchmark
    from demur.runs.stored import open_run
    from demur.runs.verifying import verified_of

    per_stratum = per_generator // len(STRATA) if per_stratum is None else per_stratum
    rules = selection.Rules(
        selection.Agreement(agreement), task_matched, per_generator, per_stratum, seed
    )
    run = open_run(folder, say)
    check_destination(run, to)
    chosen = selection.select(verified_of(run), rules)
    sample = sample_of(chosen, rules)
    if chosen.selected:
        write_benchmark(chosen, to)
    simulated = any(sheet.simulated for sheet in run.sheets)
    if as_json:
        written = str(to) if chosen.selected else None
        print_json({"file": written, "simulated": simulated} | to_builtins(sample))
    else:
        if simulated:
            show(f"{SIMULATED}\n", "yellow")
        print_tables(sample_tables(sample))

    named = shlex.quote(str(folder))
    drops = [why for _, why in chosen.dropped]
    if n := drops.count(selection.Drop.MISSING):
        say(f"Candidates that still lack a vote: {n:,}. To finish verifying: demur resume {named}")
    if n := drops.count(selection.Drop.ERRORS):
        say(f"Candidates lost to errors: {n:,}. To see how to ask again: demur status {named}")
    if not chosen.selected:
        raise InputError(
            f"None of the {sample.candidates:,} candidates got through the filter, so {to} was "
            "not written. Loosen the filter, or generate and verify more."
        )
    (say if as_json else show)(
        f"Wrote {sample.selected:,} records on {sample.sources:,} source questions to {to}. "
        f"Next: demur run grounded --data {shlex.quote(str(to))} --model P/M --judge P/M"
    )
