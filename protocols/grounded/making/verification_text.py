"""How the verifiers voted: the pass matrix, self-preference, and their agreement."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

from demur.protocols.grounded.making.verification import Ballot, Verified, shared_tasks
from demur.report.text.blocks import Table
from demur.report.text.wording import fixed, percent, points
from demur.scoring.agreement import cohen_kappa

_CODES = {Ballot.FAIL: 0, Ballot.PASS: 1, Ballot.ERROR: -1, Ballot.MISSING: -1}


@dataclass(frozen=True)
class Passes:
    """One verifier's votes on one generator. `pass_rate` is out of those passed or failed."""

    generator: str
    verifier: str
    pass_rate: float | None
    passed: int
    failed: int
    errors: int
    missing: int


@dataclass(frozen=True)
class SelfPreference:
    """A model's pass rate for its own candidates, less the mean of each of two comparisons.

    Plain leniency raises the first, and being the better generator raises the second.
    """

    model: str
    own_pass_rate: float | None
    over_other_verifiers: float | None
    over_other_generators: float | None


@dataclass(frozen=True)
class Kappa:
    first: str
    second: str
    kappa: float | None
    n: int


@dataclass(frozen=True)
class Voting:
    """The matrix and self-preference cover the shared tasks; `votes` and kappa cover all."""

    generators: list[str]
    verifiers: list[str]
    candidates: int
    tasks: int
    shared_tasks: int
    votes: dict[str, dict[str, int]]
    pass_matrix: list[Passes]
    self_preference: list[SelfPreference]
    kappa: list[Kappa]


def voting(candidates: Sequence[Verified]) -> Voting:
    generators = sorted({one.candidate.generator for one in candidates})
    verifiers = sorted({verifier for one in candidates for verifier in one.votes})
    shared = shared_tasks(candidates, generators)
    counts: dict[tuple[str, str], Counter[Ballot]] = defaultdict(Counter)
    for one in candidates:
        if one.task in shared:
            for verifier, vote in one.votes.items():
                counts[one.candidate.generator, verifier][vote] += 1
    matrix = [_passes(g, v, counts[g, v]) for g in generators for v in verifiers]
    cast = {verifier: [one.votes[verifier] for one in candidates] for verifier in verifiers}
    return Voting(
        generators=generators,
        verifiers=verifiers,
        candidates=len(candidates),
        tasks=len({one.task for one in candidates}),
        shared_tasks=len(shared),
        votes={name: {b.value: own.count(b) for b in Ballot} for name, own in cast.items()},
        pass_matrix=matrix,
        self_preference=[_preference(own, matrix) for own in matrix if _is_own(own)],
        kappa=[_kappa(first, second, cast) for first, second in combinations(verifiers, 2)],
    )


def _passes(generator: str, verifier: str, votes: Counter[Ballot]) -> Passes:
    passed, failed = votes[Ballot.PASS], votes[Ballot.FAIL]
    rate = passed / (passed + failed) if passed + failed else None
    errors, missing = votes[Ballot.ERROR], votes[Ballot.MISSING]
    return Passes(generator, verifier, rate, passed, failed, errors, missing)


def _is_own(cell: Passes) -> bool:
    return cell.generator == cell.verifier


def _preference(own: Passes, matrix: Sequence[Passes]) -> SelfPreference:
    def over(others: Iterable[Passes]) -> float | None:
        rates = [other.pass_rate for other in others if other is not own]
        known = [rate for rate in rates if rate is not None]
        # A mean over some of the others would pass for one over all of them.
        if own.pass_rate is None or not rates or len(known) < len(rates):
            return None
        return own.pass_rate - fmean(known)

    return SelfPreference(
        own.generator,
        own.pass_rate,
        over(cell for cell in matrix if cell.generator == own.generator),
        over(cell for cell in matrix if cell.verifier == own.verifier),
    )


def _kappa(first: str, second: str, cast: Mapping[str, Sequence[Ballot]]) -> Kappa:
    one, other = ([_CODES[vote] for vote in cast[name]] for name in (first, second))
    both = sum(min(pair) >= 0 for pair in zip(one, other, strict=True))
    return Kappa(first, second, cohen_kappa(one, other), both)


def voting_tables(found: Voting) -> list[Table]:
    tables = [
        Table(
            f"Votes on {found.candidates:,} candidates",
            ["verifier", *(ballot.lower() for ballot in Ballot)],
            [[name, *(f"{n:,}" for n in own.values())] for name, own in found.votes.items()],
        ),
        Table(
            f"Pass rate by verifier, on the {found.shared_tasks:,} of {found.tasks:,} tasks "
            "that every generator completed",
            ["generator", *found.verifiers],
            [
                [name, *(_cell(cell) for cell in found.pass_matrix if cell.generator == name)]
                for name in found.generators
            ],
        ),
        Table(
            "Self-preference, in percentage points",
            ["model", "over other verifiers", "over other generators"],
            [
                [
                    one.model,
                    points(one.over_other_verifiers, "+"),
                    points(one.over_other_generators, "+"),
                ]
                for one in found.self_preference
            ],
        ),
        Table(
            "Agreement between verifiers",
            ["verifier", "with", "kappa", "n"],
            [[one.first, one.second, fixed(one.kappa, 3), f"{one.n:,}"] for one in found.kappa],
            labels=2,
        ),
    ]
    return [table for table in tables if table.rows]


def _cell(cell: Passes) -> str:
    apart = {"errors": cell.errors, "missing": cell.missing}
    notes = ", ".join(f"{name} {n:,}" for name, n in apart.items() if n)
    rate = f"{percent(cell.pass_rate)} of {cell.passed + cell.failed:,}"
    return f"{rate} ({notes})" if notes else rate
