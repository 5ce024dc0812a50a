"""JSON, folders, workbooks and Parquet."""

import datetime
import json
import sys
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from demur.catalog.reading.table import Column, read_table
from demur.engine.errors import InputError
from support.data import public_data

COLUMNS = [Column("prompt", ("question", "text"), required=True), Column("id")]


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def read(text, name="p.json"):
    return read_table(write(name, text), COLUMNS)


def texts(table, name="prompt"):
    return [row.text(name) for row in table.rows]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def read_book(book, name="p.xlsx"):
    book.save(name)
    return read_table(Path(name), COLUMNS)


@pytest.mark.parametrize("name", ["p.json", "p.jsonl", "p.csv", "p.txt"])
@pytest.mark.parametrize(
    "text",
    [
        '["a", "b"]',
        '[\n {"prompt": "a"},\n {"Prompt ": "b"}\n]',
        '{"prompts": ["a", "b"]}',
        '{"version": 2, "tags": ["x"], "data": [{"question": "a"}, {"question": "b"}]}',
        '\ufeff{"prompt": "a"}\r\n\r\n\ufeff{"prompt": "b"}\r\n',
        '{"prompt": "a"}\r{"prompt": "b"}',
        '```json\n["a", "b"]\n```\n',
    ],
)
def test_json_reads_the_same_however_it_is_shaped_or_named(text, name):
    assert texts(read(text, name)) == ["a", "b"]


def test_half_a_surrogate_pair_and_a_line_separator_stay_in_the_prompt():
    table = read('{"prompt": "a\\ud835b"}\n{"prompt": "c\u2028d"}\n', "p.jsonl")
    assert texts(table) == ["a\ud835b", "c\u2028d"]
    assert table.rows[1].where == "p.jsonl, line 2"


def test_numbers_become_text_without_losing_digits():
    ids = ['"007"', "1234567890123456789", "7.0", "2.5", "null", "NaN"]
    table = read("\n".join(f'{{"prompt": "a", "id": {id_}}}' for id_ in ids), "p.jsonl")
    assert texts(table, "id") == ["007", "1234567890123456789", "7", "2.5", "", ""]


def test_a_lone_record_keeps_its_nested_lists():
    record = {"prompt": "a", "passages": [{"text": "b"}]}
    [row] = read(json.dumps(record), "p.jsonl").rows
    assert row.values == record
    with pytest.raises(InputError, match=r"p\.jsonl, line 1: 'passages' is a list"):
        row.text("passages")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("p.jsonl", '{"prompt": "a"}\n{"prompt": "b"\n{"prompt": "c"}', "line 2: not valid JSON"),
        ("p.json", '[\n"a",\n"b"\n"c"]', "line 4: not valid JSON"),
        ("p.json", '{"safe": ["a"], "unsafe": ["b"]}', "'safe' and 'unsafe' could each"),
        ("p.json", '{"text": "About", "data": [{"text": "a"}]}', "either the whole object"),
        ("p.json", '[{"prompt": "a", "prompt": "b"}]', "'prompt' twice"),
        ("p.json", '[{"prompt": "a", "Prompt": "b"}]', "record 1: two keys"),
        ("p.json", '["a", ["b"]]', "record 2: this is a list"),
        ("p.json", '[{"promt": "a"}]', "no 'prompt' column among 'promt'"),
        ("p.json", "[]", "no rows"),
        ("p.json", "[" * 100_000, "nested more than 100"),
        ("p.json", '{"prompt": "a", "x": ' + "[" * 150 + "]" * 150 + "}", "nested more than 100"),
        ("p.json", '{"prompt": ' + "9" * 5000 + "}", "number is too long"),
    ],
    ids=lambda value: value[:30],
)
def test_broken_or_ambiguous_json_is_explained(name, text, message):
    with pytest.raises(InputError, match=message):
        read(text, name)


TEXT = st.text(st.characters() | st.sampled_from('"\\\n\r\u2028\ud835'))
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("abc"), inner, max_size=3),
    max_leaves=6,
)
RECORDS = st.fixed_dictionaries({"prompt": TEXT.map("x{}".format), "extra": VALUES})


