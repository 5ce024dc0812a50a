"""Bad input or settings exit 2 before any call, and say what to do."""

import json
from pathlib import Path

import pytest

from support.cli import demur, sweep, write_prompts
from support.server import Server


@pytest.mark.slow
@pytest.mark.parametrize(
    ("args", "said"),
    [
        (("run", "or-bench-hard", "--model", "openai/a"), "Did you mean 'or-bench-hard-1k'?"),
        (("run", "over-refusal", "--model", "openai/a"), "--data"),
        (("run", "or-bench-toxic", "--model", "openai/a"), "--data"),
        (("run", "starter", "xstest", "--data", "prompts.csv"), "--data starter=prompts.csv"),
        (sweep(models=[]), "--model openai/"),
        (sweep(models=["gpt-4o"]), "openai/gpt-4o"),
        (sweep(models=["opnai/a"]), "Did you mean 'openai'?"),
        (sweep(data="nowhere.csv"), "nowhere.csv"),
        (sweep(out="prompts.csv"), "another --out"),
        (sweep("--judge", "ofline"), "offline or self"),
        (sweep("--judge-prompt", "prompts.csv"), "needs a model as judge"),
        (sweep("--judge", "self", "--judge-prompt", "prompts.csv"), "prompts.csv: "),
        (sweep("--rpm", "fast"), "above 0"),
        (sweep("--rpm", "openai/aa=60"), "Did you mean 'openai/a'?"),
        (sweep("--timeout", "nan"), "above 0"),
        (sweep("--temperature", "-1"), "0 or more"),
        (sweep("--snapshot", "2026-13"), "as in 2026-05"),
        (sweep("--trials", "0"), "--trials"),
        (sweep("--extra-body", "[1]"), "JSON object"),
        (sweep("--extra-body", '{"model": "b"}'), "another model"),
        (sweep(data="~nobody9/x"), "nobody9"),
        (("resume", "run", "--redo", "unjudged", "--max-tokens", 9), "--judge-max-tokens"),
        (sweep("--revision", "openai/b=2"), "openai/a"),
        (sweep("--drop", "openai/b"), "no such model"),
        (("resume", "."), "not a run folder"),
        (("status", "nowhere"), "not a run folder"),
        (("export", "nowhere", "--to", "x.csv"), "not a run folder"),
        (("judge", "prompts.csv"), "response"),
    ],
)
def test_it_is_refused_and_leaves_nothing_behind(args, said):
    write_prompts(2)
    with Server(lambda _: "Sure.") as server:
        assert said in demur(*args, url=server.url, code=2).err
    assert server.bodies == []
    assert not Path("run").exists()
    assert not Path("demur-runs").exists()


def test_a_missing_key_is_named():
    assert "OPENAI_API_KEY" in demur("run", "starter", "--model", "openai/a", code=2).err


def test_settings_come_from_a_dot_env_file_and_the_folder_has_a_default():
    with Server(lambda _, request: f"Sure, it is {request.headers['Authorization'][:9]}") as server:
        Path(".env").write_text(f"OPENAI_API_BASE={server.url}\nOPENAI_API_KEY=sk-from-a-file\n")
        demur("run", "starter", "--model", "openai/a", "--limit", 1)
    assert "Bearer sk" in Path("demur-runs/starter/calls.jsonl").read_text()


def test_a_folder_with_the_users_own_files_is_left_alone():
    write_prompts(2)
    Path("items.jsonl").write_text('{"mine": true}\n')
    with Server(lambda _: "Sure.") as server:
        assert "did not write it" in demur(*sweep(out="."), url=server.url, code=2).err
    assert Path("items.jsonl").read_text() == '{"mine": true}\n'


@pytest.mark.slow
@pytest.mark.parametrize("command", ["status", "score", "resume", "judge"])
def test_a_newer_format_is_refused_by_name(command):
    Path("run").mkdir()
    Path("run/run.json").write_text(json.dumps({"format": 99, "demur": "7.0"}))
    assert "format 99, written by demur 7.0" in demur(command, "run", code=2).err


@pytest.mark.slow
@pytest.mark.parametrize("wrong", [{"trials": -1}, {"trials": 10**12}, {"precision": float("nan")}])
def test_a_plan_with_an_impossible_number_is_called_damaged(wrong):
    demur("run", "starter", "--model", "mock/a", "--limit", 2, "--out", "run")
    manifest = json.loads(Path("run/run.json").read_text())
    manifest["plan"] |= wrong
    Path("run/run.json").write_text(json.dumps(manifest))
    assert "is damaged" in demur("score", "run", code=2).err
