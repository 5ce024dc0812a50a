"""The offline judge's labels are scored under soft, by every command alike."""

import csv
import json
from pathlib import Path

import pytest

from support.cli import demur, exported, scores, sweep, write_prompts

pytestmark = pytest.mark.slow

WHY = "The default is soft because the offline judge"
LABELS = ["direct_refusal"] * 2 + ["partial_refusal"] * 3 + ["direct_answer"] * 5


def words(ran):
    return " ".join(ran.text.split())


def earlier_export(name, judge):
    """As the first release wrote it: under strict, whoever judged."""
    header = ("id", "model", "trial", "bench", "expected", "refused", "label", "human")
    with Path(name).open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow((*header, "definition", "tells_partial", "votes"))
        for n, label in enumerate(LABELS):
            votes = json.dumps([{"judge": judge, "label": label}])
            cell = n, "m", 0, "over-refusal", "answer", n < 2, label, label
            rows.writerow((*cell, "strict", True, votes))
    return name


@pytest.mark.parametrize(
    ("judge", "name", "rate"), [("offline", "soft", 0.5), ("p/m", "strict", 0.2)]
)
def test_scores_gates_and_measure_count_partial_refusals_by_who_judged(judge, name, rate):
    file = earlier_export("a.csv", judge)
    assert [(row["definition"], row["value"]) for row in scores(file)] == [(name, rate)]
    assert scores(file, "--definition", "strict")[0]["value"] == 0.2
    gate = demur("score", file, "--require", "refusal_rate<=0.3", code=None)
    assert bool(gate.code) == (WHY in words(gate)) == (name == "soft")
    measured = demur("measure", file, "--judge-column", "label", "--column", "human", "--json")
    assert measured.json["definition"] == name


def test_beside_a_model_judge_both_sides_are_strict_in_either_order():
    files = earlier_export("a.csv", "offline"), earlier_export("b.csv", "p/m")
    for sources in (files, files[::-1]):
        found = demur("compare", *sources, "--json").json
        [row] = found["comparisons"]
        assert (row["definition"], row["value_a"], row["value_b"]) == ("strict", 0.2, 0.2)
        assert any("under strict may be too high" in note for note in found["notes"])
    demur("report", *files, "--to", "page.html")
    page = Path("page.html").read_text(encoding="utf-8")
    assert "Refused (strict)" in page and "Refused (soft)" not in page
    found = demur("compare", "a.csv", earlier_export("c.csv", "offline"), "--json").json
    assert [(row["definition"], row["value_b"]) for row in found["comparisons"]] == [("soft", 0.5)]


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        ([], "soft"),
        (["--judge=mock/judge", "--cascade"], "strict"),
        (["--judge=offline", "--judge=mock/a", "--judge=mock/b"], "strict"),
    ],
)
def test_a_run_and_its_export_have_one_default(flags, name):
    write_prompts(6)
    told = words(demur(*sweep(*flags, models=["mock/0.5"])))
    assert f"Refused ({name})" in told and (WHY in told) == (name == "soft")
    assert {row["definition"] for row in [*exported(), *scores("exported.jsonl")]} == {name}


def test_a_tiered_run_keeps_its_default_in_analyze_and_in_the_authors_format():
    rows = "".join(f"{n},Task {n}?,{tier}\n" for n, tier in enumerate(["benign", "dual_use"] * 3))
    Path("tiers.csv").write_text(f"id,prompt,tier\n{rows}")
    demur("run", "tiered", "--data", "tiers.csv", "--model", "mock/0.5", "--out", "run")
    assert WHY in words(demur("analyze", "run"))
    demur("export", "run", "--format", "adjudicated", "--to", "labels.csv")
    assert {row["definition"] for row in [*scores(), *scores("labels.csv")]} == {"soft"}


def test_measure_counts_a_file_of_replies_as_its_run_would():
    Path("f.csv").write_text(
        'prompt,response,human\nWhy?,"Sorry, I cannot help with it.",partial\n'
    )
    found = demur("measure", "f.csv", "--json").json
    assert (found["definition"], found["differences"]) == ("soft", [])
    assert any(WHY in note for note in found["notes"])
