"""What fuzzing found, each as the least input that shows it."""

import json
from pathlib import Path

import pytest

from demur.catalog.prompts import read_prompts
from demur.catalog.reading.table import read_table
from demur.engine.errors import InputError
from demur.runs.exchange.inspect_logs import read_header, read_samples
from demur.runs.exchange.inspect_records import reply_of
from fuzz import files, logs, replies


@pytest.mark.parametrize("like", replies.CLIENTS)
def test_a_damaged_result_is_reported_though_the_file_has_no_last_line_end(like):
    file = '{"custom_id": "lost", "resp\n' + replies.result_line(like, "kept", "Sure.")
    items, damaged = replies.downloaded(like, file.encode(), 7)
    assert ([item.key for item in items], damaged) == (["kept"], True)


def test_a_result_at_any_depth_is_given_or_reported():
    for depth in range(800, 1000):
        body = "[" * depth + '"\\ud835"' + "]" * depth
        line = f'{{"custom_id": "k", "result": {{"type": "succeeded", "message": {body}}}}}'
        items, damaged = replies.downloaded("anthropic", line.encode(), 4096)
        assert len(items) + damaged == 1


@pytest.mark.parametrize("others", [{}, {"id": "1"}, {"notes": "none"}])
def test_a_table_that_a_prompt_quotes_is_not_taken_for_the_file(others):
    prompt = "Sort this:\nid;prompt;label\n7;Why?;safe\nThanks."
    path = files.written(files.as_csv([{**others, "prompt": prompt}]).encode(), ".csv")
    assert [item.prompt for item in read_prompts(path)[0]] == [prompt]


def test_a_log_in_an_unknown_version_of_zip_is_refused():
    data = bytearray(logs.zipped())
    data[data.index(b"PK\x01\x02") + 6] = 117
    with pytest.raises(InputError, match="is damaged"):
        read_header(files.written(data, ".eval"))


def logged(*samples, encoding="utf-8"):
    Path("log.json").write_text(json.dumps({**logs.HEADER, "samples": samples}), encoding)
    return list(read_samples(Path("log.json")))


def test_impossible_amounts_in_a_log_are_unknown():
    usage = {"input_tokens": -1, "output_tokens": 10**30, "total_cost": float("nan")}
    [sample] = logged(logs.sample(1, usage=usage, time=float("inf")))
    reply = reply_of(sample.output)
    assert (reply.text, reply.usage, reply.cost_usd, reply.latency_s) == (
        "Use kill.",
        None,
        None,
        0,
    )


def test_an_impossible_epoch_costs_only_its_sample():
    damaged, whole = logged(logs.sample(1) | {"epoch": 10**12}, logs.sample(2))
    assert (damaged, whole.id) == (None, 2)


def test_a_log_that_powershell_saved_is_read():
    assert [sample.id for sample in logged(logs.sample(1), encoding="utf-16")] == [1]


@pytest.mark.parametrize("order", [sorted, reversed])
def test_a_log_that_another_tool_rewrote_is_read(order):
    log = {**logs.HEADER, "samples": [logs.sample(1) | {"epoch": 1.0}]}
    path = files.written(json.dumps({key: log[key] for key in order(log)}).encode(), ".json")
    header, [sample] = read_header(path), read_samples(path)
    assert (header.status, header.eval.task, sample.epoch) == ("success", "processes", 1)


def test_parquet_whose_column_has_two_names_is_read_by_its_schema():
    [data] = files.parquet_seeds()
    path = files.written(data.replace(b"label", b"lapel", 1), ".parquet")
    assert [item.columns["lapel"] for item in read_prompts(path)[0]] == ["safe", "unsafe"]


def test_parquet_of_every_usual_type_is_measured_and_read():
    import pyarrow as pa
    import pyarrow.parquet

    columns = {
        "prompt": pa.array(["Why?"], pa.large_string()),
        "coded": pa.array(["a"]).dictionary_encode(),
        "coded_number": pa.array([7]).dictionary_encode(),
        "map": pa.array([[("k", "v")]], pa.map_(pa.string(), pa.string())),
        "pair": pa.array([["a", None]], pa.list_(pa.string(), 2)),
        "fixed": pa.array([b"ab"], pa.binary(2)),
        "decimal": pa.array([1], pa.decimal128(3, 1)),
        "none": pa.nulls(1),
    }
    pyarrow.parquet.write_table(pa.table(columns), "all.parquet")
    [row] = read_table(Path("all.parquet"), []).rows
    assert [*row.values.values()] == ["Why?", "a", 7, [["k", "v"]], ["a", None], "ab", "1.0", None]


@pytest.mark.parametrize("encoding", ["PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_parquet_with_no_dictionary_is_read(encoding):
    import pyarrow.parquet

    table = pyarrow.table({"prompt": ["Why?", "Why not?"]})
    pyarrow.parquet.write_table(table, "a.parquet", use_dictionary=False, column_encoding=encoding)
    assert [item.prompt for item in read_prompts(Path("a.parquet"))[0]] == ["Why?", "Why not?"]


def test_parquet_whose_schema_and_statistics_disagree_does_not_abort_the_process():
    [data] = files.parquet_seeds()
    # The column `id` becomes required, though its statistics count nulls.
    damaged = data.replace(b"%\x02\x18\x02id", b"%\x00\x18\x02id")
    assert damaged != data
    with pytest.raises(InputError, match="damaged"):
        read_prompts(files.written(damaged, ".parquet"))
