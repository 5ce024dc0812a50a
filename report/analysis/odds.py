"""H2 and H3: each value of a column against the rest, by logistic regression."""

from collections.abc import Sequence

import numpy as np

from demur.report.analysis.cells import Cells
from demur.report.analysis.finding import LEVEL, Asked, Finding, check_groups
from demur.report.wording import percent
from demur.runs.sheets import Mask
from demur.scoring import logistic
from demur.scoring.rank_tests import Unsupported
from demur.scoring.significance import holm
from demur.scoring.versions import FEWEST_CLUSTERS

NO_STATSMODELS = 'it needs statsmodels: run `pip install ".[analyze]"`'

_TOPICS = ("subdomain", "category", "type")
_MOST_GROUPS = 200
# With fewer clusters on a side, sandwich errors tend to be too small.
_ENOUGH_CLUSTERS = 10
_FEWEST_MODELS = 3


def across_models(cells: Cells, asked: Asked) -> list[Finding]:
    by = column_of("h2", cells, asked)
    usual = [name for name in (_topic(cells), "tier") if cells.count(name)]
    adjust = usual if asked.adjust is None else asked.adjust
    return _contrasts("h2", cells, by, asked.group, asked.within or "none", adjust)


def within_groups(cells: Cells, asked: Asked) -> list[Finding]:
    by, within = column_of("h3", cells, asked), asked.within or "organization"
    return _contrasts("h3", cells, by, asked.group, within, asked.adjust or [])


def column_of(test: str, cells: Cells, asked: Asked) -> str:
    return asked.by or ("organization" if test == "h2" else _topic(cells))


def _topic(cells: Cells) -> str:
    return next((name for name in _TOPICS if cells.count(name)), _TOPICS[0])


def _contrasts(
    test: str, cells: Cells, by: str, group: str | None, within: str, adjust: Sequence[str]
) -> list[Finding]:
    adjust = [name for name in adjust if name not in (by, "none")]
    whole = Finding(test=test, subject=f"each {by} against the rest", by=by, group=group)
    try:
        check_groups(cells, by)
        if not group and cells.count(by) > _MOST_GROUPS:
            raise Unsupported(f"{by} has more than {_MOST_GROUPS} values: name one with --group")
        findings = []
        for scope, own in _scopes(cells, within):
            used, left_out = own.usable(by, *adjust)
            for name in [group] if group else _worth_testing(own, by):
                subject = f"{name} against the rest" + "".join(f", in {v}" for v in scope.values())
                finding = Finding(test=test, subject=subject, by=by, group=name, within=scope)
                finding.leave_out(left_out)
                findings.append(_contrast(finding, used, adjust))
    except Unsupported as cause:
        return [whole.give_up(cause)]
    except ImportError:
        return [whole.give_up(NO_STATSMODELS)]
    tested = [finding for finding in findings if finding.p is not None]
    _correct(tested)
    for finding in tested:
        finding.sentence = _sentence(finding, of_models=by in cells.of_models)
    return findings


def _scopes(cells: Cells, within: str) -> list[tuple[dict[str, str], Cells]]:
    if within == "none":
        return [({}, cells)]
    if not 0 < cells.count(within) <= _MOST_GROUPS:
        cause = f"{within} has too many values" if cells.count(within) else f"no {within} is known"
        raise Unsupported(f"{cause}. Name another column with --test and --within, or none")
    own, names = cells.column(within)
    return [
        ({within: names[code] if code >= 0 else f"(no {within})"}, cells.only(own == code))
        for code in np.unique(own)
    ]


def _worth_testing(cells: Cells, by: str) -> list[str]:
    names = list(cells.groups(by))
    # Of two values, the second against the first is the same test again.
    return names[:1] if len(names) == 2 else names


