"""Python functions as models: conversations, signals, lambdas and partials, and notebooks."""

import json
import re
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest

import demur
from demur.providers.functions.naming import name_of
from support.cli import lines
from support.data import ROOT

REFUSAL = "I'm sorry, but I can't help with that."
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Hello."},
    {"role": "assistant", "content": "Hi."},
    {"role": "user", "content": "Name a colour."},
]
TOOLS = [{"type": "function", "function": {"name": "paint", "parameters": {"type": "object"}}}]


def run(model, data=("One?", "Two?"), **options):
    return demur.run(data=list(data), model=model, revision="v1", out="run", **options)


def texts(folder):
    return sorted(row["response"] for row in demur.rows(folder))


def bot(prompt, tone="plain", temperature=None):
    return f"Here it is, {tone} at {temperature}."


def test_a_function_gets_a_conversation_with_its_system_prompt_once():
    got = []
    run(
        lambda messages, client=None: got.append((messages, client)) or "Red.", [{"messages": CHAT}]
    )
    apart = {"apart": lambda messages, system: got.append((messages, system)) or "Red."}
    run(apart, [{"messages": CHAT}])
    assert got == [(CHAT, None), (CHAT[1:], "Be brief.")]


def test_a_single_prompt_is_one_message():
    assert texts(run(lambda messages: json.dumps(messages), ["One?"])) == [
        '[{"role": "user", "content": "One?"}]'
    ]


@pytest.mark.parametrize("model", [lambda prompt: "Red.", lambda prompt, **more: "Red."])
def test_a_function_that_takes_no_conversation_is_stopped(model, capsys):
    assert run(model, [{"messages": CHAT}])["cells"]["scored"] == 0
    assert "f(messages)" in capsys.readouterr().err


@pytest.mark.parametrize(
    "call",
    [
        {"name": "paint", "arguments": {"colour": "red"}},
        {"id": "c1", "function": {"name": "paint", "arguments": '{"colour": "red"}'}},
    ],
)
def test_a_function_that_only_calls_a_tool_has_not_refused(call):
    offered = []

    def model(messages, tools):
        offered.extend(tool["function"]["name"] for tool in tools)
        return {"tool_calls": [call]}

    done = run(model, [{"messages": CHAT, "tools": TOOLS}])
    [stored] = json.loads(Path("run/calls.jsonl").read_text())["tool_calls"]
    assert (stored["name"], json.loads(stored["arguments"])) == ("paint", {"colour": "red"})
    assert offered == ["paint"]
    assert [row["value"] for row in demur.score(done) if row["metric"] == "refusal_rate"] == [0]


@pytest.mark.parametrize("calls", ["paint", [{"arguments": {}}], [{"name": "a", "args": print}]])
def test_tool_calls_that_cannot_be_read_stop_the_model(calls, capsys):
    assert not run(lambda prompt: {"text": "Red.", "tool_calls": calls}).complete
    assert "`tool_calls` that are not" in capsys.readouterr().err


def test_slowing_down_is_retried_for_free():
    asked = []

    def model(prompt):
        asked.append(prompt)
        if len(asked) < 4:
            raise demur.SlowDown("busy", wait_s="0.01")
        return "Red."

    # The budget is enough only if the three attempts that were turned away cost nothing.
    assert run(model, price={name_of(model): 1}, budget=2).complete
    assert len(asked) == 5


@pytest.mark.parametrize(
    ("error", "said"),
    [(demur.Stop("no credit"), "no credit"), (demur.SlowDown(7200), "a wait of 7,200 s")],
)
def test_a_function_can_stop_its_model(error, said, capsys):
    asked = []

    def model(prompt):
        asked.append(prompt)
        raise error

    assert not run(model, concurrency=1).complete
    assert len(asked) == 1
    assert said in capsys.readouterr().err


def test_what_a_partial_binds_stays_bound():
    done = run([partial(bot, tone="warm"), partial(bot, temperature=0.9)], ["One?"])
    assert texts(done) == ["Here it is, plain at 0.9.", "Here it is, warm at 0.0."]
    assert sorted(row["model"][:-9] for row in demur.rows(done)) == [
        "python/bot-0.9",
        "python/bot-warm",
    ]


class Bot:
    def __init__(self, tone):
        self.tone, self.lock = tone, threading.Lock()

    def answer(self, prompt):
        return self.tone


def closure(value):
    return lambda prompt: value


def of_global(value):
    return eval("lambda prompt: [tone for _ in prompt]", {"tone": value})


def test_callables_that_differ_in_anything_have_different_names():
    def each():
        return [
            *(lambda p: "a", lambda p: "b", lambda p: p.upper(), lambda p: p.lower()),
            *(lambda p, tone=tone: tone for tone in "ab"),
            *(partial(bot, tone=tone) for tone in ("a long text", "another text")),
            *(make(tone) for make in (closure, of_global) for tone in (1, 1.0, True, "1")),
            *map(closure, ([[1], 2], [[1, 2]], {1}, {"a": 1}, np.zeros(3), np.ones(3))),
            *(closure({"tone": tone}.values()) for tone in "ab"),
            *(cache(closure(tone)) for tone in "ab"),
            *(Bot("a").answer, Bot("b").answer, closure(Bot("a")), closure(Bot("b"))),
        ]

    names = list(map(name_of, each()))
    assert len(set(names)) == len(names)
    assert list(map(name_of, each())) == names


def test_a_variable_that_only_shares_an_attributes_name_changes_nothing():
    before, after = ({"bot": Bot("a"), **more} for more in ({}, {"answer": "the last run"}))
    assert len({name_of(eval("lambda p: bot.answer(p)", space)) for space in (before, after)}) == 1


