"""How much of a provider's limit the real `demur run` uses, by the simulator's own counts."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from demur.bench.suite.processes import running_demur, simulator
from demur.bench.suite.sides import Load, write_prompts
from demur.engine.errors import DemurError, InputError

REQUESTS_PER_S = 100
LATENCY_S = 0.2
CAP = 200
# A little over an answer's length, so this limit also allows about 100 requests a second.
TOKENS_PER_S = REQUESTS_PER_S * CAP
LONGEST_S = 600
START_WITHIN_S = 60
HEALTHY = "eager"

_RPM = ("--rpm", str(60 * REQUESTS_PER_S))
_TPM = ("--tpm", str(60 * TOKENS_PER_S))


@dataclass(frozen=True)
class Case:
    """`server` and `told` are flags of the simulator and of the run.

    `counted` is the key of the simulator's stats that the limit is on.
    """

    name: str
    server: Sequence[str]
    told: Sequence[str] = ()
    provider: str = "openai"
    counted: str = "accepted"


_FIXED, _SLIDING = ("--window", "fixed"), ("--window", "sliding")
_HINTS = {"Retry-After": "--no-limit-headers", "no hints": "--no-hints"}
_UNTOLD = (
    Case("fixed windows", (*_RPM, *_FIXED)),
    Case("sliding window", (*_RPM, *_SLIDING)),
    Case("window of reserved tokens", (*_TPM, *_SLIDING), (), "bedrock", "tokens_counted"),
    # Anthropic counts what a reply turns out to hold, so calls differ in what they take.
    Case("window of written tokens", (*_TPM, *_SLIDING), (), "anthropic", "output_tokens"),
)

ALONE = Case("not told, with headers", _RPM)
CASES = (
    Case("told --rpm", _RPM, _RPM),
    *(
        Case(f"told --tpm, {provider}", _TPM, _TPM, provider, "tokens_counted")
        for provider in ("openai", "anthropic", "bedrock")
    ),
    ALONE,
    Case("not told, bucket, no hints", (*_RPM, "--no-hints")),
    *(
        replace(case, name=f"not told, {case.name}, {hints}", server=(*case.server, flag))
        for case in _UNTOLD
        for hints, flag in _HINTS.items()
    ),
    Case(
        "not told, two models in one window",
        (*_RPM, *_SLIDING, "--shared-limit", "--no-limit-headers"),
        ("--model", "openai/balanced"),
    ),
    # With no limit, it is the concurrency that allows so many requests a second.
    Case(
        "no limit, 3% overload",
        ("--overload", "0.03"),
        ("--concurrency", str(round(REQUESTS_PER_S * LATENCY_S))),
        "anthropic",
    ),
)
NEIGHBOURS = ("dead", "throttled")


@dataclass(frozen=True)
class Use:
    case: str
    used_share: float
    throttled_share: float
    requests: int
    replies_per_s: float


@dataclass(frozen=True)
class Beside:
    """`ratio` is the healthy model's speed over its speed alone, if it had any."""

    neighbour: str
    replies_per_s: float
    ratio: float | None


@dataclass(frozen=True)
class LimitsReport:
    seconds: float
    limits: list[Use]
    neighbours: list[Beside]


def measure_limits(seconds: float, notify: Callable[[str], None]) -> LimitsReport:
    """Raises InputError for a time out of range, and DemurError if a run fails."""
    if not 0 < seconds <= LONGEST_S:
        raise InputError(f"--seconds is {seconds:g}. Give more than 0, and up to {LONGEST_S}.")
    uses, besides = {}, []
    with TemporaryDirectory(prefix="demur-bench-") as folder:
        prompts = Path(folder) / "prompts.jsonl"
        # Far more than the limit and its opening burst let through, so that no run ends early.
        cells = math.ceil(3 * REQUESTS_PER_S * (seconds + 5))
        write_prompts(prompts, Load(2 * cells, 2, LATENCY_S))
        for case in CASES:
            notify(f"Running for {seconds:g} s: {case.name}.")
            uses[case] = use_of(case, *_watch(case, prompts, seconds))
        for name in NEIGHBOURS:
            notify(f"Running for {seconds:g} s: beside a {name} model.")
            case = Case(name, ALONE.server, ("--model", f"openai/{name}"))
            rate = use_of(case, *_watch(case, prompts, seconds)).replies_per_s
            alone = uses[ALONE].replies_per_s
            besides.append(Beside(name, rate, rate / alone if alone else None))
    return LimitsReport(seconds, list(uses.values()), besides)


def use_of(case: Case, stats: dict[str, Any], elapsed_s: float) -> Use:
    requests, throttled = stats["requests"], stats["throttled"]
    used = stats[case.counted] / (TOKENS_PER_S if "--tpm" in case.server else REQUESTS_PER_S)
    replies = stats["models"].get(HEALTHY, {}).get("replies", 0)
    return Use(case.name, used / elapsed_s, throttled / requests, requests, replies / elapsed_s)


def _watch(case: Case, prompts: Path, seconds: float) -> tuple[dict[str, Any], float]:
    """The server's counts in the middle of a run, and the time since its first request."""
    arguments = ("run", "over-refusal", "--data", prompts, "--out", "run", "--max-tokens", CAP)
    model = ("--model", f"{case.provider}/{HEALTHY}")
    with (
        TemporaryDirectory(dir=prompts.parent) as folder,
        simulator("--latency", LATENCY_S, *case.server) as server,
        running_demur(*arguments, *model, *case.told, url=server.url, folder=Path(folder)) as run,
    ):
        deadline = time.monotonic() + START_WITHIN_S
        while not server.stats()["requests"]:
            run.keep_going(0.005)
            if time.monotonic() > deadline:
                raise DemurError(f"`demur run` sent nothing in {START_WITHIN_S} s ({case.name}).")
        # Timed here and not up to the last request, so that a stall at the end counts.
        began = time.monotonic()
        run.keep_going(seconds)
        return server.stats(), time.monotonic() - began
