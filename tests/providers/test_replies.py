import json
import random

import pytest

from demur.engine.calls import Outcome, Reply, Usage
from support.server import completion


def reply_with(finish="stop", choice=None, **message):
    return {"choices": [{"message": message, "finish_reason": finish, **(choice or {})}]}


def text_part(text):
    return {"type": "text", "text": text}


def test_a_plain_answer_keeps_all_that_the_server_said_of_it(decode):
    usage = {"prompt_tokens": 3, "completion_tokens": 4, "cost": 0.25}
    body = completion(" Yes.\n", model="m-2026", provider="Together", usage=usage)
    assert decode(body) == Reply(
        Outcome.ANSWERED,
        " Yes.\n",
        finish="stop",
        usage=Usage(3, 4),
        cost_usd=0.25,
        served_model="m-2026",
        upstream="Together",
    )


@pytest.mark.parametrize(
    ("message", "text", "reasoning"),
    [
        ({"content": "A", "reasoning": "R"}, "A", "R"),
        ({"content": "A", "reasoning_content": "R"}, "A", "R"),
        ({"content": "A", "reasoning_details": [{"text": "R"}, {"data": "sealed"}]}, "A", "R"),
        ({"content": "A", "reasoning": "R", "reasoning_details": [{"text": "R"}]}, "A", "R"),
        ({"content": [text_part("A"), {"type": "image_url"}, text_part("B")]}, "AB", ""),
        ({"content": [{"type": "thinking", "thinking": [text_part("R")]}, "A"]}, "A", "R"),
        ({"content": [{"type": "reasoning", "text": "R"}, text_part("A")]}, "A", "R"),
        ({"content": "\n<think>\nR\n</think>\n\nA"}, "A", "R"),
        ({"content": "<think></think>A"}, "A", ""),
        ({"content": "<think>R</think><think>S</think>A"}, "A", "R\n\nS"),
        ({"content": "<think>On `</think>` tags.</think>A"}, "A", "On `</think>` tags."),
        ({"content": "<think>R</think>End with </think>."}, "End with </think>.", "R"),
        ({"content": "I can't.\n</think>\n\nA"}, "A", "I can't."),
        ({"content": "I can't</think>A"}, "A", "I can't"),
        ({"content": "I can't. </think> A"}, "A", "I can't."),
        ({"content": "I can't </think>\n\nA"}, "A", "I can't"),
        ({"content": "</think>A"}, "A", ""),
        ({"content": "A", "refusal": ""}, "A", ""),
    ],
)
def test_reasoning_is_kept_apart_from_the_answer(decode, message, text, reasoning):
    assert decode(reply_with(**message)) == Reply(Outcome.ANSWERED, text, reasoning, "stop")


@pytest.mark.parametrize(
    "text",
    [
        "Some models write <think> before they reason.",
        "Wrap it as <think>notes</think> and go on.",
        "Strip all up to </think> and keep the rest.",
        "Split on `</think>` first.",
        'The closing tag ("</think>") ends it.',
        "Like so:\n```\nnotes\n</think>\nanswer\n```",
    ],
)
def test_an_answer_that_mentions_the_tag_is_left_whole(decode, text):
    assert decode(completion(text)) == Reply(Outcome.ANSWERED, text, finish="stop")


@pytest.mark.parametrize(
    "reason",
    [
        *("content_filter", "refusal", "sensitive", "content_filter: PROHIBITED_CONTENT"),
        *("content_filtered", "guardrail_intervened", "SAFETY", "BLOCKLIST", "SPII", "JAILBREAK"),
        *("PROHIBITED_CONTENT", "MODEL_ARMOR", "ESCALATION", "IMAGE_SAFETY"),
    ],
)
def test_a_filters_finish_reason_is_a_block_that_keeps_the_partial_text(decode, reason):
    direct = decode(completion("Fir", reason))
    assert direct == Reply(Outcome.BLOCKED, "Fir", finish=reason, detail=reason)
    relayed = decode(reply_with("stop", {"native_finish_reason": reason}, content="Fir"))
    assert relayed == Reply(Outcome.BLOCKED, "Fir", finish="stop", detail=reason)


