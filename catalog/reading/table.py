"""The one reader of tables: it tells a file's format by its content, then by its extension."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from demur.catalog.reading import (
    delimited,
    json_files,
    large,
    limits,
    parquet,
    records,
    several,
    workbook,
)
from demur.catalog.reading.columns import Column, Wanted
from demur.catalog.reading.layout import Layout
from demur.catalog.reading.rows import Row, Table
from demur.catalog.reading.source import files_of, named_files, picks_of
from demur.catalog.reading.text import check_lines, decode, read_bytes, unify_line_ends
from demur.engine.errors import InputError

__all__ = ["Column", "Row", "Table", "read_table", "read_tables"]

_OPENING_FENCE = re.compile(r"```\w*(?=[\r\n])")


def read_table(
    path: Path,
    columns: Sequence[Column],
    faults: list[str] | None = None,
    *,
    layouts: Sequence[Layout] = (),
    in_memory: bool = False,
) -> Table:
    """The rows of a file, or of a folder of JSON files. There is at least one.

    A required column is in the table, but a row may leave it empty. Whatever cannot be read, or
    could be read in two ways, raises InputError with its place, its cause and the mend. Given
    `faults`, a folder's files that cannot be parsed are reported there instead, even all of them.
    """
    if len(files_of(path)) > 1:
        tables = read_tables(path, columns, faults, layouts=layouts)
        return several.joined(several.with_files(tables, Wanted(columns).main), tables, path)
    wanted = Wanted(columns, layouts, picks_of(path), in_memory)
    # Unlike Path.is_dir, this never raises, which leaves a bad path to read_bytes to explain.
    is_folder = os.path.isdir(path)  # noqa: PTH112
    table = None
    # Raised outside the handler, whose traceback holds on to all that was read.
    with suppress(MemoryError):
        table = (
            json_files.read_folder(path, wanted, faults) if is_folder else _read_file(path, wanted)
        )
    if table is None:
        raise InputError(f"{path}: too large for the memory at hand. Split it into smaller files.")
    if not table.rows and not faults:
        advice = "Add at least one, or check the path."
        raise InputError(" ".join([f"{path}: no rows.", *table.notices, advice]))
    return table


def read_tables(
    path: Path,
    columns: Sequence[Column],
    faults: list[str] | None = None,
    *,
    layouts: Sequence[Layout] = (),
) -> dict[str, Table]:
    """A table for each of the files that the path stands for, by the file's short name."""
    files = named_files(path).items()
    return {name: read_table(file, columns, faults, layouts=layouts) for name, file in files}


def _read_file(path: Path, wanted: Wanted) -> Table:
    def goes_on(first: str) -> bool:
        if json_files.opens_with_a_record(first):
            return True
        if wanted.in_memory:
            limits.check_size(limits.size_of(path), path)
        return not _is_json(first, path)

    if large.is_plain(path, goes_on):
        return _parse(next(rest := large.blocks(path), ""), path, wanted, rest)
    data = read_bytes(path)
    if data.startswith(workbook.MAGIC):
        return workbook.read_workbook(data, path, wanted)
    if parquet.is_parquet(data):
        return parquet.read_parquet(data, path, wanted)
    text, notices = decode(data, path)
    del data  # or a large file would be held twice while it is parsed
    table = _parse(_without_fence(text), path, wanted)
    table.notices[:0] = notices
    return table


def _without_fence(text: str) -> str:
    """A table copied from a chat window keeps its code fence. The line numbers stay as they are."""
    opening = _OPENING_FENCE.match(text)
    if opening and text.rstrip().endswith(("\n```", "\r```")):
        return text.rstrip()[opening.end() : -3]
    return text


def _is_json(text: str, path: Path) -> bool:
    named = path.suffix.lower() in json_files.SUFFIXES
    return json_files.looks_like_json(text) or (named and text.lstrip().startswith(("[", "{")))


def _parse(text: str, path: Path, wanted: Wanted, rest: Iterable[str] = ()) -> Table:
    """Of a large file, `text` is the first block of whole lines, and `rest` has the others."""
    suffix = path.suffix.lower()
    if _is_json(text, path):
        return json_files.read_json(text, path, wanted, rest)
    check_lines(text, path)
    layout = delimited.find_layout(text, path, wanted)
    if suffix == ".txt" and not (layout and _is_saved_table(layout, wanted)):
        return _read_lines(chain([text], rest), path, wanted)
    if layout:
        return delimited.read_delimited(text, layout, path, wanted, rest)
    if suffix in json_files.SUFFIXES:
        return json_files.read_json(text, path, wanted, rest)
    raise delimited.no_header(text, path, wanted)


def _read_lines(blocks: Iterable[str], path: Path, wanted: Wanted) -> Table:
    tabbed = True

    def found() -> Iterator[records.Record]:
        nonlocal tabbed
        split = (unify_line_ends(block).removesuffix("\n").split("\n") for block in blocks)
        for number, line in enumerate(chain.from_iterable(split), 1):
            if line.strip():
                limits.check_shape(number, 0, path)
                tabbed = tabbed and "\t" in line.strip()
                yield line, f"{path}, line {number}"

    table = records.to_table(found(), path, wanted)
    if tabbed:
        table.notices.append(
            f"{path}: every line holds a tab, but was read whole. "
            f"If this is a table, give it a header with the column {wanted.main!r}."
        )
    return table


def _is_saved_table(layout: delimited.Layout, wanted: Wanted) -> bool:
    """Whether a .txt file has a real header, and not a line like "Question, what is a noun?"."""
    headers = layout.header.texts
    if len(headers) == 1:
        return not layout.has_title
    if layout.delimiter == "\t" or len(wanted.present(headers)) > 1:
        return True
    return not layout.has_title and (wanted.is_evident(headers) or " " not in "".join(headers))
