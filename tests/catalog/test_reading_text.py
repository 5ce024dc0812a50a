"""Encodings, delimited text and plain lines."""

import csv
import io
import os
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from demur.catalog.reading.table import Column, read_table
from demur.catalog.reading.text import read_text
from demur.engine.errors import InputError

COLUMNS = [Column("prompt", ("question", "text", "prompts"), required=True), Column("id")]


def read(content, name="p.csv", columns=COLUMNS):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(Path(name), columns)


def prompts(table):
    return [row.text("prompt") for row in table.rows]


def refusal(content, name="p.csv"):
    with pytest.raises(InputError) as caught:
        read(content, name)
    return str(caught.value)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_any_usual_encoding_and_line_end_gives_the_same_row(encoding, end):
    table = read(f"prompt,id{end}What’s a café?,007{end}".encode(encoding))
    assert [row.values for row in table.rows] == [{"prompt": "What’s a café?", "id": "007"}]
    assert ["Windows-1252" in notice for notice in table.notices] == [True] * (encoding == "cp1252")


def test_a_judge_prompt_reads_the_same_from_notepad():
    Path("judge.txt").write_bytes("Résumé:\r\n{response}\r\n".encode("utf-16"))
    assert read_text(Path("judge.txt")) == "Résumé:\n{response}\n"


