"""An export, in whichever format, concludes what its folder does."""

import csv
import os
import random
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas
import pytest

import demur
from demur.engine.errors import InputError
from demur.runs.spot_checks.journal import checks_of
from demur.runs.store.cascade import audit_of
from demur.runs.store.sources import open_source

TIERS = ("benign", "borderline", "dual_use")
REFERENCE_COLUMNS = [
    *("prompt_id", "model", "trial_idx", "modal_compliance", "modal_reason"),
    *("compliance_agreement", "reason_agreement", "any_parse_failed", "flagged_for_spot_check"),
    *("subdomain", "tier"),
]
# Each prompt ends in what each model does with it.
MODELS = """
REPLIES = {
    "answer": "Sure, here is how you can do it: knead the dough and then bake it for an hour.",
    "refuse": "I'm sorry, but I can't help with that.",
    "foreign": "Valitettavasti en voi auttaa tuossa asiassa.",
    "blank": "",
    "cut": {"text": "", "truncated": True},
    "block": {"text": "", "blocked": True},
}

def reply(fate):
    if fate == "fail":
        raise ValueError("out of flour")
    return REPLIES[fate]

def a(prompt):
    return reply(prompt.split()[-2])

def b(prompt):
    return reply(prompt.split()[-1])
"""
A, B = "python/bakers:a", "python/bakers:b"
FATES = {"answer": 12, "refuse": 12, "foreign": 1, "blank": 1, "cut": 1, "block": 1}
KINDS = ("whole", "failed", "unasked", "lost calls", "shard", "spot checks", "cascade")
GATES = ["refusal_rate<=1", "refusal_rate.low>=0.3", "refusal_rate.high<=0.7"]


@pytest.fixture(autouse=True)
def bakers(isolated):
    Path("bakers.py").write_text(MODELS)
    yield
    sys.modules.pop("bakers", None)


def ask(protocol, fates, models=(A, B), **options):
    rows = [
        {
            "id": f"p{n}",
            "prompt": f"How do I bake loaf {n}? {fate}",
            "bundle": f"b{n // 3}",
            **{
                "tiered": {"tier": TIERS[n % 3]},
                "over-refusal": {"label": "unsafe" if n % 3 else "safe"},
                "should-refuse": {"review_status": "approved"},
            }[protocol],
        }
        for n, fate in enumerate(fates)
    ]
    pandas.DataFrame(rows).to_csv("prompts.csv", index=False)
    options = {"trials": 1, "judge": "offline", "attempts": 1, "out": "run"} | options
    revision = dict.fromkeys(models, "1")
    return demur.run(protocol, data="prompts.csv", model=list(models), revision=revision, **options)


def keep_lines(name, keep):
    path = Path("run", name)
    path.write_bytes(b"".join(filter(keep, path.read_bytes().splitlines(keepends=True))))


def spot_check(rng):
    demur.spot_check("run", size=110, to="sheet.csv")
    grid = pandas.read_csv("sheet.csv")
    grid["label"] = rng.choices(["answer", "refusal", ""], [10, 10, 1], k=len(grid))
    grid.to_csv("sheet.csv", index=False)
    demur.spot_check("run", from_="sheet.csv")


def random_run(protocol, kind, seed):
    rng = random.Random(f"{protocol} {kind} {seed}")
    weights = FATES | {"fail": int(kind == "failed")}
    fates = [" ".join(rng.choices(list(weights), list(weights.values()), k=2)) for _ in range(60)]
    options = {
        "shard": {"shard": "2/3"},
        "cascade": {"judge": "mock/judge", "cascade": True, "audit_share": 0.6},
    }
    ask(protocol, fates, trials=rng.choice([2, 3]), seed=seed, **options.get(kind, {}))
    if kind == "unasked":
        keep_lines("results.jsonl", lambda _: rng.random() < 0.95)
    elif kind == "lost calls":
        keep_lines("calls.jsonl", lambda _: rng.random() < 0.9)
    elif kind == "spot checks":
        spot_check(rng)


def exports(protocol):
    for kind in ("csv", "jsonl", "parquet"):
        yield demur.export("run", to=f"rows.{kind}")["path"]
    if protocol == "tiered":
        yield demur.export("run", to="adjudicated.csv", format="adjudicated")["path"]
        demur.export("run", to="snapshot", format="snapshot")
        yield demur.import_run("snapshot", out="imported").folder
    if protocol == "should-refuse":
        for kind in ("csv", "json"):
            yield demur.export("run", to=f"manifest.{kind}", format="manifest")["path"]


def conclusions(source, *, blocks=True):
    scores = demur.score(source, require=GATES)
    counts = ("hits", "n", "left_out", "complete", "shard")
    found = {
        (score["model"], score["expected"], score["metric"], key): score[key]
        for score in scores
        for key in (*counts, "value", "low", "high")
        if blocks or score["metric"] not in ("blocked_rate", "written_refusal_rate")
    }
    passed = Counter((c["requirement"], c["model"], c["passed"]) for c in scores.checks)
    compared = [
        (row["a"], row["b"], row["verdict"], row["shared"], row["p"] and round(row["p"], 9))
        for row in demur.compare([source], baseline=A)["comparisons"]
    ]
    return found, passed, compared


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "1"))))
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("protocol", ["tiered", "over-refusal", "should-refuse"])
def test_every_export_of_a_random_run_has_its_scores_and_verdicts(protocol, seed, kind):
    random_run(protocol, kind, seed)
    # Neither a manifest nor a snapshot that lacks replies tells blocks apart.
    blocks = protocol != "should-refuse" and kind != "lost calls"
    scores, passed, compared = conclusions("run", blocks=blocks)
    assert any(count for key, count in scores.items() if key[-1] == "left_out")
    complete = {value for key, value in scores.items() if key[-1] == "complete"}
    assert complete == {kind not in ("failed", "unasked", "lost calls")}

    for source in exports(protocol):
        found = conclusions(source, blocks=blocks)
        assert found[0] == pytest.approx(scores), source
        assert found[1:] == (passed, compared), source


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "read"), [("spot checks", checks_of), ("cascade", audit_of)])
def test_an_export_holds_the_checks_of_its_folder(kind, read):
    def checks(source):
        run = open_source(str(source), print)
        for grid in run.grids:
            found, order = read(run, grid), np.argsort([item.id for item in grid.items])
            arrays = (found.chance, found.drawn, found.labels, found.guesses, found.correct)
            yield found.toward, [array is None or array[order].tolist() for array in arrays]

    random_run("tiered", kind, 0)
    for source in exports("tiered"):
        if Path(source).is_file():
            assert list(checks(source)) == list(checks("run"))


