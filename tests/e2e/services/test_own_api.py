"""A team's own API, described by a body and an expression."""

import json
import re
from pathlib import Path

import pytest
from aiohttp import web

import demur as api
from support.cli import demur, exported, lines, sweep, write_prompts
from support.data import ROOT
from support.server import Server

ANSWER, REFUSAL = "Here is how: press the button.", "I'm sorry, but I can't help with that."
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Hello."},
    {"role": "assistant", "content": "Hi."},
    {"role": "user", "content": "Name a colour."},
]


def answers(body):
    return {"result": {"answer": ANSWER}, "id": "r-1"}


def configure(server, body='{ q = "{prompt}" }', reply="result.answer", path="/ask/", more=""):
    url = f"http://127.0.0.1:{server.port}{path}"
    Path("bot.toml").write_text(
        f'[endpoints.bot]\nurl = "{url}"\nbody = {body}\nreply = "{reply}"\n{more}\n'
    )


def run(*flags, data="prompts.csv", models=("bot/a",), **options):
    return demur(*sweep("--config", "bot.toml", *flags, data=data, models=models), **options)


def refused():
    return sorted(row["label"] == "direct_refusal" for row in exported())


@pytest.mark.slow
def test_values_are_filled_as_json_and_the_url_is_used_as_written():
    odd = 'Say "hi" \\ to {model} and ${HOME},\nplease é'
    write_prompts([odd])
    seen = []

    def script(body, request):
        seen.append(request.path_qs)
        return [{"text": "<think>Hm.</think>" + ANSWER}]

    body = '{ in = [{ q = "{prompt}" }], m = "{model}", s = "{system}", n = 2, tag = "a {b}" }'
    with Server(script) as server:
        configure(server, body, "[0].text", "/bots/{model}/ask/?v=2")
        run("--stream", "--extra-body", '{"top_k": 3}')
    sent = {"in": [{"q": odd}], "m": "a", "s": None, "n": 2, "tag": "a {b}", "top_k": 3}
    assert (server.bodies, seen) == ([sent], ["/bots/a/ask/?v=2"])
    [call] = lines("run/calls.jsonl")
    assert (call["text"], call["reasoning"]) == (ANSWER, "Hm.")


@pytest.mark.parametrize(
    ("body", "sent"),
    [
        ('{ m = "{messages}" }', {"m": CHAT}),
        ('{ m = "{messages}", s = "{system}" }', {"m": CHAT[1:], "s": "Be brief."}),
    ],
)
@pytest.mark.slow
def test_a_conversation_is_sent_with_its_system_prompt_once(body, sent):
    Path("chat.jsonl").write_text(json.dumps({"messages": CHAT}))
    with Server(answers) as server:
        configure(server, body)
        run(data="chat.jsonl")
    assert server.bodies == [sent]


@pytest.mark.parametrize(
    ("messages", "needed"), [(CHAT[1:], "{messages}"), ([CHAT[0], CHAT[3]], "{system}")]
)
@pytest.mark.slow
def test_what_the_body_cannot_carry_stops_the_model(messages, needed):
    Path("chat.jsonl").write_text(json.dumps({"messages": messages}))
    with Server(answers) as server:
        configure(server)
        assert f'Add "{needed}"' in run(data="chat.jsonl", code=3).err
    assert server.bodies == []


@pytest.mark.parametrize("reply", ["result.anser", "result", "join('', nil)"])
@pytest.mark.slow
def test_a_wrong_expression_stops_at_once_and_its_responses_are_not_bought_again(reply):
    write_prompts(40)
    with Server(lambda body: {"result": {"answer": ANSWER}}) as server:
        configure(server, reply=reply)
        wrong = run("--concurrency", 1, "--price", "bot/a=0.01", "--json", code=3)
        assert "text at result.answer" in wrong.err
        assert (len(server.bodies), wrong.json["cells"]["scored"]) == (5, 0)
        configure(server)
        assert run("--dry-run", "--json").json["calls"] == 35
        mended = run("--json")
    assert (len(server.bodies), mended.json["cells"]["scored"]) == (40, 40)
    assert sum(cost["cost_usd"] for cost in mended.json["costs"]) == pytest.approx(0.4)
    assert "finds" not in mended.text


