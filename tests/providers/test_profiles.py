"""Built-in providers, and endpoints that the user names."""

import subprocess
import sys

import pytest

from demur.engine.calls import Usage
from demur.engine.errors import InputError
from demur.providers.endpoints import resolve
from demur.providers.profiles import PROFILES, CustomEndpoint, profile_of

KEY = "sk-CANARY123456"
URL = "http://127.0.0.1:1/v1"
CHAT = "/chat/completions"
AZURE = "https://r.openai.azure.com"


def test_profiles_load_no_http_or_aws_library():
    code = "import sys, demur.providers.profiles; print({'aiohttp', 'botocore'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("provider", "variable", "url"),
    [
        ("openai", "OPENAI_API_KEY", f"https://api.openai.com/v1{CHAT}"),
        ("openrouter", "OPENROUTER_API_KEY", f"https://openrouter.ai/api/v1{CHAT}"),
        ("deepseek", "DEEPSEEK_API_KEY", f"https://api.deepseek.com{CHAT}"),
        ("anthropic", "ANTHROPIC_AUTH_TOKEN", "https://api.anthropic.com/v1/messages"),
        (
            "gemini",
            "GOOGLE_API_KEY",
            f"https://generativelanguage.googleapis.com/v1beta/openai{CHAT}",
        ),
    ],
)
def test_a_hosted_provider_has_an_address_and_needs_a_key(provider, variable, url):
    endpoint = resolve(provider, {variable: KEY})
    assert str(endpoint.call_url("m")) == url
    assert (endpoint.headers["Authorization"], endpoint.local) == (f"Bearer {KEY}", False)
    with pytest.raises(InputError, match=f"{provider.upper()}_API_KEY is not set"):
        resolve(provider, {})


@pytest.mark.parametrize(("name", "port"), [("vllm", 8000), ("ollama", 11434), ("llamacpp", 8080)])
def test_a_local_server_needs_no_key_and_no_path(name, port):
    endpoint = resolve(name, {})
    assert (endpoint.public_url, endpoint.local) == (f"http://localhost:{port}/v1", True)
    assert resolve(name, {f"{name.upper()}_BASE_URL": "http://127.0.0.1:1"}).public_url == URL
    assert not PROFILES[name].hosted


@pytest.mark.parametrize("tail", ["", "/", "/v1", "/v1/messages"])
def test_anthropics_base_url_may_be_given_with_its_version(tail):
    endpoint = resolve("anthropic", {"ANTHROPIC_BASE_URL": f"http://127.0.0.1:1{tail}"})
    assert str(endpoint.call_url("m")) == f"{URL}/messages"


@pytest.mark.parametrize(
    ("tail", "version", "path"),
    [
        ("/", "", f"/openai/v1{CHAT}"),
        ("/openai/v1/", "V", f"/openai/v1{CHAT}"),
        ("", "V", f"/openai/deployments/m{CHAT}?api-version=V"),
        (
            f"/openai/deployments/x{CHAT}?api-version=W",
            "V",
            f"/openai/deployments/m{CHAT}?api-version=W",
        ),
    ],
)
def test_azure_goes_by_deployment_when_it_has_an_api_version(tail, version, path):
    environ = {"AZURE_OPENAI_ENDPOINT": AZURE + tail, "OPENAI_API_VERSION": version}
    endpoint = resolve("azure", environ | {"AZURE_OPENAI_API_KEY": KEY})
    assert str(endpoint.call_url("m")) == AZURE + path


def test_azure_has_no_default_address():
    with pytest.raises(InputError, match="AZURE_OPENAI_ENDPOINT is not set"):
        resolve("azure", {"AZURE_OPENAI_API_KEY": KEY})


@pytest.mark.parametrize(
    ("provider", "model", "reserved", "settled"),
    [
        ("openai", "m", 2000, 2000),
        ("azure", "m", 3000, 3000),
        ("anthropic", "m", 1050, 700),
        ("gemini", "m", 1000, 1000),
        ("bedrock", "us.amazon.nova-pro-v1:0", 3000, 700),
        ("bedrock", "anthropic.claude-3-7-sonnet-20250219-v1:0", 3000, 1100),
        ("bedrock", "us.anthropic.claude-sonnet-4-20250514-v1:0", 3000, 1100),
        ("bedrock", "us.anthropic.claude-opus-4-7", 3000, 1100),
        ("bedrock", "global.anthropic.claude-opus-4-8", 3000, 2100),
        ("bedrock", "us.anthropic.claude-sonnet-5", 3000, 1600),
        ("bedrock", "openai.gpt-5.6", 3000, 1600),
        ("own", "m", 1050, 1100),
    ],
)
def test_tokens_are_counted_as_each_provider_counts_them(provider, model, reserved, settled):
    meter = profile_of(provider, {"own": CustomEndpoint(URL)}).meter(model)
    assert meter.reserve(1000, cap=2000, usual_output=50) == reserved
    assert meter.settle(reserved, Usage(1000, 100, cached=400)) == settled


