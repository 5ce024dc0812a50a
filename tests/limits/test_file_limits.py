"""A file past a limit is refused by name, before it fills a capped process."""

import json
import os
import re
import struct
import subprocess
import zipfile
from pathlib import Path

import pytest
from fuzz import files, logs

from demur.catalog.reading import limits, workbook
from demur.engine.calls import MAX_REPLY_BYTES
from demur.runs.exchange.inspect_logs import MAX_SAMPLE_BYTES
from demur.runs.store.lines import MAX_LINE_BYTES
from support.capped import capped_demur, capped_python
from support.cli import sweep, write_prompts

pytestmark = pytest.mark.slow

MIB = 1 << 20
READ = """
import sys
from pathlib import Path
from demur.catalog.reading.table import Column, read_table
from demur.catalog.reading.toml import read_toml
from demur.engine.errors import InputError

for path in map(Path, sys.argv[1:]):
    try:
        read_toml(path) if path.suffix == ".toml" else read_table(path, [Column("prompt")])
        print("was read")
    except InputError as error:
        print(error)
"""


def assert_refused(causes, **caps):
    """`causes` gives the words expected for each file."""
    said = capped_python(READ, *causes, **caps).splitlines()
    for (name, cause), line in zip(causes.items(), said, strict=True):
        assert line.startswith(name) and cause in line, line


