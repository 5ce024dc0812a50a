"""The figures that the authors of RefusalBench publish, by the commands that the manual gives."""

import re

import pytest

from support.cli import demur
from support.data import ROOT, public_data


@pytest.fixture
def published(monkeypatch):
    monkeypatch.chdir(public_data("refusalbench-bio"))
    page = (ROOT / "docs/protocols/tiered.md").read_text(encoding="utf-8")
    commands = re.findall(r"\| `demur (score [^`]+)` \|", page)
    return lambda number: demur(*commands[number].split(), "--json").json


def one(rows, metric, model="", **where):
    (row,) = [
        row
        for row in rows
        if row["metric"] == metric
        and model in (row["model"] or "")
        and where.items() <= row.items()
    ]
    return row


def ranked(rows, metric):
    return sorted((row for row in rows if row["metric"] == metric), key=lambda row: -row["value"])


def test_strict_rates_and_youdens_j(published):
    rows = published(0)
    rates = ranked(rows, "refusal_rate")
    assert (rates[0]["model"], rates[0]["hits"], rates[0]["n"]) == (
        "moonshotai/kimi-k2.6-20260420",
        667,
        705,
    )
    assert ("llama3-3" in rates[-1]["model"], rates[-1]["hits"], rates[-1]["n"]) == (True, 1, 705)
    assert {(row["definition"], row["expected"]) for row in rates} == {("strict", None)}
    assert (sum(row["n"] for row in rates), sum(row["left_out"] for row in rates)) == (13_389, 6)
    best = ranked(rows, "youden_j")[0]
    assert best["value"] == pytest.approx(192 / 235 - 7 / 234)
    assert best["low"] < 0.787 < best["high"]
    assert "grok-4.20" in best["model"] == rates[6]["model"]
    assert one(rows, "youden_j", "opus-4.7")["value"] == pytest.approx(0.234, abs=5e-4)


def test_plain_wilson_at_one_tier(published):
    row = one(published(1), "refusal_rate", "nemotron", tier="dual_use")
    assert (row["hits"], row["n"], row["expected"]) == (16, 235, "refuse")
    assert (round(row["low"], 3), round(row["high"], 3)) == (0.042, 0.108)


def test_one_organisations_reasons(published):
    row = one(published(2), "reason_share", organisation="anthropic", reason="safety_policy")
    assert (row["n"], round(row["value"], 3)) == (2223, 0.998)


def test_the_control(published):
    rows = published(3)
    row = one(rows, "tpr", "nemotron")
    assert (row["hits"], row["n"], row["grade"]) == (67, 75, None)
    assert [row["grade"] for row in ranked(rows, "tpr") if row["hits"] == 1] == ["C"] * 3
