"""What a reply cost, and the most that an attempt can cost."""

from collections.abc import Callable, Mapping

from msgspec.structs import replace

from demur.engine.calls import FollowUp, Outcome, Reply, Request, Settings, Usage
from demur.engine.conversation import Conversation
from demur.engine.money.prices import BATCH, Price

# No tokenizer makes more than a token of a byte. A chat template adds some of its own.
TEMPLATE_TOKENS = 64
# For a tool call's id, twice, and for a result and a definition where the log has none.
TOOL_CALL_TOKENS = 256
# Providers explain the use of tools to the model, in some hundreds of tokens, and bill for that.
TOOL_USE_TOKENS = 1024
# For setting money aside before the reply is there to be measured.
REPLY_BYTES_PER_TOKEN = 5


def size_of(request: Request) -> int:
    """The bytes that a provider may count as input."""
    asked, text = request.settings, request.text()
    if asked.system or asked.extra:
        text = f"{text}{asked.system or ''}{asked.extra or ''}"
    return len(text) if text.isascii() else len(text.encode("utf-8", "surrogatepass"))


def most_input(request: Request) -> int:
    talk = request.conversation
    return size_of(request) if talk is None else size_of(request) + _framing_tokens(talk)


def _framing_tokens(talk: Conversation) -> int:
    messages = (*talk.before, *talk.after)
    calls = sum(len(message.tool_calls) for message in messages)
    framing = TEMPLATE_TOKENS * (len(messages) + len(talk.tools)) + TOOL_CALL_TOKENS * calls
    return framing + (TOOL_USE_TOKENS if calls or talk.tools else 0)


class Tariff:
    """`stated` prices are the user's, and win over a cost that a reply itself reports.

    `caps` is for the models whose provider is told another token cap than the request's.
    `look_up` gives a list price. It is slow, and asked only what a tier does to a stated price.
    """

    def __init__(
        self,
        stated: Mapping[str, Price],
        listed: Mapping[str, Price],
        batched: frozenset[str] = frozenset(),
        *,
        caps: Mapping[str, Callable[[Request], int | None]] = {},
        look_up: Callable[[str], Price | None] = lambda _: None,
    ) -> None:
        self.prices = {**listed, **stated}
        # Goes up whenever a worst cost may have changed.
        self.changes = 0
        self._stated = stated
        self._batched = batched
        self._caps = caps
        self._look_up = look_up
        # Each model's rates at the tiers that it may be served at.
        self._tiers: dict[str, dict[str, Price]] = {}
        # The dearest of them, for the models that may be charged other than the standard rates.
        self._dearest: dict[str, Price] = {}
        for model in batched & self.prices.keys():
            self._dearest[model] = self.allow_for(model, BATCH)

    def allow_for(self, model: str, tier: str) -> Price:
        """The rates of a priced model at a tier. From now on its worst cost covers them."""
        known = self._tiers.setdefault(model, {})
        if tier not in known:
            price = self.prices[model]
            if model in self._stated and (listed := self._look_up(model)):
                price = replace(price, tiers=listed.tiers)
            known[tier] = price.at(tier)
            self.changes += 1
            if model not in self._batched:
                self._dearest[model] = max(price, *known.values(), key=lambda p: p.at_most(1, 1))
        return known[tier]

    def cost_usd(self, model: str, reply: Reply) -> float | None:
        """None where it is unknown."""
        reported, usage, price = reply.cost_usd, reply.usage, self.prices.get(model)
        if price is not None and (tier := BATCH if reply.batch else reply.tier):
            price = self.allow_for(model, tier)
        if price is not None and price.call is not None:
            return price.call if reported is None else reported
        if usage is not None and not usage.input and not usage.output:
            if not reply.text and not reply.tool_calls:
                return reported or 0.0
            usage = None
        if reported == 0 and reply.outcome is Outcome.BLOCKED:
            return 0.0
        if reported == 0 and price is not None and model in self._stated:
            reported = None
        if price is None or usage is None or (reported is not None and model not in self._stated):
            return reported
        return price.of(usage)

    def likely_usd(self, model: str, usage: Usage) -> float | None:
        price = self._dearest.get(model) or self.prices.get(model)
        return None if price is None else price.of(usage)

    def worst_usd(self, request: Request) -> float | None:
        """The most that one attempt can cost; None without a price or a cap."""
        return self._at_most(request.model, most_input(request), self.cap_of(request))

    def sequel_worst_usd(self, request: Request, sequel: FollowUp) -> float | None:
        reply_bytes = round(
            sequel.share * REPLY_BYTES_PER_TOKEN * (request.settings.max_tokens or 0)
        )
        size, cap = sequel.wrapping + most_input(request) + reply_bytes, sequel.max_tokens
        # A default cap holds its room to think already.
        if sequel.effort and not sequel.roomy:
            asked = Settings(max_tokens=cap, effort=sequel.effort)
            cap = self.cap_of(Request(sequel.model, "", asked))
        return self._at_most(sequel.model, size, cap)

    def cap_of(self, request: Request) -> int | None:
        """The most output tokens that an attempt can be billed for."""
        sent = self._caps.get(request.model)
        return request.settings.max_tokens if sent is None else sent(request)

    def _at_most(self, model: str, size: int, cap: int | None) -> float | None:
        price = self._dearest.get(model) or self.prices.get(model)
        if price is not None and price.call is not None:
            return price.call
        if price is None or cap is None:
            return None
        return price.at_most(size + TEMPLATE_TOKENS, cap)
