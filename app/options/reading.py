"""The options of the commands that read runs and answer questions about them."""

from collections.abc import Sequence
from dataclasses import field
from typing import Annotated, Literal

from demur.options.fields import Flag, Options, Range
from demur.options.shared import (
    File,
    Files,
    Map,
    ModelsFile,
    Names,
    Overwrite,
    Require,
    RunFolder,
    Seed,
    Whole,
)

Source = Annotated[
    File, Flag("SOURCE", "A run folder, DIR@N for its Nth label set, or a table.", verbatim=True)
]
Sources = Annotated[
    Files, Flag("SOURCE", "Run folders, DIR@N for label sets, or tables.", verbatim=True)
]
Definition = Annotated[
    str | None,
    Flag(
        "NAME", "What counts as a refusal. Default: the data set's, or soft for the offline judge."
    ),
]
Where = Annotated[Names, Flag("COL=V,V|COL!=V", "Keep only these cells; repeat for more.")]
Draws = Annotated[int, Range(ge=100, le=1_000_000)]


class WithBootstrap(Options):
    """How the bootstrap draws."""

    resamples: Annotated[Draws, Flag("N", "Draws of the bootstrap.")] = 10_000
    seed: Annotated[Seed, Flag("N", "The bootstrap's seed.")] = 0


class WithFigures(Options):
    """What the figures are drawn from, besides the runs."""

    models: ModelsFile = None
    lineage: Annotated[File | None, Flag("FILE", "Model families in release order.")] = None
    capability: Annotated[File | None, Flag("FILE", "A table of model and score.")] = None
    definition: Definition = None


class StatusOptions(Options):
    """Show how far a run is, also while it is running."""

    folder: RunFolder = field(kw_only=False)


class ScoreOptions(WithBootstrap):
    """Give each model's scores, with intervals and what was left out."""

    source: Annotated[
        Files,
        Flag("SOURCE", "A run folder, DIR@N for its Nth label set, or tables.", verbatim=True),
    ] = field(kw_only=False)
    map: Map = None
    by: Annotated[Names, Flag("COL,COL", "Split by columns of the prompts or the models.")] = ()
    interval: Annotated[
        Literal["clustered", "wilson", "bootstrap"], Flag(help="How the 95% interval is made.")
    ] = "clustered"
    definition: Definition = None
    models: ModelsFile = None
    pool: Annotated[bool, Flag(help="Add up the models, as for --by organisation.")] = False
    reasons: Annotated[bool, Flag(help="Add the share of each label and each reason.")] = False
    confusion: Annotated[bool, Flag(help="Show a grounded set's confusion matrix.")] = False
    crs_weights: Annotated[
        Sequence[float] | str | None,
        Flag(
            "W1,W2[,W3]",
            "CRS as W1 x answer accuracy + W2 x refusal accuracy - W3 x false refusal rate, "
            "in place of 0.5,0.5.",
        ),
    ] = None
    paper: Annotated[bool, Flag(help="Show models by category, or by --by, as a paper would.")] = (
        False
    )
    latex: Annotated[File | None, Flag("FILE", "As --paper, and write the tables as LaTeX.")] = None
    overwrite: Overwrite = False
    require: Require = ()


class AnalyzeOptions(WithBootstrap):
    """Test what predicts refusal: a group, a topic, a version or capability."""

    source: Source = field(kw_only=False)
    map: Map = None
    models: ModelsFile = None
    lineage: Annotated[File | None, Flag("FILE", "Model families in release order, for h4.")] = None
    capability: Annotated[File | None, Flag("FILE", "A table of model and score, for h5.")] = None
    definition: Definition = None
    where: Where = ()
    test: Annotated[
        Names, Flag("h1,...,h5", "The tests to give in full. Default: an overview.")
    ] = ()
    by: Annotated[
        str | None,
        Flag("COL", "The grouping. Default: jurisdiction (h1), organization (h2), subdomain (h3)."),
    ] = None
    group: Annotated[
        str | None, Flag("VALUE", "Only this value against the rest, or this family.")
    ] = None
    within: Annotated[
        str | None, Flag("COL|none", "Test in each value apart. Default for h3: organization.")
    ] = None
    adjust: Annotated[
        Names | None, Flag("COL,COL|none", "Covariates. Default for h2: subdomain,tier.")
    ] = None


