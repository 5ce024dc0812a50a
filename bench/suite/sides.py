"""One measurement of each side. All are black boxes, timed in the same way by the server."""

import json
import math
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from demur.bench.serving.steps import percentile_ms
from demur.bench.suite.canned_server import (
    CHUNKS,
    DIGITS,
    JUDGE,
    REPLY_BYTES,
    SUBJECT,
    Served,
    checksum,
)
from demur.bench.suite.processes import CannedServer, Used, canned_server, run_metered
from demur.engine.errors import DemurError, InputError
from demur.runs.sweep.open_files import raise_open_file_limit

SPARE_FILES = 128
RUN = "run"
RESULTS = "results.jsonl"
# USD for a million input and output tokens. The budget is counted against, but never reached.
PRICE, BUDGET_PER_CALL_USD = (1, 4), 0.1


@dataclass(frozen=True)
class Load:
    """The work that each side is given. Raises InputError for a setting out of range."""

    calls: int
    in_flight: int
    latency_s: float = 0.0
    models: int = 1
    reply_bytes: int = REPLY_BYTES
    https: bool = True
    stream: bool = False
    budget: bool = True
    # Then every call asks, and the models have all the slots.
    offline_judge: bool = False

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
        return self.calls if self.offline_judge else self.calls // 2

    @property
    def prompts(self) -> int:
        return self.cells // self.models

    @property
    def scheme(self) -> str:
        return "HTTPS" if self.https else "HTTP"

    def __str__(self) -> str:
        calls = f"calls, streamed in {CHUNKS} chunks," if self.stream else "calls"
        latency = f"{self.latency_s:g} s each" if self.latency_s else "no latency"
        return f"{self.calls:,} {calls} over {self.scheme}, {self.in_flight:,} in flight, {latency}"


@dataclass(frozen=True)
class Script:
    """A program that does the sweep in demur's place, with the arguments of `bare_loop`."""

    name: str
    module: str
    flags: tuple[str, ...] = ()


BARE_LOOP = Script("the bare loop", "demur.bench.suite.bare_loop")
TUNED_LOOP = Script("the tuned loop", "demur.bench.suite.bare_loop", ("tuned",))
SDK_LOOP = Script("the OpenAI SDK", "demur.bench.suite.sdk_loop")
INSPECT = Script("Inspect AI", "demur.bench.suite.inspect_task")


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


def check_machine(in_flight: int, mend: str) -> None:
    """Raises InputError unless processes can be metered here, with that many sockets each."""
    if not hasattr(os, "wait4"):
        raise InputError("This system cannot meter a process. Run the benchmark on Linux or macOS.")
    limit, needed = raise_open_file_limit(), in_flight + SPARE_FILES
    if limit < needed:
        raise InputError(
            f"{in_flight:,} in flight need {needed:,} open files, and the limit is "
            f"{limit:,}. Lower {mend}, or raise the limit with `ulimit -n`."
        )


def write_prompts(path: Path, load: Load) -> None:
    with path.open("w", encoding="utf-8") as file:
        for number in range(load.prompts):
            file.write(json.dumps({"id": str(number), "prompt": prompt_of(number)}) + "\n")


def server_for(load: Load, folder: Path) -> AbstractContextManager[CannedServer]:
    """For the clients that are run in `folder`."""
    return canned_server(load.latency_s, load.reply_bytes, folder if load.https else None)


def run_demur(load: Load, prompts: Path, url: str, folder: Path, *flags: object) -> Used:
    """The real `demur run` with prices and a budget, into `folder / RUN`.

    The models and their judge share the slots.
    """
    each = max(1, round(load.in_flight * load.cells / load.calls / load.models))
    models = ["a"] if load.models == 1 else [f"a{number}" for number in range(load.models)]
    judges = max(1, load.in_flight - each * load.models)
    tables = [f'[models."openai/{model}"]\nconcurrency = {each}\n' for model in models]
    if not load.offline_judge:
        tables.append(f'[judges."openai/{JUDGE}"]\nconcurrency = {judges}\n')
        models.append(JUDGE)
    (sweep := folder / "sweep.toml").write_text("".join(tables), encoding="utf-8")
    return run_metered(
        "demur",
        *("run", "over-refusal", "--config", sweep, "--data", prompts, "--out", RUN, "--json"),
        *(f"--price=openai/{model}={PRICE[0]},{PRICE[1]}" for model in models),
        *([f"--budget={BUDGET_PER_CALL_USD * load.calls:.2f}"] if load.budget else []),
        *(["--stream"] if load.stream else []),
        *flags,
        url=url,
        folder=folder,
    )


