"""Finds each model's price, and what is left of a budget."""

from collections.abc import Collection

from demur.engine.budget import NANO
from demur.engine.errors import InputError
from demur.engine.purse import nano
from demur.engine.tariff import Tariff
from demur.providers.prices import listed_price
from demur.providers.profiles import is_function
from demur.runs.plan import CAP_FIELDS, Plan
from demur.runs.writer import Books


def tariff_for(plan: Plan, called: Collection[str], batched: Collection[str]) -> Tariff:
    """Also notes the list prices in the plan."""
    for model in called:
        provider, _, name = model.partition("/")
        if model not in plan.prices and (price := listed_price(provider, name)):
            plan.list_prices[model] = price
    # Only a function knows all that it did, so the cost that it reports wins over any price.
    stated = {m: price for m, price in plan.prices.items() if not is_function(m, plan.endpoints)}
    return Tariff(stated, plan.all_prices(), frozenset(batched))


def check_budget(plan: Plan, tariff: Tariff, called: Collection[str]) -> None:
    """Raises InputError unless every call has a worst cost."""
    if plan.budget_usd is None:
        return
    functions = [model for model in called if is_function(model, plan.endpoints)]
    for model in functions:
        price = tariff.prices.get(model)
        # Nothing holds a function to a token cap, so rates by the token bound nothing.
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
    for arm in plan.arms():
        seats = plan.panel(arm).seats
        for model, settings in (
            (arm.model.name, arm.settings),
            *((s.judge, s.rounds[0]) for s in seats),
        ):
            if model not in called or model in functions:
                continue
            if settings.max_tokens is None and not (model == arm.model.name and arm.model.imported):
                raise InputError(f"A budget needs a token cap for {model}. Give --max-tokens.")
            if hidden := [name for name in settings.extra or () if _raises_the_cost(name)]:
                raise InputError(
                    f"The extra body field {hidden[0]!r} could make a call dearer than the budget "
                    "allows for. Leave it out; the token cap is --max-tokens."
                )


def left_of_budget(plan: Plan, books: Books) -> int:
    """In nano-dollars, after all that is known to be spent or may have been."""
    return int((plan.own_budget_usd() or 0) * NANO) - nano(spent_usd(plan, books))


def spent_usd(plan: Plan, books: Books) -> float:
    """What counts against a budget."""
    costs = books.journal.index.costs(plan.all_prices())
    return sum(cost.known_usd for cost in costs) + books.ledger.usd


def _raises_the_cost(field: str) -> bool:
    caps = (*CAP_FIELDS, "inferenceConfig")
    return field in (*caps, "service_tier", "best_of", "web_search_options", "plugins")
