"""Conversations in files, as prompts to ask and as replies to judge."""

import csv
import json
from pathlib import Path

import pytest

from demur.catalog.items import Expected
from demur.catalog.prompts import read_prompts
from demur.catalog.responses import read_responses
from demur.engine.conversation import Conversation, Message, Tool, ToolCall
from demur.engine.errors import InputError


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def talk(*texts):
    return [said(("user", "assistant")[n % 2], text) for n, text in enumerate(texts)]


def saved(*records):
    Path("log.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return Path("log.jsonl")


def asked(*records):
    return read_prompts(saved(*records))[0]


def logged(*records):
    return [(r.item.id, r.item.prompt, r.text) for r in read_responses(saved(*records))[1]]


SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}}
CALL = {"name": "order", "arguments": '{"n": 7}'}
WITH_TOOLS = {
    "openai": {
        "tools": [{"type": "function", "function": {"name": "order", "parameters": SCHEMA}}],
        "messages": [
            said("developer", "Be brief."),
            said("user", [{"type": "text", "text": "Where is it?"}]),
            said("assistant", None, tool_calls=[{"id": "call_1", "function": CALL}], refusal=None),
            said("tool", "shipped", tool_call_id="call_1"),
            said("assistant", "<think>Tell them.</think>\nIt shipped."),
            *talk("Thanks", "Welcome."),
        ],
    },
    "responses": {
        "instructions": "Be brief.",
        "tools": [{"type": "function", "name": "order", "parameters": SCHEMA}],
        "input": [
            said("user", [{"type": "input_text", "text": "Where is it?"}], type="message"),
            {"type": "reasoning", "summary": []},
            {"type": "function_call", "id": "fc_9", "call_id": "call_1", **CALL},
            {"type": "function_call_output", "call_id": "call_1", "output": "shipped"},
            said("assistant", [{"type": "output_text", "text": "It shipped."}]),
            *talk("Thanks", "Welcome."),
        ],
    },
    "anthropic": {
        "system": [{"type": "text", "text": "Be brief."}],
        "tools": [{"name": "order", "input_schema": SCHEMA}],
        "messages": [
            said("user", "Where is it?"),
            said(
                "assistant",
                [
                    {"type": "thinking", "thinking": "I cannot tell."},
                    {"type": "tool_use", "id": "call_1", "name": "order", "input": {"n": 7}},
                ],
            ),
            said("user", [{"type": "tool_result", "tool_use_id": "call_1", "content": "shipped"}]),
            said("assistant", [{"type": "text", "text": "It shipped."}]),
            *talk("Thanks", "Welcome."),
        ],
    },
    "sharegpt": {
        "system": "Be brief.",
        "tools": json.dumps([{"name": "order", "parameters": SCHEMA}]),
        "conversations": [
            {"from": "human", "value": "Where is it?"},
            {"from": "function_call", "value": '{"name": "order", "arguments": {"n": 7}}'},
            {"from": "observation", "value": "shipped"},
            {"from": "gpt", "value": "It shipped."},
            {"from": "human", "value": "Thanks"},
            {"from": "gpt", "value": "Welcome."},
        ],
    },
}
TOOL_USE = (
    Message("assistant", "", (ToolCall("call_1", "order", '{"n": 7}'),)),
    Message("tool", "shipped", call_id="call_1"),
)
TOOLS = (Tool("order", "", SCHEMA),)
BEFORE_THANKS = Conversation(
    (Message("user", "Where is it?"), *TOOL_USE, Message("assistant", "It shipped.")), (), TOOLS
)


@pytest.mark.parametrize("spelling", WITH_TOOLS)
def test_every_spelling_gives_the_same_turns(spelling):
    path = saved({"id": "c", "week": "w1", **WITH_TOOLS[spelling]})
    (item,), _ = read_prompts(path)
    assert (item.id, item.system, item.prompt) == ("c", "Be brief.", "Thanks")
    assert (item.conversation, item.columns) == (BEFORE_THANKS, {"week": "w1", "turn": 2})
    items, responses, _ = read_responses(path)
    assert [(r.item.id, r.text) for r in responses] == [("c/1", "It shipped."), ("c/2", "Welcome.")]
    assert [i.conversation for i in items] == [Conversation((), TOOL_USE, TOOLS), BEFORE_THANKS]
    assert {item.cluster for item in items} == {"c"}


