"""Bedrock's regions, credentials and signatures. Every credential here is made up."""

import asyncio
import json
import os
import sys
import threading
from datetime import datetime
from pathlib import Path

import boto3
import pytest
from aiohttp import web

from demur.engine.calls import Outcome, Request
from demur.engine.errors import InputError
from demur.engine.seams import Action
from demur.providers import aws
from demur.providers.endpoints import resolve
from demur.providers.http.transport import HttpTransport
from support.server import Server

REGION = {"AWS_REGION": "us-east-1"}
KEYS = {"AWS_ACCESS_KEY_ID": "AKIDEXAMPLE", "AWS_SECRET_ACCESS_KEY": "secret"}
ASK = Request("bedrock/m", "Hi")
ANSWER = {"output": {"message": {"content": [{"text": "Yes"}]}}, "stopReason": "end_turn"}


def transport_to(server, environ):
    environ = {"AWS_ENDPOINT_URL": server.url, **REGION, **environ}
    return HttpTransport({"bedrock": resolve("bedrock", environ)})


def save_credentials(key):
    lines = f"[default]\naws_access_key_id={key}\naws_secret_access_key=secret\n"
    Path(os.environ["AWS_SHARED_CREDENTIALS_FILE"]).write_text(lines)


def expired(message="Expired"):
    headers = {"x-amzn-ErrorType": "ExpiredTokenException"}
    return web.json_response({"message": message}, status=403, headers=headers)


@pytest.mark.parametrize(
    ("model", "signature"),
    [
        (
            "us.amazon.nova-pro-v1:0",
            "4b64232d62ce417b1ffb1bb85da9585f942403b7ee89c68e506fc3d63e07b135",
        ),
        (
            "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/abc123",
            "9ad2812916ef97f1bc9978e800cc2fca21cdd0cd70884d24e250ef397dc9eb41",
        ),
    ],
)
async def test_signatures_match_known_vectors(monkeypatch, model, signature):
    monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: datetime(2026, 1, 1))
    endpoint = resolve("bedrock", REGION | KEYS)
    signer = endpoint.signer()
    await signer.ready()
    assert signer.sign(endpoint.call_url(model), b"{}")["Authorization"] == (
        "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/20260101/us-east-1/bedrock/aws4_request, "
        f"SignedHeaders=content-type;host;x-amz-date, Signature={signature}"
    )


def test_the_region_comes_from_a_variable_or_else_the_profile():
    Path(os.environ["AWS_CONFIG_FILE"]).write_text("[profile lab]\nregion=eu-west-3\n")
    environ = {"AWS_PROFILE": "lab"}
    for variable, region in [
        ("UNRELATED", "eu-west-3"),
        ("AWS_DEFAULT_REGION", "eu-west-2"),
        ("AWS_REGION", "eu-west-1"),
    ]:
        environ[variable] = region
        url = resolve("bedrock", environ).public_url
        assert url == f"https://bedrock-runtime.{region}.amazonaws.com"


@pytest.mark.parametrize(
    ("environ", "words"),
    [
        (KEYS, "needs a region. Set AWS_REGION"),
        ({"AWS_BEARER_TOKEN_BEDROCK": "k"}, "needs a region"),
        ({"AWS_REGION": "US East"}, "region is not valid"),
        ({"AWS_PROFILE": "nobody"}, "Check AWS_PROFILE"),
        (REGION, "No AWS credentials were found"),
        (REGION | {"AWS_PROFILE": "nobody"}, "Cannot get AWS credentials.*nobody"),
        (REGION | {"AWS_ACCESS_KEY_ID": "AKIDEXAMPLE"}, "Half of the AWS credentials"),
        (REGION | KEYS | {"AWS_SESSION_TOKEN": "a\nb"}, "stray character"),
    ],
)
async def test_a_missing_setting_is_explained_before_any_call(environ, words):
    with pytest.raises(InputError, match=words):
        async with HttpTransport({"bedrock": resolve("bedrock", environ)}):
            pass


async def test_expired_credentials_are_read_again_once_for_all_calls_in_flight():
    def script(_, request):
        return ANSWER if "Credential=NEW/" in request.headers["Authorization"] else expired()

    save_credentials("OLD")
    with Server(script) as server:
        async with transport_to(server, {}) as transport:
            save_credentials("NEW")
            failures = await asyncio.gather(*(transport.send(ASK) for _ in range(5)))
            assert {failure.action for failure in failures} == {Action.RESEND}
            assert (await transport.send(ASK)).outcome is Outcome.ANSWERED
            server.script = lambda _: expired()
            later = [(await transport.send(ASK)).action for _ in range(2)]
    assert later == [Action.RESEND, Action.STOP_PROVIDER]


async def test_an_api_key_is_preferred_and_cannot_be_renewed():
    with Server(lambda _, request: expired(request.headers["Authorization"])) as server:
        async with transport_to(server, KEYS | {"BEDROCK_API_KEY": "ABSKCANARY"}) as transport:
            failure = await transport.send(ASK)
    assert failure.action is Action.STOP_PROVIDER
    assert failure.cause.endswith("Bearer [redacted]")


async def test_temporary_credentials_are_renewed_off_the_loop_and_stay_secret(monkeypatch):
    issued = {"Version": 1, "AccessKeyId": "A", "SecretAccessKey": "secret"}
    issued |= {"Expiration": "2999-01-01T00:00:00Z", "SessionToken": "token-CANARY"}
    Path("issue.py").write_text(f"print({json.dumps(issued)!r})")
    config = f"[default]\ncredential_process={sys.executable} issue.py\n"
    Path(os.environ["AWS_CONFIG_FILE"]).write_text(config)
    threads = []
    kind = type(boto3.Session().get_credentials())
    freeze = kind.get_frozen_credentials

    def watched(self):
        threads.append(threading.current_thread())
        return freeze(self)

    monkeypatch.setattr(kind, "get_frozen_credentials", watched)
    now = [1.0]
    monkeypatch.setattr(aws, "monotonic", lambda: now[0])

    def echo(_, request):
        return web.json_response({"message": request.headers["X-Amz-Security-Token"]}, status=400)

    with Server(echo) as server:
        async with transport_to(server, {}) as transport:
            for step_s in (1, 1, 100, 1):
                now[0] += step_s
                assert (await transport.send(ASK)).cause == "HTTP 400: [redacted]"
    assert len(threads) == 2
    assert threading.current_thread() not in threads
