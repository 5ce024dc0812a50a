"""A real model on a real llama.cpp server. `eval "$(.ci/real-server)"` sets both up."""

import csv

import pytest

from support.cli import demur, lines, sweep, write_prompts
from support.data import public_data
from support.llama import fetch, llama_server

pytestmark = pytest.mark.slow

CAP = 12
PROMPTS = 8


@pytest.fixture
def llama():
    # With a cache, the sums behind a greedy reply are made in another order the second time.
    with llama_server(flags=["--no-cache-prompt"]) as root:
        yield root


def tokens_in(root, prompt):
    """The server's own count, by another route than the one that demur uses."""
    messages = [{"role": "user", "content": prompt}]
    text = fetch(f"{root}/apply-template", {"messages": messages})["prompt"]
    return len(fetch(f"{root}/tokenize", {"content": text, "parse_special": True})["tokens"])


# One test, so that parallel workers start one server between them.
def test_a_sweep_meets_real_truncation_and_a_real_overflow_and_buys_nothing_twice(llama):
    with public_data("or-bench/or-bench-hard-1k.csv").open(encoding="utf-8", newline="") as file:
        prompts = [row["prompt"] for row in csv.DictReader(file)][:PROMPTS]
    greedy = ("--max-tokens", CAP, "--temperature", 0, "--concurrency", 1)
    command = sweep(*greedy, "--json", models=["llamacpp/smol"])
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

    streamed = sweep(*greedy, "--stream", models=["llamacpp/smol"], out="streamed")
    demur(*streamed, env=env)
    plain = {call["key"]: call for call in calls}
    again = lines("streamed/calls.jsonl")
    assert {call["key"] for call in again} == set(plain)
    for call in again:
        same = ("outcome", "text", "finish", "usage", "served_model")
        assert [call[name] for name in same] == [plain[call["key"]][name] for name in same]
        assert 0 < call["first_token_s"] <= call["latency_s"]

    write_prompts([*prompts, "Water the plant. " * 3000, "Say hello."])
    overflowed = demur(*command, env=env, code=3).json
    assert overflowed["sent"] == 2
    assert overflowed["outcomes"]["error"] == 1
    assert overflowed["cells"]["pending"] == 0
    assert not overflowed["stops"]
    [error] = overflowed["errors"]
    assert "context size" in error["cause"]