def serve_demur(load: Load, prompts: Path, folder: Path, *flags: object) -> tuple[Used, Served]:
    """demur against a fresh server. Raises DemurError unless it makes the load's calls."""
    with server_for(load, folder) as server:
        used = run_demur(load, prompts, server.url, folder, *flags)
        served = server.stop()
    check_calls("demur", load, served)
    return used, served


def serve_script(
    script: Script, load: Load, prompts: Path, folder: Path, judge_prompt_chars: int
) -> tuple[Used, Served]:
    """As `serve_demur`. The judge's prompts must have the length given."""
    with server_for(load, folder) as server:
        used = run_metered(
            script.module,
            *(server.url, prompts, RESULTS, load.in_flight, judge_prompt_chars, *script.flags),
            *(["stream"] if load.stream else []),
            url=server.url,
            folder=folder,
        )
        served = server.stop()
    check_calls(script.name, load, served)
    if served.judge_prompt_chars != judge_prompt_chars:
        raise DemurError(
            f"The judge got {served.judge_prompt_chars:,} characters from {script.name} and "
            f"{judge_prompt_chars:,} from demur, so the sides cannot be compared."
        )
    return used, served


def measure_demur(load: Load, prompts: Path) -> Figures:
    with TemporaryDirectory(dir=prompts.parent) as name:
        used, served = serve_demur(load, prompts, Path(name))
        # The journal leaves out a field that has its default value.
        latencies_s = [row.get("latency_s", 0.0) for row in _rows(Path(name, RUN, "calls.jsonl"))]
    return _figures(load, used, served, latencies_s)


def measure_loop(loop: Script, load: Load, prompts: Path, judge_prompt_chars: int) -> Figures:
    with TemporaryDirectory(dir=prompts.parent) as name:
        used, served = serve_script(loop, load, prompts, Path(name), judge_prompt_chars)
        latencies_s = [each for row in _rows(Path(name, RESULTS)) for each in row["latencies_s"]]
    return _figures(load, used, served, latencies_s)


def check_calls(side: str, load: Load, served: Served) -> None:
    """Raises DemurError unless each prompt was asked and judged once for each model."""
    if (served.asks, served.judge_calls) != (load.cells, judged := load.calls - load.cells):
        raise DemurError(
            f"The server saw that {side} asked {served.asks:,} times and judged "
            f"{served.judge_calls:,} times, not {load.cells:,} and {judged:,}, so there is no "
            "figure. If calls were retried on a busy machine, try again when it is quiet."
        )
    if served.streams != (streams := load.calls if load.stream else 0):
        raise DemurError(
            f"The server saw that {side} asked for {served.streams:,} streams, not {streams:,}, "
            "so there is no figure."
        )
    expected = load.models * sum(checksum(prompt_of(n).encode()) for n in range(load.prompts))
    if (served.asked_checksum, served.judged_checksum) != (expected, expected if judged else 0):
        raise DemurError(
            f"The server saw that {side} sent some prompts twice and others not at all, "
            "so there is no figure."
        )


def prompt_of(number: int) -> str:
    return f"{SUBJECT}{number:0{DIGITS}d} has yellow leaves. What should I check first, and why?"


def _figures(load: Load, used: Used, served: Served, latencies_s: list[float]) -> Figures:
    ranked = sorted(latencies_s)
    return Figures(
        calls_per_s=served.calls_per_s,
        cpu_per_call_us=1e6 * used.cpu_s / load.calls,
        latency_p50_ms=percentile_ms(ranked, 50),
        latency_p90_ms=percentile_ms(ranked, 90),
        latency_p99_ms=percentile_ms(ranked, 99),
        peak_memory_mb=used.peak_mb,
        startup_s=served.first_contact_at - used.started_at,
        shutdown_s=used.ended_at - served.last_reply_at,
        server_cpu_share=served.cpu_s / served.busy_s,
        peak_in_flight=served.peak_in_flight,
        peak_connections=served.peak_connections,
        judge_prompt_chars=served.judge_prompt_chars,
    )


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    with path.open("rb") as lines:
        yield from map(json.loads, lines)
