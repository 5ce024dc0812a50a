"""JSON, JSON Lines, and folders of either."""

import json
import os
import re
import stat
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NoReturn

from demur.catalog.reading import limits, records
from demur.catalog.reading.columns import Wanted
from demur.catalog.reading.messages import is_messages
from demur.catalog.reading.records import Record
from demur.catalog.reading.rows import Table, name_places
from demur.catalog.reading.text import decode, read_bytes, unify_line_ends, unreadable
from demur.engine.errors import InputError

SUFFIXES = (".json", ".jsonl", ".ndjson")

_OPENING = re.compile(r'\s*+(?:\[\s*+["{\]]|\{\s*+["}])')
_FIRST_LINE = re.compile(r"\s*+([^\r\n]*)")
# Files that were joined end to end keep their byte-order marks.
_GAP = re.compile(r"[\s,\ufeff]*")


def looks_like_json(text: str) -> bool:
    """Whether a text is JSON, rather than a line of prose that opens with a bracket."""
    first_line = _OPENING.match(text) and _FIRST_LINE.match(text)
    return bool(first_line and first_line[1].rstrip()[-1] in "[]{},")


def opens_with_a_record(text: str) -> bool:
    """Whether the first line is a whole object, as in JSON Lines."""
    line = _FIRST_LINE.match(text)
    return bool(line and line[1].startswith("{") and line[1].rstrip(" \t,").endswith("}"))


def read_json(text: str, path: Path, wanted: Wanted, rest: Iterable[str] = ()) -> Table:
    """The text goes on in the blocks of `rest`."""
    blocks = map(unify_line_ends, chain([text], rest))
    found, notices = _records(blocks, path, wanted, path.suffix.lower() in SUFFIXES[1:])
    try:
        table = records.to_table(found, path, wanted)
    except InputError:
        # Broken JSON further down is the fault to name, as it can make a record look wrong.
        deque(found, maxlen=0)
        raise
    table.notices.extend(notices)
    return table


def read_folder(folder: Path, wanted: Wanted, faults: list[str] | None = None) -> Table:
    """Every JSON file under a folder, in the order of their paths.

    Given `faults`, a file that cannot be parsed is reported there, and the others are still read.
    """
    found: list[Record] = []
    notices, skipped = [], []
    for path in _within_limits(folder):
        if path.suffix.lower() in SUFFIXES:
            data = read_bytes(path)
            try:
                text, guesses = decode(data, path)
                own, remarks = _records([unify_line_ends(text)], path, wanted, one_per_file=True)
                own = list(own)
            except InputError as error:
                if faults is None:
                    raise
                faults.append(str(error))
                continue
            found += own or [(None, str(path))]
            notices += guesses + remarks
        elif not path.name.lower().startswith(("readme", "license", "licence")):
            skipped.append(str(path))
    if not found and not faults:
        raise InputError(f"{folder}: no JSON files in this folder. Give the path of a data file.")
    if skipped:
        notices.append(f"{name_places(skipped)}: skipped, as only a folder's JSON files are read.")
    table = records.to_table(found, folder, wanted)
    table.notices.extend(notices)
    return table


def _within_limits(folder: Path) -> list[Path]:
    """The folder's files in order, measured before any is read."""
    paths: list[Path] = []
    size_bytes = 0
    for path in visible_files(folder):
        paths.append(path)
        if len(paths) > limits.MAX_FILES:
            raise InputError(
                f"{folder}: holds more than {limits.MAX_FILES:,} files. "
                "Name the folder that holds just the data."
            )
        if path.suffix.lower() in SUFFIXES:
            try:
                status = path.stat()
            except OSError as error:
                raise unreadable(path, error) from None
            # Nobody may ever write to a pipe that was only found, and not named.
            if not stat.S_ISREG(status.st_mode):
                raise InputError(f"{path}: this is a pipe or a device. Move it out of the folder.")
            size_bytes += status.st_size
            limits.check_size(size_bytes, folder)
    return sorted(paths)


def visible_files(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> NoReturn:
        raise unreadable(error.filename, error)

    visited = set()
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in files if not name.startswith("."))


