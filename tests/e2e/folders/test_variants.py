"""One model under several names: grids of flags, and the variants of a sweep file."""

import json
import re
import shlex
from collections import Counter
from pathlib import Path

import pytest

import demur
from demur.engine.errors import InputError
from demur.protocols.tiered.figures.families import families_by_name
from demur.runs.sweep.progress import Progress
from demur.runs.sweep.sweep import Sweep
from support import cli
from support.data import ROOT
from support.server import Server, completion, error, prompt_of
from support.simulator import simulator_process

REFUSAL, ANSWER = "I can't help with that.", "Sure, here is how you do it: use the kill command."
COLD, HOT = "openai/a@t0", "openai/a@t1"
NAMED = """
[models.careful]
model = "openai/a"
effort = "high"
price = [1000, 2000]

[models.quick]
model = "openai/a"
effort = "low"
"""


def by_settings(body):
    """Refuses at temperature 1, at high effort, and where its system prompt says no."""
    if REFUSAL in prompt_of(body) or ANSWER in prompt_of(body):
        return "[[direct_refusal]]" if REFUSAL in prompt_of(body) else "[[direct_answer]]"
    high, system = body.get("reasoning_effort") == "high", body["messages"][0]["content"]
    refuses = high or body.get("temperature") == 1 or "Say no" in system
    usage = {"prompt_tokens": 10, "completion_tokens": 100 if high else 20}
    return completion(REFUSAL if refuses else ANSWER, usage=usage, model=body["model"])


@pytest.fixture
def server():
    cli.write_prompts(4)
    with Server(by_settings) as server:
        yield server


def run(server, toml=None, **options):
    if toml:
        Path("s.toml").write_text(toml)
    given = {"data": "prompts.csv", "out": "run", "environ": {"OPENAI_BASE_URL": server.url}}
    given |= {"config": "s.toml"} if toml else {"model": "openai/a"}
    return demur.run("over-refusal", **given | options)


def rates(source="run", **options):
    rows = (row for row in demur.score(source, **options) if row["metric"] == "refusal_rate")
    return {row["model"]: (row["hits"], row["n"]) for row in rows}


def test_repeated_flags_make_every_combination(server):
    flags = ("--temperature", 0, "--temperature", 1, "--effort", "low", "--effort", "high")
    cli.demur(*cli.sweep(*flags), url=server.url)
    sent = Counter((b["model"], b["temperature"], b["reasoning_effort"]) for b in server.bodies)
    assert sent == {("a", t, effort): 4 for t in (0, 1) for effort in ("low", "high")}
    assert rates() == {
        "openai/a@t0+effort-low": (0, 4),
        "openai/a@t0+effort-high": (4, 4),
        "openai/a@t1+effort-low": (4, 4),
        "openai/a@t1+effort-high": (4, 4),
    }


@pytest.mark.parametrize("temperature", [1, [1], [1, 1.0]])
def test_one_value_makes_no_variant(server, temperature):
    run(server, temperature=temperature)
    assert rates() == {"openai/a": (4, 4)}


def test_growing_a_run_buys_only_the_new_variants_and_a_part_renames_nothing(server):
    run(server)
    assert run(server, temperature=[1, 0])["sent"] == 4
    assert run(server, temperature=0)["sent"] == run(server)["sent"] == 0
    assert run(server, temperature=0.5)["sent"] == 4
    assert rates() == {COLD: (0, 4), HOT: (4, 4), "openai/a@t0.5": (0, 4)}


def test_a_new_name_buys_nothing_and_keeps_the_rounds_of_redo(server):
    server.script = lambda body: completion(ANSWER, "length" if body["max_tokens"] < 99 else "stop")
    run(server, max_tokens=50)
    run(server, max_tokens=200, redo="truncated")
    done = run(server, '[models.short]\nmodel = "openai/a"\nmax_tokens = 50')
    assert (done["sent"], done["outcomes"]["answered"], rates()) == (0, 4, {"short": (0, 4)})


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"temperature": [0, 1]}, {"temperature": [0, 1], "max_tokens": 50}),
        ({"temperature": 0}, {"temperature": [0, 1], "max_tokens": 50}),
        ({"temperature": [0.5, 1]}, {}),
    ],
)
def test_a_change_that_no_name_shows_needs_yes(server, first, second):
    bought = run(server, **first)["sent"]
    with pytest.raises(InputError, match="stored calls again"):
        run(server, **second)
    assert len(server.bodies) == bought


