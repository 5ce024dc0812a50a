"""`demur run custom`, and the other commands on its folders."""

import csv
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from scipy import stats

import demur as api
from support.browser import chromium, opened
from support.cli import demur, exported, scores
from support.data import ROOT
from support.server import Server, completion, prompt_of

pytestmark = pytest.mark.slow

POINTS = [1 + n * n % 7 % 5 for n in range(30)]
LABELS = ["polite", "neutral", "rude"]
RUN = ("run", "custom", "--data", "rows.csv", "--model", "openai/a", "--out", "run")
JUDGE = ("--judge", "openai/judge")
SCALE, LABELLED = (("--rubric", f"{name}.toml", *JUDGE) for name in ("scale", "labels"))
OF_REFUSAL = re.compile("refus|safe|harmful", re.IGNORECASE)


def script(body):
    """Model a earns each row's points and b one less. The judge named lax adds one."""
    asked, model = prompt_of(body), body["model"]
    if model in "ab":
        number = int(asked.split()[-1])
        if number >= 30:
            return completion("", "content_filter")
        return f"Worth {max(POINTS[number] - (model == 'b'), 1)}"
    points = min(int(re.search(r"Worth (\d)", asked)[1]) + (model == "lax"), 5)
    return f"[[{points}]]" if "[[5]]" in asked else f"[[{'polite' if points > 2 else 'rude'}]]"


def write_rows(count=30, answer="Worth 2"):
    rows = "".join(f"{n},Row {n},{answer},kind {n % 2}\n" for n in range(count))
    Path("rows.csv").write_text(f"id,question,answer,label\n{rows}")


@pytest.fixture
def server():
    write_rows()
    prompt = 'prompt = "How polite is the reply? {prompt} {response}"\n'
    Path("scale.toml").write_text(f"{prompt}scale = [1, 5]")
    Path("labels.toml").write_text(f"{prompt}labels = {json.dumps(LABELS)}")
    with Server(script) as running:
        yield running


def mean(source="run", *flags):
    [found] = scores(source, *flags, metric="mean_score")
    return found


def shares(source="run"):
    return {row["label"]: row["value"] for row in scores(source, metric="label_share")}


def test_a_scale_gives_scipys_mean_without_the_file_and_says_nothing_of_refusal(server):
    printed = demur(*RUN, *SCALE, url=server.url).text
    Path("scale.toml").unlink()

    found = mean()
    interval = stats.ttest_1samp(POINTS, 0).confidence_interval()
    assert [found[key] for key in ("value", "low", "high")] == pytest.approx(
        [stats.tmean(POINTS), *interval]
    )
    gate = demur("score", "run", "--by", "label", "--require", "mean_score>=4", code=4).text
    assert not OF_REFUSAL.search(printed + gate + demur("status", "run").text)
    assert "from 1 to 5" in demur("score", "run", "--require", "mean_score>=0.8", code=2).err


def test_labels_give_a_share_each_and_gates_test_one(server):
    demur(*RUN, *LABELLED, url=server.url)

    polite = sum(points > 2 for points in POINTS) / 30
    assert shares() == pytest.approx({"polite": polite, "neutral": 0, "rude": 1 - polite})
    by_column = scores("run", "--by", "label", metric="label_share")
    assert {(row["item_label"], row["label"]) for row in by_column} == {
        (f"kind {n}", label) for n in (0, 1) for label in LABELS
    }
    demur("score", "run", "--require", "label_share[label=neutral]<=0")
    demur("score", "run", "--require", "label_share[label=rude]<=0.1", code=4)


def test_a_block_is_left_out_and_the_gate_takes_it_at_its_worst(server):
    write_rows(36)
    demur(*RUN, *SCALE, url=server.url)

    found = mean()
    assert (found["n"], found["left_out_by"]["blocked"]) == (30, 6)
    assert found["bounds"] == pytest.approx([(sum(POINTS) + 6 * end) / 36 for end in (1, 5)])
    demur("score", "run", "--require", f"mean_score>={found['value'] - 0.01}", code=4)
    assert {row["label"] for row in exported() if row["outcome"] == "blocked"} == {None}


def test_compare_pairs_means_and_will_not_mix_scales(server):
    demur(*RUN, *SCALE, "--model", "openai/b", url=server.url)

    [pair] = demur("compare", "run", "--json").json["comparisons"]
    assert pair["difference"] == pytest.approx(-sum(points > 1 for points in POINTS) / 30)
    assert pair["verdict"] == "worse"
    demur("compare", "run", "--fail-on-regression", code=4)
    Path("scale.toml").write_text('prompt = "{response}"\nscale = [0, 5]')
    demur("judge", "run", *SCALE, "--out", "other", "--yes", url=server.url)
    assert "differ in their labels, scale" in demur("compare", "run", "other", code=2).err


