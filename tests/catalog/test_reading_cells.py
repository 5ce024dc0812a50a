"""The splitter is held to Python's csv module, whatever the blocks that a text comes in."""

import csv
import io
import random

import numpy as np
import pytest

from demur.catalog.reading import cell_texts, delimited
from demur.catalog.reading.table import Column, read_table
from demur.engine.errors import InputError

COLUMNS = [Column("prompt", required=True), Column("id")]
WORDS = ["a", "b", "é", "字", " ", "  ", '"', '""', "\n", "\r", "\r\n", "12345678", "x" * 64]


def by_the_csv_module(text, delimiter, spaced):
    """The place and cells of each row that is not blank, or the place of a fault."""
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=spaced)
    rows, row, line = [], 1, 1

    def place():
        return f"row {row}" if row == line else f"row {row} (line {line})"

    try:
        for cells in reader:
            if "".join(cells).strip():
                rows.append((place(), cells))
            row, line = row + 1, reader.line_num + 1
    except csv.Error:
        return place()
    return rows


def invented(draw, delimiter):
    def cell():
        text = "".join(draw.choices([*WORDS, delimiter], k=draw.choice([0, 1, 1, 2, 4])))
        plain = text.replace(delimiter, "").replace("\n", "").replace("\r", "").lstrip('" ')
        quoted = '"' + text.replace('"', '""') + '"'
        return draw.choices([plain, quoted, " " + quoted, text], [20, 20, 1, 1])[0]

    rows = (
        delimiter.join(cell() for _ in range(draw.choice([3, 3, 3, 1, 2, 4])))
        + draw.choice(["\n", "\r\n", "\r", "\n\n"])
        for _ in range(draw.randrange(1, 12))
    )
    return "".join(rows)[: draw.choice([None, None, -1])]


@pytest.mark.parametrize("block", [3, 40, 10_000])
@pytest.mark.parametrize(("delimiter", "gap"), [(",", ""), (",", " "), ("\t", ""), ("§", "")])
def test_rows_places_and_faults_are_those_of_the_csv_module(
    tmp_path, monkeypatch, block, delimiter, gap
):
    monkeypatch.setattr(delimited, "_BLOCK_CHARS", block)
    # Rows of any width are let through, to be compared.
    monkeypatch.setattr(delimited, "_check_widths", lambda *_: [])
    draw, path, faults = random.Random(block), tmp_path / "t.csv", 0
    for _ in range(40):
        header = (delimiter + gap).join(["id", "prompt", "note"])
        text = f"sep={delimiter}\n{header}\n1{delimiter}first\n{invented(draw, delimiter)}"
        path.write_bytes(text.encode())
        expected = by_the_csv_module(text.replace(f"sep={delimiter}", "", 1), delimiter, bool(gap))
        if isinstance(expected, str):
            faults += 1
            with pytest.raises(InputError, match="a quote opens a cell") as error:
                read_table(path, COLUMNS)
            assert str(error.value).startswith(f"{path}, {without_sep(expected)}:"), text
            continue
        rows = read_table(path, COLUMNS).rows.packed
        found = [(rows.where(n), rows.cells_of(n)) for n in range(len(rows))]
        assert found == [(f"{path}, {without_sep(at)}", own) for at, own in expected[1:]], text
    assert 0 < faults < 30


def without_sep(place):
    """A spreadsheet does not count the `sep=` line as a row."""
    row, *line = map(int, place.replace("(line", "").strip("row )").split())
    return f"row {row - 1} (line {line[0] if line else row})"


def test_cells_whose_hashes_collide_keep_their_own_texts(tmp_path, monkeypatch):
    monkeypatch.setattr(cell_texts, "_MIX", np.zeros(8, np.uint64))
    monkeypatch.setattr(delimited, "_BLOCK_CHARS", 500)
    texts = ["a" * size + end for size in (0, 6, 7, 8, 15, 62, 63, 64, 65) for end in "xa"] * 9
    random.Random(0).shuffle(texts)
    path = tmp_path / "t.csv"
    path.write_text("id,prompt\n" + "".join(f"{n},{text}\n" for n, text in enumerate(texts)))

    assert list(read_table(path, COLUMNS).column("prompt")) == texts


@pytest.mark.parametrize("size", [7, 8, 63, 64, 65])
def test_a_column_of_cells_that_differ_only_at_their_ends_is_not_one_text(tmp_path, size):
    texts = ["é" * 2 + "a" * (size - 4) + end for end in ("", "", "x", "y", "")]
    (path := tmp_path / "t.csv").write_bytes(
        ("prompt,id\n" + "".join(f"{text},\n" for text in texts)).encode()
    )
    table = read_table(path, COLUMNS)

    assert (list(table.column("prompt")), list(table.column("id"))) == (texts, [""] * 5)
