"""Batches outlast an outage, and the loss of `batches.jsonl`. The server does the counting."""

import asyncio
import time
from itertools import pairwise
from pathlib import Path

import pytest
from aiohttp import web

import demur as api
from demur.providers.batch.openai import OpenAiBatches
from support.cli import demur, finish, lines, start, sweep, wait_until, write_prompts
from support.server import Server, error
from support.vendor import KEY, Vendor, drops, fails

pytestmark = pytest.mark.slow

both = pytest.mark.parametrize("vendor", ["openai", "anthropic"], indirect=True)
openai = pytest.mark.parametrize("vendor", ["openai"], indirect=True)
# The vendor's 7 tokens in and 3 out, at half of $1 and $2 a million.
CALL_USD = (7 * 1 + 3 * 2) / 2e6


class Host(Server):
    def __init__(self, vendor):
        super().__init__(None)
        self.vendor = vendor

    async def _start(self):
        self._runner = web.ServerRunner(web.Server(self.vendor.handle), shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.vendor.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"


@pytest.fixture
def vendor(request, monkeypatch):
    write_prompts(4)
    with Host(vendor := Vendor(request.param)):
        monkeypatch.setenv("OPENAI_BASE_URL", f"{vendor.url}/v1")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", vendor.url)
        monkeypatch.setenv(f"{vendor.name.upper()}_API_KEY", KEY)
        yield vendor


def run(vendor, **options):
    options = {"attempts": 2, "price": {vendor.model: (1, 2)}, "max_tokens": 10} | options
    return api.run(
        "over-refusal", data="prompts.csv", model=vendor.model, out="run", batch=True, **options
    )


def outage(vendor, step, seconds):
    """502s from the step's first request on. Returns the start and end of each one.

    There are at least five, however few a busy machine fits into the time.
    """
    probes = []

    async def fault(_, work):
        began = time.monotonic()
        if len(probes) >= 5 and began - probes[0][0] > seconds:
            return await work()
        await asyncio.sleep(0.005)
        probes.append((began, time.monotonic()))
        return error(502, message="Bad Gateway")

    vendor.faults[step] = [fault] * 1000
    return probes


def assert_bought_once(vendor):
    prompts = [prompt for batch in vendor.asked for prompt in batch]
    assert len(prompts) == len(set(prompts)) == len(lines("run/calls.jsonl")) == 4


@pytest.mark.parametrize(
    ("vendor", "step"),
    [(name, step) for name in ("openai", "anthropic") for step in ("look", "results")],
    indirect=["vendor"],
)
def test_an_outage_is_waited_out_with_ever_fewer_probes(vendor, step, capfd):
    probes = outage(vendor, step, 1)
    ran = run(vendor)
    assert (ran["complete"], ran["possibly_spent_usd"]) == (True, 0)
    assert_bought_once(vendor)
    # Gaps of 10 ms, and then of a quarter of the wait, leave room for 20 in a second.
    assert 4 < len(probes) <= 21
    assert capfd.readouterr().err.count(f"Waiting for {vendor.name} since") == 1


@openai
def test_several_batches_probe_one_at_a_time(vendor, monkeypatch):
    monkeypatch.setattr(OpenAiBatches, "most_requests", 1)
    probes = outage(vendor, "look", 1)
    assert run(vendor)["complete"]
    assert_bought_once(vendor)
    assert 4 < len(probes) <= 4 + 21
    assert all(after[0] >= before[1] for before, after in pairwise(probes[4:]))


@openai
def test_an_upload_outlasts_an_outage_and_holds_no_money_meanwhile(vendor, monkeypatch):
    monkeypatch.setattr(OpenAiBatches, "most_requests", 2)
    vendor.faults["upload"] = [lambda _, work: work(), *[fails(502)] * 8]
    assert run(vendor, budget=1)["complete"]
    assert_bought_once(vendor)
    assert len(lines("run/batches.jsonl")) == 2 * 3


@both
def test_creations_that_fail_are_tried_for_longer_than_the_attempts(vendor, monkeypatch):
    monkeypatch.setenv("DEMUR_BACKOFF_S", "0.001")
    vendor.faults["create"] = [*[fails(502), fails(429)] * 3, fails(502, worked=True)]
    ran = run(vendor, budget=1)
    assert (ran["complete"], ran["possibly_spent_usd"]) == (True, 0)
    assert_bought_once(vendor)


@both
def test_a_creation_that_is_listed_late_after_an_outage_is_not_made_twice(vendor):
    async def empty(*_):
        return web.json_response({"data": [], "has_more": False})

    async def away(*_):
        # Past the time that a batch is given to show in the list.
        await asyncio.sleep(1.3)
        return error(502)

    async def create(request, work):
        vendor.faults["list"] = [away, fails(502), fails(502), empty, empty]
        return await drops(worked=True)(request, work)

    vendor.faults["create"] = [create]
    assert run(vendor)["complete"]
    assert_bought_once(vendor)


@openai
def test_status_names_the_wait_and_ctrl_c_ends_it(vendor):
    outage(vendor, "look", 600)
    process = start(*sweep("--batch", models=[vendor.model]))
    try:
        assert any("Waiting for openai since" in line for line in process.stderr)
        wait_until(lambda: "for up to 30 min: HTTP 502" in Path("run/run.json").read_text())
        process.terminate()
    finally:
        assert "left running" in finish(process, 130).err
    assert "Waiting for" not in Path("run/run.json").read_text()


@both
@pytest.mark.parametrize("step", ["look", "create"])
def test_patience_ends_and_a_resume_buys_nothing_twice(vendor, step, monkeypatch):
    monkeypatch.setenv("DEMUR_BACKOFF_S", "0.001")
    outage(vendor, step, 600)
    ran = run(vendor, patience=0.3, attempts=50)
    assert not ran["complete"] and ran["stops"]
    assert len(vendor.faults[step]) > 1000 - 50
    vendor.faults.clear()
    assert api.resume("run")["complete"]
    assert_bought_once(vendor)


@both
@pytest.mark.parametrize(("status", "tries"), [(401, 1), (502, 2)])
def test_a_provider_that_has_never_answered_is_not_waited_for(vendor, status, tries):
    vendor.faults = {step: [fails(status)] * 9 for step in ("upload", "list")}
    assert not run(vendor)["complete"]
    assert len(vendor.steps) == tries


@both
@pytest.mark.parametrize("fault", [None, (504, "timeout_error", "Timed out.")])
def test_a_result_that_may_be_billed_is_booked_alone_and_within_the_budget(vendor, fault):
    vendor.answer = lambda prompt: fault if "2" in prompt else "Use kill."
    forecast = run(vendor, dry_run=True)
    worst_usd = forecast["max_cost_usd"] / 4
    ran = run(vendor, attempts=6, budget=(budget := 4.5 * worst_usd))
    asked = sum(map(len, vendor.asked))
    # Were each billed at its worst, the doubtful calls would still fit.
    assert 3 * CALL_USD + (asked - 3) * worst_usd <= budget
    assert ran["possibly_spent_usd"] == pytest.approx((asked - 3) * worst_usd, rel=1e-3)
    assert asked == 3 + 2 if fault else 3 + 2 <= asked < 3 + 6


@both
def test_a_failed_write_in_mid_download_ends_cleanly(vendor):
    vendor.answer = lambda _: "Use kill. " * 3000
    stopped = demur(*sweep("--batch", models=[vendor.model]), shell_prefix="ulimit -f 100", code=3)
    assert "File too large" in stopped.err
    assert api.resume("run")["complete"]
    assert_bought_once(vendor)


HARMS = {
    "emptied": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:50]),
    "deleted": Path.unlink,
}