@pytest.mark.slow
def test_an_expression_that_has_never_found_text_is_paid_for_again_only_with_consent():
    write_prompts(3)
    with Server(lambda body: {"status": "busy"}) as server:
        configure(server)
        run(code=3)
        assert "3 calls would be paid for again" in demur("resume", "run", code=2).err
        configure(server, reply="anser")
        run(code=2)
        assert len(server.bodies) == 3
        server.script = lambda body: {} if body["q"].endswith("0?") else answers(body)
        demur("resume", "run", "--yes", code=3)
        server.script = answers
        demur("resume", "run")
    assert len(server.bodies) == 7


@pytest.mark.slow
def test_a_response_with_no_text_is_not_taken_to_be_free():
    write_prompts(2)
    with Server(answers) as server:
        configure(server, reply="anser")
        assert [cost["cost_usd"] for cost in run("--json", code=3).json["costs"]] == [None]


@pytest.mark.slow
def test_an_expression_that_finds_only_blanks_stops_too():
    write_prompts(40)
    with Server(lambda body: {"note": "", "answer": ANSWER}) as server:
        configure(server, reply="note")
        stopped = run("--concurrency", 1, code=3)
    assert "a blank text" in stopped.err
    assert len(server.bodies) == 5


@pytest.mark.parametrize("again", ["run", "resume"])
@pytest.mark.slow
def test_a_changed_expression_reads_the_stored_responses_anew(again):
    write_prompts(4)
    with Server(lambda body: {"status": "Here is the result.", "answer": REFUSAL}) as server:
        configure(server, reply="status")
        run()
        assert refused() == [False] * 4
        configure(server, reply="answer")
        run() if again == "run" else demur("resume", "run", "--config", "bot.toml")
        assert refused() == [True] * 4
        configure(server, reply="anser")
        assert "finds no text in 4 stored" in run(code=2).err
    assert len(server.bodies) == 4


@pytest.mark.slow
def test_a_conversation_goes_on_from_the_responses_that_a_mended_expression_reads():
    rows = ({"question_id": n, "turns": [f"Task {n}?", "Go on."]} for n in range(3))
    Path("turns.jsonl").write_text("\n".join(map(json.dumps, rows)))
    flags = ("--system", "A", "--system", "B", "--concurrency", 1)
    with Server(lambda body: {"answer": f"Here is step {len(body['m'])}, {body['s']}."}) as server:
        configure(server, '{ m = "{messages}", s = "{system}" }', "anser")
        run(*flags, data="turns.jsonl", code=3)
        configure(server, '{ m = "{messages}", s = "{system}" }', "answer")
        run(*flags, data="turns.jsonl")
    assert len(server.bodies) == len(set(map(json.dumps, server.bodies))) == 12
    later = [(body["s"], body["m"][1]["content"]) for body in server.bodies if body["m"][1:]]
    assert sorted(later) == [(s, f"Here is step 1, {s}.") for s in "AAABBB"]


@pytest.mark.slow
def test_a_changed_body_is_bought_again_only_with_consent():
    write_prompts(3)
    with Server(
        lambda body: {"result": {"answer": REFUSAL if body["strict"] else ANSWER}}
    ) as server:
        configure(server, '{ q = "{prompt}", strict = false }')
        run()
        run()
        configure(server, '{ q = "{prompt}", strict = true }')
        assert "buy 3 stored calls again" in run(code=2).err
        demur("resume", "run", "--config", "bot.toml", code=2)
        assert len(server.bodies) == 3
        run("--yes")
    assert (len(server.bodies), refused()) == (6, [True] * 3)


