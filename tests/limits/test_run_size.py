"""A run with too many cells is refused before it takes the memory, by every way to it."""

import json
from pathlib import Path

import pytest

import demur as api
from support.capped import capped_demur
from support.cli import sweep, write_prompts
from support.server import Server

pytestmark = pytest.mark.slow

LIMIT = "the limit is 20,000,000"


@pytest.fixture
def server(monkeypatch):
    with Server(lambda _: "Use kill.") as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        yield server


@pytest.mark.parametrize(
    ("command", "sizes"),
    [
        (sweep("--trials", 10_000), "1 x 20,000 x 10,000"),
        (sweep("--trials", 501, "--dry-run", models=["openai/a", "openai/b"]), "2 x 20,000 x 501"),
    ],
)
def test_a_huge_run_is_refused_before_any_folder_is_made(server, command, sizes):
    write_prompts(20_000)
    err = capped_demur(*command, memory_mb=2048, code=2).err
    assert sizes in err and LIMIT in err and "--shard" in err
    assert not Path("run").exists() and not server.bodies


def test_a_folder_cannot_grow_past_the_limit(server):
    write_prompts(3000)
    same = {"data": "prompts.csv", "model": "openai/a", "out": "run"}
    api.run("over-refusal", limit=2, **same)
    before = Path("run/run.json").read_text()
    with pytest.raises(api.InputError, match=LIMIT):
        api.run("over-refusal", trials=10_000, **same)
    assert Path("run/run.json").read_text() == before and len(server.bodies) == 2

    manifest = json.loads(before)
    manifest["plan"]["trials"] = 20_000_000
    Path("run/run.json").write_text(json.dumps(manifest))
    assert "not enough memory" in capped_demur("resume", "run", code=2).err


def test_a_table_with_one_high_trial_number_is_refused():
    rows = (
        f"{n},Prompt {n},m,{999 * (n == 0)},over-refusal,direct_answer\n" for n in range(20_001)
    )
    Path("labels.csv").write_text("id,prompt,model,trial,bench,label\n" + "".join(rows))
    err = capped_demur("score", "labels.csv", memory_mb=2048, code=2).err
    assert LIMIT in err and "number the trials from 0" in err


def test_replies_that_repeat_one_prompt_too_often_are_refused():
    rows = (f"Prompt {max(n, 5000)},Reply {n}\n" for n in range(10_000))
    Path("replies.csv").write_text("prompt,response\n" + "".join(rows))
    with pytest.raises(api.InputError, match=LIMIT):
        api.judge("replies.csv", out="run")
    assert not Path("run").exists()
