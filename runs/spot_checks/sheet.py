"""A spot check as a spreadsheet: written blind, and read back with its labels."""

import re
from codecs import BOM_UTF8
from itertools import chain
from pathlib import Path

from demur.catalog.labels import filled, word
from demur.catalog.protocol import Choice
from demur.catalog.reading.rows import name_places
from demur.catalog.reading.table import Column, read_table
from demur.engine.errors import InputError
from demur.runs.exchange.export import check_target, csv_lines
from demur.runs.spot_checks.spot_check import Blind, SpotCheck
from demur.runs.store.folder import replace_file
from demur.runs.store.stored import StoredRun

_HEADER = ("id", "prompt", "reply", "label", "choices")
_COLUMNS = (Column("id", required=True), Column("label", required=True))
# Excel spills a cell of over 32,767 UTF-16 units into the next row.
_CELL_BYTES = 64_000
_CONTROLS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f]")


def check_sheet_target(run: StoredRun, to: Path) -> None:
    if to.suffix.lower() != ".csv":
        raise InputError(f"The sheet is a CSV file, and {to} is not named as one. End it in .csv.")
    check_target(run, to)


def write_sheet(spot: SpotCheck, rows: list[Blind], to: Path) -> None:
    names = (choice and choice.name for choice in map(spot.label_of, rows))
    cells = (
        (row.id, _fit(row.prompt), _fit(row.reply), name, row.legend())
        for row, name in zip(rows, names, strict=True)
    )
    lines = csv_lines(_HEADER, (dict(zip(_HEADER, row, strict=True)) for row in cells))
    # Without the mark, Excel does not read the file as UTF-8.
    replace_file(to, chain([BOM_UTF8], lines))


def _fit(text: str) -> str:
    text = _CONTROLS.sub("\ufffd", text)
    units = text.encode("utf-16-le", "surrogatepass")
    if len(units) <= _CELL_BYTES:
        return text
    return units[:_CELL_BYTES].decode("utf-16-le", "replace") + " [cut to fit a spreadsheet]"


def read_sheet(spot: SpotCheck, rows: list[Blind], path: Path) -> None:
    """Stores every label, or raises InputError and stores none. A blank changes nothing."""
    folder = spot.run.folder
    if not spot.checks.chances:
        raise InputError(
            f"{folder.path} has no sample yet, so {path} is not its sheet. "
            f"Write one with `demur spot-check {folder.path} --to FILE.csv`."
        )
    table = read_table(path, _COLUMNS)
    for notice in table.notices:
        folder.notify(notice)
    by_id = {row.id: row for row in rows}
    ever = {spot.id_of(subject) for subject, one in spot.checks.chances.items() if one.drawn}
    given: dict[str, tuple[Choice, str]] = {}
    void = []
    for line in table.rows:
        if not (text := line.text("label").strip()):
            continue
        if (id_ := word(filled(line, "id"))) not in ever:
            raise InputError(
                f"{line.where}: the id {id_[:40]!r} is not in the sample of {folder.path}. "
                "Restore the id, or name the folder that this sheet came from."
            )
        if (row := by_id.get(id_)) is None:
            void.append(line.where)
            continue
        if (label := row.spellings().get(word(text))) is None:
            raise InputError(
                f"{line.where}: unknown label {text[:40]!r}. Change it to one of: {row.legend()}."
            )
        first, where = given.setdefault(id_, (label, line.where))
        if first != label:
            raise InputError(
                f"{name_places([where, line.where])}: two different labels for {id_}. "
                "Delete the wrong row."
            )
    if void:
        folder.notify(f"{name_places(void)}: passed over, as the reply is no longer scored.")
    if not given:
        folder.notify(f"{path} gave no label. Fill in its label column, and save it.")
    for id_, (label, _) in given.items():
        spot.label(by_id[id_], label)
