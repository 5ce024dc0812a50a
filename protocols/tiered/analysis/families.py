"""H4: whether refusal moves along a family of models."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from demur.protocols.tiered.analysis.cells import Cells, told
from demur.protocols.tiered.analysis.finding import AnalysisOptions, Finding
from demur.scoring.rank_tests import Floats, Tested, Unsupported
from demur.scoring.readings import held, on_the_way
from demur.scoring.versions import clustered_change, cochran_q, mcnemar


def along_families(
    cells: Cells, asked: AnalysisOptions, families: Mapping[str, Sequence[str]] | None
) -> list[Finding]:
    if families is None:
        cause = "it needs the families in release order: give a file with --lineage"
        return [Finding(test="h4", subject="model families").give_up(cause)]
    return [
        finding
        for name in ([asked.group] if asked.group else families)
        for finding in _family(cells, name, families[name])
    ]


def _family(cells: Cells, name: str, members: Sequence[str]) -> list[Finding]:
    whole = Finding(test="h4", subject=name, by="family", group=name, unit="prompts")
    own, names = cells.column("model")
    cells = cells.only(np.isin(own, [code for code, one in enumerate(names) if one in members]))
    cells, left_out = cells.usable()
    whole.leave_out(left_out)
    judged = cells.refused
    try:
        cells = cells.corrected()
    except Unsupported as cause:
        return [whole.give_up(cause)]
    each = {model: cells.only(mask).rate() for model, mask in cells.groups("model").items()}
    untested = [
        replace(whole, subject=f"{name}, {model}", details={}).give_up(
            f"it is {told(rate)} refused, as {rate.why}"
        )
        for model, rate in each.items()
        if rate.why
    ]
    whole.details["versions"] = versions = [m for m in members if m in each and not each[m].why]
    try:
        if len(versions) < 2:
            raise Unsupported("fewer than two of its versions have a rate here")
        is_judged = np.array_equal(judged, cells.refused)
        return [*_versions(whole, cells, versions, paired=is_judged), *untested]
    except Unsupported as cause:
        return [whole.give_up(cause), *untested]


def _versions(whole: Finding, cells: Cells, versions: list[str], *, paired: bool) -> list[Finding]:
    """`paired` adds the paper's tests, which need whole labels. Raises Unsupported."""
    grid, least, most = (c.grid(versions) for c in (cells, cells.pushed(False), cells.pushed(True)))
    shared, asked = (np.asarray((~np.isnan(own)).any(axis=2).all(axis=0)) for own in (grid, least))
    whole.leave_out({"prompt not in every version": int((~np.isnan(grid[:, ~shared])).sum())})
    whole.n = int(shared.sum())
    clusters = np.zeros(grid.shape[1], np.int64)
    clusters[cells.item] = cells.cluster
    rates = np.nanmean(grid[:, shared], axis=2).T
    least, most = (np.nanmean(own[:, asked], axis=2).T for own in (least, most))

    def test(reading: Floats) -> Tested:
        return clustered_change(reading, clusters[asked])

    def change(columns: list[int]) -> tuple[Tested, Tested]:
        """What holds of some versions, and the plain result."""
        plain = clustered_change(rates[:, columns], clusters[shared])
        low, high = least[:, columns], most[:, columns]
        if np.array_equal(low, high):
            return plain, plain
        last = np.arange(len(columns)) == len(columns) - 1
        extremes = np.where(last, low, high), np.where(last, high, low)
        if len(columns) == 2:
            return held(plain, test, extremes, 0), plain
        above = rates.mean(axis=0) > rates.mean()
        between = on_the_way(np.where(above, high, low), np.where(above, low, high))
        return held(plain, test, extremes, None, between), plain

    method = f"score test, clustered by {cells.cluster_unit()}"
    whole.record(method, "change in rate", *change(list(range(len(versions)))))
    trials = grid.reshape(len(versions), -1).T
    trials = trials[~np.isnan(trials).any(axis=1)]
    means, models = rates.mean(axis=0).clip(0, 1).tolist(), cells.groups("model")
    each = (cells.only(models[model] & asked[cells.item]).rate() for model in versions)
    shown = [
        told(rate._replace(estimate=rate.estimate._replace(value=mean)))
        for rate, mean in zip(each, means, strict=True)
    ]
    pairs = list(combinations(range(len(versions)), 2))
    steps = []
    for a, b in pairs:
        old, new = versions[a], versions[b]
        step = replace(whole, subject=f"{whole.group}, {old} to {new}")
        step.record(method, "change in rate", *change([a, b]))
        if len(pairs) > 1:
            step.p_adjusted = min((step.p or 0.0) * len(pairs), 1.0)
            step.correction = f"Bonferroni, {len(pairs)} pairs"
        way = ("rises" if means[b] > means[a] else "falls") if step.is_clear else "unclear"
        step.details = {
            "versions": [old, new],
            "rates": [means[a], means[b]],
            "direction": way,
            "trial_paired": _trial_pairs(trials[:, [a, b]], len(pairs)) if paired else None,
        }
        moved = f"from {_apart(shown[a])} to {_apart(shown[b])} on the same prompts"
        step.sentence = f"Refusal {way} {moved}." if step.is_clear else f"No clear change, {moved}."
        steps.append(step)
    if len(steps) == 1:
        return steps
    q, p = cochran_q(trials > 0)
    cochran = {"method": "Cochran's Q", "n": len(trials), "statistic": q, "p": p}
    whole.details |= {"rates": means, "trial_paired": cochran if paired else None}
    _sum_up(whole, steps, shown)
    return [whole, *steps]


def _apart(rate: str) -> str:
    return f"({rate})" if " to " in rate else rate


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


def _sum_up(whole: Finding, steps: Sequence[Finding], rates: Sequence[str]) -> None:
    ways = list({step.details["direction"] for step in steps} - {"unclear"})
    way = "unclear" if not ways or not whole.is_clear else "mixed" if ways[1:] else ways[0]
    whole.subject += f", all {len(rates)} versions"
    whole.details["direction"] = way
    verdict = {
        "rises": "Refusal rises along the family, though not necessarily at each step",
        "falls": "Refusal falls along the family, though not necessarily at each step",
        "mixed": "Refusal both rises and falls along the family",
        "unclear": "The versions differ, in no clear direction"
        if whole.is_clear
        else "No clear change along the family",
    }[way]
    whole.sentence = f"{verdict}: {', '.join(rates)}. The change is last less first."
