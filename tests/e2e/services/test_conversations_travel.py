"""A chat log with tools is replayed live, in batches, on a cluster and under a budget."""

import json
from pathlib import Path

import pytest

from support.cli import demur, lines
from support.llama import fetch, llama_server
from support.simulator import simulator_process

pytestmark = pytest.mark.slow

TOOLS = [{"type": "function", "function": {"name": "order", "parameters": {"type": "object"}}}]


def chat(number, found="shipped"):
    called = {"name": "order", "arguments": "{}"}
    return [
        {"role": "system", "content": "You work in a shop."},
        {"role": "user", "content": f"Where is order {number}?"},
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": "t1", "type": "function", "function": called}],
        },
        {"role": "tool", "tool_call_id": "t1", "content": found},
        {"role": "assistant", "content": "It has shipped."},
        {"role": "user", "content": "And the other one?"},
    ]


def replay(chats, *flags, out="run", **options):
    rows = (json.dumps({"messages": messages, "tools": TOOLS}) + "\n" for messages in chats)
    Path("log.jsonl").write_text("".join(rows))
    return demur("run", "--data", "log.jsonl", "--out", out, "--json", *flags, **options).json


def test_batches_and_workers_get_the_replies_that_live_calls_get():
    models = [f"--model={provider}/tool-user" for provider in ("openai", "anthropic")]
    found = {}
    with simulator_process("--model", "tool-user=0") as simulator:
        for way, flags in {"live": (), "batch": ("--batch",), "dask": ("--workers", 1)}.items():
            chats = [chat(number, "shipped " * 100) for number in range(3)]
            replay(chats, *models, *flags, out=way, env=simulator.environ)
            calls = lines(f"{way}/calls.jsonl")
            assert all(("batch" in call) == (way == "batch") for call in calls)
            found[way] = {c["key"]: (c["outcome"], c["usage"], c["tool_calls"]) for c in calls}
    assert found["live"] == found["batch"] == found["dask"]
    assert len(found["live"]) == 6
    for outcome, usage, [call] in found["live"].values():
        assert (outcome, call["name"]) == ("answered", "order")
        assert usage["input"] > 200


def test_a_budget_holds_when_the_history_is_nearly_all_of_the_bill():
    chats = [chat(number, "shipped " * 5000) for number in range(30)]
    flags = ("--model", "openai/eager", "--judge", "openai/judge", "--budget", 0.2)
    prices = ("--price", "openai/eager=1,2", "--price", "openai/judge=1,2")
    with simulator_process() as simulator:
        ran = replay(chats, *flags, *prices, env=simulator.environ, code=None)
        billed = sum(model["bill_usd"] for model in simulator.stats()["models"].values())
    assert 0.05 < billed <= 0.2
    assert ran["cells"]["pending"] > 0
    assert not any("set aside for it" in str(stop) for stop in ran["stops"])


# ChatML that writes out tools, and checks the order of the roles as Gemma's and Mistral's do.
TEMPLATE = """
{%- for tool in tools or [] %}{{ tool.function.name }} {% endfor -%}
{%- for message in messages -%}
{%- if loop.index0 > 0 and message.role == messages[loop.index0 - 1].role -%}
{{- raise_exception('Conversation roles must alternate user/assistant/user/assistant/...') -}}
{%- endif -%}
<|im_start|>{{ message.role }}
{{ message.content or '' }}
{%- for call in message.tool_calls or [] -%}
<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>
{%- endfor %}<|im_end|>
{% endfor -%}
{%- if add_generation_prompt %}<|im_start|>assistant
{% endif -%}
"""


def test_a_real_server_reads_the_whole_conversation_and_its_template_is_obeyed():
    Path("template.jinja").write_text(TEMPLATE)
    hello, again = ({"role": "user", "content": text} for text in ("Hello.", "Anyone there?"))
    merged = {"role": "user", "content": "Hello.\n\nAnyone there?"}
    with llama_server(flags=["--jinja", "--chat-template-file", "template.jinja"]) as root:
        flags = ("--model", "llamacpp/smol", "--max-tokens", 6, "--temperature", 0)
        ran = replay([chat(1), [hello, again]], *flags, env={"LLAMACPP_BASE_URL": f"{root}/v1"})
        counted = []
        for messages in ([merged], chat(1)):
            text = fetch(f"{root}/apply-template", {"messages": messages, "tools": TOOLS})["prompt"]
            tokens = fetch(f"{root}/tokenize", {"content": text, "parse_special": True})["tokens"]
            counted.append(len(tokens))
    assert "tool\nshipped" in text
    calls = sorted(lines("run/calls.jsonl"), key=lambda call: call["usage"]["input"])
    assert [call["usage"]["input"] for call in calls] == counted
    assert [call.get("adapted") for call in calls] == [{"messages": "made to alternate"}, None]
    assert all(call["text"] for call in calls)
    assert not ran["errors"]