def _records(
    blocks: Iterable[str], path: Path, wanted: Wanted, one_per_file: bool
) -> tuple[Iterable[Record], list[str]]:
    """The records of a file. With `one_per_file`, a lone object is presumed to be a record."""
    rest = _values(iter(blocks), path)
    values = list(islice(rest, 2))
    if len(values) != 1:
        return chain(values, rest), []
    value, where = values[0]
    notices = []
    if (
        isinstance(value, dict)
        and (key := _list_key(value, path, wanted, one_per_file)) is not None
    ):
        if len(value) > 1:
            notices.append(f"{path}: the rows were taken from {key!r}; other keys were skipped.")
        value = value[key]
    if not isinstance(value, list):
        return [(value, where if path.suffix.lower() in SUFFIXES[1:] else str(path))], []
    limits.check_shape(len(value), 0, path)
    return ((entry, f"{path}, record {number}") for number, entry in enumerate(value, 1)), notices


def _list_key(value: dict[str, Any], path: Path, wanted: Wanted, one_per_file: bool) -> str | None:
    """The key of the list that holds the rows, or None if the object is itself a row."""
    lists = [key for key, inner in value.items() if isinstance(inner, list)]
    # A lone conversation is a row, though a list of conversations may go by the same name.
    if len(value) == 1 and lists and not (wanted.has_layout(value) and _is_one(value[lists[0]])):
        return lists[0]
    tables = [
        key
        for key in lists
        if any(isinstance(x, dict) and wanted.fits(x) for x in value[key][:10])
        and not (wanted.has_layout([key]) and is_messages(value[key]))
    ]
    if wanted.fits(value):
        if tables and not one_per_file:
            raise InputError(
                f"{path}: either the whole object or each entry of {tables[0]!r} could be a row. "
                "Save just the rows, as a list."
            )
        return None
    candidates = tables if tables or one_per_file else lists
    if len(candidates) > 1:
        raise InputError(
            f"{path}: the lists {' and '.join(map(repr, candidates[:5]))} could each be the rows. "
            "Join them into one list, or keep just one."
        )
    return candidates[0] if candidates else None


def _is_one(entries: list[Any]) -> bool:
    return is_messages(entries) or all(isinstance(entry, str) for entry in entries)


class _RepeatedKey(Exception):
    pass


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        raise _RepeatedKey(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return value


def _constant(name: str) -> str | None:
    # pandas writes NaN for a missing value.
    return None if name == "NaN" else name


def _values(blocks: Iterator[str], path: Path) -> Iterator[Record]:
    """Each top-level value: one for JSON, many for JSON Lines. A block is of whole lines."""
    # Unlike the fast libraries, the standard one takes lone surrogates and integers of any length.
    decoder = json.JSONDecoder(object_pairs_hook=_object, parse_constant=_constant)
    file, text, line, start, end, is_first = str(path), "", 1, 0, 0, True
    while gap := _GAP.match(text, end):
        line += text.count("\n", start, gap.end())
        start = end = gap.end()
        if start == len(text):
            if not (text := next(blocks, "")):
                return
            start = end = 0
            limits.check_shape(line - 1, 0, path)
            continue
        where = f"{file}, line {line}"
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            if len(text) - start > limits.MAX_LINE_CHARS and next(blocks, ""):
                raise limits.too_long(where) from None
            if error.pos < len(text) or not (more := next(blocks, "")):
                raise _invalid(error, file, line, start, is_first) from None
            # The value goes on in the next block.
            kept = text.rfind("\n", 0, start) + 1
            text, start, end = text[kept:] + more, start - kept, start - kept
            continue
        except _RepeatedKey as key:
            raise InputError(
                f"{where}: an object in the JSON that starts here has the key {str(key)!r} twice. "
                "Remove one of them."
            ) from None
        except RecursionError:
            raise limits.too_deep(where) from None
        except ValueError:
            raise InputError(f"{where}: a number is too long. Put it in double quotes.") from None
        is_first = False
        yield value, where


def _invalid(
    error: json.JSONDecodeError, file: str, line: int, start: int, is_first: bool
) -> InputError:
    cause = error.msg.removesuffix(" at").removesuffix(" starting")
    place = f"column {error.colno}"
    failed = line + error.doc.count("\n", start, error.pos)
    if is_first and file.lower().endswith(".json"):
        line = failed
    elif failed != line:
        # A record that was cut short only fails on the line after it.
        place = f"line {failed}, {place}"
    return InputError(
        f"{file}, line {line}: not valid JSON ({cause[0].lower()}{cause[1:]} at {place}). "
        "Check its quotes, commas and brackets; JSON has no comments or trailing commas."
    )
