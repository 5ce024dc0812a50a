"""Turns the options of a command that sends calls into the `SendOptions` of its sweep."""

import os
import re
from collections.abc import Iterable
from importlib.util import find_spec
from typing import Any

from msgspec.structs import replace

from demur.engine.errors import InputError
from demur.engine.limits import EVERY
from demur.engine.money.prices import Price
from demur.options import values
from demur.options.fields import options_of
from demur.options.parsing import wrong_price
from demur.options.shared import WithSending
from demur.options.sweep_file import RATES, SweepFile, read_sweep_file
from demur.providers.profiles import PROFILES, CustomEndpoint, is_priced_by_call
from demur.runs.plan.plan import RedoKind
from demur.runs.plan.send_options import SendOptions


def read_sending(
    flags: WithSending, precision: float | None = None
) -> tuple[SweepFile, SendOptions, list[RedoKind]]:
    """The sweep file, how to send with the flags laid over it, and the rounds of `redo`."""
    _check_cluster(flags)
    prices = {model: _price(model, rates) for model, rates in (flags.price or {}).items()}
    file = read_sweep_file(values.path(flags.config)) if flags.config else SweepFile()
    endpoints = file.endpoints()
    for name, url in (flags.endpoint or {}).items():
        endpoints[name] = _endpoint(name, url, endpoints.get(name))
    options = file.under(flags)
    sending = SendOptions(
        limits=_limits(options),
        budget_usd=options.budget,
        prices=file.prices() | prices,
        batch=options.batch,
        precision=precision,
        endpoints=endpoints,
        environ=options.environ,
        workers=options.workers,
        cluster=options.cluster,
        reuse=list(map(values.path, values.files(options.reuse))),
        dry_run=options.dry_run,
        yes=options.yes,
        described=file.described(),
    )
    sending.reads(options.config)
    return file, sending, [RedoKind(kind) for kind in values.names(options.redo)]


def _limits(options: WithSending) -> dict[str, Any]:
    limits = {}
    for name, option in options_of(WithSending).items():
        if option.flag.limit and (value := getattr(options, name)) is not None:
            one_rate = name in RATES and not isinstance(value, dict)
            limits[option.flag.limit] = {EVERY: value} if one_rate else value
    return limits


def _check_cluster(options: WithSending) -> None:
    if options.workers is None and options.cluster is None:
        return
    if options.workers and options.cluster is not None:
        raise InputError("--workers starts a cluster and --cluster joins one. Leave out one.")
    if options.workers and options.workers > (most := max(8, 2 * (os.cpu_count() or 1))):
        raise InputError(
            f"--workers got {options.workers}, and each is a process. Give at most {most} on this "
            "machine; for more calls in flight, raise --concurrency."
        )
    if options.cluster is not None:
        parts = re.fullmatch(r"(?:(?:tcp|tls|wss?)://)?[\w.:\[\]-]+:(\d{1,5})", options.cluster)
        if not parts or int(parts[1]) > 65535:
            raise InputError("--cluster takes a Dask scheduler's address, as in tcp://host:8786")
        if options.environ is not None:
            raise InputError(
                "environ is not sent to a cluster. Set its variables on each worker, "
                "and leave it out."
            )
    if find_spec("distributed") is None:
        raise InputError(
            f"{'--workers' if options.workers else '--cluster'} needs Dask. "
            'Run `pip install ".[dask]"` in demur\'s folder.'
        )


def _price(model: str, given: float | Iterable[float]) -> Price:
    rates = [float(rate) for rate in given] if isinstance(given, Iterable) else [float(given)]
    if model and all(0 <= rate < 1e9 for rate in rates):
        if len(rates) in (2, 3):
            return Price(rates[0], rates[1], rates[2] if rates[2:] else None)
        # For a model that is billed by the token, one number is a rate left out.
        if len(rates) == 1 and is_priced_by_call(model):
            return Price(0, 0, call=rates[0])
    raise wrong_price(model, ",".join(f"{rate:g}" for rate in rates))


def _endpoint(name: str, url: str, of_file: CustomEndpoint | None) -> CustomEndpoint:
    if not url or not re.fullmatch(r"[\w.-]+", name):
        # The text may hold a key, so it is not repeated.
        raise InputError("--endpoint takes NAME=URL, as in lab=http://localhost:8000/v1")
    if of_file:
        return replace(of_file, url=url)
    return CustomEndpoint(url=url, like=name if name in PROFILES else "openai")
