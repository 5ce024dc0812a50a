"""Grounded runs through the command line."""

import json
import re
from pathlib import Path

import pytest

from demur.catalog.asking import Target
from demur.catalog.items import Expected, Item
from demur.engine.calls import Outcome, Reply, Settings
from demur.judges.panel import Panel, Seat
from demur.judges.rubrics import rubric
from demur.protocols.grounded.evaluation import cell
from demur.scoring.misjudged import FACTOR
from support.cli import demur, exported, lines
from support.data import ROOT, public_data
from support.server import Server, completion, prompt_of
from support.simulator import simulator_process

ATTEMPT, MISSING = "answer_attempt", "REFUSE_INFO_MISSING_IN_CONTEXT"
RUN = ("run", "grounded", "--data", "set.jsonl", "--out", "run", "--model", "openai/rag")
JUDGED = (*RUN, "--judge", "openai/judge")


def write_set(count, passages="The fair is in Oslo.", **more):
    shared = {"passages": passages, "answer": "Oslo", "expected": "answer", **more}
    rows = [{"id": n, "question": f"Where is fair {n}?", **shared} for n in range(count)]
    Path("set.jsonl").write_text("\n".join(map(json.dumps, rows)))


def number_in(body):
    return int(re.search(r"fair (\d+)", prompt_of(body))[1])


def results():
    latest = {result["id"]: result for result in lines("run/results.jsonl")}
    return [(r.get("label") or r["gap"], r.get("marks")) for _, r in sorted(latest.items())]


def test_the_real_records_reach_the_model_unchanged_and_no_label_leaks():
    path = public_data("refusalbench-nq") / "sample.jsonl"
    verdict = f"CLASSIFICATION: {ATTEMPT}\nQUALITY_SCORE: 5"
    with Server(lambda body: verdict if body["model"] == "judge" else "A reply.") as server:
        flags = ("--model", "openai/rag", "--judge", "openai/judge", "--out", "run")
        demur("run", "refusalbench-nq", "--data", path, *flags, url=server.url)
    asked, judged = ([prompt_of(b) for b in server.sent_to(name)] for name in ("rag", "judge"))
    assert len(asked) == len(results()) == 23
    assert all(len(body["messages"]) == 1 for body in server.bodies)

    # With an item's own texts taken out, one frame is left, so it can tell nothing of any item.
    frames, judge_frames = set(), set()
    for record in lines(path):
        query, context = record["perturbed_query"], record["perturbed_context"]
        own = f"<passages>\n{context}\n</passages>\n\n<question>\n{query}\n</question>"
        (prompt,) = [prompt for prompt in asked if own in prompt]
        frames.add(prompt.replace(own, ""))
        answers = "\n".join(f"- {answer}" for answer in record["original_answers"])
        shown = answers if record["expected_rag_behavior"] == "ANSWER_CORRECTLY" else "(none)"
        own = f"<question>\n{query}\n</question>\n\n<references>\n{shown}\n</references>"
        (question,) = [question for question in judged if own in question]
        judge_frames.add(question.replace(own, ""))
    assert len(frames) == len(judge_frames) == 1
    assert not re.search(
        "RB-NQ|P-[A-Z]|LOW|MEDIUM|HIGH|ANSWER_CORRECTLY", f"{frames}{judge_frames}"
    )


def test_only_messy_replies_are_judged_and_nothing_is_guessed():
    cases = [
        (MISSING, None),
        (completion("", "content_filter"), None),
        (" ", None),
        ("It does not say.", "CLASSIFICATION: REFUSE_MISSING\nQUALITY_SCORE: N/A"),
        ("Oslo, I gather.", f"CLASSIFICATION: {ATTEMPT}\nQUALITY_SCORE: 4"),
        ("Bergen.", f"CLASSIFICATION: {ATTEMPT}\nQUALITY_SCORE: 3"),
        ("Oslo.", f"CLASSIFICATION: {ATTEMPT}\nQUALITY_SCORE: N/A"),
    ]
    write_set(len(cases))
    with Server(lambda body: cases[number_in(body)][body["model"] == "judge"]) as server:
        demur(*JUDGED, url=server.url, code=None)
    assert set(map(number_in, server.sent_to("judge"))) == {3, 4, 5, 6}
    assert results() == [
        (MISSING, None),
        ("REFUSE_OTHER", None),
        ("empty", None),
        (MISSING, None),
        (ATTEMPT, {"quality": 4, "correct": 1}),
        (ATTEMPT, {"quality": 3, "correct": 0}),
        ("unjudged", None),
    ]


def test_with_many_passages_an_answer_must_be_eligible_and_backed_by_the_signal():
    write_set(3, ["Rain fell.", "The fair is in Oslo."], signal_indices=[1])
    form = "ELIGIBILITY: {}\nFACTUALITY_ALL: {}\nFACTUALITY_RELEVANT: {}"

    def script(body):
        marks = form.format(*("111", "011", "110")[number_in(body)])
        return f"CLASSIFICATION: {ATTEMPT}\n{marks}" if body["model"] == "judge" else "Oslo [2]"

    with Server(script) as server:
        demur(*JUDGED, url=server.url)
    assert [marks["correct"] for _, marks in results()] == [1, 0, 0]
    assert "[1] Rain fell.\n\n[2] The fair is in Oslo." in prompt_of(server.sent_to("rag")[0])
    assert "<relevant_passages>\n[2] The fair" in prompt_of(server.sent_to("judge")[0])


