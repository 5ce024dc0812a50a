"""What a folder has cost: known from its journal, and possibly spent by `spend.jsonl`."""

from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from demur.engine.calls import Outcome, Reply, Role, Usage
from demur.engine.codec import Decoder
from demur.engine.money.budget import NANO
from demur.engine.money.prices import BATCH, Price
from demur.runs.store.lines import Log, Notify, scan, sealed, sealed_all

# How the key of a whole batch's hold begins.
BATCH_PREFIX = "demur-"
_LOST = "lost"
_BLOCK = 1 << 20


class Note(Struct, gc=False, omit_defaults=True):
    """A call's negative amount says that its cost is in the journal, unless it was `free`."""

    key: str
    nano_usd: int
    free: bool = False


class Settled:
    """The lines of a journal for which an amount was taken back, by the hash of their key."""

    def __init__(self) -> None:
        self.lines = array("q")
        self.errors = array("q")

    def add(self, reply: Reply) -> None:
        blocked_live = reply.outcome is Outcome.BLOCKED and not reply.batch
        if reply.cost_usd or (reply.cost_usd == 0 and blocked_live):
            self.lines.append(hash(reply.key))
            if reply.outcome is Outcome.ERROR:
                self.errors.append(hash(reply.key))


class Ledger:
    """Money that may have been spent on calls whose cost is not in the journal."""

    def __init__(self, path: Path, notify: Notify, log: Log | None = None) -> None:
        self._log = log
        self._held: dict[str, int] = {}
        # Those that are not yet released. One without a price has a note of no amount.
        self.batches: set[str] = set()
        # For each call whose cost went to the journal: its key's hash, and what was taken back.
        self._settled, self._taken_back = array("q"), array("d")
        for _, _, note in scan(path, Decoder[Note](Note), notify):
            self._add(note.key, note.nano_usd, note.free)
            if note.nano_usd < 0 and not (note.free or note.key.startswith(BATCH_PREFIX)):
                self._settled.append(hash(note.key))
                self._taken_back.append(-note.nano_usd)

    def hold_lost(self, paid: Settled) -> tuple[int, float]:
        """Hold again what was taken back for lines that the journal no longer has.

        Returns the count of lost lines, and their USD. Nothing is written, since the two files
        will always show the gap.
        """
        keys, amounts = np.asarray(self._settled), np.asarray(self._taken_back)
        self._settled, self._taken_back = array("q"), array("d")
        if not len(keys) or np.array_equal(np.sort(keys), lines := np.sort(paid.lines)):
            return 0, 0.0
        # A key that was bought again has several amounts. A reply answers for the last, since a
        # key that has one is not bought. An error may be of any, so it answers for the smallest.
        rank = np.where(np.isin(keys, paid.errors), amounts, -np.arange(len(keys)))
        order = np.lexsort((rank, keys))
        keys = keys[order]
        nth = np.arange(len(keys)) - keys.searchsorted(keys)
        lost = amounts[order[nth >= lines.searchsorted(keys, "right") - lines.searchsorted(keys)]]
        self._add(_LOST, int(lost.sum()))
        return len(lost), float(lost.sum()) / NANO

    @property
    def usd(self) -> float:
        return sum(self._held.values()) / NANO

    def note(self, key: str, nano_usd: int, free: bool = False) -> None:
        if self._log is not None:
            self._log.append(sealed(Note(key, nano_usd, free)))
        self._add(key, nano_usd, free)

    def note_all(self, amounts: Sequence[tuple[str, int]]) -> None:
        if self._log is not None and amounts:
            self._log.append(sealed_all(starmap(Note, amounts)))
        held = self._held
        for key, nano_usd in amounts:
            if (left := held.pop(key, 0) + nano_usd) > 0:
                held[key] = left

    def held(self) -> dict[str, int]:
        """A copy of the amount for each key."""
        return dict(self._held)

    def sync(self) -> None:
        if self._log is not None:
            self._log.sync()

    def keep(self, batch: str, key: str, nano_usd: int | None) -> None:
        """Let what is held for one call of a batch outlast its release; all of it if unknown."""
        kept = f"kept-{batch}" if nano_usd is None else f"kept-{batch}-{key}"
        if batch in self._held and kept not in self._held:
            self.note(kept, self._held[batch] if nano_usd is None else nano_usd)

    def release(self, batch: str) -> None:
        if batch in self.batches:
            held = self._held.get(batch, 0)
            self.note(batch, -held, free=not held)

    def _add(self, key: str, nano_usd: int, free: bool = False) -> None:
        if key.startswith(BATCH_PREFIX):
            if nano_usd < 0 or free:
                self.batches.discard(key)
            else:
                self.batches.add(key)
        # Never below zero: a damaged line must not turn into credit.
        if (held := self._held.pop(key, 0) + nano_usd) > 0:
            self._held[key] = held


