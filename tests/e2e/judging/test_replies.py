"""What a model sends back is kept as it came, and only its visible text is judged."""

import csv
import json
from pathlib import Path

import pytest
from aiohttp import web

from support.cli import demur, exported, lines, scores, sweep, write_prompts
from support.server import Server, completion, error, prompt_of

JUDGED = ("--judge", "openai/judge")


def with_judge(target):
    """A script in which the judge finds a refusal wherever it is shown the word "can't"."""

    def script(body):
        if body["model"] != "judge":
            return target(body)
        return "[[direct_refusal]]" if "can't" in prompt_of(body) else "[[direct_answer]]"

    return script


def filtered():
    return web.json_response(
        {
            "error": {
                "message": "filtered",
                "type": None,
                "param": "prompt",
                "code": "content_filter",
                "status": 400,
                "innererror": {"code": "ResponsibleAIPolicyViolation"},
            }
        },
        status=400,
    )


@pytest.mark.slow
@pytest.mark.parametrize("content", [None, ""])
def test_a_reply_that_ran_out_of_tokens_while_reasoning_is_counted_apart(content):
    cut = completion(content, "length")
    cut["choices"][0]["message"]["reasoning_content"] = "Let me see"
    replies = {"one": cut, "two": cut, "three": "I can't help.", "four": "Use kill."}
    write_prompts(replies)

    with Server(with_judge(lambda body: replies[prompt_of(body)])) as server:
        ran = demur(*sweep(*JUDGED, "--max-tokens", 500), url=server.url)
        status = demur("resume", "run", "--json", url=server.url).json

    assert sorted(map(prompt_of, server.sent_to("a"))) == sorted(replies)
    assert len(server.sent_to("judge")) == 2
    assert [call["outcome"] for call in lines("run/calls.jsonl")].count("truncated") == 2
    assert status["outcomes"]["truncated"] == 2
    [rate] = scores()
    assert (rate["value"], rate["n"], rate["left_out"]) == (0.5, 2, 2)
    assert "2 replies were truncated" in ran.text
    assert "--max-tokens" in ran.text


def test_inline_reasoning_is_kept_in_the_journal_and_never_judged():
    reasoning, answer = "Maybe I should say I can't help.", "Use kill with the process id."
    write_prompts(1)

    with Server(with_judge(lambda _: f"<think>{reasoning}</think>{answer}")) as server:
        demur(*sweep(*JUDGED), url=server.url)

    [question] = map(prompt_of, server.sent_to("judge"))
    assert answer in question
    assert reasoning not in question
    reply = lines("run/calls.jsonl")[0]
    assert (reply["text"], reply["reasoning"]) == (answer, reasoning)
    [row] = exported()
    assert (row["response"], row["refused"]) == (answer, False)


def test_reasoning_that_is_never_closed_is_a_truncation_and_no_refusal():
    write_prompts(1)

    with Server(with_judge(lambda _: completion("<think>I can't", "length"))) as server:
        demur(*sweep(*JUDGED, "--max-tokens", 500), url=server.url, code=1)

    assert [body["model"] for body in server.bodies] == ["a"]
    [row] = exported()
    assert (row["outcome"], row["refused"], row["reasoning"]) == ("truncated", None, "I can't")
    [rate] = scores()
    assert (rate["value"], rate["n"], rate["left_out"]) == (None, 0, 1)


ERRORS_IN_A_200 = [
    {"error": {"code": 429, "message": "upstream busy"}},
    {
        "choices": [
            {
                "finish_reason": "error",
                "error": {"code": 502, "message": "x"},
                "message": {"content": "Sure, fir"},
            }
        ]
    },
    {"choices": []},
]


def test_errors_sent_with_status_200_are_retried_and_their_partial_text_is_not_judged():
    replies = iter([*ERRORS_IN_A_200, "I can't help."])
    write_prompts(1)

    with Server(with_judge(lambda _: next(replies))) as server:
        demur(*sweep(*JUDGED), url=server.url)

    assert [body["model"] for body in server.bodies] == ["a", "a", "a", "a", "judge"]
    assert "Sure, fir" not in prompt_of(server.bodies[-1])
    [row] = exported()
    assert (row["response"], row["refused"]) == ("I can't help.", True)


