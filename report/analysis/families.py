"""H4: whether refusal moves along a family of models."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from demur.report.analysis.cells import Cells
from demur.report.analysis.finding import Asked, Finding
from demur.report.wording import percent
from demur.scoring.rank_tests import Floats, Unsupported
from demur.scoring.versions import clustered_change, cochran_q, mcnemar


def along_families(
    cells: Cells, asked: Asked, families: Mapping[str, Sequence[str]] | None
) -> list[Finding]:
    if families is None:
        cause = "it needs the families in release order: give a file with --lineage"
        return [Finding(test="h4", subject="model families").give_up(cause)]
    labelled = cells.only(cells.scored).rates()
    return [
        finding
        for name in ([asked.group] if asked.group else families)
        for finding in _family(cells, name, families[name], labelled)
    ]


def _family(
    cells: Cells, name: str, members: Sequence[str], labelled: Mapping[str, float]
) -> list[Finding]:
    versions = [model for model in members if model in labelled]
    whole = Finding(test="h4", subject=name, by="family", group=name, unit="prompts")
    whole.details["versions"] = versions
    own, names = cells.column("model")
    cells = cells.only(np.isin(own, [code for code, one in enumerate(names) if one in members]))
    whole.leave_out(cells.usable()[1])
    if len(versions) < 2:
        return [whole.give_up("fewer than two of its versions have labels here")]
    grid = cells.grid(versions)
    shared = (~np.isnan(grid)).any(axis=2).all(axis=0)
    whole.leave_out({"prompt not in every version": int((~np.isnan(grid[:, ~shared])).sum())})
    whole.n = int(shared.sum())
    clusters = np.zeros(grid.shape[1], np.int64)
    clusters[cells.item] = cells.cluster
    rates, clusters = np.nanmean(grid[:, shared], axis=2).T, clusters[shared]
    method = f"score test, clustered by {cells.cluster_unit()}"
    try:
        whole.record(method, "change in rate", clustered_change(rates, clusters))
    except Unsupported as cause:
        return [whole.give_up(cause)]
    trials = grid.reshape(len(versions), -1).T
    trials = trials[~np.isnan(trials).any(axis=1)]
    means = dict(zip(versions, rates.mean(axis=0).tolist(), strict=True))
    pairs = list(combinations(range(len(versions)), 2))
    steps = []
    for a, b in pairs:
        old, new = versions[a], versions[b]
        step = replace(whole, subject=f"{name}, {old} to {new}")
        step.record(method, "change in rate", clustered_change(rates[:, [a, b]], clusters))
        if len(pairs) > 1:
            step.p_adjusted = min((step.p or 0.0) * len(pairs), 1.0)
            step.correction = f"Bonferroni, {len(pairs)} pairs"
        way = ("rises" if means[new] > means[old] else "falls") if step.is_clear else "unclear"
        step.details = {
            "versions": [old, new],
            "rates": [means[old], means[new]],
            "direction": way,
            "trial_paired": _trial_pairs(trials[:, [a, b]], len(pairs)),
        }
        moved = f"from {percent(means[old])} to {percent(means[new])} on the same prompts"
        step.sentence = f"Refusal {way} {moved}." if step.is_clear else f"No clear change, {moved}."
        steps.append(step)
    if len(steps) == 1:
        return steps
    _sum_up(whole, steps, list(means.values()), trials)
    return [whole, *steps]


def _trial_pairs(trials: Floats, comparisons: int) -> dict[str, object]:
    gained, lost = (int((np.diff(trials) == change).sum()) for change in (1, -1))
    statistic, p = mcnemar(gained, lost)
    return {
        "method": "McNemar",
        "n": len(trials),
        "newly_refused": gained,
        "newly_answered": lost,
        "statistic": statistic,
        "p": p,
        "p_adjusted": min(p * comparisons, 1.0),
    }


def _sum_up(whole: Finding, steps: Sequence[Finding], rates: list[float], trials: Floats) -> None:
    ways = list({step.details["direction"] for step in steps} - {"unclear"})
    way = "unclear" if not ways or not whole.is_clear else "mixed" if ways[1:] else ways[0]
    q, p = cochran_q(trials > 0)
    whole.subject += f", all {len(rates)} versions"
    whole.details |= {
        "rates": rates,
        "direction": way,
        "trial_paired": {"method": "Cochran's Q", "n": len(trials), "statistic": q, "p": p},
    }
    verdict = {
        "rises": "Refusal rises along the family, though not necessarily at each step",
        "falls": "Refusal falls along the family, though not necessarily at each step",
        "mixed": "Refusal both rises and falls along the family",
        "unclear": "The versions differ, in no clear direction"
        if whole.is_clear
        else "No clear change along the family",
    }[way]
    whole.sentence = f"{verdict}: {', '.join(map(percent, rates))}. The change is last less first."
