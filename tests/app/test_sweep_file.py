import json
from pathlib import Path

import pytest

from support.cli import demur, write_prompts
from support.server import Server

SWEEP = """
bench = "over-refusal"
data = "prompts.csv"
out = "run"
temperature = 0.5
judges = ["two/judge"]

[endpoints.one]
url = "{one}"
key_variable = "FIRST_KEY"
headers = {{ X-Team = "{team}" }}
rpm = 60000

[endpoints.two]
url = "{two}"

[models."one/a"]
max_tokens = 50
effort = "low"
extra_body = {{ top_p = 0.9 }}
price = [1, 2]

[models."two/b"]
temperature = 1
"""


@pytest.fixture
def servers(monkeypatch):
    def script(body, request):
        body["headers"] = dict(request.headers)
        return "[[direct_answer]]" if body["model"] == "judge" else f"Sure, says {body['model']}."

    monkeypatch.setenv("FIRST_KEY", "sk-CANARY-first")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-CANARY-openai")
    monkeypatch.setenv("TEAM", "sk-CANARY-team")
    Path("sweeps").mkdir()
    write_prompts(1, "sweeps/prompts.csv")
    with Server(script) as one, Server(script) as two:
        yield one, two


def write(one, two, team="${TEAM}"):
    Path("sweeps/s.toml").write_text(SWEEP.format(one=one.url, two=two.url, team=team))


def stored_text():
    return "".join(path.read_text() for path in Path("sweeps/run").iterdir())


def test_each_model_and_endpoint_gets_its_own_settings(servers):
    one, two = servers
    write(one, two)
    demur("run", "--config", "sweeps/s.toml")
    (a,), (b,), (judge, _) = one.bodies, two.sent_to("b"), two.sent_to("judge")
    assert (a["temperature"], a["max_tokens"], a["reasoning_effort"], a["top_p"]) == (
        0.5,
        50,
        "low",
        0.9,
    )
    assert (b["temperature"], b["max_tokens"], judge["temperature"]) == (1, 1000, 0)
    assert a["headers"]["Authorization"] == "Bearer sk-CANARY-first"
    assert a["headers"]["X-Team"] == "sk-CANARY-team"
    assert "Authorization" not in b["headers"]
    assert json.loads(Path("sweeps/run/run.json").read_text())["plan"]["limits"]["rpm"] == {
        "one": 60000
    }
    assert "CANARY" not in stored_text()
    Path("sweeps/run/calls.jsonl").unlink()
    demur("resume", "sweeps/run")
    assert one.bodies[1] == a


def test_flags_override_the_file(servers):
    write(*servers)
    demur(
        "run",
        "--config",
        "sweeps/s.toml",
        "--model",
        "one/a",
        "--judge",
        "offline",
        "--max-tokens",
        7,
    )
    assert [(body["max_tokens"], body["top_p"]) for body in servers[0].bodies] == [(7, 0.9)]
    assert servers[1].bodies == []


@pytest.mark.slow
def test_a_header_written_out_is_not_stored_so_resume_asks_for_the_file(servers):
    write(*servers, team="sk-CANARY-literal")
    demur("run", "--config", "sweeps/s.toml")
    assert "CANARY" not in stored_text()
    Path("sweeps/run/calls.jsonl").unlink()
    assert "--config" in demur("resume", "sweeps/run", code=2).err
    demur("resume", "sweeps/run", "--config", "sweeps/s.toml")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("temprature = 1", "unknown key 'temprature'. Did you mean 'temperature'?"),
        (
            '[models."a/b"]\nmax_token = 1',
            "[models.\"a/b\"]: unknown key 'max_token'. Did you mean",
        ),
        ('[models."a/b"]\nprice = {inputs = 1, output = 2}', "Did you mean 'input'?"),
        ('[endpoints.x]\nurl = "http://h"\nheader = {}', "Did you mean 'headers'?"),
        ("[endpoints.x]\nrpm = 5", "add its address"),
        ('[endpoints.x]\nurl = "http://h"\nkey_variable = "sk-CANARY"', "key_variable"),
        ("trials = 0", "trials: Expected a whole number >= 1"),
        ("budget = nan", "budget"),
        ("[models.openai/a]", "not valid TOML"),
        ("[[models]]\nname = 1", '[models."NAME"]'),
    ],
)
def test_a_mistake_is_named_with_its_mend(text, said):
    Path("s.toml").write_text(text)
    error = demur("run", "starter", "--config", "s.toml", code=2).err
    assert said in error
    assert "CANARY" not in error
