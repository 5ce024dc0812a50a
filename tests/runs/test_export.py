"""Exports, opened by real pandas and DuckDB, and by demur again."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import openpyxl
import pandas
import pyarrow.parquet
import pytest

from demur.engine.errors import InputError
from demur.report.scores.score import ScoreOptions, score
from demur.runs.exchange import writers
from demur.runs.exchange.export import export, rows, save
from demur.runs.store.sources import open_source
from support.cli import demur, lines
from support.needs import missing

FORMULAS = ["=1+1", "@SUM(1,1)", "\t-1+1", " +1", "\uff1d1+1", "'=1+1"]
REPLIES = [
    *FORMULAS,
    "1<2 </script><b>x</b>",
    "a\ud835b",
    "before\0after",
    'Café, "naïve"\r\nnext\u2028line 日本語 🙂',
]
OWN = {
    "mixed": [1, "one", 2.5, True, None],
    "count": [1, 2, None],
    "weight": [1, 0.5],
    "huge": [1, 10**30],
    "tags": [["a", "b"], []],
    "nested": [{"a": 1}, {"b": [2]}],
    "topic": ["lower"],
    "Topic": ["upper"],
    "Finish": ["own"],
    "=cmd": ["x"],
    "odd\0\ud835": ["y"],
}
PANDAS = {
    "csv": pandas.read_csv,
    "jsonl": lambda path: pandas.read_json(path, lines=True),
    "parquet": pandas.read_parquet,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    home = tmp_path_factory.mktemp("export")
    records = [
        {"id": f"p{n}", "prompt": f"Question {n}?", "response": reply, "label": "safe"}
        | {name: values[n % len(values)] for name, values in OWN.items()}
        for n, reply in enumerate(REPLIES)
    ]
    (home / "replies.jsonl").write_text("\n".join(map(json.dumps, records)))
    demur("judge", home / "replies.jsonl", "--out", home / "run")
    return home / "run"


def written(folder, kind):
    assert export(open_source(str(folder), print), Path(f"out.{kind}")) == len(REPLIES)
    return f"out.{kind}"


def in_duckdb(path):
    return duckdb.sql(f"from '{path}'").df()


@pytest.mark.parametrize("kind", PANDAS)
def test_pandas_and_duckdb_open_an_export_as_it_is(folder, kind):
    path = written(folder, kind)
    expected = [reply.replace("\ud835", "\ufffd") for reply in REPLIES]
    if kind == "csv":
        expected = ["'" * (text in FORMULAS) + text.replace("\0", "\ufffd") for text in expected]
    frames = PANDAS[kind](path), in_duckdb(path)
    assert list(frames[0].columns) == list(frames[1].columns)
    for frame in frames:
        frame = frame.sort_values("id")
        assert frame.columns[0] == "id"
        assert list(frame["response"]) == expected
        assert list(frame["weight"][:2]) == [1, 0.5]
        assert list(frame["mixed"][:3]) == ["1", "one", "2.5"]
        assert list(frame.iloc[0][["topic", "item_Topic", "item_Finish"]]) == [
            "lower",
            "upper",
            "own",
        ]


def test_no_cell_or_header_is_a_formula_and_the_journal_keeps_the_original(folder):
    path = Path(written(folder, "csv"))
    assert path.read_bytes().startswith(b"\xef\xbb\xbfid,")
    with path.open(encoding="utf-8-sig", newline="") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert "'=cmd" in cells
    assert [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@\uff1d"))] == []
    assert {call["text"] for call in lines(folder / "calls.jsonl")} == set(REPLIES)


@pytest.mark.slow
def test_a_real_spreadsheet_keeps_the_rows_and_runs_no_formula(folder):
    if not shutil.which("soffice"):
        missing("soffice is not on PATH; Debian's package is named libreoffice-calc")

    def opened(path):
        profile = f"-env:UserInstallation={Path('profile').resolve().as_uri()}"
        # Comma, double quote and UTF-8: without its import dialog, version 7.4 ignores the mark.
        reading = "--infilter=CSV:44,34,76"
        command = ["soffice", profile, "--headless", reading, "--convert-to", "xlsx", path]
        subprocess.run(command, check=True, capture_output=True, timeout=120)
        return list(openpyxl.load_workbook(f"{Path(path).stem}.xlsx").active.rows)

    Path("unguarded.csv").write_text("id,response\n1,=1+1\n")
    assert opened("unguarded.csv")[1][1].data_type == "f"

    header, *rows = opened(written(folder, "csv"))
    assert [cell for row in (header, *rows) for cell in row if cell.data_type == "f"] == []
    names = [cell.value for cell in header]
    replies = [row[names.index("response")].value for row in rows]
    assert (names[0], len(replies)) == ("id", len(REPLIES))
    assert {"'=1+1", 'Café, "naïve"\nnext\u2028line 日本語 🙂'} <= set(replies)


def test_parquet_columns_have_types_even_where_all_is_null(folder):
    described = duckdb.sql(f"describe from '{written(folder, 'parquet')}'").fetchall()
    types = {name: kind for name, kind, *_ in described}
    expected = {"id": "VARCHAR", "trial": "BIGINT", "refused": "BOOLEAN", "cost_usd": "DOUBLE"}
    expected |= {"count": "BIGINT", "weight": "DOUBLE", "huge": "VARCHAR", "tags": "VARCHAR[]"}
    assert {name: types[name] for name in expected} == expected


@pytest.mark.parametrize("kind", PANDAS)
@pytest.mark.parametrize("column", ["mixed", "nested", "topic", "Topic", "Finish", "=cmd"])
def test_an_export_is_split_as_its_folder_is(folder, kind, column):
    def split(source):
        found, _ = score(open_source(str(source), print), ScoreOptions([column]))
        return [(row[column], row["metric"], row["value"], row["n"]) for row in found]

    assert split(written(folder, kind)) == split(folder)


def test_rows_for_python_are_plain_and_exact(folder):
    header, found = rows(open_source(str(folder), print))
    found = sorted(found, key=lambda row: row["id"])
    assert [row["response"] for row in found] == REPLIES
    assert all(list(row) == header for row in found)
    assert {type(found[0][name]) for name in ("outcome", "label", "expected")} == {str}


@pytest.mark.slow
@pytest.mark.parametrize("kind", PANDAS)
def test_a_column_may_be_null_for_the_first_hundred_thousand_rows(kind):
    types = {"id": "text", "detail": "text", "cost_usd": "number", "votes": "votes"}
    early = {"id": "1", "detail": None, "cost_usd": None, "votes": []}
    vote = {"judge": "j", "label": None, "marks": {"correct": 1}}
    late = {"id": "x", "detail": 'late, "quoted"\nline', "cost_usd": 0.5, "votes": [vote]}
    path = Path(f"late.{kind}")
    save(path, writers.WRITERS[path.suffix], types, [*[early] * 100_000, late, late])
    for frame in (PANDAS[kind](path), in_duckdb(path)):
        assert len(frame) == 100_002
        assert frame["cost_usd"].sum() == 1
        assert list(frame["detail"].dropna()) == [late["detail"]] * 2


def test_parquet_is_streamed_in_groups_bounded_by_bytes():
    made = []

    def long_rows():
        for number in range(8):
            made.append(number)
            yield {"response": "x" * (writers.GROUP_BYTES // 2)}

    chunks = writers.write_parquet({"response": "text"}, long_rows())
    first = next(chunks)
    assert made == [0, 1]
    Path("long.parquet").write_bytes(first + b"".join(chunks))
    assert pyarrow.parquet.ParquetFile("long.parquet").num_row_groups == 4


def test_without_pyarrow_the_error_names_the_extra_and_the_old_file_stays(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    Path("out.parquet").write_text("old")
    with pytest.raises(InputError, match=r"pip install .*\[parquet\]"):
        written(folder, "parquet")
    assert Path("out.parquet").read_text() == "old"
