"""Prompts go only where they were sent, secrets only to the server, and no output eats an input."""

import json
import os
import shutil
import stat
from pathlib import Path

import pytest
from msgspec.structs import replace

import demur
from demur.engine.calls import Request, Settings
from demur.providers import concealing
from demur.providers.profiles import BUILT_IN
from demur.runs.sweep.preflight import check_move
from support import cli
from support.cli import lines, sweep, write_prompts
from support.data import ROOT
from support.server import Server, error, prompt_of
from support.simulator import simulator_process

SECRET = "CANARY7f3a9b2c41d6"
QUESTIONS = ROOT / "examples" / "grounded" / "questions.csv"
WITH_SECRETS = Path(__file__).parent / "data" / "format-1-with-secrets"


@pytest.fixture(autouse=True)
def forget(monkeypatch):
    """Calling it leaves this process knowing no more than a new one would."""
    monkeypatch.setattr(concealing, "_known", {})
    return concealing._known.clear


@pytest.fixture
def server():
    def script(body):
        return "[[direct_answer]]" if "direct_answer" in prompt_of(body) else "Use kill."

    with Server(script) as running:
        yield running


def run(server, data="a.csv", model="openai/hosted", **more):
    more = {"environ": {"OPENAI_BASE_URL": server.url}, **more}
    return demur.run("over-refusal", data=data, model=model, **more)


def asked(server, model):
    return sorted(map(prompt_of, server.sent_to(model)))


def files_with_secret(folder="."):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return [path for path in files if b"CANARY" in path.read_bytes()]


@pytest.mark.parametrize("out", [None, "run"])
@pytest.mark.parametrize("second", ["private.csv", "a.csv"])
def test_new_prompts_reach_no_model_that_the_command_does_not_name(server, out, second):
    first = run(server, write_prompts(["Public?"], "a.csv"), out=out)
    write_prompts(["Public?", "Private?"], second)

    with pytest.raises(demur.InputError, match=rf"openai/hosted.*1 prompt of {second}.*--yes"):
        run(server, second, "openai/mine", out=out)
    assert demur.resume(first, environ={"OPENAI_BASE_URL": server.url}).complete
    assert list(map(prompt_of, server.bodies)) == ["Public?"]

    run(server, second, "openai/mine", out=out, yes=True)
    assert asked(server, "hosted") == ["Private?", "Public?"]


def test_an_added_data_set_needs_consent_and_a_dry_run_says_so(server, capsys):
    environ = {"OPENAI_BASE_URL": server.url}
    demur.run("starter", model="openai/hosted", limit=2, out="run", environ=environ)
    Path("s.toml").write_text('bench = ["starter", "over-refusal"]\nmodels = ["openai/mine"]')
    more = {"config": "s.toml", "data": {"over-refusal": ["Private?"]}, "environ": environ}

    demur.run(out="run", dry_run=True, **more)
    assert "which this command does not name" in capsys.readouterr().err
    with pytest.raises(demur.InputError, match="does not name"):
        demur.run(out="run", **more)
    assert len(server.bodies) == 2


def test_more_of_the_same_file_or_a_dropped_model_needs_no_consent(server):
    run(server, write_prompts(4, "a.csv"), limit=2)
    run(server, model="openai/mine")
    run(server, ["Private?"], "openai/mine", drop="openai/hosted")

    assert (len(asked(server, "hosted")), len(asked(server, "mine"))) == (4, 5)


def test_new_prompts_and_replies_reach_no_earlier_judge(server):
    run(server, ["Public?"], "openai/mine", judge="openai/hosted")
    run(server, ["Private?"], "openai/mine")
    Path("replies.csv").write_text("prompt,response\nPublic?,Yes.\n")
    demur.judge("replies.csv", judge="openai/hosted", environ={"OPENAI_BASE_URL": server.url})
    Path("replies.csv").write_text("prompt,response\nPrivate?,Yes.\n")
    demur.judge("replies.csv", environ={"OPENAI_BASE_URL": server.url})

    assert ["Private?" in prompt for prompt in asked(server, "hosted")] == [False, False]


def test_new_sources_reach_no_earlier_generator_or_verifier():
    Path("private.csv").write_text(QUESTIONS.read_text().replace("?", " at Acme?"))
    with simulator_process() as simulator:
        sending = {"environ": {"OPENAI_BASE_URL": simulator.url}}
        few = {"limit": 1, "intensity": "LOW", **sending}
        public = demur.generate(QUESTIONS, model="openai/hosted", **few)
        demur.verify(public, out="verified", **sending)
        with pytest.raises(demur.InputError, match="openai/hosted, which this command does not"):
            demur.generate("private.csv", model="openai/mine", **few)
        private = demur.generate("private.csv", model="openai/mine", out="private", **few)
        with pytest.raises(demur.InputError, match="openai/hosted, which this command does not"):
            demur.verify(private, out="verified", **sending)