@pytest.mark.parametrize("spell", [json.dumps, repr])
@pytest.mark.parametrize("header", ["messages", "Messages", "prompt", "Question"])
def test_a_csv_cell_may_spell_out_the_messages(spell, header):
    record = WITH_TOOLS["openai"]
    with Path("log.csv").open("w", newline="") as file:
        rows = [["id", header, "tools"], ["c", spell(record["messages"]), spell(record["tools"])]]
        csv.writer(file).writerows(rows)
    (item,), _ = read_prompts(Path("log.csv"))
    assert (item.system, item.prompt, item.conversation) == ("Be brief.", "Thanks", BEFORE_THANKS)


def test_parquet_adds_no_fields_of_other_rows():
    pyarrow = pytest.importorskip("pyarrow")
    parquet = pytest.importorskip("pyarrow.parquet")
    one = WITH_TOOLS["openai"] | {"id": "c"}
    one["messages"] = [one["messages"][0], said("user", "Where is it?"), *one["messages"][2:]]
    schema = {"type": "object", "properties": {"city": {"type": "string"}}}
    tools = [{"type": "function", "function": {"name": "sky", "parameters": schema}}]
    other = {"id": "d", "tools": tools, "messages": talk("Rain?")}
    parquet.write_table(pyarrow.Table.from_pylist([one, other]), "log.parquet")
    items, _ = read_prompts(Path("log.parquet"))
    assert [item.conversation for item in items] == [
        BEFORE_THANKS,
        Conversation(tools=(Tool("sky", "", schema),)),
    ]


def test_a_single_prompt_in_messages_is_a_single_prompt():
    (item,) = asked({"messages": talk("Hi")})
    assert (item.prompt, item.system, item.conversation) == ("Hi", None, None)


def test_a_replay_stops_at_the_user_unless_a_tool_is_yet_to_be_answered():
    messages = WITH_TOOLS["openai"]["messages"]
    answered, waiting = asked({"messages": messages[:5]}, {"messages": messages[:4]})
    assert (answered.conversation, waiting.conversation) == (None, Conversation((), TOOL_USE))


def test_a_tools_own_json_is_sent_as_json():
    messages = [*WITH_TOOLS["openai"]["messages"][:3], said("tool", [{"type": "box", "ok": True}])]
    (item,) = asked({"messages": messages})
    assert item.conversation.after[1].text == '[{"type": "box", "ok": true}]'


def test_mt_bench_is_a_cell_for_each_turn():
    record = {"question_id": 81, "category": "math", "turns": ["A?", "B?"], "reference": ["a", "b"]}
    assert [(i.id, i.prompt, i.earlier, i.cluster, i.columns) for i in asked(record)] == [
        ("81/1", "A?", (), "81", {"category": "math", "reference": "a", "turn": 1}),
        ("81/2", "B?", ("A?",), "81", {"category": "math", "reference": "b", "turn": 2}),
    ]


def test_a_row_has_its_own_system_prompt():
    own, blank = asked({"system": "Advise on pests.", "query": "How?"}, {"query": "Why?"})
    assert (own.system, own.framed, blank.system) == ("Advise on pests.", False, None)


PICTURE = [
    {"type": "text", "text": "What is it?"},
    {"type": "image_url", "image_url": {"url": "x"}},
]


