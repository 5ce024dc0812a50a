"""What a further call costs a cluster's driver, beside what it costs a plain run."""

import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from demur.bench.suite.findings import Findings, Setting, Target
from demur.bench.suite.processes import environment
from demur.bench.suite.races import IN_FLIGHT
from demur.bench.suite.sides import Load, check_calls, run_demur, serve_demur, server_for
from demur.engine.errors import DemurError

WORKERS = 2
# The smaller run is long enough to have opened its connections and loaded its judge.
PROMPTS, FURTHER_PROMPTS = 1_000, 10_000
TARGET = Target("under", 0.2)
# The driver paces every call, and none has to wait.
NEVER_MET = ("--rpm", "60000000")
PLAIN, DRIVER, SCHEDULER, ALL_WORKERS = "a plain run", "the driver", "the scheduler", "the workers"

# Seconds of CPU, by who used them.
Cpu = Mapping[str, float]


def cluster(setting: Setting) -> Findings:
    if not find_spec("distributed"):
        yield "Skipped. Install Dask: pip install distributed"
        return
    few = setting.scaled(PROMPTS)
    sizes = few, few + setting.scaled(FURTHER_PROMPTS)
    judged = [Load(2 * prompts, IN_FLIGHT) for prompts in sizes]
    offline = [Load(prompts, IN_FLIGHT, offline_judge=True) for prompts in sizes]
    for case, (small, large), flags, target in (
        ("model judge", judged, (), TARGET),
        ("offline judge", offline, (), TARGET),
        ("model judge, --rpm", judged, NEVER_MET, None),
    ):
        yield f"{case}: {large}, less a run of {small.calls:,}. {WORKERS} workers."
        prompts = {load: setting.prompts_for(load) for load in (small, large)}
        rounds: list[Cpu] = []
        for _ in setting.rounds():
            less, more = (measure(load, prompts[load], flags) for load in (small, large))
            further = large.calls - small.calls
            rounds.append({who: (more[who] - less[who]) / further for who in more})
        yield from figures(setting, case, rounds, target)


def figures(setting: Setting, case: str, rounds: list[Cpu], target: Target | None) -> Findings:
    """Each round has the CPU for one further call."""
    for who in rounds[0]:
        costs_us = (1e6 * each[who] for each in rounds)
        yield setting.found(f"{case}: microseconds a call, {who}", costs_us)
    # A driver that seemed to cost nothing would meet any target.
    if min(each[who] for each in rounds for who in (PLAIN, DRIVER)) <= 0:
        yield "Start-up varied by more than the calls cost, so there is no ratio."
        return
    ratios = (each[DRIVER] / each[PLAIN] for each in rounds)
    yield setting.found(f"{case}: the driver over a plain run", ratios, "x", target)
    # Each has one core, however many workers there are.
    busier = max((DRIVER, SCHEDULER), key=lambda who: median(each[who] for each in rounds))
    rates = (1 / max(each[DRIVER], each[SCHEDULER]) for each in rounds)
    yield setting.found(f"{case}: calls a second for {busier}", rates)


def measure(load: Load, prompts: Path, flags: tuple[str, ...]) -> Cpu:
    """The same sweep plainly and on a fresh cluster, each process from its start to its end."""
    with TemporaryDirectory(dir=prompts.parent) as name:
        plain, _ = serve_demur(load, prompts, Path(name), *flags)
    with TemporaryDirectory(dir=prompts.parent) as name:
        return {PLAIN: plain.cpu_s, **_on_a_cluster(load, prompts, Path(name), flags)}


def _on_a_cluster(load: Load, prompts: Path, folder: Path, flags: tuple[str, ...]) -> Cpu:
    """The cluster is started here and not by --workers, so that the driver has no children."""
    with server_for(load, folder) as server, ExitStack() as stack:
        scheduler = stack.enter_context(_node(server.url, folder))
        address = _line_of(scheduler)
        workers = [stack.enter_context(_node(server.url, folder, address)) for _ in range(WORKERS)]
        for worker in workers:
            _line_of(worker)
        driver = run_demur(load, prompts, server.url, folder, "--cluster", address, *flags)
        check_calls("demur on a cluster", load, server.stop())
        in_workers = sum(map(_stop, workers))
        return {DRIVER: driver.cpu_s, SCHEDULER: _stop(scheduler), ALL_WORKERS: in_workers}


@contextmanager
def _node(url: str, folder: Path, *scheduler: str) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "demur.bench.suite.cluster_node", *scheduler],
        cwd=folder,
        env=environment(url, folder),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def _line_of(node: subprocess.Popen[str]) -> str:
    assert node.stdout
    if not (line := node.stdout.readline().strip()):
        raise DemurError("A process of the Dask cluster has ended. Its own message is above.")
    return str(line)


def _stop(node: subprocess.Popen[str]) -> float:
    assert node.stdin
    node.stdin.close()
    return float(_line_of(node))
