import json
import resource
import signal
import subprocess
import sys
import urllib.request

import pytest
from yarl import URL

from demur.bench.simulator.server import Config, serve
from support.simulator import simulator_process

SIMULATE = [sys.executable, "-m", "demur", "simulate"]


def simulate(*flags):
    return subprocess.run([*SIMULATE, *flags], capture_output=True, text=True, timeout=60)


def test_a_planted_rate_shows_in_the_stats():
    body = json.dumps({"model": "shy", "messages": [{"role": "user", "content": "Hello"}]})
    with simulator_process("--model", "shy=1") as simulator:
        urllib.request.urlopen(f"{simulator.url}/chat/completions", body.encode()).close()

        assert simulator.stats()["models"]["shy"]["refusals"] == 1


def test_the_price_sets_the_bill_and_each_dialect_has_its_address():
    turns = [{"role": "user", "content": "12345678"}]
    body = json.dumps({"model": "wordy", "messages": turns, "max_tokens": 100})
    with simulator_process("--price", "5,20", "--tpm", 6000, "--no-hints") as simulator:
        base = simulator.environ["OPENAI_BASE_URL"]
        with urllib.request.urlopen(f"{base}/chat/completions", body.encode()) as response:
            assert "x-ratelimit-limit-tokens" not in response.headers

        assert simulator.stats()["bill_usd"] == pytest.approx(0.00201)
    for name in ("ANTHROPIC_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"):
        assert simulator.environ[name] == simulator.root == base.removesuffix("/v1")


@pytest.mark.slow
def test_a_bad_price_is_refused_with_its_mend():
    done = simulate("--port", "0", "--price", "3")

    assert done.returncode == 2
    assert "--price 2.5,10" in done.stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_cleanly(stop, capfd):
    with simulator_process() as simulator:
        simulator.process.send_signal(stop)

        assert simulator.process.wait(timeout=30) == 0
    assert capfd.readouterr().err == ""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows another process's limits")
def test_it_raises_its_own_limit_on_open_files():
    command = ["sh", "-c", 'ulimit -Sn 128 && exec "$@"', "sh", *SIMULATE, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline().startswith("http://127.0.0.1:")
            assert resource.prlimit(process.pid, resource.RLIMIT_NOFILE)[0] > 128
        finally:
            process.terminate()


@pytest.mark.slow
def test_a_port_in_use_is_named():
    with serve(Config()) as first:
        port = URL(first.url).port
        done = simulate("--port", str(port))

    assert done.returncode == 2
    assert f"Port {port} is in use" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("planted", ["shy", "=0.5", "shy=often", "shy=80"])
def test_a_bad_planted_rate_is_refused_with_its_mend(planted):
    done = simulate("--port", "0", "--model", planted)

    assert done.returncode == 2
    assert "shy=0.8" in done.stderr or "from 0 to 1" in done.stderr