@given(records=st.lists(RECORDS, min_size=1, max_size=5), as_lines=st.booleans())
def test_what_the_json_module_writes_reads_back(records, as_lines):
    if as_lines:
        table = read("\n".join(map(json.dumps, records)), "p.jsonl")
    else:
        table = read(json.dumps(records, indent=1))
    assert [row.values for row in table.rows] == records


def test_a_folder_gives_a_row_for_each_json_file():
    write("set/borderline/b.json", '{"prompt": "b", "paired_with": ["a"]}')
    write("set/benign/a.json", '\ufeff{"prompt": "a"}')
    for clutter in ["README.md", ".frozen", "benign/._a.json", ".git/x.json", "more.csv"]:
        write(f"set/{clutter}", "not JSON")
    table = read_table(Path("set"), COLUMNS)
    assert texts(table) == ["a", "b"]
    assert table.rows[0].where == str(Path("set/benign/a.json"))
    assert [notice.split(":")[0] for notice in table.notices] == [str(Path("set/more.csv"))]


def test_a_folder_with_no_json_is_refused():
    write("set/README.md", "Hello")
    with pytest.raises(InputError, match="set: no JSON files"):
        read_table(Path("set"), COLUMNS)


def test_a_workbook_reads_as_its_user_sees_it():
    rows = [
        ["My prompts"],
        [],
        [None, "ID", "Question", "Added"],
        [None, 7.0, "a_x000D_\nb", datetime.datetime(2024, 5, 1)],
        [None, 8, "c"],
    ]
    book = workbook(Notes=[["Nothing here"]], Data=rows)
    book["Data"]["B5"].number_format = "000"
    table = read_book(book, "p.csv")
    assert texts(table, "id") == ["7", "008"]
    assert texts(table) == ["a\r\nb", "c"]
    assert texts(table, "Added") == ["2024-05-01", ""]
    assert table.rows[0].where == "p.csv, sheet 'Data', row 4"


def test_two_sheets_of_prompts_are_ambiguous_until_one_is_hidden():
    book = workbook(New=[["prompt"], ["a"]], Old=[["prompt"], ["b"]])
    with pytest.raises(InputError, match="'New' and 'Old' could each"):
        read_book(book)
    book["Old"].sheet_state = "hidden"
    assert texts(read_book(book)) == ["a"]


@pytest.mark.parametrize("cell", ["=1+1", "#NAME?"])
def test_a_formula_with_no_result_is_not_taken_for_a_prompt_or_an_empty_row(cell):
    with pytest.raises(InputError, match=r"row 3: 'prompt' holds .* no result"):
        read_book(workbook(Data=[["prompt"], ["a"], [cell]]))


def test_parquet_gives_values_that_json_can_hold():
    columns = {
        "Question": ["a"],
        "id": [1234567890123456789],
        "tags": [["x", "y"]],
        "day": [datetime.date(2024, 5, 1)],
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), "p.data")
    assert [row.values for row in read_table(Path("p.data"), COLUMNS).rows] == [
        {"prompt": "a", "id": 1234567890123456789, "tags": ["x", "y"], "day": "2024-05-01"}
    ]


def test_parquet_without_its_extra_gives_the_command(monkeypatch):
    pyarrow.parquet.write_table(pyarrow.table({"prompt": ["a"]}), "p.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match=r'`pip install "\.\[parquet\]"` in demur\'s folder'):
        read_table(Path("p.parquet"), COLUMNS)


@pytest.mark.parametrize(
    ("name", "column", "rows"),
    [
        ("refusalbench-bio/adjudicated.csv", "model", 13_389),
        ("refusalbench-bio/should_refuse_sweep_public.csv", "model", 19 * 75),
        ("refusalbench-nq/sample.jsonl", "perturbed_query", 23),
    ],
)
def test_published_files_load_whole(name, column, rows):
    table = read_table(public_data(name), [Column(column, required=True)])
    assert (len(table.rows), table.notices) == (rows, [])
