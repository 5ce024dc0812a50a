"""`demur bench`: chooses one of its four uses by the flags."""

import typer

from demur.api.results import INCOMPLETE, Result
from demur.cli.concluding import conclude, publish
from demur.cli.output import Terminal, print_json, say, show
from demur.cli.sweeping import send
from demur.commands.bench import benchmark, benchmark_limits
from demur.commands.bench.serving import benchmark_endpoint
from demur.engine.errors import InputError
from demur.options.fields import options_of
from demur.options.tools import (
    BenchOptions,
    EndpointOptions,
    LimitsOptions,
    RaceOptions,
    SuiteOptions,
)

PLAIN = "plain `demur bench`"
OWN_FLAGS = {
    PLAIN: [*options_of(RaceOptions)],
    "--suite": ["suite", *options_of(SuiteOptions)],
    "--limits": ["limits", *options_of(LimitsOptions)],
    "--model": [*options_of(EndpointOptions)],
}


def bench(options: BenchOptions, terminal: Terminal) -> None:
    use = next((f"--{n}" for n in ("model", "limits", "suite") if n in terminal.typed), PLAIN)
    _check_flags(options, terminal, use)
    result: Result
    if use == "--suite":
        _suite(options, terminal)
        return
    if use == "--model":
        result = benchmark_endpoint(options)(send)
    else:
        result = benchmark_limits(options) if use == "--limits" else benchmark(options)
    publish(result, terminal)
    conclude(result)


def _suite(options: SuiteOptions, terminal: Terminal) -> None:
    """It takes long, so its lines are shown as they come."""
    from demur.commands.bench.suite import failures, run_suite

    tell = say if terminal.as_json else show
    found = run_suite(options.names, options.repeats, options.scale, tell)
    if terminal.as_json:
        print_json(found)
    if failures(found):
        raise typer.Exit(INCOMPLETE)


def _check_flags(options: BenchOptions, terminal: Terminal, use: str) -> None:
    for owner, names in OWN_FLAGS.items():
        for name in names:
            if name in terminal.typed and name not in ("names", *OWN_FLAGS[use]):
                flag = options_of(BenchOptions)[name].spelling
                mend = f"Add {owner}, or leave it out." if use == PLAIN else "Leave out one."
                raise InputError(f"{flag} does not go with {use}. {mend}")
    if options.names and use != "--suite":
        raise InputError(
            f"Only --suite takes a name such as {options.names[0]!r}. Add it, or leave it out."
        )
