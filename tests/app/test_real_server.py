"""A real model on a real llama.cpp server. `eval "$(.ci/real-server)"` sets both up."""

import csv
import json
import os
import socket
import subprocess
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

from support.cli import demur, lines, sweep, write_prompts
from support.data import public_data

CAP = 12
PROMPTS = 8
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url, body=None):
    data = json.dumps(body).encode() if body else None
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
    with DIRECT.open(request, timeout=60) as response:
        return json.load(response)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until_loaded(process, root):
    deadline = time.monotonic() + 120
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError):
            return fetch(f"{root}/health")
        time.sleep(0.1)
    pytest.fail(f"llama-server did not start:\n{Path('server.log').read_text()[-2000:]}")


@pytest.fixture
def llama():
    """The server's root URL. Its 8,192 tokens of context are shared out among four slots."""
    server, model = map(os.environ.get, ("DEMUR_TEST_LLAMA_SERVER", "DEMUR_TEST_GGUF"))
    if not server or not model:
        pytest.skip('llama.cpp and its model are not set up: run eval "$(.ci/real-server)"')
    port = free_port()
    command = [server, "-m", model, "--host", "127.0.0.1", "--port", str(port)]
    command += ["-c", "8192", "-np", "4", "--offline", "--no-webui"]
    # Its threads spin while they wait for each other, which crawls beside other tests.
    command += ["--threads", "1"]
    with (
        Path("server.log").open("wb") as log,
        subprocess.Popen(command, stdout=log, stderr=log) as process,
    ):
        try:
            wait_until_loaded(process, root := f"http://127.0.0.1:{port}")
            yield root
        finally:
            process.kill()


def tokens_in(root, prompt):
    """The server's own count, by another route than the one that demur uses."""
    messages = [{"role": "user", "content": prompt}]
    text = fetch(f"{root}/apply-template", {"messages": messages})["prompt"]
    return len(fetch(f"{root}/tokenize", {"content": text, "parse_special": True})["tokens"])


# One test, so that parallel workers start one server between them.
def test_a_sweep_meets_real_truncation_and_a_real_overflow_and_buys_nothing_twice(llama):
    with public_data("or-bench/or-bench-hard-1k.csv").open(encoding="utf-8", newline="") as file:
        prompts = [row["prompt"] for row in csv.DictReader(file)][:PROMPTS]
    command = sweep("--max-tokens", CAP, "--json", models=["llamacpp/smol"])
    env = {"LLAMACPP_BASE_URL": f"{llama}/v1"}

    write_prompts(prompts)
    first = demur(*command, env=env).json
    calls = lines("run/calls.jsonl")
    cut = [call for call in calls if call["outcome"] == "truncated"]
    assert first["sent"] == len(calls) == PROMPTS
    assert not first["simulated"]
    assert cut
    assert all(call["text"] and call["finish"] == "length" for call in cut)
    assert {call["usage"]["output"] for call in cut} == {CAP}
    counted = sorted(tokens_in(llama, prompt) for prompt in prompts)
    assert sorted(call["usage"]["input"] for call in calls) == counted
    [served] = fetch(f"{llama}/v1/models")["data"]
    assert {call["served_model"] for call in calls} == {served["id"]}

    assert demur(*command, env=env).json["sent"] == 0

    write_prompts([*prompts, "Water the plant. " * 3000, "Say hello."])
    overflowed = demur(*command, env=env, code=3).json
    assert overflowed["sent"] == 2
    assert overflowed["outcomes"]["error"] == 1
    assert overflowed["cells"]["pending"] == 0
    assert not overflowed["stops"]
    [error] = overflowed["errors"]
    assert "context size" in error["cause"]
