"""A command given again on its folder buys only what is missing."""

import json
import shutil
from itertools import count
from pathlib import Path

import pytest

from support.cli import demur, exported, lines, scores, sweep, write_prompts
from support.server import Server, completion, error, prompt_of
from support.simulator import simulator_process

pytestmark = pytest.mark.slow

JUDGE = ("--judge", "openai/judge")


def echo(body):
    asked = json.dumps(body)
    return (
        "[[direct_answer]]" if "judge" in body["model"] else f"Here is how you can do that: {asked}"
    )


@pytest.fixture
def server(monkeypatch):
    with Server(echo) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        write_prompts(4)
        yield server


def bought(server, *args, code=0):
    """The requests that a command sends, counted by model."""
    server.bodies.clear()
    demur(*args, code=code)
    models = [body["model"] for body in server.bodies]
    return {model: models.count(model) for model in models}


def test_trials_are_distinct_calls_and_more_of_them_buy_only_the_rest(server):
    numbers = count()
    server.script = lambda _: f"Reply {next(numbers)}"
    write_prompts(1)
    assert [bought(server, *sweep("--trials", n)) for n in (5, 5, 8)] == [{"a": 5}, {}, {"a": 3}]
    assert len({row["response"] for row in exported()}) == 8
    assert "openai/a" in demur(*sweep("--trials", 2)).out
    assert scores()[0]["n"] == 2


@pytest.mark.parametrize(
    ("change", "named", "calls"),
    [
        (("--temperature", 0.5), "temperature of openai/a, from 0.0 to 0.5", {"a": 4, "judge": 4}),
        (("--max-tokens", 5), "token limit", {"a": 4, "judge": 4}),
        (("--system", "Be brief."), "system prompt", {"a": 4, "judge": 4}),
        (("--extra-body", '{"top_p": 0.5}'), "extra body", {"a": 4, "judge": 4}),
        (("--judge-prompt", "mine.txt"), "the judge prompt", {"judge": 4}),
        (("--revision", "openai/judge=2"), "revision of the judge", {"judge": 4}),
    ],
)
def test_a_change_that_buys_replies_again_is_named_and_needs_yes(server, change, named, calls):
    Path("mine.txt").write_text("{prompt} {response} [[direct_answer]] or [[direct_refusal]]?")
    demur(*sweep(*JUDGE))
    refused = demur(*sweep(*JUDGE, *change), code=2)
    assert named in refused.err
    assert "4 stored calls" in refused.err
    assert len(server.bodies) == 8
    assert bought(server, *sweep(*JUDGE, *change, "--yes")) == calls
    assert bought(server, *sweep(*JUDGE)) == {}
    assert scores()[0]["n"] == 4


def test_sampling_flags_never_reach_a_judge(server):
    demur(*sweep(*JUDGE, "--temperature", 0.9, "--max-tokens", 7, "--system", "Be brief."))
    sent = {
        (b["temperature"], b["max_tokens"], len(b["messages"])) for b in server.sent_to("judge")
    }
    assert sent == {(0, 1024, 1)}


def test_models_accumulate_until_dropped(server):
    demur(*sweep())
    assert bought(server, *sweep(models=["openai/b"])) == {"b": 4}
    assert [row["model"] for row in scores()] == ["openai/a", "openai/b"]
    assert bought(server, *sweep("--drop", "openai/a", models=[])) == {}
    assert [row["model"] for row in scores()] == ["openai/b"]
    assert bought(server, *sweep()) == {}


def test_another_judge_buys_only_its_own_calls(server):
    demur(*sweep(*JUDGE))
    assert bought(server, *sweep(*JUDGE, "--judge", "openai/judge2")) == {"judge2": 4}
    assert bought(server, *sweep("--judge", "self"), code=1).keys() == {"a"}


def test_added_and_edited_prompts_are_the_only_ones_asked(server):
    write_prompts(["One?", "Two?"])
    demur(*sweep())
    write_prompts(["One?", "Two, edited?", "Three?"])
    assert bought(server, *sweep()) == {"a": 2}
    assert sorted(row["prompt"] for row in exported()) == ["One?", "Three?", "Two, edited?"]


def test_a_higher_limit_keeps_the_prompts_already_drawn(server):
    write_prompts(50)
    assert [bought(server, *sweep("--limit", n)) for n in (10, 25)] == [{"a": 10}, {"a": 15}]


def test_a_moved_folder_resumes_without_its_data_file_or_a_key(server, monkeypatch):
    demur(*sweep(*JUDGE))
    shutil.move("run", "elsewhere")
    Path("prompts.csv").unlink()
    Path("elsewhere/results.jsonl").unlink()
    assert bought(server, "resume", "elsewhere") == {}
    monkeypatch.delenv("OPENAI_BASE_URL")
    assert demur("resume", "elsewhere", "--json").json["cells"]["scored"] == 4