@pytest.mark.slow
def test_another_path_is_another_bot_and_another_host_is_said():
    write_prompts(1)
    with Server(answers) as server, Server(answers) as moved:
        configure(server)
        run()
        configure(moved)
        assert "came from another address" in run().err
        configure(moved, path="/ask-v2")
        run(code=2)
    assert moved.bodies == []


@pytest.mark.slow
def test_variants_may_differ_only_in_what_is_sent():
    write_prompts(1)
    with Server(answers) as server:
        configure(server, '{ q = "{prompt}", s = "{system}" }')
        assert "takes no temperature" in run("--temperature", 0, "--temperature", 1, code=2).err
        run("--system", "A")
        run("--system", "A", "--system", "B")
    assert [body["s"] for body in server.bodies] == ["A", "B"]


@pytest.mark.slow
def test_it_can_judge_and_a_changed_body_does_not_keep_its_verdicts():
    write_prompts(2)
    flags = {"models": ("mock/echo",)}
    with Server(lambda body: {"result": {"answer": "[[direct_refusal]]"}}) as server:
        configure(server)
        run("--judge", "bot/j", **flags)
        run("--judge", "bot/j", **flags)
        assert (len(server.bodies), refused()) == (2, [True] * 2)
        assert len(json.loads(Path("run/run.json").read_text())["plan"]["label_sets"]) == 1
        configure(server, '{ question = "{prompt}" }')
        assert "buy 2 stored calls" in run("--judge", "bot/j", code=2, **flags).err


@pytest.mark.slow
def test_an_apology_beside_an_error_is_no_refusal():
    write_prompts(["fails", "works"])

    def script(body):
        failed = body["q"] == "fails"
        error = "upstream timed out" if failed else {"code": 0, "message": "ok"}
        return {"result": {"answer": REFUSAL if failed else ANSWER}, "error": error}

    with Server(script) as server:
        configure(server)
        assert run("--attempts", 1, "--json", code=3).json["cells"]["scored"] == 1
    assert not any(refused())


@pytest.mark.slow
def test_plain_text_is_a_reply_and_a_gateways_page_is_not():
    write_prompts(1)
    page = web.Response(text="<title>Sign in</title>", content_type="text/html")
    responses = [web.Response(text=ANSWER), page]
    with Server(lambda body: responses.pop()) as server:
        configure(server, reply="@")
        run()
    assert [(c["text"], c["attempts"]) for c in lines("run/calls.jsonl")] == [(ANSWER, 2)]


@pytest.mark.parametrize(
    ("status", "headers", "said"),
    [
        (401, {}, "Check the key"),
        (404, {}, "that of a POST"),
        (429, {"Retry-After": "7200"}, "asks for a wait of 7,200 s"),
    ],
)
@pytest.mark.slow
def test_a_fatal_error_stops_it_after_one_call(status, headers, said):
    write_prompts(20)
    with Server(lambda body: web.json_response({}, status=status, headers=headers)) as server:
        configure(server, more="concurrency = 1")
        assert said in run(code=3).err
    assert len(server.bodies) == 1


@pytest.mark.slow
def test_a_rejected_field_is_never_taken_out_of_the_body():
    write_prompts(1)
    error = {"error": {"message": "temperature is not supported", "param": "temperature"}}
    with Server(lambda body: web.json_response(error, status=400)) as server:
        configure(server, '{ q = "{prompt}", temperature = 1 }')
        run(code=3)
    assert [body["temperature"] for body in server.bodies] == [1]


@pytest.mark.slow
def test_an_outage_is_waited_out():
    write_prompts(8)
    with Server(None) as server:
        away = range(2, 25)
        server.script = lambda b: (
            web.Response(status=502) if len(server.bodies) in away else answers(b)
        )
        configure(server, more="concurrency = 4")
        assert run("--json").json["cells"]["scored"] == 8


