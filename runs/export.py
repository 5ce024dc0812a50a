"""One row for each cell that was reached, streamed to a file."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any, TypeVar

from msgspec import to_builtins
from msgspec.structs import asdict

from demur.catalog.exported import FIELDS, GRADES, LEVELS, fields_of
from demur.catalog.reading.columns import fold
from demur.catalog.results import Gap, Label, Result
from demur.engine.errors import InputError
from demur.runs.cells import places
from demur.runs.checks import Checks, read_checks
from demur.runs.folder import CALLS, CHECKS, FILES, RESULTS, Folder, replace_file
from demur.runs.journal import Index
from demur.runs.sheets import NONE, RESULT_LINES, Sheet
from demur.runs.status import is_complete
from demur.runs.stored import StoredRun
from demur.runs.writers import WRITERS, Type, csv_text, to_text, type_of
from demur.runs.writers import Row as Row
from demur.runs.writers import csv_lines as csv_lines

Header = TypeVar("Header")

_LABELS, _GAPS = list(Label), list(Gap)
_ENUMS = ("outcome", "label", "expected", "gap", "reason")
# The other fields are text. No type is guessed from the rows, of which any number may be null.
_TYPES: dict[str, Type] = {
    **dict.fromkeys(("trial", "input_tokens", "output_tokens", *GRADES), "whole"),
    "prompts_in_set": "whole",
    **dict.fromkeys(("agreement", "cost_usd", "latency_s"), "number"),
    **dict.fromkeys(("refused", "flagged", "simulated", "tied", "tells_partial"), "flag"),
    "unfinished": "flag",
    "votes": "votes",
}


def export(run: StoredRun, to: Path) -> int:
    """Write the file and return its count of rows. Raises InputError or WriteError."""
    write = WRITERS.get(to.suffix.lower())
    if write is None:
        raise InputError(f"Cannot tell a format from {to}. End it in .csv, .jsonl or .parquet.")
    check_target(run, to)
    written = save(to, write, *_typed_rows(run))
    warn_if_unfinished(run.folder, run.sheets)
    if shard := run.manifest.plan.shard_name():
        run.folder.notify(f"This is shard {shard} alone. `demur merge` gives the whole run.")
    return written


def rows(run: StoredRun) -> tuple[list[str], Iterator[Row]]:
    """The header, and a row of plain values for each cell that was reached. Texts are exact."""
    types, found = _typed_rows(run)
    return list(types), found


def _typed_rows(run: StoredRun) -> tuple[dict[str, Type], Iterator[Row]]:
    checks = read_checks(run.folder.path / CHECKS, run.folder.notify)
    fields = fields_of(sheet.protocol.name for sheet in run.sheets)
    columns: defaultdict[str, list[Any]] = defaultdict(list)
    for item in chain(*run.items.values()):
        for name, value in item.columns.items():
            columns[name].append(value)
    # Under its own name, such a column would be read back as the framings of a run.
    framed = any(item.system is not None for item in chain(*run.items.values()))
    own = _distinct_names(list(columns), fields if framed else (*fields, "framing"))
    types: dict[str, Type] = {name: _TYPES.get(name, "text") for name in fields}
    types |= {own[name]: type_of(values) for name, values in columns.items()}
    texts = [name for name in own.values() if types[name] == "text"]
    blank = dict.fromkeys(types)
    # On every row, since a cell or a whole model that was never asked has no row to say so.
    whole = {"unfinished": not is_complete(run.sheets)}
    return types, (
        {**blank, **row, **whole, **_checked(checks, result), **_plain(row)}
        | {name: to_text(row[name]) for name in texts}
        for row, result in cell_rows(run.folder, run.sheets, own)
    )


def _distinct_names(columns: Sequence[str], fields: Sequence[str]) -> dict[str, str]:
    """As `column_names`, for readers to which `Label` and `label` are one name."""
    taken, given = set(map(fold, fields)), set(map(fold, columns))
    names: dict[str, str] = {}
    # Scores rest on `tier`, so it keeps its name beside a `Tier`.
    for column in sorted(columns, key=lambda column: not column.islower()):
        name = plain = csv_text(column)
        while (key := fold(name)) in taken or (name != plain and key in given):
            name = f"item_{name}" if len(name) < 100 else f"item_{len(names)}_{name}"
        taken.add(key)
        names[column] = name
    return {column: names[column] for column in columns}


def _plain(row: Row) -> Row:
    """Enums as text, and votes as dicts that all have the same keys."""
    votes = [asdict(vote) for vote in row["votes"]]
    plain: Row = to_builtins({name: row[name] for name in _ENUMS} | {"votes": votes})
    return plain


def _checked(checks: Checks, result: Result) -> Row:
    label = checks.labels.get((result.cell, result.calls[0])) if result.calls else None
    return {"checked_label": label.value} if label else {}


def is_run_file(path: Path) -> bool:
    """Also by way of a link, or in another case, which some file systems take for the same."""
    return any(
        own.name.lower() in FILES and Folder(own.parent, lambda _: None).exists()
        for own in (path, Path(os.path.realpath(path)))
    )


def check_target(run: StoredRun, to: Path) -> None:
    if is_run_file(to):
        raise InputError(f"{to} is one of a run's own files. Give --to another name.")
    if not to.parent.is_dir() or to.is_dir():
        raise InputError(f"Cannot write a file at {to}. Give --to a file in a folder that exists.")


def save(
    to: Path,
    write: Callable[[Header, Iterable[Row]], Iterable[bytes]],
    header: Header,
    rows: Iterable[Row],
) -> int:
    written = count()
    replace_file(to, write(header, (row for row, _ in zip(rows, written, strict=False))))
    return next(written)


def warn_if_unfinished(folder: Folder, sheets: Sequence[Sheet]) -> None:
    if pending := sum(int(sheet.with_gap(Gap.PENDING).sum()) for sheet in sheets):
        folder.notify(f"The run is unfinished: {pending:,} cells are not yet asked or judged.")
    elif not is_complete(sheets):
        folder.notify("The run is unfinished: it has cells to try again.")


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
    lost = 0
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
                    "prompts_in_set": sheet.arm.bench.rows,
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
                elif key and index.cause_of(key) is None:
                    lost += 1
                yield row | {name: item.columns.get(column) for column, name in own.items()}, result
    if lost:
        folder.notify(
            f"Rows whose reply {index.path} has lost: {lost:,}. They keep their labels. "
            f"`demur resume {folder.path}` asks again."
        )


def _marks(sheet: Sheet, result: Result) -> Row:
    marks = result.marks or {}
    level = LEVELS[marks.get("confidence", NONE)] if sheet.asks_confidence else None
    return {name: marks.get(name) for name in GRADES} | {"confidence": level}
