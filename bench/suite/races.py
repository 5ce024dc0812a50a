"""demur beside other ways to do the same sweep, with no latency."""

from dataclasses import replace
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
STREAMED_CALLS = 6_000
WIDE_CALLS = 50_000
WIDE_IN_FLIGHT = 5_000
# Enough that warming up counts for little, and few enough to end within seconds.
FEWER_CALLS = {SDK_LOOP: 6_000, INSPECT: 3_000}
NEEDS = {SDK_LOOP: ("openai",), INSPECT: ("inspect_ai", "openai")}
FILLED_SHARE = 0.95


def floor(setting: Setting) -> Findings:
    load = _load(setting, CALLS)
    yield from _beside_loops(setting, load, {BARE_LOOP: 0.9})
    yield from _beside_loops(setting, replace(load, https=False), {BARE_LOOP: 0.8})


def streams(setting: Setting) -> Findings:
    load = replace(_load(setting, STREAMED_CALLS), stream=True)
    return _beside_loops(setting, load, {BARE_LOOP: 0.9})


def tuned(setting: Setting) -> Findings:
    """Without TLS, since thousands of handshakes would outweigh the calls on both sides."""
    load = replace(_load(setting, WIDE_CALLS, setting.scaled(WIDE_IN_FLIGHT)), https=False)
    return _race(setting, load, {TUNED_LOOP: load}, {TUNED_LOOP: 0.8})


def rivals(setting: Setting) -> Findings:
    loads = {}
    for script, calls in FEWER_CALLS.items():
        if missing := [name.replace("_", "-") for name in NEEDS[script] if not find_spec(name)]:
            yield f"Skipped {script.name}. Install it: pip install {' '.join(missing)}"
        else:
            loads[script] = _load(setting, calls)
    if loads:
        yield from _race(setting, _load(setting, CALLS), loads, {INSPECT: 35})


def _load(setting: Setting, calls: int, in_flight: int = IN_FLIGHT) -> Load:
    """Scaled down, each slot still makes two calls."""
    calls = setting.scaled(calls, 4)
    return Load(calls, min(in_flight, calls // 2))


def _beside_loops(setting: Setting, load: Load, targets: dict[Script, float]) -> Findings:
    return _race(setting, load, {BARE_LOOP: load, TUNED_LOOP: load}, targets)


def _race(
    setting: Setting, load: Load, loads: dict[Script, Load], targets: dict[Script, float]
) -> Findings:
    """`targets` holds the least that demur's rate should be, over that of a script."""
    yield f"{load}. demur has prices and a budget."
    for script, own in loads.items():
        if own != load:
            yield f"Being slower, {script.name} makes only the first {own.calls:,}."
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
        target = Target("at least", targets[script]) if script in targets else None
        yield setting.found(f"demur over {script.name}, {load.scheme}", ratios, "x", target)


def _side(setting: Setting, side: str, load: Load, rounds: list[Served]) -> Findings:
    rates = (served.calls_per_s for served in rounds)
    yield setting.found(f"calls a second: {side}, {load.scheme}", rates)
    # With no latency the server never holds two calls, so its connections show what is in flight.
    peak = median(served.peak_connections for served in rounds)
    if peak < FILLED_SHARE * load.in_flight:
        yield f"The server saw {side} use only {peak:,.0f} of its {load.in_flight:,} connections."
    yield from server_doubts(side, rounds)