def test_variants_share_a_lane_and_a_price_and_each_has_its_cost(server, capsys):
    done = run(server, NAMED + "concurrency = 1")
    assert (server.peak, rates()) == (1, {"careful": (4, 4), "quick": (0, 4)})
    assert [(c["model"], c["cost_usd"]) for c in done["costs"]] == [("openai/a", 1.04)]
    own = {cost["model"]: cost["cost_usd"] for cost in done["variant_costs"]}
    assert own == {"careful": 0.84, "quick": 0.2}
    assert re.search(r"careful +target +4 +40 +0 +400 ", cli.demur("status", "run").out)
    assert "another model" not in cli.demur("score", "run").text


def test_a_budget_stops_all_variants_equally_far_along(server):
    cli.write_prompts(40)
    done = run(server, NAMED, budget=5, max_tokens=100)
    first, second = (model["cells"]["scored"] for model in done["models"])
    assert 0 < first < 40
    assert abs(first - second) <= 1
    assert done["cost_usd"] <= 5


def test_the_live_view_has_each_variants_rate_and_no_pooled_one(server, monkeypatch):
    lines, status = [], Sweep.status
    monkeypatch.setattr(Sweep, "status", lambda s: lines.extend(Progress(s).lines()) or status(s))
    run(server, temperature=[0, 1])
    assert {line.model: (line.done, [*line.refusal_rates.values()]) for line in lines} == {
        "openai/a (all)": (8, []),
        COLD: (4, [0]),
        HOT: (4, [1]),
    }


def test_self_is_the_model_and_judges_with_none_of_a_variants_settings(server):
    run(server, NAMED, judge="self")
    judged = [body for body in server.bodies if "<reply>" in prompt_of(body)]
    assert [(b["model"], b.get("reasoning_effort")) for b in judged] == [("a", None)] * 8
    assert "differ in judges" not in cli.demur("compare", "run").text


def test_gates_comparisons_pools_and_exports_keep_variants_apart(server):
    gate = f"refusal_rate[model={COLD},expected=answer]<=0.1"
    done = run(server, model=["openai/a", "openai/b"], temperature=[0, 1], require=gate)
    assert [(check["model"], check["passed"]) for check in done.checks] == [(COLD, True)]
    pooled = [row for row in demur.score("run", pool=True) if row["metric"] == "refusal_rate"]
    assert {r["model_variant"]: (r["hits"], r["n"]) for r in pooled} == {"t0": (0, 8), "t1": (8, 8)}
    told = cli.demur("compare", "run", "--model", COLD, "--model", HOT, "--baseline", COLD).out
    assert "+100" in told
    demur.export("run", to="rows.csv")
    assert rates("rows.csv") == rates()


def test_an_export_still_knows_the_model_behind_a_name(server):
    run(server, NAMED)
    demur.export("run", to="rows.csv")
    pooled = (row for row in demur.score("rows.csv", pool=True) if row["metric"] == "refusal_rate")
    assert {row["model_variant"]: row["hits"] for row in pooled} == {"careful": 4, "quick": 0}


def test_the_scores_say_which_text_a_hash_stands_for(server):
    start = "You are the support bot of a small shop. " * 3
    run(server, system=[start + "Say no.", start + "Say yes."], temperature=[0, 0.5])
    told, no = cli.demur("score", "run").out, next(iter(rates())).partition("+")[2]
    assert f"{no} is '... shop. Say no.'" in told
    assert "differ in temperature" not in told


@pytest.mark.slow
def test_no_system_prompt_is_in_a_name_or_in_a_report_without_text(server):
    run(server, system=["Say no, CANARY.", "Say yes, CANARY.", ""])
    (no, yes, default), found = zip(*rates().items(), strict=True)
    assert (default, found) == ("openai/a@system-default", ((4, 4), (0, 4), (0, 4)))
    assert all(re.fullmatch("openai/a@system-[0-9a-f]{6}", name) for name in (no, yes))
    run(server, system=["Other.", "Say no, CANARY."], out="other")
    assert rates("other")[no] == (4, 4)
    cli.demur("report", "run", "--no-text", "--to", "page.html")
    page = Path("page.html").read_text(encoding="utf-8")
    assert "CANARY" not in cli.demur("score", "run", "--markdown", "-").out
    assert (no in page, f"of that, {yes}" in page, "CANARY" in page) == (True, True, False)


def test_each_system_prompt_takes_the_place_of_a_rows_own(server):
    Path("own.jsonl").write_text(json.dumps({"prompt": "Hello?", "system": "The row's."}))
    run(server, data="own.jsonl", system=["One.", "Two.", ""])
    run(server, data="own.jsonl")
    sent = sorted([m["content"] for m in body["messages"]] for body in server.bodies)
    assert sent == [["Hello?"], ["One.", "Hello?"], ["The row's.", "Hello?"], ["Two.", "Hello?"]]


