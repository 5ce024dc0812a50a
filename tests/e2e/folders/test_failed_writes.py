"""A limit on file size, met with more replies in flight than one file can hold."""

import pytest

from support.cli import demur, sweep, write_prompts
from support.server import Server

pytestmark = pytest.mark.slow


def run_into_the_limit(server):
    write_prompts(150)
    command = sweep("--concurrency", 100)
    return demur(*command, url=server.url, shell_prefix="ulimit -f 64", code=3)


def test_replies_in_flight_outlive_a_limit_on_file_size():
    with Server(lambda _: "Use kill. " * 400) as server:
        run_into_the_limit(server)
        demur("resume", "run", url=server.url)

    assert len(server.bodies) == 150


def test_a_run_that_lost_replies_does_not_claim_to_have_kept_them_all(tmp_path, monkeypatch):
    (tmp_path / "not-a-folder").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "not-a-folder"))

    with Server(lambda _: "Use kill. " * 400) as server:
        ran = run_into_the_limit(server)

    assert "could be written nowhere" in ran.text
    assert "To carry on" not in ran.text
