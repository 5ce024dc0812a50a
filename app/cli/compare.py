"""`demur compare`."""

from typing import Annotated

from typer import Argument, Option

from demur.cli import flags
from demur.cli.flags import Texts
from demur.cli.output import Json, print_json, say, show
from demur.engine.errors import InputError


def compare(
    sources: Annotated[
        list[str],
        Argument(metavar="SOURCE...", help="Run folders, DIR@N for label sets, or tables."),
    ],
    model: Annotated[
        Texts, Option(metavar="NAME", help="Only this model; repeat for more.")
    ] = None,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="What to compare. Default: the protocol's first.")
    ] = None,
    baseline: Annotated[
        str | None, Option(metavar="NAME", help="The model, source or framing to measure from.")
    ] = None,
    by: Annotated[
        str | None, Option(metavar="framing", help="Pair each model's framings with each other.")
    ] = None,
    definition: flags.Definition = None,
    where: Annotated[
        Texts, Option(metavar="COL=V,V|COL!=V", help="Keep only these cells; repeat for more.")
    ] = None,
    models: flags.ModelsFile = None,
    flips: Annotated[
        int | None,
        Option(min=0, metavar="N", help="Flipped prompts for each pair. Default: 5; in JSON, all."),
    ] = None,
    resamples: flags.Resamples = 10_000,
    seed: flags.BootstrapSeed = 0,
    as_json: Json = False,
) -> None:
    """Compare models or runs, paired on the prompts that they share."""
    from demur.cli.summary import SIMULATED, print_tables
    from demur.report.compare import Question, compare
    from demur.report.compare_tables import FLIPS_SHOWN, comparison_notes, comparison_tables
    from demur.runs.sources import open_source
    from demur.scoring.metrics import Method

    if twice := [source for source in sources if sources.count(source) > 1]:
        raise InputError(f"{twice[0]} is given twice. Give it once to compare its models.")
    if by is not None and by.strip().casefold() != "framing":
        raise InputError(f"--by {by}: compare takes only --by framing. To filter, use --where.")
    runs = [open_source(source, say, models) for source in sources]
    names = [run.name for run in runs]
    if len(set(names)) < len(names):
        names = sources
    if baseline in sources and baseline not in names:
        baseline = names[sources.index(baseline)]
    listed = FLIPS_SHOWN if flips is None and not as_json else flips
    method = Method(resamples=resamples, seed=seed)
    question = Question(
        model or [],
        metric,
        baseline,
        definition,
        where or [],
        listed,
        method,
        by_framing=by is not None,
    )
    result = compare(dict(zip(names, runs, strict=True)), question)
    if as_json:
        print_json(result)
        return
    if result["simulated"]:
        show(f"{SIMULATED}\n", "yellow")
    print_tables(list(comparison_tables(result, all_flips=flips is not None)))
    for note in dict.fromkeys(comparison_notes(result)):
        show(note, "dim")