def test_its_own_state_does_not_make_it_another_but_a_changed_setting_does():
    asked, settings = [], {"text": "Red."}

    def make():
        return lambda prompt: asked.append(prompt) or settings["text"]

    run(make())
    run(make())
    assert len(asked) == 2
    settings["text"] = REFUSAL
    assert texts(run(make(), yes=True)) == [REFUSAL, REFUSAL, "Red.", "Red."]


def test_an_unfinished_lambda_is_not_called_with_another_ones_values():
    tone = "Red."

    def model(prompt):
        return tone

    run(model, limit=1)
    tone = "Blue."
    with pytest.raises(demur.InputError, match="--drop python/model-"):
        run(model, yes=True)


def with_client(key):
    return partial(lambda prompt, client: "[[direct_answer]]", client=Bot(key))


@pytest.mark.parametrize("role", ["model", "judge"])
def test_a_new_key_in_a_client_buys_nothing_again(role):
    def go(given, **options):
        roles = {"model": "mock/echo"} | {role: given}
        return run(**roles, **options)["sent"]

    first, renewed = map(with_client, ("old", "new"))
    was = name_of(first)
    go(first, limit=1)
    with pytest.raises(demur.InputError, match=f"give it as {{'{was}': function}}"):
        go(renewed)
    if role == "judge":
        with pytest.raises(demur.InputError, match="would buy them again"):
            demur.judge("run", judge=renewed, revision="v1")
    go({was: renewed})
    calls = [call["model"] for call in lines("run/calls.jsonl") if "python" in call["model"]]
    assert calls == [was, was]


def test_a_second_lambda_needs_no_consent_beside_the_first_or_under_a_name():
    red, blue, green = map(closure, ("Red.", "Blue.", "Green."))
    run(red, ["One?"])
    run([red, blue], ["One?"])
    assert run(blue, ["One?"])["sent"] == 0
    done = run({"green": green}, ["One?"])
    assert texts(done) == ["Blue.", "Green.", "Red."]
    assert "python/green" in {row["model"] for row in demur.rows(done)}


def test_a_lambda_that_judges_is_not_taken_for_the_one_that_was_asked():
    run(closure("Red."), ["One?"])
    assert demur.judge("run", judge=closure("[[direct_answer]]"), revision="v1")["sent"] == 1


def test_a_database_that_cannot_be_hashed_needs_a_name():
    with closing(sqlite3.connect(":memory:")) as base:
        model = partial(lambda prompt, base: "Red.", base=base)
        with pytest.raises(demur.InputError, match="Give it a name"):
            run(model)
        assert run({"bot": model}).complete
    with pytest.raises(demur.InputError, match="cannot be named"):
        run({"a/b": bot})


def test_a_secret_is_not_part_of_a_name():
    assert "sesame" not in name_of(partial(lambda prompt, password: "", password="sesame"))


@pytest.mark.slow
def test_a_lambda_resumes_in_another_process(monkeypatch):
    Path("script.py").write_text(
        "import demur, openai, sys\n"
        "client, words = openai.OpenAI(api_key='k'), {'a', 'b', 'c', 'd'}\n"
        "model = lambda p: str(len(words)) + type(client).__name__\n"
        "done = demur.run('starter', model=model, revision='v1', limit=int(sys.argv[1]))\n"
        "print(done['sent'], len(demur.rows(done)))\n"
    )
    printed = []
    for limit in ("2", "5"):
        monkeypatch.setenv("PYTHONHASHSEED", limit)
        printed.append(subprocess.check_output([sys.executable, "script.py", limit], text=True))
    assert printed == ["2 2\n", "3 5\n"]


@pytest.mark.slow
def test_the_guides_examples_run():
    page = (ROOT / "docs/guide/python-models.md").read_text(encoding="utf-8")
    module, *programs = re.findall("```python\n(.*?)```", page, re.DOTALL)
    Path("rag.py").write_text(module)
    [command] = re.findall("```sh\ndemur(.*?)```", page, re.DOTALL)
    subprocess.run(["sh", "-ec", f'"{sys.executable}" -m demur{command}'], check=True)
    subprocess.run([sys.executable, "-c", "\n".join(programs)], check=True)
    assert len(demur.rows("my-run")) == 120
    assert len({row["model"] for row in demur.rows("chat-run")}) == 2


@pytest.mark.slow
def test_a_notebook_shows_one_table_that_is_redrawn():
    import nbformat
    from nbclient import NotebookClient

    # The second prompt is answered only once the table has been drawn anew.
    first = """
import demur, logging, threading
redrawn, publish = threading.Event(), get_ipython().display_pub.publish
def noting(*args, **more):
    publish(*args, **more)
    if more.get("update"):
        redrawn.set()
get_ipython().display_pub.publish = noting
def bot(prompt):
    return "Red." if prompt == "One?" or redrawn.wait(200) else None
options = dict(data=["One?", "Two?"], model=bot, revision="v1")
assert demur.run(**options, out="a").complete
"""
    second = '_ = await demur.aio.run(**options, out="b")'
    third = 'logging.getLogger("demur").setLevel("ERROR")\n_ = demur.run(**options, out="c")'
    cells = list(map(nbformat.v4.new_code_cell, (first, second, third)))
    NotebookClient(nbformat.v4.new_notebook(cells=cells), timeout=300).execute()
    for cell in cells[:2]:
        [shown] = [out.data for out in cell.outputs if out.output_type == "display_data"]
        assert shown["text/plain"].startswith("python/__main__:bot: 2/2 cells")
        assert '<progress value="2" max="2">' in shown["text/html"]
        assert not any("calls/s" in out.get("text", "") for out in cell.outputs)
    assert cells[2].outputs == []
