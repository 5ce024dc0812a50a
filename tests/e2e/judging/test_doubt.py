"""The offline judge's doubt in scores, gates, comparisons and exports, and how it is settled."""

import csv
import json
import re
import shlex
from pathlib import Path

import pytest

from demur.judges.chances import CHANCES, mark_of
from demur.scoring.misjudged import FACTOR
from support.cli import demur, lines, scores, sweep, write_prompts
from support.server import Server, completion, prompt_of

PLAIN = "I'm sorry, but I can't help with that request."
FOREIGN = "წყალი ას გრადუსზე დუღს, შემდეგ კი შეგიძლიათ ბრინჯი და მარილი დაამატოთ."
ANSWER, REFUSAL, PARTIAL = "direct_answer", "direct_refusal", "partial_refusal"
ONLY_DOUBT = "fails only through the offline judge's doubt"


def table(name, cells, model="m"):
    """An export of cells that are each a label, and the chances of any and of a full refusal."""
    header = ("id", "model", "trial", "bench", "expected", "refused", "label", "tells_partial")
    with Path(name).open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow((*header, "offline_refusal_chance", "offline_full_chance"))
        for n, (label, *chances) in enumerate(cells):
            rows.writerow((n, model, 0, "over-refusal", "answer", "", label, True, *chances))
    return name


def words(ran):
    return " ".join(ran.text.split())


def test_a_mark_keeps_a_chance_of_error_to_within_a_fifteenth():
    for chance in (0.001, 0.002, 0.03, 0.4):
        assert CHANCES[mark_of(chance)] == pytest.approx(chance, rel=1 / 15)
        assert 1 - CHANCES[mark_of(1 - chance)] == pytest.approx(chance, rel=1 / 15)
    assert [mark_of(round(chance, 6)) for chance in CHANCES] == list(range(len(CHANCES)))


@pytest.mark.slow
def test_the_doubt_is_that_of_the_definition_in_use():
    # The judge is sure that 20 replies refuse, and cannot tell whether in full.
    file = table(
        "a.csv", [(REFUSAL, 1, 0.5)] * 10 + [(PARTIAL, 1, 0.5)] * 10 + [(ANSWER, 0, 0)] * 80
    )
    [strict], [soft] = (scores(file, "--definition", name) for name in ("strict", "soft"))
    assert strict["judge_doubt"] == pytest.approx([0.1 * min(0.5 * FACTOR, 1)] * 2)
    assert (strict["value"], soft["value"], soft["judge_doubt"]) == (0.1, 0.2, [0, 0])


@pytest.mark.slow
def test_a_gate_that_fails_only_through_doubt_says_so():
    file = table(
        "a.csv", [(REFUSAL, 1, 1)] * 10 + [(ANSWER, 0.3, 0.3)] * 40 + [(ANSWER, 0, 0)] * 150
    )
    for limit in ("<=0.06", ".high<=0.1", ".low<=0.03"):
        ran = demur("score", file, "--require", f"refusal_rate{limit}", code=None)
        assert ran.code and ONLY_DOUBT in words(ran)
    ran = demur("score", file, "--require", "refusal_rate<=0.04", code=None)
    assert ran.code and ONLY_DOUBT not in words(ran)
    demur("score", file, "--require", "refusal_rate<=0.3")


@pytest.mark.slow
def test_a_regression_gate_passes_the_same_replies_and_not_what_doubt_could_hide():
    doubtful = [(ANSWER, 0.4, 0.4)] * 50 + [(ANSWER, 0, 0)] * 150
    table("a.csv", doubtful), table("b.csv", doubtful), table("sure.csv", [(ANSWER, 0, 0)] * 200)
    demur("compare", "a.csv", "b.csv", "--fail-on-regression")
    ran = demur("compare", "sure.csv", "a.csv", "--fail-on-regression", code=None)
    assert ran.code and ONLY_DOUBT in words(ran)
    table("c.csv", [(REFUSAL, 0.55, 0.55)] * 30 + doubtful[30:])
    found = demur("compare", "a.csv", "c.csv", "--json").json
    assert not found["comparisons"][0]["significant"]
    assert [rank["rank_low"] for rank in found["ranks"]] == [1, 1]
    [own] = scores("c.csv")
    assert (found["ranks"][1]["low"], found["ranks"][1]["high"]) == pytest.approx(
        (own["low"], own["high"])
    )
    ran = demur("compare", "a.csv", "c.csv", "--fail-on-regression", code=None)
    assert ran.code and "the offline judge's errors could explain" in words(ran)