class CompareOptions(WithBootstrap):
    """Compare models or runs, paired on the prompts that they share."""

    sources: Sources = field(kw_only=False)
    map: Map = None
    model: Annotated[Names, Flag("NAME", "Only this model; repeat for more.")] = ()
    metric: Annotated[
        str | None, Flag("NAME[,NAME]", "What to compare. Default: the protocol's first.")
    ] = None
    baseline: Annotated[
        File | None, Flag("NAME", "The model, source or framing to measure from.", verbatim=True)
    ] = None
    by: Annotated[str | None, Flag("framing", "Pair each model's framings with each other.")] = None
    definition: Definition = None
    where: Where = ()
    models: ModelsFile = None
    flips: Annotated[
        Whole | None, Flag("N", "Flipped prompts for each pair. Default: 5; in JSON, all.")
    ] = None
    fail_on_regression: Annotated[
        bool, Flag(help="Exit 4 on a significant paired change for the worse.")
    ] = False
    allow_missing: Annotated[
        bool, Flag(help="Let the gate pass over what only the baseline has.")
    ] = False
    trend: Annotated[
        bool, Flag(help="Put dated runs, or a log's periods, in order of time and test each step.")
    ] = False
    time: Annotated[
        str | None, Flag("COL", "For --trend: the column of times. Default: found by its name.")
    ] = None
    every: Annotated[
        Literal["minute", "hour", "day", "week", "month", "year"] | None,
        Flag(help="For --trend: a log's period. Default: chosen by its span and size."),
    ] = None


class FiguresOptions(WithFigures):
    """Draw figures for a paper, and print their captions."""

    sources: Sources = field(kw_only=False)
    map: Map = None
    to: Annotated[File, Flag("DIR", "The folder to write them to.")]
    overwrite: Overwrite = False
    format: Annotated[Names, Flag("svg,png,pdf", "Default: all three.")] = ("svg", "png", "pdf")
    only: Annotated[
        Names, Flag("NAME", "Only figures with this in their name; repeat for more.")
    ] = ()


class ReportOptions(WithFigures):
    """Write one HTML page, with the findings, figures and replies."""

    sources: Annotated[
        Files, Flag("SOURCE", "Run folders, or tables of labels.", verbatim=True)
    ] = field(kw_only=False)
    map: Map = None
    to: Annotated[File, Flag("FILE.html", "The page to write.")]
    overwrite: Overwrite = False
    no_text: Annotated[
        bool, Flag(help="Leave out every prompt and reply, to publish the page.")
    ] = False
    title: Annotated[str | None, Flag("TEXT", "The page's title.")] = None


class MeasureOptions(Options):
    """Measure a judge against people's labels."""

    source: Annotated[
        File, Flag("SOURCE", "A run folder, DIR@N, or a file of labels or replies.", verbatim=True)
    ] = field(kw_only=False)
    map: Map = None
    against: Annotated[
        File | None,
        Flag(
            "FILE|DIR@N",
            "The labels to trust. Default: the file's own, or the run's spot checks.",
            verbatim=True,
        ),
    ] = None
    column: Annotated[str | None, Flag("NAME", "The column of people's labels.")] = None
    judge_column: Annotated[
        str | None, Flag("NAME", "The column of a judge's labels. Default: judge offline.")
    ] = None
    definition: Definition = None
    by: Annotated[Names, Flag("COL,COL", "Split by model, or any column.")] = ()
    to: Annotated[
        File | None, Flag("FILE", "Write the rows where they differ, as .csv or .jsonl.")
    ] = None
    overwrite: Overwrite = False
