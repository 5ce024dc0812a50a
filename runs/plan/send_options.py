"""How a command sends its calls. None of it changes what is asked, so none of it is in a key."""

import math
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from demur.catalog.protocols import protocol_of
from demur.engine.calls import digest, provider_of
from demur.engine.errors import InputError, suggest
from demur.engine.limits import EVERY, Limits
from demur.engine.money.prices import Price
from demur.judges.local import NO_JUDGE
from demur.providers.concealing import concealed_json, concealed_url
from demur.providers.profiles import CustomEndpoint, is_priced_by_call
from demur.runs.plan.own_apis import stamp
from demur.runs.plan.plan import Plan

NO_BUDGET = math.inf
_URL = re.compile(r"(?P<scheme>\w+://)(?P<login>.*@)?(?P<place>[^?#]*)(?P<query>.*)", re.DOTALL)
_ONLY_VARIABLES = re.compile(r"(?:(?:Bearer |Basic |[?&][\w-]+=)?\$\{\w+\})*")


@dataclass
class SendOptions:
    """The flags laid over the sweep file. What both leave out stays as the plan has it.

    `environ` takes the place of the process's variables and its `.env` file.
    """

    # The fields of `Limits` that the command sets.
    limits: dict[str, Any] = field(default_factory=dict)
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
    # Other run folders to take replies from. Only their names are stored.
    reuse: Sequence[Path] = ()
    dry_run: bool = False
    yes: bool = False
    # A sweep file may describe models that this command does not run.
    described: Collection[str] = ()
    # For each file that the command reads, what `mark_of` gives.
    inputs: set[str] = field(default_factory=set)

    def reads(self, *paths: str | os.PathLike[str] | None) -> None:
        self.inputs.update(mark_of(path) for path in paths if path)

    def apply(self, plan: Plan) -> None:
        """Raises InputError for a limit on a misspelt name, which would hold nothing back."""
        models = [*plan.called(), *self.described]
        scopes = [*models, *dict.fromkeys(map(provider_of, models)), *self.endpoints, EVERY]
        for name, limit in self.limits.items():
            if isinstance(limit, dict):
                _check_names(f"--{name}", limit, scopes, plan)
        _check_names("--price", self.prices, [*models, *plan.past_settings], plan)
        plan.limits = Limits(**lay(self.limits, asdict(plan.limits)))
        if self.budget_usd is not None:
            plan.budget_usd = None if self.budget_usd == NO_BUDGET else self.budget_usd
        if self.batch is not None:
            plan.batch = self.batch
        if self.precision is not None:
            _check_precision(self.precision, plan)
            plan.precision = self.precision or None
        in_use = (plan.label_sets[bench.label_set] for bench in plan.benches)
        if plan.precision and any(one.custom or NO_JUDGE in one.judges for one in in_use):
            raise InputError(
                "--precision cannot stop a run that has its own rubric, or no judge. "
                "Give --precision 0 to lift it; --limit N asks a fair sample."
            )
        plan.prices = plan.prices | self.prices
        # Each sweep puts the list price in their place, where there is one.
        plan.list_prices = plan.list_prices | self.estimates
        public = {name: _without_secrets(named) for name, named in self.endpoints.items()}
        plan.inputs = sorted({*plan.inputs, *self.inputs})
        plan.endpoints = plan.endpoints | {
            name: replace(named, url=concealed_url(named.url), body=concealed_json(named.body))
            for name, named in public.items()
        }
        plan.withheld = [name for name in plan.withheld if name not in public]
        plan.withheld += [name for name in public if public[name] != self.endpoints[name]]
        for model in plan.called():
            price = plan.prices.get(model)
            if price and price.call is not None and not is_priced_by_call(model, plan.endpoints):
                raise InputError(
                    f"The price of {model} is by the token. Give its USD per million input and "
                    f"output tokens, as in --price {model}=0.5,2"
                )
        stamp(plan)


def mark_of(path: str | os.PathLike[str]) -> str:
    """A hash of the file's path. A run folder may be shared, so it does not hold the path."""
    return digest(os.path.realpath(os.path.expanduser(path)), 8)  # noqa: PTH111 (never raises)


def lay(upper: Mapping[str, Any], lower: Mapping[str, Any]) -> dict[str, Any]:
    """Lays flags over a sweep file, and both over the stored plan. None is a gap.

    Tables of limits are joined, unless the upper one has a limit for every model.
    """
    laid = dict(lower)
    for name, value in upper.items():
        if isinstance(value, dict) and isinstance(laid.get(name), dict) and EVERY not in value:
            laid[name] = laid[name] | value
        elif value is not None:
            laid[name] = value
    return laid


def _check_precision(target: float, plan: Plan) -> None:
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


def _check_names(flag: str, names: Iterable[str], known: Collection[str], plan: Plan) -> None:
    variants = {n: one.model for one in plan.models for n in (one.name, one.stem) if n != one.id}
    for name in names:
        if model := variants.get(name):
            raise InputError(
                f"{flag} names {name!r}. Variants share their model's limits and price, "
                f"so name {model}."
            )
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
