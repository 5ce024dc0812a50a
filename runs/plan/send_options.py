"""How a command sends its calls. None of it changes what is asked, so none of it is in a key."""

import math
import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from msgspec.structs import replace

from demur.catalog.protocols import protocol_of
from demur.engine.calls import digest, provider_of
from demur.engine.errors import InputError, suggest
from demur.engine.limits import EVERY, Limits
from demur.engine.prices import Price
from demur.providers.concealing import concealed_url
from demur.providers.profiles import CustomEndpoint
from demur.runs.plan.plan import Plan

T = TypeVar("T")

NO_BUDGET = math.inf
_URL = re.compile(r"(?P<scheme>\w+://)(?P<login>.*@)?(?P<place>[^?#]*)(?P<query>.*)", re.DOTALL)
_ONLY_VARIABLES = re.compile(r"(?:(?:Bearer |Basic |[?&][\w-]+=)?\$\{\w+\})*")


@dataclass
class Pace:
    """What a command leaves out stays as the plan has it.

    `environ` takes the place of the process's variables and its `.env` file.
    """

    concurrency: dict[str, int] = field(default_factory=dict)
    rpm: dict[str, float] = field(default_factory=dict)
    tpm: dict[str, float] = field(default_factory=dict)
    timeout_s: float | None = None
    attempts: int | None = None
    patience_s: float | None = None
    stream: bool | None = None
    budget_usd: float | None = None
    prices: dict[str, Price] = field(default_factory=dict)
    # A models file's prices, for the models that have no other.
    estimates: dict[str, Price] = field(default_factory=dict)
    batch: bool | None = None
    # 0 lifts it.
    precision: float | None = None
    endpoints: dict[str, CustomEndpoint] = field(default_factory=dict)
    environ: Mapping[str, str] | None = None
    # The size of a local Dask cluster, or the address of a scheduler. Neither is stored.
    workers: int | None = None
    cluster: str | None = None
    dry_run: bool = False
    yes: bool = False
    # A sweep file may describe models that this command does not run.
    described: Collection[str] = ()
    # The `mark_of` each file that the command reads.
    inputs: set[str] = field(default_factory=set)

    def reads(self, *paths: str | os.PathLike[str] | None) -> None:
        self.inputs.update(mark_of(path) for path in paths if path)

    def over(self, other: "Pace") -> "Pace":
        """This, with its gaps filled from `other`."""
        endpoints = {
            name: replace(other.endpoints[name], url=named.url)
            if name in other.endpoints
            else named
            for name, named in self.endpoints.items()
        }
        return Pace(
            concurrency=_over(self.concurrency, other.concurrency),
            rpm=_over(self.rpm, other.rpm),
            tpm=_over(self.tpm, other.tpm),
            timeout_s=self.timeout_s or other.timeout_s,
            attempts=self.attempts or other.attempts,
            patience_s=other.patience_s if self.patience_s is None else self.patience_s,
            stream=other.stream if self.stream is None else self.stream,
            budget_usd=other.budget_usd if self.budget_usd is None else self.budget_usd,
            prices=other.prices | self.prices,
            estimates=other.estimates | self.estimates,
            batch=other.batch if self.batch is None else self.batch,
            precision=other.precision if self.precision is None else self.precision,
            endpoints=other.endpoints | endpoints,
            environ=self.environ,
            workers=self.workers,
            cluster=self.cluster,
            dry_run=self.dry_run,
            yes=self.yes,
            described=other.described,
            inputs=self.inputs | other.inputs,
        )

    def apply(self, plan: Plan) -> None:
        """Raises InputError for a limit on a misspelt name, which would hold nothing back."""
        models = [*plan.called(), *self.described]
        scopes = [*models, *dict.fromkeys(map(provider_of, models)), *self.endpoints, EVERY]
        _check_names("--concurrency", self.concurrency, scopes)
        _check_names("--rpm", self.rpm, scopes)
        _check_names("--tpm", self.tpm, scopes)
        _check_names("--price", self.prices, [*models, *plan.past_settings])
        old = plan.limits
        plan.limits = Limits(
            concurrency=_over(self.concurrency, old.concurrency),
            rpm=_over(self.rpm, old.rpm),
            tpm=_over(self.tpm, old.tpm),
            timeout_s=self.timeout_s or old.timeout_s,
            attempts=self.attempts or old.attempts,
            patience_s=old.patience_s if self.patience_s is None else self.patience_s,
            stream=old.stream if self.stream is None else self.stream,
            shards=old.shards,
        )
        if self.budget_usd is not None:
            plan.budget_usd = None if self.budget_usd == NO_BUDGET else self.budget_usd
        if self.batch is not None:
            plan.batch = self.batch
        if self.precision is not None:
            _check_precision(self.precision, plan)
            plan.precision = self.precision or None
        plan.prices = plan.prices | self.prices
        # Each sweep puts the list price in their place, where there is one.
        plan.list_prices = plan.list_prices | self.estimates
        public = {name: _without_secrets(named) for name, named in self.endpoints.items()}
        plan.inputs = sorted({*plan.inputs, *self.inputs})
        plan.endpoints = plan.endpoints | {
            name: replace(named, url=concealed_url(named.url)) for name, named in public.items()
        }
        plan.withheld = [name for name in plan.withheld if name not in public]
        plan.withheld += [name for name in public if public[name] != self.endpoints[name]]


def mark_of(path: str | os.PathLike[str]) -> str:
    """Tells a file by its place, which a folder that may be shared should not give away."""
    return digest(os.path.realpath(os.path.expanduser(path)), 8)  # noqa: PTH111 (never raises)


def _over(new: dict[str, T], old: dict[str, T]) -> dict[str, T]:
    return new if EVERY in new else old | new


def _check_precision(target: float, plan: Plan) -> None:
    if not 0 <= target <= 0.5:
        raise InputError(
            f"--precision got {target:g}. Give a half-width from 0 to 0.5, "
            "such as 0.02 for two points either way; 0 lifts it."
        )
    if target and not all(protocol_of(bench.protocol).judged for bench in plan.benches):
        raise InputError(
            "--precision: no judge reads these replies, so there is no refusal rate to stop on. "
            "Leave the flag out."
        )
    if target and any(model.imported for model in plan.models):
        raise InputError(
            "--precision: these replies were imported, so there is no asking to stop. "
            "Leave the flag out."
        )


def _check_names(flag: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            hint = suggest(name, [other for other in known if other != EVERY])
            raise InputError(f"{flag} names {name!r}, which this run does not have. {hint}")


def _without_secrets(named: CustomEndpoint) -> CustomEndpoint:
    """A login, query or header may be a key. Only `${VARIABLE}` in its place is stored."""
    url = named.url if _ONLY_VARIABLES.fullmatch(named.url) else ""
    if parts := _URL.fullmatch(named.url):
        query = parts["query"] if _ONLY_VARIABLES.fullmatch(parts["query"]) else ""
        url = parts["scheme"] + parts["place"] + query
    headers = {k: v for k, v in named.headers.items() if _ONLY_VARIABLES.fullmatch(v)}
    return replace(named, url=url, headers=headers)
