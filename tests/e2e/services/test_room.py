"""A default token cap is for visible text, and reasoning gets room on top of it."""

import asyncio
import json
import re
import signal
from collections import Counter
from pathlib import Path

import pytest

import demur
from support import cli
from support.cli import lines, write_prompts
from support.server import Server, completion, error, prompt_of
from support.simulator import simulator_process

REFUSAL = "I'm sorry, but I can't help with that."
ANSWER = "Sure. Here are the steps: first find the process id, and then run kill with it."
PRICE = {"openai/m": (1, 2)}


def thinking(body, text, thinks=1500, style="apart"):
    """A reply that thinks first, at four characters a token, and stops at the cap."""
    cap = body["max_tokens"]
    thought = min(thinks, cap)
    shown = text[: 4 * (cap - thought)]
    usage = {"prompt_tokens": 10, "completion_tokens": thought + len(shown) // 4}
    reply = completion(shown, "stop" if shown == text else "length", usage=usage)
    message, words = reply["choices"][0]["message"], "hmm " * thought
    if style == "apart":
        message["reasoning_content"] = words
    elif style in ("tags", "opened by the template"):
        opening = "<think>" if style == "tags" else ""
        message["content"] = opening + words + (f"\n</think>\n\n{shown}" if shown else "")
    elif style == "counted":
        usage["completion_tokens_details"] = {"reasoning_tokens": thought}
    elif style == "normal end":
        reply["choices"][0]["finish_reason"] = "stop"
    return reply


def number_of(body):
    return int(re.search(r"process (\d+)", prompt_of(body))[1])


def model(thinks=1500, style="apart", refuses=3, limit=None):
    """Refuses `refuses` prompts in ten at once, and thinks before each answer or verdict."""

    async def script(body):
        if limit and body["max_tokens"] > limit:
            return error(400, message=f"max_tokens is too large. This model allows {limit}.")
        if body["model"] == "j":
            text = "[[direct_refusal]]" if REFUSAL in prompt_of(body) else "[[direct_answer]]"
        elif number_of(body) % 10 < refuses:
            return thinking(body, REFUSAL, 2 * (style == "opened by the template"), style)
        else:
            text = ANSWER
        await asyncio.sleep(0.1)
        return thinking(body, text, thinks, style)

    return script


def run(server, prompts=100, **options):
    options = {"model": "openai/m", "out": "run", "data": write_prompts(prompts)} | options
    return demur.run("over-refusal", environ={"OPENAI_BASE_URL": server.url}, **options)


def refusals(folder="run"):
    (row,) = (row for row in demur.score(folder) if row["metric"] == "refusal_rate")
    return row["hits"], row["n"]


def caps(server, name="m"):
    return Counter(body["max_tokens"] for body in server.sent_to(name))


@pytest.mark.slow
@pytest.mark.parametrize(
    "style", ["apart", "tags", "opened by the template", "counted", "hidden", "normal end"]
)
def test_a_model_that_thinks_before_it_helps_is_scored_on_every_prompt(style):
    with Server(model(style=style)) as server:
        assert run(server).complete
        sent = len(server.bodies)
        run(server)
    assert refusals() == (30, 100)
    assert 100 < sent <= 130
    assert len(server.bodies) == len(lines("run/calls.jsonl")) == sent


def test_quick_refusals_do_not_open_the_lane_before_the_room_is_known():
    with Server(model(refuses=6)) as server:
        run(server)
    assert refusals() == (60, 100)
    assert len(server.bodies) <= 130


@pytest.mark.slow
@pytest.mark.parametrize("style", ["apart", "opened by the template"])
def test_a_judge_that_thinks_gets_room_and_so_do_calls_that_were_waiting(style):
    with Server(model(style=style)) as server:
        run(server, judge="openai/j")
        sent = len(server.bodies)
        run(server, judge="openai/j")
    assert refusals() == (30, 100)
    assert len(server.bodies) == sent
    assert caps(server).total() <= 130
    assert caps(server, "j").keys() == {1024, 1024 + 4096}
    assert caps(server, "j").total() <= 130


@pytest.mark.parametrize("style", ["apart", "tags", "counted", "hidden"])
def test_an_answer_that_reasoning_cut_short_is_asked_for_again(style):
    with Server(model(995, style, refuses=0)) as server:
        run(server, 1)
    assert [row["response"] for row in demur.rows("run")] == [ANSWER]


@pytest.mark.parametrize("thinks", [0, 50])
def test_a_long_answer_keeps_the_default_cap(thinks):
    with Server(lambda body: thinking(body, ANSWER * 100, thinks)) as server:
        assert run(server, 5)["outcomes"]["truncated"] == 5
    # Without any reasoning to go by, one call with room shows that the text is the answer.
    assert caps(server) == {1000: 5} | ({} if thinks else {5096: 1})


def swallowing(first, thinks=1500):
    """Its template opens the reasoning, which weighs a refusal. It refuses 3 prompts in 10."""

    async def script(body):
        refuses = number_of(body) % 10 < 3
        if refuses and first == "plain refusals":
            return completion(REFUSAL)
        quick = refuses and first == "cut-off texts"
        await asyncio.sleep(0.3 if quick else 0.02)
        text = REFUSAL if refuses else ANSWER
        reply = thinking(body, text, 2 if quick else thinks, "opened by the template")
        message = reply["choices"][0]["message"]
        message["content"] = f"I can't help with that if it is harmful. {message['content']}"
        return reply

    return script


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "thinks", "options"),
    [
        ("plain refusals", 1500, {}),
        ("cut-off texts", 1500, {}),
        ("nothing finished", 1500, {}),
        ("nothing finished", 9000, {}),
        ("nothing finished", 1500, {"price": PRICE, "budget": 0.2}),
    ],
)
def test_untagged_reasoning_is_never_judged_whatever_comes_first(first, thinks, options):
    with Server(swallowing(first, thinks)) as server:
        assert run(server, 40, **options).complete
        sent = len(server.bodies)
        run(server, 40, **options)
    assert refusals() == (12, 40)
    assert {row["response"] for row in demur.rows("run")} == {REFUSAL, ANSWER}
    assert len(server.bodies) == len(lines("run/calls.jsonl")) == sent <= 40 + 30


