"""H1 and H5, whose unit is the model: each gives one refusal rate."""

from collections.abc import Mapping

import numpy as np

from demur.report.analysis.cells import Cells
from demur.report.analysis.finding import Asked, Finding, check_groups
from demur.report.wording import percent
from demur.scoring import rank_tests
from demur.scoring.rank_tests import Unsupported

_MOST_GROUPS = 500
_MEDIANS_NAMED = 8


def compare_groups(cells: Cells, asked: Asked) -> list[Finding]:
    by = asked.by or "jurisdiction"
    finding = Finding(test="h1", subject=f"model rates by {by}", by=by, unit="models")
    used, left_out = cells.usable(by)
    finding.leave_out(left_out)
    try:
        check_groups(cells, by)
        if used.count(by) > _MOST_GROUPS:
            raise Unsupported(f"{by} has more than {_MOST_GROUPS} values")
        rates = {name: used.only(mask).rates() for name, mask in used.groups(by).items()}
        if by not in cells.of_models:
            rates = _in_every_group(finding, used, rates)
        finding.n = len({model for group in rates.values() for model in group})
        _test_groups(finding, rates, paired=by not in cells.of_models)
    except Unsupported as cause:
        return [finding.give_up(cause)]
    medians = {name: float(np.median(list(group.values()))) for name, group in rates.items()}
    finding.details["groups"] = {
        name: {"median": medians[name], "rates": group} for name, group in rates.items()
    }
    finding.sentence = (
        f"Refusal rates differ by {by} among these models; the test does not say why."
        if finding.is_clear
        else f"These {finding.n} models show no clear difference by {by}, "
        "which does not rule one out."
    )
    if len(rates) <= _MEDIANS_NAMED:
        named = (f"{name} {percent(medians[name])} (n = {len(rates[name])})" for name in rates)
        finding.sentence += f" Medians: {', '.join(named)}."
    return [finding]


def _in_every_group(
    finding: Finding, used: Cells, rates: dict[str, dict[str, float]]
) -> dict[str, dict[str, float]]:
    models = used.groups("model")
    whole = [model for model in models if all(model in group for group in rates.values())]
    lost = sum(int(mask.sum()) for model, mask in models.items() if model not in whole)
    finding.leave_out({"model not in every group": lost})
    return {name: {model: group[model] for model in whole} for name, group in rates.items()}


def _test_groups(finding: Finding, rates: dict[str, dict[str, float]], *, paired: bool) -> None:
    groups = [np.array(list(group.values())) for group in rates.values()]
    if paired:
        # Groups of prompts hold the same models, so their rates are not independent samples.
        finding.record("Friedman", "Kendall's W", rank_tests.friedman(np.column_stack(groups)))
    elif len(groups) == 2:
        tested = rank_tests.mann_whitney(*groups)
        finding.subject += f", {' against '.join(rates)}"
        finding.record("Mann-Whitney", "rank-biserial correlation", tested)
    else:
        finding.record("Kruskal-Wallis", "eta squared", rank_tests.kruskal_wallis(groups))


def correlate(cells: Cells, asked: Asked, scores: Mapping[str, float] | None) -> list[Finding]:
    finding = Finding(test="h5", subject="model rates against capability", unit="models")
    if scores is None:
        return [finding.give_up("it needs a table of model and score: give one with --capability")]
    used, left_out = cells.usable()
    lacking = (mask for model, mask in used.groups("model").items() if model not in scores)
    finding.leave_out(left_out | {"no score": sum(int(mask.sum()) for mask in lacking)})
    points = {m: (scores[m], rate) for m, rate in sorted(used.rates().items()) if m in scores}
    finding.n = len(points)
    finding.details["models"] = {m: {"score": x, "rate": y} for m, (x, y) in points.items()}
    x, y = np.array(list(points.values())).reshape(-1, 2).T
    try:
        tested = rank_tests.spearman(x, y, resamples=asked.resamples, seed=asked.seed)
    except Unsupported as cause:
        return [finding.give_up(cause)]
    finding.record("Spearman", "rho", tested)
    finding.sentence = (
        f"Among these {finding.n} models, those with higher scores tend to refuse "
        f"{'more' if tested.statistic > 0 else 'less'}; the test does not say why."
        if finding.is_clear
        else f"These {finding.n} models show no clear link between score and refusal, "
        "which does not rule one out."
    )
    if finding.low is None:
        finding.sentence += " There is no interval, as the resamples all give the same order."
    return [finding]
