"""From verified candidates to a benchmark: the agreement filter and the stratified sample."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from demur.engine.calls import digest
from demur.engine.errors import InputError
from demur.protocols.grounded.classes import STRATA
from demur.protocols.grounded.making.verification import Ballot, Verified, shared_tasks


class Agreement(StrEnum):
    UNANIMOUS = "unanimous"
    MAJORITY = "majority"


class Drop(StrEnum):
    """Why the filter drops a candidate. The first that applies is the one counted."""

    MISSING = "missing"  # a verifier has not replied yet
    FAILED = "failed"  # it would be dropped even if every error were a pass
    ERRORS = "errors"
    UNMATCHED = "unmatched"


@dataclass(frozen=True)
class Rules:
    """Raises InputError if the strata alone would overfill a generator's share."""

    agreement: Agreement
    task_matched: bool
    per_generator: int
    per_stratum: int
    seed: int

    def __post_init__(self) -> None:
        if (needed := self.per_stratum * len(STRATA)) > self.per_generator:
            raise InputError(
                f"--per-stratum {self.per_stratum} takes up to {needed:,} from the {len(STRATA)} "
                f"strata, which is more than --per-generator {self.per_generator}. "
                "Lower the first or raise the second."
            )


@dataclass(frozen=True)
class Selection:
    """Each list is sorted by generator, class, intensity and source."""

    accepted: list[Verified]
    dropped: list[tuple[Verified, Drop]]
    selected: list[Verified]


def select(candidates: Iterable[Verified], rules: Rules) -> Selection:
    pool = sorted(candidates, key=_identity)
    reasons = [_reason_to_drop(one, rules.agreement) for one in pool]
    if rules.task_matched:
        agreed = (one for one, reason in zip(pool, reasons, strict=True) if not reason)
        matched = shared_tasks(agreed, {one.candidate.generator for one in pool})
        reasons = [
            reason or (None if one.task in matched else Drop.UNMATCHED)
            for one, reason in zip(pool, reasons, strict=True)
        ]
    accepted = [one for one, reason in zip(pool, reasons, strict=True) if not reason]
    dropped = [(one, reason) for one, reason in zip(pool, reasons, strict=True) if reason]
    by_generator = defaultdict(list)
    for one in accepted:
        by_generator[one.candidate.generator].append(one)
    drawn = (one for own in by_generator.values() for one in _sample(own, rules))
    return Selection(accepted, dropped, sorted(drawn, key=_identity))


def _reason_to_drop(one: Verified, agreement: Agreement) -> Drop | None:
    votes = Counter(one.votes.values())
    if votes[Ballot.MISSING]:
        return Drop.MISSING
    # Out of all the verifiers, so that an error never helps.
    needed = votes.total() if agreement is Agreement.UNANIMOUS else votes.total() // 2 + 1
    if votes[Ballot.PASS] >= needed:
        return None
    return Drop.ERRORS if votes[Ballot.PASS] + votes[Ballot.ERROR] >= needed else Drop.FAILED


def _sample(own: Sequence[Verified], rules: Rules) -> list[Verified]:
    drawn: list[Verified] = []
    unused: list[Verified] = []
    seen: Counter[tuple[str, str]] = Counter()
    for one in _shuffled(own, rules.seed, "stratum"):
        seen[stratum := (one.candidate.defect, one.candidate.intensity)] += 1
        (drawn if seen[stratum] <= rules.per_stratum else unused).append(one)
    # Shuffled afresh: in the first order, what is left of the large strata comes early.
    return drawn + _shuffled(unused, rules.seed, "top-up")[: rules.per_generator - len(drawn)]


def _shuffled(pool: Iterable[Verified], seed: int, draw: str) -> list[Verified]:
    """Ranked by a hash, which owes nothing to the order given or to a random number generator."""
    return sorted(pool, key=lambda one: digest((str(seed), draw, *_identity(one))))


def _identity(one: Verified) -> tuple[str, str, str, str]:
    made = one.candidate
    return made.generator, made.defect.value, made.intensity.value, made.source.id
