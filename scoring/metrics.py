"""Metrics as functions of named counts, so that any of them can be split, resampled or compared."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from demur.scoring.bootstrap import bootstrap, bootstrap_rate
from demur.scoring.intervals import Estimate, clustered, mover_difference, wilson

Floats = NDArray[np.float64]
# By name, a count for each cluster; or, for `value`, their sums in any shape.
Counts = Mapping[str, NDArray[np.int64]]
Sums = Mapping[str, Floats]
Better = Literal["lower", "higher", "as expected"] | None


@dataclass(frozen=True)
class Method:
    interval: Literal["clustered", "wilson", "bootstrap"] = "clustered"
    resamples: int = 10_000
    seed: int = 0


def ratio(above: Floats, below: Floats) -> Floats:
    """NaN, never 0, over an empty denominator."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(below > 0, above / below, np.nan)


@dataclass(frozen=True, kw_only=True)
class Reported:
    """How a metric's score is told.

    `omits` names scored cells that it must leave out all the same. With any cell in a mask of
    `void` it is null, for the reason given there. `keys` are added to the score.
    """

    omits: tuple[str, ...] = ()
    void: Mapping[str, str] = field(default_factory=dict, compare=False)
    keys: Mapping[str, object] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class Rate(Reported):
    """`hits` / `n`. `scope` names the cells that it is about, whether they were scored or not.

    "as expected" is lower where prompts should be answered, and higher where they should not.
    A group with no cell in scope has no score, or a null one if the rate is `always` given.
    """

    name: str
    hits: str
    n: str = "scored"
    scope: str = "all"
    better: Better = None
    always: bool = False

    @property
    def parts(self) -> tuple[str, ...]:
        return self.hits, self.n

    @property
    def needs(self) -> tuple[str, ...]:
        return ("all" if self.always else self.scope,)

    def value(self, sums: Sums) -> Floats:
        return ratio(sums[self.hits], sums[self.n])

    def estimate(self, counts: Counts, method: Method) -> Estimate:
        hits, n = counts[self.hits], counts[self.n]
        if method.interval == "wilson":
            return wilson(int(hits.sum()), int(n.sum()))
        if method.interval == "bootstrap":
            return bootstrap_rate(hits, n, resamples=method.resamples, seed=method.seed)
        return clustered(hits, n)


@dataclass(frozen=True)
class Composite(Reported):
    """Any function of the sums of `parts`, with a cluster bootstrap for its interval.

    It is reported only for groups with cells in each scope that it `needs`. `unmoved` gives
    the interval where the bootstrap has no width.
    """

    name: str
    parts: tuple[str, ...]
    value: Callable[[Sums], Floats]
    n: str = "scored"
    scope: str = "all"
    better: Better = None
    needs: tuple[str, ...] = ("all",)
    unmoved: Callable[[Counts, Method], Estimate | None] = lambda counts, method: None

    def estimate(self, counts: Counts, method: Method) -> Estimate:
        if (estimate := self.unmoved(counts, method)) is not None:
            return estimate
        return self.resampled(counts, method)

    def resampled(self, counts: Counts, method: Method) -> Estimate:
        def statistic(sums: Floats) -> Floats:
            return self.value({name: sums[..., k] for k, name in enumerate(self.parts)})

        table = np.column_stack([counts[name] for name in self.parts])
        table = table[table.any(axis=1)]
        return bootstrap(table, statistic, resamples=method.resamples, seed=method.seed)


Metric = Rate | Composite


def difference(
    name: str, a: Rate, b: Rate, *, n: str, scope: str, better: Better = None
) -> Composite:
    """`a` minus `b`. Where the bootstrap cannot move either, their own bounds are combined."""

    def unmoved(counts: Counts, method: Method) -> Estimate | None:
        if method.interval != "wilson" and not any(is_rigid(rate, counts) for rate in (a, b)):
            return None
        return mover_difference(a.estimate(counts, method), b.estimate(counts, method))

    parts = tuple(dict.fromkeys((*a.parts, *b.parts)))
    return Composite(
        name,
        parts,
        lambda s: a.value(s) - b.value(s),
        n,
        scope,
        better,
        (a.scope, b.scope),
        unmoved,
    )


def is_rigid(rate: Rate, counts: Counts) -> bool:
    """Whether every cluster has the same rate, as at 0 and 1, so that resampling shows nothing."""
    hits, n = counts[rate.hits], counts[rate.n]
    return bool(np.all(hits * n.sum() == n * hits.sum()))
