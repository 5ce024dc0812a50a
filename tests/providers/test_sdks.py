"""The vendors' own SDKs and demur send to one recording server, and their requests agree."""

import dataclasses
import json
import ssl
from datetime import datetime

import anthropic
import boto3
import openai
import pytest
import trustme
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from demur.engine.calls import Request, Settings
from demur.providers.endpoints import resolve
from demur.providers.http.transport import HttpTransport
from support.server import Server

SETTINGS = Settings("Be brief.", temperature=0.5, max_tokens=64, effort="low")
TURN = {"role": "user", "content": "Où?"}
CHAT = {
    "model": "m",
    "messages": [{"role": "system", "content": "Be brief."}, TURN],
    "temperature": 0.5,
    "reasoning_effort": "low",
}
THINKING = {"thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}}
AUTH = ("Authorization", "x-api-key", "api-key", "OpenAI-Organization", "X-Amz-Security-Token")


@pytest.fixture
def server(request):
    context = None
    if getattr(request, "param", None) == "https":
        authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.cert_pem.write_to_path("ca.pem")
        authority.issue_cert("127.0.0.1").configure_cert(context)

    def record(body, request):
        headers = {name: request.headers.get(name) for name in (*AUTH, "Content-Type")}
        server.seen.append({"path": request.raw_path, "body": body, **headers})
        server.last = request
        return {}

    with Server(record, context) as server:
        server.seen, server.root = [], server.url.removesuffix("/v1")
        yield server


@pytest.fixture
def ours(monkeypatch):
    """Sends a request, and leaves the same variables set for the SDK."""

    async def send(model, stream=False, is_openai=False, **environ):
        for name, value in environ.items():
            monkeypatch.setenv(name, value)
        provider = model.partition("/")[0]
        request = Request(model, "Où?", SETTINGS)
        endpoints = {provider: dataclasses.replace(resolve(provider, environ), is_openai=is_openai)}
        async with HttpTransport(endpoints, stream=stream) as transport:
            await transport.send(request)
            return transport.body(request)

    return send


async def test_openai(server, ours):
    await ours("openai/m", OPENAI_BASE_URL=server.url, OPENAI_API_KEY="k", OPENAI_ORG_ID="o")
    with openai.OpenAI() as client:
        client.chat.completions.create(**CHAT, max_tokens=64)
    assert server.seen[0] == server.seen[1]


async def test_an_openai_stream(server, ours):
    await ours("openai/m", stream=True, OPENAI_BASE_URL=server.url, OPENAI_API_KEY="k")
    with openai.OpenAI() as client:
        streaming = {"stream": True, "stream_options": {"include_usage": True}}
        client.chat.completions.create(**CHAT, max_tokens=64, **streaming).close()
    assert server.seen[0] == server.seen[1]


async def test_the_responses_api(server, ours):
    await ours("openai/o3-pro", is_openai=True, OPENAI_BASE_URL=server.url, OPENAI_API_KEY="k")
    with openai.OpenAI() as client:
        client.responses.create(
            model="o3-pro",
            instructions="Be brief.",
            input="Où?",
            store=False,
            temperature=0.5,
            max_output_tokens=64,
            reasoning={"effort": "low"},
        )
    assert server.seen[0] == server.seen[1]


@pytest.mark.parametrize("variable", ["AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"])
async def test_azure(server, ours, variable):
    environ = {"AZURE_OPENAI_ENDPOINT": server.root, "OPENAI_API_VERSION": "2024-10-21"}
    await ours("azure/m", **environ, **{variable: "k"})
    with openai.AzureOpenAI() as client:
        client.chat.completions.create(**CHAT, max_completion_tokens=64)
    assert server.seen[0] == server.seen[1]


@pytest.mark.parametrize("variable", ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"])
async def test_anthropic(server, ours, variable):
    await ours("anthropic/m", ANTHROPIC_BASE_URL=server.root, **{variable: "k"})
    assert server.last.headers["anthropic-version"] == "2023-06-01"
    with anthropic.Anthropic() as client:
        client.messages.create(
            model="m",
            system="Be brief.",
            messages=[TURN],
            max_tokens=64,
            extra_body={"temperature": 0.5},
            **THINKING,
        )
    # The API takes a key in either header. Ours goes with the older version that we ask for.
    for seen in server.seen:
        if key := seen.pop("x-api-key"):
            seen["Authorization"] = f"Bearer {key}"
    assert server.seen[0] == server.seen[1]


def converse(model):
    boto3.Session().client("bedrock-runtime").converse(
        modelId=model,
        system=[{"text": "Be brief."}],
        messages=[{"role": "user", "content": [{"text": "Où?"}]}],
        inferenceConfig={"maxTokens": 64, "temperature": 0.5},
        additionalModelRequestFields=THINKING,
        additionalModelResponseFieldPaths=["/stop_details"],
    )


ARN = "arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.anthropic.claude-opus-4-7-v1:0"


# boto3 sends an API key only over TLS.
@pytest.mark.parametrize("server", ["https"], indirect=True)
async def test_bedrock_with_an_api_key(server, ours):
    environ = {"AWS_ENDPOINT_URL_BEDROCK_RUNTIME": server.root, "AWS_DEFAULT_REGION": "us-east-1"}
    environ |= {"SSL_CERT_FILE": "ca.pem", "AWS_CA_BUNDLE": "ca.pem"}
    keys = {"AWS_ACCESS_KEY_ID": "AKIDEXAMPLE", "AWS_SECRET_ACCESS_KEY": "secret"}
    await ours(f"bedrock/{ARN}", **environ, **keys, AWS_BEARER_TOKEN_BEDROCK="k")
    converse(ARN)
    assert server.seen[0] == server.seen[1]


async def test_bedrock_with_a_signature(server, ours, monkeypatch):
    monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: datetime(2026, 1, 1))
    sent = await ours(
        f"bedrock/{ARN}",
        AWS_ENDPOINT_URL=server.root,
        AWS_DEFAULT_REGION="us-east-1",
        AWS_ACCESS_KEY_ID="AKIDEXAMPLE",
        AWS_SECRET_ACCESS_KEY="secret",
        AWS_SESSION_TOKEN="token",
    )
    converse(ARN)
    mine, theirs = (seen.pop("Authorization") for seen in server.seen)
    assert server.seen[0] == server.seen[1]
    # The two spell their JSON differently, so ours is checked as AWS would: from what arrived.
    assert mine.partition("Signature=")[0] == theirs.partition("Signature=")[0]
    assert json.loads(sent) == server.seen[0]["body"]
    url = server.root + server.seen[0]["path"]
    arrived = AWSRequest("POST", url, {"Content-Type": "application/json"}, sent)
    SigV4Auth(Credentials("AKIDEXAMPLE", "secret", "token"), "bedrock", "us-east-1").add_auth(
        arrived
    )
    assert mine == arrived.headers["Authorization"]