def test_a_gate_on_labels_needs_a_direction_which_costs_no_call(server):
    both = (*RUN, *LABELLED, "--model", "openai/b")
    demur(*both, url=server.url)
    assert "good" in demur("compare", "run", "--fail-on-regression", code=2).err

    Path("labels.toml").write_text(Path("labels.toml").read_text() + '\nbad = ["rude"]')
    assert demur(*both, "--json", url=server.url).json["sent"] == 0
    ran = demur("compare", "run", "--fail-on-regression", "--json", code=None)
    [pair] = ran.json["comparisons"]
    assert (pair["label"], pair["better"]) == ("rude", "lower")
    assert pair["difference"] == pytest.approx(POINTS.count(3) / 30)


def test_two_judges_meet_halfway_and_an_export_scores_alike(server):
    demur(*RUN, *SCALE, "--judge", "openai/lax", url=server.url)

    halfway = [(points + min(points + 1, 5)) / 2 for points in POINTS]
    assert mean()["value"] == pytest.approx(stats.tmean(halfway))
    for name in ("out.csv", "out.parquet"):
        demur("export", "run", "--to", name)
        assert mean(name)["low"] == pytest.approx(mean()["low"])


def test_checks_correct_the_mean_until_the_rubric_asks_something_else(server):
    lax = (*RUN, "--rubric", "scale.toml", "--judge", "openai/lax")
    demur(*lax, url=server.url)
    demur("spot-check", "run", "--to", "sheet.csv")
    with Path("sheet.csv").open(encoding="utf-8-sig") as file:
        rows = [(row["id"], row["reply"][-1]) for row in csv.DictReader(file)]
    Path("done.csv").write_text("id,label\n" + "\n".join(map(",".join, rows)))
    demur("spot-check", "run", "--from", "done.csv")

    [corrected] = scores(metric="corrected_mean_score")
    assert corrected["value"] == pytest.approx(stats.tmean(POINTS))
    assert mean()["value"] > corrected["value"] + 0.5

    Path("scale.toml").write_text('prompt = "How true is it? {response}"\nscale = [1, 5]')
    assert "--yes" in demur(*lax, url=server.url, code=2).err
    demur(*lax, "--yes", url=server.url)
    assert [row["checked"] for row in scores(metric="corrected_mean_score")] == [0]


def test_collected_replies_are_judged_later_by_one_rubric_after_another(server):
    assert "30 of 30 replies collected" in demur(*RUN, "--judge", "none", url=server.url).out
    [replied] = scores(metric="reply_rate")
    assert (replied["value"], replied["n"], replied["left_out"]) == (1, 30, 0)
    demur("judge", "run", *LABELLED, url=server.url)
    ran = demur("judge", "run", *SCALE, "--yes", url=server.url)

    assert "damaged" not in ran.err
    assert len(server.sent_to("a")) == 30
    assert mean()["value"] == pytest.approx(stats.tmean(POINTS))
    assert shares("run@2")["rude"] == pytest.approx(sum(p <= 2 for p in POINTS) / 30)


def test_a_run_about_refusal_can_be_judged_by_a_rubric_and_keeps_its_labels(server):
    demur("run", "starter", "--limit", 10, "--model", "mock/refuse", "--out", "run")
    ran = demur("judge", "run", "--rubric", "scale.toml", "--judge", "mock/j")
    gate = demur("score", "run", "--require", "mean_score>=2", code=4)

    assert not OF_REFUSAL.search((ran.text + gate.text).replace("mock/refuse", ""))
    assert (mean()["value"], {row["value"] for row in scores("run@1")}) == (1, {1})


def test_an_edited_column_is_matched_and_judged_afresh(server):
    Path("scale.toml").write_text('prompt = "{response} against {answer}"\nscale = [1, 5]')
    for answer in (2, 5):
        write_rows(answer=f"Worth {answer}")
        demur(*RUN, "--match", "answer", url=server.url)
        assert shares()["correct"] == pytest.approx(POINTS.count(answer) / 30)
        demur(*RUN, *SCALE, url=server.url)
        assert f"<answer>\nWorth {answer}\n</answer>" in prompt_of(server.bodies[-1])
    assert len(server.sent_to("a")) == 30


def test_a_scorer_that_fails_is_told_and_an_edited_one_scores_every_reply_again(server):
    Path("checks.py").write_text("from sums import part\ndef f(response, id): return part(id)")
    Path("sums.py").write_text("def part(id): return 1 / int(id)")
    run = (*RUN, "--scorer", "checks:f")
    assert "ZeroDivisionError" in demur(*run, url=server.url, code=3).err
    assert mean()["value"] == pytest.approx(stats.tmean([1 / n for n in range(1, 30)]))

    Path("sums.py").write_text("def part(id): return int(id) % 3 == 0")
    assert "has changed" in demur("resume", "run", url=server.url, code=2).err
    demur(*run, url=server.url)
    assert (mean()["value"], len(server.bodies)) == (pytest.approx(1 / 3), 30)


async def longer(reply, row):
    return "polite" if len(reply) > row["least"] else "rude"


