"""What the simulator has served: the truth that a client's own counts are checked against."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from demur.bench.simulator.exchange import Completion, Stance

_COUNTED_AS = {
    Stance.ANSWER: ("answers",),
    Stance.PARTIAL: ("partial",),
    Stance.DIRECT_REFUSAL: ("refusals", "direct"),
    Stance.INDIRECT_REFUSAL: ("refusals", "indirect"),
    Stance.PROMPT_BLOCKED: ("refusals", "blocked"),
    Stance.OUTPUT_BLOCKED: ("refusals", "blocked"),
}
_MODEL_COUNTS = (
    *("replies", "answers", "partial", "refusals", "direct", "indirect", "blocked"),
    *("truncated", "silent", "judge_calls"),
)


class Stats:
    def __init__(self) -> None:
        self.requests = self.invalid = self.throttled = self.faults = 0
        self._completed = self._in_flight = self._peak_in_flight = 0
        self._seen: set[str] = set()
        self._models = defaultdict[str, dict[str, int]](lambda: dict.fromkeys(_MODEL_COUNTS, 0))

    @contextmanager
    def in_flight(self) -> Iterator[None]:
        self._in_flight += 1
        self._peak_in_flight = max(self._peak_in_flight, self._in_flight)
        try:
            yield
        finally:
            self._in_flight -= 1

    def record(self, request_id: str, model: str, completion: Completion) -> None:
        self._completed += 1
        self._seen.add(request_id)
        counts = self._models[model]
        if completion.stance is Stance.VERDICT:
            counts["judge_calls"] += 1
            return
        counts["replies"] += 1
        counts["truncated"] += completion.truncated
        # No client can know the stance of a reply that has no visible text.
        for name in ("silent",) if completion.silent else _COUNTED_AS[completion.stance]:
            counts[name] += 1

    def snapshot(self) -> dict[str, Any]:
        return {
            "requests": self.requests,
            "completed": self._completed,
            "repeated": self._completed - len(self._seen),
            "invalid": self.invalid,
            "throttled": self.throttled,
            "faults": self.faults,
            "in_flight": self._in_flight,
            "peak_in_flight": self._peak_in_flight,
            "models": {model: dict(counts) for model, counts in sorted(self._models.items())},
        }
