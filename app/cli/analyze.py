"""`demur analyze`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from demur.cli import flags
from demur.cli.flags import Texts
from demur.cli.output import Json, present


def analyze(
    source: flags.Source,
    models: flags.ModelsFile = None,
    lineage: Annotated[
        Path | None, Option(metavar="FILE", help="Model families in release order, for h4.")
    ] = None,
    capability: Annotated[
        Path | None, Option(metavar="FILE", help="A table of model and score, for h5.")
    ] = None,
    definition: flags.Definition = None,
    where: Annotated[
        Texts, Option(metavar="COL=V,V|COL!=V", help="Keep only these cells; repeat for more.")
    ] = None,
    test: Annotated[
        Texts, Option(metavar="h1,...,h5", help="The tests to give in full. Default: an overview.")
    ] = None,
    by: Annotated[
        str | None,
        Option(
            metavar="COL",
            help="The grouping. Default: jurisdiction (h1), organization (h2), subdomain (h3).",
        ),
    ] = None,
    group: Annotated[
        str | None,
        Option(metavar="VALUE", help="Only this value against the rest, or this family."),
    ] = None,
    within: Annotated[
        str | None,
        Option(metavar="COL|none", help="Test in each value apart. Default for h3: organization."),
    ] = None,
    adjust: Annotated[
        Texts, Option(metavar="COL,COL|none", help="Covariates. Default for h2: subdomain,tier.")
    ] = None,
    resamples: flags.Resamples = 10_000,
    seed: flags.BootstrapSeed = 0,
    as_json: Json = False,
) -> None:
    """Test what predicts refusal: a group, a topic, a version or capability."""
    from demur.commands import analyze as analyze_command

    result = analyze_command.analyze(
        source,
        models=models,
        lineage=lineage,
        capability=capability,
        definition=definition,
        where=where or (),
        test=test or (),
        by=by,
        group=group,
        within=within,
        adjust=adjust,
        resamples=resamples,
        seed=seed,
    )
    present(result, as_json=as_json)
