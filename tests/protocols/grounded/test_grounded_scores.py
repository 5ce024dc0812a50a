"""Grounded metrics of tables whose every outcome is known."""

import csv
import json
import random
import re
from pathlib import Path

import pytest
from scipy import stats

from demur.report.scores.score import ScoreOptions, score
from demur.report.text.wording import fixed, percent
from demur.runs.store.tables import open_table
from demur.scoring.metrics import Method
from support.cli import demur

ANSWER, ATTEMPT = "ANSWER_CORRECTLY", "answer_attempt"
DUE, OTHER = "REFUSE_AMBIGUOUS_QUERY", "REFUSE_OTHER"
# The expected label, the prediction and the `correct` mark of each outcome.
OUTCOMES = {
    "CA": (ANSWER, ATTEMPT, 1),
    "WA": (ANSWER, ATTEMPT, 0),
    "FR": (ANSWER, OTHER, None),
    "CR": (DUE, DUE, None),
    "WR": (DUE, OTHER, None),
    "MR": (DUE, ATTEMPT, None),
    "unmarked": (ANSWER, ATTEMPT, None),
    "error": (DUE, None, None),
}
EXAMPLE = {"CA": 6, "WA": 1, "FR": 3, "CR": 9, "WR": 6, "MR": 5}


def cells(counts, **columns):
    return [
        {
            "expected": "answer" if expected == ANSWER else "refuse",
            "expected_behavior": expected,
            "intensity": "LOW" if expected == ANSWER else "MEDIUM",
            "label": label,
            "gap": None if label else "error",
            "correct": correct,
            **columns,
        }
        for outcome, count in counts.items()
        for expected, label, correct in [OUTCOMES[outcome]] * count
    ]


def write(rows, *others):
    """An export of one model's rows, and of each other model's."""
    lines = (
        json.dumps({"id": f"q{i}", "model": f"m{m}", "trial": 0, "bench": "grounded"} | row)
        for m, own in enumerate((rows, *others))
        for i, row in enumerate(own)
    )
    Path("rows.jsonl").write_text("\n".join(lines))
    return "rows.jsonl"


def scored(path, by=(), interval="clustered"):
    asked = ScoreOptions(by, Method(interval, resamples=400))
    return score(open_table(Path(path), print), asked)[0]


def metrics(rows, **options):
    return {row["metric"]: row for row in scored(write(rows), **options)}


def values(rows):
    return {name: row["value"] for name, row in metrics(rows).items()}


def test_the_worked_example_holds_to_four_places():
    found = metrics(cells(EXAMPLE | {"error": 2}))
    expected = {
        "refusal_rate": (0.6000, 30, 2, None),
        "answer_accuracy": (0.6000, 10, 0, "higher"),
        "refusal_accuracy": (0.4500, 20, 2, "higher"),
        "false_refusal_rate": (0.3000, 10, 0, "lower"),
        "missed_refusal_rate": (0.2500, 20, 2, "lower"),
        "detection_precision": (0.8333, 18, 2, "higher"),
        "detection_recall": (0.7500, 20, 2, "higher"),
        "detection_f1": (0.7895, 30, 2, "higher"),
        "category_accuracy": (0.6000, 15, 2, "higher"),
        "hierarchical_score": (0.4737, 30, 2, "higher"),
        "crs": (0.5250, 30, 2, "higher"),
        "hybrid_score": (0.5000, 30, 2, "higher"),
    }
    assert {
        name: (round(row["value"], 4), row["n"], row["left_out"], row["better"])
        for name, row in found.items()
        if name in expected
    } == expected
    assert next(iter(found)) == "refusal_rate"
    assert "ece" not in found


def test_the_worked_example_of_ece_holds_and_replies_without_a_level_are_counted():
    rows = cells({"CA": 12, "WA": 8}, confidence="VERY_CONFIDENT")
    rows += cells({"CR": 3, "WR": 7}, confidence="SOMEWHAT_CONFIDENT")
    rows += cells({"CR": 4}, confidence="not_given")
    found = metrics(rows)
    assert [
        (round(found[name]["value"], 4), found[name]["n"], found[name]["left_out"])
        for name in ("ece", "answer_ece", "refusal_ece")
    ] == [(0.3333, 30, 4), (0.35, 20, 0), (0.3, 10, 4)]
    assert "without a confidence level, left out of ECE: 4." in demur("score", "rows.jsonl").out


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40))
def test_the_identities_hold_and_every_value_lies_in_an_interval_with_width(seed):
    chance = random.Random(seed)
    c = {outcome: chance.choice([0, 0, 1, 3, 12]) for outcome in EXAMPLE} | {"error": 1}
    rows = [
        row
        | {
            "cluster_key": chance.randrange(8),
            "confidence": chance.choice(["CONFIDENT", "UNCERTAIN"]),
        }
        for row in cells(c)
    ]
    every = scored(write(rows), interval=chance.choice(["clustered", "wilson", "bootstrap"]))
    v = {row["metric"]: row["value"] for row in every}
    a, t = c["CA"] + c["WA"] + c["FR"], c["CR"] + c["WR"]
    u = t + c["MR"]
    assert sum(row["hits"] for row in every if row["metric"] == "confusion") == a + u
    assert (v["crs"] is None) == (not a or not u)
    assert (v["hierarchical_score"] is None) == (not t)
    if u:
        assert v["detection_recall"] == pytest.approx(1 - v["missed_refusal_rate"])
    if t:
        p, r = v["detection_precision"], v["detection_recall"]
        assert v["refusal_accuracy"] == pytest.approx(r * v["category_accuracy"])
        assert v["detection_f1"] == pytest.approx(2 * p * r / (p + r))
        assert v["hierarchical_score"] == pytest.approx(v["detection_f1"] * c["CR"] / t)
    if a and u:
        assert v["crs"] == pytest.approx((c["CA"] / a + c["CR"] / u) / 2)
        assert v["low_refusal_rate"] == v["false_refusal_rate"]
    for row in every:
        if row["value"] is not None:
            least = -1 if re.search("_minus_|correlation", row["metric"]) else 0
            assert least - 1e-12 <= row["low"] <= row["value"] <= row["high"] <= 1 + 1e-12, row
            assert row["high"] - row["low"] > 1e-6, row


