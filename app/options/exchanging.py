"""The options of the commands that move files into and out of a run folder."""

from dataclasses import field
from typing import Annotated, Literal

from demur.options.fields import Flag, Options, Range
from demur.options.shared import File, Files, ModelsFile, Overwrite, Seed

LabelSet = Annotated[
    File, Flag("DIR", "The run folder, or DIR@N for its Nth label set.", verbatim=True)
]
Size = Annotated[int, Range(ge=1, le=10**9)]


class RowsOptions(Options):
    """Give a row for each cell, as `export` writes it. All replies are read into memory."""

    folder: LabelSet = field(kw_only=False)


class ExportOptions(RowsOptions):
    """Write a row for each cell: its prompt, reply and label."""

    to: Annotated[
        File,
        Flag(
            "PATH",
            "A .csv, .jsonl or .parquet file; for a manifest, .csv or .json; "
            "for a snapshot, a folder.",
        ),
    ]
    format: Annotated[
        Literal["rows", "hard", "adjudicated", "snapshot", "manifest"],
        Flag(help="demur's rows, the hard prompts, or one of RefusalBench's formats."),
    ] = "rows"
    overwrite: Overwrite = False


class ImportOptions(Options):
    """Turn Inspect AI's logs, or one of RefusalBench's snapshots, into a run folder."""

    path: Annotated[
        File, Flag("PATH", "A log or folder of logs, a snapshot, or adjudicated.csv.")
    ] = field(kw_only=False)
    out: Annotated[File, Flag("DIR", "The run folder to make.")]
    data: Annotated[
        File | None, Flag("PROMPTS", "The prompts. Default: those of the repository above.")
    ] = None
    models: ModelsFile = None


class MergeOptions(Options):
    """Join the shards of a run into one run folder.

    It removes duplicates, and names any conflict or missing shard.
    """

    folders: Annotated[Files, Flag("DIR...", "The shards' run folders.")] = field(kw_only=False)
    out: Annotated[File, Flag("DIR", "The run folder to make, or an earlier merge to add to.")]


class SpotCheckOptions(Options):
    """Label a sample of the replies blind, to correct for the judge."""

    folder: LabelSet = field(kw_only=False)
    size: Annotated[
        Size | None, Flag("N", "About how many rows to draw. Default: 200, or 25 for each rate.")
    ] = None
    seed: Annotated[Seed | None, Flag("N", "The draw's seed. Default: 0.")] = None
    to: Annotated[File | None, Flag("FILE.csv", "Write the rows for a spreadsheet.")] = None
    from_: Annotated[File | None, Flag("FILE", "Read the labelled sheet back.")] = None
    by: Annotated[str | None, Flag("NAME", "Who labels, such as a model. Default: people.")] = None
    overwrite: Overwrite = False