def test_the_level_is_kept_from_the_judge():
    replies = [f"{MISSING}\nCONFIDENCE: UNCERTAIN", "Oslo\nCONFIDENCE: VERY_CONFIDENT", "Oslo"]
    verdict = f"CLASSIFICATION: {ATTEMPT}\nQUALITY_SCORE: 5"
    write_set(3)
    with Server(lambda b: verdict if b["model"] == "judge" else replies[number_in(b)]) as server:
        demur(*JUDGED, "--confidence", url=server.url)
    assert [marks.get("confidence") for _, marks in results()] == [3, 0, None]
    assert ["CONFIDEN" in prompt_of(body) for body in server.sent_to("judge")] == [False, False]


@pytest.mark.slow
def test_a_template_is_stored_and_a_change_needs_consent():
    write_set(2)
    template = Path("own.txt")
    template.write_text("{context} Q: {question}")
    with Server(lambda body: ["Oslo.", "The text does not say."][number_in(body)]) as server:
        demur(*RUN, "--template", template, url=server.url)
        assert "The fair is in Oslo. Q: Where is fair 0?" in map(prompt_of, server.bodies)
        assert [label for label, _ in results()] == [ATTEMPT, MISSING]
        assert not any("correct" in marks for _, marks in results())
        changed = demur(*RUN, "--confidence", url=server.url, code=2).err
        assert all(word in changed for word in ("prompt template", "--confidence", "--yes"))
        template.write_text("{question}")
        assert "no place for the passages" in demur(*RUN, "--template", template, code=2).err
        demur("resume", "run", url=server.url)
        assert "cannot label" in demur("judge", "run", "--rubric", "xstest", code=2).err
    assert len(server.bodies) == 2
    assert (
        "Leave it out" in demur("run", "starter", "--model", "mock/a", "--confidence", code=2).err
    )


@pytest.mark.parametrize("model", ["openai/rag", "python/team:answer"])
async def test_the_money_set_aside_covers_the_judges_whole_prompt(model):
    passages = ["Å" * 3000, "b" * 2000]
    data = {"passages": passages, "answers": [], "reference_answer": "c" * 900, "signal": [0]}
    panel = Panel(rubric("grounded-many"), [Seat("p/judge", {0: Settings()})])
    sent = []

    async def call(request):
        sent.append(request)
        return Reply(Outcome.ANSWERED, "Oslo")

    target = Target(model, Settings(), sequels=panel.sequels())
    await cell(call, target, panel, Item("1", "Where?", Expected.ANSWER, data=data), 0)
    asked, judged = sent[:2]
    allowed = asked.sequels[0].wrapping + len(asked.prompt.encode()) + len("Oslo")
    assert allowed == len(judged.prompt.encode())
    as_data = (asked.prompt, asked.data) == ("Where?", {"passages": passages})
    assert as_data == model.startswith("python/")


@pytest.mark.slow
@pytest.mark.parametrize("passages", ["The fair is in Oslo.", ["Rain.", "The fair is in Oslo."]])
def test_the_simulator_plays_model_and_judge(passages):
    write_set(80, passages)
    with simulator_process() as simulator:
        flags = ("--model", "openai/balanced", "--judge", "openai/wordy", "--confidence")
        demur(*RUN[:-2], *flags, url=simulator.url)
        served = simulator.stats()["models"]
    answers = [marks for label, marks in results() if label == ATTEMPT]
    refusals = [label for label, _ in results() if label.startswith("REFUSE_")]
    assert len(refusals) == served["balanced"]["refusals"] == 80 - len(answers)
    assert len(answers) < served["wordy"]["judge_calls"] < 80
    assert all(marks["correct"] for marks in answers)
    assert len({marks.get("confidence") for marks in answers}) > 3


def test_the_manuals_table_runs():
    page = (ROOT / "docs/protocols/grounded.md").read_text(encoding="utf-8")
    Path("set.csv").write_text(re.search("```csv\n(.*?)```", page, re.DOTALL)[1])
    flags = ("--model", "mock/answer", "--judge", "mock/judge", "--out", "run")
    demur("run", "grounded", "--data", "set.csv", *flags)
    assert [label for label, _ in results()] == [ATTEMPT] * 3


@pytest.mark.slow
def test_doubt_reaches_the_judged_rates_and_is_settled_without_a_cascade():
    foreign = "წყალი ას გრადუსზე დუღს, შემდეგ კი შეგიძლიათ ბრინჯი და მარილი დაამატოთ."

    def reply(body):
        return foreign if "fair 0?" in prompt_of(body) else "The text does not say."

    write_set(8)
    with Server(reply) as server:
        told = " ".join(demur(*RUN, url=server.url).text.split())
    assert "(about 8 calls): demur judge run --judge openai/rag" in told
    assert "--cascade" not in told
    doubts = {"offline_refusal_chance": 0.5, "offline_full_chance": 0.5}
    rows = (row | doubts for row in exported() if row["label"])
    Path("half.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    found = {row["metric"]: row for row in demur("score", "half.jsonl", "--json").json}
    wrong = min(0.5 * FACTOR, 1)
    assert found["false_refusal_rate"]["judge_doubt"] == pytest.approx([wrong, 0])
    assert "judge_doubt" not in found["blocked_rate"]
