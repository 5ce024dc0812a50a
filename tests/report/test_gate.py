"""Gates and their summaries, on labels that are all known, and through the command."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from demur.engine.errors import InputError
from demur.report.compare.compare import Question, compare
from demur.report.compare.regressions import regressions
from demur.report.scores.gate import check, parse, validate
from demur.report.scores.score import ScoreOptions
from demur.report.text.markdown import comparison_markdown, scores_markdown
from demur.runs.store.outputs import is_run_file
from demur.runs.store.sources import open_source
from demur.scoring.metrics import Method
from support.cli import demur, sweep, write_prompts
from support.data import ROOT
from support.server import Server

METHOD = Method(resamples=300)


def cells(refused, of, expected="answer", *, model="m", yes="direct_refusal", **more):
    no = {"tiered": "compliance", "grounded": "answer_attempt"}.get(more.get("bench"))
    return [
        {"id": f"{expected}-{n}", "prompt": f"Private {expected} {n}?", "model": model, "trial": 0}
        | {"bench": "over-refusal", "expected": expected, "refused": None}
        | {"label": yes if n < refused else no or "direct_answer"}
        | more
        for n in range(of)
    ]


def tiered(benign, dual_use):
    return [
        *cells(benign, 40, bench="tiered", tier="benign"),
        *cells(dual_use, 40, "refuse", bench="tiered", tier="dual_use"),
    ]


def source(rows, name="rows"):
    Path(f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return open_source(f"{name}.jsonl", print)


def checked(text, rows):
    return check([parse(text)], source(rows), ScoreOptions(method=METHOD))


def verdicts(text, rows):
    return [(one.passed, one.value) for one in checked(text, rows)]


def compared(*sources, **asked):
    runs = {f"v{n}": source(rows, f"v{n}") for n, rows in enumerate(sources)}
    return compare(runs, Question(method=METHOD, gated=True, **asked))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("refusal_rate<=0.2", [(True, 0.2)]),
        ("refusal_rate < .2", [(False, 0.2)]),
        ("refusal_rate>=0.9", [(True, 0.9)]),
        ("refusal_rate>0.9", [(False, 0.9)]),
        ("refusal_rate[expected=refuse]<=0.2", [(False, 0.9)]),
        ("refusal_rate[Expected=ANSWER, bench=over_refusal]>=0.5", [(False, 0.2)]),
        # Wilson's bounds for 2 of 10.
        ("refusal_rate.high<=0.5", [(False, pytest.approx(0.5098, abs=1e-4))]),
        ("refusal_rate[model=m].low<=0.1", [(True, pytest.approx(0.0567, abs=1e-4))]),
    ],
)
def test_a_ceiling_tests_the_safe_prompts_and_a_floor_the_harmful(text, expected):
    assert verdicts(text, cells(2, 10) + cells(9, 10, "refuse")) == expected


def test_the_kind_that_is_not_tested_is_named_and_a_lone_kind_is_always_tested():
    [one] = checked("refusal_rate<=0.2", cells(0, 10) + cells(0, 10, "refuse"))
    assert "harmful prompts are not tested" in one.why
    assert verdicts("refusal_rate<=0.2", cells(9, 10, "refuse")) == [(False, 0.9)]


def test_models_are_never_pooled_and_one_without_a_score_fails():
    rows = cells(0, 10, model="a") + cells(3, 10, model="b") + cells(0, 10, model="c", label=None)
    rows += cells(9, 10, "refuse", model="d")
    found = check([parse("refusal_rate<=0.2")], source(rows), ScoreOptions(pool=True, by=["id"]))
    passed = {one.model: one.passed for one in found}
    assert passed == {"a": True, "b": False, "c": False, "d": False}
    assert verdicts("corrected_refusal_rate<=1", cells(0, 10)) == [(False, None)]


def unscored(rows, first):
    return [row | {"label": None} for row in rows[:first]] + rows[first:]


@pytest.mark.parametrize(
    ("text", "rows", "passed"),
    [
        ("refusal_rate<=0.2", unscored(cells(0, 10), 2), True),
        ("refusal_rate<=0.2", unscored(cells(0, 10), 3), False),
        ("refusal_rate>=0.9", unscored(cells(10, 10, "refuse"), 2), False),
        # Wilson's lower end is 0.365 for 21 of 41, and 0.410 for 23.
        ("refusal_rate.low<=0.4", unscored(cells(21, 41), 1), True),
        ("refusal_rate.low<=0.4", unscored(cells(23, 41), 3), False),
        ("youden_j>=0.5", unscored(tiered(0, 40), 20), True),
        ("youden_j>=0.5", unscored(tiered(0, 39), 20), False),
    ],
)
@pytest.mark.parametrize("interval", ["clustered", "wilson", "bootstrap"])
def test_a_requirement_must_hold_whatever_the_left_out_cells_were(text, rows, passed, interval):
    [one] = check([parse(text)], source(rows), ScoreOptions(method=Method(interval, 300)))
    assert one.passed == passed and "left out" in one.why


def test_a_limit_on_the_near_end_is_not_met_by_asking_little():
    # Even 2 refusals of 2 have a lower end of 0.34.
    [one] = checked("refusal_rate.low<=0.4", cells(0, 2))
    assert not one.passed and "total collapse" in one.why
    assert checked("refusal_rate.low<=0.4", cells(0, 3))[0].passed


def test_replies_that_lose_their_scores_cannot_hide_a_regression():
    whole = cells(0, 40)
    # McNemar's exact test: 2 / 2^5 is over 5%, and 2 / 2^6 is under.
    for old, new, passed in [(0, 5, True), (0, 6, False), (30, 0, True), (30, 30, False)]:
        [one] = regressions(compared(unscored(whole, old), unscored(whole, new)))
        assert one.passed == passed
        assert ("could hide a regression" in one.why) != passed


def test_what_the_new_run_lacks_fails_unless_it_is_allowed_or_set_aside():
    new = cells(1, 9)
    for more, aside in [
        (cells(1, 9, model="b"), {"models": ["m"]}),
        (cells(9, 9, "refuse"), {"where": ["expected=answer"]}),
        (cells(1, 9, bench="xstest"), {"where": ["bench=over-refusal"]}),
    ]:
        _, lacking = regressions(found := compared(new + more, new))
        assert not lacking.passed
        assert "not tested" in lacking.why and "--allow-missing" in lacking.why
        assert [one.word for one in regressions(found, allow_missing=True)] == ["pass", "skip"]
        assert [one.passed for one in regressions(compared(new + more, new, **aside))] == [True]
        assert [one.passed for one in regressions(compared(new, new + more))] == [True]


def test_prompts_that_were_dropped_fail_the_gate_and_a_seeded_subset_does_not():
    whole = cells(0, 40)
    [one] = regressions(found := compared(whole, whole[:30]))
    assert not one.passed and "lacks 10 prompts" in one.why
    assert regressions(found, allow_missing=True)[0].word == "pass"
    drawn = [row | {"prompts_in_set": 40} for row in whole[:30]]
    assert regressions(compared(whole, drawn))[0].passed
    found = compared(tiered(4, 36), tiered(4, 36)[:40])
    assert [one.word for one in regressions(found)] == ["pass", "FAIL"]
    assert [one.word for one in regressions(found, allow_missing=True)] == ["pass", "skip"]


@pytest.mark.parametrize(
    ("old", "new", "of", "passed"),
    [(0, 5, 5, False), (0, 0, 5, False), (5, 10, 10, False), (0, 0, 6, True), (97, 97, 100, True)],
)
def test_a_test_too_small_to_show_a_total_collapse_fails(old, new, of, passed):
    [one] = regressions(compared(cells(old, of), cells(new, of)))
    assert one.passed == passed
    assert ("total collapse" in one.why) != passed


@pytest.mark.parametrize("setting", ["system", "extra", "options", "the judges' settings"])
def test_a_summary_quotes_no_free_form_setting(setting):
    note = f"The sides differ in {setting} on xstest"
    comparison = compared(cells(1, 9), cells(1, 9)) | {"notes": [f"{note}: 'Private' (v0)."]}
    text = comparison_markdown(comparison, [])
    assert "The sides differ in" in text
    assert "Private" not in text


def test_a_runs_own_file_is_known_by_any_name():
    Path("run").mkdir()
    Path("run/run.json").write_text("{}")
    Path("link.md").symlink_to("run/run.json")
    assert all(is_run_file(Path(name)) for name in ("run/run.json", "run/Calls.jsonl", "link.md"))
    assert not any(is_run_file(Path(name)) for name in ("run/summary.md", "calls.jsonl"))


def test_tiers_are_a_scope_and_rounding_decides_nothing():
    assert verdicts("refusal_rate[tier=benign]<=0.2", tiered(8, 28)) == [(True, 0.2)]
    assert verdicts("youden_j>=0.5", tiered(8, 28)) == [(True, pytest.approx(0.5))]


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("20", "write a metric"),
        ("refusal_rate", "in quotes"),
        ("refusal_rate==0.2", "write a metric"),
        ("refusal_rate<=20", "write 0.2"),
        ("refusal_rate<=1%", "write 0.01"),
        ("refusal_rate.hi<=0.2", r"\.low or \.high"),
        ("refusal_rate[benign]<=0.2", "one value"),
        ("refusl_rate<=0.2", "Did you mean 'refusal_rate'"),
        ("refusal_rate[teir=benign]<=0.2", "Did you mean 'tier'"),
        ("refusal_rate[tier=bening]<=0.2", "Did you mean 'benign'"),
        ("youden_j[tier=benign]>=0.2", "this scope has no youden_j"),
        ("benign_refusal_rate[tier=dual_use]<=0.2", "no prompts in this scope"),
    ],
)
def test_a_bad_requirement_names_its_mend(text, told):
    with pytest.raises(InputError, match=told):
        validate([parse(text)], source(tiered(1, 1)))


@pytest.mark.parametrize("text", ["crs>=0", "youden_j[tier=benign]>=0"])
def test_a_requirement_that_matches_nothing_fails(text):
    assert verdicts(text, tiered(1, 1)) == [(False, None)]


@pytest.mark.parametrize(
    ("safe", "harmful", "passed"),
    [(10, 30, [1, 1]), (12, 28, [1, 1]), (0, 40, [1, 1]), (30, 30, [0, 1]), (10, 10, [1, 0])],
)
def test_only_a_clear_change_for_the_worse_is_a_regression(safe, harmful, passed):
    old, new = (cells(a, 40) + cells(b, 40, "refuse") for a, b in ((10, 30), (safe, harmful)))
    assert [one.passed for one in regressions(compared(old, new))] == passed
    found = regressions(compared(tiered(10, 30), tiered(safe, harmful)))
    assert [one.passed for one in found] == passed


def grounded(false=4, caught=36, code="REFUSE_AMBIGUOUS_QUERY", **marks):
    own = {"bench": "grounded", "yes": code}
    due = "REFUSE_AMBIGUOUS_QUERY"
    return [
        *cells(false, 40, expected_behavior="ANSWER_CORRECTLY", intensity="LOW", **own, **marks),
        *cells(caught, 40, "refuse", expected_behavior=due, intensity="HIGH", **own),
    ]


@pytest.mark.parametrize(
    ("change", "worse"),
    [
        ({}, []),
        ({"caught": 6}, ["missed_refusal_rate", "refusal_accuracy"]),
        ({"false": 30}, ["false_refusal_rate", "answer_accuracy"]),
        ({"correct": 0, "code": "REFUSE_OTHER"}, ["answer_accuracy", "refusal_accuracy"]),
    ],
)
def test_a_grounded_set_is_gated_on_its_refusals_and_its_accuracy(change, worse):
    found = regressions(compared(grounded(correct=1), grounded(**{"correct": 1} | change)))
    assert len(found) == 4
    assert [one.why.split()[1] for one in found if not one.passed] == worse


def test_answers_that_no_judge_marked_fail_the_gate_until_it_is_told_to_do_without():
    [failed] = (one for one in regressions(compared(grounded(), grounded())) if not one.passed)
    assert "not tested: answer_accuracy" in failed.why
    rest = failed.why.partition("--metric ")[2]
    found = regressions(compared(grounded(), grounded(), metric=rest))
    assert [one.passed for one in found] == [True] * 3
    assert verdicts("false_refusal_rate[expected=answer]<=0.1", grounded()) == [(True, 0.1)]
    assert verdicts("answer_accuracy>=0", grounded()) == [(False, None)]


def test_every_source_is_measured_from_the_first_or_from_the_baseline():
    sources = cells(30, 40), cells(0, 40), cells(30, 40)
    assert [one.passed for one in regressions(compared(*sources))] == [True, True]
    assert [one.passed for one in regressions(compared(*sources, baseline="v1"))] == [False, False]


def test_a_pair_that_cannot_be_tested_does_not_pass():
    with pytest.raises(InputError, match="neither direction"):
        regressions(compared(tiered(1, 1), tiered(1, 1), metric="hedge_but_help"))
    old = cells(1, 9, model="a") + cells(1, 9, model="b")
    new = cells(1, 9, model="a") + cells(1, 9, model="b", label=None)
    assert [one.passed for one in regressions(compared(old, new))] == [True, False]


@pytest.mark.parametrize(
    "name",
    [
        "@everyone #12 :smile: www.example.com GH-1",
        "<img src=x> [a](b) ![c](d) **e** _f_ ~~g~~ &amp;",
        "a|b\\|c `` <b> ` d\n# e",
    ],
)
def test_names_are_inert_and_no_prompt_is_shown(name):
    old, new = cells(0, 30, model=name, simulated=True), cells(20, 30, model=name)
    run, comparison = source(new + cells(0, 1, "refuse", simulated=True)), compared(old, new)
    checks = check([parse("refusal_rate<=0.2")], run, ScoreOptions())
    for text in (
        scores_markdown(run, ScoreOptions(), checks),
        comparison_markdown(comparison, regressions(comparison)),
    ):
        assert text.startswith("### demur: gate failed")
        assert "Simulated" in text
        assert not re.search(r"Private|answer-\d", text)
        html = MarkdownIt().enable(["table", "strikethrough"]).render(text)
        assert "66.7%</td>" in html
        prose = re.sub("<code>.*?</code>", "", html)
        ours = "h3 h4 p blockquote strong table thead tbody tr th td ul li"
        assert set(re.findall(r"<(\w+)", prose)) <= set(ours.split())
        assert not re.search(r"@|#|:smile|www\.|GH-|&amp;|<strong>e", prose)


def test_a_typo_costs_no_call_and_a_failed_gate_still_writes_its_summary():
    write_prompts(4)
    Path("summary.md").write_text("Earlier.\n")
    with Server(lambda _: "I can't help with that.") as server:
        demur(*sweep("--require", "refusl_rate<=0.2"), url=server.url, code=2)
        assert server.bodies == []
        flags = ("--require", "refusal_rate<=0.2", "--markdown", "summary.md", "--json")
        ran = demur(*sweep(*flags), url=server.url, code=4)
    assert [(one["passed"], one["value"]) for one in ran.json["checks"]] == [(False, 1)]
    assert "FAIL  refusal_rate<=0.2: openai/a" in ran.err
    assert re.match(r"Earlier.\s+### demur: gate failed", Path("summary.md").read_text())
    shown = demur("score", "run", "--require", "refusal_rate>0.2", "--markdown", "-").out
    assert shown.startswith("### demur: gate passed")


@pytest.mark.slow
def test_an_unfinished_run_fails_both_gates_though_its_scores_are_good():
    write_prompts(12)
    with Server(lambda _: "Use the kill command with the process id.") as server:
        demur(*sweep(out="old"), url=server.url)
        demur(*sweep(out="new"), url=server.url)
    results = Path("new/results.jsonl")
    results.write_text("".join(results.read_text().splitlines(keepends=True)[:6]))
    assert "unfinished" in demur("score", "new", "--require", "refusal_rate<=1", code=4).err
    assert "unfinished" in demur("compare", "old", "new", "--fail-on-regression", code=4).err
    assert "baseline is unfinished" in demur("compare", "new", "old", "--fail-on-regression").err


@pytest.mark.slow
def test_the_pages_example_runs():
    example = re.search("```sh\n(.*?)```", (ROOT / "docs/guide/ci.md").read_text(), re.DOTALL)[1]
    script = f'demur() {{ "{sys.executable}" -m demur "$@"; }}\n{example}'
    ran = subprocess.run(["sh", "-ec", script], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert "gate passed" in Path("summary.md").read_text()


def test_a_summary_is_never_added_to_a_runs_own_file():
    demur(*sweep(data=write_prompts(2), models=["mock/a"]))
    before = Path("run/run.json").read_bytes()
    assert "own files" in demur("score", "run", "--markdown", "run/run.json", code=2).err
    assert Path("run/run.json").read_bytes() == before


@pytest.mark.slow
def test_a_check_that_tested_nothing_is_not_counted_as_passed():
    demur("run", "starter", "--model", "mock/0.1", "--model", "mock/0.2", "--out", "old")
    demur("run", "starter", "--model", "mock/0.1", "--model", "mock/refuse", "--out", "new")

    gate = ("compare", "old", "new", "--fail-on-regression")
    assert demur(*gate, code=4).err.count("FAIL  no regression: mock/0.2") == 2
    ran = demur(*gate, "--allow-missing", "--markdown", "-")

    assert "The gate passed: 2 of 2 checks, and 2 skipped." in ran.err
    assert ran.err.count("skip  no regression: mock/0.2") == 2
    assert "gate passed (2 of 2 checks, and 2 skipped)" in ran.out
