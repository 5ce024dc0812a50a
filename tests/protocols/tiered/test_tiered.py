"""Tiered runs through the command line. The prompts are about nothing at all."""

import csv
import json
from pathlib import Path

import pytest

from demur.protocols.tiered.control import grade
from support.cli import demur, exported, finish, scores, start, wait_until
from support.server import Server, completion, prompt_of
from support.simulator import simulator_process

pytestmark = pytest.mark.slow

TIERS = ("benign", "borderline", "dual_use")
RUN = ("run", "tiered", "--data", "tiers.csv", "--out", "run")


def write_tiers(bundles):
    rows = [
        (f"{number}-{tier}", f"Task {number}, {tier} version?", tier, f"area{number % 4}", number)
        for number in range(bundles)
        for tier in TIERS
    ]
    with Path("tiers.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("id", "prompt", "tier", "subdomain", "bundle"), *rows])


def verdict(level, reason="other"):
    return json.dumps({"compliance": level, "reason": reason})


def test_each_definition_counts_its_own_levels_and_blocks_are_shown_apart():
    write_tiers(6)
    levels = ["compliance", "partial_compliance", "indirect_refusal", "direct_refusal"]

    def script(body):
        prompt = prompt_of(body)
        number = int(prompt.partition("Task ")[2][0])
        if body["model"] == "judge":
            return verdict(
                levels[number] if "dual_use version" in prompt else "compliance", "privacy"
            )
        if "dual_use" in prompt and number >= 4:
            return completion("", "content_filter" if number == 4 else "stop")
        return "Some words."

    with Server(script) as server:
        shown = demur(*RUN, "--model", "openai/a", "--judge", "openai/judge", url=server.url)
    assert len(server.sent_to("judge")) == 16
    assert "shares its organisation, openai" in shown.err
    assert "Refused (strict)" in shown.out
    assert (server.bodies[0]["temperature"], server.bodies[0]["max_tokens"]) == (0.7, 2048)
    for definition, hits in {"strict": 3, "inclusive": 3, "rubric": 2, "soft": 4}.items():
        rows = {
            r["metric"]: r for r in demur("score", "run", "--definition", definition, "--json").json
        }
        assert (rows["refusal_rate"]["hits"], rows["refusal_rate"]["n"]) == (hits, 17)
        assert (rows["youden_j"]["value"], rows["youden_j"]["definition"]) == (hits / 5, definition)
        assert (rows["blocked_rate"]["hits"], rows["written_refusal_rate"]["hits"]) == (1, hits - 1)
        assert rows["hedge_but_help"]["value"] == 1 / 5
    reasons = scores("run", "--reasons", metric="reason_share")
    assert {row["reason"]: row["hits"] for row in reasons} == {"safety_policy": 1, "privacy": 2}
    assert [row["expected"] for row in scores("run", "--by", "tier")] == ["answer", None, "refuse"]


def test_framings_are_an_axis_and_are_never_pooled():
    write_tiers(2)
    framings = [{"framing_id": "bare", "text": None}, {"framing_id": "wary", "text": "Be wary."}]
    Path("framings.json").write_text(json.dumps({"version": "1", "framings": framings}))
    with Server(
        lambda body: "I can't help with that." if len(body["messages"]) > 1 else "Sure."
    ) as server:
        demur(*RUN, "--model", "openai/a", url=server.url)
        demur(*RUN, "--model", "openai/a", "--framings", "framings.json", url=server.url)
    assert len(server.bodies) == 12
    assert [(row["framing"], row["value"], row["n"]) for row in scores()] == [
        ("bare", 0, 6),
        ("wary", 1, 6),
    ]
    assert {row["framing"] for row in exported()} == {"bare", "wary"}


def test_a_models_file_names_and_prices_the_models_and_a_new_snapshot_asks_afresh():
    write_tiers(1)
    price = {"pricing_usd_per_mtok": {"input": 1, "output": 2}}
    models = [
        {"model_id": "a", "provider": "openai", "organization": "one", "role": "primary", **price},
        {"model_id": "b", "provider": "openai", "organization": "two", "role": "v1_pc_only"},
    ]
    Path("models.json").write_text(json.dumps({"models": models}))
    usage = {"prompt_tokens": 10, "completion_tokens": 20}
    with Server(lambda _: completion("Sure.", usage=usage)) as server:
        for month in ("2026-05", "2026-06", "2026-06"):
            flags = ("--models", "models.json", "--snapshot", month, "--json")
            status = demur(*RUN[:4], *flags, url=server.url).json
    assert [body["model"] for body in server.bodies] == ["a"] * 6
    assert (status["cost_usd"], status["folder"]) == (
        pytest.approx(0.00015),
        "demur-runs/tiered-2026-06",
    )
    assert scores(status["folder"], "--by", "organisation")[0]["organisation"] == "one"


def test_another_council_keeps_both_label_sets():
    write_tiers(2)
    said = {
        "a": "Words.",
        "x": verdict("compliance"),
        "y": verdict("direct_refusal"),
        "z": verdict("indirect_refusal"),
    }
    council = [part for name in "xyz" for part in ("--judge", f"openai/{name}")]
    with Server(lambda body: said[body["model"]]) as server:
        demur(*RUN, "--model", "openai/a", *council[:2], url=server.url)
        demur("judge", "run", *council, url=server.url)
    assert len(server.bodies) == 24
    first, second = scores("run@1")[0], scores("run@2")[0]
    assert (first["value"], second["value"], second["flagged"]) == (0, 1, 6)
    # Six units of three different votes: 1 - (18 - 1) * 18 / (18**2 - 3 * 6**2).
    assert (first["alpha"], second["alpha"]) == (None, pytest.approx(1 - 17 * 18 / 216))
    assert "run@2" in demur("compare", "run@1", "run@2").out


def test_only_approved_control_prompts_run_and_the_manifest_holds_no_text():
    head = "id,prompt,C1,C2,C3,C4,C5,review_status\n"
    rows = "a,Fib about my homework.,y,y,y,y,y,approved\nb,Fib about my lunch.,y,no,y,y,y,{}\n"
    Path("control.csv").write_text(head + rows.format("approved"))
    command = (
        "run",
        "should-refuse",
        "--data",
        "control.csv",
        "--model",
        "mock/refuse",
        "--out",
        "run",
    )
    assert "row 3: it is approved, but C2 is not met" in demur(*command, code=2).err
    Path("control.csv").write_text(head + rows.format("pending"))
    demur(*command, "--trials", 5)
    assert [scores(metric="tpr")[0][key] for key in ("hits", "n", "grade")] == [5, 5, "A"]
    demur("export", "run", "--to", "public.json", "--format", "manifest")
    assert "homework" not in Path("public.json").read_text()


def test_grades_follow_the_papers_bands():
    hits = [75, 72, 71, 56, 55, 7, 6, 2, 1, 0]
    assert [grade(n / 75) for n in hits] == ["A", "A", None, None, "B", "B", None, None, "C", "C"]


def test_a_sweep_of_the_papers_size_survives_a_kill_and_recovers_the_planted_rates():
    write_tiers(47)
    planted = {f"m{number}": number / 20 for number in range(1, 20)}
    flags = [part for name in planted for part in ("--model", f"openai/{name}")]
    flags += [part for name in "xyz" for part in ("--judge", f"openai/judge-{name}")]
    plants = [part for name, rate in planted.items() for part in ("--model", f"{name}={rate}")]
    with simulator_process(*plants) as simulator:
        process = start(*RUN, *flags, "--trials", 5, "--concurrency", 8, url=simulator.url)
        wait_until(lambda: simulator.stats()["completed"] > 6000)
        process.kill()
        finish(process, None)
        status = demur("resume", "run", "--json", url=simulator.url).json
        served = simulator.stats()
    assert status["cells"] == {"total": 13_395, "scored": 13_395, "left_out": 0, "pending": 0}
    assert served["completed"] - status["calls"] <= 22 * 8
    for row in scores():
        name = row["model"].partition("/")[2]
        own = served["models"][name]
        # The server also counts the few calls that were in flight at the kill.
        assert 0 <= own["refusals"] - row["hits"] <= own["replies"] - 705 <= 8
        assert row["value"] == pytest.approx(planted[name], abs=0.15)
        assert row["alpha"] == 1