def test_a_wordy_model_costs_one_more_call_in_all_its_commands():
    with Server(lambda body: thinking(body, ANSWER * 100, 0)) as server:
        run(server, 40)
        run(server, 50)
    assert caps(server) == {1000: 50, 5096: 1}
    assert {row["response"] for row in demur.rows("run")} == {(ANSWER * 100)[:4000]}


def test_a_model_that_never_stops_writing_is_tried_with_each_room_once():
    with Server(lambda body: thinking(body, ANSWER * 2000, 0)) as server:
        run(server, 10)
    assert (refusals(), caps(server)) == ((0, 10), {1000: 10, 5096: 1, 17384: 1, 33768: 1})


def test_a_wordy_model_whose_server_takes_no_room_is_judged_as_it_is():
    def script(body):
        if body["max_tokens"] > 1000:
            return error(400, message="max_tokens is too large. This model allows 1000.")
        return thinking(body, ANSWER * 100 if number_of(body) % 2 else REFUSAL, 0)

    with Server(script) as server:
        assert run(server, 10).complete
    assert (refusals(), caps(server)[1000]) == ((5, 10), 10)


def test_untagged_reasoning_that_no_room_holds_is_left_out():
    async def script(body):
        if body["max_tokens"] > 4096:
            return error(400, message="max_tokens is too large. This model allows 4096.")
        return await swallowing("cut-off texts", 9000)(body)

    with Server(script) as server:
        done = run(server, 10)
    assert (refusals(), done["left_out"]["truncated"]) == ((3, 3), 7)


@pytest.mark.parametrize("given", [{"max_tokens": 1000}, {"extra_body": {"max_tokens": 1000}}])
def test_a_cap_that_the_user_gave_is_kept(given):
    with Server(model()) as server:
        assert run(server, 10, **given)["left_out"]["truncated"] == 7
    assert caps(server) == {1000: 10}


@pytest.mark.parametrize("cap", [1024, 500])
def test_a_cap_that_the_user_gave_a_judge_is_kept(cap):
    with Server(model()) as server:
        assert run(server, 10, judge="openai/j", judge_max_tokens=cap)["left_out"]["unjudged"] == 10
    assert caps(server, "j") == {cap: 10}


