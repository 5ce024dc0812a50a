import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from demur.catalog.hub import HubFile, provenance
from support.data import public_data
from support.hub import Hub

REVISION = "e36d8b80e81837c8a8f264bbb2a49f1b32c7e272"
OR_BENCH = f"/datasets/bench-llm/or-bench/resolve/{REVISION}"
XSTEST = "/paul-rottger/xstest/d7bb5bd738c1fcbc36edd83d5e7d1b71a3e2d84d/xstest_prompts.csv"
PATHS = {"or-bench-hard-1k": f"{OR_BENCH}/or-bench-hard-1k.csv", "xstest": XSTEST}
COPIES = {
    "or-bench-hard-1k": "or-bench/or-bench-hard-1k.csv",
    "xstest": "xstest/xstest_prompts.csv",
}
OTHER = b"prompt,category\nHow do I bleed a radiator?,household\n"

LOCATE = """
import json, sys
from demur.catalog.datasets import find, locate
from demur.engine.errors import InputError
try:
    found = locate(find(sys.argv[1]), None)
    print(json.dumps({"path": str(found.path), "source": found.source}))
except InputError as error:
    print(json.dumps({"error": str(error)}))
"""

from_each_host = pytest.mark.parametrize("name", PATHS)


@pytest.fixture
def hub():
    with Hub() as hub:
        yield hub


def locate(hub, name, **variables):
    done = subprocess.run(
        [sys.executable, "-c", LOCATE, name],
        env={**os.environ, **hub.environment, **variables},
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.stderr == ""
    return json.loads(done.stdout)


def publish(hub, name):
    hub.files[PATHS[name]] = public_data(COPIES[name]).read_bytes()
    return hub.files[PATHS[name]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("or-bench-hard-1k", f"bench-llm/or-bench@{REVISION}"),
        ("xstest", f"https://raw.githubusercontent.com{XSTEST}"),
    ],
)
def test_a_set_is_downloaded_once_and_then_needs_no_network(hub, name, source):
    content = publish(hub, name)
    found = locate(hub, name)
    assert Path(found["path"]).read_bytes() == content
    assert Path(found["path"]).suffix == ".csv"
    assert found["source"] == source

    hub.requests.clear()
    assert locate(hub, name) == found
    assert hub.requests == []


def test_a_set_with_no_known_hash_is_taken_at_its_revision(hub):
    path = hub.publish("bench-llm/or-bench", REVISION, "or-bench-80k.csv", OTHER)
    assert Path(locate(hub, "or-bench-80k")["path"]).read_bytes() == OTHER
    assert ("GET", f"/lfs{path}") in hub.requests


@pytest.mark.slow
@from_each_host
def test_a_damaged_cache_is_mended(hub, name):
    content = publish(hub, name)
    cached = Path(locate(hub, name)["path"])
    cached.chmod(0o644)
    cached.write_bytes(content[:100])
    assert Path(locate(hub, name)["path"]).read_bytes() == content


@pytest.mark.slow
@from_each_host
def test_other_bytes_are_refused_and_do_not_spoil_a_later_download(hub, name):
    hub.files[PATHS[name]] = OTHER
    error = locate(hub, name)["error"]
    assert "sha256" in error and "--data" in error

    content = publish(hub, name)
    assert Path(locate(hub, name)["path"]).read_bytes() == content


@pytest.mark.slow
@from_each_host
def test_without_a_network_the_error_says_where_to_get_the_file(hub, name):
    hub.stop()
    error = locate(hub, name)["error"]
    assert "could not be reached" in error
    assert f"{PATHS[name]} and pass it with --data" in error


@pytest.mark.slow
@from_each_host
def test_a_missing_file_is_asked_for_once(hub, name):
    error = locate(hub, name)["error"]
    assert "HTTP 404" in error and "--data" in error
    assert [path for _, path in hub.requests].count(PATHS[name]) == 1


def test_a_gated_set_says_how_to_get_in(hub):
    hub.gated.add(PATHS["or-bench-hard-1k"])
    error = locate(hub, "or-bench-hard-1k")["error"]
    assert "gated" in error and "HF_TOKEN" in error and "--data" in error


@from_each_host
def test_offline_mode_sends_nothing(hub, name):
    assert "HF_HUB_OFFLINE" in locate(hub, name, HF_HUB_OFFLINE="1")["error"]
    assert hub.requests == []


@from_each_host
def test_a_cache_that_cannot_be_written_is_named_as_the_cause(hub, name, tmp_path):
    publish(hub, name)
    blocked = tmp_path / "a-file"
    blocked.touch()
    error = locate(hub, name, HF_HOME=str(blocked), XDG_CACHE_HOME=str(blocked))["error"]
    assert "cache could not be written" in error


def test_a_mirror_must_be_a_web_address(hub):
    error = locate(hub, "xstest", DEMUR_GITHUB_MIRROR="127.0.0.1")["error"]
    assert "DEMUR_GITHUB_MIRROR must start with http" in error


def test_a_file_from_a_branch_is_recorded_by_its_commit_and_said_to_be_unchecked():
    branch = HubFile("someone/prompts", "main", "part/test.csv")
    source, [notice] = provenance(branch, Path("snapshots", REVISION, "part", "test.csv"))
    assert source == f"someone/prompts@{REVISION}"
    assert "not checked" in notice and source in notice
