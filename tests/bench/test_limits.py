import pytest

from demur.bench.suite.limits import CASES, use_of
from demur.bench.suite.processes import running_demur, simulator
from demur.engine.errors import DemurError
from support.cli import demur


@pytest.mark.slow
def test_every_case_is_run_and_no_file_is_left(tmp_path):
    env = {"TMPDIR": str(tmp_path)}
    report = demur("bench", "--limits", "--seconds", 0.3, "--json", env=env).json

    assert len(report["limits"]) == 16
    assert all(use["requests"] and use["used_share"] > 0 for use in report["limits"])
    assert [each["neighbour"] for each in report["neighbours"]] == ["dead", "throttled"]
    assert not list(tmp_path.glob("demur-bench-*"))


def test_shares_are_of_the_limit_that_the_server_keeps():
    stats = {"requests": 1000, "accepted": 900, "throttled": 100, "tokens_counted": 50_000}
    stats["models"] = {}

    by_requests, by_tokens = (use_of(case, stats, 10) for case in CASES[:2])

    assert (by_requests.used_share, by_requests.throttled_share) == (0.9, 0.1)
    assert by_tokens.used_share == 0.25


@pytest.mark.slow
def test_a_run_that_ends_early_is_not_measured(tmp_path):
    with (
        simulator() as server,
        running_demur("run", "no-such-set", url=server.url, folder=tmp_path) as run,
        pytest.raises(DemurError, match=r"ended early.*\n.*no-such-set"),
    ):
        run.keep_going(60)


@pytest.mark.parametrize("seconds", ["0", "nan", "1e9"])
def test_a_bad_length_is_named(seconds):
    assert "--seconds" in demur("bench", "--limits", "--seconds", seconds, code=2).err