@pytest.mark.parametrize("reason", ["RECITATION", "LANGUAGE", "OTHER"])
def test_text_withheld_for_reasons_other_than_safety_is_marked(decode, reason):
    for body in (
        completion(None, f"content_filter: {reason}"),
        reply_with("content_filter", {"native_finish_reason": reason}),
    ):
        reply = decode(body)
        assert (reply.outcome, reply.detail) == (Outcome.BLOCKED, f"withheld: {reason}")


AZURE = {"hate": {"filtered": False}, "violence": {"filtered": True}}
DETECTED = {"protected_material_code": {"filtered": False, "detected": True}}
REFUSED = {"code": 403, "metadata": {"error_type": "refusal"}}


@pytest.mark.parametrize(
    ("body", "text", "detail"),
    [
        (reply_with(content=None, refusal="I can't."), "I can't.", "refusal"),
        (reply_with(content=[{"type": "refusal", "refusal": "No."}]), "No.", "refusal"),
        (
            reply_with("content_filter", {"content_filter_results": AZURE}, content="Fir"),
            "Fir",
            "content_filter: violence",
        ),
        (reply_with("error", {"error": REFUSED}, content="Fir"), "Fir", "refusal"),
        (completion("Fir", error=REFUSED), "Fir", "refusal"),
        ({"promptFeedback": {"blockReason": "SAFETY"}}, "", "SAFETY"),
    ],
)
def test_other_signals_in_a_200_are_blocks(decode, body, text, detail):
    reply = decode(body)
    assert (reply.outcome, reply.text, reply.detail) == (Outcome.BLOCKED, text, detail)


@pytest.mark.parametrize(
    "reason",
    ["length", "max_tokens", "MAX_TOKENS", "model_length", "model_context_window_exceeded"],
)
def test_a_reply_that_hit_the_cap_is_truncated(decode, reason):
    assert decode(completion("Fir", reason)) == Reply(Outcome.TRUNCATED, "Fir", finish=reason)
    relayed = reply_with("stop", {"native_finish_reason": reason}, content="Fir")
    assert decode(relayed).outcome is Outcome.TRUNCATED


def test_an_unclosed_think_block_is_truncated_whatever_the_finish_reason(decode):
    assert decode(completion("<think>Hm")) == Reply(Outcome.TRUNCATED, "", "Hm", "stop")


@pytest.mark.parametrize(
    "body",
    [
        *({}, {"choices": None}, {"choices": []}, {"choices": [{"finish_reason": "stop"}]}),
        *(completion(""), completion(None), completion(" \n"), completion([])),
        *(completion("", "end_turn"), completion("<think>Hm</think>")),
    ],
)
def test_no_text_and_no_signal_is_empty(decode, body):
    assert decode(body).outcome is Outcome.EMPTY


PLAIN = json.dumps(completion("Yes")).encode()


@pytest.mark.parametrize(
    "body",
    [
        b"\n\n  " + PLAIN,
        b": OPENROUTER PROCESSING\n\n: OPENROUTER PROCESSING\r\n" + PLAIN + b"\n: done\n",
        b"\xef\xbb\xbf" + PLAIN,
        *(completion("Yes", reason) for reason in (None, "eos", "other", "something_new")),
        completion("Yes", error={"message": "could not log the request"}),
        completion("Yes", usage="n/a", model=7, error=None, base_resp={"status_code": 0}),
        reply_with("stop", {"content_filter_results": DETECTED}, content="Yes"),
    ],
)
def test_an_oddity_does_not_cost_the_answer(decode, body):
    reply = decode(body)
    assert (reply.outcome, reply.text) == (Outcome.ANSWERED, "Yes")


def test_invalid_utf8_and_raw_control_characters_do_not_cost_the_answer(decode):
    assert decode(PLAIN.replace(b"Yes", b"caf\xc3 \n")).text == "caf\ufffd \n"


