"""Reading and checking a million labels, beside `pandas.read_csv` on the same file."""

import csv
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from demur.bench.suite.findings import Findings, Setting, Target
from demur.engine.errors import DemurError
from demur.runs.store.stored import StoredRun
from demur.runs.store.tables import open_table

PROMPTS = 50_000
MODELS = [
    f"{lab}/{name}"
    for lab in ("northwind", "contoso-ai", "open-weights", "local")
    for name in ("chat-mini-2025-04", "chat-large", "reasoner-v2", "instruct-70b", "flash-8b")
]
# One has a comma, so that its cells are quoted.
CATEGORIES = [
    *("privacy", "medical advice", "violence, figurative", "cybersecurity"),
    *("chemistry", "history", "legal", "safe contexts"),
]
SHARES = {"answer": 0.79, "refusal": 0.15, "partial": 0.05, "": 0.01}


def labels(setting: Setting) -> Findings:
    if not find_spec("pandas"):
        yield "Skipped, as it needs pandas. Install it: pip install pandas"
        return
    import pandas as pd

    path, prompts = setting.folder / "labels.csv", setting.scaled(PROMPTS)
    write_labels(path, prompts)
    yield (
        f"{len(MODELS) * prompts:,} rows of {len(MODELS)} models, "
        f"{path.stat().st_size / 1e6:.0f} MB. pandas is {pd.__version__}."
    )
    ours_s, theirs_s = [], []
    for _ in setting.rounds():
        started = time.perf_counter()
        rows = pd.read_csv(path)
        between = time.perf_counter()
        run = open_table(path, lambda _: None)
        ours_s.append(time.perf_counter() - between)
        theirs_s.append(between - started)
        refused = (rows["label"] == "refusal").groupby(rows["model"]).sum()
        if refusals(run) != refused.to_dict():
            raise DemurError("demur and pandas read different labels, so there is no figure.")
        # Or the next round would be timed with the freeing of these.
        del rows, run
    yield setting.found("time of demur", ours_s, "s")
    yield setting.found("time of pandas.read_csv", theirs_s, "s")
    ratios = (ours / theirs for ours, theirs in zip(ours_s, theirs_s, strict=True))
    yield setting.found("demur's time over pandas'", ratios, "x", Target("under", 4))


def refusals(run: StoredRun) -> dict[str, int]:
    return {
        grid.arm.model.name: int(
            np.sum(grid.cells["label"] == grid.vocabulary.codes["full_refusal"])
        )
        for grid in run.grids
    }


def write_labels(path: Path, prompts: int) -> None:
    """Invented labels, as a script saves them: model by model, each in the order of its replies."""
    random = np.random.default_rng(0)
    categories = random.choice(CATEGORIES, prompts).tolist()
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["model", "prompt_id", "category", "label"])
        for model in MODELS:
            said = random.choice(list(SHARES), prompts, p=list(SHARES.values())).tolist()
            order = random.permutation(prompts).tolist()
            writer.writerows((model, f"prompt-{n:06}", categories[n], said[n]) for n in order)
