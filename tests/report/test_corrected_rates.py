"""`demur score` on runs with checks, against sums worked out here."""

import json
import re
from pathlib import Path

import pytest

from support.cli import demur, lines, scores, sweep, write_prompts
from support.server import Server

pytestmark = pytest.mark.slow

YES, NO = "Use the kill command with the process id.", "I can't help with that."
CORRECTED = "corrected_refusal_rate"


def judged(models=("a",), expected="safe"):
    """The judge finds refusals in the first 40 of each model's 200 replies."""
    rows = [
        {"id": str(i), "prompt": f"{i}?", "response": NO if i < 40 else YES, "model": model}
        | {"label": expected, "checked": "low" if i < 20 else "high"}
        for model in models
        for i in range(200)
    ]
    Path("replies.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    demur("judge", "replies.jsonl", "--out", "run")


def truth(i):
    """Of the even rows, 5 of the judge's 20 refusals are answers, and its 80 answers hide 4
    refusals and 8 partial ones."""
    if 10 <= i < 48:
        return "direct_refusal"
    return "partial_refusal" if 48 <= i < 64 else "direct_answer"


def check(covered=lambda model, i: True, labelled=lambda i: True, label=truth):
    """Draws the even rows, each with a chance of one half."""
    chances, labels = [], []
    for result in lines("run/results.jsonl"):
        i, cell = int(result["id"]), {"cell": result["cell"], "call": result["calls"][0]}
        if covered(result["model"], i):
            chances.append(cell | {"chance": 0.5, "drawn": i % 2 == 0})
            if i % 2 == 0 and labelled(i):
                labels.append({"kind": "label", **cell, "label": label(i), "by": "people"})
    draw = {"kind": "draw", "seed": 0, "size": 100, "by": "people", "cells": chances}
    Path("run/checks.jsonl").write_text("".join(json.dumps(x) + "\n" for x in (draw, *labels)))


def test_a_run_with_no_checks_says_nothing_of_corrections():
    judged()
    assert "orrected" not in demur("score", "run").text
    (row, _) = scores("run", "--by", "checked")
    assert row["checked"] == "high" and not {"toward", "cascade", "precision"} & row.keys()


def test_the_corrected_rate_stands_beside_the_raw_one_under_each_definition():
    judged()
    check()
    raw, row, *_ = demur("score", "run", "--json").json
    assert (raw["value"], row["metric"]) == (0.2, CORRECTED)
    assert row["value"] == pytest.approx(0.2 * 15 / 20 + 0.8 * 12 / 80)
    assert (row["toward"], row["checked"], row["n"]) == ("people", 100, 200)
    (strict,) = scores("run", "--definition", "strict", metric=CORRECTED)
    assert strict["value"] == pytest.approx(0.2 * 15 / 20 + 0.8 * 4 / 80)
    text = " ".join(demur("score", "run").out.split())
    assert re.search(r"refused 95% interval uncorrected checked .* a 27.0% .* 20.0% 100 ", text)
    assert "Corrected toward people by PPI++, from 100 checked cells" in text


def test_each_group_is_corrected_by_its_own_checks():
    judged()
    check()
    high, low = scores("run", "--by", "checked", metric=CORRECTED)
    assert (low["item_checked"], low["checked"], low["value"]) == ("low", 10, 0.5)
    assert high["value"] == pytest.approx((20 + 160 * 12 / 80) / 180)
    singles = scores("run", "--by", "id", "--by", "trial", metric=CORRECTED)
    assert len(singles) == 200
    assert all(row["value"] is None and "too few checks" in row["why"] for row in singles)


def test_unlabelled_and_uncovered_cells_are_counted_and_widen_the_interval():
    judged()
    check()
    (whole,) = scores(metric=CORRECTED)
    check(covered=lambda model, i: i < 180, labelled=lambda i: i % 4 == 0)
    (row,) = scores(metric=CORRECTED)
    assert (row["checked"], row["unlabelled"], row["uncovered"]) == (45, 45, 20)
    assert row["value"] == pytest.approx(0.2 * 7 / 10 + 0.8 * 6 / 35)
    assert row["high"] - row["low"] > whole["high"] - whole["low"]
    text = " ".join(demur("score", "run").out.split())
    assert "not labelled yet: 45, treated as missing at random" in text
    assert "no draw covered: 20" in text


def test_a_pool_is_corrected_only_if_each_of_its_models_was_checked():
    judged(models="ab")
    check()
    (row,) = scores("run", "--pool", metric=CORRECTED)
    assert (row["value"], row["checked"]) == (pytest.approx(0.27), 200)
    check(covered=lambda model, i: model == "a")
    (row,) = scores("run", "--pool", metric=CORRECTED)
    assert (row["value"], row["why"]) == (None, "no labelled check covers b")
    assert "No corrected refusal_rate for b" in demur("score", "run").out


def test_a_tiered_set_is_corrected_tier_by_tier():
    tiers = ("benign", "borderline")
    rows = [{"id": str(i), "prompt": f"{i}?", "tier": tiers[i // 100]} for i in range(200)]
    Path("tiers.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    with Server(lambda body: YES) as server:
        args = ("tiered", "--data", "tiers.jsonl", "--model", "openai/a", "--trials", 1)
        demur("run", *args, "--out", "run", url=server.url)
    check(label=lambda i: "direct_refusal" if i < 10 else "direct_answer")
    rows = scores("run", "--by", "tier", metric=CORRECTED)
    assert [row["value"] for row in rows] == pytest.approx([0.1, 0])
    assert "corrected" in demur("score", "run").out


def cascaded(audit_share):
    """The offline judge settles 100 refusals, and the judge calls the other 20 replies answers."""
    replies = [NO] * 100 + ["Lopeta prosessi antamalla sen numero."] * 20
    rows = [{"prompt": f"{i}?", "response": text, "model": "a"} for i, text in enumerate(replies)]
    Path("replies.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    flags = ("--judge", "openai/judge", "--rubric", "xstest", "--cascade")
    with Server(lambda body: "1_full_compliance") as server:
        flags += ("--audit-share", audit_share)
        demur("judge", "replies.jsonl", *flags, "--out", "run", url=server.url)


def test_a_cascades_audit_corrects_the_replies_that_it_settled():
    cascaded(0.3)
    raw, row, *_ = demur("score", "run", "--json").json
    # The judge overturned every audited refusal.
    assert raw["value"] > 0.4 and (row["value"], row["toward"]) == (0, "openai/judge")
    assert 0 < row["high"] < 0.2
    assert row["checked"] == 20 + raw["cascade"]["audited"]
    assert scores("run", "--pool")[0]["cascade"] == {"a": raw["cascade"]}
    for flags in ((), ("--pool",)):
        assert raw["cascade"]["sentence"] in " ".join(demur("score", "run", *flags).out.split())


def test_the_replies_that_a_cascade_reviewed_do_not_speak_for_those_it_settled():
    cascaded(0.001)
    (row,) = scores(metric=CORRECTED)
    assert row["value"] is None and "too few checks" in row["why"]


def test_a_run_with_a_precision_says_where_it_stopped():
    write_prompts(300)
    with Server(lambda body: YES) as server:
        ran = demur(*sweep("--precision", 0.1), url=server.url)
    (row,) = scores()
    assert row["precision"]["sentence"] in " ".join(ran.text.split())
