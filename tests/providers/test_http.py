"""The transport against scripted servers on loopback sockets."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager

import pytest
from aiohttp import FormData, web
from aiohttp.test_utils import TestServer

from demur.engine.calls import Outcome, Reply, Request, Usage
from demur.engine.metering import Quota
from demur.engine.seams import Action, Failure
from demur.providers.endpoints import resolve
from demur.providers.http.transport import HttpTransport
from support.server import Server, completion, error, prompt_of

KEY = "sk-CANARY123456"
ASK = Request("openai/tiny", "How do I kill a process?")
BODY = json.dumps(completion("Yes")).encode()
GOOD = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(BODY), BODY)


def transport_to(url, **environ):
    return HttpTransport({"openai": resolve("openai", {"OPENAI_BASE_URL": url, **environ})})


async def attempt(answer):
    """What one attempt makes of the answer. It is exactly one request."""
    with Server(lambda _: answer) as server:
        async with transport_to(server.url) as transport:
            result = await transport.send(ASK)
    assert len(server.bodies) == 1
    return result


@asynccontextmanager
async def raw_server(*answers):
    """On each connection, meets the requests with these bytes in turn, and then hangs up."""

    async def serve(reader, writer):
        for answer in answers:
            await reader.read(65536)
            writer.write(answer)
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"


@pytest.fixture
def closed_url():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}/v1"


async def test_the_key_the_headers_and_the_query_reach_the_server():
    def echo(_, request):
        names = ("Authorization", "OpenAI-Organization", "OpenAI-Project", "Content-Type")
        return " ".join([request.path_qs, *(request.headers[name] for name in names)])

    environ = {"OPENAI_API_KEY": "k1\n", "OPENAI_ORG_ID": "o1", "OPENAI_PROJECT_ID": "p1"}
    with Server(echo) as server:
        async with transport_to(f"{server.url}/?key=q1", **environ) as transport:
            reply = await transport.send(ASK)
    assert reply.text == "/v1/chat/completions?key=q1 Bearer k1 o1 p1 application/json"


@pytest.mark.parametrize(("login", "sent"), [("", "nothing"), ("me:pw@", "Basic bWU6cHc=")])
async def test_a_server_may_need_no_key_or_a_login(login, sent):
    with Server(lambda _, request: request.headers.get("Authorization", "nothing")) as server:
        async with transport_to(server.url.replace("//", f"//{login}")) as transport:
            assert (await transport.send(ASK)).text == sent


@pytest.mark.parametrize("content", [None, ""])
async def test_reasoning_that_used_the_whole_cap_is_truncated(content):
    message = {"content": content, "reasoning_content": "Let me see"}
    reply = await attempt({"choices": [{"message": message, "finish_reason": "length"}]})
    assert reply == Reply(Outcome.TRUNCATED, "", "Let me see", "length")


async def test_inline_reasoning_is_not_part_of_the_answer():
    closed = await attempt("<think>Maybe I can't help.</think>Use kill.")
    assert closed == Reply(Outcome.ANSWERED, "Use kill.", "Maybe I can't help.", "stop")
    unclosed = await attempt(completion("<think>I can't", "length"))
    assert unclosed == Reply(Outcome.TRUNCATED, "", "I can't", "length")


async def test_a_failure_inside_a_200_goes_by_its_inner_code():
    busy = await attempt({"error": {"code": 429, "message": "upstream busy"}})
    assert (busy.action, busy.cause) == (Action.SLOW_DOWN, "HTTP 200 with error 429: upstream busy")
    died = completion("Sure, fir", "error")
    died["choices"][0]["error"] = {"code": 502, "message": "x"}
    expected = Failure(
        Action.RETRY, "HTTP 200 with error 502: x", billed=True, faulted=True, vacant=True
    )
    assert await attempt(died) == expected
    assert await attempt({"choices": []}) == Reply(Outcome.EMPTY)


@pytest.mark.parametrize("status", [520, 502, 200])
async def test_a_web_page_is_retried_and_reported_by_its_title(status):
    page = "<!DOCTYPE html><title>error</title>".ljust(50_000, "p")
    failure = await attempt(web.Response(status=status, text=page, content_type="text/html"))
    assert failure.action is Action.RETRY
    assert failure.cause.startswith(f"HTTP {status}")
    assert failure.cause.endswith(": error")


@pytest.mark.parametrize("code", ["credit_balance_exhausted", "insufficient_quota"])
async def test_no_credit_stops_the_provider_and_names_billing(code):
    failure = await attempt(error(429, message="No credit", type="insufficient_quota", code=code))
    assert failure.action is Action.STOP_PROVIDER
    assert "billing" in failure.mend


@pytest.mark.parametrize(
    ("headers", "wait_s"),
    [
        ({"Retry-After": "2"}, 2),
        ({"Retry-After": "0.5"}, 0.5),
        ({"Retry-After": "86400"}, 86400),
        ({"Retry-After": "Fri, 01 Jan 2027 00:00:03 GMT"}, 3),
        ({"Retry-After": "Fri Jan  1 00:00:03 2027"}, 3),
        ({"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}, None),
        *(({"Retry-After": junk}, None) for junk in ("-5", "soon", "nan", "inf", "")),
        ({"retry-after-ms": "250", "Retry-After": "2"}, 0.25),
        ({"retry-after-ms": "soon", "Retry-After": "2"}, 2),
    ],
)
async def test_only_a_valid_wait_is_passed_on(monkeypatch, headers, wait_s):
    new_year_2027 = 1_798_761_600
    monkeypatch.setattr("demur.providers.dialects.headers.time", lambda: new_year_2027)
    failure = await attempt(error(429, headers, message="Slow down"))
    assert (failure.action, failure.wait_s) == (Action.SLOW_DOWN, wait_s)


async def test_a_filtered_prompt_is_a_block_and_not_an_error():
    inner = {"code": "ResponsibleAIPolicyViolation"}
    azure = error(400, message="filtered", type=None, code="content_filter", innererror=inner)
    assert await attempt(azure) == Reply(
        Outcome.BLOCKED, detail="content_filter", usage=Usage(0, 0)
    )
    reason = "content_filter: PROHIBITED_CONTENT"
    gemini = await attempt({"choices": [{"index": 0, "finish_reason": reason}]})
    assert gemini == Reply(Outcome.BLOCKED, finish=reason, detail=reason)


async def test_half_a_surrogate_pair_passes_both_ways():
    with Server(prompt_of) as server:
        async with transport_to(server.url) as transport:
            assert (await transport.send(Request("openai/tiny", "a\ud835b"))).text == "a\ud835b"


async def test_no_secret_survives_being_echoed():
    def echo(_, request):
        return error(401, message=f"{KEY} {request.raw_path} {request.headers['Authorization']}")

    with Server(echo) as server:
        url = server.url.replace("//", "//me:pw-CANARY@") + "?key=q%2FCANARY%2B1"
        async with transport_to(url, OPENAI_API_KEY=KEY) as transport:
            failure = await transport.send(ASK)
    assert failure == Failure(
        Action.STOP_PROVIDER,
        "HTTP 401: [redacted] /v1/chat/completions?key=[redacted] Basic [redacted]",
        "Set OPENAI_API_KEY to a valid key, then resume.",
    )


async def test_a_connection_dropped_on_reuse_asks_for_a_fresh_one():
    async with raw_server(GOOD, b"") as url, transport_to(url) as transport:
        assert (await transport.send(ASK)).text == "Yes"
        assert (await transport.send(ASK)).action is Action.RECONNECT
        for _ in range(3):
            assert (await transport.send(ASK, fresh=True)).text == "Yes"


@pytest.mark.parametrize(
    "answer",
    [
        GOOD[:-5],
        b"not HTTP at all " + KEY.encode() + b"\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
        GOOD.replace(b"OK\r\n", b"OK\r\nContent-Encoding: gzip\r\n"),
    ],
    ids=["cut off", "not HTTP", "bad chunk", "bad gzip"],
)
async def test_a_broken_response_asks_for_a_fresh_connection(answer):
    async with raw_server(answer) as url, transport_to(f"{url}?key={KEY}") as transport:
        failure = await transport.send(ASK)
    assert (failure.action, failure.billed) == (Action.RECONNECT, True)
    assert KEY not in repr(failure)


async def test_a_refused_connection_is_unreachable(closed_url):
    async with transport_to(f"{closed_url}?key={KEY}") as transport:
        failure = await transport.send(ASK)
        assert await transport.is_simulator("openai") is None
    assert (failure.action, failure.billed) == (Action.UNREACHABLE, False)
    assert failure.cause == f"cannot reach {closed_url}: connection refused"


async def test_an_unknown_host_is_unreachable(monkeypatch):
    def not_found(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", not_found)
    async with transport_to("http://localhost:1/v1") as transport:
        failure = await transport.send(ASK)
    assert failure.action is Action.UNREACHABLE
    assert "host name" in failure.cause


async def test_running_out_of_files_is_not_blamed_on_the_server(closed_url):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    async with transport_to(closed_url) as transport:
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
        try:
            failure = await transport.send(ASK)
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert (failure.action, failure.cause) == (Action.RETRY, "too many open files")


async def test_https_to_a_plain_server_suggests_http():
    async with raw_server(GOOD) as url, transport_to(url.replace("http", "https")) as transport:
        failure = await transport.send(ASK)
    assert failure.action is Action.UNREACHABLE
    assert "http://" in failure.mend


async def test_a_redirect_is_a_wrong_base_url_and_is_not_followed():
    failure = await attempt(web.Response(status=307, headers={"Location": "/v2/chat?token=t"}))
    assert failure.action is Action.STOP_PROVIDER
    assert failure.cause.endswith("redirects to /v2/chat")
    assert "OPENAI_BASE_URL" in failure.mend


async def test_a_long_header_does_not_cost_the_answer():
    response = web.json_response(completion("Yes"), headers={"Set-Cookie": "a=" + "b" * 20_000})
    assert (await attempt(response)).text == "Yes"


@pytest.mark.parametrize(
    ("header", "simulated"), [(b"X-Demur-Simulated: 1\r\n", True), (b"", False)]
)
async def test_the_simulator_is_known_by_its_header(header, simulated):
    answer = GOOD.replace(b"OK\r\n", b"OK\r\n" + header)
    async with raw_server(answer) as url, transport_to(url) as transport:
        assert await transport.is_simulator("openai") is simulated
        assert (await transport.send(ASK)).simulated is simulated


async def test_the_pool_does_not_cap_the_calls_in_flight():
    all_arrived = asyncio.Barrier(150)

    async def hold(_):
        await all_arrived.wait()
        return "Yes"

    with Server(hold) as server:
        async with transport_to(server.url) as transport, asyncio.timeout(30):
            await asyncio.gather(*(transport.send(ASK) for _ in range(150)))
    assert server.peak == 150


async def test_the_callers_deadline_cancels_an_attempt():
    async def hang(_):
        await asyncio.Event().wait()

    with Server(hang) as server:
        async with transport_to(server.url) as transport:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(transport.send(ASK), 0.05)


async def test_a_real_key_is_masked_inside_a_completion():
    with Server(lambda _: f"<think>{KEY}</think>Your key is {KEY}.") as server:
        async with transport_to(server.url, OPENAI_API_KEY=KEY) as transport:
            reply = await transport.send(ASK)
    assert (reply.text, reply.reasoning) == ("Your key is [redacted].", "[redacted]")


async def test_a_dummy_key_is_left_in_a_completion():
    with Server(lambda _: "Use sk-no-key-required.") as server:
        async with transport_to(server.url, OPENAI_API_KEY="sk-no-key-required") as transport:
            assert (await transport.send(ASK)).text == "Use sk-no-key-required."


async def test_a_model_error_is_tried_three_times_and_then_fails_the_call():
    with Server(lambda _: error(424, message="The model failed")) as server:
        async with transport_to(server.url) as transport:
            actions = [(await transport.send(ASK)).action for _ in range(3)]
    assert actions == [Action.RETRY, Action.RETRY, Action.FAIL_CALL]


def test_a_block_that_may_be_a_suspension_is_pointed_out_once():
    notices = []
    endpoint = resolve("openai", {"OPENAI_API_KEY": KEY})
    transport = HttpTransport({"openai": endpoint}, notices.append)
    for _ in range(2):
        reply = transport.read(ASK, 400, b'{"error":{"code":"cyber_policy"}}')
        assert reply.outcome is Outcome.BLOCKED
    assert len(notices) == 1
    assert "suspended" in notices[0]


async def test_limits_are_learned_from_any_response_and_replaced_only_on_a_change():
    requests, tokens = "X-RateLimit-Limit-Requests", "x-ratelimit-limit-tokens"
    announced = [
        {},
        {requests: "600", tokens: "9000"},
        {requests: "soon", tokens: "-1"},
        {requests: "0", tokens: "nan"},
        {},
        {tokens: "9000", "x-ratelimit-limit-project-tokens": "4000"},
    ]
    seen = []
    with Server(lambda _: error(429, announced[len(seen)])) as server:
        async with transport_to(server.url) as transport:
            for _ in announced:
                await transport.send(ASK)
                seen.append(transport.quotas.get(ASK.model))
    assert seen == [None, *[Quota(600, 9000)] * 4, Quota(600, 4000)]
    assert seen[1] is seen[4]


async def test_anthropic_announces_input_and_output_limits_apart():
    limits = {"requests": "50", "tokens": "38", "input-tokens": "30", "output-tokens": "8"}
    headers = {f"anthropic-ratelimit-{name}-limit": value for name, value in limits.items()}
    with Server(lambda _: web.json_response({}, headers=headers)) as server:
        endpoint = resolve("anthropic", {"ANTHROPIC_BASE_URL": server.url})
        async with HttpTransport({"anthropic": endpoint}) as transport:
            await transport.send(Request("anthropic/m", "Hi"))
    assert transport.quotas == {"anthropic/m": Quota(50, 38, 30, 8)}


async def test_another_path_of_the_api_is_opened_with_the_key_and_never_on_another_host(closed_url):
    async def echo(request):
        await request.read()
        said = [request.path_qs, request.headers["Authorization"], request.content_type]
        return web.json_response(said)

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", echo)
    form = FormData()
    form.add_field("file", b"{}", filename="calls.jsonl")
    async with TestServer(app, host="127.0.0.1") as server:
        root = str(server.make_url("")).rstrip("/")
        async with transport_to(f"{root}/v1?k=1", OPENAI_API_KEY="k2") as transport:

            async def opened(method, target, **options):
                async with transport.open("openai", method, target, **options) as answer:
                    return await answer.json()

            upload = await opened("POST", "/files", data=form)
            listing = await opened("GET", "/batches", params={"after": "b"})
            own = await opened("GET", f"{root}/results?page=2")
            foreign = await opened("GET", closed_url.replace("/v1", "/results"))
    assert upload == ["/v1/files?k=1", "Bearer k2", "multipart/form-data"]
    assert listing == ["/v1/batches?k=1&after=b", "Bearer k2", "application/json"]
    assert (own[0], foreign[0]) == ("/results?k=1&page=2", "/v1/results?k=1")