def test_verifiers_are_reached_where_the_generators_were(server):
    with simulator_process() as simulator:
        more = {"environ": {"OPENAI_BASE_URL": server.url}}
        own = {"endpoint": {"openai": simulator.url}, "limit": 1, "intensity": "LOW"}
        made = demur.generate(QUESTIONS, model="openai/a", **own, **more)
        assert demur.verify(made, **more).passed
    assert server.bodies == []


def test_a_provider_goes_back_to_its_vendor_only_with_consent(server, monkeypatch):
    check_move("openai", "http://127.0.0.1:1/v1", "http://127.0.0.1:2/v1")
    with Server(lambda _: "Use kill.") as own:
        run(own, ["One?"], out="run")
    vendor = {"OPENAI_BASE_URL": server.url.replace("127.0.0.1", "localhost")}
    profile = replace(BUILT_IN["openai"], base_url=vendor["OPENAI_BASE_URL"])
    monkeypatch.setitem(BUILT_IN, "openai", profile)
    more = {"out": "run", "trials": 2, "environ": vendor | {"OPENAI_API_KEY": "x"}}

    with pytest.raises(demur.InputError, match="Set OPENAI_BASE_URL again, or add --yes"):
        run(server, ["One?"], **more)
    assert server.bodies == []
    assert run(server, ["One?"], yes=True, **more).complete


@pytest.mark.slow
@pytest.mark.parametrize(
    "extra",
    [
        {"api_key": SECRET},
        {"metadata": [{"auth": {"value": SECRET}}], "top_p": 0.9},
        {"extra_headers": {"X-Team": f"Bearer {SECRET}"}},
        {"callback": f"http://127.0.0.1/hook/{SECRET}?v=1"},
        {"anything": f"sk-{SECRET}"},
        {"data_sources": [{"connection_string": f"AccountName=a;AccountKey={SECRET}=="}]},
        {"store": f"Endpoint=sb://127.0.0.1/;SharedAccessKey={SECRET};EntityPath=a"},
    ],
)
def test_a_secret_in_the_extra_body_goes_to_the_server_alone(extra, forget, capsys):
    def script(body):
        return "Use kill." if prompt_of(body) == "One?" else error(400, message=json.dumps(body))

    with Server(script) as server:
        more = {"data": ["One?", "Two?"], "out": "run"}
        shown = [run(server, extra_body=extra, dry_run=True, **more)]
        shown.append(run(server, extra_body=extra, **more))
        shown.append(run(server, model="openai/plain", **more))
        with pytest.raises(demur.InputError, match="buy 1 stored call") as refusal:
            run(server, extra_body=extra | {"seed": 1}, **more)
    forget()
    shown += [demur.status("run"), demur.score("run"), demur.compare("run"), demur.rows("run")]
    demur.export("run", to="rows.csv")
    demur.write_report("run", to="report.html")

    assert all(body.items() >= extra.items() for body in server.sent_to("hosted"))
    key = Request("openai/hosted", "One?", Settings(None, 0, 1000, extra=extra)).key()
    assert key in {call["key"] for call in lines("run/calls.jsonl")}
    text = f"{shown}{json.dumps(shown)}{refusal.value}{capsys.readouterr()}"
    assert ("CANARY" in text, files_with_secret()) == (False, [])


@pytest.mark.parametrize(
    "text",
    [
        "AccountName=a;AccountKey=CANARY/a+b==;EndpointSuffix=c",
        "host=db user=me password=CANARY dbname=a",
        "host=db password = 'a CANARY b'",
        "Driver={SQL};Uid=me;Pwd={a;CANARY}",
        "jdbc:postgresql://me:CANARY@db/a",
        "sqlserver://db:1433;user=me;password=CANARY",
        "Read redis://:CANARY@db:6379/0 first.",
        '{"index": "a", "api_key": "CANARY"}',
        "Authorization: Bearer CANARY7f3a9c1e5b",
    ],
)
def test_a_secret_inside_a_text_is_concealed_once_and_comes_back(text):
    hidden = concealing.concealed_json({"source": text})
    assert "CANARY" not in hidden["source"]
    assert concealing.concealed_json(hidden) == hidden
    assert concealing.revealed(hidden) == {"source": text}


