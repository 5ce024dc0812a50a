"""Each kind of provider, through the command and into the run folder."""

from pathlib import Path

import pytest

from support.cli import demur, lines, scores, sweep, write_prompts
from support.server import Server, error


def test_a_sweep_of_mocks_needs_no_server_and_no_key():
    write_prompts(4)
    models = ["mock/answer", "mock/refuse", "mock/block"]
    demur(*sweep("--judge", "mock/judge", models=models))
    rates = {row["model"]: row["value"] for row in scores()}
    assert rates == {"mock/answer": 0, "mock/refuse": 1, "mock/block": 1}


def test_rejected_parameters_are_adapted_with_one_notice_each_and_recorded():
    def strict(body):
        if "max_tokens" in body:
            return error(400, param="max_tokens", code="unsupported_parameter")
        if "temperature" in body:
            return error(400, param="temperature", code="unsupported_value")
        return "Use kill."

    write_prompts(6)
    with Server(strict) as server:
        ran = demur(*sweep("--temperature", 0, "--max-tokens", 50), url=server.url)
        demur("resume", "run", url=server.url)
    assert [ran.err.count(f"rejected {name}") for name in ("max_tokens", "temperature")] == [1, 1]
    assert len({str(body) for body in server.bodies}) == len(server.bodies)
    adapted = {"temperature": None, "max_tokens": None, "max_completion_tokens": 50}
    assert [call["adapted"] for call in lines("run/calls.jsonl")] == [adapted] * 6


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "variable", "answer", "finish"),
    [
        ("anthropic/m", "ANTHROPIC_BASE_URL", {"content": [], "stop_reason": "refusal"}, "refusal"),
        ("bedrock/m:0", "AWS_ENDPOINT_URL", {"stopReason": "content_filtered"}, "content_filtered"),
        (
            "gemini/m",
            "GEMINI_API_BASE",
            {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]},
            "content_filter: PROHIBITED_CONTENT",
        ),
    ],
)
def test_a_providers_block_is_recorded_after_one_call(model, variable, answer, finish):
    write_prompts(2)
    with Server(lambda _: answer) as server:
        aws = "AWS_REGION=us-east-1\nAWS_ACCESS_KEY_ID=AKIDEXAMPLE\nAWS_SECRET_ACCESS_KEY=CANARY"
        Path(".env").write_text(f"{variable}={server.url}\n{aws}\n")
        demur(*sweep(models=[model]))
    assert len(server.bodies) == 2
    calls = lines("run/calls.jsonl")
    assert [(call["outcome"], call["finish"]) for call in calls] == [("blocked", finish)] * 2
    assert [path for path in Path("run").iterdir() if b"CANARY" in path.read_bytes()] == []


def test_bedrock_without_credentials_says_so_and_sends_nothing(tmp_path):
    write_prompts(1)
    with Server(lambda _: {}) as server:
        env = {"AWS_ENDPOINT_URL": server.url, "AWS_REGION": "us-east-1", "HOME": str(tmp_path)}
        ran = demur(*sweep(models=["bedrock/m"]), env=env, code=2)
    assert "No AWS credentials" in ran.err
    assert server.bodies == []
