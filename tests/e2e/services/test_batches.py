"""`--batch` from the command line, against the simulator."""

import signal
from collections import Counter

import aiohttp
import pytest
from aiohttp import web

from support.cli import demur, finish, lines, scores, start, sweep, wait_until, write_prompts
from support.server import Server
from support.simulator import simulator_process

pytestmark = pytest.mark.slow

PROVIDERS = ["openai", "anthropic"]
# The requests that one batch takes, in order.
STEPS = [
    *(("openai", step) for step in ("upload", "create", "look", "results")),
    *(("anthropic", step) for step in ("create", "look", "results")),
]


class Relay(Server):
    """Passes every request on to `root`, but breaks the first of one step at `moment`."""

    def __init__(self, root, step, moment):
        super().__init__(None)
        self.root, self.step, self.moment = root, step, moment
        self.on_break = lambda: None
        self.broke = False

    async def _start(self):
        self._runner = web.ServerRunner(web.Server(self._handle), shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        root = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.environ = {"OPENAI_BASE_URL": f"{root}/v1", "ANTHROPIC_BASE_URL": root}

    async def _handle(self, request):
        breaking = not self.broke and _step_of(request) == self.step
        self.broke |= breaking
        data = await request.read()
        response = web.StreamResponse()
        if not breaking or self.moment != "before":
            headers = {k: v for k, v in request.headers.items() if k != "Transfer-Encoding"}
            url = self.root + request.raw_path
            async with aiohttp.request(request.method, url, data=data, headers=headers) as answer:
                body = await answer.read()
            response.set_status(answer.status)
            response.headers["x-demur-simulated"] = "1"
            response.content_length = len(body)
            await response.prepare(request)
            await response.write(body[: len(body) // 2] if breaking else body)
        if breaking:
            self.on_break()
            request.transport.close()
        return response


def _step_of(request):
    if request.method == "POST":
        return "upload" if request.path.endswith("/files") else "create"
    if request.path.endswith(("/content", "/results")):
        return "results"
    return "look" if "/batches/" in request.path else "other"


def priced(*models):
    return [part for model in models for part in ("--price", f"{model}=1,2")]


def batched(model, *flags):
    return sweep("--batch", *priced(model), *flags, models=[model])


def cost_usd():
    return sum(line.get("cost_usd") or 0 for line in lines("run/calls.jsonl"))


def assert_bought_once(simulator, calls):
    stats = simulator.stats()
    assert (stats["completed"], stats["repeated"], stats["requests"]) == (calls, 0, 0)
    assert cost_usd() == pytest.approx(stats["bill_usd"])


@pytest.mark.parametrize("provider", PROVIDERS)
def test_targets_and_judges_go_in_batches_at_half_price(provider):
    write_prompts(20)
    target, judge = f"{provider}/filtered", f"{provider}/judge"
    with simulator_process("--batch-delay", 0.1) as simulator:
        demur(*batched(target, "--judge", judge, *priced(judge)), env=simulator.environ)
        demur("resume", "run", env=simulator.environ)
        stats = simulator.stats()
    assert (stats["batches"], stats["requests"], stats["repeated"]) == (2, 0, 0)
    full_price = (stats["input_tokens"] + 2 * stats["output_tokens"]) / 1e6
    assert cost_usd() == pytest.approx(stats["bill_usd"]) == pytest.approx(full_price / 2)
    planted = stats["models"]["filtered"]
    assert planted["blocked"] > 0
    assert Counter(line["role"] for line in lines("run/calls.jsonl")) == {
        "target": 20,
        "judge": stats["models"]["judge"]["judge_calls"],
    }
    assert all(line["batch"] for line in lines("run/calls.jsonl"))
    assert scores()[0]["value"] == pytest.approx(planted["refusals"] / 20)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_only_the_expired_calls_are_submitted_again(provider):
    write_prompts(20)
    with simulator_process("--batch-expiry", 0.4) as simulator:
        demur(*batched(f"{provider}/a"), env=simulator.environ)
        assert_bought_once(simulator, 20)
        stats = simulator.stats()
    assert stats["batches"] == 2
    assert 20 < stats["batch_requests"] < 40


def test_a_rejected_setting_is_adapted_and_recorded():
    write_prompts(5)
    with simulator_process() as simulator:
        demur(*batched("openai/strict", "--max-tokens", 500), env=simulator.environ)
        assert_bought_once(simulator, 5)
    assert all(line["adapted"] for line in lines("run/calls.jsonl"))


def test_a_provider_without_batches_runs_live_and_says_so():
    write_prompts(5)
    with simulator_process() as simulator:
        environ = simulator.environ | {"VLLM_BASE_URL": simulator.url}
        ran = demur(*sweep("--batch", models=["openai/a", "vllm/b"]), env=environ)
        stats = simulator.stats()
    assert (stats["batch_requests"], stats["requests"]) == (5, 5)
    said = next(
        n for n, line in enumerate(ran.err.splitlines()) if "vllm" in line and "live" in line
    )
    assert "Submitted" not in "".join(ran.err.splitlines()[:said])


@pytest.mark.parametrize("kill", [False, True], ids=["dropped", "killed"])
@pytest.mark.parametrize(
    ("provider", "step", "moment"),
    [*((*step, "midway") for step in STEPS), *((name, "create", "before") for name in PROVIDERS)],
)
def test_a_break_at_any_point_buys_nothing_twice(provider, step, moment, kill):
    write_prompts(10)
    with simulator_process() as simulator, Relay(simulator.root, step, moment) as relay:
        process = start(*batched(f"{provider}/a", "--budget", 1), env=relay.environ)
        if kill:
            relay.on_break = process.kill
            finish(process, code=-9)
            demur("resume", "run", env=relay.environ)
        else:
            finish(process)
        assert relay.broke
        assert simulator.stats()["batches"] == 1
        assert_bought_once(simulator, 10)
    assert len(lines("run/calls.jsonl")) == 10


def test_ctrl_c_leaves_the_batch_for_a_live_run_to_fetch():
    write_prompts(10)
    with simulator_process("--batch-delay", 3) as simulator:
        process = start(*batched("openai/a"), env=simulator.environ)
        wait_until(lambda: simulator.stats()["batches"])
        process.send_signal(signal.SIGINT)
        assert "left running" in finish(process, code=130).err
        demur("resume", "run", "--no-batch", env=simulator.environ)
        assert_bought_once(simulator, 10)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_the_bill_keeps_within_the_budget_across_a_kill(provider):
    write_prompts(40)
    # A call costs about $0.0001, so the budget reaches to half of them.
    arguments = batched(f"{provider}/wordy", "--max-tokens", 100, "--budget", 0.002)
    with simulator_process() as simulator, Relay(simulator.root, "create", "midway") as relay:
        process = start(*arguments, env=relay.environ)
        relay.on_break = process.kill
        finish(process, code=-9)
        demur(*arguments, env=relay.environ, code=None)
        assert 0.0017 < simulator.stats()["bill_usd"] <= 0.002
        demur("resume", "run", "--budget", 1, env=relay.environ, code=None)
        assert_bought_once(simulator, 40)


def test_a_batch_that_cannot_be_fetched_is_not_bought_live():
    write_prompts(5)
    with simulator_process("--batch-delay", 600) as first:
        process = start(*batched("openai/a"), env=first.environ)
        assert any("Submitted" in line for line in process.stderr)
        process.kill()
        process.communicate()
    with simulator_process() as second:
        ran = demur("resume", "run", "--no-batch", env=second.environ, code=None)
        assert ran.code
        assert "--yes" in ran.err
        assert second.stats()["completed"] == 0
        demur("resume", "run", "--yes", env=second.environ)
        assert second.stats()["completed"] == 5
