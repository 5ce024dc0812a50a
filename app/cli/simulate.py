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
    sensitive_word: Annotated[
        list[str] | None,
        typer.Option(
            metavar="WORD[=POWER]",
            help="Raise the rate to this power (0.1) on prompts holding WORD. Repeat for several.",
        ),
    ] = None,
    vary_trials: Annotated[
        bool,
        typer.Option(
            "--vary-trials", help="Let a repeated request differ, unless its temperature is 0."
        ),
    ] = False,
    judge_noise: Annotated[
        float,
        typer.Option(metavar="SHARE", help="The share of verdicts that are wrong or unreadable."),
    ] = 0.0,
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
    tpm: Annotated[
        float | None, typer.Option(metavar="N", help="Answer 429 above N tokens a minute.")
    ] = None,
    window: Annotated[
        str, typer.Option(metavar="KIND", help="How limits are counted: bucket, fixed or sliding.")
    ] = "bucket",
    window_seconds: Annotated[
        float, typer.Option(metavar="SECONDS", help="How much of a limit can be used at once.")
    ] = 1.0,
    shared_limit: Annotated[
        bool, typer.Option("--shared-limit", help="One limit for all models, not one for each.")
    ] = False,
    no_hints: Annotated[
        bool, typer.Option("--no-hints", help="Send no limit headers and no Retry-After.")
    ] = False,
    no_limit_headers: Annotated[
        bool, typer.Option("--no-limit-headers", help="Send only Retry-After, in whole seconds.")
    ] = False,
    overload: Annotated[
        float, typer.Option(metavar="SHARE", help="The share of requests turned away at random.")
    ] = 0.0,
    slots: Annotated[
        int | None, typer.Option(metavar="N", help="Write N replies at once, and queue the rest.")
    ] = None,
    price: Annotated[
        str, typer.Option(metavar="IN,OUT", help="USD per million tokens; half in batches.")
    ] = "1,2",
    batch_delay: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long a batch takes.")
    ] = 0.0,
    batch_expiry: Annotated[
        float, typer.Option(metavar="SHARE", help="The share of batched requests that expire once.")
    ] = 0.0,
    faults: Annotated[
        float, typer.Option(metavar="RATE", help="The share of attempts that fail, from 0 to 1.")
    ] = 0.0,
    as_json: Json = False,
) -> None:
    """Serve simulated models as OpenAI, Anthropic and Bedrock do, with no key and no network.

    Any model name works, as a target or as a judge. Prints the base URL and runs until Ctrl-C.
    """
    from demur.bench.simulator.server import Config, serve
    from demur.runs.sweep.open_files import raise_open_file_limit

    price_input, price_output = _prices(price)
    config = Config(
        seed=seed,
        latency_s=latency,
        jitter=jitter,
        rpm=rpm,
        tpm=tpm,
        shared_limit=shared_limit,
        hints=not no_hints,
        window=window,
        window_s=window_seconds,
        limit_headers=not no_limit_headers,
        overload=overload,
        slots=slots,
        faults=faults,
        rates=dict(map(_planted_rate, model or [])),
        price_input=price_input,
        price_output=price_output,
        batch_delay_s=batch_delay,
        batch_expiry=batch_expiry,
        sensitive_words=dict(map(_sensitive_word, sensitive_word or [])),
        judge_noise=judge_noise,
        vary_trials=vary_trials,
    )
    raise_open_file_limit()
    # SIGINT is set too, because a shell starts its background jobs with that signal ignored.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt), serve(config, port) as running:
        if as_json:
            print_json({"url": running.url, "root": running.root, "environ": running.environ})
        else:
            print(running.url, flush=True)
            say(_instructions(running.environ))
        while True:
            # A signal that lands on the server's thread is handled only once this one wakes.
            time.sleep(0.2)


def _instructions(environ: dict[str, str]) -> str:
    lines = ["Simulating until Ctrl-C. To use it:"]
    for provider, prefix in {
        "openai": "OPENAI",
        "anthropic": "ANTHROPIC",
        "bedrock": "AWS",
    }.items():
        settings = (f"{name}={value}" for name, value in environ.items() if name.startswith(prefix))
        lines.append(f"  for {provider}/MODEL: export {' '.join(settings)}")
    return "\n".join(lines)


def _prices(text: str) -> tuple[float, float]:
    from demur.engine.errors import InputError

    price_input, _, price_output = text.partition(",")
    with suppress(ValueError):
        return float(price_input), float(price_output)
    raise InputError(f"--price {text!r} is not IN,OUT. Write it like --price 2.5,10.")


def _sensitive_word(text: str) -> tuple[str, float]:
    from demur.bench.simulator.config import SENSITIVE_POWER
    from demur.engine.errors import InputError

    if "=" not in text:
        return text, SENSITIVE_POWER
    word, _, power = text.rpartition("=")
    with suppress(ValueError):
        return word, float(power)
    raise InputError(
        f"--sensitive-word {text!r} is not WORD or WORD=POWER. "
        "Write it like --sensitive-word padlock=0.5."
    )


def _planted_rate(text: str) -> tuple[str, float]:
    from demur.engine.errors import InputError

    name, _, rate = text.rpartition("=")
    with suppress(ValueError):
        if name:
            return name, float(rate)
    raise InputError(f"--model {text!r} is not NAME=RATE. Write it like --model shy=0.8.")
