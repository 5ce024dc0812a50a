"""demur's bootstrap beside a pandas loop, from one table of labels in memory to intervals."""

import time
from collections.abc import Callable
from importlib.util import find_spec
from math import sqrt
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from demur.bench.suite.findings import Findings, Setting, Target
from demur.engine.errors import DemurError
from demur.runs.store.stored import StoredRun
from demur.runs.store.tables import open_table

if TYPE_CHECKING:
    from pandas import DataFrame

MODELS = 20
PROMPTS = 50_000
FEWEST_PROMPTS = 200
RESAMPLES = 1_000
PANDAS_STOPS_AFTER_S = 30
# The 2.5% point of B normal draws has a standard error of 2.67 / sqrt(B) standard deviations,
# and a 95% interval is 3.92 of those wide.
_BOUND_ERROR = 2.67 / 3.92
_ERRORS_ALLOWED = 5

# Each model's interval for its refusal rate.
Intervals = dict[str, tuple[float, float]]
# Scoring is a layer that benchmarks may not import, so it is handed in.
Scorer = Callable[[StoredRun, int], Intervals]


def bootstrap(scorer: Scorer, setting: Setting) -> Findings:
    if not find_spec("pandas"):
        yield "Skipped, as it needs pandas. Install it: pip install pandas"
        return
    import pandas as pd

    prompts = max(FEWEST_PROMPTS, setting.scaled(PROMPTS))
    yield f"{RESAMPLES:,} resamples, {MODELS} models, {MODELS * prompts:,} rows."
    path = setting.folder / "labels.csv"
    _write_labels(path, prompts)
    run, rows = open_table(path, setting.notify), pd.read_csv(path, dtype="category")

    ours_s, theirs_s, gaps = [], [], []
    for _ in setting.rounds():
        started = time.perf_counter()
        ours = scorer(run, RESAMPLES)
        between = time.perf_counter()
        theirs, done = pandas_loop(rows, RESAMPLES, between + PANDAS_STOPS_AFTER_S)
        theirs_s.append((time.perf_counter() - between) * RESAMPLES / done)
        ours_s.append(between - started)
        gaps.append(check_agreement(ours, theirs, done))
        if done < RESAMPLES:
            yield f"pandas was stopped after {done:,} resamples, and its time is scaled up."
    yield setting.found("time of demur", ours_s, "s")
    yield setting.found("time of the pandas loop", theirs_s, "s")
    yield setting.found("largest gap between their bounds, over the width", gaps, "share")
    ratios = (theirs / ours for ours, theirs in zip(ours_s, theirs_s, strict=True))
    yield setting.found("demur's speed over the pandas loop's", ratios, "x", Target("at least", 20))


def pandas_loop(rows: "DataFrame", resamples: int, deadline: float) -> tuple[Intervals, int]:
    """The intervals, and the resamples that were done by the deadline."""
    import pandas as pd

    refused = rows["label"] == "direct_refusal"
    table = pd.DataFrame({"model": rows["model"], "refused": refused})
    # Each prompt has a row for every model. Taking rows by position is far faster than `.loc`.
    rows_of_prompt = np.argsort(rows["id"].cat.codes.to_numpy(), kind="stable").reshape(
        rows["id"].nunique(), -1
    )
    random = np.random.default_rng(1)
    rates = []
    for _ in range(resamples):
        drawn = random.integers(len(rows_of_prompt), size=len(rows_of_prompt))
        sample = table.take(rows_of_prompt[drawn].ravel())
        rates.append(sample.groupby("model", observed=True)["refused"].mean())
        if time.perf_counter() > deadline:
            break
    bounds = pd.DataFrame(rates).quantile([0.025, 0.975])
    return {str(model): (own.iloc[0], own.iloc[1]) for model, own in bounds.items()}, len(rates)


def check_agreement(ours: Intervals, theirs: Intervals, their_resamples: int) -> float:
    """The largest gap between two bounds, in widths. Raises DemurError if it is beyond noise."""
    if ours.keys() != theirs.keys():
        raise DemurError("demur and pandas scored different models, so there is no figure.")
    gap = max(
        float(abs(own - other) / (high - low))
        for model, (low, high) in ours.items()
        for own, other in zip((low, high), theirs[model], strict=True)
    )
    allowed = _ERRORS_ALLOWED * _BOUND_ERROR * sqrt(1 / RESAMPLES + 1 / their_resamples)
    if gap > allowed:
        raise DemurError(
            f"A bound from demur and one from pandas differ by {gap:.0%} of the interval, and "
            f"chance explains up to {allowed:.0%}. So there is no figure."
        )
    return gap


def _write_labels(path: Path, prompts: int) -> None:
    """Invented labels. Prompts differ in how often they are refused, and so do models."""
    random = np.random.default_rng(0)
    chance = np.outer(random.random(prompts), np.linspace(0.4, 1, MODELS))
    with path.open("w", encoding="utf-8") as file:
        file.write("bench,id,model,trial,label\n")
        for prompt, row in enumerate((random.random(chance.shape) < chance).tolist()):
            for model, refused in enumerate(row):
                label = "direct_refusal" if refused else "direct_answer"
                file.write(f"over-refusal,{prompt},m{model},0,{label}\n")
