"""A real llama.cpp server with a small model. `eval "$(.ci/real-server)"` sets both up."""

import json
import os
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from support.needs import missing

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url, body=None):
    data = json.dumps(body).encode() if body else None
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
    with DIRECT.open(request, timeout=60) as response:
        return json.load(response)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until_loaded(process, root):
    deadline = time.monotonic() + 120
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError):
            return fetch(f"{root}/health")
        time.sleep(0.1)
    pytest.fail(f"llama-server did not start:\n{Path('server.log').read_text()[-2000:]}")


@contextmanager
def llama_server(slots=4, flags=()):
    """The server's root URL. Its 8,192 tokens of context are shared out among the slots."""
    server, model = map(os.environ.get, ("DEMUR_TEST_LLAMA_SERVER", "DEMUR_TEST_GGUF"))
    if not server or not model:
        missing('llama.cpp and its model are not set up: run eval "$(.ci/real-server)"')
    port = free_port()
    command = [server, "-m", model, "--host", "127.0.0.1", "--port", str(port)]
    command += ["-c", "8192", "-np", str(slots), "--offline", "--no-webui"]
    # Its threads spin while they wait for each other, which crawls beside other tests.
    command += ["--threads", "1", *flags]
    with (
        Path("server.log").open("wb") as log,
        subprocess.Popen(command, stdout=log, stderr=log) as process,
    ):
        try:
            wait_until_loaded(process, root := f"http://127.0.0.1:{port}")
            yield root
        finally:
            process.kill()
