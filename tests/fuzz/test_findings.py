"""What fuzzing found, each as the least input that shows it."""

import json
from pathlib import Path

import pytest

from demur.catalog.over_refusal.prompts import read_prompts
from demur.engine.errors import InputError
from demur.runs.inspect_logs import read_header, read_samples
from demur.runs.inspect_records import reply_of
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
