"""`demur compare`."""

from typing import Annotated

from typer import Argument, Option

from demur.cli import flags
from demur.cli.flags import Texts
from demur.cli.output import Json


def compare(
    sources: Annotated[
        list[str],
        Argument(metavar="SOURCE", help="Run folders, DIR@N for label sets, or tables."),
    ],
    model: Annotated[
        Texts, Option(metavar="NAME", help="Only this model; repeat for more.")
    ] = None,
    metric: Annotated[
        str | None,
        Option(metavar="NAME[,NAME]", help="What to compare. Default: the protocol's first."),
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
    fail_on_regression: Annotated[
        bool,
        Option("--fail-on-regression", help="Exit 4 on a significant paired change for the worse."),
    ] = False,
    allow_missing: Annotated[
        bool,
        Option("--allow-missing", help="Let the gate pass over what only the baseline has."),
    ] = False,
    markdown: flags.Markdown = None,
    as_json: Json = False,
) -> None:
    """Compare models or runs, paired on the prompts that they share."""
    from demur.cli.concluding import check_markdown, conclude, publish
    from demur.commands import compare as compare_command

    check_markdown(markdown, *sources, models, as_json=as_json)
    result = compare_command.compare(
        sources,
        model=model or (),
        metric=metric,
        baseline=baseline,
        by=by,
        definition=definition,
        where=where or (),
        models=models,
        flips=flips,
        resamples=resamples,
        seed=seed,
        fail_on_regression=fail_on_regression,
        allow_missing=allow_missing,
    )
    publish(result, markdown, as_json=as_json)
    conclude(result)
