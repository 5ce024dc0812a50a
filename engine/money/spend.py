"""Keeps the books on what each attempt may have spent."""

from contextlib import suppress
from math import ceil

from demur.engine.calls import Outcome, Postponed, Reply, Request, Role
from demur.engine.errors import WriteError
from demur.engine.money.budget import NANO, Account, Budget
from demur.engine.money.tariff import Tariff
from demur.engine.seams import Action, Failure, Ledger


def nano(usd: float) -> int:
    return ceil(usd * NANO)


class CallSpend:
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
        self._worst, self._as_of = nano(tariff.worst_usd(request) or 0.0), tariff.changes
        # What was noted for the attempts whose real cost will be in the journal.
        self._priced = 0

    def open_at_once(self) -> bool:
        """Whether the call's cell has begun, or does so now with no wait."""
        budget, account = self._budget, self._account
        if budget is None or account.is_open or self._request.role is not Role.TARGET:
            return True
        return budget.open_at_once(account, self._worst_of_cell())

    async def open(self) -> None:
        """Wait until the call's cell may begin. Raises Postponed if it never will."""
        if self._budget and self._request.role is Role.TARGET and not self._account.is_open:
            await self._budget.open(self._account, self._worst_of_cell())

    def take_at_once(self) -> bool:
        """As `take`, if that needs no wait."""
        if (budget := self._budget) is None:
            return True
        if self._as_of != self._tariff.changes:
            return False
        return budget.lend(self._account, self._request.model, self._worst)

    async def take(self) -> None:
        """Wait for the money for an attempt. Raises Postponed if there will be none."""
        if self._budget is None:
            return
        if self._request.model not in self._budget.trust:
            self._budget.expect_bill(self._request.model)
        trust = self._budget.trust[self._request.model]
        await trust.acquire()
        try:
            self._reckon()
            await self._budget.take(self._account, self._worst)
        except Postponed:
            trust.release()
            raise

    def sending(self) -> None:
        if self._budget is None:
            self._reckon()
        if self._worst:
            self._ledger.note(self._key, self._worst)

    def sent_already(self, worst: int) -> None:
        """The attempt left on a lease, for which this much was taken and noted."""
        self._worst, self._as_of = worst, -1

    def not_sent(self) -> None:
        self._give_back(0)

    async def defer(self) -> None:
        """Set the money aside for a batch. Raises Postponed if there is none."""
        if self._budget:
            await self._budget.take(self._account, self._worst, live=False)
            self._budget.give_back(self._account, self._worst, self._worst)
        self._account.deferred = True

    def unfinished(self) -> None:
        """A sequel is still to be made, so its cell's money must not buy other replies."""
        self._account.deferred |= self._request.role is not Role.TARGET

    def overrun(self, cost_usd: float | None) -> Failure | None:
        if self._budget is None or cost_usd is None or cost_usd * NANO <= self._worst + 1:
            return None
        # The bill may have shown a dearer tier, which the tariff allows for from now on.
        if cost_usd <= (self._tariff.worst_usd(self._request) or 0.0):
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
        spent = self._worst if cost_usd is None else ceil(cost_usd * NANO)
        if came and self._budget:
            self._budget.repay(self._account, self._request.model, self._worst, spent)
        else:
            self._give_back(spent)
        # A block ends its call, so the journal will have a line for it even if it is free.
        if cost_usd == 0 and not (came and came.outcome is Outcome.BLOCKED):
            # A note that cannot be taken back is safe. The next write will stop the run.
            with suppress(WriteError):
                if self._worst:
                    self._ledger.note(self._key, -self._worst, True)
        elif cost_usd is not None:
            self._priced += self._worst

    def journaled(self) -> None:
        if self._priced:
            self._ledger.note(self._key, -self._priced)

    def _reckon(self) -> None:
        """A bill that came while the call waited may have shown a dearer tier."""
        if self._as_of != self._tariff.changes:
            self._as_of = self._tariff.changes
            self._worst = nano(self._tariff.worst_usd(self._request) or 0.0)

    def _worst_of_cell(self) -> int:
        request, usd = self._request, 0.0
        for sequel in request.sequels:
            usd += self._tariff.sequel_worst_usd(request, sequel) or 0.0
        return self._worst + nano(usd)

    def _give_back(self, spent: int) -> None:
        if self._budget is not None:
            self._budget.give_back(self._account, self._worst, spent)
            self._budget.trust[self._request.model].release()
