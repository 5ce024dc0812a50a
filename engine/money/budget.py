"""A hard cap on spending. Money is counted in whole nano-dollars, so that sums are exact."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from demur.engine.calls import Postponed

NANO = 10**9
# Room for the cells of a model that is behind to cost more than its earlier ones did.
CATCHING_UP = 1.1
# A broken network leaves the worst cost of every attempt in flight possibly spent. So only this
# share of the money left is in flight, and open cells hold no more than leaves room for retries.
IN_FLIGHT = 1 / 4
EARMARKED = 1 / 2
# How long other calls wait for a model's first bill before they say why.
_FIRST_BILL_S = 30.0


@dataclass(eq=False)
class Account:
    """One cell's money. Its first ask opens it, at that call's worst cost and its sequels'."""

    model: str
    earmarked: int = 0
    spent: int = 0
    is_open: bool = False
    deferred: bool = False


_Queue = deque[tuple[Account, int, asyncio.Future[bool]]]


@dataclass
class _Standing:
    """How far along a model is, and what its cells cost."""

    begun: int
    total: int
    worst: int = 0
    spent: int = 0
    closed: int = 0
    waiting: _Queue = field(default_factory=deque)

    def catching_up(self, share: float) -> float:
        """What it will take to come as far along as `share`."""
        cells = min(round(share * self.total), self.total) - self.begun
        usual = CATCHING_UP * self.spent / self.closed if self.closed else self.worst
        return self.worst + (cells - 1) * usual if cells > 0 else 0


class Trust:
    """A semaphore that can also be taken without waiting."""

    def __init__(self) -> None:
        self.left = 1
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def acquire(self) -> None:
        if self.left:
            self.left -= 1
        else:
            self._waiting.append(turn := asyncio.get_running_loop().create_future())
            await turn

    def release(self, times: int = 1) -> None:
        while self._waiting and times:
            if not (turn := self._waiting.popleft()).done():
                turn.set_result(None)
                times -= 1
        self.left += times