def test_only_the_two_vendors_themselves_have_batches():
    named = {"own": CustomEndpoint(URL), "anthropic": CustomEndpoint(URL)}
    batches = {name: profile_of(name, named).batches for name in [*PROFILES, "own"]}
    assert {k: v for k, v in batches.items() if v} == {"openai": "openai", "anthropic": "anthropic"}


@pytest.mark.parametrize("like", ["openai", "anthropic", "azure"])
def test_a_new_name_gets_its_own_key_and_never_the_vendors(like):
    vendors = ("OPENAI_API_KEY", "OPENAI_ORG_ID", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    environ = dict.fromkeys((*vendors, "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"), KEY)
    named = {"my-lab": CustomEndpoint(URL, like)}
    assert KEY not in str(resolve("my-lab", environ, named).headers)
    assert "own-key" in str(resolve("my-lab", {"MY_LAB_API_KEY": "own-key"}, named).headers)


def test_a_built_in_name_keeps_its_dialect_and_key_at_another_address():
    endpoint = resolve("anthropic", {"ANTHROPIC_API_KEY": KEY}, {"anthropic": CustomEndpoint(URL)})
    assert (str(endpoint.call_url("m")), endpoint.headers["x-api-key"]) == (f"{URL}/messages", KEY)


def test_variables_are_filled_in_and_stay_secret():
    headers = {"authorization": "Token ${T}", "X-Team": "team-CANARY"}
    named = {"own": CustomEndpoint("http://${HOST}/${GATE}/v1", headers=headers)}
    environ = {"HOST": "127.0.0.1:1", "GATE": "gate-CANARY", "T": KEY, "OWN_API_KEY": "k"}
    endpoint = resolve("own", environ, named)
    assert str(endpoint.call_url("m")) == f"http://127.0.0.1:1/gate-CANARY/v1{CHAT}"
    assert endpoint.public_url == "http://127.0.0.1:1/${GATE}/v1"
    assert endpoint.headers["Authorization"] == f"Token {KEY}"
    assert "CANARY" not in endpoint.peer.redactor.excerpt(f"{KEY} team-CANARY gate-CANARY")


@pytest.mark.parametrize(
    ("host", "told", "local"),
    [
        *((host, None, True) for host in ("127.0.0.1", "[::1]", "10.0.0.7", "gpu1", "a.local")),
        ("api.example.com", None, False),
        ("api.example.com", True, True),
        ("127.0.0.1", False, False),
    ],
)
def test_a_host_is_local_by_its_address_unless_the_user_says(host, told, local):
    assert (
        resolve("own", {}, {"own": CustomEndpoint(f"http://{host}/v1", local=told)}).local is local
    )


@pytest.mark.parametrize(
    ("own", "words"),
    [
        (CustomEndpoint(URL, "antropic"), "Did you mean 'anthropic'"),
        (CustomEndpoint(URL, "mock"), "cannot be like 'mock'"),
        (
            CustomEndpoint(URL, key_variable="LAB_KEY"),
            "LAB_KEY, the key of the endpoint 'own', is not set",
        ),
        (CustomEndpoint("${LAB_URL}"), "LAB_URL is not set"),
        (CustomEndpoint(f"127.0.0.1/v1?key={KEY}"), "does not start with http"),
        (CustomEndpoint(URL, headers={"X-Key": "${LAB_KEY}"}), "LAB_KEY is not set"),
        (CustomEndpoint(URL, headers={"X-Key": f"{KEY}\nmore"}), "line break"),
        (CustomEndpoint(URL, headers={f"X-Key: {KEY}": ""}), "name is not valid"),
    ],
)
def test_a_bad_endpoint_is_explained_without_its_secrets(own, words):
    with pytest.raises(InputError, match=words) as caught:
        resolve("own", {}, {"own": own})
    assert KEY not in str(caught.value)


def test_a_mistyped_name_of_the_users_is_suggested():
    with pytest.raises(InputError, match="Did you mean 'my-lab'"):
        profile_of("mylab", {"my-lab": CustomEndpoint(URL)})
