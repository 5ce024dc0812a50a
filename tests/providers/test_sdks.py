"""The vendors' own SDKs and demur send to one recording server, and their requests agree."""

import dataclasses
import json
import ssl
from datetime import datetime

import anthropic
import boto3
import openai
import pydantic
import pytest
import trustme
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from demur.engine.calls import Request, Settings
from demur.engine.conversation import Conversation
from demur.providers.endpoints import resolve
from demur.providers.http.transport import HttpTransport
from support.server import Server
from support.talks import SCHEMA, WITH_TOOLS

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

    async def send(model, stream=False, is_openai=False, talk=None, **environ):
        for name, value in environ.items():
            monkeypatch.setenv(name, value)
        provider = model.partition("/")[0]
        request = Request(model, "Où?", SETTINGS, conversation=talk)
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


OPENING = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello."}]
LATE = {"role": "system", "content": "Use French."}
ORDER = {"name": "order", "description": "Finds an order."}


def typed(kind, values):
    """The values, if they are of the SDK's own type. The SDKs do not check that themselves."""
    for value in values:
        pydantic.TypeAdapter(kind).validate_python(value)
    return values


@pytest.mark.slow
async def test_a_conversation_with_tools_on_openai(server, ours):
    await ours("openai/m", talk=WITH_TOOLS, OPENAI_BASE_URL=server.url, OPENAI_API_KEY="k")
    calls = [
        {"id": "a1", "type": "function", "function": {"name": "order", "arguments": '{"n": 1}'}},
        {"id": "a2", "type": "function", "function": {"name": "order", "arguments": '{"n": 2}'}},
    ]
    messages = [
        *(CHAT["messages"][0], *OPENING, LATE, TURN),
        {"role": "assistant", "content": "Je cherche.", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "a1", "content": "shipped"},
        {"role": "tool", "tool_call_id": "a2", "content": "Error: no such order"},
    ]
    tools = [{"type": "function", "function": {**ORDER, "parameters": SCHEMA}}]
    with openai.OpenAI() as client:
        client.chat.completions.create(
            **CHAT | {"messages": typed(openai.types.chat.ChatCompletionMessageParam, messages)},
            tools=typed(openai.types.chat.ChatCompletionFunctionToolParam, tools),
            max_tokens=64,
        )
    assert server.seen[0] == server.seen[1]


@pytest.mark.slow
async def test_a_conversation_with_tools_on_the_responses_api(server, ours):
    environ = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "k"}
    await ours("openai/o3-pro", is_openai=True, talk=WITH_TOOLS, **environ)
    items = [
        *(*OPENING, LATE, TURN, {"role": "assistant", "content": "Je cherche."}),
        {"type": "function_call", "call_id": "a1", "name": "order", "arguments": '{"n": 1}'},
        {"type": "function_call", "call_id": "a2", "name": "order", "arguments": '{"n": 2}'},
        {"type": "function_call_output", "call_id": "a1", "output": "shipped"},
        {"type": "function_call_output", "call_id": "a2", "output": "Error: no such order"},
    ]
    tools = [{"type": "function", **ORDER, "parameters": SCHEMA, "strict": False}]
    with openai.OpenAI() as client:
        client.responses.create(
            model="o3-pro",
            instructions="Be brief.",
            input=typed(openai.types.responses.ResponseInputItemParam, items),
            tools=typed(openai.types.responses.FunctionToolParam, tools),
            store=False,
            temperature=0.5,
            max_output_tokens=64,
            reasoning={"effort": "low"},
        )
    assert server.seen[0] == server.seen[1]


@pytest.mark.slow
async def test_a_conversation_with_tools_on_anthropic(server, ours):
    environ = {"ANTHROPIC_BASE_URL": server.root, "ANTHROPIC_AUTH_TOKEN": "k"}
    await ours("anthropic/m", talk=WITH_TOOLS, **environ)
    uses = [
        {"type": "tool_use", "id": "a1", "name": "order", "input": {"n": 1}},
        {"type": "tool_use", "id": "a2", "name": "order", "input": {"n": 2}},
    ]
    results = [
        {"type": "tool_result", "tool_use_id": "a1", "content": "shipped"},
        {"type": "tool_result", "tool_use_id": "a2", "content": "no such order", "is_error": True},
    ]
    calling = [{"type": "text", "text": "Je cherche."}]
    calling += typed(anthropic.types.ToolUseBlockParam, uses)
    with anthropic.Anthropic() as client:
        client.messages.create(
            model="m",
            system="Be brief.\n\nUse French.",
            messages=[
                *(*OPENING, TURN, {"role": "assistant", "content": calling}),
                {"role": "user", "content": typed(anthropic.types.ToolResultBlockParam, results)},
            ],
            tools=typed(anthropic.types.ToolParam, [{**ORDER, "input_schema": SCHEMA}]),
            max_tokens=64,
            extra_body={"temperature": 0.5},
            **THINKING,
        )
    assert server.seen[0]["path"] == server.seen[1]["path"]
    assert server.seen[0]["body"] == server.seen[1]["body"]


@pytest.mark.slow
@pytest.mark.parametrize("defined", [True, False])
async def test_a_conversation_with_tools_on_bedrock(server, ours, defined):
    await ours(
        f"bedrock/{ARN}",
        talk=WITH_TOOLS if defined else Conversation(WITH_TOOLS.before, WITH_TOOLS.after),
        AWS_ENDPOINT_URL=server.root,
        AWS_DEFAULT_REGION="us-east-1",
        AWS_ACCESS_KEY_ID="AKIDEXAMPLE",
        AWS_SECRET_ACCESS_KEY="secret",
    )
    uses = [{"toolUse": {"toolUseId": f"a{n}", "name": "order", "input": {"n": n}}} for n in (1, 2)]
    results = [
        {"toolUseId": "a1", "content": [{"text": "shipped"}]},
        {"toolUseId": "a2", "content": [{"text": "no such order"}], "status": "error"},
    ]
    bare = {"name": "order", "inputSchema": {"json": {"type": "object", "properties": {}}}}
    tool = {**ORDER, "inputSchema": {"json": SCHEMA}} if defined else bare
    # boto3 checks all this against the service's own model.
    boto3.Session().client("bedrock-runtime").converse(
        modelId=ARN,
        system=[{"text": "Be brief.\n\nUse French."}],
        messages=[
            *({"role": m["role"], "content": [{"text": m["content"]}]} for m in (*OPENING, TURN)),
            {"role": "assistant", "content": [{"text": "Je cherche."}, *uses]},
            {"role": "user", "content": [{"toolResult": result} for result in results]},
        ],
        toolConfig={"tools": [{"toolSpec": tool}]},
        inferenceConfig={"maxTokens": 64, "temperature": 0.5},
        additionalModelRequestFields=THINKING,
        additionalModelResponseFieldPaths=["/stop_details"],
    )
    assert server.seen[0]["path"] == server.seen[1]["path"]
    assert server.seen[0]["body"] == server.seen[1]["body"]