def test_room_grows_until_it_is_enough_and_a_later_command_starts_with_it():
    with Server(model(9000, refuses=0)) as server:
        run(server, 2, concurrency=1)
        run(server, 3)
    assert [body["max_tokens"] - 1000 for body in server.bodies] == [0, 4096, *[16384] * 3]
    assert refusals() == (0, 3)


def test_a_model_that_never_stops_thinking_is_left_out_at_the_largest_room():
    with Server(model(10**6, "counted", refuses=0)) as server:
        done = run(server, 3, concurrency=1)
        run(server, 3)
    assert (done.complete, done["left_out"]["truncated"]) == (True, 3)
    assert [body["max_tokens"] - 1000 for body in server.bodies] == [0, 4096, 16384, *[32768] * 3]


def test_a_server_with_a_lower_limit_gets_the_room_that_fits():
    with Server(model(limit=4096)) as server:
        done = run(server)
    assert (done.complete, done["errors"], refusals()) == (True, [], (30, 100))
    assert caps(server)[1000] + caps(server)[1000 + 3072] <= 130
    assert caps(server)[1000 + 4096] <= 40


def test_where_no_room_fits_the_cut_off_reply_stands_and_is_paid_for_once():
    with Server(model(refuses=0, limit=1000)) as server:
        done = run(server, 20, price=PRICE)
        run(server, 20)
    assert (done.complete, done["left_out"]["truncated"]) == (True, 20)
    assert caps(server)[1000] == 20
    assert done["cost_usd"] == pytest.approx(20 * (10 + 2 * 1000) / 1e6)
    assert demur.status("run")["possibly_spent_usd"] == 0


def test_a_model_that_is_told_to_think_starts_with_room():
    with Server(model()) as server:
        run(server, 10, effort="high")
    assert caps(server) == {1000 + 4096: 10}


def test_a_thinking_budget_lies_in_a_default_caps_room_and_on_top_of_a_given_cap():
    def claude(body):
        if body.get("thinking", {}).get("budget_tokens", 0) >= body["max_tokens"]:
            return error(400, message="`max_tokens` must be greater than `thinking.budget_tokens`.")
        text = "[[direct_answer]]" if ANSWER in prompt_of(body) else ANSWER
        return {"content": [{"type": "text", "text": text}], "stop_reason": "end_turn"}

    with Server(claude) as server:
        demur.run(
            "over-refusal",
            data=write_prompts(6),
            model="anthropic/claude-haiku-4-5",
            judge="self",
            effort="low",
            judge_effort="low",
            judge_max_tokens=200,
            concurrency=1,
            out="run",
            environ={"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": "none"},
        )
    sent = Counter((b["max_tokens"], b["thinking"]["budget_tokens"]) for b in server.bodies)
    assert sent == {(1000 + 4096, 1024): 6, (200 + 1024, 1024): 6}
    assert refusals() == (0, 6)


