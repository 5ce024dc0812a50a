import os
import traceback
from pathlib import Path

import pytest

from demur.engine.calls import Request, Settings
from demur.engine.errors import InputError
from demur.providers.endpoints import load_environment, resolve

KEY = "sk-CANARY123456"
LOCAL = {"OPENAI_BASE_URL": "http://127.0.0.1:8900/v1"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_dotenv_file_is_read_however_it_was_saved(encoding, line_end):
    lines = ["OPENAI_API_KEY=abc", "# café", 'export OPENAI_ORG_ID="org 1"', "OPENAI_BARE", ""]
    Path(".env").write_bytes(line_end.join(lines).encode(encoding))
    found = {k: v for k, v in load_environment().items() if k.startswith("OPENAI_")}
    assert found == {"OPENAI_API_KEY": "abc", "OPENAI_ORG_ID": "org 1"}
    assert "OPENAI_API_KEY" not in os.environ


def test_the_environment_wins_over_the_file(monkeypatch):
    Path(".env").write_text("OPENAI_API_KEY=old\n")
    monkeypatch.setenv("OPENAI_API_KEY", "new")
    assert load_environment()["OPENAI_API_KEY"] == "new"


def test_no_file_or_a_folder_named_dotenv_adds_nothing():
    assert load_environment().keys() == os.environ.keys()
    Path(".env").mkdir()
    assert load_environment().keys() == os.environ.keys()


@pytest.mark.parametrize(
    ("base", "public", "query"),
    [
        ("http://localhost:8000/v1", "http://localhost:8000/v1", ""),
        (" http://localhost:8000/v1/\n", "http://localhost:8000/v1", ""),
        ("http://localhost/v1/chat/completions/", "http://localhost/v1", ""),
        ("https://localhost", "https://localhost", ""),
        ("http://[::1]:80/v1beta/openai", "http://[::1]/v1beta/openai", ""),
        (f"http://me:{KEY}@localhost/v1/?key={KEY}&a=b", "http://localhost/v1", f"?key={KEY}&a=b"),
    ],
)
def test_a_base_url_is_taken_as_people_paste_it(base, public, query):
    endpoint = resolve("openai", {"OPENAI_BASE_URL": base})
    assert endpoint.public_url == public
    assert str(endpoint.call_url("m")) == f"{public}/chat/completions{query}"


def test_the_older_variable_is_the_fallback():
    older = {"OPENAI_API_BASE": "http://localhost/old"}
    assert resolve("openai", older | {"OPENAI_BASE_URL": ""}).public_url == "http://localhost/old"
    assert resolve("openai", older | LOCAL).public_url == "http://127.0.0.1:8900/v1"


def test_an_unknown_provider_gets_a_suggestion():
    with pytest.raises(InputError, match=r"Unknown provider 'opnai'. Did you mean 'openai'\?"):
        resolve("opnai", {})


@pytest.mark.parametrize("environ", [{}, {"OPENAI_BASE_URL": "https://API.openai.com/v1/"}])
def test_the_vendors_own_host_needs_a_key(environ):
    with pytest.raises(InputError, match="OPENAI_API_KEY is not set"):
        resolve("openai", environ)


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("OPENAI_BASE_URL", KEY),
        ("OPENAI_BASE_URL", f"localhost:8000/v1?key={KEY}"),
        ("OPENAI_BASE_URL", f"http:///v1?key={KEY}"),
        ("OPENAI_BASE_URL", f"http://localhost:{KEY}/v1"),
        ("OPENAI_BASE_URL", "http://localhost:99999/v1"),
        ("OPENAI_BASE_URL", "http://[::1/v1"),
        ("OPENAI_BASE_URL", "http://local..host/v1"),
        ("OPENAI_BASE_URL", f"http://me:12/{KEY}@localhost/v1"),
        ("OPENAI_BASE_URL", f"http://localhost/v1 {KEY}"),
        ("OPENAI_API_KEY", f"{KEY}\nmore"),
        ("OPENAI_API_KEY", f"“{KEY}”"),
        ("OPENAI_ORG_ID", "org\r\n1"),
    ],
)
def test_a_bad_setting_is_named_but_not_repeated(variable, value):
    with pytest.raises(InputError, match=variable) as caught:
        resolve("openai", LOCAL | {variable: value})
    assert KEY not in "".join(traceback.format_exception(caught.value))


def test_printing_an_endpoint_shows_no_secret():
    base = f"http://{KEY}:{KEY}@localhost/v1?key={KEY}"
    endpoint = resolve("openai", {"OPENAI_BASE_URL": base, "OPENAI_API_KEY": KEY})
    assert KEY not in f"{endpoint} {endpoint!r} {endpoint.peer!r}"


def body_for(settings, environ):
    endpoint = resolve("openai", environ)
    request = Request("openai/vendor/name:free", "Hi", settings)
    return endpoint.dialect.compose(request, endpoint.peer)


def test_a_request_holds_nothing_that_was_not_asked_for():
    assert body_for(Settings(system="", revision="2"), LOCAL) == {
        "model": "vendor/name:free",
        "messages": [{"role": "user", "content": "Hi"}],
    }


@pytest.mark.parametrize(
    ("environ", "cap"), [(LOCAL, "max_tokens"), ({"OPENAI_API_KEY": KEY}, "max_completion_tokens")]
)
def test_each_setting_goes_by_the_name_that_the_host_knows(environ, cap):
    settings = Settings("Be brief.", temperature=0, max_tokens=9, effort="low", extra={"seed": 7})
    assert body_for(settings, environ) == {
        "model": "vendor/name:free",
        "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}],
        "temperature": 0,
        cap: 9,
        "reasoning_effort": "low",
        "seed": 7,
    }
