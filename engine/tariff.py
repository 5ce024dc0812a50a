"""What a reply cost, and the most that an attempt can cost."""

from collections.abc import Mapping

from demur.engine.calls import Outcome, Reply, Request, Sequel
from demur.engine.prices import BATCH_SHARE, Price

# No tokenizer makes more than a token of a byte. A chat template adds some of its own.
TEMPLATE_TOKENS = 64
# For setting money aside before the reply is there to be measured.
REPLY_BYTES_PER_TOKEN = 5


def size_of(request: Request) -> int:
    """The bytes that a provider may count as input."""
    asked = request.settings
    text = f"{request.prompt}{asked.system or ''}{asked.extra or ''}"
    return len(text) if text.isascii() else len(text.encode("utf-8", "surrogatepass"))


class Tariff:
    """`stated` prices are the user's, and win over a cost that a reply itself reports."""

    def __init__(
        self,
        stated: Mapping[str, Price],
        listed: Mapping[str, Price],
        batched: frozenset[str] = frozenset(),
    ) -> None:
        self.prices = {**listed, **stated}
        self._stated = stated
        self._batched = batched

    def share(self, model: str) -> float:
        return BATCH_SHARE if model in self._batched else 1.0

    def cost_usd(self, model: str, reply: Reply) -> float | None:
        """None where it is unknown."""
        reported, usage, price = reply.cost_usd, reply.usage, self.prices.get(model)
        if price is not None and price.call is not None:
            return price.call if reported is None else reported
        if usage is not None and not usage.input and not usage.output:
            if not reply.text:
                return reported or 0.0
            usage = None
        if reported == 0 and reply.outcome is Outcome.BLOCKED:
            return 0.0
        if reported == 0 and price is not None and model in self._stated:
            reported = None
        if price is None or usage is None or (reported is not None and model not in self._stated):
            return reported
        return price.of(usage) * (BATCH_SHARE if reply.batch else 1.0)

    def worst_usd(self, request: Request) -> float | None:
        """The most that one attempt can cost; None without a price or a cap."""
        return self._at_most(request.model, size_of(request), request.settings.max_tokens)

    def sequel_worst_usd(self, request: Request, sequel: Sequel) -> float | None:
        reply_bytes = REPLY_BYTES_PER_TOKEN * (request.settings.max_tokens or 0)
        size = sequel.wrapping + size_of(request) + reply_bytes
        return self._at_most(sequel.model, size, sequel.max_tokens)

    def _at_most(self, model: str, size: int, cap: int | None) -> float | None:
        price = self.prices.get(model)
        if price is not None and price.call is not None:
            return price.call
        if price is None or cap is None:
            return None
        return price.at_most(size + TEMPLATE_TOKENS, cap) * self.share(model)