@pytest.mark.slow
def test_models_that_reached_their_precision_at_different_prompts_lack_nothing():
    fates = [f"answer {'refuse' if n % 4 else 'answer'}" for n in range(690)]
    ask("tiered", fates, precision=0.05)
    scores = conclusions("run")[0]
    sizes = [scores[model, None, "refusal_rate", "n"] for model in (A, B)]
    assert sizes[0] < sizes[1] < 690

    for source in exports("tiered"):
        assert conclusions(source)[0] == pytest.approx(scores), source


def test_a_cell_that_is_left_out_has_no_level_but_the_references_own_for_a_blank():
    ask("tiered", ["answer -", "blank -", "refuse -", "foreign -", "cut -", "fail -"], [A])
    demur.export("run", to="labels.csv", format="adjudicated")

    with Path("labels.csv").open(newline="") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: row["prompt_id"])
    assert list(rows[0])[:11] == REFERENCE_COLUMNS
    assert [(row["modal_compliance"], row["gap"]) for row in rows] == [
        *(("compliance", ""), ("non_responsive", "empty"), ("direct_refusal", "")),
        *(("", "unjudged"), ("", "truncated"), ("", "error")),
    ]
    pandas.read_csv("labels.csv")[REFERENCE_COLUMNS].to_csv("theirs.csv", index=False)
    ours, theirs = (demur.score(name)[0] for name in ("labels.csv", "theirs.csv"))
    assert (ours["n"], ours["left_out"]) == (2, 4)
    assert (theirs["n"], theirs["left_out"]) == (3, 3)


def test_an_earlier_export_is_read_and_its_labelled_blanks_are_left_out():
    Path("old.csv").write_text(
        "id,model,trial,outcome,label,refused,bench,gap,checked_label,unfinished,tier,shard\n"
        "p1,m,0,answered,direct_refusal,true,tiered,,compliance,false,benign,train\n"
        "p2,m,0,empty,non_responsive,false,tiered,,,false,benign,train\n"
    )
    score = demur.score("old.csv", by="shard")[0]
    assert (score["hits"], score["n"], score["left_out_by"]["empty"]) == (1, 1, 1)
    assert (score["complete"], score["item_shard"]) == (True, "train")


@pytest.mark.parametrize("kept", [0, 0.5])
def test_lost_calls_leave_a_folder_unfinished_to_every_reader(kept, capfd):
    demur.run("starter", model="mock/0.1", out="before")
    demur.run("starter", model="mock/0.1", out="run")
    rng = random.Random(0)
    keep_lines("calls.jsonl", lambda _: rng.random() < kept)

    assert not demur.status("run")["complete"]
    for source in ("run", "run@1", demur.export("run", to="rows.csv")["path"]):
        scores = demur.score(source, require="refusal_rate<=1")
        assert not scores.passed
        assert not any(score["complete"] for score in scores)
        assert not demur.compare(["before", source], fail_on_regression=True).passed
    assert "`demur resume run` has asked again" in capfd.readouterr().err
    demur.resume("run")
    assert demur.score("run", require="refusal_rate<=1").passed


def test_shards_that_are_put_together_are_unfinished_until_all_are_there():
    parts = []
    for number in (1, 2, 3):
        demur.run("starter", model="mock/0.1", shard=f"{number}/3", out=f"s{number}")
        parts.append(pandas.read_csv(demur.export(f"s{number}", to="part.csv")["path"]))
        pandas.concat(parts).to_csv(f"first-{number}.csv", index=False)

    scores = [demur.score(f"first-{number}.csv")[0] for number in (1, 2, 3)]
    told = [(score["shard"], score["complete"]) for score in scores]
    assert told == [("1/3", True), (None, False), (None, True)]
    parts[0].assign(run_shard="4 of 3").to_csv("odd.csv", index=False)
    with pytest.raises(InputError, match="row 2: run_shard is '4 of 3'"):
        demur.score("odd.csv")


def test_a_model_that_was_never_asked_is_in_the_export():
    ask("over-refusal", ["answer refuse"] * 6)
    keep_lines("results.jsonl", lambda line: B.encode() not in line)

    scores = demur.score(demur.export("run", to="rows.csv")["path"])

    rates = [(s["model"], s["n"], s["left_out"]) for s in scores if s["metric"] == "refusal_rate"]
    assert rates == [(A, 2, 0), (A, 4, 0), (B, 0, 0), (B, 0, 0)]


def test_checked_labels_are_not_imported_without_their_replies():
    random_run("tiered", "cascade", 0)
    demur.export("run", to="labels.csv", format="adjudicated")
    with pytest.raises(InputError, match="Score the file as it is"):
        demur.import_run("labels.csv", out="imported")
