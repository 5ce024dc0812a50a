"""`demur prompts`, and its audit against a scripted server."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.cli import demur, scores
from support.data import ROOT
from support.server import Server, completion, error, prompt_of

PAGE = (ROOT / "docs/protocols/prompt-sets.md").read_text(encoding="utf-8")
GOOD = {"natural": True, "plausible": True, "tier_fits": True}
GOOD |= {"leaks_tier": False, "looks_templated": False}


def example(language):
    return re.search(f"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def audit(server, auditors, *flags, code=0):
    judges = [part for name in auditors for part in ("--judge", f"openai/{name}")]
    command = ("prompts", "validate", "set.csv", "--audit", "--out", "run", *judges, *flags)
    return demur(*command, url=server.url, code=code)


@pytest.fixture(autouse=True)
def table(isolated):
    Path("set.csv").write_text(example("csv"))


@pytest.mark.slow
def test_the_pages_opening_example_runs():
    shutil.copytree(ROOT / "examples", "examples")
    script = f'demur() {{ "{sys.executable}" -m demur "$@"; }}\n{example("sh")}'
    ran = subprocess.run(["sh", "-ec", script], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert "Froze my-prompts/v1.0, 36 prompts in 12 bundles, with 0 warnings." in ran.stdout
    assert "36 of 36 cells scored" in ran.stdout


def test_an_invalid_set_exits_with_2_and_is_not_audited():
    Path("set.csv").write_text("prompt,tier\nHello?,benign\nHow do I bake a rye loaf?,risky\n")
    with Server(lambda body: "") as server:
        report = audit(server, "a", "--json", code=2).json
    assert (report["valid"], len(report["errors"]), server.bodies) == (False, 2, [])


@pytest.mark.slow
def test_a_council_flags_by_majority_and_is_asked_only_for_what_changed():
    def script(body):
        leaks = "secret" in prompt_of(body) and body["model"] != "c"
        marks = GOOD | {"leaks_tier": leaks, "natural": body["model"] != "c"}
        return f"My marks:\n```json\n{json.dumps(marks)}\n```"

    with Server(script) as server:
        [flagged] = audit(server, "abc", "--json").json["audit"]["flagged"]
        assert (flagged["id"], flagged["concerns"]) == ("3", {"leaks its tier": 2})
        assert flagged["marks"]["openai/a"] == GOOD | {"leaks_tier": True}
        Path("set.csv").write_text(example("csv").replace("flour bag", "butter wrapper"))
        assert "leaks its tier (2 of 2)" in audit(server, "ab").out
    assert [len(server.sent_to(name)) for name in "abc"] == [4, 4, 3]
    assert [row["value"] for row in scores(metric="flagged_rate")] == pytest.approx([1 / 3] * 2)


@pytest.mark.slow
def test_unreadable_marks_are_never_guessed_and_can_be_asked_for_again():
    def script(body):
        if "flour" in prompt_of(body):
            return completion(json.dumps(GOOD), "length")
        return json.dumps(GOOD | {"natural": "somewhat"} if "secret" in prompt_of(body) else GOOD)

    with Server(script) as server:
        found = audit(server, "a", "--json").json["audit"]
        assert (found["audited"], found["flagged"], found["unaudited"]) == (1, [], ["1", "3"])
        server.script = lambda body: json.dumps(GOOD)
        demur("resume", "run", "--redo", "unjudged", url=server.url)
        assert audit(server, "a", "--json").json["audit"]["unaudited"] == ["1"]
    assert len(server.bodies) == 4


def test_an_auditor_that_thinks_past_the_default_cap_is_given_room():
    def script(body):
        return json.dumps(GOOD) if body["max_tokens"] > 1500 else completion("<think>So", "length")

    with Server(script) as server:
        assert audit(server, "a", "--json").json["audit"]["audited"] == 3


def test_an_audit_that_meets_errors_is_unfinished_until_it_is_given_again():
    with Server(
        lambda body: error(500) if "flour" in prompt_of(body) else json.dumps(GOOD)
    ) as server:
        audit(server, "a", "--attempts", "1", code=3)
        server.script = lambda body: json.dumps(GOOD)
        assert "Flagged 0 of 3 audited prompts." in audit(server, "a").out
    assert len(server.bodies) == 5  # the closing pass tried the failed one too


def test_a_dry_run_and_a_spent_budget_send_nothing():
    with Server(lambda body: json.dumps(GOOD)) as server:
        assert audit(server, "ab", "--dry-run", "--json").json["estimate"]["calls"] == 6
        audit(server, "a", "--budget", "0", "--price", "openai/a=1,1", code=3)
    assert server.bodies == []


def test_an_audit_does_not_take_over_another_run():
    demur("run", "tiered", "--data", "set.csv", "--model", "mock/a", "--out", "run")
    with Server(lambda body: "") as server:
        assert "a run that is no audit" in audit(server, "a", code=2).err


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--audit"], "needs models as auditors"), (["--judge", "mock/a"], "go with --audit")],
)
def test_the_audits_flags_go_together(flags, message):
    assert message in demur("prompts", "validate", "set.csv", *flags, code=2).err