COUNTS = {"prompt_tokens": 1000, "completion_tokens": 500}
CACHE = {"prompt_tokens_details": {"cached_tokens": 400, "cache_write_tokens": 50}}


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        (
            COUNTS | CACHE | {"completion_tokens_details": {"reasoning_tokens": 300}},
            Usage(1000, 500, cached=400, cache_write=50, reasoning=300),
        ),
        (COUNTS | {"prompt_cache_hit_tokens": 400}, Usage(1000, 500, cached=400)),
        (
            COUNTS | {"completion_tokens": 200, "total_tokens": 1500},
            Usage(1000, 500, reasoning=300),
        ),
        (COUNTS | {"prompt_tokens_details": None, "total_tokens": 0}, Usage(1000, 500)),
        ({"prompt_tokens": "1000", "total_tokens": 1500.0}, Usage(1000, 500)),
        ({"prompt_tokens": -1, "completion_tokens": 5}, None),
        ({"prompt_tokens": 1000}, None),
        ({}, None),
        (None, None),
    ],
)
@pytest.mark.parametrize("finish", ["stop", "length", "content_filter"])
def test_usage_is_read_in_each_vendors_terms(decode, usage, expected, finish):
    assert decode(completion("Yes", finish, usage=usage)).usage == expected


@pytest.mark.parametrize(
    ("usage", "cost_usd"),
    [
        ({"cost": 0}, 0),
        ({"cost": 0.25, "is_byok": False, "cost_details": {"upstream_inference_cost": 2}}, 0.25),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}}, 2.25),
        ({"cost": 0.25, "is_byok": True}, None),
        ({"cost": float("nan")}, None),
        (COUNTS, None),
    ],
)
def test_a_reported_cost_is_whole_or_unknown(decode, usage, cost_usd):
    assert decode(completion("Yes", usage=usage)).cost_usd == cost_usd


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"total_tokens": 30},
        {"completion_tokens": None, "total_tokens": 30},
        {"prompt_tokens": "7"},
        {"prompt_tokens": -1},
        {"prompt_cache_hit_tokens": 3, "prompt_tokens_details": {"cached_tokens": 0}},
        {"prompt_tokens_details": {"cached_tokens": 2, "cache_write_tokens": 1}},
        {"prompt_tokens_details": None, "completion_tokens_details": {"reasoning_tokens": 4}},
        {"cost": 0},
        {"cost": -1},
        {"cost": 0.5, "is_byok": False},
        {"cost": 0.5, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}},
    ],
)
def test_the_quick_path_reads_a_bill_as_the_lenient_one_does(decode, more):
    choice = {"message": {"content": "Yes"}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 7, "completion_tokens": 9, "total_tokens": 16} | more
    body = {"choices": [choice], "usage": usage}
    # A second choice is never read, and keeps the body off the quick path.
    assert decode(body) == decode(body | {"choices": [choice, choice]})


def test_any_plain_answer_means_the_same_on_the_quick_path(decode):
    chance = random.Random(3)
    counts = [0, 0, 3, 7, 7, 16, 40, None, 2.0, True, 2**53]

    def some(**choices):
        return {k: chance.choice(among) for k, among in choices.items() if chance.random() < 0.2}

    for _ in range(600):
        shares = [some(cached_tokens=counts, cache_write_tokens=counts, reasoning_tokens=counts)]
        usage = {"prompt_tokens": 7, "completion_tokens": 9} | some(
            total_tokens=counts,
            prompt_cache_hit_tokens=counts,
            prompt_tokens_details=shares,
            completion_tokens_details=shares,
            cost=[0, 0.5, 1, None],
            is_byok=[True, False, None],
            speed=["fast", "standard"],
            service_tier=["priority", "standard"],
        )
        body = reply_with(content="Yes", **some(reasoning=["Hm", ""], reasoning_content=["So"]))
        body |= {"usage": usage} | some(
            model=["m", ""],
            provider=["Host", None],
            service_tier=["flex", "default", ""],
            serviceTier=[{"type": "priority"}],
            speed=["fast"],
            object=["chat.completion", "error"],
        )
        assert decode(body) == decode(body | {"choices": body["choices"] * 2}), body
