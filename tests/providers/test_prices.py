import subprocess
import sys
from datetime import UTC, date, datetime, time
from pathlib import Path

import genai_prices
import pytest
from genai_prices.data import providers

from demur.engine.calls import Usage
from demur.providers.prices import LISTED_AS, listed_price, price_on

DAY = date(2026, 12, 1)
USAGES = [
    Usage(40, 700, reasoning=500),
    Usage(9_000, 100, cached=4_000, cache_write=3_000),
    Usage(200_000, 50),
    Usage(200_001, 50),
    Usage(500_000, 2_000, cached=300_000, cache_write=10_000),
]


def library_cost(provider_id, name, usage, day=DAY, hour=12):
    counted = genai_prices.Usage(
        input_tokens=usage.input,
        output_tokens=usage.output,
        cache_read_tokens=usage.cached,
        cache_write_tokens=usage.cache_write,
    )
    at = datetime.combine(day, time(hour), UTC)
    cost = genai_prices.calc_price(
        counted, name, provider_id=provider_id, genai_request_timestamp=at
    )
    return float(cost.total_price)


def imports_the_library(provider, name):
    code = (
        "import sys; from demur.providers.prices import listed_price;"
        f"listed_price({provider!r}, {name!r}); print('genai_prices' in sys.modules)"
    )
    return subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "True"


@pytest.mark.parametrize(
    ("provider", "provider_id", "name"),
    [
        ("openai", "openai", "gpt-4o-2024-08-06"),
        ("anthropic", "anthropic", "claude-sonnet-4-5"),
        ("bedrock", "aws", "us.amazon.nova-pro-v1:0"),
        ("openrouter", "openrouter", "openai/gpt-4o-mini"),
        ("azure", "azure", "gpt-4o"),
        ("gemini", "google", "gemini-2.5-pro"),
    ],
)
def test_a_call_costs_what_the_library_says(provider, provider_id, name):
    price, today = listed_price(provider, name), datetime.now(UTC).date()
    for usage in USAGES:
        assert price.of(usage) == pytest.approx(library_cost(provider_id, name, usage, today))


@pytest.mark.parametrize("provider", sorted(LISTED_AS.keys() - {"deepseek"}))
def test_every_price_that_is_given_agrees_with_the_library(provider):
    [listed] = [each for each in providers if each.id == LISTED_AS[provider]]
    prices = {model.id: price_on(DAY, provider, model.id) for model in listed.models}
    known = {name: price for name, price in prices.items() if price}
    assert len(known) > len(prices) / 3
    for name, price in known.items():
        for usage in (USAGES[1], USAGES[3], USAGES[4]):
            assert price.of(usage) == pytest.approx(library_cost(listed.id, name, usage)), name


def test_a_price_that_varies_by_the_hour_is_taken_at_its_dearest():
    [listed] = [each for each in providers if each.id == "deepseek"]
    varied = 0
    for model in listed.models:
        costs = {library_cost("deepseek", model.id, USAGES[1], hour=hour) for hour in range(24)}
        varied += len(costs) > 1
        assert price_on(DAY, "deepseek", model.id).of(USAGES[1]) == pytest.approx(max(costs))
    assert varied


def test_a_price_changes_on_its_start_date():
    # OpenAI cut o3 from $10 and $40 to $2 and $8 on 10 June 2025.
    before, after = (price_on(date(2025, 6, day), "openai", "o3") for day in (9, 10))
    assert (before.input, before.output, after.input, after.output) == (10, 40, 2, 8)


@pytest.mark.parametrize("name", ["no-such-model", "", "text-embedding-3-small", "whisper-1"])
def test_a_model_without_both_rates_has_no_price(name):
    assert listed_price("openai", name) is None


def test_a_model_with_a_fee_per_request_or_with_no_rates_has_no_price():
    [listed] = [each for each in providers if each.id == "openrouter"]
    noon = datetime.combine(DAY, time(12), UTC)
    rates = {model.id: vars(model.get_prices(noon)) for model in listed.models}
    with_fee = [name for name, rate in rates.items() if rate.get("requests_kcount")]
    unpriced = [name for name, rate in rates.items() if not rate and name.endswith(":free")]
    assert unpriced
    for name in [*with_fee, unpriced[0]]:
        assert price_on(DAY, "openrouter", name) is None


@pytest.mark.slow
def test_the_library_is_imported_only_for_a_listed_provider_and_a_new_name():
    assert not imports_the_library("vllm", "gpt-4o")
    for name in ("gpt-4o", "no-such-model"):
        assert imports_the_library("openai", name)
        assert not imports_the_library("openai", name)


def test_a_kept_price_has_all_its_tiers():
    first = listed_price("anthropic", "claude-sonnet-4-5")
    assert first.long
    assert listed_price("anthropic", "claude-sonnet-4-5") == first


@pytest.mark.parametrize(
    "kept", [b"\xff{", b'{"stamp":"old","prices":{"openai/gpt-4o":{"input":0,"output":0}}}']
)
def test_a_damaged_or_stale_cache_is_passed_over(kept):
    Path("cache/demur").mkdir(parents=True)
    Path("cache/demur/prices.json").write_bytes(kept)
    assert listed_price("openai", "gpt-4o").input == 2.5


def test_a_cache_that_cannot_be_written_is_done_without():
    Path("cache").touch()
    assert listed_price("openai", "gpt-4o").input == 2.5
