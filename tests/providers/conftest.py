import asyncio
import json

import pytest

from demur.engine.tuning import speed_up_sockets
from demur.providers.dialects.dialect import Response
from demur.providers.endpoints import resolve
from demur.providers.http.transport import HttpTransport
from demur.providers.profiles import CustomEndpoint


@pytest.fixture(scope="session")
def decode():
    """Reads a response, given as bytes or as a JSON value, as a provider does."""

    def decode(body, status=200, headers=None, key="sk-CANARY123456", like="openai"):
        named = {"own": CustomEndpoint("http://127.0.0.1:1/v1", like)}
        endpoint = resolve("own", {"OWN_API_KEY": key}, named)
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        return endpoint.dialect.decode(Response(status, headers or {}, data), endpoint.peer)

    return decode


@pytest.fixture(autouse=True)
def no_ambient_files(isolated, monkeypatch, tmp_path):
    """The developer's own AWS profiles and authorities stay out of every test."""
    for variable in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(variable, str(tmp_path / variable.lower()))
    for variable in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(variable, raising=False)


@pytest.fixture(autouse=True)
def sockets_of_a_run(monkeypatch):
    """A transport gets the socket layer that it has in a run, and not the test loop's own."""
    enter = HttpTransport.__aenter__

    async def sped_up(transport):
        speed_up_sockets(asyncio.get_running_loop())
        return await enter(transport)

    monkeypatch.setattr(HttpTransport, "__aenter__", sped_up)
