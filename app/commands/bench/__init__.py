"""`bench`: a function for each of its four uses."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from secrets import token_hex
from time import strftime
from typing import Annotated

from annotated_types import Interval

from demur.api import options
from demur.api.jobs import Work
from demur.api.notices import say, tell_progress
from demur.api.options import Count, File, Names, Sending
from demur.api.results import Result, Run, View, run_of, shown
from demur.commands.bench import text as benchmark_text
from demur.engine.calls import Settings
from demur.engine.errors import InputError
from demur.report.text.blocks import Line
from demur.runs.plan.send_options import NO_BUDGET
from demur.runs.plan.spec import DEFAULT_ROOT, Judging, Spec
from demur.runs.sweep.sweep import Send


def benchmark(
    *, calls: int = 40_000, in_flight: int = 256, latency: float = 0.0, repeats: int = 3
) -> Result:
    """Time demur beside a bare aiohttp loop, each in a process of its own, on a local server."""
    from demur.bench.suite.sides import Load
    from demur.bench.suite.throughput import compare

    found = compare(Load(calls, in_flight, latency), repeats, tell_progress)
    _warn(found.warnings)
    return shown(asdict(found), View(partial(benchmark_text.comparison_blocks, found)))


def benchmark_suite(names: Names = (), *, repeats: int = 3, scale: float = 1.0) -> Result:
    """Run the benchmarks that have a target: those named, or all, in about 30 minutes.

    One that fails has its cause under `error` and makes `passed` false; the others still run.
    A missed target is no failure: see each figure's `met`.
    """
    from demur.commands.bench.suite import failures, run_suite

    lines: list[Line] = []

    def tell(text: str) -> None:
        lines.append(Line(text))
        tell_progress(text)

    found = run_suite(options.names(names), repeats, scale, tell)
    failed = failures(found)
    return shown(found, View(lines.copy, closing=failed, failed=bool(failed)))


def benchmark_limits(*, seconds: float = 15) -> Result:
    """Measure how much of the simulator's rate limit is used, in 18 runs of this length."""
    from demur.bench.suite.limits import measure_limits

    found = measure_limits(seconds, tell_progress)
    return shown(asdict(found), View(partial(benchmark_text.limits_blocks, found)))


def benchmark_endpoint(
    model: str,
    *,
    budget: float | None = None,
    price: Mapping[str, float | Sequence[float]] | None = None,
    judge: Names = (),
    endpoint: Mapping[str, str] | None = None,
    environ: Mapping[str, str] | None = None,
    max_tokens: Count | None = None,
    max_concurrency: Annotated[int, Interval(ge=1, le=4096)] = 256,
    out: File | None = None,
) -> Work:
    """Find a model's rate, latency, best concurrency and cost. It needs a `budget`: calls are real.

    The result is not `complete` after errors, or if no step was finished. The budget is one of
    its normal ends: `ended` says which it came to.
    """
    from demur.bench.suite.endpoint import survey

    sending = Sending(budget=budget, price=price, endpoint=endpoint, environ=environ)
    _, pace, _ = options.read_sending(sending)
    if pace.budget_usd in (None, NO_BUDGET):
        raise InputError("--model makes real calls. Cap their cost, as in --budget 0.50.")
    judging = Judging(dict.fromkeys(options.names(judge), Settings()))
    spec = Spec([], {model: Settings(max_tokens=max_tokens)}, judging, pace=pace)
    own_name = strftime("bench-%Y%m%d-%H%M%S-") + token_hex(3)
    folder = options.maybe_path(out) or DEFAULT_ROOT / own_name

    def work(send: Send) -> Run:
        found = survey(spec, folder, max_concurrency, send, say)
        _warn(found.warnings)
        complete = found.ended not in ("errors", "interrupted") and bool(found.best_concurrency)
        view = View(partial(benchmark_text.survey_blocks, found))
        return run_of(asdict(found), view, folder, complete=complete)

    return work


def _warn(warnings: Sequence[str]) -> None:
    for warning in warnings:
        say(f"Warning: {warning}")