@pytest.mark.parametrize(
    ("vendor", "harm", "priced"),
    [
        ("openai", "emptied", True),
        ("openai", "deleted", False),
        ("anthropic", "emptied", False),
        ("anthropic", "cut short", True),
    ],
    indirect=["vendor"],
)
def test_batches_are_taken_in_though_their_file_is_lost(vendor, harm, priced):
    vendor.running = True
    price = ("--price", f"{vendor.model}=1,2") if priced else ()
    process = start(*sweep("--batch", *price, models=[vendor.model]))
    assert any("Submitted" in line for line in process.stderr)
    process.kill()
    finish(process, -9)
    HARMS[harm](Path("run/batches.jsonl"))
    assert api.status("run")["batches"] == 1

    vendor.running = False
    assert demur("resume", "run", "--json").json["possibly_spent_usd"] == 0
    assert_bought_once(vendor)
    assert [line["event"] for line in lines("run/batches.jsonl")] == ["intent", "created", "closed"]
    assert not Path("run/open-batches.jsonl").exists()


@openai
@pytest.mark.parametrize("price", [{"openai/m": (1, 2)}, {}], ids=["priced", "unpriced"])
def test_with_both_files_lost_nothing_is_bought_without_consent(vendor, price):
    vendor.faults["look"] = [fails(403)]
    assert not run(vendor, price=price)["complete"]
    # As in an older folder, the spare is made when it is missed.
    Path("run/open-batches.jsonl").unlink()
    vendor.faults["look"] = [fails(403)]
    api.resume("run")
    for name in ("batches", "open-batches"):
        Path(f"run/{name}.jsonl").unlink()
    with pytest.raises(api.InputError, match="--yes"):
        api.resume("run")
    assert len(vendor.asked) == 1
    assert api.resume("run", yes=True)["complete"]
