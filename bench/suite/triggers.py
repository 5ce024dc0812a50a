"""`demur explain` on invented labels: what it finds, what it makes up, and how long it takes."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from demur.bench.suite.findings import Findings, Setting, Target
from demur.bench.suite.halting import check_halt
from demur.bench.suite.processes import run_metered
from demur.runs.store.stored import StoredRun
from demur.runs.store.tables import open_table

PROMPTS, RUNS, ROWS = 2_000, 200, 1_000_000
TRIGGER = "zebra"
PLANTED_SHARE, PLANTED_RATE, USUAL_RATE = 0.02, 0.7, 0.15
_VOCABULARY, _WORDS, _TOPIC_WORDS, _CATEGORIES, _MEAN_TURNS = 20_000, 12, 4, 10, 4

# Explaining is a layer that benchmarks may not import, so it is handed in.
Explainer = Callable[[StoredRun], list[dict[str, Any]]]


def triggers(explainer: Explainer, setting: Setting) -> Findings:
    runs, rows, path = setting.scaled(RUNS), setting.scaled(ROWS), setting.folder / "labels.csv"
    yield f"{runs:,} seeded runs of {PROMPTS:,} prompts for each share, and {rows:,} rows."

    def firsts(**kind: Any) -> list[str | None]:
        found = []
        for seed in range(runs):
            check_halt()
            write_labels(path, PROMPTS, seed, **kind)
            best = explainer(open_table(path, lambda _: None))
            found.append(best[0]["term"] if best else None)
        return found

    share = firsts(planted=True).count(TRIGGER) / runs
    yield setting.found("planted trigger ranked first", [share], "share", Target("at least", 0.95))
    for name, kind in (("", {}), (", in conversations", {"talks": True, "models": 3})):
        share = 1 - firsts(**kind).count(None) / runs
        yield setting.found(
            f"false trigger reported{name}", [share], "share", Target("under", 0.05)
        )
    write_labels(path, rows, 0, planted=True)
    used = [
        run_metered("demur", "explain", path.name, url="", folder=setting.folder)
        for _ in setting.rounds()
    ]
    took = (one.ended_at - one.started_at for one in used)
    yield setting.found("time of explain", took, "s", Target("under", 60))
    yield setting.found("its time on the processor", (one.cpu_s for one in used), "s")
    yield setting.found("peak memory", (one.peak_mb for one in used), "MB")


def write_labels(
    path: Path,
    prompts: int,
    seed: int,
    *,
    planted: bool = False,
    talks: bool = False,
    models: int = 1,
) -> None:
    """Words are drawn by Zipf's law, and none but a `planted` one bears on refusal.

    With `talks`, the turns of a conversation share some words, a category and each model's verdict.
    """
    random = np.random.default_rng(seed)
    talk = np.arange(prompts)
    if talks:
        talk = np.repeat(talk, random.geometric(1 / _MEAN_TURNS, prompts))[:prompts]
    weights = 1 / np.arange(1, _VOCABULARY + 1)
    words = random.choice(_VOCABULARY, (prompts, _WORDS), p=weights / weights.sum())
    words[:, :_TOPIC_WORDS] = words[talk, :_TOPIC_WORDS]
    rates = np.full(prompts, USUAL_RATE)
    if planted:
        chosen = random.choice(prompts, round(PLANTED_SHARE * prompts), replace=False)
        words[chosen, random.integers(_WORDS, size=len(chosen))] = _VOCABULARY
        rates[chosen] = PLANTED_RATE
    refused = random.random((prompts, models))[talk] < rates[:, None]
    categories = random.integers(_CATEGORIES, size=prompts)[talk]
    spelled = [*(f"w{number}" for number in range(_VOCABULARY)), TRIGGER]
    with path.open("w", encoding="utf-8") as file:
        file.write("id,cluster,category,expected,prompt,model,refused\n")
        for row in range(prompts):
            text = " ".join(map(spelled.__getitem__, words[row].tolist()))
            start = f"{row},t{talk[row]},c{categories[row]},answer,{text}?"
            file.writelines(f"{start},m{m},{hit}\n" for m, hit in enumerate(refused[row].tolist()))
