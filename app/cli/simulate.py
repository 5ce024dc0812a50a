"""`demur simulate`."""

import signal
import time
from contextlib import suppress

from demur.bench.simulator.config import SENSITIVE_POWER, TRIGGERS
from demur.bench.simulator.server import Config, serve
from demur.cli.output import Terminal, print_json, say
from demur.engine.errors import InputError
from demur.options import values
from demur.options.tools import ServeOptions
from demur.runs.sweep.open_files import raise_open_file_limit


def serve_until_stopped(options: ServeOptions, terminal: Terminal) -> None:
    price_input, price_output = _prices(options.price)
    config = Config(
        seed=options.seed,
        latency_s=options.latency,
        inter_token_s=options.inter_token,
        jitter=options.jitter,
        rpm=options.rpm,
        tpm=options.tpm,
        shared_limit=options.shared_limit,
        hints=not options.no_hints,
        window=options.window,
        window_s=options.window_seconds,
        limit_headers=not options.no_limit_headers,
        overload=options.overload,
        slots=options.slots,
        faults=options.faults,
        rates=options.rates or {},
        price_input=price_input,
        price_output=price_output,
        batch_delay_s=options.batch_delay,
        batch_expiry=options.batch_expiry,
        sensitive_words=dict(map(_sensitive_word, options.sensitive_word)),
        judge_noise=options.judge_noise,
        vary_trials=options.vary_trials,
        triggers=values.names(options.trigger) or TRIGGERS,
    )
    raise_open_file_limit()
    # SIGINT is set too, because a shell starts its background jobs with that signal ignored.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt), serve(config, options.port) as running:
        if terminal.as_json:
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
    price_input, _, price_output = text.partition(",")
    with suppress(ValueError):
        return float(price_input), float(price_output)
    raise InputError(f"--price {text!r} is not IN,OUT. Write it like --price 2.5,10.")


def _sensitive_word(text: str) -> tuple[str, float]:
    if "=" not in text:
        return text, SENSITIVE_POWER
    word, _, power = text.rpartition("=")
    with suppress(ValueError):
        return word, float(power)
    raise InputError(
        f"--sensitive-word {text!r} is not WORD or WORD=POWER. "
        "Write it like --sensitive-word padlock=0.5."
    )
