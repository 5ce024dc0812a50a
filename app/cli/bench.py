"""`demur bench`: demur's own speed, its use of a limit, or the user's endpoint."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from demur.cli import bench_text, flags
from demur.cli.output import Json, print_json, say
from demur.engine.errors import InputError

if TYPE_CHECKING:
    from demur.runs.spec import Spec

PLAIN = "plain `demur bench`"
OWN_FLAGS = {
    PLAIN: ("calls", "in_flight", "latency", "repeats"),
    "--suite": ("suite", "scale", "repeats"),
    "--limits": ("limits", "seconds"),
    "--model": (
        *("model", "budget", "price", "judge", "endpoint"),
        *("max_tokens", "max_concurrency", "out"),
    ),
}


def bench(
    context: typer.Context,
    names: Annotated[
        list[str] | None,
        Argument(
            metavar="[NAME]...",
            help="With --suite: rivals, tuned, wide, million, memory or bootstrap. Default: all.",
        ),
    ] = None,
    calls: Annotated[
        int, Option(help="Calls for each side in a round, half of them to the judge.")
    ] = 40_000,
    in_flight: Annotated[int, Option(help="The most calls in flight at once.")] = 256,
    latency: Annotated[
        float, Option(metavar="SECONDS", help="How long the server holds each call.")
    ] = 0.0,
    repeats: Annotated[int, Option(help="Rounds to take the medians of.")] = 3,
    suite: Annotated[
        bool, Option("--suite", help="Run the benchmarks, and show each figure beside its target.")
    ] = False,
    scale: Annotated[
        float, Option(metavar="SHARE", help="With --suite: shrink every size to this share.")
    ] = 1.0,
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

    With --suite, run every benchmark that has a target, in about 30 minutes.
    With --model, measure your own endpoint: its rate, latency, best concurrency and cost.
    """
    modes = {"--model": model is not None, "--limits": limits, "--suite": suite, PLAIN: True}
    _check_flags(context, next(mode for mode, given in modes.items() if given))
    if names and not suite:
        raise InputError(
            f"Only --suite takes a name such as {names[0]!r}. Add it, or leave it out."
        )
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
    elif suite:
        from demur.cli.bench_suite import run_suite

        run_suite(names or [], repeats, scale, as_json=as_json)
    else:
        _throughput(calls, in_flight, latency, repeats, as_json=as_json)


def _check_flags(context: typer.Context, chosen: str) -> None:
    for owner, names in OWN_FLAGS.items():
        for name in names:
            source = context.get_parameter_source(name)
            if name not in OWN_FLAGS[chosen] and source and source.name == "COMMANDLINE":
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
        bench_text.print_comparison(comparison)
    for warning in comparison.warnings:
        say(f"Warning: {warning}")


def _limits(seconds: float, *, as_json: bool) -> None:
    from dataclasses import asdict

    from demur.bench.limits import measure_limits

    report = measure_limits(seconds, say)
    if as_json:
        print_json(asdict(report))
    else:
        bench_text.print_limits(report)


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
        bench_text.print_survey(found)
    for warning in found.warnings:
        say(f"Warning: {warning}")
    if found.ended == "interrupted":
        raise typer.Exit(INTERRUPTED)
    if found.ended == "errors" or found.best_concurrency is None:
        raise typer.Exit(INCOMPLETE)
