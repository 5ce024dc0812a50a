"""demur beside other ways to do the same sweep, with no latency."""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from demur.bench.suite.canned_server import Served
from demur.bench.suite.findings import Findings, Setting, Target, server_doubts
from demur.bench.suite.sides import (
    BARE_LOOP,
    INSPECT,
    SDK_LOOP,
    TUNED_LOOP,
    Load,
    Script,
    serve_demur,
    serve_script,
)

CALLS = 30_000
IN_FLIGHT = 256
WIDE_CALLS = 50_000
WIDE_IN_FLIGHT = 5_000
# Enough for several calls in each slot, and few enough to end within a minute.
FEWER_CALLS = {SDK_LOOP: 8 * IN_FLIGHT, INSPECT: 4 * IN_FLIGHT}
NEEDS = {SDK_LOOP: ("openai",), INSPECT: ("inspect_ai", "openai")}
FILLED_SHARE = 0.95


def rivals(setting: Setting) -> Findings:
    load = _load(setting, CALLS, IN_FLIGHT)
    loads = {BARE_LOOP: load, TUNED_LOOP: load}
    yield f"{load.calls:,} calls, {load.in_flight:,} in flight, no latency."
    for script, calls in FEWER_CALLS.items():
        if missing := [name.replace("_", "-") for name in NEEDS[script] if not find_spec(name)]:
            yield f"Skipped {script.name}. Install it: pip install {' '.join(missing)}"
        else:
            loads[script] = _load(setting, calls, IN_FLIGHT)
            yield f"Being slower, {script.name} makes only the first {loads[script].calls:,}."
    targets = {BARE_LOOP: Target("at least", 1.0), INSPECT: Target("at least", 50)}
    yield from _race(setting, load, loads, targets)


def tuned(setting: Setting) -> Findings:
    for load in (
        _load(setting, CALLS, IN_FLIGHT),
        _load(setting, WIDE_CALLS, setting.scaled(WIDE_IN_FLIGHT)),
    ):
        yield f"{load.calls:,} calls, {load.in_flight:,} in flight, no latency."
        yield from _race(setting, load, {TUNED_LOOP: load}, {TUNED_LOOP: Target("at least", 0.8)})


def _load(setting: Setting, calls: int, in_flight: int) -> Load:
    """Scaled down, each slot still makes two calls."""
    calls = setting.scaled(calls, 4)
    return Load(calls, min(in_flight, calls // 2))


def _race(
    setting: Setting, load: Load, loads: Mapping[Script, Load], targets: Mapping[Script, Target]
) -> Findings:
    prompts = {each: setting.prompts_for(each) for each in {load, *loads.values()}}
    ours: list[Served] = []
    theirs: dict[Script, list[Served]] = {script: [] for script in loads}
    # The sides take turns, so that other work on the machine weighs on all alike.
    for _ in setting.rounds():
        with TemporaryDirectory(dir=setting.folder) as folder:
            ours.append(serve_demur(load, prompts[load], Path(folder))[1])
        for script, own in loads.items():
            with TemporaryDirectory(dir=setting.folder) as folder:
                chars = ours[-1].judge_prompt_chars
                theirs[script].append(
                    serve_script(script, own, prompts[own], Path(folder), chars)[1]
                )

    yield from _side(setting, "demur", load, ours)
    for script, rounds in theirs.items():
        yield from _side(setting, script.name, loads[script], rounds)
    for script, rounds in theirs.items():
        ratios = (a.calls_per_s / b.calls_per_s for a, b in zip(ours, rounds, strict=True))
        measure = f"demur over {script.name}, {load.in_flight:,} in flight"
        yield setting.found(measure, ratios, "x", targets.get(script))


def _side(setting: Setting, side: str, load: Load, rounds: list[Served]) -> Findings:
    at = f"{side}, {load.in_flight:,} in flight"
    yield setting.found(f"calls a second: {at}", (served.calls_per_s for served in rounds))
    # With no latency the server never holds two calls, so its connections show what is in flight.
    peaks = [served.peak_connections for served in rounds]
    yield setting.found(f"peak connections: {at}", peaks)
    if median(peaks) < FILLED_SHARE * load.in_flight:
        yield f"The server never saw {side} use all {load.in_flight:,} slots."
    yield from server_doubts(side, rounds)
