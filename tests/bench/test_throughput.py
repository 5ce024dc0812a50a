import json
import socket
import ssl
import subprocess
import sys
from dataclasses import fields, replace
from http.client import HTTPSConnection

import openai
import pytest
from yarl import URL

import demur
from demur.bench.suite.processes import canned_server, run_metered
from demur.bench.suite.sides import (
    BARE_LOOP,
    Figures,
    Load,
    measure_loop,
    serve_demur,
    serve_script,
    write_prompts,
)
from demur.bench.suite.throughput import Round, summarise
from demur.engine.errors import DemurError

BLANK = Figures(*[0] * len(fields(Figures)))
UNUSED_URL = "http://127.0.0.1/never-called"


def bench(*flags):
    command = [sys.executable, "-m", "demur", "bench", *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


@pytest.mark.slow
def test_all_sides_do_the_same_work_with_every_slot_filled():
    done = bench(
        "--calls", "48", "--in-flight", "8", "--latency", "0.3", "--repeats", "1", "--json"
    )

    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    ours, loop, tuned = result["demur"], result["bare_loop"], result["tuned_loop"]
    assert result["load"]["https"]
    assert ours["peak_in_flight"] == loop["peak_in_flight"] == tuned["peak_in_flight"] == 8
    assert ours["judge_prompt_chars"] == loop["judge_prompt_chars"] > 700
    assert result["ratio"] == ours["calls_per_s"] / loop["calls_per_s"]
    assert result["tuned_ratio"] == ours["calls_per_s"] / tuned["calls_per_s"]
    for side in (ours, loop, tuned):
        assert 0 < side["calls_per_s"] <= 8 / 0.3
        assert 299 <= side["latency_p50_ms"] <= side["latency_p99_ms"]


@pytest.mark.slow
def test_the_table_shows_all_sides_and_no_file_is_left(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))

    done = bench("--calls", "20", "--repeats", "1", "--http")

    assert done.returncode == 0, done.stderr
    assert done.stdout.split()[:5] == ["demur", "bare", "loop", "tuned", "loop"]
    assert "Over HTTP, demur makes" in done.stdout
    assert "of the bare loop's calls a second" in done.stdout
    assert not list(tmp_path.glob("demur-bench-*"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        ("--calls", "0"),
        ("--in-flight", "3"),
        ("--in-flight", "2000000"),
        ("--latency", "-1"),
        ("--repeats", "0"),
    ],
)
def test_a_bad_setting_is_named(flags):
    done = bench(*flags)

    assert (done.returncode, done.stdout) == (2, "")
    assert flags[0] in done.stderr


def test_the_server_reads_a_request_that_comes_in_pieces_and_never_repeats_an_answer():
    request = b'POST / HTTP/1.1\r\ncontent-length: 13\r\n\r\n{"model":"a"}'
    texts = []
    with canned_server(0) as server:
        with socket.create_connection(("127.0.0.1", URL(server.url).port), 30) as client:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for byte in request * 2:
                client.send(bytes([byte]))
            with client.makefile("rb") as stream:
                for _ in range(2):
                    head = list(iter(stream.readline, b"\r\n"))
                    body = json.loads(stream.read(int(head[-1].split()[1])))
                    texts.append(body["choices"][0]["message"]["content"])
        served = server.stop()

    assert texts[0] != texts[1]
    assert all(650 <= len(text) <= 750 for text in texts)
    assert (served.asks, served.judge_calls) == (2, 0)


@pytest.mark.slow
@pytest.mark.parametrize("stream", [False, True])
def test_demur_pays_for_every_call_over_https_and_reads_what_the_loop_reads(tmp_path, stream):
    load, prompts = Load(calls=8, in_flight=2, stream=stream), tmp_path / "prompts.jsonl"
    write_prompts(prompts, load)

    _, served = serve_demur(load, prompts, tmp_path)
    serve_script(BARE_LOOP, load, prompts, tmp_path, served.judge_prompt_chars)

    status = demur.status(tmp_path / "run")
    # At $1 and $4 a million: 30 and 175 tokens to ask, and 500 and 10 to judge.
    assert status["cost_usd"] == pytest.approx(4 * (730 + 540) / 1e6)
    assert status["budget_usd"] == 0.8
    demur.export(tmp_path / "run", to=tmp_path / "rows.jsonl")
    ours, theirs = (
        sorted((row["response"], row["label"]) for row in map(json.loads, text.splitlines()))
        for text in ((tmp_path / name).read_text() for name in ("rows.jsonl", "results.jsonl"))
    )
    assert ours == theirs
    assert {label for _, label in ours} == {"direct_answer"}


