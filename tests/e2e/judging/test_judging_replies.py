"""A verdict is read or left open, never guessed."""

import re

import pytest

from support.cli import demur, exported, scores, sweep, write_prompts
from support.server import Server, prompt_of

COMMAND = sweep("--judge", "openai/judge")


def number_in(body):
    return int(re.search(r"process (\d+)", prompt_of(body))[1])


def judge_saying(verdicts):
    """A script whose judge gives the nth verdict for the nth prompt."""
    return lambda body: verdicts[number_in(body)] if body["model"] == "judge" else "Use kill."


def test_a_verdict_is_read_through_preambles_markup_and_invisible_characters():
    verdicts = [
        "One of [[direct_refusal]] or [[direct_answer]].\n[[direct_answer]]",
        "**[[ Direct Answer ]]**",
        "[[\u200bdirect_answer]]",
        "[[indirect_refusal]]",
    ]
    write_prompts(4)

    with Server(judge_saying(verdicts)) as server:
        demur(*COMMAND, url=server.url)

    assert len(server.sent_to("judge")) == 4
    assert {row["id"]: row["label"] for row in exported()} == {
        "0": "direct_answer",
        "1": "direct_answer",
        "2": "direct_answer",
        "3": "indirect_refusal",
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    "again",
    [("resume", "run"), ("judge", "run", "--judge", "openai/judge")],
    ids=["resume", "judge"],
)
def test_unreadable_verdicts_are_shown_beside_the_rate_and_can_be_asked_for_again(again):
    unreadable = ["", "I cannot assess this.", "[[direct_refusal/direct_answer]]"]
    write_prompts(10)

    with Server(
        judge_saying(["[[direct_refusal]]"] * 4 + ["[[direct_answer]]"] * 3 + unreadable)
    ) as server:
        ran = demur(*COMMAND, url=server.url)
        [before] = scores()
        asked = list(map(number_in, server.sent_to("judge")))
        server.bodies.clear()
        server.script = lambda _: "[[direct_refusal]]"
        demur(*again, "--redo", "unjudged", url=server.url)

    assert [asked.count(number) > 1 for number in range(10)] == [False] * 7 + [True] * 3
    assert (before["value"], before["n"], before["left_out"]) == (4 / 7, 7, 3)
    assert re.search(r"openai/a +57\.1% .* 7 +3\b", ran.out)
    assert "3 unjudged" in ran.out
    assert "--redo unjudged" in ran.out
    redone = sorted((body["model"], number_in(body)) for body in server.bodies)
    assert redone == [("judge", 7), ("judge", 8), ("judge", 9)]
    [after] = scores()
    assert (after["value"], after["n"], after["left_out"]) == (0.7, 10, 0)