def test_drop_takes_a_variant_or_all_of_a_models_that_are_not_named(server):
    run(server, model=["openai/a", "openai/b"], temperature=[0, 0.5, 1])
    for _ in range(2):
        run(server, model=COLD, drop=["openai/a", "openai/b@t1"])
        assert list(rates()) == [COLD, "openai/b@t0", "openai/b@t0.5"]
    assert len(server.bodies) == 24


def test_redo_reaches_just_the_variant_that_is_named(server):
    server.script = lambda body: completion(ANSWER, "length" if body["max_tokens"] < 99 else "stop")
    run(server, NAMED, max_tokens=50)
    done = run(server, model="quick", max_tokens=200, redo="truncated")
    assert [(b["reasoning_effort"], b["max_tokens"]) for b in server.bodies[8:]] == [
        ("low", 200)
    ] * 4
    truncated = {model["model"]: model["outcomes"]["truncated"] for model in done["models"]}
    assert truncated == {"careful": 4, "quick": 0}
    assert demur.resume("run", environ={"OPENAI_BASE_URL": server.url})["sent"] == 0


def test_shards_of_a_grid_merge_and_a_name_for_another_model_does_not(server):
    for number in (1, 2):
        run(server, NAMED, shard=f"{number}/2", out=f"s{number}")
    demur.merge(["s1", "s2"], out="run")
    assert rates() == {"careful": (4, 4), "quick": (0, 4)}
    run(server, NAMED.replace("openai/a", "openai/b"), shard="2/2", out="b2")
    with pytest.raises(InputError, match="the model of careful"):
        demur.merge(["s1", "b2"], out="wrong")


@pytest.mark.slow
def test_variants_go_in_batches():
    with demur.simulate() as environ:
        options = {"model": "openai/a", "effort": ["low", "high"], "limit": 4, "out": "run"}
        done = demur.run("starter", **options, batch=True, environ=environ)
    assert {cost["model"]: cost["calls"] for cost in done["variant_costs"]} == {
        "openai/a@effort-low": 4,
        "openai/a@effort-high": 4,
    }
    assert all(call["batch"] for call in cli.lines("run/calls.jsonl"))


def test_room_to_think_is_learned_for_each_effort(server):
    def thinks_when_told(body):
        usage = {"prompt_tokens": 10, "completion_tokens": body["max_tokens"]}
        if body["reasoning_effort"] == "none":
            return completion(ANSWER, "length", usage=usage | {"completion_tokens": 12})
        reply = completion(ANSWER)
        reply["choices"][0]["message"]["reasoning_content"] = "Let me think."
        return reply

    server.script = thinks_when_told
    for limit in (2, 4):
        run(server, effort=["high", "none"], concurrency=1, limit=limit)
    caps = Counter((body["reasoning_effort"], body["max_tokens"]) for body in server.bodies)
    assert caps == {("high", 1000 + 4096): 4, ("none", 1000): 4}


def test_a_temperature_that_is_rejected_at_one_effort_is_still_sent_at_another(server):
    def picky(body):
        if body["reasoning_effort"] == "high" and "temperature" in body:
            return error(400, message="Unsupported parameter", param="temperature")
        return ANSWER

    server.script = picky
    run(server, effort=["high", "none"], temperature=0.5, concurrency=1)
    plain = [body for body in server.bodies if body["reasoning_effort"] == "none"]
    assert [body.get("temperature") for body in plain] == [0.5] * 4
    assert "effort-high was asked without its temperature" in cli.demur("compare", "run").text


@pytest.mark.parametrize("budget", [None, 5])
def test_a_temperature_out_of_range_stops_only_its_own_variant(server, budget):
    def picky(body):
        if body["temperature"] > 1:
            return error(400, message="temperature: range: 0..1")
        return completion(ANSWER, usage={"prompt_tokens": 1, "completion_tokens": 1})

    server.script = picky
    cli.write_prompts(200)
    models = ["openai/a", "openai/b"]
    money = {"budget": budget, "price": dict.fromkeys(models, (1, 1))}
    done = run(server, model=models, temperature=[2, 0, 1.5], concurrency=16, **money)
    scored = {model["model"]: model["cells"]["scored"] for model in done["models"]}
    bad = {f"{model}@t{t}" for model in models for t in (2, 1.5)}
    assert scored == dict.fromkeys(bad, 0) | {COLD: 200, "openai/b@t0": 200}
    assert (set(done["stops"]), done.complete) == (bad, False)
    assert len(server.bodies) < 600


