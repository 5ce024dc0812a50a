"""`demur bench`: demur's own speed, its use of a limit, or the user's endpoint."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from demur.cli import flags
from demur.cli.output import Json, present, print_json, say, show
from demur.engine.errors import InputError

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
        Option(
            metavar="DIR", help="With --model: a new folder. Default: demur-runs/bench-TIME-ID."
        ),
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
    from demur.cli.sweeping import INCOMPLETE, INTERRUPTED, send
    from demur.commands import bench as benchmarks

    if model is not None:
        sending = flags.sending(budget=budget, price=price, endpoint=endpoint)
        run = benchmarks.benchmark_endpoint(
            model,
            budget=sending["budget"],
            price=sending["price"],
            judge=judge or (),
            endpoint=sending["endpoint"],
            max_tokens=max_tokens,
            max_concurrency=max_concurrency,
            out=out,
        )(send)
        present(run, as_json=as_json)
        if not run.complete:
            raise typer.Exit(INTERRUPTED if run["ended"] == "interrupted" else INCOMPLETE)
    elif limits:
        present(benchmarks.benchmark_limits(seconds=seconds), as_json=as_json)
    elif suite:
        from demur.commands.bench.suite import failures, run_suite

        # Its lines are shown as they come, since it takes long.
        found = run_suite(names or [], repeats, scale, say if as_json else show)
        if as_json:
            print_json(found)
        if failures(found):
            raise typer.Exit(INCOMPLETE)
    else:
        result = benchmarks.benchmark(
            calls=calls, in_flight=in_flight, latency=latency, repeats=repeats
        )
        present(result, as_json=as_json)


def _check_flags(context: typer.Context, chosen: str) -> None:
    for owner, names in OWN_FLAGS.items():
        for name in names:
            source = context.get_parameter_source(name)
            if name not in OWN_FLAGS[chosen] and source and source.name == "COMMANDLINE":
                flag = f"--{name.replace('_', '-')}"
                mend = f"Add {owner}, or leave it out." if chosen == PLAIN else "Leave out one."
                raise InputError(f"{flag} does not go with {chosen}. {mend}")
