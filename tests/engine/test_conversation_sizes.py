"""The engine counts a whole conversation, and takes a tool call for an answer."""

import asyncio

import pytest

from demur.engine.calls import FollowUp, Outcome, Reply, Request, Settings, Usage
from demur.engine.conversation import Conversation, Tool, ToolCall
from demur.engine.money.prices import Price
from demur.engine.money.tariff import Tariff
from demur.engine.room import room_shown
from demur.engine.seams import Action, Failure
from support.engine import Rig, answered, in_virtual_time
from support.talks import bot, result, user

LONG = "é" * 20_000
CAPPED = Settings(max_tokens=100)


@pytest.mark.parametrize(
    "talk",
    [
        Conversation(before=(user(LONG),)),
        Conversation(after=(bot("", ("a", "f", LONG)),)),
        Conversation(after=(result("a", LONG),)),
        Conversation(tools=(Tool("f", LONG),)),
        Conversation(tools=(Tool("f", "", {"description": LONG}),)),
    ],
)
def test_every_part_counts_in_the_worst_cost_of_a_call_and_of_its_judging(talk):
    tariff = Tariff({"p/a": Price(1e6, 0)}, {})
    request = Request("p/a", "Hi", CAPPED, conversation=talk)
    assert 40_000 < tariff.worst_usd(request) < 42_000
    assert 40_000 < tariff.sequel_worst_usd(request, FollowUp("p/a", 0, 1)) < 43_000


@in_virtual_time
async def test_a_token_limit_paces_by_the_history():
    rig = Rig(lambda _: answered(), tpm={"p": 10_000})
    talk = Conversation((user("a" * 20_000),))
    await asyncio.gather(*(rig.call(Request("p/a", str(n), conversation=talk)) for n in range(9)))
    # 45,000 tokens, of which a minute's worth may go at once.
    assert rig.times[-1] - rig.times[0] >= 3 * 60


@in_virtual_time
async def test_conversations_that_end_in_the_same_words_are_different_prompts():
    rig = Rig(lambda request: Failure(Action.RETRY, "500") if request.conversation else answered())
    await rig.call(Request("p/a", "Hi"))
    for n in range(2):
        await rig.call(Request("p/a", "Thanks", conversation=Conversation((user(str(n)),))))
    assert len(rig.caller.patience.records["p/a"].failing) == 2


@pytest.mark.parametrize("outcome", [Outcome.ANSWERED, Outcome.TRUNCATED])
async def test_a_tool_call_is_bought_once_and_given_no_room(outcome):
    calls = (ToolCall("a", "f", "{"),)
    rig = Rig(lambda _: Reply(outcome, usage=Usage(5, 100), tool_calls=calls))
    reply = await rig.call(Request("p/a", "Hi", CAPPED, roomy=True))
    assert (reply.outcome, reply.tool_calls, len(rig.sent)) == (outcome, calls, 1)
    assert room_shown(reply) is None
