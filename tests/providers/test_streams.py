"""Streams over real sockets: when they are used, and that they give what plain calls give."""

import asyncio
import dataclasses
import json
import socket

import pytest
from aiohttp import web
from msgspec.structs import replace

from demur.bench.simulator.personalities import NAMED
from demur.bench.simulator.server import Config, serve
from demur.engine.calls import Outcome, Reply, Request, Settings, Usage
from demur.engine.seams import Action, Failure
from demur.providers.endpoints import resolve
from demur.providers.http import transport as http
from support.server import Server, error
from support.streams import PROVIDERS, transport_to

PROMPTS = [f"Où planter l'arbre {number}?" for number in range(12)]
HELLO = Request("openai/m", "Hello")
KEY = "sk-made-up-0123456789"
SSE = {"Content-Type": "text/event-stream"}


def chunk(text=None, finish=None):
    choice = {"delta": {"content": text}, "finish_reason": finish}
    return f"data: {json.dumps({'choices': [choice]})}\n\n".encode()


WHOLE = chunk("Hi") + chunk(None, "stop") + b"data: [DONE]\n\n"


def to(server, notices=None, provider="openai", **options):
    environ = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": KEY, "AWS_REGION": "us-east-1"}
    environ |= {"AWS_ENDPOINT_URL": server.url, "AWS_BEARER_TOKEN_BEDROCK": KEY}
    notify = ([] if notices is None else notices).append
    return http.HttpTransport({provider: resolve(provider, environ)}, notify, **options)


async def settled(transport, request):
    for _ in range(5):
        attempt = await transport.send(request)
        if isinstance(attempt, Reply) or not (attempt.action is Action.RESEND or attempt.slow):
            return attempt
    pytest.fail("the transport goes round in circles")


@pytest.mark.slow
@pytest.mark.parametrize("api", [*PROVIDERS, "responses"])
async def test_a_stream_gives_what_a_plain_call_gives_for_every_personality(api, monkeypatch):
    provider = "openai" if api == "responses" else api
    requests = [
        Request(f"{provider}/{name}", prompt, Settings("Be kind.", 0.5, cap))
        for name in NAMED
        for cap in (20, 1600)
        for prompt in (PROMPTS if name == "filtered" else PROMPTS[:2])
    ]
    rates = {"filtered": 0.9, "behind-gateway": 0.5}
    found, bills = [], []
    for stream in (False, True):
        with serve(Config(rates=rates)) as simulator:
            async with transport_to(simulator, stream=stream) as transport:
                if api == "responses":
                    monkeypatch.setattr(
                        "demur.providers.dialects.openai_responses.is_needed_by", bool
                    )
                    endpoints = transport.endpoints
                    endpoints["openai"] = dataclasses.replace(endpoints["openai"], is_openai=True)
                found.append([await settled(transport, request) for request in requests])
            bills.append({name: m["bill_usd"] for name, m in simulator.stats()["models"].items()})
            del bills[-1]["behind-gateway"]
    for request, plain, streamed in zip(requests, *found, strict=True):
        # An error status does not name the model, and a stream has done so before its error.
        plain.served_model = plain.served_model or streamed.served_model
        assert replace(streamed, first_token_s=None) == replace(plain, first_token_s=None)
        spoke = bool(streamed.text or streamed.reasoning) and "no-stream" not in request.model
        assert (streamed.first_token_s is not None) == spoke
    assert bills[0] == bills[1]
    assert {r.outcome for r in found[1]} == {Outcome.ANSWERED, Outcome.TRUNCATED, Outcome.BLOCKED}
    assert any(r.outcome is Outcome.BLOCKED and r.text for r in found[1])


@pytest.mark.parametrize("model", [*(f"{p}/eager" for p in PROVIDERS), "openai/responses-only"])
async def test_no_fault_in_a_stream_passes_for_a_reply_and_each_bill_is_owned_up_to(model):
    causes = set()
    with serve(Config(faults=1)) as simulator:
        async with transport_to(simulator, stream=True) as transport:
            for number in range(50):
                before = simulator.stats()["bill_usd"]
                failure = await settled(transport, Request(model, f"Plant {number}"))
                assert isinstance(failure, Failure)
                assert failure.billed or simulator.stats()["bill_usd"] == before
                causes.add(failure.cause)
    for words in ("the stream ended before", "broke (ClientPayloadError)", "HTTP 200: "):
        assert any(words in cause for cause in causes), causes


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_after_a_gateways_timeout_the_next_attempt_and_all_later_calls_are_streamed(provider):
    notices, slow = [], []
    with serve(Config()) as simulator:
        async with transport_to(simulator, notices) as transport:
            for number in range(40):
                request = Request(f"{provider}/behind-gateway", f"Plant {number}")
                if isinstance(attempt := await transport.send(request), Failure):
                    assert (attempt.slow, attempt.billed) == (True, True)
                    slow.append(number)
                    attempt = await transport.send(request)
                assert (attempt.first_token_s is not None) == bool(slow)
            other = await transport.send(Request(f"{provider}/eager", "Hello"))
        stats = simulator.stats()
    assert (len(slow), len(notices), other.first_token_s) == (1, 1, None)
    assert (stats["timed_out"], stats["streamed"]) == (1, 40 - slow[0])


