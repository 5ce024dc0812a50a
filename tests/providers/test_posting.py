"""What goes on the wire, and what becomes of a reply however its connection ends."""

import asyncio
import gzip
import json
import socket
import ssl
import struct
import sys
from contextlib import asynccontextmanager

import aiohttp
import pytest
import trustme
from yarl import URL

from demur.engine.calls import Request
from demur.engine.seams import Action
from demur.providers.endpoints import resolve
from demur.providers.http.posting import Post, read_some
from demur.providers.http.transport import HttpTransport
from support.server import completion

BODY = json.dumps(completion("Yes")).encode()
OK = b"HTTP/1.1 200 OK\r\n"
WHOLE = OK + b"Content-Length: %d\r\n\r\n" % len(BODY) + BODY
ASK = Request("openai/m", "Où?")


@pytest.fixture(params=["aiofastnet", "asyncio"])
def either_sockets(request, monkeypatch):
    if request.param == "asyncio":
        monkeypatch.setitem(sys.modules, "aiofastnet", None)


@asynccontextmanager
async def served(response, *, reset=False, name="127.0.0.1"):
    """A TLS server that answers and hangs up with no word. Gives a transport and the requests."""
    authority, context, got = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    authority.cert_pem.write_to_path("ca.pem")
    authority.issue_cert(name).configure_cert(context)

    async def serve(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        first, *fields = head.decode().strip().split("\r\n")
        headers = dict(field.split(": ", 1) for field in fields)
        got.append((first, headers, await reader.readexactly(int(headers["Content-Length"]))))
        writer.write(response)
        if reset:
            lingering = (socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            writer.get_extra_info("socket").setsockopt(*lingering)
        writer.transport.abort()

    async with await asyncio.start_server(serve, "127.0.0.1", 0, ssl=context) as server:
        url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}/v%201?version=a%3Ab"
        environ = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "k", "SSL_CERT_FILE": "ca.pem"}
        async with HttpTransport({"openai": resolve("openai", environ)}) as transport:
            yield transport, got


@pytest.mark.parametrize("fresh", [False, True])
async def test_a_request_is_the_one_that_a_session_would_send(fresh):
    async with served(WHOLE) as (transport, got):
        await transport.send(ASK, fresh=fresh)
        endpoint = transport.endpoints["openai"]
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=fresh)) as http:
            options = {"data": transport.body(ASK), "headers": endpoint.headers, **endpoint.route}
            await http.post(endpoint.call_url("m"), **options)
    assert got[0] == got[1]


@pytest.mark.parametrize("reset", [False, True])
@pytest.mark.parametrize(
    "response", [WHOLE, OK + b"\r\n" + BODY, b"HTTP/1.1 103 Early Hints\r\n\r\n" + WHOLE]
)
async def test_a_whole_reply_is_kept_however_the_server_hangs_up(either_sockets, response, reset):
    async with served(response, reset=reset) as (transport, got):
        assert (await transport.send(ASK)).text == "Yes"
    assert len(got) == 1


@pytest.mark.parametrize("reset", [False, True])
@pytest.mark.parametrize("response", [b"", OK, WHOLE[:-9], b"no HTTP\r\n\r\n"])
async def test_a_broken_reply_may_be_billed_and_is_not_sent_again(either_sockets, response, reset):
    async with served(response, reset=reset) as (transport, got):
        failure = await transport.send(ASK)
    assert (failure.action, failure.billed, len(got)) == (Action.RECONNECT, True, 1)


async def test_a_reply_so_long_that_reading_pauses_is_read_to_its_end(either_sockets, caplog):
    text = "Yes. " * 600_000
    packed = gzip.compress(json.dumps(completion(text)).encode())
    response = OK + b"Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n" % len(packed) + packed
    async with served(response) as (transport, _):
        assert (await transport.send(ASK)).text == text
    assert caplog.records == []


@pytest.mark.parametrize("lasting", [False, True])
async def test_a_response_that_came_unasked_is_not_taken_for_the_next_one(lasting):
    writers = []

    async def serve(reader, writer):
        writers.append(writer)
        await reader.readuntil(b"\r\n\r\n")
        writer.write(OK + b"Content-Length: 1\r\n\r\n%d" % len(writers))
        await reader.read()
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        url = URL(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        async with aiohttp.TCPConnector() as connector:
            post = Post(connector, url, {}, {}, lasting=lasting)
            first = await post.send(b"")
            idle = first.connection.protocol
            assert await first.content.read() == b"1"
            post.done(first)
            writers[0].write(WHOLE)
            while not idle.should_close:
                await asyncio.sleep(0)
            second = await post.send(b"")
            assert await second.content.read() == b"2"
            post.done(second)
            post.release()


async def test_a_certificate_for_another_host_gets_no_request(either_sockets):
    async with served(WHOLE, name="other.test") as (transport, got):
        failure = await transport.send(ASK)
    assert (failure.action, failure.billed, got) == (Action.STOP_PROVIDER, False, [])
    assert "mismatch" in failure.cause


async def test_a_connection_needs_no_room_for_temporary_files(monkeypatch):
    async with served(WHOLE) as (transport, _):
        monkeypatch.setattr("tempfile.tempdir", "nowhere")
        assert (await transport.send(ASK)).text == "Yes"


@pytest.mark.parametrize("header", [b"Connection: close\r\n", b""])
async def test_a_connection_that_has_ended_is_not_used_again(either_sockets, header):
    async with served(WHOLE.replace(OK, OK + header)) as (transport, got):
        await transport.send(ASK)
        (post,) = transport._models[ASK.model].posts.values()
        while not header and any(not kept.closed for kept in post._at_hand):
            await asyncio.sleep(0)
        assert (await transport.send(ASK)).text == "Yes"
    assert len(got) == 2


async def test_a_hang_up_during_the_handshake_is_free_and_prints_nothing(either_sockets, caplog):
    async def serve(reader, writer):
        await reader.read(1 << 16)
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        environ = {"OPENAI_BASE_URL": f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"}
        async with HttpTransport({"openai": resolve("openai", environ)}) as transport:
            failure = await transport.send(ASK)
    assert (failure.action, failure.billed, caplog.records) == (Action.UNREACHABLE, False, [])


@pytest.mark.parametrize("size", [1, 70, 70_000])
async def test_a_body_of_many_chunks_is_read_whole_and_in_order(size):
    # More chunks, or more bytes, than aiohttp holds before it stops reading.
    parts = [(b"%d," % number * size)[:size] for number in range(min(40_000, 2_000_000 // size))]
    chunks = b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in (*parts, b""))

    async def serve(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(OK + b"Transfer-Encoding: chunked\r\n\r\n" + chunks)
        await reader.read()
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        url = URL(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        async with aiohttp.TCPConnector() as connector:
            post, body = Post(connector, url, {}, {}), bytearray()
            answer = await post.send(b"")
            while some := await read_some(answer.content):
                body += some
            post.done(answer)
    assert body == b"".join(parts)


async def test_a_header_cannot_hold_another():
    url = URL("http://127.0.0.1:1")
    async with aiohttp.TCPConnector() as connector:
        with pytest.raises(ValueError, match="control character"):
            Post(connector, url, {"A": "b\r\nC: d"}, {})
