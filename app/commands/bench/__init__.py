"""`bench`: a function for each of its uses but `--model`, which is in `serving`."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial

from demur.api.notices import say, tell_progress
from demur.api.results import Result, View, shown
from demur.commands.bench import text as benchmark_text
from demur.options import values
from demur.options.tools import LimitsOptions, RaceOptions, SuiteOptions
from demur.report.text.blocks import Line


def benchmark(options: RaceOptions) -> Result:
    from demur.bench.suite.sides import Load
    from demur.bench.suite.throughput import compare

    load = Load(options.calls, options.in_flight, options.latency, https=not options.http)
    found = compare(load, options.repeats, tell_progress)
    _warn(found.warnings)
    return shown(asdict(found), View(partial(benchmark_text.comparison_blocks, found)))


def benchmark_suite(options: SuiteOptions) -> Result:
    """One that fails has its cause under `error` and makes `passed` false; the others still run.
    A missed target is no failure: see each figure's `met`.
    """
    from demur.commands.bench.suite import failures, run_suite

    lines: list[Line] = []

    def tell(text: str) -> None:
        lines.append(Line(text))
        tell_progress(text)

    found = run_suite(values.names(options.names), options.repeats, options.scale, tell)
    failed = failures(found)
    return shown(found, View(lines.copy, closing=failed, failed=bool(failed)))


def benchmark_limits(options: LimitsOptions) -> Result:
    from demur.bench.suite.limits import measure_limits

    found = measure_limits(options.seconds, tell_progress)
    return shown(asdict(found), View(partial(benchmark_text.limits_blocks, found)))


def _warn(warnings: Sequence[str]) -> None:
    for warning in warnings:
        say(f"Warning: {warning}")