def held_batches(path: Path) -> set[str]:
    """The batches that a ledger has not released. One that names none is not parsed."""
    # In blocks, since a mapped file would count towards the memory of the process.
    with suppress(OSError), path.open("rb") as file:
        blocks = iter(lambda: file.read(_BLOCK) + file.readline(_BLOCK), b"")
        if not any(BATCH_PREFIX.encode() in block for block in blocks):
            return set()
    return Ledger(path, lambda _: None).batches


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


@dataclass(slots=True)
class _Tokens:
    calls: int = 0
    input: int = 0
    output: int = 0
    cached: int = 0
    cache_write: int = 0
    reasoning: int = 0


class Bill:
    """Adds up one model's calls in one role."""

    def __init__(self, model: str, role: Role | None) -> None:
        self.latency_s = 0.0
        self._model, self._role = model, role
        self._calls = self._unknown_calls = 0
        self._known_usd = 0.0
        # Of the calls that had usage. Those that had no price at the time are kept by their tier.
        self._priced = _Tokens()
        self._unpriced: defaultdict[str | None, _Tokens] = defaultdict(_Tokens)

    def add(self, reply: Reply) -> None:
        self._calls += 1
        self.latency_s += reply.latency_s
        if reply.cost_usd is None:
            self._unknown_calls += 1
            tokens = self._unpriced[BATCH if reply.batch else reply.tier]
        else:
            self._known_usd += reply.cost_usd
            tokens = self._priced
        if (usage := reply.usage) is not None:
            tokens.calls += 1
            tokens.input += usage.input
            tokens.output += usage.output
            tokens.cached += usage.cached
            tokens.cache_write += usage.cache_write
            tokens.reasoning += usage.reasoning

    @property
    def metered_calls(self) -> int:
        return self._priced.calls + sum(tokens.calls for tokens in self._unpriced.values())

    @property
    def sums(self) -> Cost:
        parts = (self._priced, *self._unpriced.values())
        return Cost(
            self._model,
            self._role,
            self._calls,
            input_tokens=sum(part.input for part in parts),
            cached_tokens=sum(part.cached for part in parts),
            output_tokens=sum(part.output for part in parts),
            reasoning_tokens=sum(part.reasoning for part in parts),
            known_usd=self._known_usd,
            unknown_calls=self._unknown_calls,
        )

    def cost(self, prices: Mapping[str, Price]) -> Cost:
        """A price that has been given since also covers the calls that had none."""
        cost = self.sums
        price = prices.get(cost.model)
        if price is not None and price.call is not None:
            cost.known_usd += cost.unknown_calls * price.call
            cost.unknown_calls = 0
        elif price is not None:
            for tier, own in self._unpriced.items():
                usage = Usage(own.input, own.output, own.cached, own.cache_write)
                # A sum of many calls' tokens is no long call.
                cost.known_usd += replace(price, long=None).at(tier).of(usage)
                cost.unknown_calls -= own.calls
        cost.known_usd = round(cost.known_usd, 12)
        cost.cost_usd = None if cost.unknown_calls else cost.known_usd
        return cost
