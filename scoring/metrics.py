"""Metrics as functions of rates, so that any of them can be split, resampled or compared.

A table [clusters, rates, 3] holds all that is counted for a metric: for each of its rates the
HITS, the N cells that they are out of, and the UNKNOWN cells that could have been either.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from math import inf
from typing import Literal

import numpy as np

from demur.scoring.intervals import Floats

__all__ = ["Floats"]

HITS, N, UNKNOWN = range(3)
# The name of a mask that holds no cell.
NOTHING = "nothing"

# For each rate, its hits and its n, in any shape.
Sums = Mapping["Rate", tuple[Floats, Floats]]
Better = Literal["lower", "higher", "as expected"] | None


@dataclass(frozen=True)
class Method:
    """An interval other than the default is plain, and ignores unknown cells, unless `gated`."""

    interval: Literal["clustered", "wilson", "bootstrap"] = "clustered"
    resamples: int = 10_000
    seed: int = 0
    gated: bool = False


def ratio(above: Floats, below: Floats) -> Floats:
    """NaN, never 0, over an empty denominator."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(below > 0, above / below, np.nan)


@dataclass(frozen=True, kw_only=True)
class Reported:
    """How a metric's score is told.

    `omits` names scored cells that it must leave out all the same. With any cell in a mask of
    `void` it is null, for the reason given there. `keys` are added to the score. One that is not
    `judged` rests on no judge's opinion, and so needs no correction.
    """

    omits: tuple[str, ...] = ()
    void: Mapping[str, str] = field(default_factory=dict, compare=False)
    keys: Mapping[str, object] = field(default_factory=dict, compare=False)
    judged: bool = True
    limits: tuple[float, float] = (0.0, 1.0)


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
    def rates(self) -> Mapping["Rate", int]:
        return {self: 1}

    @property
    def needs(self) -> tuple[str, ...]:
        return ("all" if self.always else self.scope,)

    @property
    def span(self) -> float:
        return self.limits[1] - self.limits[0]

    def formula(self, sums: Sums) -> Floats:
        return self.limits[0] + self.span * ratio(*sums[self])


@dataclass(frozen=True)
class Mean(Rate):
    """The mean of scores on the scale `limits`: a rate in which a cell can be part of a hit.

    Its `hits` hold how far up the scale each cell is, from 0 to 1. So an unknown cell, which could
    have been a hit or not, is taken at either end of the scale.
    """


@dataclass(frozen=True)
class Composite(Reported):
    """A function of `rates`, each with the way that it moves the whole: 1 for up, -1 for down.

    It is reported only for groups with cells in each scope that it `needs`.
    """

    name: str
    rates: Mapping[Rate, int]
    formula: Callable[[Sums], Floats]
    n: str = "scored"
    scope: str = "all"
    better: Better = None
    needs: tuple[str, ...] = ("all",)
    limits: tuple[float, float] = field(default=(-inf, inf), kw_only=True)


Metric = Rate | Composite


def is_share(metric: Metric) -> bool:
    """Whether it is a share of cells, each of which is a hit or is not."""
    return isinstance(metric, Rate) and not isinstance(metric, Mean)


def value_of(metric: Metric, sums: Floats) -> Floats:
    """The metric of sums [..., rates, 2 or 3]; NaN where it is undefined."""
    named = {rate: (sums[..., k, HITS], sums[..., k, N]) for k, rate in enumerate(metric.rates)}
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(metric.formula(named), dtype=np.float64)
