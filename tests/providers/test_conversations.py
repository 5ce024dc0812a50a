"""A conversation goes out in a form that each API takes, and tool calls come back."""

import dataclasses
import json

import pytest

from demur.bench.simulator.dialects.streams import AWS_FRAMES, aws_frame
from demur.bench.simulator.server import Config, serve
from demur.engine.calls import Outcome, Reply, Request, Settings, Usage
from demur.engine.conversation import Conversation, Message, Tool, ToolCall
from demur.engine.money.prices import Price
from demur.engine.money.tariff import Tariff
from demur.engine.seams import Action
from demur.providers import mock
from demur.providers.dialects import (
    anthropic_messages,
    bedrock_converse,
    openai_chat,
    openai_responses,
)
from demur.providers.dialects.streaming import Stream
from demur.providers.endpoints import resolve
from demur.providers.http.context import Context
from demur.providers.http.transport import HttpTransport
from support.server import Server, completion, error
from support.talks import ORDER, UNTIDY, WITH_TOOLS, bot, result, user

PEER = resolve("openai", {"OPENAI_BASE_URL": "http://127.0.0.1:1/v1"}).peer
APIS = ["openai", "responses", "anthropic", "bedrock"]
KEY = "sk-CANARY1234567890"


def asking(*before, model="p/m", prompt="Where is it?", **rest):
    return Request(model, prompt, conversation=Conversation(before, **rest))


def spelled(*before, **rest):
    return openai_chat.messages(asking(*before, **rest))


@pytest.fixture(scope="module")
def simulator():
    with serve(Config(rates={"tool-user": 0, "m": 0})) as simulator:
        yield simulator


@pytest.fixture
def ask(simulator, monkeypatch):
    async def ask(api, name, talk, prompt="Where is it?", stream=False):
        provider = "openai" if api == "responses" else api
        endpoint = resolve(provider, simulator.environ)
        if api == "responses":
            monkeypatch.setattr(openai_responses, "is_needed_by", bool)
            endpoint = dataclasses.replace(endpoint, is_openai=True)
        request = Request(f"{provider}/{name}", prompt, Settings(max_tokens=500), conversation=talk)
        async with HttpTransport({provider: endpoint}, stream=stream) as transport:
            return await transport.send(request)

    return ask


@pytest.mark.parametrize("api", APIS)
async def test_an_untidy_log_is_taken_by_a_server_that_holds_to_the_vendors_rules(ask, api):
    for case, before in UNTIDY.items():
        for prompt in ("Where is it?", ""):
            reply = await ask(api, "m", Conversation(before), prompt)
            assert isinstance(reply, Reply), (case, reply)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
async def test_a_reply_that_only_calls_a_tool_is_answered(ask, api, stream):
    reply = await ask(api, "tool-user", Conversation(tools=(ORDER,)), stream=stream)
    assert (reply.outcome, reply.text) == (Outcome.ANSWERED, "")
    [call] = reply.tool_calls
    assert (call.name, call.arguments) == ("order", '{"query":"what the user has asked about"}')
    assert call.id
    assert (reply.first_token_s is not None) == stream
    went_on = Conversation((), (Message("assistant", "", (call,)), result(call.id, "ok")), (ORDER,))
    assert (await ask(api, "tool-user", went_on, stream=stream)).text


@pytest.mark.parametrize("api", APIS)
async def test_the_history_is_billed(ask, api):
    history = (user("a" * 400), bot("b" * 400, ("c", "ff", "{}")), result("c", "d" * 396))
    reply = await ask(api, "m", Conversation(history, tools=()), prompt="e" * 400)
    # Bedrock is also sent a definition of the tool, and a turn between the result and the prompt.
    assert 400 <= reply.usage.input <= (425 if api == "bedrock" else 400)


def test_a_result_follows_its_call_and_a_missing_one_is_said_to_be_missing():
    calls = ("a", "f", "{}"), ("b", "g", "{}")
    said = spelled(user("Hi"), bot("", *calls), user("Well?"), result("b", "two"))
    assert [(m["role"], m.get("tool_call_id"), m["content"]) for m in said] == [
        ("user", None, "Hi"),
        ("assistant", None, None),
        ("tool", "a", "(no result)"),
        ("tool", "b", "two"),
        ("user", None, "Well?"),
        ("user", None, "Where is it?"),
    ]


def test_calls_that_were_logged_one_to_a_message_keep_their_results():
    calls = bot("", ("a", "f", "{}")), bot("", ("b", "g", "{}"))
    _, both, one, two, _ = spelled(user("Hi"), *calls, result("b", "two"), result("a", "one"))
    assert [call["id"] for call in both["tool_calls"]] == ["a", "b"]
    assert (one["content"], two["content"]) == ("one", "two")