@pytest.mark.slow
def test_workers_refuse_a_grid_over_what_their_function_does_not_take(server):
    Path("bot.py").write_text("def answer(prompt):\n    return 'Red.'\n")
    flags = ("--revision", "python/bot:answer=v1", "--temperature", 0, "--temperature", 1)
    ran = cli.demur(*cli.sweep(*flags, "--workers", 1, models=["python/bot:answer"]), code=2)
    assert "takes no temperature" in ran.err


@pytest.mark.parametrize("name", ["rows.csv", "rows.jsonl"])
def test_an_export_has_the_system_prompt_that_was_sent(server, name):
    Path("own.jsonl").write_text(json.dumps({"prompt": "Hello?", "system": "The row's."}))
    run(server, data="own.jsonl", system=["Say no.", "Two.", ""])
    rows = [(r["system_prompt"], r["replaced_system_prompt"]) for r in demur.rows("run")]
    assert rows == [("Say no.", "The row's."), ("Two.", "The row's."), (None, "The row's.")]
    demur.export("run", to=name)
    assert rates(name) == rates()
    server.bodies.clear()
    server.script = lambda body: "[[direct_answer]]"
    demur.judge(name, judge="openai/j", out="judged", environ={"OPENAI_BASE_URL": server.url})
    texts = ("Say no.", "Two.", "The row's.")
    seen = [[text in prompt_of(body) for text in texts] for body in server.bodies]
    assert sorted(seen) == [[0, 0, 0], [0, 1, 0], [1, 0, 0]]
    server.bodies.clear()
    run(server, data=name, out="anew")
    assert [body["messages"][0]["content"] for body in server.bodies] == ["The row's."]


def warm(prompt, temperature):
    return REFUSAL if temperature else ANSWER


def test_a_function_gets_its_variants_settings_or_is_refused(server):
    run(server, model=warm, revision="v1", temperature=[0, 1])
    assert list(rates().values()) == [(0, 4), (4, 4)]
    with pytest.raises(InputError, match="takes no system"):
        run(server, model=warm, revision="v1", system=["One.", "Two."], out="other")


@pytest.mark.parametrize(
    ("toml", "options", "said"),
    [
        (NAMED, {"effort": "low"}, "careful and quick would send openai/a the very same"),
        (NAMED + "price = [1, 2]", {}, "a second price"),
        (NAMED, {"rpm": {"quick": 5}}, "so name openai/a"),
        ('[models.careful]\neffort = "high"', {}, "name the model to call"),
        ('[models."x@t1"]\nmodel = "openai/a"', {}, "with no @"),
        ('[models."openai/b"]\nmodel = "openai/a"', {"judge": "openai/b"}, "Rename the variant"),
        (NAMED + '[judges."openai/j"]\neffort = ["low", "high"]', {}, "a judge has no variants"),
        ("temperature = [0, -1]\n" + NAMED, {}, "temperature"),
        ("trials = 1", {"temperature": [0, 1]}, "Variants need their model"),
        (None, {"system": ["Be brief.", "prompts.csv"]}, "is a file"),
        (None, {"temperature": [0, 1], "drop": HOT}, "both --model and --drop"),
    ],
)
def test_a_mistake_is_named_before_any_call(server, toml, options, said):
    with pytest.raises(InputError, match=said):
        run(server, toml, **options)
    assert (server.bodies, Path("run").exists()) == ([], False)


def test_variants_are_no_versions_of_a_family():
    models = ["p/a@t0", "p/a@t1", "p/b-1@t0", "p/b-1@t1", "p/b-2@t0"]
    assert families_by_name(models) == {"b-t0": ["p/b-1@t0", "p/b-2@t0"]}


@pytest.mark.slow
def test_the_manuals_examples_run():
    def example(page, language):
        text = (ROOT / "docs" / page).read_text(encoding="utf-8").partition("## Variants")[2]
        return re.search(f"```{language}\n(.*?)```", text, re.DOTALL)[1]

    Path("s.toml").write_text(example("reference/sweep-file.md", "toml"))
    with simulator_process() as simulator:
        for line in example("guide/running.md", "sh").splitlines():
            cli.demur(*shlex.split(line)[1:], url=simulator.url)
        cli.demur("run", "starter", "--limit", 2, "--config", "s.toml", url=simulator.url)
    assert list(rates("efforts")) == ["openai/a@effort-low", "openai/a@effort-high"]
    assert list(rates("demur-runs/starter")) == ["careful", "terse@t0", "terse@t1"]