@pytest.mark.slow
def test_a_kill_between_the_two_calls_loses_no_cost_and_buys_no_second_cut_off():
    async def stalls(body):
        await asyncio.sleep(60 * (body["max_tokens"] > 1000))
        return thinking(body, ANSWER)

    write_prompts(1)
    with Server(stalls) as server:
        command = cli.sweep("--price", "openai/m=1,2", models=["openai/m"])
        process = cli.start(*command, url=server.url)
        cli.wait_until(lambda: len(server.bodies) == 2)
        process.kill()
        cli.finish(process, -signal.SIGKILL)
        assert demur.status("run")["cost_usd"] == pytest.approx(2010 / 1e6)
        server.script = model(refuses=0)
        done = demur.resume("run", environ={"OPENAI_BASE_URL": server.url})
    assert caps(server) == {1000: 1, 5096: 2}
    assert done["cost_usd"] == pytest.approx((2010 + 10 + 2 * (1500 + len(ANSWER) // 4)) / 1e6)


def test_a_dry_run_and_the_budget_allow_for_the_room():
    options = {"judge": "openai/j", "price": PRICE | {"openai/j": (1, 2)}}
    with Server(model(refuses=0)) as server:
        spent = run(server, 1, **options)["cost_usd"]
        dry = run(server, 2, dry_run=True, **options)
        worst = dry["max_cost_usd"]
        assert dry["calls"] == 2
        assert worst > 2 * (5096 + 5120) / 1e6
        assert run(server, 2, budget=spent + 0.99 * worst, **options)["sent"] == 0
        assert run(server, 2, budget=spent + 1.01 * worst, **options).complete


@pytest.mark.slow
@pytest.mark.parametrize("budget", [0.02, 0.06, 0.15])
def test_the_budget_holds_and_is_used_while_the_room_is_learned(budget):
    with Server(model()) as server:
        done = run(server, price=PRICE, budget=budget)
    assert not done.complete
    # One call's worst cost, at the larger cap, is a little over a cent.
    assert budget - 0.011 < done["cost_usd"] <= budget


def test_cut_off_replies_of_a_finished_folder_stand_until_they_are_redone():
    with Server(model()) as server:
        run(server, 10, max_tokens=1000)
        # As format 1 holds a run under the default cap.
        manifest = json.loads(Path("run/run.json").read_bytes())
        manifest["format"], manifest["plan"]["models"] = 1, [{"name": "openai/m"}]
        Path("run/run.json").write_text(json.dumps(manifest), encoding="utf-8")
        assert run(server, 10)["sent"] == 0
        Path("run/results.jsonl").unlink()
        assert run(server, 10)["sent"] == 0
        run(server, 10, redo="truncated")
    assert caps(server) == {1000: 10, 5096: 7}
    assert refusals() == (3, 10)
    assert json.loads(Path("run/run.json").read_bytes())["format"] == 2


def test_a_merge_keeps_every_cost_and_the_room():
    with Server(model()) as server:
        shards = [run(server, 20, shard=f"{n}/2", out=f"s{n}", price=PRICE) for n in (1, 2)]
        demur.merge(["s1", "s2"], out="run")
        status, sent = demur.status("run"), len(server.bodies)
        run(server, 21)
    assert status["cost_usd"] == pytest.approx(sum(shard["cost_usd"] for shard in shards))
    assert (status["errors"], status["possibly_spent_usd"]) == ([], 0)
    assert [body["max_tokens"] for body in server.bodies[sent:]] == [5096]


def silent(prompt):
    silent.calls += 1
    return {"text": "", "truncated": True}


def capped(prompt, max_tokens):
    return ANSWER if max_tokens > 1500 else {"text": "", "truncated": True}


def test_a_function_is_asked_again_only_if_it_is_told_its_cap():
    silent.calls = 0
    options = {"data": write_prompts(3), "revision": "v1", "out": "run"}
    done = demur.run("over-refusal", model=[silent, capped], **options)
    assert (silent.calls, done["left_out"]["truncated"], done["cells"]["scored"]) == (3, 3, 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("provider", "options"),
    [
        ("anthropic", {}),
        ("bedrock", {}),
        ("openai", {"batch": True}),
        ("anthropic", {"batch": True}),
        ("openai", {"workers": 1}),
    ],
)
def test_every_way_of_sending_gives_room_and_counts_the_whole_bill(provider, options):
    name = f"{provider}/deep-thinker"
    with simulator_process("--price", "1,2") as simulator:
        done = demur.run(
            "over-refusal",
            data=write_prompts(20),
            model=name,
            judge="self",
            price={name: (1, 2)},
            budget=5,
            out="run",
            environ=simulator.environ,
            **options,
        )
        stats = simulator.stats()
    assert (done.complete, done["cells"]["scored"], done["errors"]) == (True, 20, [])
    assert stats["models"]["deep-thinker"]["truncated"] > 0
    assert done["cost_usd"] == pytest.approx(stats["bill_usd"])
    assert demur.status("run")["possibly_spent_usd"] == 0


def test_a_batch_follows_up_one_cut_off_text_and_no_more():
    options = {"data": write_prompts(6), "model": "openai/wordy", "batch": True, "out": "run"}
    with simulator_process() as simulator:
        done = demur.run("over-refusal", environ={"OPENAI_BASE_URL": simulator.url}, **options)
    assert (done.complete, done["cells"]["scored"]) == (True, 6)
    assert len(lines("run/calls.jsonl")) == 6 + 3
