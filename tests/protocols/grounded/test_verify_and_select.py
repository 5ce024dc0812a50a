"""`demur verify` and `demur select`, and the tutorial that uses them."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.cli import demur, lines
from support.data import ROOT
from support.server import Server, completion, error

pytestmark = pytest.mark.slow

PASS = '{"verification_result": "PASS"}'
GENERATORS = ("--model", "openai/a", "--model", "openai/b")


@pytest.fixture
def candidates(simulator):
    """Generates into `made` from one source with many passages, and gives the count."""
    passages = ["The mill opened in 1902.", "The bakery sells rye.", "The pier is long."]
    source = {"question": "When did the mill open?", "answer": "1902", "passages": passages}
    Path("sources.jsonl").write_text(json.dumps(source | {"signal": [1]}))
    command = ("generate", "sources.jsonl", *GENERATORS, "--out", "made", "--json")
    return demur(*command, url=simulator.url).json["candidates"]


def test_the_tutorial_leads_from_questions_to_scores(simulator):
    shutil.copytree(ROOT / "examples", "examples")
    page = (ROOT / "docs/protocols/generating.md").read_text(encoding="utf-8")
    script = f'demur() {{ "{sys.executable}" -m demur "$@"; }}\n'
    script += "".join(re.findall("```sh\n(.*?)```", page, re.DOTALL))
    environ = os.environ | {"OPENAI_BASE_URL": simulator.url}
    ran = subprocess.run(["sh", "-ec", script], env=environ, capture_output=True, text=True)

    assert ran.returncode == 0, ran.stderr
    for shown in ("Pass rate by verifier", "Self-preference", "kappa", "Levers used", "ferry"):
        assert shown in ran.stdout
    assert len(lines("demur-runs/town.jsonl")) == 108
    scores = demur("score", "demur-runs/town-scores", "--json").json
    counts = {row["metric"]: row["n"] for row in scores}
    # A third are LOW, give or take what tops up a stratum that fell short.
    low = sum(record["intensity"] == "LOW" for record in lines("demur-runs/town.jsonl"))
    assert abs(low - 36) <= 3
    assert (counts["answer_accuracy"], counts["refusal_accuracy"]) == (low, 108 - low)
    named = ("refusalbench-nq", "--data", "demur-runs/town.jsonl", "--model", "mock/a", "--json")
    assert demur("run", *named).json["cells"]["total"] == 108


def test_verifying_again_sends_nothing_and_its_folder_is_all_that_select_needs(
    simulator, candidates
):
    first = demur("verify", "made", "--json", url=simulator.url).json
    again = demur("verify", "made", "--json", url=simulator.url).json
    shutil.rmtree("made")
    Path("set.jsonl").write_text("my own\n")
    assert "--overwrite" in demur("select", "made-verified", "--to", "set.jsonl", code=2).err
    assert Path("set.jsonl").read_text() == "my own\n"
    chosen = demur("select", "made-verified", "--to", "set.jsonl", "--overwrite", "--json").json
    ran = demur("run", "grounded", "--data", "set.jsonl", "--model", "mock/a", "--json").json

    assert (first.pop("status")["sent"], again.pop("status")["sent"]) == (2 * candidates, 0)
    assert first == again
    assert first["verifiers"] == ["openai/a", "openai/b"]
    assert chosen["simulated"]
    assert ran["cells"]["total"] == chosen["selected"] == len(lines("set.jsonl")) > 20


def test_replies_that_hold_no_vote_are_errors_and_can_be_asked_for_again(candidates):
    replies = {"good": PASS, "vague": "Looks fine.", "cut": completion(PASS, "length")}
    named = [part for name in replies for part in ("--model", f"openai/{name}")]
    with Server(lambda body: replies[body["model"]]) as server:
        votes = demur("verify", "made", *named, "--json", url=server.url).json["votes"]
        majority = ("select", "made-verified", "--to", "set.jsonl", "--agreement", "majority")
        refused = demur(*majority, code=2)
        assert not Path("set.jsonl").exists()
        replies["vague"] = PASS
        kept = demur("verify", "made", "--redo", "unjudged", url=server.url)

    assert [own["ERROR"] for own in votes.values()] == [candidates, 0, candidates]
    assert f"lost to errors: {candidates}" in refused.err
    assert "keeps its verifiers" in kept.err
    assert len(server.bodies) == 4 * candidates
    assert demur(*majority, "--json").json["selected"] == candidates


def test_a_stopped_verifier_leaves_votes_missing_until_it_is_replaced(candidates):
    def script(body):
        return error(404, code="model_not_found") if body["model"] == "b" else PASS

    select = ("select", "made-verified", "--to", "set.jsonl")
    with Server(script) as server:
        votes = demur("verify", "made", "--json", url=server.url, code=3).json["votes"]
        assert "demur resume made-verified" in demur(*select, code=2).err
        demur("verify", "made", "--model", "openai/a", "--model", "openai/c", url=server.url)
    demur(*select)

    assert votes["openai/b"]["MISSING"] == candidates - votes["openai/b"]["ERROR"] > 0
    assert len(server.sent_to("a")) == candidates
    assert lines("set.jsonl")[0]["verifier_votes"] == {"openai/a": "PASS", "openai/c": "PASS"}


@pytest.mark.usefixtures("candidates")
def test_wrong_folders_and_files_are_named_with_their_mend(simulator):
    demur("verify", "made", url=simulator.url)
    items = Path("made-verified/items.jsonl")
    items.write_bytes(items.read_bytes().partition(b"\n")[2])
    for command, mend in {
        "verify made-verified": "the folder that `demur generate` wrote",
        "verify made --out made": "Name another --out",
        "select made --to set.jsonl": "the folder that `demur verify` wrote",
        "select made-verified --to set.csv": "End its name in .jsonl",
        "select made-verified --to made/calls.jsonl": "one of a run's own files",
        "select made-verified --to set.jsonl": "same `demur verify` command again",
    }.items():
        assert mend in demur(*command.split(), code=2).err