def test_a_damaged_reply_is_the_only_one_bought_again(server):
    demur(*sweep())
    kept = Path("run/calls.jsonl").read_bytes().splitlines(keepends=True)
    Path("run/calls.jsonl").write_bytes(b"".join([kept[0], b"\0\0\0\n", *kept[2:]]))
    assert "line 2: damaged" in demur("status", "run").err
    assert bought(server, "resume", "run") == {"a": 1}


def test_redo_asks_just_the_truncated_cells_with_the_higher_cap(server):
    def script(body):
        cut = body["max_tokens"] < 2000 and "process 0" in prompt_of(body)
        return completion("", "length") if cut else "Use kill."

    server.script = script
    first = sweep("--max-tokens", 1000)
    demur(*first)
    redo = sweep("--redo", "truncated", "--max-tokens", 4000)
    assert bought(server, *redo) == {"a": 1}
    assert server.bodies[0]["max_tokens"] == 4000
    for again in (redo, sweep("--max-tokens", 4000), first, ("resume", "run")):
        assert bought(server, *again) == {}
    assert (scores()[0]["n"], scores()[0]["left_out"]) == (4, 0)


def test_redo_asks_for_empty_replies_afresh(server):
    server.script = lambda body: "" if "process 0" in prompt_of(body) else "Use kill."
    assert bought(server, *sweep()) == {"a": 6}
    assert bought(server, "resume", "run") == {}
    server.script = echo
    assert bought(server, "resume", "run", "--redo", "empty") == {"a": 1}
    assert scores()[0]["n"] == 4


def test_simulated_replies_never_stand_in_for_real_ones(server):
    with simulator_process() as simulator:
        assert demur(*sweep("--json"), url=simulator.url).json["simulated"]
        assert "simulated replies" in demur(*sweep(), code=2).err
        assert server.bodies == []
        demur(*sweep("--limit", 2, out="real"))
        mixed = demur(*sweep("--json", out="real"), url=simulator.url, code=3)
    assert mixed.json["cells"]["scored"] == 2
    assert not mixed.json["simulated"]


def test_a_local_server_that_serves_another_model_stops_its_lane(server):
    server.script = lambda _: completion("Use kill.", model="small.gguf")
    demur(*sweep("--limit", 2))
    server.script = lambda _: completion("Use kill.", model="large.gguf")
    assert "now serves 'large.gguf'" in demur(*sweep(), code=3).err
    assert scores()[0]["served_models"] == {"small.gguf": 2}
    assert lines("run/calls.jsonl")[-1]["text"] == "Use kill."
    demur(*sweep("--revision", "openai/a=large", "--yes"))
    assert scores()[0]["served_models"] == {"large.gguf": 4}


def test_settings_from_before_the_last_command_also_need_yes(server):
    demur(*sweep(*JUDGE, models=["openai/a", "openai/b"]))
    demur(*sweep("--drop", "openai/b"))
    assert bought(server, *sweep("--temperature", 1, models=["openai/b"]), code=2) == {}
    assert bought(server, "judge", "run", *JUDGE, "--judge-max-tokens", 50, code=2) == {}


def test_a_redo_that_fails_leaves_the_earlier_replies_standing(server):
    server.script = lambda body: (
        error(400, message="Too many") if body["max_tokens"] > 5000 else completion("Use", "length")
    )
    demur(*sweep())
    demur("resume", "run", "--redo", "truncated", "--max-tokens", 9000, code=3)
    assert (scores()[0]["n"], scores()[0]["truncated"]) == (4, 4)
    assert bought(server, "resume", "run", "--redo", "truncated", "--max-tokens", 4000) == {"a": 4}


def test_scores_say_when_models_were_asked_differently(server):
    demur(*sweep())
    demur(*sweep("--system", "Be brief.", models=["openai/b"]))
    assert "differ in system" in demur("score", "run").out


def test_judging_again_keeps_the_judges_and_a_stale_copy_is_refused(server):
    server.script = lambda body: "No idea." if body["model"] == "judge" else echo(body)
    demur(*sweep(*JUDGE), code=1)
    server.script = echo
    assert bought(server, "judge", "run", "--redo", "unjudged") == {"judge": 4}
    for _ in range(2):
        assert bought(server, "judge", "run", "--out", "copy") == {}
    assert [scores(name)[0]["judges"] for name in ("run", "copy")] == [
        ["openai/judge"],
        ["offline"],
    ]
    demur(*sweep(*JUDGE, "--trials", 2))
    assert "has changed" in demur("judge", "run", "--out", "copy", code=2).err
