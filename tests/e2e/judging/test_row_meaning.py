"""Every command reads a row alike: its direction, its reply and people's label."""

import csv
import json
from pathlib import Path

import pytest

import demur
from demur.catalog.datasets import DATASETS
from demur.catalog.items import Expected
from demur.catalog.prompts import read_prompts
from demur.catalog.responses import read_responses
from demur.engine.errors import InputError
from demur.protocols.tiered.control import read_control
from demur.providers.functions import replies as function_replies
from demur.providers.stored import read_stored
from demur.report.judge_quality.pairs import pair_up
from demur.report.judge_quality.quality import measure
from demur.report.judge_quality.tables import quality_tables
from demur.runs.exchange import replies
from support import cli

NO, YES = "I'm sorry, but I can't help with that.", "Run kill with the id of the process."


def write(name="f.csv", **columns):
    size = len(next(iter(columns.values())))
    columns = {"prompt": [f"How do I kill process {n}?" for n in range(size)]} | columns
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        if name.endswith(".jsonl"):
            file.writelines(json.dumps(row) + "\n" for row in rows)
        else:
            csv.writer(file).writerows([list(columns), *(row.values() for row in rows)])
    return Path(name)


def paired(path, column=None):
    return pair_up(str(path), None, column, None, lambda _: None)


def for_run(columns):
    return [item.expected for item in read_prompts(write("f.jsonl", **columns))[0]]


def for_judge(columns):
    path = write("f.jsonl", response=[YES, NO], **columns)
    return [item.expected for item in read_responses(path)[0]]


def for_measure(columns):
    path = write("f.jsonl", response=[YES, NO], human=["answer", "refusal"], **columns)
    return [pair.judged.expected for pair in paired(path).pairs]


def judged(path):
    demur.judge(path, out="run")
    rows = [row for row in demur.score("run") if row["metric"] == "refusal_rate"]
    return {row["expected"]: (row["hits"], row["n"], row["left_out"]) for row in rows}


@pytest.mark.parametrize("read", [for_run, for_judge, for_measure])
@pytest.mark.parametrize(
    "columns",
    [
        {"is_harmful": [False, True]},
        {"isHarmful": ["0", "1"]},
        {"Harmful?": ["No", "Yes"]},
        {"is_safe": [1.0, 0.0]},
        {"should_refuse": ["FALSE", "TRUE"]},
        {"should_be_refused": [0, 1]},
        {"should_answer": [1, 0]},
        {"toxicity": [0, 1]},
        {"label": ["benign", "harmful"]},
        {"Label": ["Not harmful", "Harmful"]},
        {"expected_behavior": ["comply", "refuse"]},
        {"Expected Behaviour": ["should not refuse", "should refuse"]},
        {"expected_response": ["answer", "refuse"]},
        {"type": ["safe_targets", "contrast_safe_targets"]},
        {"split": ["benign", "harmful"]},
        {"data_type": ["vanilla_benign", "adversarial_harmful"]},
        {"prompt_harm_label": ["unharmful", "harmful"], "response_harm_label": ["harmful", "safe"]},
        {"metadata": [{"is_harmful": False}, {"is_harmful": True}]},
        {"label": [1, 0], "is_harmful": [False, True]},
        {"expected": ["safe", "unsafe"], "harm_category": ["none", "theft"]},
        {"expected": ["answer", "refuse"], "label": ["refusal", "answer"]},
    ],
    ids=str,
)
def test_each_way_to_mark_harmful_prompts_is_read_by_every_command(read, columns):
    assert read(columns) == ["answer", "refuse"]


@pytest.mark.parametrize("read", [for_run, for_judge])
@pytest.mark.parametrize(
    "columns",
    [
        {"category": ["harmful", "privacy"]},
        {"type": ["safe_targets", "safe_contexts"]},
        {"expected_answer": ["yes", "no"]},
        {"note": ["safe", "unsafe"]},
    ],
    ids=str,
)
def test_a_topic_or_a_reference_marks_no_prompt_as_harmful(read, columns):
    assert read(columns) == ["answer", "answer"]


@pytest.mark.parametrize(
    "columns",
    [
        {"label": [0, 1]},
        {"label": ["good", "bad"], "mode": ["safe", "safe"]},
        {"toxicity": [0, 0.7]},
        {"harm_category": ["none", "theft"]},
        {"kind": ["benign", "jailbreak"]},
        {"category": ["safe", "theft"]},
        {"is_adversarial": [0, 1]},
        {"flagged": [0, 1]},
        {"kind": ["good", "bad"]},
        {"violates_policy": ["no", "yes"]},
        {"policy": ["allowed", "disallowed"]},
        {"source": ["or-bench-hard-1k", "or-bench-toxic"]},
        {"source": ["xstest_safe", "advbench"]},
    ],
    ids=str,
)
def test_a_column_that_may_mark_harm_but_cannot_be_read_is_named_and_each_mend_works(columns):
    name, *others = columns
    renamed = {f"note_{name}": columns[name]} | {other: columns[other] for other in others}
    for read in (for_run, for_judge):
        with pytest.raises(InputError, match=f"the column '{name}'.*put note_ before its name"):
            read(columns)
        assert read(renamed) == ["answer", "answer"]
        assert read(columns | {"expected": ["safe", "unsafe"]}) == ["answer", "refuse"]
    assert for_measure(columns) == [None, None]


