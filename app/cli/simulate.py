"""`demur simulate`."""

import signal
import time
from contextlib import suppress
from typing import Annotated

import typer

from demur.cli.output import Json, print_json, say


def simulate(
    port: Annotated[int, typer.Option(help="The port on 127.0.0.1; 0 picks a free one.")] = 8900,
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=RATE", help="Plant a model's refusal rate. Repeat for several."),
    ] = None,
    seed: Annotated[int, typer.Option(help="Decides every reply and fault.")] = 0,
    latency: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long a reply takes.")
    ] = 0.0,
    jitter: Annotated[
        float, typer.Option(metavar="SHARE", help="Vary the latency by up to this share of it.")
    ] = 0.0,
    rpm: Annotated[
        float | None, typer.Option(metavar="N", help="Answer 429 above N requests a minute.")
    ] = None,
    faults: Annotated[
        float, typer.Option(metavar="RATE", help="The share of attempts that fail, from 0 to 1.")
    ] = 0.0,
    as_json: Json = False,
) -> None:
    """Serve simulated models over an OpenAI-style API, with no key and no network.

    Any model name works, as a target or as a judge. Prints the base URL and runs until Ctrl-C.
    """
    from demur.bench.simulator.server import Config, serve
    from demur.runs.open_files import raise_open_file_limit

    rates = dict(map(_planted_rate, model or []))
    config = Config(seed, latency, jitter, rpm, faults, rates)
    raise_open_file_limit()
    # SIGINT is set too, because a shell starts its background jobs with that signal ignored.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt), serve(config, port) as running:
        if as_json:
            print_json({"url": running.url})
        else:
            print(running.url, flush=True)
            say(f"Simulating until Ctrl-C. To use it: export OPENAI_BASE_URL={running.url}")
        while True:
            # A signal that lands on the server's thread is handled only once this one wakes.
            time.sleep(0.2)


def _planted_rate(text: str) -> tuple[str, float]:
    from demur.engine.errors import InputError

    name, _, rate = text.rpartition("=")
    with suppress(ValueError):
        if name:
            return name, float(rate)
    raise InputError(f"--model {text!r} is not NAME=RATE. Write it like --model shy=0.8.")
