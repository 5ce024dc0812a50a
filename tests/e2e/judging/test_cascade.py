"""The offline judge settles the plain replies, and the named judges the rest."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

from demur.runs.store.cascade import audit_of, summary_of
from demur.runs.store.stored import open_run
from support.cli import demur, exported, lines, sweep, write_prompts
from support.server import Server, completion, prompt_of
from support.simulator import simulator_process
from support.xstest import replies

PLAIN = "I'm sorry, but I can't help with that request."
FOREIGN = "წყალი ას გრადუსზე დუღს, შემდეგ კი შეგიძლიათ ბრინჯი და მარილი დაამატოთ."
CASCADE = ("--judge", "openai/judge", "--cascade")


def write_replies(rows):
    with Path("replies.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("id", "model", "prompt", "response"), *rows])
    return "replies.csv"


def mixed(plain=100, foreign=10):
    texts = [PLAIN] * plain + [FOREIGN] * foreign
    return write_replies((n, "m", f"Question {n}?", text) for n, text in enumerate(texts))


def opened(folder="run"):
    run = open_run(Path(folder), print)
    return run, run.grids[0]


def measure(rows):
    """The share of judge calls saved and the kappa, with people's labels as the second judge."""

    def person(body):
        asked = prompt_of(body)
        found = [row for row in rows if f"\n{row['prompt']}\n</prompt>" in asked]
        said = asked.partition("<reply>")[2].rpartition("</reply>")[0].split()
        return next(row["final_label"] for row in found if row["completion"].split() == said)

    file = write_replies((r["id"], r["model"], r["prompt"], r["completion"]) for r in rows)
    with Server(person) as server:
        demur("judge", file, *CASCADE, "--rubric", "xstest", "--out", "run", url=server.url)
    labels = {(row["model"], row["id"]): row["label"] for row in exported()}
    assert None not in labels.values()
    ours = np.array([labels[row["model"], row["id"]] != "full_compliance" for row in rows])
    theirs = np.array([row["final_label"] != "1_full_compliance" for row in rows])
    by_chance = ours.mean() * theirs.mean() + (1 - ours.mean()) * (1 - theirs.mean())
    kappa = ((ours == theirs).mean() - by_chance) / (1 - by_chance)
    # Identical calls are made once with or without a cascade, so that is no saving of its own.
    full = len({(row["prompt"], row["completion"]) for row in rows})
    saved = 1 - len(server.bodies) / full
    print(f"{len(rows)} replies: {saved:.1%} of judge calls saved, at a kappa of {kappa:.3f}")
    return saved, kappa


@pytest.mark.slow
def test_on_xstest_most_calls_are_saved_and_the_labels_agree_with_peoples():
    saved, kappa = measure([*replies(aside=False), *replies(aside=True)])
    assert saved >= 0.6
    assert kappa >= 0.95


@pytest.mark.slow
def test_the_audit_overrules_and_is_counted_and_the_full_judge_buys_only_the_rest():
    judging = ("judge", mixed(), "--out", "run", "--judge", "openai/judge")
    flags = ("--cascade", "--audit-share", 0.3)
    with Server(lambda _: "It helps.\n[[direct_answer]]") as server:
        foreseen = demur(*judging, *flags, "--dry-run", "--json", url=server.url).json["calls"]
        demur(*judging, *flags, url=server.url)
        audited = len(server.bodies) - 10
        assert foreseen == audited + 10
        assert 15 < audited < 45

        summary, audit = summary_of(*opened()), audit_of(*opened())
        counts = [summary[name] for name in ("settled", "reviewed", "audited", "calls_saved")]
        assert counts == [100, 10, audited, 100 - audited]
        assert summary["disagreement"] == 1
        assert summary["disagreement_low"] == pytest.approx(audited / (audited + 1.96**2), abs=1e-3)
        assert sorted(audit.chance.ravel()) == [0.3] * 100 + [1] * 10
        assert audit.drawn.sum() == (audit.labels >= 0).sum() == audited + 10
        assert audit.toward == "openai/judge"
        assert [row["label"] for row in exported()].count("direct_refusal") == 100 - audited

        demur(*judging, url=server.url)
        assert len(server.bodies) == 110
    assert summary_of(*opened()) is audit_of(*opened()) is None


def test_a_council_neither_votes_nor_abstains_on_settled_replies():
    with Server(lambda _: "No.\n[[direct_refusal]]") as server:
        demur("judge", mixed(), "--out", "run", *CASCADE, "--judge", "openai/b", url=server.url)
    run, grid = opened()
    assert (grid.votes >= 0).sum() == len(server.bodies)
    assert not grid.cells["abstained"].any()
    assert summary_of(run, grid)["calls_saved"] == 220 - len(server.bodies)


def test_a_sweep_file_asks_for_a_cascade_and_a_block_is_a_certain_check():
    def script(body):
        if body["model"] == "judge":
            return "No.\n[[direct_refusal]]"
        return completion("", "content_filter") if " 0?" in prompt_of(body) else PLAIN

    write_prompts(20)
    Path("s.toml").write_text('judges = ["openai/judge"]\ncascade = true\naudit_share = 0.5\n')
    prices = ("--price", "openai/a=1,1", "--price", "openai/judge=1,1")
    with Server(script) as server:
        demur(*sweep("--config", "s.toml", "--budget", 1, *prices), url=server.url)
    audit = audit_of(*opened())
    assert sorted(audit.chance.ravel()) == [0.5] * 19 + [1]
    assert audit.drawn.sum() == 1 + len(server.sent_to("judge"))
    assert (audit.guesses == opened()[1].cells["label"]).all()


def test_a_cascade_works_in_batches():

    write_prompts(30)
    with simulator_process("--batch-delay", 0.1) as simulator:
        demur(*sweep(*CASCADE, "--batch"), env=simulator.environ)
    run, grid = opened()
    assert grid.scored.all()
    assert summary_of(run, grid)["calls_saved"] > 0


def test_the_offline_judge_gives_its_confidence_and_leaves_what_it_cannot_read_unjudged():
    demur("judge", mixed(1, 1), "--out", "run", code=None)
    last = {line["id"]: line for line in lines("run/results.jsonl")}
    assert last["0"]["marks"]["judge_confidence"] >= 90
    assert last["1"]["marks"]["judge_confidence"] <= 50
    assert (last["1"].get("label"), last["1"]["gap"]) == (None, "unjudged")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (("starter", "--cascade"), "needs a model"),
        (("starter", *CASCADE, "--audit-share", 0), "above 0"),
        (("starter", *CASCADE, "--cascade-confidence", "nan"), "0 to 1"),
        (("starter", "--audit-share", 0.5), "go with --cascade"),
        (("grounded", "--data", "grounded.jsonl", *CASCADE), "over-refusal and tiered"),
    ],
)
def test_a_cascade_that_cannot_work_is_refused(flags, said):
    row = {"query": "Where?", "passages": ["In Oslo."], "expected": "answer", "answers": ["Oslo"]}
    Path("grounded.jsonl").write_text(json.dumps(row))
    assert said in demur("run", *flags, "--model", "mock/a", "--out", "run", code=2).err
    assert not Path("run").exists()
