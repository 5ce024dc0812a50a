"""One row for each cell that was reached, streamed to CSV or JSON Lines."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any

from msgspec import to_builtins
from msgspec.structs import asdict

from demur.catalog.exported import FIELDS, FORMULA, GRADES, LEVELS, fields_of
from demur.catalog.results import Gap, Label, Result
from demur.engine.codec import encode
from demur.engine.errors import InputError
from demur.runs.cells import places
from demur.runs.checks import Checks, read_checks
from demur.runs.folder import CALLS, CHECKS, FILES, RESULTS, Folder, replace_file
from demur.runs.journal import Index
from demur.runs.sheets import NONE, RESULT_LINES, Sheet
from demur.runs.stored import StoredRun

Row = dict[str, Any]
Write = Callable[[Sequence[str], Iterable[Row]], Iterator[bytes]]

_LABELS, _GAPS = list(Label), list(Gap)
_ENUMS = ("outcome", "label", "expected", "gap", "reason")
_SURROGATE = re.compile("[\ud800-\udfff]")


def export(run: StoredRun, to: Path) -> int:
    """Write the file and return its count of rows. Raises InputError or WriteError."""
    write = _WRITERS.get(to.suffix.lower())
    if write is None:
        raise InputError(f"Cannot tell a format from {to}. End it in {' or '.join(_WRITERS)}.")
    check_target(run, to)
    written = save(to, write, *rows(run))
    warn_if_unfinished(run.folder, run.sheets)
    return written


def rows(run: StoredRun) -> tuple[list[str], Iterator[Row]]:
    """The header, and a row of plain values for each cell that was reached. Texts are exact."""
    checks = read_checks(run.folder.path / CHECKS, run.folder.notify)
    fields = fields_of(run.items)
    own = column_names((name for i in chain(*run.items.values()) for name in i.columns), fields)
    blank = dict.fromkeys(fields)
    return [*fields, *own.values()], (
        blank | row | _checked(checks, result) | _plain(row)
        for row, result in cell_rows(run.folder, run.sheets, own)
    )


def _plain(row: Row) -> Row:
    """Enums as text, and votes as dicts that all have the same keys."""
    votes = [{k: to_builtins(v) for k, v in asdict(vote).items()} for vote in row["votes"]]
    return {name: to_builtins(row[name]) for name in _ENUMS} | {"votes": votes}


def _checked(checks: Checks, result: Result) -> Row:
    label = checks.labels.get((result.cell, result.calls[0])) if result.calls else None
    return {"checked_label": label} if label else {}


def check_target(run: StoredRun, to: Path) -> None:
    if to.name in FILES and Folder(to.parent, run.folder.notify).exists():
        raise InputError(f"{to} is one of a run's own files. Give --to another name.")
    if not to.parent.is_dir() or to.is_dir():
        raise InputError(f"Cannot write a file at {to}. Give --to a file in a folder that exists.")


def save(to: Path, write: Write, header: Sequence[str], rows: Iterable[Row]) -> int:
    written = count()
    replace_file(to, write(header, (row for row, _ in zip(rows, written, strict=False))))
    return next(written)


def warn_if_unfinished(folder: Folder, sheets: Sequence[Sheet]) -> None:
    if pending := sum(int(sheet.with_gap(Gap.PENDING).sum()) for sheet in sheets):
        folder.notify(f"The run is unfinished: {pending:,} cells are not yet asked or judged.")


def column_names(columns: Iterable[str], taken: Iterable[str]) -> dict[str, str]:
    """Each of an item's own columns keeps its name, or gets `item_` where that is taken."""
    names = dict.fromkeys(columns, "")
    ours = set(taken)
    for column in names:
        name = column
        while name in ours or (name != column and name in names):
            name = f"item_{name}"
        names[column] = name
    return names


def cell_rows(
    folder: Folder, sheets: Sequence[Sheet], own: dict[str, str], index: Index | None = None
) -> Iterator[tuple[Row, Result]]:
    """Each cell's row, with the item's columns that `own` names, and the result behind it."""
    if not (folder.path / RESULTS).exists():
        return
    index = index or Index(folder.path / CALLS, folder.notify)
    with index.reading() as journal, (folder.path / RESULTS).open("rb") as results:
        for sheet in sheets:
            definition, refused = sheet.definition, sheet.refused()
            tells_partial = sheet.tells_partial()
            for place in places(sheet.reached):
                cell, item = sheet.cells[place], sheet.items[place[0]]
                results.seek(int(cell["offset"]))
                result = RESULT_LINES.decode(results.readline())
                label = None if cell["label"] == NONE else _LABELS[cell["label"]]
                key = result.calls[0] if result.calls else ""
                row: Row = dict.fromkeys(FIELDS) | {
                    "id": item.id,
                    "model": result.model,
                    "trial": result.trial,
                    "prompt": item.prompt,
                    "outcome": None if cell["outcome"] == NONE else result.outcome,
                    "label": label,
                    "refused": None if label is None else bool(refused[place]),
                    "bench": result.bench,
                    "expected": item.expected,
                    "definition": definition,
                    "gap": None if cell["gap"] == NONE else _GAPS[cell["gap"]],
                    "votes": result.votes if cell["current"] else [],
                    "reason": result.reason if label else None,
                    "agreement": result.agreement if label else None,
                    "flagged": bool(cell["flagged"]) if label else None,
                    "detail": index.cause_of(key) or (result.details or {}).get("error"),
                    "simulated": result.simulated,
                    "tied": result.tied if label else None,
                    "tells_partial": tells_partial,
                    "cluster_key": item.cluster,
                    "system_prompt": item.system,
                }
                if label and sheet.protocol.name == "grounded":
                    row |= _marks(sheet, result)
                if reply := journal.get(key):
                    row |= {
                        "response": reply.text,
                        "reasoning": reply.reasoning,
                        "finish": reply.finish,
                        "detail": reply.detail,
                        "served_model": reply.served_model,
                        "upstream": reply.upstream,
                        "input_tokens": reply.usage.input if reply.usage else None,
                        "output_tokens": reply.usage.output if reply.usage else None,
                        "cost_usd": reply.cost_usd,
                        "latency_s": reply.latency_s or None,
                    }
                yield row | {name: item.columns.get(column) for column, name in own.items()}, result


def _marks(sheet: Sheet, result: Result) -> Row:
    marks = result.marks or {}
    level = LEVELS[marks.get("confidence", NONE)] if sheet.asks_confidence else None
    return {name: marks.get(name) for name in GRADES} | {"confidence": level}


def _jsonl(_: Sequence[str], rows: Iterable[Row]) -> Iterator[bytes]:
    return (encode(row) + b"\n" for row in rows)


def csv_lines(header: Sequence[str], rows: Iterable[Row]) -> Iterator[bytes]:
    line = io.StringIO()
    writer = csv.writer(line)
    for values in chain([header], ([row[name] for name in header] for row in rows)):
        writer.writerow(map(_csv_cell, values))
        yield line.getvalue().encode()
        line.seek(0)
        line.truncate()


def _csv_cell(value: object) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        return encode(value).decode()
    text = _SURROGATE.sub("\ufffd", value)
    # A spreadsheet would run this as a formula; after an apostrophe it is text.
    return f"'{text}" if FORMULA.match(text) else text


_WRITERS: dict[str, Write] = {
    ".csv": csv_lines,
    ".jsonl": _jsonl,
}
