"""What each benchmark of the suite is given, and what it gives back."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Literal

from demur.bench.suite.canned_server import Served
from demur.bench.suite.halting import check_halt
from demur.bench.suite.sides import Load, check_machine, write_prompts
from demur.bench.suite.throughput import busy_server

Unit = Literal["", "x", "share", "MB", "s"]


@dataclass(frozen=True)
class Target:
    relation: Literal["at least", "under"]
    value: float

    def met_by(self, value: float) -> bool:
        return value < self.value if self.relation == "under" else value >= self.value


@dataclass(frozen=True)
class Finding:
    """`value` is the median of `rounds`. `met` is None with no target, or below full size."""

    measure: str
    value: float
    unit: Unit
    target: Target | None
    met: bool | None
    rounds: list[float]


# A string is a note: a size, a side that was skipped, or a reason for doubt.
Findings = Iterator[Finding | str]


@dataclass(frozen=True)
class Setting:
    repeats: int
    scale: float
    folder: Path
    notify: Callable[[str], None]

    def scaled(self, size: int, step: int = 2) -> int:
        """A whole number of steps, and at least one."""
        return step * max(1, round(size * self.scale / step))

    def rounds(self) -> Iterator[int]:
        for number in range(1, self.repeats + 1):
            check_halt()
            self.notify(f"  Round {number} of {self.repeats}...")
            yield number

    def prompts_for(self, load: Load) -> Path:
        """Raises InputError if the load cannot be run here."""
        check_machine(load.in_flight, "--scale")
        path = self.folder / f"prompts-{load.prompts}.jsonl"
        write_prompts(path, load)
        return path

    def found(
        self, measure: str, rounds: Iterable[float], unit: Unit = "", target: Target | None = None
    ) -> Finding:
        values = list(rounds)
        value = median(values)
        met = target.met_by(value) if target and self.scale == 1 else None
        return Finding(measure, value, unit, target, met, values)


def server_doubts(side: str, rounds: Iterable[Served]) -> Iterator[str]:
    return busy_server(side, median(served.cpu_s / served.busy_s for served in rounds))
