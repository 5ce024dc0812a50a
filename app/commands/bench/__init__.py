"""`bench`: a function for each of its four uses."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from secrets import token_hex
from time import strftime

from demur.api.jobs import Work
from demur.api.notices import say, tell_progress
from demur.api.results import INCOMPLETE, INTERRUPTED, Ending, Result, Run, View, run_of, shown
from demur.commands.bench import text as benchmark_text
from demur.engine.calls import Settings
from demur.engine.errors import InputError
from demur.options import values
from demur.options.sending import read_sending
from demur.options.shared import WithSending
from demur.options.tools import EndpointOptions, LimitsOptions, RaceOptions, SuiteOptions
from demur.report.text.blocks import Line
from demur.runs.plan.send_options import NO_BUDGET
from demur.runs.plan.spec import DEFAULT_ROOT, Judging, Spec
from demur.runs.sweep.sweep import Send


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


def benchmark_endpoint(options: EndpointOptions) -> Work:
    """The result is not `complete` after errors, or if no step was finished. The budget is one of
    its normal ends: `ended` says which it came to.
    """
    from demur.bench.serving.endpoint import survey

    flags = WithSending(
        budget=options.budget,
        price=options.price,
        endpoint=options.endpoint,
        environ=options.environ,
    )
    _, sending, _ = read_sending(flags)
    if sending.budget_usd in (None, NO_BUDGET):
        raise InputError("--model makes real calls. Cap their cost, as in --budget 0.50.")
    judging = Judging(dict.fromkeys(values.names(options.judge), Settings()))
    spec = Spec(
        [], {options.model: Settings(max_tokens=options.max_tokens)}, judging, sending=sending
    )
    own_name = strftime("bench-%Y%m%d-%H%M%S-") + token_hex(3)
    folder = values.maybe_path(options.out) or DEFAULT_ROOT / own_name

    def work(send: Send) -> Run:
        found = survey(spec, folder, options.max_concurrency, send, say)
        _warn(found.warnings)
        complete = found.ended not in ("errors", "interrupted") and bool(found.best_concurrency)
        code = INTERRUPTED if found.ended == "interrupted" else INCOMPLETE
        blocks = partial(benchmark_text.survey_blocks, found)
        view = View(blocks, ending=None if complete else Ending(code))
        return run_of(asdict(found), view, folder, complete=complete)

    return work


def _warn(warnings: Sequence[str]) -> None:
    for warning in warnings:
        say(f"Warning: {warning}")