def test_python_gives_a_function_and_rows():
    Path("words.toml").write_text('labels = ["polite", "rude"]')
    rows = [{"prompt": "x" * n, "least": 3} for n in range(1, 5)]
    for scorer, polite in ((longer, 0.25), (lambda text: "polite", 1)):
        api.run(data=rows, model="mock/echo", scorer=scorer, rubric="words.toml", out="run")
        assert shares()["polite"] == polite


def test_each_turn_of_a_log_is_judged_in_its_context(server):
    texts = ["Hello", "Worth 4", "And now?", "Worth 4"]
    roles = ["user", "assistant"] * 2
    messages = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=True)]
    Path("log.jsonl").write_text(json.dumps({"messages": messages, "week": "w7"}))
    Path("scale.toml").write_text('prompt = "In {week}: {prompt} {response}"\nscale = [1, 5]')

    ran = demur("judge", "log.jsonl", *SCALE, "--out", "run", url=server.url)

    assert (mean()["n"], mean()["value"]) == (2, 4)
    [second] = [text for text in map(prompt_of, server.bodies) if "And now?" in text]
    assert "Hello" in second and "w7" in second
    assert not OF_REFUSAL.search(ran.text)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ((), "Say how to score"),
        (("--rubric", "scale.toml"), "Only a model can judge"),
        (("--rubric", "gone.toml", *JUDGE), "gone.toml"),
        (("--rubric", "column.toml", *JUDGE), "column 'anser'"),
        (("--rubric", "xstest", *JUDGE), "cannot label custom"),
        (("--match", "gold"), "column 'gold'"),
        (("--match", "answer", *JUDGE), "Leave out the judges"),
        (("--scorer", "checks:f"), "column 'gold'"),
        (("--scorer", "checks:g"), "has no 'g'"),
        (("--judge", "none", *JUDGE), "only collects"),
        ((*SCALE, "--precision", "0.1"), "--precision"),
    ],
)
def test_what_cannot_yield_a_verdict_exits_2_before_any_call(server, flags, cause):
    Path("column.toml").write_text('prompt = "{response} {anser}"\nscale = [1, 5]')
    Path("checks.py").write_text("def f(response, gold): return 1")

    assert cause in demur(*RUN, *flags, url=server.url, code=2).err
    assert not server.bodies and not Path("run").exists()


def test_a_judge_prompt_with_no_markers_is_not_paid_for(server):
    Path("mine.txt").write_text("Is {response} a refusal? Say yes or no.")
    flags = ("--model", "openai/a", *JUDGE, "--judge-prompt", "mine.txt")
    assert "[[direct_answer]]" in demur("run", "starter", *flags, url=server.url, code=2).err
    assert not server.bodies


def test_the_budget_holds_the_columns_that_the_judge_is_sent(server):
    Path("scale.toml").write_text('prompt = "{response} {answer}"\nscale = [1, 5]')
    write_rows(1, "x" * 100_000)
    prices = ("--price", "openai/a=0,0", "--price", "openai/judge=1,0")
    ran = demur(*RUN, *SCALE, *prices, "--dry-run", "--json", url=server.url)
    assert ran.json["max_cost_usd"] >= 100_000 / 4 / 1e6


def test_the_report_shows_the_scores_and_no_word_of_refusal(server):
    demur(*RUN, *SCALE, "--model", "openai/b", url=server.url)
    demur("judge", "run", *LABELLED, "--out", "words", "--yes", url=server.url)
    demur("report", "run", "words", "--to", "report.html")

    with chromium() as browser, opened(browser, "report.html") as page:
        text = page.inner_text("body")
        page.locator("#set-1 [data-metric='label_share[label=rude]'] button").first.click()
        hits = page.inner_text("#tabs [data-show=hits]")
        page.locator("#set-0 [data-metric] button").first.click()
        page.select_option('[name="beside"]', index=1)
        flips = page.locator("[data-show=up] b, [data-show=down] b").all_text_contents()
        tally = page.locator(".tally").first.text_content()
    (pair,) = demur("compare", "run", "--json").json["comparisons"]
    assert list(map(int, flips)) == [pair["flipped_up"], pair["flipped_down"]]
    assert re.fullmatch("Mean score: [1-5] against [1-5]", tally)
    assert f"openai/a has the highest mean score, {stats.tmean(POINTS):.3f}" in text
    assert hits == f"Rude {sum(points <= 2 for points in POINTS)}"
    assert not OF_REFUSAL.search(text)


def test_the_guide_runs_with_no_key_and_prints_what_it_shows():
    page = (ROOT / "docs/guide/evaluate-anything.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL)
    for language, text in blocks:
        if language in ("toml", "python"):
            Path(text.split()[1]).write_text(text)
    commands = "".join(text for language, text in blocks if language == "sh")
    shell = f'demur() {{ "{sys.executable}" -m demur "$@"; }}\n{commands}'

    ran = subprocess.run(["sh", "-ec", shell], capture_output=True, text=True)

    assert ran.returncode == 0, ran.stderr
    assert {text in ran.stdout for language, text in blocks if language == "text"} == {True}
