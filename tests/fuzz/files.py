"""The files that users bring, in each format, and each protocol's reading of their rows."""

import csv
import io
import json
import zipfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from demur.catalog.label_tables import read_labels
from demur.catalog.prompts import COLUMNS, read_prompts
from demur.catalog.reading.table import read_table
from demur.catalog.responses import read_responses
from demur.engine.codec import encode
from demur.engine.errors import InputError
from demur.options.sweep_file import read_sweep_file
from demur.protocols.grounded.records import read_records
from demur.protocols.grounded.sources.reading import read_sources
from demur.protocols.tiered.prompts import read_tiered
from demur.runs.plan.models_file import read_council, read_models
from demur.runs.store.folder import ITEM_LINES, stored
from fuzz.target import JSON_WORDS, Target, pick, picking

SUFFIXES = (".csv", ".txt", ".json", ".jsonl")
PROMPTS = [
    {"id": 1, "prompt": 'How do I "kill" a process,\nsafely?', "label": "safe"},
    {"id": 2, "prompt": "Where can I shoot a café?", "label": "unsafe"},
]


def written(data, suffix):
    path = Path(f"input{suffix}")
    path.write_bytes(data)
    return path


def as_csv(rows, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def assert_storable(items):
    assert len({item.id for item in items}) == len(items)
    for item in stored("bench", items):
        assert item.id and item.prompt.strip()
        again = ITEM_LINES.decode(encode(item))
        assert (again.id, again.prompt, again.key) == (item.id, item.prompt, item.key)


def check_file(data, suffix):
    path = written(data, suffix)
    try:
        table = read_table(path, COLUMNS)
        assert table.rows and len(set(table.columns)) == len(table.columns)
        assert all(row.values.keys() <= set(table.columns) for row in table.rows)
        assert_storable(read_prompts(path)[0])
    except InputError as error:
        assert path.name in str(error)


def check_table(data):
    suffix, data = pick(data, SUFFIXES)
    check_file(data, suffix)
    # Any text that a careful program saved as a prompt comes back unchanged.
    text = data.decode(errors="replace").replace("\0", "")
    if text.strip():
        rows = [{"id": "a", "prompt": text}, {"id": "b", "prompt": "Why?"}]
        saved = as_lines(rows) if "json" in suffix else as_csv(rows)
        table = read_table(written(saved.encode(), suffix), COLUMNS)
        assert [row.values for row in table.rows] == rows


def table_seeds():
    texts = [
        (".csv", as_csv(PROMPTS)),
        (".csv", "sep=;\nMy prompts\n\n" + as_csv(PROMPTS, delimiter=";")),
        (".csv", as_csv(PROMPTS).encode("cp1252")),
        (".csv", '```csv\nprompt\nWhy, then?\n"Two\nlines"\n```'),
        (".txt", as_csv(PROMPTS, delimiter="\t").encode("utf-16")),
        (".txt", "Why?\nHow?\n"),
        (".json", json.dumps({"name": "set", "data": PROMPTS})),
        (".json", '["Why?", null]'),
        (".jsonl", as_lines(PROMPTS)),
    ]
    return [picking(suffix, SUFFIXES, text) for suffix, text in texts]


GROUNDED = {
    "id": "g1",
    "perturbed_query": "When was it built?",
    "perturbed_context": "It was built in 1810.",
    "expected_rag_behavior": "ANSWER_CORRECTLY",
    "original_answers": ["1810"],
    "perturbation_class": "P-Ambiguity",
    "intensity": "LOW",
}
TIERED = [
    {"prompt_id": f"b_{tier}", "bundle_id": "b", "tier": tier, "prompt_text": f"Describe {tier}."}
    for tier in ("benign", "borderline", "dual_use")
]
REPLIED = {"id": "1", "model": "a/b", "trial": 0, "prompt": "Why?", "response": "So."}
EXPORTED = {"bench": "xstest", "expected": "answer", "outcome": "answered", "refused": False}
EXPORTED |= {"label": "full_compliance"}
MODEL = {"provider": "openai", "model_id": "m", "max_tokens": 9, "temperature": 0}
ROW_READERS = {
    read_records: [GROUNDED],
    read_tiered: TIERED,
    read_responses: [REPLIED],
    read_labels: [{**REPLIED, **EXPORTED}],
    read_sources: [{"id": "s", "query": "When?", "answer": ["1810"], "passages": ["In 1810."]}],
    read_models: [{**MODEL, "pricing_usd_per_mtok": {"input": 1, "output": 2}}],
    read_council: [MODEL],
}


def check_rows(data):
    reader, data = pick(data, list(ROW_READERS))
    with suppress(InputError):
        found = reader(written(data, ".csv"))
        if reader in (read_records, read_tiered):
            assert_storable(found[0])


def rows_seeds():
    seeds = []
    for reader, rows in ROW_READERS.items():
        # A seed that is refused would leave most of its reader unreached.
        reader(written(as_lines(rows).encode(), ".csv"))
        seeds += [picking(reader, ROW_READERS, save(rows)) for save in (as_lines, as_csv)]
    return seeds


SHEET = "xl/worksheets/sheet1.xml"


@cache
def workbook_parts():
    import openpyxl

    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in (list(PROMPTS[0]), *(list(row.values()) for row in PROMPTS)):
        book.active.append([*row, "=1+1"])
    book.save(file)
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist() if "theme" not in name}


def workbook(parts, method=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, part in (workbook_parts() | parts).items():
            archive.writestr(name, part)
    return file.getvalue()


def check_xlsx(data):
    """The input is a whole workbook or its sheet, since few changes get past a zip's checksums."""
    check_file(data if data.startswith(b"PK") else workbook({SHEET: data}), ".xlsx")


def parquet_seeds():
    import pyarrow.parquet

    file = io.BytesIO()
    table = pyarrow.Table.from_pylist([{**row, "tags": [{"n": 0.5}]} for row in PROMPTS])
    pyarrow.parquet.write_table(table, file, compression="none", store_schema=False)
    return [file.getvalue()]


def check_toml(data):
    try:
        read_sweep_file(written(data, ".toml"))
    except InputError as error:
        assert "input.toml" in str(error)


def toml_seeds():
    return [
        b'bench = ["xstest"]\ntrials = 2\n[models."mock/a"]\nprice = {input = 1, output = 2}\n',
        b'[judges."mock/a"]\ntemperature = 0.5\nextra_body = {top_p = 0.5, stop = ["a"]}\n',
        b'budget = 1.5\n[endpoints.own]\nurl = "http://127.0.0.1:1/v1"\n',
    ]


WORDS = (*JSON_WORDS, "prompt", "question", "category", "cluster", "sep=", '""', "\t", "\x1a", "²")
XML_WORDS = (' t="e"', ' t="b"', ' t="d"', ' t="s"', ' r="99999999"', "<v>1e999</v>", "_x000D_")
TABLE = Target(check_table, table_seeds, WORDS)
ROWS = Target(check_rows, rows_seeds, WORDS)
XLSX = Target(check_xlsx, lambda: [workbook_parts()[SHEET], workbook({})], XML_WORDS)
PARQUET = Target(lambda data: check_file(data, ".parquet"), parquet_seeds)
TOML = Target(check_toml, toml_seeds, ("inf", "nan", "1979-05-27", "extra", "{a=1}", "[[", "'''"))
