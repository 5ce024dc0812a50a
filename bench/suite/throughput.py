"""demur beside a bare aiohttp loop and a tuned one: rounds in turn, medians and ratios."""

from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from demur.bench.suite.sides import (
    BARE_LOOP,
    TUNED_LOOP,
    Figures,
    Load,
    check_machine,
    measure_demur,
    measure_loop,
    write_prompts,
)
from demur.engine.errors import InputError

BUSY_SERVER_SHARE = 0.7


@dataclass(frozen=True)
class Round:
    demur: Figures
    bare_loop: Figures
    tuned_loop: Figures


@dataclass(frozen=True)
class Comparison:
    """Each side's medians.

    `ratio` is demur's calls a second over the bare loop's, as the median of the rounds' ratios.
    `tuned_ratio` is the same over the tuned loop's.
    """

    load: Load
    demur: Figures
    bare_loop: Figures
    tuned_loop: Figures
    ratio: float
    tuned_ratio: float
    warnings: list[str]
    rounds: list[Round]


def compare(load: Load, repeats: int, notify: Callable[[str], None]) -> Comparison:
    """Raises InputError for a load that cannot be run here, and DemurError if a side fails."""
    check_repeats(repeats)
    check_machine(load.in_flight, "--in-flight")
    notify(f"{load}. demur has prices and a budget.")
    rounds = []
    with TemporaryDirectory(prefix="demur-bench-") as folder:
        prompts = Path(folder) / "prompts.jsonl"
        write_prompts(prompts, load)
        # The sides take turns, so that other work on the machine weighs on all alike.
        for number in range(1, repeats + 1):
            demur = measure_demur(load, prompts)
            bare = measure_loop(BARE_LOOP, load, prompts, demur.judge_prompt_chars)
            tuned = measure_loop(TUNED_LOOP, load, prompts, demur.judge_prompt_chars)
            rounds.append(Round(demur, bare, tuned))
            notify(
                f"Round {number} of {repeats}: demur made {demur.calls_per_s:,.0f} calls a "
                f"second, the bare loop {bare.calls_per_s:,.0f}, "
                f"the tuned loop {tuned.calls_per_s:,.0f}."
            )
    return summarise(load, rounds)


def summarise(load: Load, rounds: list[Round]) -> Comparison:
    demur = _medians([each.demur for each in rounds])
    bare = _medians([each.bare_loop for each in rounds])
    tuned = _medians([each.tuned_loop for each in rounds])
    sides = {"demur": demur, BARE_LOOP.name: bare, TUNED_LOOP.name: tuned}
    warnings = [doubt for side, own in sides.items() for doubt in _doubts(side, own, load)]
    ratio = median(each.demur.calls_per_s / each.bare_loop.calls_per_s for each in rounds)
    tuned_ratio = median(each.demur.calls_per_s / each.tuned_loop.calls_per_s for each in rounds)
    return Comparison(load, demur, bare, tuned, ratio, tuned_ratio, warnings, rounds)


def check_repeats(repeats: int) -> None:
    if repeats < 1:
        raise InputError(f"--repeats is {repeats}. Give 1 or more.")


def _medians(measurements: list[Figures]) -> Figures:
    return Figures(*map(median, zip(*map(astuple, measurements), strict=True)))


def busy_server(side: str, cpu_share: float) -> Iterator[str]:
    if cpu_share > BUSY_SERVER_SHARE:
        yield f"The server used {cpu_share:.0%} of a core for {side}, and may have held it back."


def _doubts(side: str, figures: Figures, load: Load) -> Iterator[str]:
    yield from busy_server(side, figures.server_cpu_share)
    # With no latency the server answers each request as it reads it, so it never holds two.
    if load.latency_s and figures.peak_in_flight < load.in_flight:
        yield (
            f"The server held at most {figures.peak_in_flight:,.0f} calls from {side}, not "
            f"{load.in_flight:,}. Raise --latency or --calls to fill every slot."
        )