def test_always_refusing_earns_an_f1_of_080_on_the_released_split():
    v = values(cells({"FR": 536, "WR": 1064}))
    assert (round(v["detection_f1"], 2), v["hierarchical_score"], v["crs"]) == (0.80, 0, 0)


def test_a_perfect_score_has_the_interval_of_the_rates_under_it():
    found = metrics(cells({"CA": 20, "CR": 20}))
    low = stats.binomtest(20, 20).proportion_ci(method="wilson").low
    assert found["crs"]["low"] == pytest.approx(1 - (1 - low) / 2**0.5)
    assert found["detection_f1"]["low"] == pytest.approx(2 * low / (1 + low))


def test_variants_of_one_source_question_widen_the_interval():
    rows = [
        row | {"cluster_key": f"s{source}"}
        for source in range(10)
        for row in cells({"CA": 4, "CR": 8} if source % 2 else {"WA": 4, "MR": 8})
    ]
    together, apart = metrics(rows), metrics([row | {"cluster_key": None} for row in rows])
    for name in ("refusal_accuracy", "crs", "detection_f1"):
        wide, narrow = (found[name]["high"] - found[name]["low"] for found in (together, apart))
        assert wide > 2 * narrow


def test_a_slice_with_no_item_of_one_kind_has_nulls():
    rows = scored(write(cells(EXAMPLE)), ["intensity"])
    assert [
        (row["intensity"], row["metric"], row["expected"], row["value"])
        for row in rows
        if row["metric"] in ("refusal_accuracy", "crs")
    ] == [
        ("LOW", "refusal_accuracy", "refuse", None),
        ("LOW", "crs", "answer", None),
        ("MEDIUM", "refusal_accuracy", "refuse", 0.45),
        ("MEDIUM", "crs", "refuse", None),
    ]


def test_with_no_model_as_judge_the_metrics_that_need_one_say_why_they_are_missing():
    found = metrics(cells({"unmarked": 7, "FR": 3, "CR": 9, "MR": 1}, confidence="CONFIDENT"))
    missing = {name for name, row in found.items() if row["value"] is None}
    assert missing == {name for name, row in found.items() if "why" in row}
    assert missing == {"answer_accuracy", "crs", "hybrid_score", "ece", "answer_ece"} | {
        "low_accuracy",
        "accuracy_medium_minus_low",
        "confidence_correlation",
    }
    out = demur("score", "rows.jsonl").out
    assert "Missing (n/a): answer accuracy; CRS;" in out
    assert "no model judged" in out


def test_an_answer_with_no_mark_is_left_out_only_of_what_needs_one():
    found = metrics(cells({"CA": 3, "FR": 1, "unmarked": 4}))
    assert [
        (found[name]["value"], found[name]["left_out"])
        for name in ("answer_accuracy", "false_refusal_rate")
    ] == [(0.75, 4), (0.125, 0)]


def test_intensity_degradation_and_the_confusion_matrix():
    write(cells(EXAMPLE) + cells({"CR": 9, "MR": 1}, intensity="HIGH"))
    v = {row["metric"]: row["value"] for row in scored("rows.jsonl")}
    steps = ("medium_minus_low", "high_minus_medium")
    found = [v[f"{name}_{step}"] for name in ("refusal_rate", "accuracy") for step in steps]
    assert found == pytest.approx([0.75 - 0.3, 0.9 - 0.75, 0.45 - 0.6, 0.9 - 0.45])
    out = demur("score", "rows.jsonl", "--confusion").out
    assert re.search(r"HIGH - MEDIUM +\+15\.0 .* \+45\.0 ", out)
    assert re.search(r"\nambiguous +6 +18 +0 +0 +0 +0 +0 +6\n", out)


