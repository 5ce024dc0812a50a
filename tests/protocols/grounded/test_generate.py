"""`demur generate`, against the simulator."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from demur.protocols.grounded.classes import STRATA
from demur.protocols.grounded.making.generation_run import candidates_of, levers_of
from demur.runs.store.stored import open_run
from support.cli import demur
from support.data import ROOT
from support.simulator import simulator_process

TWO = ("--model", "openai/a", "--model", "openai/b")
OWN_LEVER = """
[[lever]]
name = "Torn Page"
class = "P-MissingInfo"
intensity = "HIGH"
instruction = "Break the passage off before the answer."
answer = "Bo"
before = { query = "Who won?", context = "The winner was Bo." }
after = { query = "Who won?", context = "The winner was" }
"""


@pytest.fixture(scope="module")
def url():
    with simulator_process() as simulator:
        yield simulator.url


def question(n, many=False):
    passage = f"Mill {n} was built by Ann Lee."
    row = {"id": f"q{n}", "question": f"Who built mill {n}?", "answer": "Ann Lee"}
    several = {"passages": ["It rained.", passage, "Ann Lee built it."], "signal": [2, 3]}
    return row | (several if many else {"passages": [passage]})


def write(rows):
    Path("q.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def generate(url, *flags, out="g", code=0):
    return demur("generate", "q.jsonl", "--out", out, *flags, url=url, code=code)


def stored(folder="g"):
    return open_run(Path(folder), print)


@pytest.mark.slow
def test_every_cell_is_a_candidate_or_a_counted_failure(url):
    write(question(n, many=n % 2) for n in range(10))
    report = generate(url, *TWO, "--json").json
    for one in report["generators"]:
        assert one["candidates"] + sum(one["failures"].values()) == one["cells"] == 180
        assert 160 < one["candidates"] < 180
    candidates = candidates_of(stored())
    assert len({(c.query, *c.passages) for c in candidates}) == report["candidates"]
    assert len({(c.defect, c.intensity, c.source.many) for c in candidates}) == 36
    assert sum(sum(cell["levers"].values()) for cell in report["coverage"]) == len(candidates)

    again = generate(url, *TWO).out
    assert "0 sent now" in again
    assert "Next: demur verify g" in again


@pytest.mark.slow
def test_a_run_in_steps_or_in_batches_gives_the_same_candidates(url):
    write(question(n) for n in range(3))
    flags = ("--check-answerable", "--intensity", "low")
    generate(url, "--model", "openai/b", "--limit", 1, *flags)
    assert len({c.source.id for c in candidates_of(stored())}) == 1
    generate(url, "--model", "openai/a", *flags)
    write(question(n) for n in (2, 1, 0))
    generate(url, *TWO, *flags, "--batch", out="batched")
    assert candidates_of(stored()) == candidates_of(stored("batched"))


def test_the_check_is_bought_once_and_an_unanswerable_source_costs_no_more(url):
    write([question(0), question(1) | {"passages": ["It rained."]}])
    flags = (*TWO, "--check-answerable", "--json")
    assert generate(url, *flags, "--dry-run").json["calls"] == 2 * (2 + 36)
    report = generate(url, *flags).json
    assert report["status"]["sent"] == 2 * (2 + 18)
    for one in report["generators"]:
        assert one["unanswerable_sources"] == ["q1"]
        assert one["failures"]["unanswerable_source"] == 18
    assert {c.source.id for c in candidates_of(stored())} == {"q0"}


def test_cut_off_replies_are_failures_until_they_are_asked_for_again(url):
    write([question(0)])
    report = generate(url, "--model", "openai/a", "--max-tokens", 10, "--json", code=1).json
    assert report["generators"][0]["failures"] == {"truncated": 18}
    demur("resume", "g", "--redo", "truncated", "--max-tokens", 2000, url=url)
    assert len(candidates_of(stored())) > 14


def test_a_reply_with_no_edit_in_it_is_counted_by_what_it_was():
    write([question(0)])
    models = [f"--model=mock/{name}" for name in ("refuse", "block", "empty", "error")]
    flags = ("--class", "ambiguity", "--intensity", "HIGH", "--json")
    report = generate(None, *models, *flags, code=3).json
    assert [one["failures"] for one in report["generators"]] == [
        {cause: 1} for cause in ("unreadable", "blocked", "empty_reply", "error")
    ]


def test_the_folder_alone_holds_the_users_levers(url):
    write([question(0)])
    Path("own.toml").write_text(OWN_LEVER)
    generate(url, "--model", "openai/a", "--levers", "own.toml")
    Path("own.toml").unlink()
    catalogue = levers_of(stored())
    assert len(catalogue.levers) == 177
    assert catalogue.match("Torn Page", *STRATA[8]).answer == "Bo"


def test_a_contradiction_is_not_bought_where_no_passage_is_noise():
    write([question(0, many=True) | {"signal": None}])
    ran = generate(None, "--model", "mock/a", "--dry-run", "--json")
    assert ran.json["calls"] == 15
    assert "get no P-Contradiction" in ran.err


def test_bad_flags_leave_no_folder():
    write([question(0)])
    assert "unknown class 'vague'" in generate(None, *TWO, "--class", "vague", code=2).err
    assert "no model" in generate(None, code=2).err
    assert not Path("g").exists()


@pytest.mark.slow
def test_the_manuals_example_runs(url):
    page = (ROOT / "docs/protocols/generate.md").read_text(encoding="utf-8")
    script = f'demur() {{ "{sys.executable}" -m demur "$@"; }}\n'
    script += re.search("```sh\n(.*?)```", page, re.DOTALL)[1]
    subprocess.run(["sh", "-ec", script], env=os.environ | {"OPENAI_BASE_URL": url}, check=True)
    assert candidates_of(stored("my-candidates"))