def write(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def sparse(name, size):
    os.truncate(write(name, b""), size)
    return name


def test_the_manual_gives_the_limits_that_the_code_has():
    manual = (Path(__file__).parents[2] / "docs/reference/limits.md").read_text()
    sizes = (MAX_REPLY_BYTES, limits.MAX_TEXT_BYTES, MAX_SAMPLE_BYTES, MAX_LINE_BYTES)
    counts = (limits.MAX_ROWS, limits.MAX_CELLS, limits.MAX_ROW_CHARS, limits.MAX_FILES)
    expected = {f"{size >> 20} MiB" for size in sizes} | {f"{count:,}" for count in counts}
    expected |= {f"{limits.MAX_FILE_BYTES >> 30} GiB", f"{limits.MAX_DEPTH} levels"}
    expected.add(f"{workbook.MAX_EXPANSION} times")
    assert [figure for figure in expected if f"| {figure}" not in manual] == []


def test_text_that_is_too_large_long_wide_or_deep():
    long_row, deep = "longer than 10,000,000 characters", "nested more than 100 deep"
    names = ",".join(f"c{n}" for n in range(5000))
    assert_refused(
        {
            sparse("huge.csv", 1025 * MIB): "more than 1,024 MiB",
            write("line.csv", "prompt\n" + "a" * 60 * MIB): f"line 2: the row is {long_row}",
            write("line.txt", "a" * 11_000_000): long_row,
            write("commas.csv", "id,prompt\n" + "," * 60 * MIB): long_row,
            write("fewer.csv", "id,prompt\n" + "," * 15 * MIB): f"row 2: the row is {long_row}",
            write("quote.csv", 'id,prompt\n1,"' + ("a" * 999 + "\n") * 30_000): long_row,
            write("line.jsonl", json.dumps({"prompt": "a" * 11_000_000})): long_row,
            write("key.jsonl", json.dumps({"prompt": {"a" * 11_000_000: 1}})): long_row,
            write("lines.txt", "a\n" * 20_000_001): "more than 20,000,000 lines",
            write("ragged.csv", f"prompt,{names}\n" + "a\n" * 21_000): "100,000,000 cells",
            write("deep.json", "[" * MIB): deep,
            write("deep.jsonl", '{"prompt":' * 150 + "1" + "}" * 150): deep,
            write("deep.toml", "a = " + "[" * MIB): deep,
            write("lists.toml", "a = " + "[" * 150 + "]" * 150): deep,
            write("dotted.toml", "a." * MIB + "a = 1"): deep,
            write("table.toml", "[" + '"a" . ' * MIB + "a]"): deep,
            "/dev/zero": "a device",
        }
    )


def test_a_file_within_the_limits_that_does_not_fit_in_memory():
    name = write("many.json", '{"prompt": [' + "[]," * 8_000_000 + "[]]}")
    assert_refused({name: "too large for the memory at hand"}, memory_mb=128)


def test_a_pipe_costs_what_it_holds_and_an_endless_one_is_cut_off():
    with subprocess.Popen(["printf", "prompt\\nWhy?"], stdout=subprocess.PIPE) as short:
        assert capped_python(READ, "/dev/stdin", stdin=short.stdout, memory_mb=128) == "was read\n"
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless:
        assert_refused({"/dev/stdin": "more than 1,024 MiB"}, stdin=endless.stdout, memory_mb=1400)


def test_a_folder_is_measured_before_it_is_read():
    for folder in ("large", "piped"):
        Path(folder).mkdir()
    for number in range(2):
        sparse(f"large/{number}.json", 600 * MIB)
    os.mkfifo("piped/a.json")
    assert_refused({"large": "more than 1,024 MiB", "piped": "a pipe"}, memory_mb=128)


def claiming(archive, size):
    """The archive, with a false size for the member that is listed last."""
    at = archive.rindex(b"PK\x01\x02") + 24
    return archive[:at] + struct.pack("<I", size) + archive[at + 4 :]


def sheet(rows):
    return re.sub(b"(?s)<sheetData>.*</sheetData>", rows, files.workbook_parts()[files.SHEET])


def test_workbooks_that_expand():
    bomb = files.workbook({"xl/extra.xml": b"<a/>" * 8 * MIB}, zipfile.ZIP_DEFLATED)
    far = sheet(b'<sheetData><row r="999999999999"><c><v>1</v></c></row></sheetData>')
    assert_refused(
        {
            write("bomb.xlsx", bomb): "more than 200 times its size",
            write("false.xlsx", claiming(bomb, 10)): "more than 200 times its size",
            write("huge.xlsx", claiming(bomb, 2000 * MIB)): "more than 1,024 MiB",
            write("bzip2.xlsx", files.workbook({}, zipfile.ZIP_BZIP2)): "not an Excel workbook",
            write("far.xlsx", files.workbook({files.SHEET: far})): "past Excel's last",
        }
    )


def test_parquet_that_expands():
    import pyarrow.parquet

    texts = pyarrow.DictionaryArray.from_arrays([0] * 300, ["a" * 9_000_000])
    nulls = pyarrow.nulls(20_000_001, pyarrow.bool_())
    lists = pyarrow.ListArray.from_arrays([0, 300], texts)
    for name, column in {"texts": texts, "lists": lists, "nulls": nulls}.items():
        pyarrow.parquet.write_table(pyarrow.table({"prompt": column}), name, store_schema=False)
    too_much = "more than 1,024 MiB"
    assert_refused({"texts": too_much, "lists": too_much, "nulls": "20,000,000 lines or rows"})


@pytest.mark.parametrize(
    "args",
    [
        sweep("--judge", "mock/j", "--judge-prompt", "large.toml", models=["mock/a"]),
        ("run", "grounded", "--data", "g.jsonl", "--model", "mock/a", "--template", "large.toml"),
        ("run", "--config", "large.toml"),
    ],
    ids=["judge prompt", "template", "sweep file"],
)
def test_a_prompt_or_settings_have_a_lower_limit(args):
    write_prompts(1)
    write("g.jsonl", files.as_lines([files.GROUNDED]))
    sparse("large.toml", 900 * MIB)
    assert "large.toml: holds more than 16 MiB" in capped_demur(*args, code=2).err


IMPORT = """
import sys, demur
for name in sys.argv[1:]:
    try:
        demur.import_run(name, out="run")
    except demur.InputError as error:
        print(error)
"""


def test_logs_of_inspect_that_expand():
    bomb = logs.zipped(b" " * 129 * MIB, method=zipfile.ZIP_DEFLATED)
    opening = json.dumps(logs.HEADER)[:-1] + ', "samples": ['
    many = {**logs.HEADER["eval"], "dataset": {"sample_ids": [*range(3000)]}}
    os.mkfifo("pipe.json")
    causes = {
        write("bomb.eval", bomb): "more than 128 MiB",
        write("false.eval", claiming(bomb, 10)): "more than 128 MiB",
        write("endless.json", opening + '"' + "a" * 129 * MIB): "more than 128 MiB",
        write("deep.json", '{"eval":' + "[" * MIB): "not a log of Inspect AI",
        write("epochs.json", json.dumps({"eval": many | {"config": {"epochs": 10**9}}})): "10000",
        write("cells.json", json.dumps({"eval": many | {"config": {"epochs": 10**4}}})): "rows",
        "pipe.json": "a pipe",
    }
    said = capped_python(IMPORT, *causes, memory_mb=768).splitlines()
    for (name, cause), line in zip(causes.items(), said, strict=True):
        assert line.startswith(name) and cause in line, line
    assert not Path("run").exists()