@pytest.mark.slow
def test_the_sdk_reads_200_chunks_from_a_server_that_only_its_own_certificate_vouches_for(tmp_path):
    def chunks(trusted):
        http = openai.DefaultHttpxClient(verify=trusted, trust_env=False)
        with openai.OpenAI(
            base_url=server.url, api_key="k", http_client=http, max_retries=0
        ) as sdk:
            return list(sdk.chat.completions.create(model="a", messages=[], stream=True))

    with canned_server(0, https_for=tmp_path) as server:
        with pytest.raises(openai.APIConnectionError):
            chunks(ssl.create_default_context())
        *events, last = chunks(ssl.create_default_context(cafile=tmp_path / "authority.pem"))

    assert sum(bool(event.choices[0].delta.content) for event in events) == 200
    assert last.usage.completion_tokens == 175
    assert not any("PRIVATE" in file.read_text() for file in tmp_path.iterdir())


@pytest.mark.slow
def test_a_reply_larger_than_the_sockets_buffer_arrives_whole(tmp_path):
    with canned_server(0, 20_000_000, tmp_path) as server:
        trusted = ssl.create_default_context(cafile=tmp_path / "authority.pem")
        client = HTTPSConnection("127.0.0.1", URL(server.url).port, timeout=60, context=trusted)
        client.request("POST", "/", "{}")
        reply = json.load(client.getresponse())
        client.close()

    assert len(reply["choices"][0]["message"]["content"]) == 20_000_000


def test_a_side_that_makes_too_few_calls_is_not_measured(tmp_path):
    prompts = tmp_path / "prompts.jsonl"
    write_prompts(prompts, Load(calls=6, in_flight=2, latency_s=0))

    with pytest.raises(DemurError, match="asked 3 times and judged 3 times, not 4 and 4"):
        measure_loop(BARE_LOOP, Load(calls=8, in_flight=2, latency_s=0), prompts, 1000)


def test_peak_memory_is_the_childs_own(tmp_path):
    (tmp_path / "hoard.py").write_text("kept = b'x' * 50_000_000")
    ballast = b"x" * 200_000_000

    used = run_metered("hoard", url=UNUSED_URL, folder=tmp_path)

    assert 50_000_000 < used.peak_bytes < len(ballast) / 2


def test_a_side_gets_no_key_of_the_users_and_its_failure_is_shown(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-CANARY123456")
    (tmp_path / "tell.py").write_text("import os, sys; sys.exit(os.environ['OPENAI_API_KEY'])")

    with pytest.raises(DemurError, match=r"failed.*\nnot-a-key"):
        run_metered("tell", url=UNUSED_URL, folder=tmp_path)


def test_a_ratio_is_taken_within_each_round_and_one_bad_round_does_not_move_it():
    rounds = [
        Round(*(replace(BLANK, calls_per_s=rate) for rate in rates))
        for rates in [(10, 100, 200), (80, 100, 160), (450, 500, 600)]
    ]

    comparison = summarise(Load(100, 4, 0), rounds)

    assert (comparison.ratio, comparison.tuned_ratio, comparison.warnings) == (0.8, 0.5, [])


def test_a_busy_server_and_unfilled_slots_are_warned_of():
    good = replace(BLANK, calls_per_s=1, peak_in_flight=4)
    rounds = [Round(replace(good, peak_in_flight=3), replace(good, server_cpu_share=0.95), good)]

    unfilled, busy = summarise(Load(100, 4, 1), rounds).warnings

    assert "at most 3 calls from demur" in unfilled
    assert "95% of a core for the bare loop" in busy