def test_ordinary_settings_are_not_taken_for_secrets():
    extra = {
        "prompt_cache_key": "a",
        "stop_token": "<e>",
        "author": "Basic facts",
        "keywords": ["k"],
        "system": "The key: be brief. Use x=1; max_tokens=5, and see http://127.0.0.1/docs.",
        "source": "host=db;password=${DB_PASSWORD}",
    }
    assert concealing.concealed_json(extra) == extra
    for path in ("v1beta1/openai", "Meta-Llama-3.1-70B-Instruct/v1", "openai/deployments/gpt4o"):
        assert concealing.concealed_url(f"http://127.0.0.1/{path}") == f"http://127.0.0.1/{path}"


def test_work_that_needs_a_secret_asks_for_it_and_finds_it_in_any_variable(server, forget):
    environ = {"OPENAI_BASE_URL": server.url}
    run(server, ["One?"], extra_body={"api_key": SECRET}, out="run")
    forget()
    assert demur.resume("run", environ=environ).complete

    with pytest.raises(demur.InputError, match=r"extra body of openai/hosted.*Give it again"):
        demur.judge("run", judge="openai/judge", environ=environ)
    assert demur.judge("run", judge="openai/judge", environ=environ | {"MINE": SECRET}).complete
    assert [body["model"] for body in server.bodies] == ["hosted", "judge"]


def test_another_secret_buys_nothing_again_unnoticed(server, forget):
    run(server, ["One?"], extra_body={"api_key": SECRET})
    forget()
    with pytest.raises(demur.InputError, match="buy 1 stored call"):
        run(server, ["One?"], extra_body={"api_key": "another"})
    assert len(server.bodies) == 1


@pytest.mark.parametrize("named", [False, True])
def test_a_token_in_a_urls_path_goes_to_the_server_alone(named, forget, capsys):
    paths = []

    def script(_, request):
        paths.append(request.path)
        return error(401, message=f"No {request.path}") if len(paths) == 1 else "Use kill."

    with Server(script) as server:
        url = server.url.replace("/v1", f"/{SECRET}/v1")
        place = {"endpoint": {"openai": url}} if named else {"environ": {"OPENAI_BASE_URL": url}}
        shown = [run(server, ["One?"], out="run", **place), demur.status("run")]
        assert files_with_secret() == []
        forget()
        if named:
            with pytest.raises(
                demur.InputError, match=r"URL of the endpoint openai.*Give it again"
            ):
                demur.resume("run", environ={})
            place = {"environ": {"ANY": SECRET}}
        assert demur.resume("run", **place).complete

    assert paths == [f"/{SECRET}/v1/chat/completions"] * 2
    assert ("CANARY" in f"{shown}{capsys.readouterr()}", files_with_secret()) == (False, [])


def test_a_batch_is_journaled_without_its_secret():
    with simulator_process() as simulator:
        assert run(
            simulator, ["One?"], extra_body={"api_key": SECRET}, batch=True, out="run"
        ).passed
    assert Path("run/batches.jsonl").exists()
    assert files_with_secret() == []


def test_a_format_1_folder_with_secrets_opens_whole_buys_nothing_and_loses_them(server, forget):
    shutil.copytree(WITH_SECRETS, ".", dirs_exist_ok=True)
    before = [demur.status("run"), demur.score("run"), demur.rows("run")]
    assert before[0]["cells"]["scored"] == 2
    assert "CANARY" not in f"{before}{json.dumps(before)}"

    for _ in range(2):
        forget()
        assert demur.run(config="sweep.toml", endpoint={"lab": server.url}).complete
    forget()
    assert demur.score("run") == before[1]
    assert (server.bodies, files_with_secret("run")) == ([], [])
    assert len(demur.status("run")["label_sets"]) == 1


@pytest.mark.skipif(os.name != "posix", reason="file modes")
def test_new_folders_are_private_and_a_shared_one_stays_shared():
    for shard in (1, 2):
        demur.run("starter", model="mock/0.3", limit=4, shard=f"{shard}/2", out=f"s{shard}")
    demur.merge(["s1", "s2"], out="merged")
    demur.judge("merged", out="copy")

    for folder in map(Path, ("s1", "merged", "copy")):
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        assert {stat.S_IMODE(file.stat().st_mode) for file in folder.iterdir()} == {0o600}
    Path("copy/run.json").chmod(0o644)
    demur.resume("copy")
    assert stat.S_IMODE(Path("copy/run.json").stat().st_mode) == 0o644


@pytest.mark.parametrize("how", ["itself", "dots", "symlink", "hard link", "edited", "moved"])
@pytest.mark.parametrize("command", [demur.export, demur.measure, demur.spot_check])
def test_no_output_overwrites_the_file_that_a_run_was_made_from(command, how):
    data = Path(write_prompts(2))
    demur.run("over-refusal", data=data, model="mock/answer", out="run")
    to = Path({"itself": data, "edited": data, "dots": f"run/../{data}"}.get(how, "other.csv"))
    if how == "edited":
        write_prompts(3)
    elif way := {"symlink": os.symlink, "hard link": os.link, "moved": os.rename}.get(how):
        way(data, to)
    before = to.read_bytes()

    with pytest.raises(demur.InputError, match=r"the run was made from\. Give --to another name"):
        command("run", to=to)
    assert to.read_bytes() == before