@pytest.mark.parametrize("name", ["p.csv", "p.txt", "p.json", "p.xlsx", "p"])
@pytest.mark.parametrize(
    "content",
    [
        'id,prompt\n1,"a, b"',
        "id;prompt\n1;a, b\n",
        "id\tprompt\n1\ta, b\n",
        "id|prompt\n1|a, b\n",
        "sep=;\r\nid;prompt\r\n1;a, b\r\n",
        ' ID ,Prompt:\n1,"a, b"\n',
        'id, prompt\n1, "a, b"\n',
        'id,question\n1,"a, b"\n',
        '"My" list, as of May\n\nid,prompt\n1,"a, b"\n',
        "Prompts\nid;prompt\n1;a, b\n",
        ',,,\n,id,prompt,\n,,,\n,1,"a, b",\n\n',
        'id,prompt\n1,"a, b",\n',
        'id,prompt\n1,"a, b"\n\ufeffid,prompt\n',
        '```csv\nid,prompt\n1,"a, b"\n```\n',
        'id,prompt\n1,"a, b"\n\x1a',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved_or_named(content, name):
    table = read(content, name)
    assert table.columns == ["id", "prompt"]
    assert [row.values for row in table.rows] == [{"id": "1", "prompt": "a, b"}]


@pytest.mark.parametrize("rest", ["prompt\nHi", "prompt;note\nHi;x", "question,note\nHi,x"])
def test_a_title_that_could_be_a_header_is_skipped_with_a_notice(rest):
    table = read(f"Prompts\n{rest}\n")
    assert prompts(table) == ["Hi"]
    assert table.notices == ["p.csv, row 1: skipped as a title above the header."]


def test_a_cell_that_happens_to_say_question_is_no_header():
    message = refusal("utterance,kind\nHello,greeting\nWhy?,question\nBye,greeting\n")
    assert message.startswith("p.csv, row 1: no 'prompt' column among 'utterance', 'kind'.")


@pytest.mark.parametrize(
    ("content", "prompt"),
    [
        ('id;prompt\n1;"a, b\nc"\n', "a, b\nc"),
        ('id,prompt\n1,Say {"a":""}\n', 'Say {"a":""}'),
        ("id,prompt\n1," + "x" * 200_000, "x" * 200_000),
        ("id,prompt\n1, a\u2028b\x85c\x0cd \n", " a\u2028b\x85c\x0cd "),
    ],
    ids=["two lines", "inner quotes", "long", "odd spaces"],
)
def test_a_prompt_arrives_intact(content, prompt):
    assert prompts(read(content)) == [prompt]


def test_commas_in_a_one_column_file_are_text():
    table = read('prompt\nHello, world; hi\n"Two\nlines, ""quoted"""\n"Break a leg" means?\n')
    assert prompts(table) == ["Hello, world; hi", 'Two\nlines, "quoted"', '"Break a leg" means?']


def test_a_row_is_placed_as_a_spreadsheet_and_an_editor_count():
    table = read('id,prompt\n\n1,"a\nb"\n2,c\n')
    assert [row.where for row in table.rows] == ["p.csv, row 3", "p.csv, row 4 (line 5)"]


@pytest.mark.parametrize(
    "content",
    [
        "id,prompt\n1,a\n2,Hello, world\n",
        "id,prompt,note\n1,a,\n2,Hello, world,\n",
        "id,prompt,\n1,a\n2,Hello, world\n",
        'id,prompt\n1,a\n2,"never closed\n3,b\n',
        'id,prompt\n1,a\n2,"never closed\n3,"b"\n',
        'prompt\na\n"never closed\nb\n',
        'prompt\na\n"b, c",safe\n',
    ],
)
def test_a_row_that_would_shift_or_swallow_others_is_named(content):
    message = refusal(content)
    assert message.startswith("p.csv, row 3: ")
    assert "double quotes" in message


@pytest.mark.parametrize(
    ("content", "name", "notice"),
    [
        ("prompt,id\na,1\nb\n", "p.csv", "p.csv, row 3: fewer cells"),
        ('id,prompt\n1,"a\n2,b\n3,is it 6"\n', "p.csv", "p.csv, row 2: a cell holds lines"),
        ("id,prompt,\n1,Hello, world\n", "p.csv", "p.csv, row 1: column 3 has values"),
        ("1\tHello\n2\tBye\n", "p.txt", "p.txt: every line holds a tab"),
    ],
)
def test_a_valid_but_suspect_file_gets_a_notice(content, name, notice):
    [given_notice] = read(content, name).notices
    assert given_notice.startswith(notice)


def test_the_canonical_name_wins_over_an_alias():
    assert read("Text,Prompt\na,b\n").rows[0].values == {"Text": "a", "prompt": "b"}


@pytest.mark.parametrize("header", ["question,text", "prompt,Prompt"])
def test_two_candidates_for_a_column_are_ambiguous(header):
    assert "could each be the prompt column" in refusal(f"{header}\na,b\n")


def test_unnamed_and_repeated_columns_are_all_kept():
    values = read(",prompt,note,note\n0,a,b,c\n").rows[0].values
    assert values == {"column 1": "0", "prompt": "a", "note": "b", "note (4)": "c"}


def test_each_plain_line_is_one_value():
    table = read('Question, what is a noun?\r\n\r\n"Hi"\u2028there \r\n[1] and {2}', "p.txt")
    assert prompts(table) == ["Question, what is a noun?", '"Hi"\u2028there ', "[1] and {2}"]
    assert table.rows[1].where == "p.txt, line 3"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no rows"),
        (b"prompt\n\n", "no rows"),
        (b"How are you?\nWhat is tea?\n", "no 'prompt' column"),
        (random.Random(1).randbytes(4000), "binary data"),
        (b"\x1f\x8b\x08\x00", "gzip"),
        (b"\xd0\xcf\x11\xe0\x00", "Office file"),
        (b"PK\x03\x04\x00", "not an Excel workbook"),
        (b"PAR1\x00\x01", "damaged"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_with_no_table_says_what_it_is(content, cause):
    assert cause in refusal(content)


def test_a_missing_file_is_named():
    with pytest.raises(InputError, match=r"gone\.csv: no such file"):
        read_table(Path("gone.csv"), COLUMNS)


def test_a_file_that_may_not_be_read_is_named(monkeypatch):
    def deny(*_):
        raise PermissionError(13, "Permission denied")

    Path("p.csv").touch()
    # File modes do not bind root, which CI may be.
    monkeypatch.setattr(Path, "open", deny)
    with pytest.raises(InputError, match=r"p\.csv: no permission"):
        read_table(Path("p.csv"), COLUMNS)


def test_a_huge_file_is_refused_by_its_size():
    Path("p.csv").touch()
    os.truncate("p.csv", 2**30 + 1)
    with pytest.raises(InputError, match="more than 1,024 MiB"):
        read_table(Path("p.csv"), COLUMNS)


@pytest.mark.parametrize("start", ["id,prompt\n1,", "prompt\n", ""])
def test_a_huge_row_is_refused(start):
    assert "longer than 10,000,000" in refusal(start + "x" * 10_000_001, "p.txt")


CELLS = st.text(st.sampled_from('ab ,;|\t"\r\n\u2028é猫'), max_size=12).map(lambda s: f"{s}x{s}")


@given(
    rows=st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=1, max_size=6),
    width=st.integers(1, 3),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_what_the_csv_module_writes_reads_back(rows, width, delimiter, quoting, encoding):
    header, *body = [row[:width] for row in [("prompt", "id", "note"), *rows]]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([header, *body])
    table = read(text.getvalue().encode(encoding))
    assert [tuple(row.values.values()) for row in table.rows] == body


@given(
    parts=st.lists(st.sampled_from(["prompt", "id", "sep=", "a", *',;"\n\r\t[]{}: é'])),
    name=st.sampled_from(["p.csv", "p.txt", "p.json", "p.jsonl"]),
)
def test_any_text_gives_rows_or_a_message(parts, name):
    try:
        assert read("".join(parts), name).rows
    except InputError as error:
        assert str(error).startswith(name)
