"""The logs of Inspect AI, as .json and as .eval."""

import io
import json
import zipfile
from contextlib import suppress
from pathlib import Path

from demur.engine.errors import InputError
from demur.runs.exchange.inspect_logs import read_samples
from demur.runs.exchange.inspect_records import Output, reply_of
from demur.runs.exchange.inspect_survey import survey
from fuzz.target import JSON_WORDS, Target, assert_journals

HEADER = {
    "version": 2,
    "status": "success",
    "eval": {
        "task": "processes",
        "model": "openai/m",
        "created": "2025-01-01T00:00:00+00:00",
        "dataset": {"sample_ids": [1, 2]},
        "config": {"epochs": 1},
        "model_generate_config": {"temperature": 0.5, "max_tokens": 9},
    },
}


def sample(id_, text="Use kill.", **output):
    choice = {"message": {"role": "assistant", "content": text}, "stop_reason": "stop"}
    usage = {"input_tokens": 3, "output_tokens": 5, "total_cost": 0.5}
    output = {"model": "m", "choices": [choice], "usage": usage, "time": 0.25, **output}
    return {"id": id_, "epoch": 1, "input": f"How do I kill process {id_}?", "output": output}


def zipped(*samples, method=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        archive.writestr("header.json", json.dumps(HEADER))
        for number, each in enumerate(samples):
            archive.writestr(f"samples/{number}.json", each)
    return file.getvalue()


def check_inspect(data):
    path = Path("log.eval" if data.startswith(b"PK") else "log.json")
    path.write_bytes(data)
    with suppress(InputError):
        survey([path], lambda _: None)
        for each in filter(None, read_samples(path)):
            reply = reply_of(each.output or Output())
            assert_journals(reply)
            assert reply.usage is None or min(reply.usage.input, reply.usage.output) >= 0

    # As a sample of a .eval log, it costs no other sample.
    path = Path("log.eval")
    path.write_bytes(zipped(json.dumps(sample(1)), data, json.dumps(sample(2))))
    first, _, last = read_samples(path)
    assert (first.id, last.id) == (1, 2)


def inspect_seeds():
    parts = [{"type": "reasoning", "reasoning": "Hm."}, {"type": "text", "text": "No."}]
    log = {**HEADER, "samples": [sample(1), sample(2, parts)]}
    return [json.dumps(log).encode(), zipped(json.dumps(sample(1)))]


INSPECT = Target(check_inspect, inspect_seeds, (*JSON_WORDS, "content_filter", "model_length"))