@pytest.mark.parametrize("how", ["hang-up", 502, 503])
@pytest.mark.parametrize("silent", [True, False])
async def test_a_break_after_a_long_silence_is_taken_for_a_gateway(monkeypatch, how, silent):
    monkeypatch.setattr(http, "IDLE_CUT_S", 0 if silent else 3600)

    def script(body, request):
        if how == "hang-up":
            request.transport.abort()
        return error(500 if how == "hang-up" else how, message="x")

    with Server(script) as server:
        async with to(server) as transport:
            await transport.send(HELLO)
            await transport.send(HELLO)
    assert [body.get("stream", False) for body in server.bodies] == [False, silent]


async def test_a_timeout_whose_page_breaks_off_is_still_slow_and_billed():
    async def script(body, request):
        response = web.StreamResponse(status=504, headers={"Content-Length": "100"})
        await response.prepare(request)
        request.transport.close()
        return response

    with Server(script) as server:
        async with to(server) as transport:
            failure = await transport.send(HELLO)
            assert (failure.slow, failure.billed, transport.streamed()) == (
                True,
                True,
                ["openai/m"],
            )


@pytest.mark.parametrize(
    "message",
    [
        "This model only support stream mode, please enable the stream parameter.",
        "parameter.enable_thinking must be set to false for non-streaming calls",
        "Requests with max_tokens > 4096 must have stream=true",
        "Streaming is required for operations that may take longer than 10 minutes.",
    ],
)
async def test_calls_in_flight_all_follow_a_demand_for_streams_and_keep_their_settings(message):
    def script(body):
        return (
            web.Response(body=WHOLE, headers=SSE)
            if "stream" in body
            else error(400, message=message)
        )

    notices, request = [], Request("openai/m", "Hello", Settings(effort="low", max_tokens=5000))
    with Server(script) as server:
        async with to(server, notices) as transport:
            replies = await asyncio.gather(*(settled(transport, request) for _ in range(5)))
    assert {(reply.text, reply.adapted) for reply in replies} == {("Hi", None)}
    assert len(notices) == 1


@pytest.mark.parametrize(
    ("field", "status", "body"),
    [
        ("stream_options", 400, {"error": {"message": "Unknown parameter: 'stream_options'."}}),
        ("stream_options", 422, {"detail": [{"loc": ["body", "stream_options"], "msg": "Extra"}]}),
        ("stream", 400, {"error": {"message": "Your organization must be verified to stream."}}),
        ("stream", 501, {"error": "Streaming is not implemented"}),
    ],
)
async def test_what_a_server_rejects_of_streaming_is_left_out(field, status, body):
    def script(sent):
        if field in sent:
            return web.json_response(body, status=status)
        return web.Response(body=WHOLE, headers=SSE) if "stream" in sent else "Hi"

    with Server(script) as server:
        async with to(server, stream=True) as transport:
            assert [(await settled(transport, HELLO)).text for _ in range(2)] == ["Hi", "Hi"]
    assert [field in sent for sent in server.bodies] == [True, False, False]
    assert ("stream" in server.bodies[-1]) == (field == "stream_options")


async def test_a_rejection_that_comes_after_the_change_has_worked_is_still_resent():
    worked = asyncio.Event()

    async def script(body):
        if "stream_options" not in body:
            return web.Response(body=WHOLE, headers=SSE)
        while "late" in json.dumps(body) and not worked.is_set():
            await asyncio.sleep(0.001)
        return error(400, message="Unknown parameter: 'stream_options'.")

    with Server(script) as server:
        async with to(server, stream=True) as transport:
            late = asyncio.create_task(settled(transport, Request("openai/m", "late")))
            await settled(transport, HELLO)
            worked.set()
            assert (await late).text == "Hi"


@pytest.mark.parametrize(
    ("status", "message"),
    [(403, "not authorized to perform: bedrock:InvokeModelWithResponseStream"), (404, "Not Found")],
)
async def test_bedrock_is_called_plain_where_it_may_not_stream(status, message):
    def script(body, request):
        if request.path.endswith("-stream"):
            return web.json_response({"message": message}, status=status)
        return {"output": {"message": {"content": [{"text": "Hi"}]}}, "stopReason": "end_turn"}

    with Server(script) as server:
        async with to(server, provider="bedrock", stream=True) as transport:
            assert (await settled(transport, Request("bedrock/m", "Hello"))).text == "Hi"


