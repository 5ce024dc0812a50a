"""`demur bench`: demur's own speed, its use of a limit, or the user's endpoint."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from demur.cli import flags
from demur.cli.output import Json, console, print_json, print_table, say, show
from demur.engine.errors import InputError

if TYPE_CHECKING:
    from demur.bench.endpoint import Survey
    from demur.bench.limits import LimitsReport
    from demur.bench.throughput import Comparison
    from demur.runs.spec import Spec

PLAIN = "plain `demur bench`"
OWN_FLAGS = {
    PLAIN: ("calls", "in_flight", "latency", "repeats"),
    "--limits": ("limits", "seconds"),
    "--model": (
        *("model", "budget", "price", "judge", "endpoint"),
        *("max_tokens", "max_concurrency", "out"),
    ),
}
ENDINGS = {
    "levelled": "The rate stopped rising.",
    "max_concurrency": "It reached --max-concurrency, and a higher one may be faster.",
    "budget": "It reached the budget, and a higher concurrency may be faster.",
    "errors": "It ended at the first step that could not be finished.",
    "interrupted": "It was interrupted.",
}
ROWS = (
    ("Calls a second", "{0.calls_per_s:,.0f}"),
    ("CPU per call", "{0.cpu_per_call_us:,.0f} us"),
    ("Latency, median", "{0.latency_p50_ms:,.1f} ms"),
    ("Latency, 90th percentile", "{0.latency_p90_ms:,.1f} ms"),
    ("Latency, 99th percentile", "{0.latency_p99_ms:,.1f} ms"),
    ("Peak memory", "{0.peak_memory_mb:,.0f} MB"),
    ("Start-up", "{0.startup_s:.2f} s"),
    ("After the last reply", "{0.shutdown_s:.2f} s"),
    ("Server: share of a core", "{0.server_cpu_share:.0%}"),
    ("Server: peak in flight", "{0.peak_in_flight:,.0f}"),
    ("Server: peak connections", "{0.peak_connections:,.0f}"),
)


def bench(
    context: typer.Context,
    calls: Annotated[
        int, Option(help="Calls for each side in a round, half of them to the judge.")
    ] = 40_000,
    in_flight: Annotated[int, Option(help="The most calls in flight at once.")] = 256,
    latency: Annotated[
        float, Option(metavar="SECONDS", help="How long the server holds each call.")
    ] = 0.0,
    repeats: Annotated[int, Option(help="Rounds to take the medians of.")] = 3,
    limits: Annotated[
        bool, Option("--limits", help="Measure how much of a simulated rate limit is used.")
    ] = False,
    seconds: Annotated[float, Option(help="With --limits: the length of each run.")] = 15,
    model: Annotated[
        str | None,
        Option(metavar="P/M", help="Measure this model with real calls, under --budget."),
    ] = None,
    budget: Annotated[
        str | None, Option(metavar="USD", help="With --model: a hard cap on all steps together.")
    ] = None,
    price: flags.Prices = None,
    judge: flags.Judges = None,
    endpoint: flags.Endpoints = None,
    max_tokens: flags.MaxTokens = None,
    max_concurrency: Annotated[
        int, Option(min=1, max=4096, metavar="N", help="With --model: where the doubling ends.")
    ] = 256,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="With --model: a new folder. Default: demur-runs/bench-TIME."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Measure demur's speed and memory beside a bare aiohttp loop, against a local server.

    With --model, measure your own endpoint: its rate, latency, best concurrency and cost.
    """
    _check_flags(context, "--model" if model is not None else "--limits" if limits else PLAIN)
    if model is not None:
        from demur.api.options import read_sending
        from demur.engine.calls import Settings
        from demur.runs.pace import NO_BUDGET
        from demur.runs.spec import Judging, Spec

        _, pace, _ = read_sending(flags.sending(budget=budget, price=price, endpoint=endpoint))
        if pace.budget_usd in (None, NO_BUDGET):
            raise InputError("--model makes real calls. Cap their cost, as in --budget 0.50.")
        judging = Judging(dict.fromkeys(judge or [], Settings()))
        spec = Spec([], {model: Settings(max_tokens=max_tokens)}, judging, pace=pace)
        _endpoint(spec, out, max_concurrency, as_json=as_json)
    elif limits:
        _limits(seconds, as_json=as_json)
    else:
        _throughput(calls, in_flight, latency, repeats, as_json=as_json)