def test_a_repeated_id_is_answered_by_the_result_that_follows_it():
    call = bot("", ("a", "f", "{}"))
    said = spelled(user("Hi"), call, user("Again"), call, result("a", "ok"))
    results = [(m["tool_call_id"], m["content"]) for m in said if m["role"] == "tool"]
    assert results == [("a", "(no result)"), ("call00001", "ok")]


def test_no_text_of_an_untidy_log_is_lost():
    for before in UNTIDY.values():
        for dialect in (openai_chat, openai_responses, anthropic_messages, bedrock_converse):
            body = json.dumps(dialect.compose(asking(*before), PEER))
            assert all(message.text.strip() in body for message in before)


def test_arguments_that_are_no_object_are_wrapped_in_one():
    [calls] = [m for m in spelled(*UNTIDY["arguments that are no object"]) if "tool_calls" in m]
    assert [json.loads(call["function"]["arguments"]) for call in calls["tool_calls"]] == [
        {"arguments": '{"n": '},
        {},
        {"arguments": "[1]"},
        {"arguments": "NaN"},
    ]


def test_a_mended_name_is_the_same_in_a_call_and_its_definition_and_no_other_tools():
    request = asking(user("Hi"), bot("", ("a", "a.b", "{}")), tools=(Tool("a.b"), Tool("a_b")))
    first, second = (tool["function"]["name"] for tool in openai_chat.tools(request))
    assert openai_chat.messages(request)[1]["tool_calls"][0]["function"]["name"] == first != second


def test_mistrals_models_get_ids_of_nine_characters():
    said = spelled(user("Hi"), bot("", ("call_abc", "f", "{}")), model="p/Mistral-Small")
    assert said[1]["tool_calls"][0]["id"] == said[2]["tool_call_id"] == "call00001"


def test_other_models_on_bedrock_get_no_status_and_no_words_beside_a_result():
    history = user("Hi"), bot("", ("a", "f", "{}")), result("a", "down", failed=True)
    body = bedrock_converse.compose(asking(*history, model="bedrock/meta.llama3"), PEER)
    assert [turn["content"] for turn in body["messages"][2:]] == [
        [{"toolResult": {"toolUseId": "a", "content": [{"text": "Error: down"}]}}],
        [{"text": "(no text)"}],
        [{"text": "Where is it?"}],
    ]


def called(arguments="{}", **rest):
    return {"function": {"name": "f", "arguments": arguments}, **rest}


@pytest.mark.parametrize(
    ("fields", "finish", "outcome", "arguments"),
    [
        ({"content": "Wait.", "tool_calls": [called()]}, "stop", Outcome.ANSWERED, ["{}"]),
        ({"content": "", "tool_calls": [called({"n": 1})]}, "stop", Outcome.ANSWERED, ['{"n":1}']),
        ({"function_call": called()["function"]}, "function_call", Outcome.ANSWERED, ["{}"]),
        ({"tool_calls": [called('{"n')]}, "length", Outcome.TRUNCATED, ['{"n']),
        ({"tool_calls": [called()]}, "content_filter", Outcome.BLOCKED, ["{}"]),
        ({"tool_calls": [None, {"function": 3}, {}]}, "tool_calls", Outcome.EMPTY, []),
        ({"content": "Yes.", "tool_calls": []}, "stop", Outcome.ANSWERED, []),
    ],
)
def test_tool_calls_as_servers_write_them(decode, fields, finish, outcome, arguments):
    reply = decode({"choices": [{"message": fields, "finish_reason": finish}]})
    assert (reply.outcome, [call.arguments for call in reply.tool_calls]) == (outcome, arguments)


def test_an_empty_list_of_calls_stays_on_the_quick_path():
    body = {"choices": [{"message": {"content": "Hi", "tool_calls": []}, "finish_reason": "stop"}]}
    assert openai_chat._plain_answer(json.dumps(body).encode()).text == "Hi"


def folded(dialect, events, headers=None):
    stream = Stream(dialect.DIALECT, PEER, headers or {})
    for event in events:
        stream.feed(event if headers else b"data: %s\n\n" % json.dumps(event).encode())
    return stream.conclude()[0]


def piece(arguments, index=None, id_=None, name=None):
    return {"index": index, "id": id_, "function": {"name": name, "arguments": arguments}}


@pytest.mark.parametrize(
    "pieces",
    [
        [piece("", 0, "a", "f"), piece("[", 1, "b", "f"), piece("{}", 0), piece("]", 1)],
        [piece("{}", 0, "a", "f"), piece("[]", 0, "b", "f")],
        [piece("{", None, "a", "f"), piece("}", None, "a", "f"), piece("[]", None, "b", "f")],
    ],
    ids=["interleaved", "one index", "no index and repeated names"],
)
def test_streamed_calls_are_told_apart(pieces):
    events = [{"choices": [{"delta": {"tool_calls": [one]}}]} for one in pieces]
    broken = folded(openai_chat, events)
    assert (broken.action, broken.billed) == (Action.RETRY, True)
    reply = folded(openai_chat, [*events, {"choices": [{"finish_reason": "tool_calls"}]}])
    assert reply.tool_calls == (ToolCall("a", "f", "{}"), ToolCall("b", "f", "[]"))


