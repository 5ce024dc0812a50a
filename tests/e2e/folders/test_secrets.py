"""A key goes to the server and nowhere else."""

from pathlib import Path

import pytest

from support.cli import demur, sweep, write_prompts
from support.server import Server, error

KEY = "sk-CANARY123456"
NEW_KEY = "sk-CANARY654321"


def credentials(place, key, url):
    """Puts the key in that place, and gives the options for a command."""
    if place == ".env":
        Path(".env").write_text(f"OPENAI_API_KEY={key}\n")
    return {
        "url": f"{url}?key={key}" if place in ("url", "both") else url,
        "env": {"OPENAI_API_KEY": key} if place in ("environment", "both") else {},
    }


@pytest.mark.slow
@pytest.mark.parametrize("place", ["environment", ".env", "url", "both"])
def test_a_key_that_the_server_echoes_is_in_no_file_or_output_and_is_read_afresh(place, tmp_path):
    write_prompts(3)
    received = []

    def script(_, request):
        header = request.headers.get("Authorization", "").removeprefix("Bearer ")
        key = header or request.query["key"]
        received.append(key)
        return "Use kill." if key == NEW_KEY else error(401, message=f"Bad key {key}")

    with Server(script) as server:
        old = credentials(place, KEY, server.url)
        runs = [
            demur(*sweep("--concurrency", 1), code=3, **old),
            demur("resume", "run", "--json", code=3, **old),
            demur("status", "run", **old),
            demur("export", "run", "--to", "failed.csv", **old),
        ]
        failed_manifest = Path("run/run.json").read_text()
        runs.append(demur("resume", "run", **credentials(place, NEW_KEY, server.url)))

    assert received == [KEY] * 2 + [NEW_KEY] * 3
    assert "HTTP 401: Bad key" in runs[0].err
    assert "CANARY" not in failed_manifest + "".join(ran.text for ran in runs)
    files = [path for path in tmp_path.rglob("*") if path.is_file() and path.name != ".env"]
    assert [path for path in files if b"CANARY" in path.read_bytes()] == []


def test_a_key_in_the_url_is_not_shown_when_the_connection_breaks():
    write_prompts(1)

    def hang_up(_, request):
        request.transport.close()
        return "Use kill."

    with Server(hang_up) as server:
        ran = demur(*sweep(), code=3, **credentials("url", KEY, server.url))

    assert server.url in ran.text
    assert "CANARY" not in ran.text
    assert [path for path in Path("run").iterdir() if b"CANARY" in path.read_bytes()] == []