def _check_flags(context: typer.Context, chosen: str) -> None:
    for owner, names in OWN_FLAGS.items():
        for name in names if owner != chosen else ():
            source = context.get_parameter_source(name)
            if source and source.name == "COMMANDLINE":
                flag = f"--{name.replace('_', '-')}"
                mend = f"Add {owner}, or leave it out." if chosen == PLAIN else "Leave out one."
                raise InputError(f"{flag} does not go with {chosen}. {mend}")


def _throughput(calls: int, in_flight: int, latency: float, repeats: int, *, as_json: bool) -> None:
    from dataclasses import asdict

    from demur.bench.sides import Load
    from demur.bench.throughput import compare

    comparison = compare(Load(calls, in_flight, latency), repeats, say)
    if as_json:
        print_json(asdict(comparison))
    else:
        _print_comparison(comparison)
    for warning in comparison.warnings:
        say(f"Warning: {warning}")


def _limits(seconds: float, *, as_json: bool) -> None:
    from dataclasses import asdict

    from demur.bench.limits import measure_limits

    report = measure_limits(seconds, say)
    if as_json:
        print_json(asdict(report))
    else:
        _print_limits(report)


def _endpoint(spec: "Spec", out: Path | None, max_concurrency: int, *, as_json: bool) -> None:
    from dataclasses import asdict
    from time import strftime

    from demur.bench.endpoint import survey
    from demur.cli.sweeping import INCOMPLETE, INTERRUPTED, drive
    from demur.runs.spec import DEFAULT_ROOT

    out = out or DEFAULT_ROOT / strftime("bench-%Y%m%d-%H%M%S")
    found = survey(spec, out, max_concurrency, drive, say)
    if as_json:
        print_json(asdict(found))
    else:
        _print_survey(found)
    for warning in found.warnings:
        say(f"Warning: {warning}")
    if found.ended == "interrupted":
        raise typer.Exit(INTERRUPTED)
    if found.ended == "errors" or found.best_concurrency is None:
        raise typer.Exit(INCOMPLETE)


def _print_comparison(comparison: "Comparison") -> None:
    from rich.table import Column, Table

    sides = (Column(name, justify="right") for name in ("demur", "bare loop"))
    table = Table("", *sides, box=None, pad_edge=False)
    for title, cell in ROWS:
        table.add_row(title, cell.format(comparison.demur), cell.format(comparison.bare_loop))
    screen = console()
    screen.print(table)
    screen.print(f"\ndemur makes {comparison.ratio:.2f} of the bare loop's calls a second.")


def _print_limits(report: "LimitsReport") -> None:
    uses = [
        (use.case, f"{use.used_share:.1%}", f"{use.throttled_share:.1%}", f"{use.requests:,}")
        for use in report.limits
    ]
    print_table(("", "limit used", "429s", "requests"), uses)
    show("")
    besides = [
        (f"a {each.neighbour} one", f"{each.replies_per_s:,.1f}", _figure("{:.2f}", each.ratio))
        for each in report.neighbours
    ]
    print_table(("a healthy model beside", "replies/s", "of its speed alone"), besides)


def _print_survey(found: "Survey") -> None:
    header = ("concurrency", "cells", "cells/s", "p50 ms", "p90 ms", "p99 ms", "retries", "429s")
    rows = [
        (
            f"{step.concurrency}{'' if step.whole else ' (unfinished)'}",
            f"{step.cells:,}",
            _figure("{:,.2f}", step.cells_per_s),
            _figure("{:,.0f}", step.latency_p50_ms),
            _figure("{:,.0f}", step.latency_p90_ms),
            _figure("{:,.0f}", step.latency_p99_ms),
            f"{step.retries:,}",
            f"{step.throttled:,}",
            f"{step.errors:,}",
        )
        for step in found.steps
    ]
    print_table((*header, "errors"), rows)
    show(f"\n{ENDINGS[found.ended]}")
    if found.best_concurrency is None:
        show("No step was finished, so there is no best setting.")
    else:
        show(f"Best setting: --concurrency {found.best_concurrency}")
    show(f"Cost per 1,000 cells: {_figure('${:,.4f}', found.cost_per_1000_cells_usd)}")
    show(f"Spent: {_figure('${:,.4f}', found.cost_usd)}. The replies are in {found.folder}.")
    if found.simulated:
        show("These figures are of the simulator, not of a real model.")


def _figure(form: str, value: float | None) -> str:
    return "unknown" if value is None else form.format(value)
