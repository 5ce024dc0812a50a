"""What a folder has cost: known from its journal, and possibly spent by `spend.jsonl`."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from demur.engine.budget import NANO
from demur.engine.calls import Reply, Role, Usage
from demur.engine.codec import Decoder
from demur.engine.prices import BATCH_SHARE, Price
from demur.runs.lines import Log, Notify, scan, sealed


class Note(Struct, gc=False):
    key: str
    nano_usd: int


class Ledger:
    """Money that may have been spent on calls whose cost is not in the journal."""

    def __init__(self, path: Path, notify: Notify, log: Log | None = None) -> None:
        self._log = log
        self._held: dict[str, int] = {}
        for _, _, note in scan(path, Decoder[Note](Note), notify):
            self._add(note.key, note.nano_usd)

    @property
    def usd(self) -> float:
        return sum(self._held.values()) / NANO

    def note(self, key: str, nano_usd: int) -> None:
        if self._log is not None:
            self._log.append(sealed(Note(key, nano_usd)))
        self._add(key, nano_usd)

    def held(self) -> list[str]:
        return list(self._held)

    def sync(self) -> None:
        if self._log is not None:
            self._log.sync()

    def keep(self, key: str) -> None:
        """Let what is held for `key` outlast its release."""
        if key in self._held and f"kept-{key}" not in self._held:
            self.note(f"kept-{key}", self._held[key])

    def release(self, key: str) -> None:
        if key in self._held:
            self.note(key, -self._held[key])

    def _add(self, key: str, nano_usd: int) -> None:
        # Never below zero: a damaged line must not turn into credit.
        if (held := self._held.pop(key, 0) + nano_usd) > 0:
            self._held[key] = held


class Cost(Struct):
    """One model in one role. `cost_usd` is None if any of its calls has an unknown cost."""

    model: str
    role: Role | None
    calls: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0
    cost_usd: float | None = None
    known_usd: float = 0.0
    unknown_calls: int = 0


class _Unpriced(Struct, gc=False):
    """Calls that had usage, but no price at the time, and the tokens that a price is put on."""

    calls: int = 0
    input: int = 0
    output: int = 0
    cached: int = 0
    cache_write: int = 0


class Bill:
    """Adds up one model's calls in one role."""

    def __init__(self, model: str, role: Role | None) -> None:
        self.latency_s = 0.0
        self.metered_calls = 0
        self.sums = Cost(model, role)
        self._live, self._batched = _Unpriced(), _Unpriced()

    def add(self, reply: Reply) -> None:
        sums, usage = self.sums, reply.usage
        sums.calls += 1
        self.latency_s += reply.latency_s
        if usage is not None:
            self.metered_calls += 1
            sums.input_tokens += usage.input
            sums.cached_tokens += usage.cached
            sums.output_tokens += usage.output
            sums.reasoning_tokens += usage.reasoning
        if reply.cost_usd is not None:
            sums.known_usd += reply.cost_usd
            return
        sums.unknown_calls += 1
        if usage is not None:
            unpriced = self._batched if reply.batch else self._live
            unpriced.calls += 1
            unpriced.input += usage.input
            unpriced.output += usage.output
            unpriced.cached += usage.cached
            unpriced.cache_write += usage.cache_write

    def cost(self, prices: Mapping[str, Price]) -> Cost:
        """A price that has been given since also covers the calls that had none."""
        cost = replace(self.sums)
        price = prices.get(cost.model)
        if price is not None and price.call is not None:
            cost.known_usd += cost.unknown_calls * price.call
            cost.unknown_calls = 0
        elif price is not None:
            for own, share in ((self._live, 1), (self._batched, BATCH_SHARE)):
                usage = Usage(own.input, own.output, own.cached, own.cache_write)
                # A sum of many calls' tokens is no long call.
                cost.known_usd += replace(price, long=None).of(usage) * share
                cost.unknown_calls -= own.calls
        cost.known_usd = round(cost.known_usd, 12)
        cost.cost_usd = None if cost.unknown_calls else cost.known_usd
        return cost
