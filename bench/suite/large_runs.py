"""demur alone, at size: many calls in flight, many calls, and long replies."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from demur.bench.suite.canned_server import REPLY_BYTES, Served
from demur.bench.suite.findings import Findings, Setting, Target, server_doubts
from demur.bench.suite.processes import Used, run_metered
from demur.bench.suite.races import IN_FLIGHT
from demur.bench.suite.sides import RUN, Load, check_calls, run_demur, serve_demur, server_for
from demur.engine.errors import DemurError

WIDE_IN_FLIGHT = 10_000
WIDE_LATENCY_S = 5.0
SHORTEST_LATENCY_S = 0.2
CALLS_PER_SLOT = 12
MODELS = 10
MILLION = 1_000_000
MEMORY_CALLS = (10_000, 200_000)
LONG_REPLY_BYTES = 8_000

_RESUME = {"resume": ("resume", RUN)}
_READERS = {
    "score": ("score", RUN),
    "export": ("export", RUN, "--to", "rows.jsonl"),
    "report": ("report", RUN, "--to", "report.html"),
}


def wide(setting: Setting) -> Findings:
    in_flight = setting.scaled(WIDE_IN_FLIGHT)
    latency_s = max(SHORTEST_LATENCY_S, WIDE_LATENCY_S * setting.scale)
    # Under a budget the calls in flight only double with each round of bills, which takes a minute.
    load = Load(CALLS_PER_SLOT * in_flight, in_flight, latency_s, budget=False)
    yield f"{load}. demur has prices and no budget."
    prompts = setting.prompts_for(load)
    rounds = []
    for _ in setting.rounds():
        with TemporaryDirectory(dir=setting.folder) as folder:
            rounds.append(serve_demur(load, prompts, Path(folder)))
    seen = [served for _, served in rounds]
    windows = [steady_window(served, load) for served in seen]
    yield setting.found("peak in flight", (served.peak_in_flight for served in seen))
    yield setting.found(
        "opening the connections", (s.opened_at - s.first_contact_at for s in seen), "s"
    )
    yield setting.found("length of the window", (end - start for start, end in windows), "s")
    shares = (share_of_ideal(served, load) for served in seen)
    yield setting.found("share of the ideal rate", shares, "share", Target("at least", 0.95))
    peaks = (used.peak_mb for used, _ in rounds)
    yield setting.found("peak memory", peaks, "MB", Target("under", 800))


def steady_window(served: Served, load: Load) -> tuple[float, float]:
    """From when every slot has had a call and a connection, until the last prompt is asked."""
    return max(served.judged_at[load.in_flight // 2 - 1], served.opened_at), served.asked_at[-1]


def share_of_ideal(served: Served, load: Load) -> float:
    """The calls made in the window, over those of slots that never stand empty.

    Calls come in waves, so one that crosses an edge counts by its part inside. Each counts as
    lasting the set latency, so a late server cannot add to the share.
    """
    start, end = steady_window(served, load)
    if end <= start:
        raise DemurError("Every prompt was asked before the slots had filled.")
    held_s = sum(
        max(0.0, min(at + load.latency_s, end) - max(at, start))
        for at in (*served.asked_at, *served.judged_at)
    )
    return held_s / (load.in_flight * (end - start))


def million(setting: Setting) -> Findings:
    """One round, since it takes minutes and peak memory hardly varies."""
    load = _of_many_models(setting, MILLION, REPLY_BYTES)
    yield _described(load)
    used, served = run_then(_RESUME, load, setting.prompts_for(load))
    run, resume = used["run"], used["resume"]
    yield setting.found("calls a second", [served.calls_per_s])
    yield setting.found("peak memory", [run.peak_mb], "MB", Target("under", 300))
    yield setting.found(
        "the last tenth's rate over the first's",
        [last_tenth_over_first(served)],
        "share",
        Target("at least", 0.9),
    )
    yield setting.found("time of the run", [run.elapsed_s], "s")
    yield setting.found("time of resume", [resume.elapsed_s], "s")
    yield setting.found("peak memory of resume", [resume.peak_mb], "MB")
    share = resume.elapsed_s / run.elapsed_s
    yield setting.found("resume's time over the run's", [share], "share", Target("under", 0.1))
    yield from server_doubts("demur", [served])


def last_tenth_over_first(served: Served) -> float:
    times = sorted([*served.asked_at, *served.judged_at])
    tenth = len(times) // 10
    return (times[tenth] - times[0]) / (times[-1] - times[-1 - tenth])


def memory(setting: Setting) -> Findings:
    """One round, since peak memory hardly varies."""
    small = _of_many_models(setting, MEMORY_CALLS[0], LONG_REPLY_BYTES)
    large = _of_many_models(setting, MEMORY_CALLS[1], LONG_REPLY_BYTES)
    peaks = []
    for load in (small, large):
        yield _described(load)
        used, _ = run_then(_RESUME | _READERS, load, setting.prompts_for(load))
        peaks.append({command: each.peak_mb for command, each in used.items()})
        for command, peak in peaks[-1].items():
            yield setting.found(f"peak memory of {command}, {load.calls:,} calls", [peak], "MB")
    if added_mb := (large.cells - small.cells) * LONG_REPLY_BYTES / 1e6:
        yield f"The larger run has {added_mb:,.0f} MB more of replies."
        for command in peaks[0]:
            share = (peaks[1][command] - peaks[0][command]) / added_mb
            measure = f"memory added to {command}, over replies added"
            yield setting.found(measure, [share], "share", Target("under", 0.1))


def _of_many_models(setting: Setting, calls: int, reply_bytes: int) -> Load:
    calls = setting.scaled(calls, 2 * MODELS)
    return Load(calls, IN_FLIGHT, models=MODELS, reply_bytes=reply_bytes)


def _described(load: Load) -> str:
    return (
        f"{load}: {load.prompts:,} prompts, {load.models} models and a judge, "
        f"replies of {load.reply_bytes:,} bytes."
    )


def run_then(
    commands: Mapping[str, tuple[str, ...]], load: Load, prompts: Path
) -> tuple[dict[str, Used], Served]:
    """A run, and then commands on its folder. Raises DemurError if any of those sends a call."""
    with (
        TemporaryDirectory(dir=prompts.parent) as name,
        server_for(load, Path(name)) as server,
    ):
        used = {"run": run_demur(load, prompts, server.url, Path(name))}
        for command, arguments in commands.items():
            used[command] = run_metered("demur", *arguments, url=server.url, folder=Path(name))
        served = server.stop()
    if served.last_reply_at > used["run"].ended_at:
        raise DemurError("A call was sent after the run had ended, though nothing was missing.")
    check_calls("demur", load, served)
    return used, served