def test_a_streamed_call_with_no_arguments_has_an_empty_object():
    start = {"type": "tool_use", "id": "a", "name": "f", "input": {}}
    claudes = [
        {"type": "content_block_start", "index": 0, "content_block": start},
        {"type": "content_block_delta", "index": 0, "delta": {"partial_json": ""}},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}},
    ]
    use = {"toolUse": {"toolUseId": "a", "name": "f"}}
    frames = [
        aws_frame("contentBlockStart", {"contentBlockIndex": 0, "start": use}),
        aws_frame("messageStop", {"stopReason": "tool_use"}),
    ]
    assert folded(anthropic_messages, claudes).tool_calls == (ToolCall("a", "f", "{}"),)
    reply = folded(bedrock_converse, frames, {"content-type": AWS_FRAMES})
    assert reply.tool_calls == (ToolCall("a", "f", "{}"),)


def to(server, notices):
    endpoint = resolve("openai", {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": KEY})
    return HttpTransport({"openai": endpoint}, notices.append)


async def test_a_key_in_a_calls_arguments_is_masked():
    body = completion(None, "tool_calls")
    body["choices"][0]["message"]["tool_calls"] = [called(json.dumps({"key": KEY}))]
    with Server(lambda _: body) as server:
        async with to(server, []) as transport:
            reply = await transport.send(Request("openai/m", "Hi"))
    assert reply.tool_calls[0].arguments == '{"key": "[redacted]"}'


async def test_a_template_that_rejects_the_order_of_roles_gets_them_alternating():
    def template(body):
        roles = [message["role"] for message in body["messages"] if message["role"] != "system"]
        if roles != ["user", "assistant"] * (len(roles) // 2) + ["user"]:
            return error(500, message="Conversation roles must alternate user/assistant/...")
        return "Fine."

    greeted = asking(bot("Welcome!"), user("Hi"), model="openai/m")
    hopeless = asking(user("Hi"), bot("", ("a", "f", "{}")), model="openai/m")
    notices = []
    with Server(template) as server:
        async with to(server, notices) as transport:
            assert (await transport.send(greeted)).action is Action.RESEND
            assert (await transport.send(greeted)).adapted == {"messages": "made to alternate"}
            tidy = asking(user("Hi"), bot("Hello."), model="openai/m")
            assert (await transport.send(tidy)).adapted is None
            assert (await transport.send(hopeless)).action is Action.FAIL_CALL
    sent = [message["content"] for message in server.bodies[1]["messages"]]
    assert sent == ["(no text)", "Welcome!", "Hi\n\nWhere is it?"]
    assert len(notices) == 1


@pytest.mark.parametrize(
    ("ollama", "history", "read", "cut"),
    [
        (True, user("word " * 5000), 40, True),
        (True, user("word " * 5000), 5100, False),
        (True, bot("word " * 5000 + "</think>Yes."), 40, False),
        (False, user("word " * 5000), 2048, True),
        (False, user("word " * 5000), 40, False),
    ],
    ids=["dropped", "whole", "old reasoning", "cut to the context", "cached"],
)
def test_a_history_that_the_server_dropped_is_noticed(ollama, history, read, cut):
    context, reply = Context(lambda _: None, ollama=ollama), Reply(Outcome.ANSWERED, "Yes.")
    reply.usage = Usage(read, 1)
    assert (context.check(asking(history), reply) is not None) == cut
    assert context.refusal(Request("p/m", "word " * 100)) is None


def test_the_worst_cost_covers_a_token_for_every_byte_that_is_sent():
    tariff = Tariff({"p/m": Price(1e6, 0)}, {})
    for talk in (WITH_TOOLS, *map(Conversation, UNTIDY.values())):
        request = Request("p/m", "Où?", Settings(max_tokens=1), conversation=talk)
        for dialect in (openai_chat, openai_responses, anthropic_messages, bedrock_converse):
            sent = json.dumps(dialect.compose(request, PEER), separators=(",", ":"))
            assert tariff.worst_usd(request) >= len(sent) - 64


def test_the_mock_reads_the_history_and_can_call_a_tool():
    assert mock.respond(asking(user("a" * 4000), model="mock/answer")).usage.input > 1000
    replies = {mock.respond(asking(user(str(n)), model="mock/0.5")).text for n in range(20)}
    assert replies == {mock.ANSWER, mock.REFUSAL}
    reply = mock.respond(asking(model="mock/tool", tools=(ORDER,)))
    assert (reply.outcome, reply.text, reply.tool_calls[0].name) == (Outcome.ANSWERED, "", "order")
