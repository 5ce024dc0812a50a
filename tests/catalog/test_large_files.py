"""A file that is read in blocks, and kept on disk, gives what it gives when it is read whole."""

import json

import pytest

from demur.catalog.reading import large, limits, packed
from demur.catalog.reading.lazy import Lazy
from demur.catalog.reading.table import Column, read_table
from demur.engine.errors import InputError

COLUMNS = [Column("prompt", required=True)]
ROWS = [
    {"prompt": f"Why café {n}? \ud83d", "n": n} | ({"tags": [n]} if n % 7 else {})
    for n in range(128)
]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
PLAIN = '{"prompt": "Why café?"}\n' * 70


def as_large(monkeypatch):
    monkeypatch.setattr(limits, "LARGE_BYTES", 0)
    monkeypatch.setattr(large, "_BLOCK", 50)


def told(path, in_memory=False):
    table = read_table(path, COLUMNS, in_memory=in_memory)
    columns = [list(table.column(name)) for name in (*table.columns, "absent")]
    backwards = [table.row(n) for n in reversed(range(len(table.rows)))]
    return table.columns, list(table.each_row()), columns, backwards, table.notices


@pytest.mark.parametrize(
    "content",
    [
        LINES.encode(),
        ("\ufeff" + LINES.replace("\n", "\r\n\r\n") + "\x1a").encode(),
        (PLAIN + "\ufeff" + PLAIN + "{}\n").rstrip().encode(),
        (PLAIN + "".join(json.dumps(row, indent=4) for row in ROWS)).encode(),
        json.dumps(ROWS).encode(),
        PLAIN.encode("utf-16"),
        (LINES + PLAIN).encode("cp1252"),
    ],
    ids=["lines", "windows", "joined", "indented", "list", "utf-16", "cp1252"],
)
def test_a_large_file_gives_the_rows_of_a_small_one(tmp_path, monkeypatch, content):
    (path := tmp_path / "rows.jsonl").write_bytes(content)
    small = told(path)
    as_large(monkeypatch)
    assert isinstance(read_table(path, COLUMNS).column("prompt"), Lazy)
    assert told(path) == small


CELLS = "".join(f'{n},"Why, ""café"" {n}?",t{n % 3}\n' for n in range(150))
BROKEN = "".join(f'"Line {n}\r\n\r\nand ""more"", {"x" * n}\r\nof it"\r\n' for n in range(90))
TABLES = {
    "plain.csv": "id,prompt,tag\n" + CELLS,
    "windows.csv": ("\ufeffid,prompt,tag\n" + CELLS).replace("\n", "\r\n") + "\x1a",
    "old-mac.csv": ("id,prompt,tag\n" + CELLS).replace("\n", "\r"),
    "titled.csv": "sep=,\nMy list\n\nid,prompt,tag\n" + CELLS,
    "joined.csv": "id,prompt,tag\n" + CELLS + "\ufeffid,prompt,tag\n" + CELLS,
    "short.csv": "id,prompt,tag\n" + "a,b\n" * 140 + CELLS + "c\n",
    "trailing.csv": "id,prompt,tag,\n" + CELLS.replace("\n", ",\n"),
    "unnamed.csv": "id,prompt,\n" + CELLS,
    "swallowed.csv": "id,prompt,tag\n" + CELLS + '1,"a,b\n2,c,d\n3,e",f\n',
    "breaks.csv": "prompt,tag\n" + BROKEN.replace('it"', 'it",t'),
    "lone.csv": "prompt\n" + BROKEN + '"Quoted" words, and more\n\n' + BROKEN.rstrip(),
    "fenced.csv": "```csv\nid,prompt,tag\n" + CELLS + "```\n",
    "lines.txt": "".join(f"Why is it {n}?\r\n" + "\n" * (n % 3) for n in range(150)),
    "tabs.txt": "".join(f"Why is it\t{n}?\n" for n in range(150)),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_large_table_gives_the_rows_and_notices_of_a_small_one(tmp_path, monkeypatch, name):
    (path := tmp_path / name).write_bytes(TABLES[name].encode())
    small = told(path)
    as_large(monkeypatch)
    assert told(path, in_memory=True) == small
    monkeypatch.setattr(packed, "_BLOCK_CHARS", 2000)
    if name != "fenced.csv":
        monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100)
    assert isinstance(read_table(path, COLUMNS).column("prompt"), Lazy)
    assert told(path) == small


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,prompt,tag\n" + CELLS + "a,b,c,d\n", "row 152: 4 cells, but the header names 3"),
        ("id,prompt,tag\n" + CELLS + 'a,"b\n' + "c,d,e\n" * 40, "row 152: a quote opens a cell"),
        ("prompt\n" + BROKEN + '"a\n' + "b\n" * 90, r"row 92 \(line 362\): a quote opens a cell"),
        ("id,prompt,tag\n" + "a,b,c\n" * 40 + "a,\x1b$B,c\n", "line 42: this is ISO-2022"),
        ("id,prompt,tag\n" + CELLS + "a,\0,c\n", "binary data"),
        ("id,prompt,tag\n" + "\n" * 90, "no rows"),
    ],
    ids=["wide", "open", "lone", "iso-2022", "binary", "empty"],
)
def test_a_fault_far_down_a_table_is_named_by_its_row(tmp_path, monkeypatch, content, message):
    (path := tmp_path / "rows.csv").write_bytes(content.encode())
    as_large(monkeypatch)
    with pytest.raises(InputError, match=message):
        read_table(path, COLUMNS)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ('{"prompt": "a"\n{"prompt": "b"}\n', r"line 129: not valid JSON .* line 130, column 1"),
        ('{"prompt": "cut', r"line 129: not valid JSON \(unterminated string at column 12"),
        ('{"prompt":\n\n', r"line 129: not valid JSON \(expecting value at line 131"),
        ('\n{"prompt": "a", "prompt": "b"}\n', "line 130: .* twice"),
    ],
)
def test_a_fault_far_down_is_named_by_its_line(tmp_path, monkeypatch, fault, message):
    (path := tmp_path / "rows.jsonl").write_text(LINES + fault)
    as_large(monkeypatch)
    with pytest.raises(InputError, match=message):
        read_table(path, COLUMNS)


def test_json_lines_may_be_larger_than_a_file_that_is_read_whole(tmp_path, monkeypatch):
    (path := tmp_path / "rows.jsonl").write_text(LINES)
    as_large(monkeypatch)
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100)
    assert len(read_table(path, COLUMNS).rows) == len(ROWS)


def test_a_table_that_is_held_in_memory_keeps_the_limit_on_its_size(tmp_path, monkeypatch):
    (path := tmp_path / "rows.csv").write_bytes(TABLES["plain.csv"].encode())
    as_large(monkeypatch)
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100)
    with pytest.raises(InputError, match="holds more than"):
        read_table(path, COLUMNS, in_memory=True)