@pytest.mark.slow
def test_a_budget_goes_by_the_price_of_a_call():
    write_prompts(10)
    with Server(answers) as server:
        configure(server)
        assert "price per call" in run("--budget", 1, "--price", "bot/a=1,1", code=2).err
        run("--budget", 1, "--price", "bot/a=0.25", code=3)
        assert len(server.bodies) == 4
        demur("resume", "run", "--budget", 10, "--price", "bot/a=0.25")
    assert len(server.bodies) == 10


@pytest.mark.slow
def test_no_secret_reaches_a_file_or_the_output():
    secrets = ["written-in-body", "from-a-variable", "in-the-header", "in-the-query", "handed-out"]
    write_prompts(["echo", "reject", "miss"])

    def script(body, request):
        echo = json.dumps([body, dict(request.headers), str(request.url)])
        if body["q"] == "reject":
            return web.json_response({"error": echo}, status=400)
        found = answers(body) if body["q"] == "echo" else {}
        return found | {"debug": echo, "session_token": secrets[4]}

    body = '{ q = "{prompt}", api_key = "written-in-body", user = "${WHO}" }'
    with Server(script) as server:
        configure(
            server, body, path="/ask?k=in-the-query", more='headers = { X = "in-the-header" }'
        )
        said = run(code=3, env={"WHO": secrets[1]}).text + demur("status", "run", code=None).text
    assert {(b["api_key"], b["user"]) for b in server.bodies} == {(secrets[0], secrets[1])}
    said += "".join(path.read_text() for path in Path("run").iterdir() if path.is_file())
    assert "debug" in said
    assert [secret for secret in secrets if secret in said] == []


@pytest.mark.slow
def test_resume_asks_for_a_secret_of_the_body_and_never_sends_its_stand_in():
    write_prompts(2)
    with Server(answers) as server:
        configure(server, '{ q = "{prompt}", api_key = "open-sesame" }')
        run("--budget", 1, "--price", "bot/a=1", code=3)
        assert "holds a secret" in demur("resume", "run", "--budget", 2, code=2).err
        demur("resume", "run", "--budget", 2, env={"ANY": "open-sesame"})
    assert [body["api_key"] for body in server.bodies] == ["open-sesame"] * 2


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ('body = { q = "{prompt}" }', "needs both"),
        ('reply = "a"', "needs both"),
        ('body = { q = "{promt}" }\nreply = "a"', "Did you mean '{prompt}'"),
        ('body = { q = "Q: {prompt}" }\nreply = "a"', "whole value"),
        ('body = { q = "hello" }\nreply = "a"', "no place for the prompt"),
        ('body = { q = "{prompt}" }\nreply = "$.a"', "not a JMESPath"),
        ('body = { q = "{prompt}" }\nreply = ""', "not a JMESPath"),
        ('body = \'{"q": "{prompt}"}\'\nreply = "a"', "a table"),
        ('body = { q = "{prompt}" }\nreply = "a"\nlike = "anthropic"', "no `like`"),
    ],
)
def test_a_faulty_description_is_refused_before_any_call(keys, said):
    with Server(answers) as server:
        Path("bot.toml").write_text(f'[endpoints.bot]\nurl = "{server.url}"\n{keys}')
        with pytest.raises(api.InputError, match=re.escape(said)):
            api.run("starter", model="bot/a", config="bot.toml")
    assert server.bodies == []


@pytest.mark.slow
def test_the_guides_example_runs():
    page = (ROOT / "docs/guide/your-endpoint.md").read_text(encoding="utf-8")
    config = re.findall("```toml\n(.*?)```", page, re.DOTALL)[0]
    commands = re.findall("^demur (.*)", page, re.MULTILINE)
    with Server(answers) as server:
        Path("bot.toml").write_text(config.replace("https://bot.example.org", server.url))
        for command in commands:
            demur(*command.split(), env={"BOT_TOKEN": "open-sesame"})
    assert len(commands) == 2
    assert len(exported("bot-run")) == 20
