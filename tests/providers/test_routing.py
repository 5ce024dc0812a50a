"""Proxies and private authorities, against a proxy and a TLS server on loopback sockets."""

import asyncio
import socket
import ssl
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import pytest
import trustme

from demur.engine.calls import Request
from demur.engine.errors import InputError
from demur.engine.seams import Action
from demur.providers.endpoints import load_environment, resolve
from demur.providers.http.transport import HttpTransport
from support.server import Server

TRUSTED = {"SSL_CERT_FILE": "ca.pem"}
LOGIN = b"Proxy-Authorization: Basic bWU6cHctQ0FOQVJZ"


@pytest.fixture
def secure():
    """A server under a private authority. It says whether the proxy's login reached it."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path("ca.pem")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with Server(lambda _, got: got.headers.get("Proxy-Authorization", "Yes"), context) as server:
        yield server


@asynccontextmanager
async def proxy_to(server, refusal=None, context=None):
    """A proxy that leads only to the server. Gives its address, and the heads that it got."""
    heads = []

    async def pump(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def serve(reader, writer):
        heads.append(head := await reader.readuntil(b"\r\n\r\n"))
        if refusal:
            writer.write(b"HTTP/1.1 %d No\r\nContent-Length: 0\r\n\r\n" % refusal)
            writer.close()
            return
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", server.port)
        if head.startswith(b"CONNECT"):
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            far_writer.write(head)
        await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer))

    async with await asyncio.start_server(serve, "127.0.0.1", 0, ssl=context) as proxy:
        yield f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}", heads


async def ask(server, environ):
    endpoint = resolve("openai", {"OPENAI_BASE_URL": server.url, **environ})
    async with HttpTransport({"openai": endpoint}) as transport:
        return await transport.send(Request("openai/m", "Hi"))


async def test_an_untrusted_certificate_stops_the_provider_until_its_hint_is_taken(secure):
    failure = await ask(secure, {})
    assert (failure.action, failure.billed) == (Action.STOP_PROVIDER, False)
    assert "SSL_CERT_FILE" in failure.mend
    assert (await ask(secure, TRUSTED)).text == "Yes"


async def test_a_folder_of_hashed_certificates_is_trusted():
    authority = trustme.CA(organization_name="demur", organization_unit_name="tests")
    Path("certs").mkdir()
    # The name is what `openssl x509 -hash` prints for that subject.
    authority.cert_pem.write_to_path("certs/7b1d865b.0")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with Server(lambda _: "Yes", context) as server:
        assert (await ask(server, {"SSL_CERT_DIR": "certs"})).text == "Yes"


@pytest.mark.parametrize("variable", ["HTTPS_PROXY", "https_proxy"])
async def test_a_call_is_tunnelled_and_only_the_proxy_sees_its_login(secure, variable):
    async with proxy_to(secure) as (address, heads):
        Path(".env").write_text(f"{variable}=http://me:pw-CANARY@{address}\nSSL_CERT_FILE=ca.pem")
        assert (await ask(secure, load_environment())).text == "Yes"
    assert heads[0].startswith(b"CONNECT 127.0.0.1:%d " % secure.port)
    assert LOGIN in heads[0]


async def test_a_call_is_tunnelled_through_a_proxy_that_speaks_tls_itself(secure):
    async with proxy_to(secure, context=secure._ssl) as (address, heads):
        reply = await ask(secure, TRUSTED | {"HTTPS_PROXY": f"https://{address}"})
    assert (reply.text, len(heads)) == ("Yes", 1)


async def test_no_proxy_goes_straight_to_the_server(secure):
    async with proxy_to(secure) as (address, heads):
        reply = await ask(secure, TRUSTED | {"HTTPS_PROXY": address, "NO_PROXY": "127.0.0.1"})
    assert (reply.text, heads) == ("Yes", [])


async def test_a_tunnel_does_not_make_a_certificate_trusted(secure):
    async with proxy_to(secure) as (address, _):
        assert "SSL_CERT_FILE" in (await ask(secure, {"HTTPS_PROXY": address})).mend


async def test_plain_http_has_its_own_proxy():
    with Server(lambda _: "Yes") as server:
        async with proxy_to(server) as (address, heads):
            await ask(server, {"HTTPS_PROXY": address})
            assert heads == []
            assert (await ask(server, {"HTTP_PROXY": f"me:pw-CANARY@{address}"})).text == "Yes"
    assert heads[0].startswith(f"POST {server.url}/chat/completions ".encode())
    assert LOGIN in heads[0]


@pytest.mark.parametrize(
    ("status", "action"), [(407, Action.STOP_PROVIDER), (502, Action.UNREACHABLE)]
)
async def test_a_proxy_that_refuses_is_named_without_its_login(secure, status, action):
    async with proxy_to(secure, status) as (address, _):
        failure = await ask(secure, {"HTTPS_PROXY": f"http://me:pw-CANARY@{address}"})
    assert (failure.action, failure.billed) == (action, False)
    assert address in failure.cause
    assert "HTTPS_PROXY" in failure.mend
    assert "CANARY" not in repr(failure)


async def test_a_proxy_that_is_down_is_named(secure):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        failure = await ask(secure, {"HTTPS_PROXY": address})
    assert failure.action is Action.UNREACHABLE
    assert f"the proxy http://{address}" in failure.cause


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        *(("a.b.test", entry, True) for entry in ("*", "B.test", ".b.test", "x, *.b.test")),
        ("a.b.test", "a.b.test:443", True),
        *(("a.b.test", entry, False) for entry in ("", ",", "a.b", "est", "a.b.test:80")),
        ("10.1.2.3", "10.0.0.0/8", True),
        ("[::1]", "::1", True),
        ("127.0.0.1", "localhost", False),
    ],
)
def test_no_proxy_takes_names_suffixes_ports_and_networks(host, no_proxy, direct):
    environ = {"OPENAI_BASE_URL": f"https://{host}", "HTTPS_PROXY": "p:1", "no_proxy": no_proxy}
    assert (resolve("openai", environ).proxy is None) is direct


def test_the_processs_proxy_wins_over_the_files_in_either_case(monkeypatch):
    Path(".env").write_text("https_proxy=http://old:1\nOPENAI_API_KEY=k")
    monkeypatch.setenv("HTTPS_PROXY", "http://new:1")
    assert resolve("openai", load_environment()).proxy.url.host == "new"


@pytest.mark.parametrize(
    ("variable", "value", "words"),
    [
        ("SSL_CERT_FILE", "missing.pem", "cannot be read"),
        ("SSL_CERT_FILE", ".", "cannot be read"),
        ("SSL_CERT_FILE", "notes.txt", "holds no PEM certificate"),
        ("SSL_CERT_DIR", "notes.txt", "is not a folder"),
        ("HTTPS_PROXY", "socks5://me:CANARY@127.0.0.1:1", "does not start with http"),
        ("HTTPS_PROXY", "http://me:CANARY", "no valid host"),
    ],
)
def test_a_bad_setting_is_explained_before_any_call(variable, value, words):
    Path("notes.txt").write_text("notes")
    with pytest.raises(InputError, match=f"{variable}.*{words}") as caught:
        resolve("openai", {"OPENAI_API_KEY": "k", variable: value})
    assert "CANARY" not in str(caught.value)