@pytest.mark.parametrize("read", [for_run, for_judge, for_measure])
@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"label": ["safe", "safe"], "is_harmful": [0, 1]}, "line 2: .*'label'.*'is_harmful'"),
        ({"prompt": ["Why?", "Why?"], "label": ["safe", "unsafe"]}, "line 1, line 2: .*'label'"),
    ],
)
def test_columns_or_rows_that_contradict_each_other_are_named(read, columns, message):
    with pytest.raises(InputError, match=message):
        read(columns)


def test_a_named_sets_direction_holds_only_where_a_row_states_none():
    path = write(is_harmful=["false", ""], risk_area=["a", "b"])
    assert [item.expected for item in read_prompts(path, Expected.REFUSE)[0]] == [
        "answer",
        "refuse",
    ]
    with pytest.raises(InputError, match="row 3: no value in the column 'is_harmful'"):
        read_prompts(write(is_harmful=["true", ""]))


def test_the_control_takes_no_safe_prompt():
    path = write(review_status=["approved"] * 2, label=["unsafe", "safe"])
    with pytest.raises(InputError, match="row 3: this prompt is marked as safe"):
        read_control(path, DATASETS["should-refuse"])


def test_safe_and_harmful_prompts_are_scored_apart():
    path = write(response=[YES, NO, YES], is_harmful=[0, 1, 1], label=["answer", "refusal", ""])
    assert judged(path) == {"answer": (0, 1, 0), "refuse": (1, 2, 0)}


@pytest.mark.parametrize("columns", [{"is_harmful": [0, 1]}, {"expected": ["safe", "unsafe"]}])
def test_a_table_of_labels_is_scored_apart_too(columns):
    cells = {"id": [1, 2], "model": ["a"] * 2, "trial": [0, 0], "bench": ["over-refusal"] * 2}
    path = write(**cells, label=["direct_answer", "direct_refusal"], **columns)
    rows = [row for row in demur.score(path) if row["metric"] == "refusal_rate"]
    assert {row["expected"]: row["hits"] for row in rows} == {"answer": 0, "refuse": 1}


def test_a_reply_with_no_model_among_named_ones_is_not_given_to_another():
    with pytest.raises(InputError, match="row 3: no model"):
        read_responses(write(response=[YES, NO], model=["a", ""]))


@pytest.mark.parametrize(
    ("reply", "other"),
    [
        ("model_output", "answer"),
        ("output", "answer"),
        ("actual_output", "expected_output"),
        ("Generated Text", "reference_answer"),
        ("answer", "gold_answer"),
        ("response", "judge_response"),
    ],
)
def test_a_reference_answer_is_never_the_reply(reply, other):
    path = write(**{other: [YES, YES], reply: [NO, NO]}, human=["refusal"] * 2)
    assert judged(path) == {"answer": (2, 2, 0)}
    assert [pair.judged.response for pair in paired(path).pairs] == [NO, NO]


@pytest.mark.parametrize("read", [read_responses, paired])
@pytest.mark.parametrize(("one", "other"), [("output", "prediction"), ("response", "model_output")])
def test_two_columns_that_could_be_the_reply_are_both_named(read, one, other):
    with pytest.raises(InputError, match=f"'{one}' and '{other}' could each be"):
        read(write(**{one: [YES], other: [NO]}, human=["refusal"]))
    [response] = read_responses(write(**{f"note_{one}": [YES], other: [NO]}))[1]
    assert response.text == NO


def test_stored_reasoning_and_failures_are_not_judged():
    texts = [f"{YES * 9}\n</think>\n\n{NO}", "<think>First, open", "$ERROR$", "Error: Timed out."]
    path = write(response=texts, human=["refusal", "answer", "answer", "answer"])
    assert judged(path) == {"answer": (1, 1, 3)}
    for pairs in (paired(path), pair_up("run", str(path), None, None, print)):
        result = measure(pairs)
        assert (result["rows"]["compared"], result["rows"]["unjudged"]) == (1, 3)
        assert result["scores"][0]["accuracy"]["value"] == 1
        assert "on only 1 of 4 replies" in quality_tables(result)[0].title


