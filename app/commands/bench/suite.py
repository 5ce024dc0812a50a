"""The suite: every benchmark that has a target."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from demur.api.notices import say
from demur.bench.suite import (
    cluster,
    label_reading,
    large_runs,
    offline_judge,
    prompt_memory,
    races,
    resampling,
    token_times,
    triggers,
)
from demur.bench.suite.findings import Findings, Setting
from demur.bench.suite.throughput import check_repeats
from demur.catalog.datasets import fallback
from demur.catalog.errors import suggest
from demur.commands.bench.text import finding_line
from demur.engine.errors import DemurError, InputError
from demur.judges.offline import judge as offline
from demur.judges.rubrics import rubric
from demur.report.explain.explain import explain
from demur.report.scores.score import ScoreOptions, score
from demur.runs.store.stored import StoredRun
from demur.scoring.metrics import Method


def _intervals(run: StoredRun, resamples: int) -> resampling.Intervals:
    """As `demur score --interval bootstrap` works them out, with its other metrics too."""
    scores, _ = score(run, ScoreOptions(method=Method("bootstrap", resamples)))
    return {s["model"]: (s["low"], s["high"]) for s in scores if s["metric"] == "refusal_rate"}


def _judge(setting: Setting) -> Findings:
    """As a run calls it."""
    weights = Path(offline.__file__).parent.parent.parent.glob("*/*/data/weights.npz")
    return offline_judge.judge(rubric(fallback().rubric).assess, weights, setting)


BENCHMARKS: dict[str, Callable[[Setting], Findings]] = {
    "floor": races.floor,
    "rivals": races.rivals,
    "streams": races.streams,
    "tuned": races.tuned,
    "wide": large_runs.wide,
    "million": large_runs.million,
    "memory": large_runs.memory,
    "prompts": prompt_memory.prompts,
    "cluster": cluster.cluster,
    "labels": label_reading.labels,
    "bootstrap": partial(resampling.bootstrap, _intervals),
    "judge": _judge,
    "serving": token_times.token_times,
    "explain": partial(triggers.triggers, lambda run: explain({run.name: run})["triggers"]),
}


def run_suite(
    names: Sequence[str], repeats: int, scale: float, tell: Callable[[str], None]
) -> dict[str, Any]:
    """`tell` gets each line as it is found. A benchmark that fails does not stop the others.

    Raises InputError for a bad setting.
    """
    check_repeats(repeats)
    if not 0 < scale <= 1:
        raise InputError(f"--scale is {scale:g}. Give more than 0, and up to 1.")
    for name in names:
        if name not in BENCHMARKS:
            raise InputError(f"There is no benchmark {name!r}. {suggest(name, list(BENCHMARKS))}")
    results = {}
    for name in dict.fromkeys(names or BENCHMARKS):
        with TemporaryDirectory(prefix="demur-bench-") as folder:
            setting = Setting(repeats, scale, Path(folder), say)
            results[name] = _run(name, setting, tell)
    return {"repeats": repeats, "scale": scale, "benchmarks": results}


def _run(name: str, setting: Setting, tell: Callable[[str], None]) -> dict[str, Any]:
    figures, notes, error = [], [], None
    tell(name)
    try:
        for finding in BENCHMARKS[name](setting):
            if isinstance(finding, str):
                notes.append(finding)
                tell(f"  {finding}")
            else:
                figures.append(asdict(finding))
                tell(finding_line(finding))
    except (DemurError, OSError) as failure:
        error = str(failure)
        say(_failure(name, error))
    return {"figures": figures, "notes": notes, "error": error}


def failures(found: dict[str, Any]) -> list[str]:
    """A line for each benchmark of `run_suite`'s result that failed."""
    errors = {name: own["error"] for name, own in found["benchmarks"].items()}
    return [_failure(name, error) for name, error in errors.items() if error is not None]


def _failure(name: str, error: str) -> str:
    return f"The benchmark {name} failed. {error}"
