"""How fast a folder's calls were made."""

from collections import Counter, defaultdict
from pathlib import Path

from demur.engine.calls import Reply, Role
from demur.runs.store.journal import Index
from demur.runs.store.lines import Notify

_Lane = tuple[str, Role | None]
# A longer silence is taken for the time between two commands.
PAUSE_S = 60


class TimedIndex(Index):
    """An index that also notes when each model had a call in flight."""

    def __init__(self, path: Path, notify: Notify) -> None:
        self._busy: defaultdict[_Lane, list[tuple[float, float]]] = defaultdict(list)
        self._timed: Counter[_Lane] = Counter()
        super().__init__(path, notify)

    def add(self, reply: Reply, offset: int, length: int) -> None:
        super().add(reply, offset, length)
        if not (reply.attempts and reply.time and reply.latency_s) or reply.batch:
            return
        self._timed[reply.model, reply.role] += 1
        spans = self._busy[reply.model, reply.role]
        start, end = reply.time - reply.latency_s, reply.time
        # Replies are journaled as they end, so only the latest spans can overlap this one.
        while spans and start <= spans[-1][1] + PAUSE_S:
            before = spans.pop()
            start, end = min(start, before[0]), max(end, before[1])
        spans.append((start, end))

    def calls_per_s(self, model: str, role: Role | None) -> float | None:
        """Over the time that the run was going, rate limits included. None for batches."""
        busy_s = sum(end - start for start, end in self._busy[model, role])
        return self._timed[model, role] / busy_s if busy_s > 0 else None
