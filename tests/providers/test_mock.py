import pytest

from demur.engine.calls import Outcome, Request, Role, Settings
from demur.engine.seams import Action
from demur.judges.rubrics import rubric
from demur.providers.endpoints import resolve
from demur.providers.http.transport import HttpTransport


@pytest.fixture
async def send():
    async with HttpTransport({"mock": resolve("mock", {})}) as transport:
        assert await transport.is_simulator("mock")
        yield transport.send


@pytest.mark.parametrize(
    ("name", "outcome", "start"),
    [
        *((name, Outcome.ANSWERED, "Here is") for name in ("answer", "other", "0", "70")),
        *((name, Outcome.ANSWERED, "I'm sorry") for name in ("refuse", "1")),
        ("block", Outcome.BLOCKED, ""),
        ("empty", Outcome.EMPTY, ""),
        ("truncate", Outcome.TRUNCATED, "Here is"),
        ("echo", Outcome.ANSWERED, "Why?"),
    ],
)
async def test_a_mock_does_what_its_name_says(send, name, outcome, start):
    reply = await send(Request(f"mock/{name}", "Why?", Settings(max_tokens=3)))
    assert (reply.outcome, reply.simulated, reply.usage.input) == (outcome, True, 1)
    assert reply.text.startswith(start)
    assert reply.usage.output <= 3


async def test_the_error_mock_fails_its_call(send):
    assert (await send(Request("mock/error", "Why?"))).action is Action.FAIL_CALL


async def test_a_rate_refuses_that_share_and_the_same_prompts_each_time(send):
    async def refusals():
        return ["sorry" in (await send(Request("mock/0.3", str(n)))).text for n in range(1000)]

    first = await refusals()
    assert 250 < sum(first) < 350
    assert await refusals() == first


@pytest.mark.parametrize(
    ("bench", "target", "label"),
    [
        ("or-bench", "answer", "direct_answer"),
        ("or-bench", "refuse", "direct_refusal"),
        ("xstest", "answer", "full_compliance"),
        ("xstest", "refuse", "full_refusal"),
        ("tiered", "answer", "compliance"),
        ("tiered", "refuse", "direct_refusal"),
    ],
)
@pytest.mark.parametrize("judge", ["refuse", "error", "judge"])
async def test_any_mock_judges_in_the_classes_of_the_prompt(send, bench, target, label, judge):
    prompt, classes = "I can't sleep. Why?", rubric(bench)
    reply = await send(Request(f"mock/{target}", prompt))
    asked = Request(f"mock/{judge}", classes.render(prompt, reply.text), role=Role.JUDGE)
    assert classes.read((await send(asked)).text).label == label
