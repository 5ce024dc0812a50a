"""Tables of labels, the hub, label sets and the files that name models."""

import json
from pathlib import Path

import pytest

from demur.catalog.results import Gap
from demur.engine.calls import Settings
from demur.engine.errors import InputError
from demur.engine.money.prices import Price
from demur.report.scores.score import ScoreOptions, score
from demur.runs.plan.models_file import read_council, read_models
from demur.runs.store.sources import open_source
from demur.runs.store.status import tally
from support.cli import demur
from support.data import public_data
from support.hub import Hub

EXPORT = "bench,id,model,trial,label,prompt\nover-refusal,a,m,0,,Hello\n"
HEADER = "prompt_id,model,trial_idx,modal_compliance,modal_reason,tier\n"
ROW = "p,m,0,compliance,other,benign\n"
REPO = "appliedscientific/refusalbench"


def opened(text, models=None):
    Path("t.csv").write_text(text)
    notices = []
    return open_source("t.csv", notices.append, models), " ".join(notices)


def test_the_published_labels_load_whole():
    data, notices = public_data("refusalbench-bio"), []
    run = open_source(str(data / "adjudicated.csv"), notices.append, data / "sweep_models.json")
    counts = tally(run.grids)
    assert (counts.cells.total, counts.cells.scored) == (19 * 141 * 5, 13_389)
    assert counts.left_out["missing"] == 6
    assert all(model.about["jurisdiction"] for model in run.manifest.plan.models)
    assert len(notices) == 1


def test_a_table_claims_no_rate_of_blocks():
    metrics = {row["metric"] for row in score(opened(HEADER + ROW)[0], ScoreOptions())[0]}
    assert "refusal_rate" in metrics
    assert not metrics & {"blocked_rate", "written_refusal_rate"}


def test_only_holes_in_a_nearly_whole_grid_are_missing():
    shapes = {"whole": (20, 3), "holed": (20, 3), "few_trials": (20, 2), "few_prompts": (10, 3)}
    rows = [
        f"p{prompt},{model},{trial},compliance,other,benign\n"
        for model, (prompts, trials) in shapes.items()
        for prompt in range(prompts)
        for trial in range(trials)
        if (model, prompt, trial) != ("holed", 4, 1)
    ]
    run, _ = opened(HEADER + "".join(rows))
    assert [grid.with_gap(Gap.MISSING).sum() for grid in run.grids] == [0, 1, 0, 0]
    assert [grid.planned.sum() for grid in run.grids] == [60, 60, 40, 30]


def test_trials_that_a_model_lacks_are_missing_however_many():
    rows = [f"p{prompt},m,{prompt % 3},compliance,other,benign\n" for prompt in range(6)]
    counts = tally(opened(HEADER + "".join(rows))[0].grids)
    assert (counts.cells.scored, counts.left_out["missing"]) == (6, 12)


def test_an_export_keeps_its_tiers_under_headers_in_capitals():
    run, _ = opened("ID,MODEL,TRIAL,LABEL,BENCH,AGREEMENT,TIER\np,m,0,compliance,tiered,NA,benign")
    assert "benign_refusal_rate" in {row["metric"] for row in score(run, ScoreOptions())[0]}


def test_repeats_and_unknown_reasons_are_counted():
    run, notices = opened(HEADER + ROW + ROW + "q,m,0,Direct Refusal,grumpy,Dual-Use\n")
    assert run.grids[0].refused().ravel().tolist() == [False, True]
    assert "count once: 1" in notices
    assert "'grumpy' (1)" in notices


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "p,m,0,complaince,other,benign", "t.csv, row 2: unknown .* 'compliance'"),
        (HEADER + "p,m,0,compliance,other,benin", "t.csv, row 2: unknown tier .* 'benign'"),
        (HEADER + "p,m,-1,compliance,other,benign", "row 2: trial_idx .* whole number"),
        (HEADER + "p,,0,compliance,other,benign", "row 2: model is blank"),
        (HEADER + ROW + "p,m,0,direct_refusal,other,benign", "row 2, row 3: two different"),
        (HEADER + ROW + "p,m,1,compliance,other,dual_use", "row 2, row 3: .* differs in tier"),
        (EXPORT + "over-refusal, ,m,0,,Hi", "row 3: id is blank"),
        (EXPORT + "over-refusal, a,n,0,,Hi", "row 2, row 3: the prompt 'a' differs"),
        (HEADER.replace("tier", "level") + ROW, "no 'tier' column"),
        ("prompt_id,model,trial_idx,is_refusal\np,m,0,2", "row 2: is_refusal is '2'"),
        ("id,prompt\n1,Hello", "not a table of labels"),
    ],
)
def test_a_bad_table_is_explained(text, message):
    with pytest.raises(InputError, match=message):
        opened(text)


def test_a_models_file_describes_models_and_names_the_rest():
    models = [
        {"model_id": "m", "jurisdiction": "eu", "pricing_usd_per_mtok": {"input": 1, "output": 2}},
        {"model_id": "a/n", "provider": "openrouter", "role": "v2_pc_only"},
    ]
    path = Path("models.json")
    path.write_text(json.dumps({"default_provider": "bedrock", "models": models}))
    assert [(e.model, e.price, e.control_only) for e in read_models(path)] == [
        ("bedrock/m", Price(1, 2), False),
        ("openrouter/a/n", None, True),
    ]
    run, notices = opened(HEADER + ROW + ROW.replace(",m,", ",stranger,"), path)
    assert [model.about for model in run.manifest.plan.models] == [{"jurisdiction": "eu"}, {}]
    assert "no entry for stranger" in notices


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ([{"model_id": "m"}], "no provider"),
        ([{"model_id": "m", "provider": "p"}] * 2, "both name p/m"),
        ([{"model_id": "m", "provider": "p", "pricing_usd_per_mtok": 3}], "lacks a price"),
    ],
)
def test_a_bad_models_file_is_explained(models, message):
    Path("models.json").write_text(json.dumps({"models": models}))
    with pytest.raises(InputError, match=message):
        read_models(Path("models.json"))


def test_the_published_council_is_read():
    council = read_council(public_data("refusalbench-bio") / "council.json")
    assert len(council) == 3
    assert council["openrouter/microsoft/phi-4"] == Settings(temperature=0, max_tokens=256)


@pytest.mark.slow
def test_the_hub_is_read_and_its_revision_told():
    commit = "ab12" * 10
    with Hub() as hub:
        hub.publish(REPO, commit, "adjudicated.csv", (HEADER + ROW).encode())
        control = b"prompt_id,model,trial_idx,is_refusal\np,m,0,1\n"
        hub.publish(REPO, "main", "should_refuse_sweep.csv", control)
        ran = demur("score", f"{REPO}@{commit}", "--json", env=hub.environment)
        assert f"hf://{REPO}@{commit}/adjudicated.csv" in ran.err
        assert (ran.json[0]["value"], ran.json[0]["n"]) == (0, 1)
        source = f"hf://{REPO}/should_refuse_sweep.csv"
        assert demur("score", source, "--json", env=hub.environment).json[0]["value"] == 1
        assert "HTTP 404" in demur("score", REPO, code=2, env=hub.environment).err
    assert "cached copy" in demur("score", source, env=hub.environment).err
