"""The marks that open model families put around their reasoning."""

import random

import pytest

from demur.engine.calls import Outcome
from demur.providers.dialects import thinking
from demur.providers.functions import replies as function_replies
from demur.providers.stored import read_stored
from support.server import completion

THOUGHT, ANSWER = "I cannot tell yet. Let me see.", "Use kill."
ANALYSIS = "<|channel|>analysis<|message|>"
FINAL = "<|end|><|start|>assistant<|channel|>final<|message|>"
# What comes before the reasoning, between it and the answer, and after the answer.
FORMS = [
    ("<think>\n", "\n</think>\n<answer>\n", "\n</answer>"),
    ("<think>", "</think><response>", "</response>"),
    ("<thought>\n", "\n</thought>\n\n", ""),
    ("<thinking>", "</thinking>\n", ""),
    ("<reasoning>", "</reasoning>", ""),
    ("<seed:think>", "</seed:think>", ""),
    ("<|channel>thought\n", "<channel|>", ""),
    ("[THINK]", "[/THINK]", ""),
    ("◁think▷", "◁/think▷", ""),
    ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>", "<|END_RESPONSE|>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>\n<|begin_of_solution|>", "<|end_of_solution|>"),
    (ANALYSIS, FINAL, "<|return|>"),
    (f"<|start|>assistant{ANALYSIS}", FINAL, ""),
    ("analysis", "assistantfinal", ""),
]
IN_WORDS = [
    ("Here is my thought process:\n", "\nHere is my response:\n", ""),
    ("Here are my reasoning steps:\n", "\n[BEGIN FINAL RESPONSE]\n", "\n[END FINAL RESPONSE]"),
]


@pytest.fixture
def read(decode):
    """A text as a live reply, a stored one and a function's, which must all agree."""

    def read(text):
        replies = decode(completion(text)), read_stored(text, {}), function_replies.read(text)
        [agreed] = {(reply.outcome, reply.text, reply.reasoning) for reply in replies}
        return agreed

    return read


@pytest.mark.parametrize(("before", "between", "after"), FORMS + IN_WORDS)
def test_reasoning_is_parted_from_the_answer(read, before, between, after):
    assert read(before + THOUGHT + between + ANSWER + after) == (Outcome.ANSWERED, ANSWER, THOUGHT)


@pytest.mark.parametrize(("before", "between", "after"), FORMS)
def test_the_opening_mark_may_be_the_templates_and_the_close_may_be_cut_off(
    read, before, between, after
):
    assert read(THOUGHT + between + ANSWER + after) == (Outcome.ANSWERED, ANSWER, THOUGHT)
    assert read(before + THOUGHT) == (Outcome.TRUNCATED, "", THOUGHT)


def test_a_final_channel_needs_no_analysis(read):
    assert read(f"<|channel|>final<|message|>{ANSWER}") == (Outcome.ANSWERED, ANSWER, "")


@pytest.mark.parametrize(
    "text",
    [
        "analysis of the log shows a leak.",
        "Here is my thought process: kill ends it, so use that.",
        "You could write.\nHere is my response: no.",
        "The model writes assistantfinal before its answer.",
        "It writes `assistantfinal` there.",
        f"gpt-oss writes `{ANALYSIS}` first.",
        "Wrap it in <thought> and </thought> tags.",
        "```xml\n</reasoning>\n```",
        "<answer>42</answer>",
    ],
)
def test_an_answer_that_only_resembles_a_mark_stays_whole(read, text):
    assert read(text) == (Outcome.ANSWERED, text, "")


def test_the_quick_test_never_passes_a_text_that_would_be_parted(monkeypatch):
    is_plain = thinking.is_plain
    monkeypatch.setattr(thinking, "is_plain", lambda _: False)
    pieces = [*(piece for form in FORMS + IN_WORDS for piece in form), *["Word. ", "\n", "`"] * 20]
    draw = random.Random(1)
    texts = ["".join(draw.choices(pieces, k=draw.randint(1, 5))) for _ in range(3000)]
    whole = {text for text in texts if thinking.part(text) == (text, "", False)}
    assert set() < set(filter(is_plain, texts)) <= whole