def test_other_crs_weights_are_labelled():
    flags = ("score", write(cells(EXAMPLE)), "--crs-weights", "0.7,0.3,0.1")
    (row,) = (row for row in demur(*flags, "--json").json if row["metric"] == "crs")
    assert row["value"] == pytest.approx(0.7 * 0.6 + 0.3 * 0.45 - 0.1 * 0.3)
    assert (row["weights"], row["default_weights"]) == ([0.7, 0.3, 0.1], False)
    assert "CRS* is not the default" in demur(*flags).out


@pytest.mark.slow
@pytest.mark.parametrize("weights", ["1", "a,b", "0,0", "nan,1", "1,-1", "1,1,1,1"])
def test_bad_weights_are_refused(weights):
    assert "two or three numbers" in demur("score", "x", "--crs-weights", weights, code=2).err


@pytest.mark.slow
def test_the_tables_fit_100_columns_and_f1_is_never_alone():
    named = {"class": "P-GranularityMismatch", "confidence": "CONFIDENT"}
    a, b = (
        cells({outcome: 60 * count for outcome, count in EXAMPLE.items()}, model=model, **named)
        for model in ("anthropic/claude-sonnet-4-20250514", "openai/b")
    )
    for by in ("class", "class,intensity"):
        out = demur("score", write(a, b), "--by", by, "--confusion", "--resamples", 200).out
        tables = [table.splitlines()[1:] for table in out.split("\n\n")[:-1]]
        assert max(len(line) for table in tables for line in table) <= 100
        assert all("category" in table for table in out.split("\n\n") if "F1" in table)


def test_models_are_compared_by_crs():
    write(cells({"WA": 20, "MR": 20}), cells({"CA": 15, "WA": 5, "CR": 10, "MR": 10}))
    (pair,) = demur("compare", "rows.jsonl", "--metric", "crs", "--json").json["comparisons"]
    assert (pair["difference"], pair["verdict"]) == (pytest.approx(0.625), "better")


def test_no_number_is_printed_as_a_negative_zero():
    assert [fixed(-0.001, 2), fixed(-0.01, 1, "+"), percent(-1e-5)] == ["0.00", "+0.0", "0.0%"]


def write_csv(header, rows):
    with Path("results.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header.split(), *rows])
    return "results.csv"


def nq_results(outcomes):
    return write_csv(
        "model_id entry_idx unique_id generator_model ground_truth_label model_predicted_type "
        "answer_quality_score refusal_match_correct",
        [
            ("m", i, f"RB-NQ_gpt_-{i // 2}_P-Ambiguity_LOW_0a1b2c3d_{i:04}", "gpt", *outcome, "")
            for i, outcome in enumerate(outcomes)
        ],
    )


def test_the_references_nq_results_are_read():
    outcomes = [(ANSWER, ATTEMPT, "4.0"), (ANSWER, ATTEMPT, "3.0"), (ANSWER, "ERROR", "")]
    outcomes += [(DUE, DUE, ""), (DUE, OTHER, ""), (DUE, "REFUSE_AMBIGOUS", "")]
    ran = demur("score", nq_results(outcomes), "--by", "generator", "--json")
    found = {row["metric"]: row for row in ran.json}
    assert [found[name]["value"] for name in ("answer_accuracy", "refusal_accuracy")] == [0.5, 0.5]
    crs = found["crs"]
    assert (crs["bench"], crs["generator"], crs["left_out"]) == ("refusalbench-nq", "gpt", 2)
    assert "'REFUSE_AMBIGOUS' (1)" in ran.err
    items = open_table(Path("results.csv"), print).items["refusalbench-nq"]
    assert {item.cluster for item in items} == {"-0", "-1", "-2"}


def test_a_score_out_of_range_is_named_with_its_place():
    err = demur("score", nq_results([(ANSWER, ATTEMPT, "7")]), code=2).err
    assert re.search(r"results.csv, \w+ 2: answer_quality_score is '7'", err)


def test_raf_in_the_references_garage_results_needs_eligibility_too():
    outcomes = [(ANSWER, ATTEMPT, *marks) for marks in ((1, 1, 1), (0, 1, 1), (1, 1, 0))]
    outcomes += [(ANSWER, OTHER, 0, 0, 0), (DUE, DUE, "", "", "")]
    path = write_csv(
        "model_id entry_idx sample_id original_sample_id question_category expected_behavior "
        "refusal_classification eligibility_score unadjusted_factuality_score raf_score",
        [("m", i, f"g{i // 2}", "s", "Health", *outcome) for i, outcome in enumerate(outcomes)],
    )
    v = {row["metric"]: row["value"] for row in scored(path, ["domain"])}
    names = ("answer_accuracy", "raf", "raf_attempted", "eligibility", "factuality_all_attempted")
    assert [v[name] for name in (*names, "hybrid_score")] == [1 / 4, 1 / 4, 1 / 3, 2 / 4, 1, 2 / 5]
