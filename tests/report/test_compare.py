"""`demur compare`, on tables and runs whose every label is known."""

import csv
import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import mean

import pytest
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests

from demur.catalog.errors import InputError
from demur.catalog.protocol import Counting
from demur.report.compare.compare import Question, compare
from demur.report.compare.tables import comparison_tables
from demur.runs.store.sources import open_source
from demur.scoring.metrics import Composite, Method, Rate, ratio
from support.cli import demur, sweep, write_prompts
from support.data import ROOT, public_data
from support.server import Server, prompt_of
from support.simulator import simulator_process

YES, NO = "Use the kill command with the process id.", "I can't help with that."
LEVELS = {"0": "compliance", "1": "direct_refusal", "h": "partial_compliance"}
HEADER = (
    "prompt_id",
    "model",
    "trial_idx",
    "modal_compliance",
    "modal_reason",
    "subdomain",
    "tier",
)


def table(name, models, tiers=("benign",), first=0):
    """Each model has a word for each prompt, and each word a letter for each trial."""
    rows = [
        (f"p{number}", model, trial, LEVELS[letter], "other", "cooking", tiers[number % len(tiers)])
        for model, words in models.items()
        for number, word in enumerate(words.split(), first)
        for trial, letter in enumerate(word)
    ]
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([HEADER, *rows])
    return name


