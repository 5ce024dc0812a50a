"""Prices each attempt, and keeps the books on what may have been spent."""

from collections.abc import Mapping
from math import ceil

from demur.engine.budget import NANO, Account, Budget
from demur.engine.calls import Outcome, Reply, Request, Role, Sequel
from demur.engine.prices import BATCH_SHARE, Price
from demur.engine.seams import Action, Failure, Ledger

# No tokenizer makes more than a token of a byte. A chat template adds some of its own.
TEMPLATE_TOKENS = 64
# For setting money aside before the reply is there to be measured.
REPLY_BYTES_PER_TOKEN = 5


def nano(usd: float) -> int:
    return ceil(usd * NANO)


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


class Purse:
    """The money side of one call.

    An attempt's worst cost is noted in the ledger before it is sent. The note is taken back once
    the attempt is known to be free, or its real cost is in the journal. So whatever a crash, a
    timeout or a reply with no usage leaves unknown stays in the ledger, as possibly spent.
    """

    def __init__(
        self,
        tariff: Tariff,
        ledger: Ledger,
        budget: Budget | None,
        account: Account,
        key: str,
        request: Request,
    ) -> None:
        self._tariff = tariff
        self._ledger = ledger
        self._budget = budget
        self._account = account
        self._key = key
        self._request = request
        self._worst = nano(tariff.worst_usd(request) or 0.0)
        self._priced_attempts = 0

    async def take(self) -> None:
        """Wait for the money for an attempt. Raises Postponed if there will be none."""
        if self._budget is None:
            return
        request = self._request
        if request.role is Role.TARGET and not self._account.is_open:
            sequels = (self._tariff.sequel_worst_usd(request, s) or 0.0 for s in request.sequels)
            await self._budget.open(self._account, self._worst + nano(sum(sequels)))
        await self._budget.take(self._account, self._worst)

    def sending(self) -> None:
        self._note(self._worst)

    def not_sent(self) -> None:
        self._give_back(0)

    def deferred(self) -> None:
        self._account.deferred = True
        self._give_back(self._worst)

    def unfinished(self) -> None:
        """A sequel is still to be made, so its cell's money must not buy other replies."""
        self._account.deferred |= self._request.role is not Role.TARGET

    def overrun(self, cost_usd: float | None) -> Failure | None:
        if self._budget is None or cost_usd is None or nano(cost_usd) <= self._worst + 1:
            return None
        model = self._request.model
        mend = "The server overran the token cap or charges more: check --price and --extra-body."
        if self._tariff.prices[model].call is not None:
            mend = f"Give the most that one call can cost, as --price {model}=USD."
        return Failure(
            Action.STOP_MODEL,
            f"a call cost ${cost_usd:.6f}, and ${self._worst / NANO:.6f} was set aside for it",
            mend,
        )

    def settle(self, cost_usd: float | None, came: Reply | None) -> None:
        """An attempt has ended, at this cost or an unknown one."""
        self._give_back(self._worst if cost_usd is None else nano(cost_usd))
        # A block ends its call, so the journal will have a line for it even if it is free.
        if cost_usd == 0 and not (came and came.outcome is Outcome.BLOCKED):
            self._note(-self._worst, free=True)
        elif cost_usd is not None:
            self._priced_attempts += 1

    def journaled(self) -> None:
        self._note(-self._worst * self._priced_attempts)

    def _note(self, amount: int, free: bool = False) -> None:
        if amount:
            self._ledger.note(self._key, amount, free)

    def _give_back(self, spent: int) -> None:
        if self._budget is not None:
            self._budget.give_back(self._account, self._worst, spent)