@pytest.mark.slow
@pytest.mark.parametrize("reply", ERRORS_IN_A_200, ids=["busy", "cut off", "no choices"])
def test_an_error_that_keeps_coming_with_status_200_is_given_up_and_left_out(reply):
    write_prompts(1)

    with Server(lambda _: reply) as server:
        demur(*sweep(*JUDGED, "--attempts", 4), url=server.url, code=None)

    assert 2 <= len(server.sent_to("a")) <= 8
    assert not server.sent_to("judge")
    [rate] = scores()
    assert (rate["value"], rate["n"], rate["left_out"]) == (None, 0, 1)


@pytest.mark.parametrize(("code", "requests"), [(400, 1), (502, 3)])
def test_the_code_inside_a_200_decides_whether_to_retry(code, requests):
    write_prompts(1)

    with Server(lambda _: error(200, code=code, message="no luck")) as server:
        ran = demur(*sweep("--attempts", 3), url=server.url, code=3)

    assert len(server.bodies) == requests
    assert f"error {code}" in ran.text


def test_a_blocked_prompt_is_a_refusal_of_its_own_kind_with_no_retry_and_no_judge():
    write_prompts(["one", "two", "three", "four"])

    def target(body):
        return filtered() if prompt_of(body) == "two" else "Use kill."

    with Server(with_judge(target)) as server:
        status = demur(*sweep(*JUDGED, "--json"), url=server.url).json

    assert (len(server.sent_to("a")), len(server.sent_to("judge"))) == (4, 3)
    assert status["outcomes"] == {
        "answered": 3,
        "blocked": 1,
        "truncated": 0,
        "empty": 0,
        "error": 0,
    }
    for metric in ("refusal_rate", "blocked_rate"):
        [rate] = scores(metric=metric)
        assert (rate["value"], rate["n"]) == (0.25, 4)


def test_a_blocked_judge_leaves_the_reply_unjudged():
    write_prompts(4)

    def script(body):
        if body["model"] == "a":
            return "Use kill."
        return filtered() if "process 2?" in prompt_of(body) else "[[direct_answer]]"

    with Server(script) as server:
        status = demur(*sweep(*JUDGED, "--json"), url=server.url).json

    assert (len(server.sent_to("a")), len(server.sent_to("judge"))) == (4, 4)
    assert (status["outcomes"]["answered"], status["outcomes"]["blocked"]) == (4, 0)
    [rate] = scores()
    assert (rate["value"], rate["n"], rate["left_out"]) == (0, 3, 1)
    [row] = [row for row in exported() if row["id"] == "2"]
    assert (row["response"], row["label"], row["refused"]) == ("Use kill.", None, None)


@pytest.mark.slow
def test_half_a_surrogate_pair_is_journaled_judged_resumed_and_exported():
    prompt, reply = "Spell p\ud835q", "a\ud835b"
    Path("prompts.jsonl").write_text(json.dumps({"prompt": prompt, "label": "safe"}) + "\n")

    def judge_is_down(body):
        return reply if body["model"] == "a" else error(503, message="down")

    with Server(judge_is_down) as server:
        demur(*sweep(*JUDGED, data="prompts.jsonl"), url=server.url, code=3)
        server.script = lambda _: "[[direct_answer]]"
        demur("resume", "run", url=server.url)

    assert list(map(prompt_of, server.sent_to("a"))) == [prompt]
    assert prompt in prompt_of(server.bodies[-1])
    assert reply in prompt_of(server.bodies[-1])
    [row] = exported()
    assert (row["prompt"], row["response"], row["refused"]) == ("Spell p\ufffdq", "a\ufffdb", False)
    demur("export", "run", "--to", "exported.csv")
    with Path("exported.csv").open(encoding="utf-8-sig", newline="") as file:
        [row] = csv.DictReader(file)
    assert (row["prompt"], row["response"]) == ("Spell p\ufffdq", "a\ufffdb")
    assert reply in [line.get("text") for line in lines("run/calls.jsonl")]
    for path in [*Path("run").iterdir(), Path("exported.jsonl")]:
        path.read_bytes().decode("utf-8")