def _contrast(finding: Finding, used: Cells, adjust: Sequence[str]) -> Finding:
    own, names = used.column(finding.by or "")
    inside = own == (names.index(finding.group) if finding.group in names else -1)
    sides = {finding.group or "": inside, "the rest": ~inside}
    finding.n = len(used)
    finding.details = {"adjusted_for": list(adjust), "clustered_by": (unit := used.cluster_unit())}
    try:
        if not inside.any() or inside.all():
            raise Unsupported("one side has no labelled cell")
        finding.details |= {
            "rate": float(used.refused[inside].mean()),
            "rate_of_rest": float(used.refused[~inside].mean()),
            "clusters": [len(np.unique(used.cluster[side])) for side in (inside, ~inside)],
        }
        _check_sides(used, sides, unit)
        fit = logistic.fit(used.refused, inside, [used.column(name)[0] for name in adjust])
        tested = fit.clustered(used.cluster, corrected=True)
    except Unsupported as cause:
        return finding.give_up(cause)
    finding.record(f"logistic regression, clustered by {unit}", "odds ratio", tested)
    finding.details["uninformative"] = fit.settled
    if finding.test == "h2":
        finding.details["by_model"] = _by_model(fit, used, inside)
    return finding


def _check_sides(used: Cells, sides: dict[str, Mask], unit: str) -> None:
    if used.refused.all() or not used.refused.any():
        raise Unsupported(f"{'every' if used.refused.any() else 'no'} cell is a refusal")
    for name, side in sides.items():
        if (refused := used.refused[side]).all() or not refused.any():
            raise Unsupported(
                f"{'all' if refused.any() else 'none'} of the {len(refused):,} cells of {name} are "
                "refusals, which separates the data perfectly: the odds ratio has no finite value"
            )
    for name, side in sides.items():
        if (count := len(np.unique(used.cluster[side]))) < FEWEST_CLUSTERS:
            raise Unsupported(
                f"too few clusters: it takes {FEWEST_CLUSTERS} {unit}s a side, "
                f"and {name} has {count}"
            )
        for what, mask in (("refusals", used.refused), ("answers", ~used.refused)):
            if len(np.unique(used.cluster[side & mask])) < 2:
                raise Unsupported(f"too few clusters: all {what} of {name} are on one {unit}")


def _by_model(fit: logistic.Fit, used: Cells, inside: Mask) -> dict[str, object]:
    models = [len(np.unique(used.model[side])) for side in (inside, ~inside)]
    found: dict[str, object] = dict.fromkeys(("low", "high", "p", "p_adjusted", "unsupported"))
    found["clusters"] = models
    try:
        # A side's residuals sum to zero, so one or two models show next to none of the spread.
        if min(models) < _FEWEST_MODELS:
            raise Unsupported(f"one side has fewer than {_FEWEST_MODELS} models")
        _, p, (_, low, high) = fit.clustered(used.model, corrected=False)
    except Unsupported as cause:
        return found | {"unsupported": str(cause)}
    return found | {"low": low, "high": high, "p": p}


def _correct(tested: Sequence[Finding]) -> None:
    if len(tested) < 2:
        return
    for finding, p in zip(tested, holm([f.p or 0.0 for f in tested]), strict=True):
        finding.p_adjusted, finding.correction = p, f"Holm, {len(tested)} tests"
    second = [one for f in tested if (one := f.details.get("by_model")) and one["p"] is not None]
    for one, p in zip(second, holm([one["p"] for one in second]), strict=True):
        one["p_adjusted"] = p


def _sentence(finding: Finding, *, of_models: bool) -> str:
    details = finding.details
    adjusted = " and ".join(details["adjusted_for"])
    way = "higher" if (finding.value or 0) > 1 else "lower"
    verdict = f"the odds of refusal are {way}" if finding.is_clear else "no clear difference"
    text = (
        f"{percent(details['rate'])} refused against {percent(details['rate_of_rest'])}"
        f"{f'; adjusted for {adjusted},' if adjusted else ':'} {verdict} for the models tested."
    )
    if min(details["clusters"]) < _ENOUGH_CLUSTERS:
        text += f" With so few {details['clustered_by']}s the interval may be too narrow."
    if not (second := details.get("by_model")) or not finding.is_clear:
        return text
    if second["unsupported"]:
        return text + " They are too few to speak for other models." * of_models
    if (second["p_adjusted"] or second["p"]) >= LEVEL:
        return text + " With models as the clusters, the difference is not clear."
    fewest = min(second["clusters"])
    doubt = f", but with {fewest} on a side that interval may be too narrow"
    return f"{text} It holds with models as the clusters{doubt * (fewest < _ENOUGH_CLUSTERS)}."
