"""The tables and the figure of `bench --model`."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from demur.api.notices import say
from demur.bench.serving.endpoint import Survey
from demur.bench.serving.steps import FOR_P99, PERCENTS, Step
from demur.engine.errors import WriteError
from demur.report.text.blocks import Block, Line, Table

ENDINGS = {
    "levelled": "The rate stopped rising.",
    "max_concurrency": "It reached --max-concurrency, and a higher one may be faster.",
    "budget": "It reached the budget, and a higher concurrency may be faster.",
    "errors": "It ended at the first step that could not be finished.",
    "interrupted": "It was interrupted.",
}
NAMES = {
    "ttft": "first token",
    "first_answer": "first answer",
    "inter_token": "between tokens",
    "latency": "latency",
}
_HEADERS = {"ttft": "TTFT", "first_answer": "answer", "inter_token": "ITL", "latency": "latency"}
FIGURE = "throughput-against-latency"
# The header, the field and its form. A column with no figure in it is left out.
_RATES = (
    ("cells", "cells", "{:,}"),
    ("cells/s", "cells_per_s", "{:,.2f}"),
    ("tokens/s", "output_tokens_per_s", "{:,.1f}"),
    ("in bounds", "good_share", "{:.1%}"),
    ("goodput/s", "goodput_per_s", "{:,.2f}"),
    ("retries", "retries", "{:,}"),
    ("429s", "throttled", "{:,}"),
    ("errors", "errors", "{:,}"),
)


def survey_blocks(
    found: Survey, figures: Sequence[str], *, free: bool, doubled: bool
) -> Iterator[Block]:
    steps = found.steps
    columns = [one for one in _RATES if any(getattr(s, one[1]) is not None for s in steps)]
    rows = [[_name(s), *(_figure(form, getattr(s, f)) for _, f, form in columns)] for s in steps]
    header = ["concurrency", *(title for title, _, _ in columns)]
    yield Table(f"{found.model}: throughput", header, rows)
    if measures := _measured(steps):
        header = [f"{_HEADERS[m]} p50" if p == 50 else f"p{p}" for m in measures for p in PERCENTS]
        rows = [[_name(s), *(_time(s, m, p) for m in measures for p in PERCENTS)] for s in steps]
        spelled = ", ".join(f"{_HEADERS[m]}: {NAMES[m]}" for m in measures if m != "latency")
        yield Table(
            "Milliseconds" + f" ({spelled})" * bool(spelled), ["concurrency", *header], rows
        )
    if any(step.too_few_for_p99 for step in steps):
        yield Line(f"* Only the slowest call: a p99 needs --cells {FOR_P99} or more.", "dim")
    yield from map(Line, _conclusions(found, free=free, doubled=doubled))
    yield Line(f"The replies are in {found.folder}.")
    if figures:
        yield Line(f"Figure: {figures[0]}")
    if found.simulated:
        yield Line("These figures are of the simulator, not of a real model.")


def save_figure(found: Survey, folder: Path) -> list[str]:
    """The files that were written. There are none without a finished step."""
    from demur.report.figures.drawing import Drawing
    from demur.report.figures.serving import Curves, throughput_against_latency

    steps = [step for step in found.steps if step.whole and step.latency_p50_ms is not None]
    if not steps:
        return []
    tokens = all(step.output_tokens_per_s for step in steps)
    panels = [
        Curves(
            f"{NAMES[measure].capitalize()} (ms)",
            {f"p{percent}": [step.ms(measure, percent) for step in steps] for percent in (50, 90)},
            found.bounds_ms.get(measure),
        )
        for measure in sorted(_measured(steps), key=lambda measure: measure != "latency")
    ]
    draw = partial(
        throughput_against_latency,
        "Output tokens a second" if tokens else "Calls a second",
        [(step.output_tokens_per_s if tokens else step.calls_per_s) or 0 for step in steps],
        [step.concurrency for step in steps],
        panels,
    )
    title = f"{found.model}: throughput against latency"
    paths = [folder / f"{FIGURE}.{kind}" for kind in ("png", "svg")]
    try:
        Drawing(FIGURE, title, title, (), draw, found.simulated).save(*paths)
    except WriteError as error:
        say(f"Warning: {error}")
        return []
    return list(map(str, paths))


def _conclusions(found: Survey, *, free: bool, doubled: bool) -> Iterator[str]:
    if (last := found.steps[-1]).mean_input_tokens is not None:
        cached = f" ({last.cached_input_share:.0%} cached)" if last.cached_input_share else ""
        yield (
            f"In the last step, a mean call read {last.mean_input_tokens:,.0f} tokens{cached} "
            f"and wrote {last.mean_output_tokens:,.0f}."
        )
    if doubled or found.ended != "max_concurrency":
        yield ENDINGS[found.ended]
    if found.best_concurrency is None:
        yield "No step was finished, so there is no best setting."
    elif doubled or found.steps[1:]:
        yield f"Best setting: --concurrency {found.best_concurrency}"
    bounds = " and ".join(f"{NAMES[name]} {ms:,g} ms" for name, ms in found.bounds_ms.items())
    if found.best_goodput_concurrency:
        yield f"Best goodput within {bounds}: --concurrency {found.best_goodput_concurrency}"
    elif any(step.whole and step.good_share is not None for step in found.steps):
        yield f"No call kept within {bounds}."
    elif bounds:
        yield f"Goodput within {bounds} could not be measured."
    if free:
        yield "Cost: nothing."
    else:
        yield f"Cost per 1,000 cells: {_figure('${:,.4f}', found.cost_per_1000_cells_usd)}"
        yield f"Spent: {_figure('${:,.4f}', found.cost_usd)}"


def _measured(steps: Sequence[Step]) -> list[str]:
    """The first answer is shown only where thoughts came before it."""
    found = [m for m in NAMES if any(step.ms(m, 50) is not None for step in steps)]
    pairs = ((s.ms("ttft", p), s.ms("first_answer", p)) for s in steps for p in PERCENTS)
    thinks = any(first != answer for first, answer in pairs)
    return [measure for measure in found if thinks or measure != "first_answer"]


def _name(step: Step) -> str:
    return f"{step.concurrency}{'' if step.whole else ' (unfinished)'}"


def _time(step: Step, measure: str, percent: int) -> str:
    if (ms := step.ms(measure, percent)) is None:
        return "failed" if step.failed else "unknown"
    mark = "" if percent != 99 else "*" if step.too_few_for_p99 else " "
    return f"{ms:,.{1 if measure == 'inter_token' else 0}f}{mark}"


def _figure(form: str, value: float | None) -> str:
    return "unknown" if value is None else form.format(value)
