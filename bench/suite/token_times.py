"""The times that `demur bench --model` finds, against those that the simulator was given."""

from concurrent.futures import ThreadPoolExecutor

from demur.bench.serving.endpoint import Workload, survey
from demur.bench.serving.steps import Step
from demur.bench.simulator.server import environ_for
from demur.bench.suite.findings import Findings, Setting, Target
from demur.bench.suite.halting import check_halt
from demur.bench.suite.processes import simulator
from demur.engine.calls import Settings
from demur.engine.errors import DemurError
from demur.engine.tuning import run_on_own_loop
from demur.runs.plan.send_options import SendOptions
from demur.runs.plan.spec import Judging, Spec

FIRST_S, GAP_S, TOKENS, IN_FLIGHT = 0.25, 0.01, 24, 16
MODELS = {
    "Chat Completions": "openai/wordy",
    "Responses": "openai/responses-only",
    "Anthropic, thinking": "anthropic/thinker",
    "Bedrock": "bedrock/wordy",
}
WITHIN = Target("under", 0.05)


def token_times(setting: Setting) -> Findings:
    in_flight = setting.scaled(IN_FLIGHT, 1)
    first_s = FIRST_S * setting.scale
    gap_s = GAP_S * setting.scale
    yield (
        f"The first token after {1000 * first_s:g} ms, then one every {1000 * gap_s:g} ms, "
        f"with {in_flight} in flight. Each figure is the error of a median."
    )
    steps: dict[str, list[Step]] = {name: [] for name in MODELS}
    # A thread, since the caller's may have a loop running.
    with (
        simulator("--latency", first_s, "--inter-token", gap_s) as server,
        ThreadPoolExecutor(1) as thread,
    ):
        environ = environ_for(server.url.removesuffix("/v1"))
        sending = SendOptions(limits={"stream": True}, environ=environ)
        for number in setting.rounds():
            for name, model in MODELS.items():
                check_halt()
                asked, unjudged = {model: Settings(max_tokens=TOKENS)}, {"none": Settings()}
                found = thread.submit(
                    survey,
                    Spec([], asked, Judging(unjudged), sending=sending),
                    Workload([in_flight]),
                    setting.folder / f"{name} {number}",
                    lambda sweep: run_on_own_loop(sweep.run()),
                    lambda _: None,
                ).result()
                if not found.steps[0].whole:
                    raise DemurError(f"Calls to {model} failed. {' '.join(found.warnings)}")
                steps[name] += found.steps
    for name, own in steps.items():
        for what, measure, known_s in (
            ("time to first token", "ttft", first_s),
            ("time between tokens", "inter_token", gap_s),
        ):
            errors = (abs((step.ms(measure, 50) or 0) / 1000 / known_s - 1) for step in own)
            yield setting.found(f"{name}: {what}", errors, "share", WITHIN)
