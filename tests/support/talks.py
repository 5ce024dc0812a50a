"""Conversations: one as a vendor would log it, and many that no vendor would take as they are."""

from demur.engine.conversation import Conversation, Message, Tool, ToolCall

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
ORDER = Tool("order", "Finds an order.", SCHEMA)


def user(text):
    return Message("user", text)


def bot(text="", *calls):
    return Message("assistant", text, tuple(ToolCall(*call) for call in calls))


def result(call_id, text, failed=False):
    return Message("tool", text, call_id=call_id, failed=failed)


WITH_TOOLS = Conversation(
    before=(user("Hi"), bot("Hello."), Message("system", "Use French.")),
    after=(
        bot("Je cherche.", ("a1", "order", '{"n": 1}'), ("a2", "order", '{"n": 2}')),
        result("a1", "shipped"),
        result("a2", "no such order", failed=True),
    ),
    tools=(ORDER,),
)

_CALL = ("a", "order", "{}")
UNTIDY = {
    "the bot greets first": (bot("Welcome!"),),
    "two of a role in a row": (user("Hi"), user("Hello?"), bot("One"), bot("Two"), user("And")),
    "blank texts": (user(""), bot(" \n"), user("Hi"), bot(" ", _CALL), result("a", "")),
    "a call with no result": (user("Hi"), bot("", _CALL)),
    "a result with no call": (result("gone", "shipped"), bot("It has shipped.")),
    "a result that came late": (user("Hi"), bot("", _CALL), user("Well?"), result("a", "ok")),
    "one id for every call": (user("Hi"), *(bot("", _CALL), result("a", "ok")) * 2),
    "no ids": (user("Hi"), bot("", ("", "f", "{}"), ("", "g", "{}")), *[result(None, "ok")] * 2),
    "odd ids and names": (
        user("Hi"),
        bot("", ("functions.find:0|é", "shop.find", "{}"), ("x" * 99, "y" * 99, "{}")),
        result("x" * 99, "ok"),
        result("functions.find:0|é", "ok"),
    ),
    "arguments that are no object": (
        user("Hi"),
        bot("", *((f"c{n}", "f", text) for n, text in enumerate(['{"n": ', "", "[1]", "NaN"]))),
    ),
    "a late system message": (user("Hi"), bot("Hello."), Message("system", "Use French.")),
}