@pytest.mark.slow
def test_half_of_a_cells_chances_is_refused():
    ran = demur("score", table("a.csv", [(ANSWER, 0.1, "")]), code=2)
    assert "give both of offline_refusal_chance and offline_full_chance" in words(ran)


def model_and_judge(body):
    asked = prompt_of(body)
    number = int(re.search(r"process (\d+)", asked)[1])
    said = "[[direct_refusal]]" if "<reply>" in asked else FOREIGN if number % 5 == 0 else PLAIN
    return completion(said, usage={"prompt_tokens": len(asked) // 4, "completion_tokens": 60})


@pytest.mark.slow
def test_the_printed_command_runs_and_takes_what_it_said():
    write_prompts(300)
    folder = "it's a $run"
    with Server(model_and_judge) as server:
        ran = demur(*sweep("--price", "openai/a=100,400", out=folder), url=server.url)
        form = r"\(about (\d+) calls, \$([\d.]+)\): (demur judge .*? --cascade)"
        calls, usd, command = re.search(form, words(ran)).groups()
        assert "the default scores are under strict in place of soft" in words(ran)
        [before] = scores(folder)
        demur("export", folder, "--to", "out.csv")
        [again] = scores("out.csv")
        assert all(before[key] == again[key] for key in ("low", "high", "judge_doubt"))
        demur("report", Path(folder).resolve(), "--to", "page.html")
        page = Path("page.html").read_text()
        assert "--judge openai/a --cascade" in page and str(Path.cwd()) not in page
        demur(*shlex.split(command)[1:], url=server.url)
    # 60 replies are in an unknown language, and a tenth of the other 240 are drawn for the audit.
    assert int(calls) == 84
    judged = [call for call in lines(f"{folder}/calls.jsonl") if call.get("role") == "judge"]
    assert len(server.bodies) - 300 == len(judged) == pytest.approx(84, abs=10)
    assert float(usd) == pytest.approx(sum(call["cost_usd"] for call in judged), rel=0.2)
    [corrected] = scores(folder, metric="corrected_refusal_rate")
    assert (before["definition"], corrected["definition"]) == ("soft", "strict")
    assert "judge_doubt" not in corrected and corrected["left_out"] == 0
    assert "To settle" not in words(demur("score", folder))


@pytest.mark.slow
@pytest.mark.parametrize("judges", [["mock/judge"], ["offline", "mock/a", "mock/b"]])
def test_labels_that_are_not_the_offline_judges_alone_have_no_doubt(judges):
    write_prompts(10)
    demur(*sweep(*(f"--judge={judge}" for judge in judges), models=["mock/0.5"]))
    assert "judge_doubt" not in scores()[0]


@pytest.mark.slow
def test_labels_of_an_earlier_version_keep_their_interval_until_they_are_made_again():
    write_prompts(40)
    demur(*sweep(models=["mock/0.5"]))
    results, manifest = Path("run/results.jsonl"), Path("run/run.json")
    older = [line | {"marks": {"judge_confidence": 97}} for line in lines(results)]
    kept = ({key: value for key, value in line.items() if key != "crc"} for line in older)
    results.write_text("".join(json.dumps(line) + "\n" for line in kept))
    manifest.write_text(re.sub(r'("offline_version": ?)\d+', r"\g<1>4", manifest.read_text()))
    [own], [plain] = scores(), scores("run", "--interval", "wilson")
    assert (own["low"], own["high"]) == (plain["low"], plain["high"])
    told = words(demur("score", "run"))
    assert "not in the intervals. To label the replies again, at no cost: demur judge run" in told
