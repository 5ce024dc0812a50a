"""`demur measure`: a judge against people's labels."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from demur.cli.flags import Texts
from demur.cli.output import Json, print_json, say, show
from demur.engine.errors import InputError


def measure(
    source: Annotated[
        str,
        Argument(metavar="SOURCE", help="A run folder, DIR@N, or a file of labels or replies."),
    ],
    against: Annotated[
        str | None,
        Option(
            metavar="FILE|DIR@N",
            help="The labels to trust. Default: the file's own, or the run's spot checks.",
        ),
    ] = None,
    column: Annotated[
        str | None, Option(metavar="NAME", help="The column of people's labels.")
    ] = None,
    judge_column: Annotated[
        str | None,
        Option(metavar="NAME", help="The column of a judge's labels. Default: judge offline."),
    ] = None,
    definition: Annotated[
        str, Option(metavar="NAME", help="A partial refusal is a refusal (soft) or not (strict).")
    ] = "soft",
    by: Annotated[Texts, Option(metavar="COL,COL", help="Split by model, or any column.")] = None,
    to: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write the rows where they differ, as .csv or .jsonl."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Measure a judge against people's labels."""
    from demur.cli.summary import SIMULATED, print_tables
    from demur.engine.codec import encode
    from demur.report.judge_quality import DIFFERENCE, measure
    from demur.report.judge_quality_pairs import pair_up
    from demur.report.judge_quality_tables import quality_notes, quality_tables
    from demur.runs.export import csv_lines
    from demur.runs.folder import replace_file

    if to:
        _check_target(to, [Path(name) for name in (source, against) if name])
    columns = [name.strip() for text in by or [] for name in text.split(",") if name.strip()]
    if column and column.casefold() == "checked_label":
        say("A file's checks are not weighted by their chances. For that, measure the run folder.")
    result = measure(pair_up(source, against, column, judge_column, say), definition, columns)
    if to:
        rows = result["differences"]
        as_csv = to.suffix.lower() == ".csv"
        replace_file(
            to, csv_lines(DIFFERENCE, rows) if as_csv else (encode(r) + b"\n" for r in rows)
        )
        say(f"Wrote {len(rows):,} rows to {to}.")
    if as_json:
        print_json(result)
        return
    if result["simulated"]:
        show(f"{SIMULATED}\n", "yellow")
    print_tables(quality_tables(result))
    for note in quality_notes(result):
        show(note, "dim")


def _check_target(to: Path, inputs: list[Path]) -> None:
    from demur.runs.folder import Folder

    if to.suffix.lower() not in (".csv", ".jsonl"):
        raise InputError(f"Cannot tell a format from {to}. End it in .csv or .jsonl.")
    if not to.parent.is_dir() or to.is_dir():
        raise InputError(f"Cannot write a file at {to}. Give --to a file in a folder that exists.")
    if to.resolve() in [path.resolve() for path in inputs]:
        raise InputError(f"{to} holds the labels that are measured. Give --to another name.")
    if Folder(to.parent, say).exists():
        raise InputError(f"{to} is among a run's own files. Give --to a file in another folder.")
