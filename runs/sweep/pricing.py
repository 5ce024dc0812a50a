"""Finds each model's price, and what is left of a budget."""

from collections.abc import Collection, Iterable, Iterator

from demur.engine.calls import Request, provider_of
from demur.engine.errors import InputError
from demur.engine.money.budget import NANO
from demur.engine.money.prices import TIER_FACTORS, Price
from demur.engine.money.spend import nano
from demur.engine.money.tariff import Tariff
from demur.providers.dialects import efforts, tiers
from demur.providers.prices import listed_price
from demur.providers.profiles import is_priced_by_call, profile_of
from demur.runs.plan.plan import CAP_FIELDS, Plan
from demur.runs.store.writer import Journals

_DEARER = (
    *CAP_FIELDS,
    *("inferenceConfig", "performanceConfig", "best_of", "web_search_options", "plugins"),
)
# The efforts of the dialects that send `efforts.sent_cap`.
_OWN_CAPS = (efforts.claude, efforts.converse)


def tariff_for(
    plan: Plan,
    called: Collection[str],
    batched: Collection[str],
    shown: Iterable[tuple[str, str]] = (),
) -> Tariff:
    """`shown` holds the models and tiers of stored replies. Also notes list prices in the plan."""
    for model in called:
        if model not in plan.prices and (price := _listed(model)):
            plan.list_prices[model] = price
    # Only a function knows all that it did, so the cost that it reports wins over any price.
    stated = {
        m: price for m, price in plan.prices.items() if not is_priced_by_call(m, plan.endpoints)
    }
    requests = [request for request in _requests(plan) if request.model in called]
    caps = {
        request.model: efforts.sent_cap
        for request in requests
        if request.settings.effort
        and profile_of(provider_of(request.model), plan.endpoints).effort in _OWN_CAPS
    }
    tariff = Tariff(stated, plan.all_prices(), frozenset(batched), caps=caps, look_up=_listed)
    asked = ((request.model, tiers.asked(request.settings.extra or {})) for request in requests)
    for model, tier in (*asked, *shown):
        if tier and model in tariff.prices:
            tariff.allow_for(model, tier)
    return tariff


def check_budget(plan: Plan, tariff: Tariff, called: Collection[str]) -> None:
    """Raises InputError unless every call has a worst cost."""
    if plan.budget_usd is None:
        return
    by_call = [model for model in called if is_priced_by_call(model, plan.endpoints)]
    for model in by_call:
        price = tariff.prices.get(model)
        # Neither a function nor a team's API need heed the cap, so tokens set no worst cost.
        if price is None or (price.call is None and price.at_most(1, 1)):
            raise InputError(
                f"A budget needs a price per call for {model}. Give the most USD that one call "
                f"can cost, as in --price {model}=0.01 (0 if free)."
            )
    if unpriced := [model for model in called if model not in tariff.prices]:
        raise InputError(
            f"A budget needs a price for every model, and none is known for {', '.join(unpriced)}. "
            f"Give it in USD per million tokens, as in --price {unpriced[0]}=0.5,2 (0,0 if free)."
        )
    for request in _requests(plan):
        model, extra = request.model, request.settings.extra or {}
        if model not in called or model in by_call:
            continue
        if tariff.cap_of(request) is None and request.settings.max_tokens is not None:
            raise InputError(
                f"A budget needs a token cap, and {model} takes none at the effort "
                f"{request.settings.effort}. Give a lower effort, or no budget."
            )
        if request.settings.max_tokens is None:
            raise InputError(f"A budget needs a token cap for {model}. Give --max-tokens.")
        if hidden := [name for name in extra if name in _DEARER]:
            raise InputError(
                f"The extra body field {hidden[0]!r} could make a call dearer than the budget "
                "allows for. Leave it out; the token cap is --max-tokens."
            )
        if (tier := tiers.asked(extra)) and tier not in TIER_FACTORS:
            raise InputError(
                f"A budget needs a price for the service tier {tier!r}, and none is known. "
                "Leave it out of the extra body, or ask for flex or priority."
            )


def left_of_budget(plan: Plan, journals: Journals) -> int:
    """In nano-dollars, after all that is known to be spent or may have been."""
    return int((plan.own_budget_usd() or 0) * NANO) - nano(spent_usd(plan, journals))


def spent_usd(plan: Plan, journals: Journals) -> float:
    """What counts against a budget."""
    costs = journals.journal.index.costs(plan.all_prices())
    return sum(cost.known_usd for cost in costs) + journals.ledger.usd


def _listed(model: str) -> Price | None:
    provider, _, name = model.partition("/")
    return listed_price(provider, name)


def _requests(plan: Plan) -> Iterator[Request]:
    """Each way in which the plan asks a model, with no prompt."""
    for arm in plan.arms():
        target = plan.target(arm)
        if not arm.model.imported:
            yield Request(target.model, "", target.settings, roomy=target.roomy)
            for again in target.redos:
                yield Request(target.model, "", again.settings, roomy=again.roomy)
        for seat in plan.panel(arm).seats:
            for redo, settings in seat.rounds.items():
                yield Request(seat.judge, "", settings, roomy=redo in seat.roomy)