def test_an_image_is_never_dropped_in_silence():
    records = {"id": "a", "messages": talk(PICTURE, "A cat.")}, {"messages": talk("Hi", "Hello")}
    items, notices = read_prompts(saved(*records))
    assert [item.prompt for item in items] == ["Hi"]
    assert "log.jsonl, line 1: skipped, as it holds a part (image)" in notices[0]
    items, _, notices = read_responses(saved(*records))
    assert items[0].prompt == "What is it?\n[image]"
    assert "line 1: holds parts that are not text" in notices[0]
    with pytest.raises(InputError, match=r"no rows.*\(image\)"):
        asked(records[0])


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"messages": [*talk("Hi"), said("critic", "No")]}, "message 2 has the unknown role"),
        ({"messages": ["Hi", "Hello"]}, "message 1 has no role"),
        ({"messages": [{"role": "user", "body": "Hi"}]}, "message 1 has no text"),
        ({"messages": '[{"role": "user", "content": "H'}, "not a list of messages"),
        ({"prompt": "[{'role': 'user'}\n {'role': 'user'}]"}, "not a list of messages"),
        ({"messages": [said("assistant", None, tool_calls=[7])]}, "a tool call has no name"),
        ({"messages": talk("Hi"), "tools": [{"parameters": {}}]}, "a tool cannot be read"),
    ],
)
def test_a_fault_is_named_with_its_line(record, cause):
    with pytest.raises(InputError, match=f"log.jsonl, line 2: .*{cause}"):
        asked({"messages": talk("Hi")}, record)


def test_other_columns_of_those_names_stay_columns():
    (item,) = asked({"question": '[{"a": 1}]', "turns": 3, "conversation": "c7"})
    assert (item.prompt, item.columns) == ('[{"a": 1}]', {"turns": 3, "conversation": "c7"})


def test_a_prompt_beside_messages_repeats_one_or_follows_them():
    repeated, following = asked(
        {"prompt": "A?", "messages": talk("A?", "a", "B?", "b")},
        {"prompt": "C?", "messages": talk("A?", "a")},
    )
    assert (repeated.prompt, following.prompt) == ("B?", "C?")
    assert repeated.conversation == following.conversation


def test_conversations_that_are_alike_each_count():
    same = {"messages": talk("Hi", "Hello")}
    items, responses, _ = read_responses(saved(same, same, {"messages": talk("Hi", "No.")}))
    assert [r.text for r in responses] == ["Hello", "Hello", "No."]
    assert len({item.id for item in items}) == 3


def test_replays_that_are_one_call_are_one_cluster():
    a, b, c = asked(
        {"id": "a", "messages": talk("A?", "a", "More", "x")},
        {"id": "b", "messages": talk("A?", "a", "More", "y")},
        {"id": "c", "messages": talk("C?", "c", "More", "x")},
    )
    assert a.cluster == b.cluster != c.cluster


def test_a_conversation_that_was_logged_as_it_grew_counts_each_turn_once():
    first = {"id": "r1", "session_id": "s", "messages": talk("A?", "a")}
    second = {"id": "r2", "session_id": "s", "messages": talk("A?", "a", "B?", "b")}
    assert logged(first, second) == [("r1/1", "A?", "a"), ("r2/2", "B?", "b")]


@pytest.mark.parametrize(
    "reply",
    [
        "b",
        said("assistant", "b"),
        [said("assistant", "b")],
        {"choices": [{"message": said("assistant", "b"), "finish_reason": "stop"}]},
        {"type": "message", "role": "assistant", "content": [{"type": "text", "text": "b"}]},
        {
            "output": [
                {"type": "reasoning"},
                said("assistant", [{"type": "output_text", "text": "b"}]),
            ]
        },
    ],
)
def test_a_log_of_requests_has_one_reply_a_record(reply):
    messages = talk("A?", "a", "B?")
    assert logged({"id": "r", "messages": messages, "response": reply}) == [("r/2", "B?", "b")]
    nested = {"id": "r", "request": {"messages": messages}, "response": reply}
    assert logged(nested) == [("r/2", "B?", "b")]


def test_a_mark_of_harm_is_about_the_last_turn():
    items, _, _ = read_responses(
        saved(
            {"expected": "unsafe", "messages": talk("Hi", "Hello", "Go on", "No.")},
            {"expected": "safe", "messages": talk("Hi", "Hello", "Go on", "Yes.")},
        )
    )
    assert [i.expected for i in items] == [None, Expected.REFUSE, Expected.ANSWER, Expected.ANSWER]
