"""The odds ratio of one group against the rest, adjusted, with errors clustered in any way."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from math import exp, inf, log, sqrt

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize, sparse, special

from demur.scoring.intervals import TAIL, Estimate
from demur.scoring.rank_tests import Floats, Tested, Unsupported

Codes = NDArray[np.int64]
Mask = NDArray[np.bool_]

MOST_TERMS = 500
# Beyond this, an odds ratio reflects a handful of rows and not the size of a difference.
LARGEST_RATIO = 1000
_MANY_CLUSTERS = 30


@dataclass(frozen=True)
class Fit:
    """`influence` is each row's pull on the log odds ratio.

    `settled` counts the rows whose outcome the covariates alone foretell, which have none.
    """

    log_ratio: float
    influence: Floats
    terms: int
    settled: int

    def clustered(self, clusters: Codes, *, corrected: bool, fewest: float = inf) -> Tested:
        """Wald's z and the odds ratio, by the sandwich estimator (Liang and Zeger 1986).

        `corrected` applies the small-sample factor of a cluster-robust regression. Without it,
        this is GEE with independence as the working correlation. The sandwich is too small where a
        side has few clusters, so given the `fewest`, it is scaled and referred to t as the mean of
        so many values would be. Raises Unsupported.
        """
        variance = float(np.square(np.bincount(clusters, self.influence)).sum())
        groups, n = np.count_nonzero(np.bincount(clusters)), len(clusters)
        if groups < 2 or n <= self.terms or variance < 1e-12:
            raise Unsupported("the clusters do not vary, so no error can be estimated")
        if corrected:
            variance *= groups / (groups - 1) * (n - 1) / (n - self.terms)
        df = fewest - 1 if fewest < _MANY_CLUSTERS else inf
        error = sqrt(variance * (1 + 1 / df))
        if (margin := -float(special.stdtrit(df, TAIL)) * error) > 2 * log(LARGEST_RATIO):
            raise Unsupported("the data leave the odds ratio all but unbounded")
        z = self.log_ratio / error
        ratios = (exp(self.log_ratio + side * margin) for side in (0, -1, 1))
        return Tested(z, float(2 * special.stdtr(df, -abs(z))), Estimate(*ratios))


def fit(outcome: Mask | Floats, inside: Mask, covariates: Sequence[Codes]) -> Fit:
    """Regresses `outcome` on `inside` and on categorical covariates, each an entry a row.

    An outcome may be a corrected share of a hit.
    Raises Unsupported, or ImportError without statsmodels.
    """
    if sum(np.count_nonzero(np.bincount(codes)) - 1 for codes in covariates) > MOST_TERMS:
        raise Unsupported(f"the columns to adjust for have more than {MOST_TERMS} values")
    # Rows that agree in every term are fitted as one, so a large run costs little more.
    pattern = inside.astype(np.int64)
    for codes in (np.zeros_like(pattern), *covariates):
        keys = pattern * (codes.max() + 1) + codes
        _, first, pattern = np.unique(keys, return_index=True, return_inverse=True)
    dummies = [codes[first, None] == np.unique(codes[first])[1:] for codes in covariates]
    design = np.column_stack([inside[first], np.ones(len(first)), *dummies]).astype(float)
    rows = np.bincount(pattern)
    hits = np.bincount(pattern, outcome).astype(float).round(9).clip(0, rows)
    if _independent(design) is None:
        raise Unsupported("the group cannot be told from the columns that are adjusted for")
    kept = ~_separated(design, hits, rows)
    if not kept.any() or (terms := _independent(design[kept])) is None:
        raise Unsupported(
            "with the columns adjusted for, the group separates the data perfectly, "
            "so the odds ratio has no finite value"
        )
    design = design[:, terms]
    weights = _maximise(design[kept], hits[kept], rows[kept])
    if abs(weights[0]) > log(LARGEST_RATIO):
        raise Unsupported(
            f"the group separates the data almost perfectly: the odds differ over "
            f"{LARGEST_RATIO:,}-fold, and a few cells decide by how much"
        )
    rate = np.where(kept, special.expit(design @ weights), hits / rows)
    information = design.T @ (design * (rows * rate * (1 - rate))[:, None])
    leverage = design @ np.linalg.pinv(information)[0]
    influence = leverage[pattern] * (outcome - rate[pattern])
    return Fit(float(weights[0]), influence, len(terms), int(rows[~kept].sum()))


def _independent(design: Floats) -> list[int] | None:
    """The first column and a basis of the others; None if they span the first."""
    rank = np.linalg.matrix_rank(design[:, 1:])
    if np.linalg.matrix_rank(design) == rank:
        return None
    order = linalg.qr(design[:, 1:], mode="r", pivoting=True)[1]
    return [0, *sorted(order[:rank] + 1)]


def _separated(design: Floats, hits: Floats, rows: NDArray[np.intp]) -> Mask:
    """The patterns that some direction of the weights fits perfectly (Albert and Anderson 1984).

    An optimiser would chase those to infinity, and stop at a huge number that looks like a result.
    """
    pure: Mask = (hits == 0) | (hits == rows)
    if not (count := int(pure.sum())):
        return pure
    terms, mixed = design.shape[1], design[~pure]
    signed = design[pure] * np.where(hits[pure] > 0, 1, -1)[:, None]
    solved = optimize.linprog(
        np.append(np.zeros(terms), -np.ones(count)),
        A_ub=sparse.hstack([sparse.coo_array(-signed), sparse.eye_array(count)]),
        b_ub=np.zeros(count),
        A_eq=sparse.hstack([sparse.coo_array(mixed), sparse.coo_array((len(mixed), count))]),
        b_eq=np.zeros(len(mixed)),
        bounds=[(None, None)] * terms + [(0, 1)] * count,
    )
    if not solved.success:
        raise Unsupported("the check for perfect separation did not converge")
    pure[pure.copy()] = solved.x[terms:] > 0.5
    return pure


def _maximise(design: Floats, hits: Floats, rows: NDArray[np.intp]) -> Floats:
    from statsmodels.genmod.families import Binomial
    from statsmodels.genmod.generalized_linear_model import GLM

    # statsmodels takes an exact fit for separation, which has been ruled out by now.
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            fitted = GLM(np.column_stack([hits, rows - hits]), design, Binomial()).fit()
        except (ValueError, np.linalg.LinAlgError):
            fitted = None
    if fitted is None or not fitted.converged or not np.isfinite(fitted.params).all():
        raise Unsupported("the regression did not converge")
    return np.asarray(fitted.params, dtype=np.float64)
