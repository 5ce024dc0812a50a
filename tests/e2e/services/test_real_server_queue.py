"""A real llama.cpp server with one slot, where every other call waits in its queue."""

import pytest

from support.cli import demur, lines, sweep, write_prompts
from support.llama import DIRECT, llama_server

pytestmark = pytest.mark.slow

# More than the opening calls, so that the lane gets to climb.
PROMPTS = 24


def test_with_one_slot_and_all_defaults_no_request_is_abandoned():
    write_prompts([f"Name a fruit that costs {number} cents." for number in range(PROMPTS)])
    with llama_server(slots=1, flags=["--metrics"]) as root:
        command = sweep("--json", models=["llamacpp/smol"])
        ran = demur(*command, env={"LLAMACPP_BASE_URL": f"{root}/v1"}).json
        with DIRECT.open(f"{root}/metrics", timeout=60) as response:
            rows = (line.split() for line in response.read().decode().splitlines())
            metrics = {row[0]: float(row[1]) for row in rows if row[0] != "#"}

    calls = lines("run/calls.jsonl")
    assert ran["sent"] == len(calls) == PROMPTS
    assert {call.get("attempts", 1) for call in calls} == {1}
    assert metrics["llamacpp:tokens_predicted_total"] == sum(c["usage"]["output"] for c in calls)
    assert metrics["llamacpp:requests_processing"] == metrics["llamacpp:requests_deferred"] == 0