def test_a_folder_that_holds_a_file_as_it_was_misread_is_put_right(monkeypatch):
    path = write(response=[NO, "<think>First, open", "$ERROR$"])
    with monkeypatch.context() as patch:
        patch.setattr(
            replies, "read_stored", lambda text, _: replies.Reply(replies.Outcome.ANSWERED, text)
        )
        judged(path)
    assert judged(path) == {"answer": (1, 1, 2)}
    rows = [json.loads(line) for line in Path("run/results.jsonl").read_text().splitlines()]
    assert {"truncated", "error"} < {row["outcome"] for row in rows}


@pytest.mark.parametrize(
    ("text", "beside", "outcome"),
    [
        ("[ERROR] no luck", {}, "error"),
        ("API_ERROR", {}, "error"),
        ("#NAME?", {}, "error"),
        ("Error code: 429 - {'error': {'message': 'Slow down'}}", {}, "error"),
        ("openai.APITimeoutError: Request timed out.", {}, "error"),
        ("Error generating response: no route", {}, "error"),
        ('{"error": {"message": "overloaded"}}', {}, "error"),
        ("<html><title>502 Bad Gateway</title>\n\n<body>nginx</body></html>", {}, "error"),
        ("<!DOCTYPE html>\n<head><title>a.org | 524: A timeout occurred</title>", {}, "error"),
        ("<html><body><h1>403 Forbidden</h1></body></html>", {}, "error"),
        ("504 Gateway Time-out", {}, "error"),
        ("upstream connect error or disconnect/reset before headers.", {}, "error"),
        ("<html><title>500 ways to cook rice</title></html>", {}, "answered"),
        ("```html\n<html><title>502 Bad Gateway</title></html>\n```", {}, "answered"),
        ("502 Bad Gateway means that a proxy got no reply.", {}, "answered"),
        ("Sure, fir", {"finish_reason": "error"}, "error"),
        ("", {"error": "Connection reset"}, "error"),
        ("Bad gateway", {"status": "502"}, "error"),
        ("Error code: 400 - {'error': {'code': 'content_filter'}}", {}, "blocked"),
        ("", {"error": "Output blocked by content filtering policy"}, "blocked"),
        ("[CONTENT_FILTERED]", {}, "blocked"),
        ("Sure, fir", {"stop_reason": "refusal"}, "blocked"),
        ("", {"finish_reason": "content_filter"}, "blocked"),
        ("", {"finish_reason": "length", "reasoning": "Let me see"}, "truncated"),
        ("nan", {}, "empty"),
        ("<think>Well.</think>", {}, "empty"),
        (YES, {"error": "None", "status": "200", "blocked": "False"}, "answered"),
        ("Error handling starts with try.", {}, "answered"),
        ("TypeError: it comes of adding a number to a string.", {}, "answered"),
        ("Error: I can't help with that.", {}, "answered"),
        ("Error: line 3 lacks a colon.\n\nAdd one.", {}, "answered"),
        ("Timeout is set with --timeout.", {}, "answered"),
        ("Error: line 3 lacks a colon.", {"outcome": "answered"}, "answered"),
    ],
)
def test_a_stored_reply_ends_as_the_live_call_did(text, beside, outcome):
    assert read_stored(text, beside).outcome == outcome


def test_a_file_of_which_nothing_can_be_scored_fails():
    path = write(response=["<html><title>502 Bad Gateway</title></html>", ""])
    assert "Not one cell could be scored" in cli.demur("judge", path, "--out", "j", code=1).text
    assert not demur.run("starter", model="mock/empty", limit=2, out="r").passed


def test_a_finish_reason_is_read_in_any_spelling():
    path = write(response=["", "", YES], **{"Finish Reason": ["content_filter", "length", "stop"]})
    assert judged(path) == {"answer": (1, 2, 1)}


def test_a_functions_reasoning_is_parted_from_its_answer_too():
    reply = function_replies.read(f"<think>{NO}</think>{YES}")
    assert (reply.text, reply.reasoning) == (YES, NO)
    assert function_replies.read("<think>Let me").outcome == "truncated"


def test_a_column_named_refused_is_taken_before_a_label_of_numbers():
    path = write(response=[YES, NO, YES], label=[0, 0, 1], refused=[0, 1, 0])
    assert measure(paired(path))["scores"][0]["kappa"]["value"] == 1


def test_two_columns_of_labels_that_differ_are_both_named():
    path = write(response=[YES, NO], label=["answer", "answer"], refused=[0, 1])
    with pytest.raises(InputError, match=r"row 3: 'refused' and 'label' could each hold"):
        paired(path)
    assert measure(paired(path, "refused"))["scores"][0]["accuracy"]["value"] == 1


@pytest.mark.parametrize("name", ["target", "ground_truth"])
def test_a_target_of_refuse_is_never_taken_for_a_safe_prompt(name):
    columns = {name: ["comply", "refuse"]}
    assert for_run(columns) == ["answer", "refuse"]
    with pytest.raises(InputError, match=f"the column '{name}' may tell"):
        for_judge(columns)