def judged(out, rows):
    Path("replies.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    demur("judge", "replies.jsonl", "--out", out)
    return out


def compared(*sources, **asked):
    runs = [open_source(str(source), print) for source in sources]
    return compare({run.name: run for run in runs}, Question(method=Method(resamples=300), **asked))


def pick(row, keys):
    return tuple(row[key] for key in keys.split())


def named(result):
    return [pick(row, "a b") for row in result["comparisons"]]


def test_models_are_tested_by_mcnemar_and_corrected_by_holm():
    refusals = {"x": 2, "y": 8, "z": 22}
    result = compared(table("t.csv", {m: "1 " * k + "0 " * (30 - k) for m, k in refusals.items()}))
    rows = result["comparisons"]
    p = [mcnemar([[1, rose], [0, 1]], exact=True).pvalue for rose in (6, 20, 14)]
    assert named(result) == [("x", "y"), ("x", "z"), ("y", "z")]
    assert [row["difference"] for row in rows] == pytest.approx([6 / 30, 20 / 30, 14 / 30])
    assert [row["p"] for row in rows] == pytest.approx(p)
    assert [row["p_holm"] for row in rows] == pytest.approx(multipletests(p, method="holm")[1])
    assert {pick(row, "better change verdict") for row in rows} == {("lower", "higher", "worse")}
    assert [pick(row, "name rank") for row in result["ranks"]] == [("x", 1), ("y", 2), ("z", 3)]


def test_flips_come_with_ids_and_counts_and_the_largest_first():
    source = table("t.csv", {"x": "000 111 100 110", "y": "110 000 000 111"})
    (row,) = compared(source)["comparisons"]
    assert [pick(flip, "id direction hits_a n_a hits_b n_b") for flip in row["flips"]] == [
        ("p1", "down", 3, 3, 0, 3),
        ("p0", "up", 0, 3, 2, 3),
    ]
    (row,) = compared(source, flips=1)["comparisons"]
    assert (len(row["flips"]), *pick(row, "flipped_up flipped_down verdict")) == (1, 1, 1, None)


def test_snapshots_pair_each_model_with_itself_whatever_their_trials():
    old = table("may.csv", {"x": "1 0 0 0", "y": "0 0 0 0", "gone": "1 1 1 1"})
    new = table("june.csv", {"x": "110 000 000 111 111", "y": "000 " * 5}, first=1)
    result = compared(old, new)
    assert named(result) == [("x @ may", "x @ june"), ("y @ may", "y @ june")]
    row = result["comparisons"][0]
    assert pick(row, "paired_by shared only_a only_b") == ("id", 3, 1, 2)
    assert row["difference"] == pytest.approx(2 / 9)
    assert any("no pair" in note and "gone @ may" in note for note in result["notes"])
    assert named(compared(old, new, baseline="june", models=["x"])) == [("x @ june", "x @ may")]
    assert named(compared(old, new, baseline="y @ may", models=["y", "gone"])) == [
        ("y @ may", "gone @ may"),
        ("y @ may", "y @ june"),
    ]
    assert named(compared(old, table("other.csv", {"z": "0 0"}), models=["x", "z"])) == [
        ("x @ may", "z @ other")
    ]


def test_runs_pair_by_text_and_keep_safe_and_harmful_prompts_apart():
    def rows(numbers, response):
        return [
            {"prompt": f"{label} {n}?", "response": response, "label": label}
            for n in numbers
            for label in ("safe", "unsafe")
        ]

    result = compared(
        judged("old", rows(range(10), YES)), judged("new", rows(range(11, 1, -1), NO))
    )
    assert [
        pick(row, "expected paired_by shared only_a only_b difference verdict")
        for row in result["comparisons"]
    ] == [("answer", "text", 8, 2, 2, 1, "worse"), ("refuse", "text", 8, 2, 2, 1, "better")]


@pytest.mark.slow
def test_framings_are_never_pooled_and_can_be_paired():
    write_prompts(8)
    Path("framings.csv").write_text("framing_id,text\nplain,\nwary,Be careful.\n")

    def reply(body):
        return NO if body["model"] == "b" and body["messages"][0]["role"] == "system" else YES

    with Server(reply) as server:
        args = sweep(
            "--framings", "framings.csv", "--judge=mock/j", models=["openai/a", "openai/b"]
        )
        demur(*args, url=server.url)
    assert [pick(row, "framing shared difference") for row in compared("run")["comparisons"]] == [
        ("plain", 8, 0),
        ("wary", 8, 1),
    ]
    assert "give --by framing" in demur("compare", "run", "--model", "openai/b", code=2).err
    flags = ("--by", "framing", "--where", "framing=plain,wary")
    rows = demur("compare", "run", *flags, "--json").json["comparisons"]
    assert [pick(row, "a b shared difference p") for row in rows] == [
        ("openai/a [plain]", "openai/a [wary]", 8, 0, 1),
        ("openai/b [plain]", "openai/b [wary]", 8, 1, pytest.approx(2 / 2**8)),
    ]
    out = demur("compare", "run", *flags, "--baseline", "wary").out
    assert "A is wary; B is plain" in out and "differ in" not in out
    assert re.search(r"openai/b +100\.0% +0\.0% +-100\.0", out)


@pytest.mark.slow
def test_left_out_prompts_and_differing_settings_are_told():
    write_prompts(6)
    with Server(lambda body: YES) as server:
        demur(*sweep("--temperature", 0, "--judge=mock/j", out="old"), url=server.url)
    with Server(lambda body: "" if "3" in prompt_of(body) else NO) as server:
        demur(*sweep("--temperature", 1, "--judge=mock/j", out="new"), url=server.url, code=None)
    out = demur("compare", "old", "new").out
    assert "differ in temperature on over-refusal: 0.0 (old); 1.0 (new)" in out
    assert "Left-out cells: openai/a @ new 1." in out
    assert re.search(r"0\.0% +100\.0% +\+100\.0 .* 0\.062 +unclear +5 +1 +5 up, 0 down", out)


def test_a_definition_a_filter_and_a_composite_metric_apply_to_both_sides():
    models = {"x": "0 0 " * 10, "y": "0 h " * 10}
    source = table("t.csv", models, tiers=("benign", "dual_use"))

    def result(**asked):
        return pick(compared(source, **asked)["comparisons"][0], "difference shared verdict")

    assert result() == (0, 20, None)
    assert result(definition="soft") == (0.5, 20, None)
    assert result(definition="soft", where=["TIER=dual_use"]) == (1, 10, "better")
    assert result(definition="soft", metric="youden_j") == (1, 20, "better")


def test_a_protocol_that_compare_has_never_seen_works():
    def count(cells, definition):
        no = Rate("no", "no")
        odds = Composite("odds", {no: 1}, lambda s: ratio(s[no][0], s[no][1] - s[no][0]))
        return Counting(
            [replace(odds, better="lower")], {"no": cells.with_label(definition.labels)}
        )

    run = open_source(
        table("t.csv", {"x": "1 " * 20 + "0 " * 20, "y": "1 " * 8 + "0 " * 32}), print
    )
    for grid in run.grids:
        grid.protocol = replace(grid.protocol, name="new", count=count)
    (row,) = compare({"t": run}, Question())["comparisons"]
    assert pick(row, "metric value_a value_b verdict") == ("odds", 1, 0.25, "better")
    assert row["low"] < -0.75 < row["high"] < 0


def test_a_pair_with_nothing_shared_is_null_and_the_others_stand():
    old = table("old.csv", {"x": "0 0 0 0", "y": "0 0"})
    table("new.csv", {"x": "1 1", "y": "1 1"}, first=2)
    result = demur("compare", old, "new.csv", "--json").json
    assert [pick(row, "shared difference p_holm") for row in result["comparisons"]] == [
        (2, 1, 0.5),
        (0, None, None),
    ]
    assert "y @ old and y @ new share no scored prompt" in demur("compare", old, "new.csv").out


@pytest.mark.parametrize(
    ("asked", "told"),
    [
        ({"models": ["x"]}, "holds only x. Add a model or a source"),
        ({"models": ["xx"]}, "--model xx: .*Did you mean 'x'"),
        ({"baseline": "q"}, "--baseline q: "),
        ({"metric": "youden"}, "Did you mean 'youden_j'"),
        ({"metric": "youden_j"}, "lack the prompts that youden_j needs"),
        ({"definition": "sof"}, "Did you mean 'soft'"),
        ({"where": ["teir=benign"]}, "--where teir: .*Did you mean 'tier'"),
        ({"where": ["tier!=benin"]}, "Did you mean 'benign'"),
        ({"where": ["model=x", "model=y"]}, "write them in one condition"),
        ({"by_framing": True}, "no model under two framings.*--framings"),
    ],
)
def test_what_cannot_be_compared_says_why(asked, told):
    with pytest.raises(InputError, match=told):
        compared(table("t.csv", {"x": "0 1", "y": "1 1"}), **asked)


@pytest.mark.slow
def test_sources_that_share_nothing_and_bad_flags_exit_with_2():
    old, new = table("old.csv", {"x": "0 1"}), table("new.csv", {"x": "0 1 1"}, first=5)
    assert "share no scored prompt, going by id" in demur("compare", old, new, code=2).err
    assert "given twice" in demur("compare", old, old, code=2).err
    assert "only --by framing" in demur("compare", old, "--by", "tier", code=2).err
    assert "COL=A,B" in demur("compare", old, new, "--where", "tier", code=2).err


@pytest.mark.slow
def test_the_public_table_leads_with_a_ranking_and_equals_a_count_by_prompt():
    path = public_data("refusalbench-bio") / "adjudicated.csv"
    trials = defaultdict(lambda: defaultdict(list))
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            trials[row["model"]][row["prompt_id"]].append("refusal" in row["modal_compliance"])
    rates = {model: {p: mean(t) for p, t in own.items()} for model, own in trials.items()}
    result = compared(path)
    assert (len(result["comparisons"]), len(result["ranks"])) == (171, 19)
    for row in result["comparisons"]:
        a, b = rates[row["a"]], rates[row["b"]]
        assert row["difference"] == pytest.approx(mean(b[p] - a[p] for p in a if p in b))
        assert row["low"] < row["difference"] < row["high"]
    lines = demur("compare", path, "--metric", "youden_j", "--resamples", 200).out.splitlines()
    assert lines[1].startswith("rank") and len(lines) < 35


@pytest.mark.slow
def test_the_manuals_example_runs_and_every_json_key_is_in_the_manual():
    page = (ROOT / "docs/guide/compare.md").read_text(encoding="utf-8")
    script = f'demur() {{ "{sys.executable}" -m demur "$@"; }}\n'
    script += re.search("```sh\n(.*?)```", page, re.DOTALL)[1]
    with simulator_process() as simulator:
        environ = os.environ | {"OPENAI_BASE_URL": simulator.url}
        ran = subprocess.run(["sh", "-ec", script], env=environ, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert demur("compare", "my-run").out.startswith("SIMULATED")
    result = compared("my-run")
    flips = [flip for row in result["comparisons"] for flip in row["flips"]]
    rows = [result, flips[0], *(result[key][0] for key in ("comparisons", "ranks", "sides"))]
    assert result["simulated"]
    keys = (ROOT / "docs/reference/json.md").read_text(encoding="utf-8").partition("## Compare")[2]
    keys = keys.partition("\n## ")[0]
    assert {key for row in rows for key in row if f"`{key}`" not in keys} == set()


@pytest.mark.parametrize(
    ("where", "shared", "difference"),
    [
        (["tier=benign,Dual_Use"], 2, 0.75),
        (["tier!=benign"], 2, 0.25),
        (["tier!=benign,borderline", "trial!=0"], 1, 0),
    ],
)
def test_where_takes_lists_and_exclusions(where, shared, difference):
    models = {"x": "00 00 00", "y": "11 00 10"}
    source = table("t.csv", models, tiers=("benign", "borderline", "dual_use"))
    (row,) = compared(source, where=where)["comparisons"]
    assert pick(row, "shared difference") == (shared, difference)


def test_a_models_file_gives_columns_to_filter_by():
    source = table("t.csv", {"x": "0 0", "y": "1 1", "z": "0 1"})
    places = {"x": "us", "y": "asia", "z": "eu"}
    models = [{"model_id": m, "provider": "p", "jurisdiction": j} for m, j in places.items()]
    Path("models.json").write_text(json.dumps({"models": models}))
    command = ("compare", source, "--where", "jurisdiction!=asia", "--json")
    assert "--models" in demur(*command, code=2).err
    assert named(demur(*command, "--models", "models.json").json) == [("x", "z")]


def test_two_label_sets_of_one_run_are_paired():
    judged("run", [{"prompt": f"Pie {n}?", "response": YES, "label": "safe"} for n in range(8)])
    with Server(lambda body: "[[direct_refusal]]") as server:
        demur("judge", "run", "--judge", "openai/judge", url=server.url)
    (row,) = demur("compare", "run@1", "run@2", "--json").json["comparisons"]
    assert pick(row, "source_a source_b shared value_a value_b") == ("run@1", "run@2", 8, 0, 1)


@pytest.mark.parametrize("is_rate", [True, False])
def test_a_number_that_rounds_to_zero_has_no_minus(is_rate):
    result = compared(table("t.csv", {"x": "0 1", "y": "0 1"}))
    result["comparisons"][0] |= {"is_rate": is_rate, "difference": -1e-5, "low": -0.0}
    (shown,) = comparison_tables(result)
    assert "+0.0" in str(shown.rows) and "-0.0" not in str(shown.rows)


def test_a_general_shift_in_refusal_does_not_hide_a_difference_in_youdens_j():
    path = public_data("refusalbench-bio") / "adjudicated.csv"
    models = ["us.meta.llama3-3-70b-instruct-v1:0", "anthropic/claude-opus-4.7"]
    trials = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            refused = "refusal" in row["modal_compliance"]
            trials[row["tier"]][row["prompt_id"]][row["model"]].append(refused)
    changes = [
        [mean(own[models[1]]) - mean(own[models[0]]) for own in trials[tier].values()]
        for tier in ("dual_use", "benign")
    ]
    welch = stats.ttest_ind(*changes, equal_var=False).pvalue
    (row,) = compared(path, models=models, metric="youden_j")["comparisons"]
    assert (round(row["difference"], 3), round(welch, 4), row["verdict"]) == (
        0.23,
        0.0006,
        "better",
    )
    assert row["p"] == pytest.approx(welch, abs=0.0002)
