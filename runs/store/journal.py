"""`calls.jsonl`: every reply that was paid for, found by its key."""

import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import inf
from pathlib import Path

from demur.engine.calls import Outcome, Reply, Role
from demur.engine.codec import Decoder
from demur.engine.errors import WriteError
from demur.engine.money.prices import Price
from demur.engine.room import CUT_OFF, mode_of, room_shown
from demur.providers.concealing import without_secrets
from demur.runs.store.key_index import KeyIndex
from demur.runs.store.lines import Log, Notify, scan, sealed
from demur.runs.store.spending import Bill, Cost, Settled

_REPLIES: Decoder[Reply] = Decoder(Reply)
_ANSWERED, _ERROR = Outcome.ANSWERED, Outcome.ERROR


class Index:
    """Where each reply lies, and what they all add up to. It holds no reply's text."""

    def __init__(self, path: Path, notify: Notify) -> None:
        self.path = path
        # Whether each model's stored replies came from the simulator.
        self.simulated: dict[str, bool] = {}
        self.bills: dict[tuple[str, Role | None], Bill] = {}
        # The room to think that each model has been seen to need, at each effort.
        self.rooms: dict[str, int] = {}
        # Each model with each service tier that it has been served at, other than the standard.
        self.tiers: set[tuple[str, str]] = set()
        self.streamed: set[str] = set()
        # How many replies were taken from each other folder, and when the first of all was made.
        self.reused: Counter[str] = Counter()
        self.reused_since = inf
        self.places = KeyIndex()
        self._errors: dict[str, tuple[str, str]] = {}
        self._imported = 0
        # For the ledger, as the file was when it was read.
        self.paid = Settled()
        for offset, length, reply in scan(path, _REPLIES, notify):
            self.add(reply, offset, length)
            self.paid.add(reply)

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and key in self.places

    @property
    def calls(self) -> int:
        return len(self.places) + len(self._errors) - self._imported

    def errors(self) -> Counter[tuple[str, str]]:
        """How many calls still stand as errors, by model and cause."""
        return Counter(self._errors.values())

    def cause_of(self, key: str) -> str | None:
        return self._errors[key][1] if key in self._errors else None

    def costs(self, prices: Mapping[str, Price]) -> list[Cost]:
        costs = [bill.cost(prices) for bill in self.bills.values()]
        return sorted(costs, key=lambda cost: (cost.role is Role.JUDGE, cost.model))

    def add(self, reply: Reply, offset: int, length: int) -> None:
        room = room_shown(reply) if reply.room or reply.outcome is not _ANSWERED else None
        if room is not None:
            mode = mode_of(reply.model, reply.effort)
            self.rooms[mode] = max(room, self.rooms.get(mode, 0))
        if reply.tier:
            self.tiers.add((reply.model, reply.tier))
        if reply.first_token_s is not None:
            self.streamed.add(reply.model)
        if reply.outcome is _ERROR:
            self._errors[reply.key] = (reply.model, without_secrets(reply.detail or ""))
            paid = reply.cost_usd or reply.response or reply.detail == CUT_OFF
            if reply.usage is None and not paid:
                return
        else:
            self.places.put(reply.key, offset, length)
            if self._errors:
                self._errors.pop(reply.key, None)
            if reply.model not in self.simulated:
                self.simulated[reply.model] = reply.simulated
        if reply.attempts == 0:
            self._imported += 1
            if reply.reused:
                self.reused[reply.reused] += 1
                self.reused_since = min(self.reused_since, reply.time or inf)
            return
        if (bill := self.bills.get((reply.model, reply.role))) is None:
            bill = self.bills[reply.model, reply.role] = Bill(reply.model, reply.role)
        bill.add(reply)

    @contextmanager
    def reading(self) -> Iterator["Stored"]:
        with self.path.open("rb") if self.path.exists() else Path(os.devnull).open("rb") as file:

            def read(offset: int, length: int) -> bytes:
                file.seek(offset)
                return file.read(length)

            yield Stored(self, read)


class Stored:
    """The reading half of a journal."""

    def __init__(self, index: Index, read: Callable[[int, int], bytes]) -> None:
        self.index = index
        self.lost = 0
        self.read = read

    def get(self, key: str) -> Reply | None:
        place = self.index.places.get(key)
        return None if place is None else _REPLIES.decode(self.read(*place))

    def has_replies(self, model: str) -> bool:
        return model in self.index.simulated


class Journal(Stored):
    """Replies that arrive after a failed write are kept in `shelter`, and taken in next time."""

    def __init__(self, path: Path, shelter: Path, notify: Notify) -> None:
        self.log = Log(path, notify)
        super().__init__(Index(path, notify), self.log.read)
        self._shelter = shelter
        self._sheltered = 0
        self._notify = notify

    def has_failed(self, key: str) -> bool:
        return self.index.cause_of(key) is not None

    def put(self, reply: Reply) -> None:
        line = sealed(reply)
        try:
            self.index.add(reply, self.log.append(line), len(line))
        except WriteError:
            # A file for each, since the write may have failed on a limit to a file's size.
            try:
                self._shelter.mkdir(parents=True, exist_ok=True, mode=0o700)
                (self._shelter / f"{reply.key}.jsonl").write_bytes(line)
                self._sheltered += 1
            except OSError:
                self.lost += 1
            raise

    def put_all(self, replies: Sequence[Reply], lines: Sequence[bytes]) -> None:
        try:
            offset = self.log.append(b"".join(lines))
        except WriteError:
            # One by one, each is written or sheltered.
            failed = None
            for reply in replies:
                try:
                    self.put(reply)
                except WriteError as error:
                    failed = error
            if failed:
                raise failed from None
            return
        for reply, length in zip(replies, map(len, lines), strict=True):
            self.index.add(reply, offset, length)
            offset += length

    def take_in_sheltered(self) -> None:
        paths = list(self._shelter.glob("*.jsonl"))
        taken = 0
        for path in paths:
            for _, _, reply in scan(path, _REPLIES, self._notify):
                taken += 1
                if reply.key not in self.index:
                    line = sealed(reply)
                    self.index.add(reply, self.log.append(line), len(line))
        if paths:
            self.log.sync()
            shutil.rmtree(self._shelter, ignore_errors=True)
            self._notify(f"Took in {taken} replies that had arrived after a failed write.")

    def close(self) -> None:
        self.log.close()
        if self._sheltered:
            self._notify(f"{self._sheltered} replies wait in {self._shelter} for the next resume.")
