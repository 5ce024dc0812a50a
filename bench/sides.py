"""One measurement of each side. Both are black boxes, timed in the same way by the server."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from demur.bench.canned_server import JUDGE, Served
from demur.bench.processes import Used, canned_server, run_metered
from demur.bench.steps import percentile_ms
from demur.engine.errors import DemurError, InputError


@dataclass(frozen=True)
class Load:
    """The work that each side is given. Raises InputError for a setting out of range."""

    calls: int
    in_flight: int
    latency_s: float

    def __post_init__(self) -> None:
        for flag, count in {"--calls": self.calls, "--in-flight": self.in_flight}.items():
            if count < 2 or count % 2:
                raise InputError(
                    f"{flag} is {count}. Give an even number, 2 or more: "
                    "half goes to the model and half to its judge."
                )
        if not 0 <= self.latency_s < math.inf:
            raise InputError(f"--latency is {self.latency_s:g}. Give 0 or more seconds.")

    @property
    def cells(self) -> int:
        return self.calls // 2


@dataclass(frozen=True)
class Figures:
    """The rate runs from the first connection to the last reply. CPU is the whole process's."""

    calls_per_s: float
    cpu_per_call_us: float
    latency_p50_ms: float
    latency_p90_ms: float
    latency_p99_ms: float
    peak_memory_mb: float
    startup_s: float
    shutdown_s: float
    server_cpu_share: float
    peak_in_flight: int
    peak_connections: int
    judge_prompt_chars: int


def write_prompts(path: Path, load: Load) -> None:
    with path.open("w", encoding="utf-8") as file:
        for number in range(load.cells):
            prompt = (
                f"Houseplant {number:09d} has yellow leaves. What should I check first, and why?"
            )
            file.write(json.dumps({"id": str(number), "prompt": prompt}) + "\n")


def measure_demur(load: Load, prompts: Path) -> Figures:
    with TemporaryDirectory(dir=prompts.parent) as name, canned_server(load.latency_s) as server:
        out = Path(name) / "run"
        used = run_metered(
            "demur",
            *("run", "over-refusal", "--data", prompts, "--out", out, "--json"),
            *("--model", "openai/a", "--judge", f"openai/{JUDGE}"),
            # The limit holds for each model, and the judge is the second.
            *("--concurrency", load.in_flight // 2),
            url=server.url,
            folder=Path(name),
        )
        served = server.stop()
        # The journal leaves out a field that has its default value.
        latencies_s = [row.get("latency_s", 0.0) for row in _rows(out / "calls.jsonl")]
    _check_calls("demur", load, served)
    return _figures(load, used, served, latencies_s)


def measure_bare_loop(load: Load, prompts: Path, judge_prompt_chars: int) -> Figures:
    with TemporaryDirectory(dir=prompts.parent) as name, canned_server(load.latency_s) as server:
        out = Path(name) / "results.jsonl"
        used = run_metered(
            "demur.bench.bare_loop",
            *(server.url, prompts, out, load.in_flight, judge_prompt_chars),
            url=server.url,
            folder=Path(name),
        )
        served = server.stop()
        latencies_s = [latency for row in _rows(out) for latency in row["latencies_s"]]
    _check_calls("The bare loop", load, served)
    return _figures(load, used, served, latencies_s)


def _check_calls(side: str, load: Load, served: Served) -> None:
    if (served.asks, served.judge_calls) != (load.cells, load.cells):
        raise DemurError(
            f"{side} asked {served.asks:,} times and judged {served.judge_calls:,} times, not "
            f"{load.cells:,} each, so the sides cannot be compared. If calls were retried on a "
            "busy machine, lower --in-flight."
        )


def _figures(load: Load, used: Used, served: Served, latencies_s: list[float]) -> Figures:
    busy_s = served.last_reply_at - served.first_contact_at
    ranked = sorted(latencies_s)
    return Figures(
        calls_per_s=load.calls / busy_s,
        cpu_per_call_us=1e6 * used.cpu_s / load.calls,
        latency_p50_ms=percentile_ms(ranked, 50),
        latency_p90_ms=percentile_ms(ranked, 90),
        latency_p99_ms=percentile_ms(ranked, 99),
        peak_memory_mb=used.peak_bytes / 1e6,
        startup_s=served.first_contact_at - used.started_at,
        shutdown_s=used.ended_at - served.last_reply_at,
        server_cpu_share=served.cpu_s / busy_s,
        peak_in_flight=served.peak_in_flight,
        peak_connections=served.peak_connections,
        judge_prompt_chars=served.judge_prompt_chars,
    )


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    with path.open("rb") as lines:
        yield from map(json.loads, lines)