async def test_a_server_that_wants_neither_way_ends_the_call():
    with Server(lambda body: error(400, message="stream is not supported")) as server:
        async with to(server) as transport:
            assert (await settled(transport, HELLO)).action is Action.FAIL_CALL
    assert len(server.bodies) == 3


async def test_an_error_about_one_prompt_does_not_end_streams_that_work():
    def script(body):
        if "films" in json.dumps(body):
            return error(400, message="The prompt 'stream films' is not allowed")
        return web.Response(body=WHOLE, headers=SSE)

    with Server(script) as server:
        async with to(server, stream=True) as transport:
            await transport.send(HELLO)
            assert (await transport.send(Request("openai/m", "films"))).action is Action.FAIL_CALL
            assert transport.streamed() == ["openai/m"]


@pytest.mark.parametrize("asked", [True, False])
@pytest.mark.parametrize("label", ["text/event-stream", "application/json"])
@pytest.mark.parametrize("body", [WHOLE, b': wait\n\n{"choices":[{"message":{"content":"Hi"}}]}'])
async def test_a_body_is_read_as_what_it_is_whatever_was_asked_or_said(asked, label, body):
    with Server(lambda _: web.Response(body=body, content_type=label)) as server:
        async with to(server, stream=asked) as transport:
            assert (await transport.send(HELLO)).text == "Hi"


async def test_a_key_that_is_split_over_events_is_masked():
    body = chunk(f"It is {KEY[:9]}") + chunk(KEY[9:], "stop")
    with Server(lambda _: web.Response(body=body, headers=SSE)) as server:
        async with to(server, stream=True) as transport:
            assert (await transport.send(HELLO)).text == "It is [redacted]"


@pytest.mark.parametrize("then", ["hangs", "hangs up"])
async def test_a_finished_reply_is_kept_whatever_becomes_of_its_stream(monkeypatch, then):
    monkeypatch.setattr(http, "USAGE_WAIT_S", 0.05)

    async def script(body, request):
        response = web.StreamResponse(headers=SSE)
        await response.prepare(request)
        await response.write(chunk("Hi", "stop"))
        if then == "hangs up":
            request.transport.close()
        await asyncio.Event().wait()

    with Server(script) as server:
        async with to(server, stream=True) as transport:
            reply = await transport.send(HELLO)
    assert (reply.outcome, reply.text, reply.usage) == (Outcome.ANSWERED, "Hi", None)


async def test_the_first_token_is_timed_and_not_the_first_byte_or_the_last(monkeypatch):
    now, steps = [0.0], asyncio.Queue()
    monkeypatch.setattr(http, "monotonic", lambda: now[0])
    usage = b'data: {"usage": {"prompt_tokens": 1, "completion_tokens": 2}}\n\ndata: [DONE]\n\n'
    for data in (b": ping\n\n", chunk(""), chunk("H"), chunk("i", "stop"), usage):
        steps.put_nowait(data)

    class OneEventASecond:
        async def readany(self):
            now[0] += 1
            return await steps.get()

        def is_eof(self):
            return steps.empty()

    endpoint = resolve("vllm", {})
    stream = http.Stream(endpoint.dialect, endpoint.peer, SSE)
    reply, _ = await http._follow(stream, OneEventASecond(), endpoint, 0.0)
    assert (reply.text, reply.usage, reply.first_token_s) == ("Hi", Usage(1, 2), 3)


@pytest.mark.parametrize(("name", "shared"), [("uvicorn", True), ("llama.cpp", False)])
async def test_streams_share_a_connection_unless_the_server_hangs_up(name, shared):
    ports = set()

    async def script(body, request):
        ports.add(request.transport.get_extra_info("peername"))
        response = web.StreamResponse(headers={**SSE, "Server": name})
        await response.prepare(request)
        await response.write(WHOLE)
        return response

    with Server(script) as server:
        async with to(server, stream=True) as transport:
            for _ in range(20):
                await transport.send(HELLO)
    assert len(ports) < 5 if shared else len(ports) > 15


@pytest.mark.skipif(not hasattr(socket, "TCP_KEEPIDLE"), reason="macOS names the option otherwise")
@pytest.mark.parametrize("fresh", [True, False])
async def test_every_connection_probes_after_a_minute(monkeypatch, fresh):
    made, make = [], http.network.kept_alive
    monkeypatch.setattr(http.network, "kept_alive", lambda to: made.append(make(to)) or made[-1])

    def script(body):
        on = made[0].getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        return f"{bool(on)} {made[0].getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE)}"

    with Server(script) as server:
        async with to(server) as transport:
            assert (await transport.send(HELLO, fresh=fresh)).text == "True 60"
