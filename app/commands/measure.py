"""`demur measure`."""

from collections.abc import Iterator
from pathlib import Path

from demur.api.notices import say
from demur.api.results import Result, View, shown
from demur.engine.codec import encode
from demur.engine.errors import InputError
from demur.options import values
from demur.options.reading import MeasureOptions
from demur.report.text.blocks import SIMULATED, Block, Line
from demur.report.text.wording import some
from demur.runs.store.folder import Folder, replace_file
from demur.runs.store.outputs import Output, check_output


def measure(options: MeasureOptions) -> Result:
    from demur.report.judge_quality import quality as judge_quality
    from demur.report.judge_quality.pairs import pair_up
    from demur.report.judge_quality.tables import quality_notes, quality_tables
    from demur.runs.exchange.export import csv_lines

    judged, trusted = (
        values.source(options.source),
        None if options.against is None else values.source(options.against),
    )
    if target := values.maybe_path(options.to):
        _check_target(target, [Path(name) for name in (judged, trusted) if name])
    if options.column and options.column.casefold() == "checked_label":
        say("A file's checks are not weighted by their chances. For that, measure the run folder.")
    pairs = pair_up(judged, trusted, options.column, options.judge_column, say, options.map)
    found = judge_quality.measure(pairs, options.definition, values.columns(options.by))
    if target:
        rows = found["differences"]
        with Output(target, "measure", options.overwrite).replacing():
            if target.suffix.lower() == ".csv":
                replace_file(target, csv_lines(judge_quality.DIFFERENCE, rows))
            else:
                replace_file(target, (encode(row) + b"\n" for row in rows))
        say(f"Wrote {some(len(rows), 'row')} to {target}.")

    def blocks() -> Iterator[Block]:
        yield from [SIMULATED] * bool(found["simulated"])
        yield from quality_tables(found)
        yield from (Line(note, "dim") for note in quality_notes(found))

    return shown(values.as_json(found), View(blocks))


def _check_target(to: Path, inputs: list[Path]) -> None:
    if to.suffix.lower() not in (".csv", ".jsonl"):
        raise InputError(f"Cannot tell a format from {to}. End it in .csv or .jsonl.")
    check_output(to, "--to", inputs)
    if Folder(to.parent, say).exists():
        raise InputError(f"{to} is among a run's own files. Give --to a file in another folder.")
