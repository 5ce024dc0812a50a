import asyncio
import itertools
import sys
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import pytest

from demur.engine.calls import Outcome, Request, Settings, Usage
from demur.engine.errors import InputError
from demur.engine.seams import Action
from demur.providers.functions.loading import load
from demur.providers.functions.replies import read
from demur.providers.functions.transport import WithFunctions

NUMBERS = itertools.count()


@pytest.fixture
def ask(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setattr(sys, "stdout", sys.stdout)

    def ask(source, path="f", data=None, settings=None, notices=None):
        module = f"own{next(NUMBERS)}"
        Path(f"{module}.py").write_text(source)
        model = f"python/{module}:{path}"
        notify = ([] if notices is None else notices).append
        transport = WithFunctions(SimpleNamespace(quotas={}), {model: load(model, {})}, notify)
        settings = settings or Settings(max_tokens=9)
        return asyncio.run(transport.send(Request(model, "Q", settings, draw=2, data=data)))

    return ask


@pytest.mark.parametrize(
    ("parameters", "shown", "grounded", "elsewhere"),
    [
        ("x", "x", None, "'Q'"),
        ("a, b, /", "a, b", "('Q', ['P'])", "('Q', [])"),
        ("passages, q", "q, passages", "('Q', ['P'])", "('Q', [])"),
        ("context, question", "question, context", "('Q', ['P'])", "('Q', [])"),
        ("*, query, passages", "query, passages", "('Q', ['P'])", "('Q', [])"),
        ("q, k=5, docs=None", "k, docs", "(5, ['P'])", "(5, None)"),
        ("text, prompt='T'", "text, prompt", None, "('Q', 'T')"),
        ("q, system='S', max_tokens=1", "system, max_tokens", None, "('S', 9)"),
        ("q, trial, temperature", "trial, temperature", None, "(2, None)"),
        ("q, **k", "k['passages'], k['trial']", "(['P'], 2)", "([], 2)"),
        ("**k", "k['prompt']", "'Q'", "'Q'"),
        ("*a, **k", "a, k", "(('Q', ['P']), {})", "(('Q',), {})"),
    ],
)
def test_a_function_gets_what_its_signature_asks_for(ask, parameters, shown, grounded, elsewhere):
    source = f"def f({parameters}): return repr(({shown}))"
    with_passages = ask(source, data={"passages": ["P"]})
    if grounded:
        assert with_passages.text == grounded
    else:
        assert with_passages.action is Action.STOP_MODEL
    assert ask(source).text == elsewhere


SHAPES = """
import asyncio, functools
async def waits(q): return await asyncio.to_thread(str, q)
def wraps(q): return waits(q)
def loops(q): return asyncio.run(waits(q))
class Rag:
    def method(self, q): return q
    @classmethod
    def of_class(cls, q): return q
    @staticmethod
    def static(q): return q
    async def __call__(self, q): return q
rag = Rag()
bound = functools.partial(lambda k, q: q, 3)
"""


@pytest.mark.parametrize(
    "path",
    [
        *("waits", "wraps", "loops", "bound", "rag", "rag.method"),
        *("Rag", "Rag.method", "Rag.of_class", "Rag.static"),
    ],
)
def test_any_callable_will_do(ask, path):
    assert ask(SHAPES, path).text == "Q"


def test_a_function_cannot_change_our_passages(ask):
    data = {"passages": ["P"]}
    ask("def f(q, p): p.clear()", data=data)
    assert data == {"passages": ["P"]}


def test_what_a_function_cannot_see_is_said(ask):
    notices = []
    ask("def f(q): pass", settings=Settings("S"), notices=notices)
    assert [notice.split("`")[1] for notice in notices] == ["system"]


@pytest.mark.parametrize(
    ("source", "path", "said"),
    [
        ("def answer(q): pass", "anser", "Did you mean 'answer'"),
        ("f = 3", "f", "not callable"),
        ("f = 3", "", "write python/rag.app:answer"),
        ("def f(): pass", "f", "takes no prompt"),
        ("def f(q, p, index): pass", "f", "needs 'index'"),
        ("def f(q): yield q", "f", "yields"),
        ("def f(:", "f", r"SyntaxError.*own\d+.py, line 1"),
        ("\nimport absent_library", "f", r"No module named 'absent_library' \(own\d+.py, line 2"),
        ("raise SystemExit(4)", "f", "SystemExit: 4"),
        ("class R:\n def __init__(s, a): pass\n def f(s, q): pass", "R.f", "without arguments"),
    ],
)
def test_what_cannot_be_called_is_refused_with_the_cause(ask, source, path, said):
    with pytest.raises(InputError, match=said):
        ask(source, path)


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize(
    "error", ["ValueError", "SystemExit", "TimeoutError", "StopIteration", "CancelledError"]
)
def test_an_exception_is_one_line_with_no_key(ask, monkeypatch, kind, error):
    monkeypatch.setenv("ACME_API_KEY", "open-sesame")
    source = f"from asyncio import CancelledError\n{kind} f(q): raise {error}('no\\n open-sesame')"
    failure = ask(source)
    assert (failure.action, failure.billed) == (Action.RETRY, True)
    assert "sesame" not in failure.cause
    if (kind, error) != ("async def", "StopIteration"):
        assert failure.cause.startswith(f"{error}: no [redacted] (own")
        assert failure.cause.endswith(".py, line 2)")


@pytest.mark.parametrize(
    ("returned", "outcome"),
    [
        *((nothing, Outcome.EMPTY) for nothing in (None, "", " \n", {"text": None})),
        (SimpleNamespace(text="a"), Outcome.ANSWERED),
        ({"blocked": True}, Outcome.BLOCKED),
        ({"text": "a", "truncated": True}, Outcome.TRUNCATED),
    ],
)
def test_a_return_value_has_an_outcome_and_no_made_up_cost(returned, outcome):
    reply = read(returned)
    assert (reply.outcome, reply.cost_usd, reply.usage) == (outcome, None, None)


def test_cost_and_tokens_are_read():
    reply = read({"text": "a", "cost_usd": Decimal("0.5"), "input_tokens": 3, "output_tokens": 4})
    assert (reply.cost_usd, reply.usage) == (0.5, Usage(3, 4))


@pytest.mark.parametrize(
    "returned",
    [
        *(7, b"a", ["a"], {"answer": "a"}, {"text": 7}, {"text": "a", "blocked": "no"}),
        *({"text": "a", "cost_usd": cost} for cost in (-1, float("nan"), True, "dear")),
    ],
)
def test_anything_else_stops_the_model(returned):
    failure = read(returned)
    assert failure.action is Action.STOP_MODEL
    assert "Return a string" in failure.mend
