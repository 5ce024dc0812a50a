"""List prices from genai-prices, as plain rates that price a call without the library."""

import os
import re
from contextlib import suppress
from datetime import UTC, date, datetime, time
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from demur.engine.calls import digest
from demur.engine.money.prices import BATCH, Factors, Price

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

LISTED_AS = {
    **{name: name for name in ("openai", "anthropic", "openrouter", "azure", "deepseek")},
    "bedrock": "aws",
    "gemini": "google",
}

_RATES = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")
# Charges that a call of plain text does not meet: media, tools, and the hour-long cache.
_NOT_MET = re.compile("audio|image|video|document|searches|cache_write_1h")
# Azure sells these makers' models at the makers' prices. For others, such as DeepSeek's, the
# library also gives the maker's price, which can be a tenth of Azure's.
_RESOLD_AT_PAR = ("azure", "openai", "anthropic")
# How the library asks for each tier.
_CONTEXTS = {
    BATCH: {"processing": "batch"},
    "fast": {"speed": "fast"},
    **{tier: {"service_tier": tier} for tier in ("flex", "priority", "ultrafast")},
}


class _Answers(msgspec.Struct):
    stamp: str
    prices: dict[str, Price | None] = {}


def listed_price(provider: str, name: str) -> Price | None:
    """Today's price, at the dearest time of day. None if it is unknown or no Price can hold it.

    Importing the library costs more than the rest of a run's start, so the day's answers are
    kept in the user's cache.
    """
    if provider not in LISTED_AS:
        return None
    today, model = datetime.now(UTC).date(), f"{provider}/{name}"
    answers = _recall(_stamp(today))
    if model not in answers.prices:
        answers.prices[model] = price_on(today, provider, name)
        _keep(answers)
    return answers.prices[model]


def price_on(day: date, provider: str, name: str) -> Price | None:
    """The library's own answer for a day in UTC, from the data that it ships with."""
    from genai_prices.data_snapshot import get_snapshot

    snapshot = get_snapshot()
    try:
        _, model = snapshot.find_provider_model(name, None, LISTED_AS[provider], None)
    except LookupError:
        return None
    if provider == "azure":
        at_par = (m for p in snapshot.providers if p.id in _RESOLD_AT_PAR for m in p.models)
        if not any(model is other for other in at_par):
            return None
    moments = (datetime.combine(day, at, at.tzinfo or UTC) for at in _changes(model))
    prices = [_with_tiers(model, moment) for moment in moments]
    known = [price for price in prices if price is not None]
    if len(known) < len(prices):
        return None
    return max(known, key=lambda price: price.input + price.output)


def _changes(model: "ModelInfo") -> set[time]:
    """Each time of day at which another price may begin."""
    from genai_prices.types import TimeOfDateConstraint

    times = {time()}
    for conditional in model.prices if isinstance(model.prices, list) else ():
        if isinstance(window := conditional.constraint, TimeOfDateConstraint):
            times |= {window.start_time, window.end_time}
    return times


def _with_tiers(model: "ModelInfo", moment: datetime) -> Price | None:
    price = _plain(model.get_prices(moment))
    offered = [variant.when for variant in model.price_variants or ()]
    for tier, context in _CONTEXTS.items():
        rates = _plain(model.get_prices(moment, context)) if context in offered else None
        if price and rates:
            price = _with_tier(price, tier, rates)
    return price


def _with_tier(price: Price, tier: str, rates: Price) -> Price:
    """A tier is kept as factors, so that it can also be laid over a price of the user's."""
    fresh = rates.input / price.input
    factors: Factors = (
        fresh,
        rates.output / price.output,
        rates.cached / price.cached if rates.cached and price.cached else fresh,
        rates.cache_write / price.cache_write if rates.cache_write and price.cache_write else fresh,
    )
    long = price.long and _with_tier(price.long, tier, rates.long or rates)
    return replace(price, long=long, tiers=price.tiers | {tier: factors})


def _plain(listed: "ModelPrice", above: int = 0) -> Price | None:
    """The price of calls with over `above` input tokens."""
    from genai_prices.types import TieredPrices

    rates: dict[str, float] = {}
    later: list[int] = []
    for key, rate in vars(listed).items():
        if rate is None or _NOT_MET.search(key):
            continue
        if key not in _RATES:
            return None
        if isinstance(rate, TieredPrices):
            later += (tier.start for tier in rate.tiers if tier.start > above)
            rate = [rate.base, *(tier.price for tier in rate.tiers if tier.start <= above)][-1]
        rates[key] = float(rate)
    fresh, output, cached, cache_write = map(rates.get, _RATES)
    # The library takes a missing rate for zero, and lists some unpriced models that way.
    if not fresh or not output:
        return None
    long_above = min(later, default=0)
    long = _plain(listed, long_above) if later else None
    if later and long is None:
        return None
    return Price(fresh, output, cached, cache_write, long_above, long)


def _stamp(today: date) -> str:
    """Changes with the day, since prices have start dates, and when either package is replaced."""
    library = find_spec("genai_prices")
    files = [__file__, *([library.origin] if library and library.origin else [])]
    return digest([str(today), *((file, str(Path(file).stat().st_mtime_ns)) for file in files)])


def _cache_file() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "demur/prices.json"


def _recall(stamp: str) -> _Answers:
    # RuntimeError is for a user with no home folder.
    with suppress(OSError, RuntimeError, ValueError, msgspec.DecodeError):
        answers = msgspec.json.decode(_cache_file().read_bytes(), type=_Answers)
        if answers.stamp == stamp:
            return answers
    return _Answers(stamp)


def _keep(answers: _Answers) -> None:
    with suppress(OSError, RuntimeError):
        path = _cache_file()
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_bytes(msgspec.json.encode(answers))
        draft.replace(path)
