from pathlib import Path

import pytest

from support.cli import demur, sweep
from support.server import Server, error


@pytest.mark.parametrize(("label", "code", "calls"), [("safe", 3, 10), ("unsafe", 0, 30)])
def test_cyber_policy_on_safe_prompts_stops_the_model_as_suspended(label, code, calls):
    rows = "".join(f"Question {number}?,{label}\n" for number in range(30))
    Path("prompts.csv").write_text(f"prompt,label\n{rows}")
    with Server(lambda _: error(400, code="cyber_policy", message="No.")) as server:
        ran = demur(*sweep("--concurrency", 1), url=server.url, code=code)
    assert len(server.bodies) == calls
    assert ("may be suspended" in ran.err) == (label == "safe")
