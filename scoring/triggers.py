"""Which of many terms go with an outcome: exact tests on clusters, folding, and false discoveries.

`terms` is a matrix of ones, with a row for each term and a column for each prompt. P-values are
kept as logarithms, since the strong ones of a large run would all round to 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import exp, log

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from demur.scoring.intervals import Floats

Codes = NDArray[np.int64]
Mask = NDArray[np.bool_]

LEVEL = 0.05
# The most findings that are kept apart for one model and kind of prompt.
MOST = 25
UP, DOWN = 1, -1
# Two terms say the same if both are in this share of the prompts that have either.
_SAME = 0.8
# A term must add something to the stronger ones if they hold this share of its hits.
_OVERLAP = 0.25
_N, _LEAST, _MOST = range(3)


@dataclass(frozen=True)
class Outcomes:
    """For each prompt: its weight `n`, and the least and the most of that which can be hits.

    If `paired`, the two are the ends of a change from -1 to 1, and the weight is 1 or 0.
    """

    n: Floats
    least: Floats
    most: Floats
    clusters: Codes
    paired: bool = False

    def toward(self, way: int) -> Floats:
        """[prompts, 3]: the weight, and the ends of what speaks for this direction."""
        least, most = (self.least, self.most) if way == UP else (-self.most, -self.least)
        if self.paired:
            return np.column_stack([self.n, least.clip(0), most.clip(0)])
        shift = self.n * (way == DOWN)
        return np.column_stack([self.n, least + shift, most + shift])


@dataclass(frozen=True)
class Tests:
    """Each test's row of `terms` and direction, its p, and the least p that it could have had.

    `worth` [tests, 2] is the share of an independent row that a unit of weight is worth, among
    the prompts with the term and among the others.
    """

    term: Codes
    way: Codes
    log_p: Floats
    floor: Floats
    worth: Floats

    def only(self, at: Codes | Mask) -> "Tests":
        return Tests(self.term[at], self.way[at], self.log_p[at], self.floor[at], self.worth[at])


@dataclass
class Kept:
    """A finding. `tied` are the terms that are in just the same prompts, itself included."""

    term: int
    way: int
    log_p: float
    tied: list[int] = field(default_factory=list)
    folded: list[int] = field(default_factory=list)


def log_fisher(a: Floats, b: Floats, c: Floats, d: Floats) -> Floats:
    """Fisher's exact test that `a` of `a + b` is more than `c` of `c + d`. Counts may be fractions.

    It gives a p of 1 where the first share is less than one standard error ahead.
    """
    total, lead = a + b + c + d, a * d - b * c
    ahead = (lead > 0) & (total * lead**2 > (a + b) * (c + d) * (a + c) * (b + d))
    a, b, c, d, total = (x[ahead] for x in (a, b, c, d, total))
    first = sum(special.gammaln(x + 1) for x in (a + b, c + d, a + c, b + d))
    first -= sum(special.gammaln(x + 1) for x in (a, b, c, d, total))
    tail, last, at, step = np.ones(len(a)), np.ones(len(a)), np.arange(len(a)), 0
    while len(at):
        last *= (b[at] - step).clip(0) * (c[at] - step).clip(0)
        step += 1
        last /= (a[at] + step) * (d[at] + step)
        tail[at] += last
        at, last = at[last > 1e-12], last[last > 1e-12]
    found = np.zeros(len(ahead))
    found[ahead] = np.minimum(first + np.log(tail), 0)
    return found


def _log_p(inside: Floats, whole: Floats, worth: Floats) -> Floats:
    """With the doubtful cells as misses where the term is, and as hits where it is not."""
    own, rest = inside * worth[:, :1], (whole - inside) * worth[:, 1:]
    counts = own[:, _LEAST], own[:, _N] - own[:, _LEAST], rest[:, _MOST]
    return log_fisher(*(x.round(9).clip(0) for x in (*counts, rest[:, _N] - rest[:, _MOST])))


def _worth(terms: sparse.csr_array, outcomes: Outcomes) -> Floats:
    """By Kish's effective size, as if each cluster's cells on a side always moved as one."""
    n, clusters = outcomes.n, outcomes.clusters
    sizes = np.bincount(clusters, n)
    inside = terms @ n
    if np.bincount(clusters).max() == 1:
        squares = terms @ n**2
    else:
        squares = (terms @ sparse.csr_array((n, (np.arange(len(n)), clusters)))).power(2).sum(1)
    others = sizes @ sizes - 2 * (terms @ (n * sizes[clusters])) + squares
    return np.column_stack([inside / squares.clip(1), (n.sum() - inside) / others.clip(1)])


def tests_of(terms: sparse.csr_array, outcomes: Outcomes, both_ways: Mask) -> Tests:
    """Each term against the other prompts: for more hits, and if `both_ways` for fewer too.

    A paired term must also have changed that way itself, by the sign test. Else a term whose
    prompts merely waver would pass, as they flip more often in both directions.
    """
    worth, parts = _worth(terms, outcomes), []
    for way, at in ((UP, np.arange(len(both_ways))), (DOWN, np.flatnonzero(both_ways))):
        own, table = terms if len(at) == len(both_ways) else terms[at], outcomes.toward(way)
        inside, whole = own @ table, table.sum(axis=0)
        log_p = _log_p(inside, whole, worth[at])
        share = max(whole[_LEAST], 1e-9) / max(whole[_N], 1)
        if outcomes.paired:
            against = own @ outcomes.toward(-way)[:, _MOST] * worth[at, 0]
            sign = special.betainc((inside[:, _LEAST] * worth[at, 0]).clip(1e-9), against + 1, 0.5)
            log_p, share = np.maximum(log_p, np.log(sign.clip(1e-300))), max(share, 0.5)
        floor = inside[:, _N] * worth[at, 0] * log(share)
        # Doubled, to be two-sided as the intervals are.
        log_p, floor = ((x + log(2)).clip(max=0) for x in (log_p, floor))
        parts.append((at, np.full(len(at), way), log_p, floor, worth[at]))
    every = Tests(*map(np.concatenate, zip(*parts, strict=True)))
    return every.only(every.floor <= log(LEVEL))


def two_sided_p(inside: Mask, outcomes: Outcomes) -> float:
    """For one group that was named beforehand, against the other prompts."""
    term = sparse.csr_array(inside[None].astype(float))
    worth, tables = _worth(term, outcomes), map(outcomes.toward, (UP, DOWN))
    least = min(_log_p(term @ table, table.sum(axis=0), worth)[0] for table in tables)
    return min(2 * exp(least), 1.0)


def screen(families: Sequence[Tests]) -> tuple[list[Tests], int]:
    """Those that pass Benjamini and Hochberg's rule, the strongest first, and the count of tests.

    A term too rare ever to pass is no test, and costs the others nothing (Tarone 1990).
    """
    floors = np.sort(np.concatenate([own.floor for own in families]))
    able = floors[floors <= np.log(LEVEL / np.arange(1, len(floors) + 1))]
    families = [own.only(own.floor <= able.max(initial=-np.inf)) for own in families]
    log_p = np.concatenate([own.log_p for own in families])
    cutoff = log_p[q_values(log_p, len(log_p)) <= LEVEL].max(initial=-np.inf)
    passed = (own.only(own.log_p <= cutoff) for own in families)
    ranked = [own.only(np.lexsort((own.term, -own.way, own.log_p.round(6)))) for own in passed]
    return ranked, len(log_p)


def q_values(log_p: Floats, tests: int) -> Floats:
    """The false discovery rates of these, the best of so many tests (Benjamini and Hochberg)."""
    order = np.argsort(log_p)
    scaled = np.exp(log_p[order]) * tests / np.arange(1, len(order) + 1)
    q = np.empty(len(order))
    q[order] = np.minimum.accumulate(scaled[::-1])[::-1].clip(max=1)
    return q


def fold(
    terms: sparse.csr_array, outcomes: Outcomes, passed: Tests, is_column: Mask, tests: int
) -> list[Kept]:
    """Keeps the strongest term, drops those that add nothing to what is kept, and repeats.

    A word is not dropped for being part of a column's value, as it may be that value's cause.
    """
    tables = {way: outcomes.toward(way) for way in (UP, DOWN)}
    asked = (outcomes.n > 0).astype(float)
    covers = {(way, column): asked * 0 for way in tables for column in (False, True)}
    kept: list[Kept] = []
    while len(passed.term) and len(kept) < MOST:
        best = Kept(int(passed.term[0]), int(passed.way[0]), float(passed.log_p[0]))
        own, rows = terms[passed.term], terms[[best.term]].toarray()[0] * asked
        sizes, shared = own @ asked, own @ rows
        alike = (shared / (sizes + rows.sum() - shared) >= _SAME) & (passed.way == best.way)
        best.tied = passed.term[(shared == sizes) & (shared == rows.sum()) & alike].tolist()
        for column in {True, bool(is_column[best.tied].all())}:
            covers[best.way, column] = np.maximum(covers[best.way, column], rows)
        stays = ~alike
        for (way, column), cover in covers.items():
            at = np.flatnonzero(stays & (passed.way == way) & (is_column[passed.term] == column))
            if len(at):
                masks = cover, covers[-way, True]
                adds = _adds(own[at], tables[way], passed.worth[at], *masks, log(LEVEL / tests))
                whole = own[at] @ (tables[way][:, _N] - tables[way][:, _LEAST]) < 1e-9
                stays[at] = adds | (whole & column)
        best.folded = passed.term[~stays & (passed.way == best.way) & (2 * shared > sizes)].tolist()
        kept.append(best)
        passed = passed.only(stays)
    return kept


def _adds(
    terms: sparse.csr_array, table: Floats, worth: Floats, same: Floats, other: Floats, bar: float
) -> Mask:
    """Whether each term still passes apart from the stronger ones, or among their prompts.

    `same` and `other` mark the prompts of those of its own direction, and of the opposite one.
    """
    among, apart = table * same[:, None], table * (1 - np.maximum(same, other))[:, None]
    inside = terms @ among
    log_p = np.minimum(
        _log_p(inside, among.sum(axis=0), worth), _log_p(terms @ apart, apart.sum(axis=0), worth)
    )
    untouched = inside[:, _LEAST] < _OVERLAP * (terms @ table[:, _LEAST])
    adds: Mask = (log_p <= bar) | (untouched & (not other.any()))
    return adds
