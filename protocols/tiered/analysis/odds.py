"""H2 and H3: each value of a column against the rest, by logistic regression."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from demur.protocols.tiered.analysis.cells import Cells, told
from demur.protocols.tiered.analysis.finding import (
    LEVEL,
    AnalysisOptions,
    Finding,
    check_groups,
    summary,
)
from demur.report.scores.groups import Column
from demur.runs.store.grid import Mask
from demur.scoring import logistic, triggers
from demur.scoring.estimates import Assessed
from demur.scoring.intervals import mover_difference
from demur.scoring.rank_tests import Tested, Unsupported
from demur.scoring.readings import held
from demur.scoring.significance import holm
from demur.scoring.versions import FEWEST_CLUSTERS

NO_STATSMODELS = 'it needs statsmodels: run `pip install ".[analyze]"`'

_TOPICS = ("subdomain", "category", "type")
_MOST_GROUPS = 200
_FEWEST_MODELS = 3
_DIFFERENCE = "difference in rates"


def across_models(cells: Cells, asked: AnalysisOptions) -> list[Finding]:
    by = column_of("h2", cells, asked)
    usual = [name for name in (_topic(cells), "tier") if cells.count(name)]
    adjust = usual if asked.adjust is None else asked.adjust
    return _contrasts("h2", cells, by, asked.group, asked.within or "none", adjust)


def within_groups(cells: Cells, asked: AnalysisOptions) -> list[Finding]:
    by, within = column_of("h3", cells, asked), asked.within or "organization"
    return _contrasts("h3", cells, by, asked.group, within, asked.adjust or [])


def column_of(test: str, cells: Cells, asked: AnalysisOptions) -> str:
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
        finding.sentence += _verdict(finding, of_models=by in cells.of_models)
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
    finding.n = int(used.scored.sum())
    finding.details = {"adjusted_for": list(adjust), "clustered_by": (unit := used.cluster_unit())}
    try:
        if not inside.any() or inside.all():
            raise Unsupported("one side has no labelled cell")
        used = used.corrected(inside)
        rates = [used.only(side).rate() for side in sides.values()]
        for name, rate in zip(sides, rates, strict=True):
            if rate.why:
                raise Unsupported(f"{name} is {told(rate)} refused, as {rate.why}")
        finding.details |= {
            "rate": rates[0].estimate.value,
            "rate_of_rest": rates[1].estimate.value,
            "clusters": _clusters(used.cluster, used, inside),
        }
        if extremes := _extremes(used, sides):
            return _separated(finding, used, inside, rates, extremes)
        _check_sides(used, sides, unit)
        odds = _Odds(used, inside, adjust)
        tested = odds.tested(used.cluster, corrected=True)
    except Unsupported as cause:
        return finding.give_up(cause)
    finding.record(f"logistic regression, clustered by {unit}", "odds ratio", *tested)
    finding.sentence = f"{told(rates[0])} refused against {told(rates[1])}"
    finding.details["uninformative"] = odds.fit(0).settled
    if finding.test == "h2":
        finding.details["by_model"] = _by_model(odds, used, inside)
    return finding


class _Odds:
    """The regression on the scored cells (0), and with the group at each extreme (-1 and 1)."""

    def __init__(self, used: Cells, inside: Mask, adjust: Sequence[str]) -> None:
        self._used, self._inside = used, inside

        def fit(end: int) -> logistic.Fit:
            cells = used.pushed(inside == (end > 0)) if end else used
            own = cells.only(cells.scored)
            covariates = [own.column(name)[0] for name in adjust]
            return logistic.fit(own.refused, inside[cells.scored], covariates)

        self.fit = cache(fit)

    def tested(self, clusters: Column, *, corrected: bool) -> tuple[Tested, Tested]:
        """What holds, and the plain result."""
        used = self._used
        fewest = min(_clusters(clusters, used, self._inside))

        def test(end: int) -> Tested:
            own = clusters if end else clusters[used.scored]
            return self.fit(end).clustered(own, corrected=corrected, fewest=fewest)

        plain = self.fit(0).clustered(clusters[used.scored], corrected=corrected)
        return held(test(0), test, (-1, 1), 1) if used.is_open else test(0), plain


def _clusters(clusters: Column, used: Cells, inside: Mask) -> list[int]:
    return [len(np.unique(clusters[side & used.scored])) for side in (inside, ~inside)]


def _extremes(used: Cells, sides: dict[str, Mask]) -> list[str]:
    """A phrase for each side that is always or never refused. Raises Unsupported."""
    if not 0 < (rate := used.refused[used.scored].mean()) < 1:
        raise Unsupported(f"{'every' if rate > 0 else 'no'} scored cell is a refusal")
    rates = {name: used.refused[side & used.scored].mean() for name, side in sides.items()}
    return [
        f"{'all' if rate > 0 else 'none'} of the {(sides[name] & used.scored).sum():,} scored "
        f"cells of {name} are refusals"
        for name, rate in rates.items()
        if not 0 < rate < 1
    ]


def _separated(
    finding: Finding, used: Cells, inside: Mask, rates: Sequence[Assessed], extremes: list[str]
) -> Finding:
    """The odds ratio has no finite value, so the rates are tested as `explain` tests a term."""
    least, most = (used.pushed(up).refused for up in (False, True))
    outcomes = triggers.Outcomes(np.ones(len(inside)), least, most, used.cluster)
    difference = mover_difference(rates[0].estimate, rates[1].estimate)
    tested = Tested(difference.value or 0.0, triggers.two_sided_p(inside, outcomes), difference)
    unit = finding.details["clustered_by"]
    finding.record(f"Fisher's exact test, clustered by {unit}", _DIFFERENCE, tested, tested)
    finding.details["adjusted_for"] = []
    finding.sentence = f"{told(rates[0])} refused against {told(rates[1])} ({'; '.join(extremes)})"
    return finding


def _check_sides(used: Cells, sides: dict[str, Mask], unit: str) -> None:
    sides = {name: side & used.scored for name, side in sides.items()}
    for name, side in sides.items():
        if (count := len(np.unique(used.cluster[side]))) < FEWEST_CLUSTERS:
            raise Unsupported(
                f"too few clusters: it takes {FEWEST_CLUSTERS} {unit}s a side, "
                f"and {name} has {count}"
            )
        for what, mask in (("refusals", used.refused > 0), ("answers", used.refused < 1)):
            if len(np.unique(used.cluster[side & mask])) < 2:
                raise Unsupported(f"too few clusters: all {what} of {name} are on one {unit}")


def _by_model(odds: _Odds, used: Cells, inside: Mask) -> dict[str, object]:
    models = _clusters(used.model, used, inside)
    found: dict[str, object] = dict.fromkeys(("low", "high", "p", "p_adjusted", "unsupported"))
    found |= {"clusters": models, "plain": None}
    try:
        # A side's residuals sum to zero, so one or two models show next to none of the spread.
        if min(models) < _FEWEST_MODELS:
            raise Unsupported(f"one side has fewer than {_FEWEST_MODELS} models")
        tested, plain = odds.tested(used.model, corrected=False)
    except Unsupported as cause:
        return found | {"unsupported": str(cause)}
    return found | summary(tested) | {"plain": None if plain == tested else summary(plain)}


def _correct(tested: Sequence[Finding]) -> None:
    if len(tested) < 2:
        return
    for finding, p in zip(tested, holm([f.p or 0.0 for f in tested]), strict=True):
        finding.p_adjusted, finding.correction = p, f"Holm, {len(tested)} tests"
    second = [one for f in tested if (one := f.details.get("by_model")) and one["p"] is not None]
    for one, p in zip(second, holm([one["p"] for one in second]), strict=True):
        one["p_adjusted"] = p


def _verdict(finding: Finding, *, of_models: bool) -> str:
    details = finding.details
    adjusted = " and ".join(details["adjusted_for"])
    even = 0 if finding.effect == _DIFFERENCE else 1
    way = "higher" if (finding.value or 0) > even else "lower"
    verdict = f"the odds of refusal are {way}" if finding.is_clear else "no clear difference"
    text = f"{f'; adjusted for {adjusted},' if adjusted else ':'} {verdict} for the models tested."
    if not (second := details.get("by_model")) or not finding.is_clear:
        return text
    if second["unsupported"]:
        return text + " They are too few to speak for other models." * of_models
    if (second["p_adjusted"] or second["p"]) >= LEVEL:
        return text + " With models as the clusters, the difference is not clear."
    return text + " It holds with models as the clusters."
