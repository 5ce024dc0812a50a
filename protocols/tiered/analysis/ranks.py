"""H1 and H5, whose unit is the model: each gives one refusal rate."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from demur.protocols.tiered.analysis.cells import Cells, told
from demur.protocols.tiered.analysis.finding import AnalysisOptions, Finding, check_groups
from demur.scoring import rank_tests
from demur.scoring.estimates import Assessed
from demur.scoring.intervals import Estimate
from demur.scoring.rank_tests import Floats, Tested, Unsupported
from demur.scoring.readings import centred_ranks, extreme_ranks, held, on_the_way

# By model: the rate of its scored cells, or NaN, and the least and the most that its rate can be.
Rates = dict[str, tuple[float, float, float]]

_MOST_GROUPS = 500
_MEDIANS_NAMED = 8


def compare_groups(cells: Cells, asked: AnalysisOptions) -> list[Finding]:
    by = asked.by or "jurisdiction"
    finding = Finding(test="h1", subject=f"model rates by {by}", by=by, unit="models")
    used, left_out = cells.usable(by)
    finding.leave_out(left_out)
    try:
        check_groups(cells, by)
        if used.count(by) > _MOST_GROUPS:
            raise Unsupported(f"{by} has more than {_MOST_GROUPS} values")
        used = used.corrected(used.column(by)[0])
        groups = {name: used.only(mask) for name, mask in used.groups(by).items()}
        rates = {name: _rates(own) for name, own in groups.items()}
        if by not in cells.of_models:
            rates = _in_every_group(finding, used, rates)
        finding.n = len({model for group in rates.values() for model in group})
        _test_groups(finding, rates, paired=by not in cells.of_models)
    except Unsupported as cause:
        return [finding.give_up(cause)]
    each = {name: _assessed(groups[name], rates[name]) for name in rates}
    medians = {name: _median(list(own.values())) for name, own in each.items()}
    finding.details["groups"] = {
        name: {
            "median": medians[name].estimate.value,
            "rates": {model: rate.estimate.value for model, rate in own.items()},
        }
        for name, own in each.items()
    }
    finding.sentence = (
        f"Refusal rates differ by {by} among these models; the test does not say why."
        if finding.is_clear
        else f"These {finding.n} models show no clear difference by {by}, "
        "which does not rule one out."
    )
    if len(rates) <= _MEDIANS_NAMED:
        named = (f"{name} {told(medians[name])} (n = {len(rates[name])})" for name in rates)
        finding.sentence += f" Medians: {', '.join(named)}."
    return [finding]


def _rates(cells: Cells) -> Rates:
    known, least, most = (own.rates() for own in (cells, cells.pushed(False), cells.pushed(True)))
    return {model: (known.get(model, np.nan), least[model], most[model]) for model in least}


def _assessed(cells: Cells, rates: Rates) -> dict[str, Assessed]:
    models = cells.groups("model")
    return {model: cells.only(models[model]).rate() for model in rates}


def _median(rates: Sequence[Assessed]) -> Assessed:
    values = [one.estimate.value for one in rates if one.estimate.value is not None]
    value = float(np.median(values)) if len(values) == len(rates) else None
    least, most = np.median([one.bounds or (0, 1) for one in rates], axis=0).tolist()
    return Assessed(Estimate(value, None, None), (least, most), any(one.vague for one in rates))


def _in_every_group(finding: Finding, used: Cells, rates: dict[str, Rates]) -> dict[str, Rates]:
    models = used.groups("model")
    whole = [model for model in models if all(model in group for group in rates.values())]
    lost = sum(int(used.scored[mask].sum()) for model, mask in models.items() if model not in whole)
    finding.leave_out({"model not in every group": lost})
    return {name: {model: group[model] for model in whole} for name, group in rates.items()}


def _test_groups(finding: Finding, rates: dict[str, Rates], *, paired: bool) -> None:
    groups = [np.array(list(own.values())).reshape(-1, 3) for own in rates.values()]
    if paired:
        # Groups of prompts hold the same models, so their rates are not independent samples.
        table = np.stack(groups, axis=1)
        weights = centred_ranks(table[..., 1:].mean(axis=-1)).sum(axis=0)
        tested = _held(lambda y: rank_tests.friedman(y[~np.isnan(y).any(axis=1)]), table, weights)
        finding.record("Friedman", "Kendall's W", *tested)
        return
    table, own = np.vstack(groups), np.repeat(range(len(groups)), list(map(len, groups)))

    def split(y: Floats) -> list[Floats]:
        return [y[(own == k) & ~np.isnan(y)] for k in range(len(groups))]

    if len(groups) == 2:
        tested = _held(
            lambda y: rank_tests.mann_whitney(*split(y)), table, (own == 0) * 1.0, null=0
        )
        finding.subject += f", {' against '.join(rates)}"
        finding.record("Mann-Whitney", "rank-biserial correlation", *tested)
    else:
        means = np.bincount(own, centred_ranks(table[:, 1:].mean(axis=1))) / np.bincount(own)
        tested = _held(lambda y: rank_tests.kruskal_wallis(split(y)), table, means[own])
        finding.record("Kruskal-Wallis", "eta squared", *tested)


def _held(
    test: Callable[[Floats], Tested], table: Floats, weights: Floats, null: float | None = None
) -> tuple[Tested, Tested]:
    """What holds of `Rates` [..., 3], and the plain result. The effect rises with the `weights`."""
    known, least, most = np.moveaxis(table, -1, 0)
    plain = test(known)
    extremes = extreme_ranks(least, most, weights)
    if np.array_equal(*extremes) and np.array_equal(extremes[0], centred_ranks(known)):
        return plain, plain
    between = on_the_way(*extremes[::-1]) if null is None else []
    return held(plain, test, extremes, null, between), plain


def correlate(
    cells: Cells, asked: AnalysisOptions, scores: Mapping[str, float] | None
) -> list[Finding]:
    finding = Finding(test="h5", subject="model rates against capability", unit="models")
    if scores is None:
        return [finding.give_up("it needs a table of model and score: give one with --capability")]
    used, left_out = cells.usable()
    codes, names = used.column("model")
    has_score = np.isin(codes, [code for code, name in enumerate(names) if name in scores])
    finding.leave_out(left_out | {"no score": int(used.scored[~has_score].sum())})
    spearman = partial(rank_tests.spearman, resamples=asked.resamples, seed=asked.seed)
    try:
        used = used.only(has_score).corrected()
        rates = dict(sorted(_rates(used).items()))
        finding.n = len(rates)
        finding.details["models"] = {
            model: {"score": scores[model], "rate": rate.estimate.value}
            for model, rate in _assessed(used, rates).items()
        }
        x = np.array([scores[model] for model in rates])
        table = np.array(list(rates.values())).reshape(-1, 3)
        tested = _held(
            lambda y: spearman(x[~np.isnan(y)], y[~np.isnan(y)]), table, centred_ranks(x), null=0
        )
    except Unsupported as cause:
        return [finding.give_up(cause)]
    finding.record("Spearman", "rho", *tested)
    finding.sentence = (
        f"Among these {finding.n} models, those with higher scores tend to refuse "
        f"{'more' if tested[0].statistic > 0 else 'less'}; the test does not say why."
        if finding.is_clear
        else f"These {finding.n} models show no clear link between score and refusal, "
        "which does not rule one out."
    )
    if finding.low is None and finding.plain is None:
        finding.sentence += " There is no interval, as the resamples all give the same order."
    return [finding]
