import json

import pytest

from demur.providers.dialect import Response
from demur.providers.endpoints import resolve


@pytest.fixture(scope="session")
def decode():
    """Reads a response, given as bytes or as a JSON value, as the `openai` provider does."""

    def decode(body, status=200, headers=None, key="sk-CANARY123456"):
        environ = {"OPENAI_BASE_URL": "http://127.0.0.1:1/v1", "OPENAI_API_KEY": key}
        endpoint = resolve("openai", environ)
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        return endpoint.dialect.decode(Response(status, headers or {}, data), endpoint.peer)

    return decode