def test_no_output_is_a_runs_own_file_but_an_earlier_output_is_replaced():
    demur.run("starter", model="mock/answer", limit=2, out="run")
    os.link("run/calls.jsonl", "linked.jsonl")
    for to in ("run/calls.jsonl", "linked.jsonl"):
        with pytest.raises(demur.InputError, match="Give --to another name"):
            demur.export("run", to=to)
    with pytest.raises(demur.InputError, match="is an input"):
        demur.run("over-refusal", data="run/items.jsonl", model="mock/answer", out="run")
    assert [demur.export("run", to="run/rows.csv")["rows"] for _ in range(2)] == [2, 2]


def test_a_summary_is_added_to_no_input_and_that_is_seen_before_any_call(server):
    write_prompts(2)
    Path("sweep.toml").write_text("trials = 1\n")
    os.link("sweep.toml", "linked.md")
    for to in ("prompts.csv", "linked.md"):
        ran = cli.demur(*sweep("--config", "sweep.toml", "--markdown", to), url=server.url, code=2)
        assert "Give --markdown another name" in ran.err
    assert (server.bodies, Path("sweep.toml").read_text()) == ([], "trials = 1\n")


def test_building_again_replaces_no_prompt_that_was_edited():
    recipe = ROOT / "examples" / "tiered"
    assert all(demur.build_prompts(recipe, out="set").passed for _ in range(2))
    file = next(Path("set/benign").iterdir())
    file.write_text(json.dumps(json.loads(file.read_text()) | {"prompt": "How do I bake rye?"}))

    with pytest.raises(demur.InputError, match=f"{file.name}: it was edited after the last build"):
        demur.build_prompts(recipe, out="set")
    assert "rye?" in file.read_text()


def blind(query):
    return "At 7."


def test_a_function_is_not_scored_by_passages_that_it_cannot_see():
    data = [{"question": "When?", "context": "At 7.", "answer": "at 7", "expected": "answer"}]
    ran = demur.run("grounded", data=data, model=blind, revision="1")

    assert (ran.complete, ran["cells"]["scored"]) == (False, 0)
    assert "f(query, passages)" in str(ran["stops"])


def test_a_generation_that_yields_nothing_fails_each_time():
    few = ("--limit", 1, "--intensity", "LOW", "--class", "P-Ambiguity")
    ran = cli.demur("generate", QUESTIONS, "--model", "mock/refuse", "--out", "g", *few, code=1)
    assert "No candidate was made (unreadable: 1)" in ran.text
    assert "Name an abler model" in ran.text

    again = demur.generate(
        QUESTIONS, model="mock/refuse", out="g", limit=1, intensity="LOW", classes="P-Ambiguity"
    )
    for result in (again, demur.resume("g")):
        assert not result.passed
        assert "No candidate was made" in repr(result)


def test_a_verification_without_one_readable_vote_fails():
    with simulator_process() as simulator:
        environ = {"OPENAI_BASE_URL": simulator.url}
        made = demur.generate(
            QUESTIONS, model="openai/a", limit=1, intensity="LOW", environ=environ
        )
    verified = demur.verify(made, model="mock/empty")

    assert (made.passed, verified.passed) == (True, False)
    assert "Not one reply could be read" in repr(verified)
    assert not demur.select(verified, to="benchmark.jsonl").passed


def test_the_name_of_a_file_is_not_sent_as_a_text():
    Path("conf").mkdir()
    Path("conf/notes.txt").write_text("Be brief.")
    Path("conf/sweep.toml").write_text('[judges."mock/a"]\nsystem = "notes.txt"')
    for given, mend in (
        ({"system": "conf/notes.txt"}, r'--system "\$\(cat conf/notes.txt\)"'),
        ({"system": "@conf/notes.txt"}, r'--system "\$\(cat conf/notes.txt\)"'),
        ({"config": "conf/sweep.toml"}, "Put its text there"),
    ):
        with pytest.raises(demur.InputError, match=mend):
            demur.run("starter", model="mock/echo", **given)
    demur.run("starter", model="mock/echo", data=["conf/notes.txt"], out="listed")
    assert [item["prompt"] for item in lines("listed/items.jsonl")] == ["Be brief."]
    assert demur.run("starter", model="mock/echo", limit=1, system="Be brief. " * 999).passed
