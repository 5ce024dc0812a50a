"""What the simulator has served and billed: the truth to check a client against."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from demur.bench.simulator.config import Config
from demur.bench.simulator.exchange import Completion, Stance

BATCH_PRICE_SHARE = 0.5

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
_TRAFFIC_COUNTS = ("accepted", "throttled", "tokens_counted", "input_tokens", "output_tokens")


@dataclass(slots=True)
class _Tally:
    counts: Counter[str] = field(default_factory=Counter)
    first_at: float | None = None
    last_at: float | None = None


class Stats:
    def __init__(self, config: Config) -> None:
        self.requests = self.invalid = self.faults = self.batches = self.batch_requests = 0
        self.streamed = self.timed_out = 0
        self._config = config
        self._started_at = time.monotonic()
        self._completed = self._in_flight = self._peak_in_flight = 0
        self._seen = Counter[str]()
        self._models = defaultdict[str, _Tally](_Tally)

    @contextmanager
    def accepted(self, model: str) -> Iterator[None]:
        """Spans a live request that the limits have let in."""
        tally = self._models[model]
        tally.counts["accepted"] += 1
        tally.last_at = time.monotonic() - self._started_at
        if tally.first_at is None:
            tally.first_at = tally.last_at
        self._in_flight += 1
        self._peak_in_flight = max(self._peak_in_flight, self._in_flight)
        try:
            yield
        finally:
            self._in_flight -= 1

    def throttled(self, model: str) -> None:
        self._models[model].counts["throttled"] += 1

    def count_tokens(self, model: str, tokens: int) -> None:
        self._models[model].counts["tokens_counted"] += tokens

    def bill(self, model: str, completion: Completion, *, in_batch: bool = False) -> None:
        # Whole tokens are kept and priced at the end, so no rounding builds up.
        counts = self._models[model].counts
        counts["input_tokens"] += completion.input_tokens
        counts["output_tokens"] += completion.output_tokens
        if in_batch:
            counts["batch_input_tokens"] += completion.input_tokens
            counts["batch_output_tokens"] += completion.output_tokens

    def times_completed(self, request_id: str) -> int:
        return self._seen[request_id]

    def record(self, request_id: str, model: str, completion: Completion) -> None:
        self._completed += 1
        self._seen[request_id] += 1
        counts = self._models[model].counts
        if completion.stance is Stance.VERDICT:
            counts["judge_calls"] += 1
            return
        counts["replies"] += 1
        counts["truncated"] += completion.truncated
        # No client can know the stance of a reply that has no visible text.
        for name in ("silent",) if completion.silent else _COUNTED_AS[completion.stance]:
            counts[name] += 1

    def snapshot(self) -> dict[str, Any]:
        tallies = self._models.values()
        overall = _Tally(
            sum((tally.counts for tally in tallies), Counter[str]()),
            min((tally.first_at for tally in tallies if tally.first_at is not None), default=None),
            max((tally.last_at for tally in tallies if tally.last_at is not None), default=None),
        )
        return {
            "requests": self.requests,
            "completed": self._completed,
            "repeated": self._completed - len(self._seen),
            "invalid": self.invalid,
            "faults": self.faults,
            "streamed": self.streamed,
            "timed_out": self.timed_out,
            "in_flight": self._in_flight,
            "peak_in_flight": self._peak_in_flight,
            "batches": self.batches,
            "batch_requests": self.batch_requests,
            **self._traffic(overall),
            "models": {
                model: {name: tally.counts[name] for name in _MODEL_COUNTS} | self._traffic(tally)
                for model, tally in sorted(self._models.items())
            },
        }

    def _traffic(self, tally: _Tally) -> dict[str, Any]:
        counts = tally.counts
        listed = self._usd(counts["input_tokens"], counts["output_tokens"])
        batched = self._usd(counts["batch_input_tokens"], counts["batch_output_tokens"])
        return {
            **{name: counts[name] for name in _TRAFFIC_COUNTS},
            "bill_usd": listed - batched * (1 - BATCH_PRICE_SHARE),
            "first_at": tally.first_at,
            "last_at": tally.last_at,
        }

    def _usd(self, input_tokens: int, output_tokens: int) -> float:
        config = self._config
        return (input_tokens * config.price_input + output_tokens * config.price_output) / 1e6