class Budget:
    """Lets a cell begin only if it can be finished, and every other model be brought as far.

    So a fast model runs ahead while money is ample, and all end equally far along.
    """

    def __init__(
        self, is_stopped: Callable[[str], bool], notify: Callable[[str], None] = lambda _: None
    ) -> None:
        self.free = 0
        self.exhausted = False
        # A worst cost is only as good as the server's regard for the token cap. So a model has
        # one attempt in flight, and one more for each bill that it has shown.
        self.trust: dict[str, Trust] = defaultdict(Trust)
        # Whether cells that run elsewhere may be about to ask for money.
        self.expects: Callable[[], bool] = lambda: False
        self._is_stopped = is_stopped
        self._notify = notify
        self._has_slowed = False
        self._billed: set[str] = set()
        self._models: dict[str, _Standing] = {}
        self._top_ups: _Queue = deque()
        self._departures: _Queue = deque()
        self._open = self._attempts = self._waiters = 0
        # Money in flight, and that with what the running cells hold.
        self._flying = self._held = 0
        self._due = False
        # In this pass: what was refused to a cell that had begun, and whether any money has gone.
        self._refused = 0
        self._has_spent = False

    def reset(self, free: int) -> None:
        """Before each pass over the cells, from the books."""
        self.free = free
        self.exhausted = self._has_spent = False
        self._refused = 0

    def ended_early(self) -> bool:
        """After a pass: whether a retry was refused money that other cells have since given back.

        It cannot wait for them, since in an outage they wait for its probe.
        """
        return self._has_spent and 0 < self._refused <= self.free

    def follow(self, progress: dict[str, tuple[int, int]]) -> None:
        """`progress` holds each model's finished and total cells."""
        self._models = {model: _Standing(*cells) for model, cells in progress.items()}

    def dearest_cell(self) -> int:
        return max((standing.worst for standing in self._models.values()), default=0)

    def billed(self, model: str) -> None:
        self._billed.add(model)
        self.trust[model].release()

    def expect_bill(self, model: str) -> None:
        """Before the model's first attempt. If that hangs, nothing else shows why all is still."""

        def explain() -> None:
            if model not in self._billed and not self.trust[model].left:
                self._notify(
                    f"{model} has not answered yet. Under a budget it is sent one call at a time "
                    "until it has shown a bill. --timeout sets how long each may take."
                )

        asyncio.get_running_loop().call_later(_FIRST_BILL_S, explain)

    def open_at_once(self, account: Account, worst: int) -> bool:
        """Open the cell, if nobody waits and the money is ample."""
        standing = self._models[account.model]
        standing.worst = worst
        if self._waiters or self.exhausted or self._is_stopped(account.model):
            return False
        if self._needed(standing, worst) > self.free or self._holds_enough(worst):
            return False
        self._begin(standing, account)
        self._earmark(account, worst)
        return True

    async def open(self, account: Account, worst: int) -> None:
        """Raises Postponed if the budget does not reach to this cell."""
        if not self.open_at_once(account, worst):
            await self._wait(self._models[account.model].waiting, account, worst)

    async def take(self, account: Account, worst: int, *, live: bool = True) -> None:
        """Money for one attempt, from the cell's own as far as that goes. Raises Postponed."""
        while account.earmarked < worst:
            await self._wait(self._top_ups, account, worst - account.earmarked)
        if live and (self._departures or not self._may_fly(worst)):
            await self._wait(self._departures, account, worst)
        else:
            self._fly(account, worst)

    def give_back(self, account: Account, worst: int, spent: int) -> None:
        self._attempts -= 1
        self._flying -= worst
        self._held -= spent
        self._has_spent |= spent > 0
        account.spent += spent
        # What an attempt leaves stays with its cell, for a retry or a second asking of a judge.
        account.earmarked += worst - spent
        self.review()

    def lend(self, account: Account, model: str, worst: int) -> bool:
        """Trust and money for an attempt, if that needs no wait."""
        trust = self.trust.get(model)
        if trust is None or not trust.left:
            return False
        if account.earmarked < worst or self._departures or not self._may_fly(worst):
            return False
        self._fly(account, worst)
        trust.left -= 1
        return True

    def repay(self, account: Account, model: str, worst: int, spent: int) -> None:
        """What was lent, with the attempt's bill."""
        self.give_back(account, worst, spent)
        self.trust[model].release()
        self.billed(model)

    def lend_all(self, model: str, loans: Sequence[tuple[Account, int, int]]) -> bool:
        """`open` and `lend` for many attempts, if trust and money are ample for them all.

        Each has its worst cost, and that of its cell if it may open one of this model's.
        """
        trust, standing = self.trust.get(model), self._models.get(model)
        if self._waiters or self.exhausted or trust is None or trust.left < len(loans):
            return False
        most = sum([of_cell or worst for _, worst, of_cell in loans])
        needed = self._needed(standing, most, len(loans)) if standing else most
        at_risk = self._flying + most > IN_FLIGHT * (self._held + self.free)
        if (
            needed > self.free
            or at_risk
            or self._held + most > EARMARKED * (self._held + self.free)
        ):
            return False
        taken = flying = 0
        for account, worst, of_cell in loans:
            if of_cell and standing and not account.is_open:
                self._begin(standing, account)
                standing.worst = of_cell
                account.earmarked += of_cell
                taken += of_cell
            flying += worst
            account.earmarked -= worst
            if account.earmarked < 0:
                taken -= account.earmarked
                account.earmarked = 0
        self.free -= taken
        self._held += taken
        self._flying += flying
        self._attempts += len(loans)
        trust.left -= len(loans)
        return True

    def repay_all(self, model: str, loans: Sequence[tuple[Account, int, int]]) -> None:
        """`repay` for many attempts, each with its worst cost and its bill."""
        flown = bills = 0
        for account, worst, spent in loans:
            flown += worst
            bills += spent
            account.spent += spent
            account.earmarked += worst - spent
        self._attempts -= len(loans)
        self._flying -= flown
        self._held -= bills
        self._has_spent |= bills > 0
        self.trust[model].release(2 * len(loans))
        self.review()

    def close(self, account: Account, *, finished: bool) -> None:
        standing = self._models[account.model]
        if account.is_open:
            self._open -= 1
            standing.spent += account.spent
            standing.closed += finished
        else:
            standing.begun += finished
        self._held -= account.earmarked
        # A cell that waits for a batch or for a judge keeps its money, for the calls to come.
        if not account.deferred:
            self.free += account.earmarked
        self.review()

    def review(self) -> None:
        """Soon, and once for however many changes, see who may go on."""
        if self._waiters and not self._due:
            self._due = True
            asyncio.get_running_loop().call_soon(self._review)

    async def _wait(self, queue: _Queue, account: Account, amount: int) -> None:
        granted = asyncio.get_running_loop().create_future()
        queue.append((account, amount, granted))
        self._waiters += 1
        self.review()
        if not await granted:
            raise Postponed

    def _review(self) -> None:
        self._due = False
        while self._departures and self._may_fly(self._departures[0][1]):
            account, worst, waiter = self._departures.popleft()
            self._waiters -= 1
            if not waiter.done():
                self._fly(account, worst)
                waiter.set_result(True)
        if self._departures:
            self._slowed(self._departures[0][1])
        # Cells that have begun come first: their replies are paid for.
        while self._top_ups:
            fits = self._top_ups[0][1] <= self.free
            if not fits and self._attempts:
                return
            if not fits:
                self.exhausted, self._refused = True, self._top_ups[0][1]
            self._answer(self._top_ups, granted=fits)
        live = [s for model, s in self._models.items() if not self._is_stopped(model)]
        while not self.exhausted and (waiting := [s for s in live if s.waiting]):
            first = min(waiting, key=lambda standing: standing.begun / standing.total)
            if self._needed(first, first.waiting[0][1]) > self.free:
                self.exhausted = not (self._open or self._attempts or self.expects())
                break
            if self._holds_enough(first.worst):
                self._slowed(first.worst)
                break
            self._begin(first, first.waiting[0][0])
            self._answer(first.waiting, granted=True)
        for model, standing in self._models.items():
            while standing.waiting and (self.exhausted or self._is_stopped(model)):
                self._answer(standing.waiting, granted=False)

    def _needed(self, standing: _Standing, worst: int, more: int = 0) -> float:
        """For the model's next cell and any `more`, and to bring all that go on as far."""
        share, needed = (standing.begun + more) / standing.total, float(worst)
        for model, other in self._models.items():
            if other is not standing and not self._is_stopped(model):
                needed += other.catching_up(share)
        return needed

    def _holds_enough(self, worst: int) -> bool:
        return self._open > 0 and self._held + worst > EARMARKED * (self._held + self.free)

    def _begin(self, standing: _Standing, account: Account) -> None:
        account.is_open = True
        standing.begun += 1
        self._open += 1

    def _earmark(self, account: Account, amount: int) -> None:
        self.free -= amount
        self._held += amount
        account.earmarked += amount

    def _may_fly(self, worst: int) -> bool:
        return not self._flying or self._flying + worst <= IN_FLIGHT * (self._held + self.free)

    def _fly(self, account: Account, worst: int) -> None:
        account.earmarked -= worst
        self._flying += worst
        self._attempts += 1

    def _slowed(self, worst: int) -> None:
        if not self._has_slowed:
            self._has_slowed = True
            self._notify(
                f"The budget is what limits the speed. Up to ${worst / NANO:.4f} is set aside at a "
                f"time, and calls in flight may risk only a quarter of the "
                f"${(self._held + self.free) / NANO:.4f} that is left. A lower --max-tokens or a "
                "higher --budget would let more go at once."
            )

    def _answer(self, queue: _Queue, *, granted: bool) -> None:
        account, amount, waiter = queue.popleft()
        self._waiters -= 1
        if granted:
            self._earmark(account, amount)
        if not waiter.done():
            waiter.set_result(granted)
