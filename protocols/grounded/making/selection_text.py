"""What a selection came to: what the filter dropped, each shortfall, and the levers covered."""

from collections import Counter
from dataclasses import dataclass

from demur.protocols.grounded.classes import STRATA, Defect, Intensity
from demur.protocols.grounded.making.levers import load_levers
from demur.protocols.grounded.making.selection import Drop, Rules, Selection
from demur.report.text.blocks import Line
from demur.report.text.wording import some

_DROPS = {
    Drop.MISSING: "lack a vote",
    Drop.FAILED: "failed",
    Drop.ERRORS: "lost to errors",
    Drop.UNMATCHED: "unmatched",
}


@dataclass(frozen=True)
class Share:
    generator: str
    candidates: int
    dropped: dict[str, int]
    accepted: int
    selected: int
    short: int


@dataclass(frozen=True)
class Shortfall:
    generator: str
    perturbation_class: Defect
    intensity: Intensity
    available: int
    short: int


@dataclass(frozen=True)
class Coverage:
    """`levers` counts the selected records of each of a stratum's levers, the unused too."""

    perturbation_class: Defect
    intensity: Intensity
    selected: int
    levers: dict[str, int]


@dataclass(frozen=True)
class Sample:
    rules: Rules
    candidates: int
    accepted: int
    selected: int
    sources: int
    generators: list[Share]
    shortfalls: list[Shortfall]
    levers_used: int
    levers_total: int
    coverage: list[Coverage]


def sample_of(selection: Selection, rules: Rules) -> Sample:
    pool = [*selection.accepted, *(one for one, _ in selection.dropped)]
    generators = sorted({one.candidate.generator for one in pool})
    accepted = (one.candidate for one in selection.accepted)
    available = Counter((made.generator, made.defect, made.intensity) for made in accepted)
    offered = {(one.candidate.defect, one.candidate.intensity): one.levers for one in pool}
    if unseen := [stratum for stratum in STRATA if stratum not in offered]:
        built_in = load_levers()
        offered |= {stratum: [x.name for x in built_in.cell(*stratum)] for stratum in unseen}
    coverage = [_coverage(*stratum, offered[stratum], selection) for stratum in STRATA]
    return Sample(
        rules=rules,
        candidates=len(pool),
        accepted=len(selection.accepted),
        selected=len(selection.selected),
        sources=len({one.candidate.source.id for one in selection.selected}),
        generators=[_share(generator, selection, rules) for generator in generators],
        shortfalls=[
            Shortfall(generator, defect, intensity, n, rules.per_stratum - n)
            for generator in generators
            for defect, intensity in STRATA
            if (n := available[generator, defect, intensity]) < rules.per_stratum
        ],
        levers_used=sum(map(_used, coverage)),
        levers_total=sum(len(one.levers) for one in coverage),
        coverage=coverage,
    )


def _share(generator: str, selection: Selection, rules: Rules) -> Share:
    drops = Counter(why for one, why in selection.dropped if one.candidate.generator == generator)
    accepted = sum(one.candidate.generator == generator for one in selection.accepted)
    selected = sum(one.candidate.generator == generator for one in selection.selected)
    dropped = {why.value: drops[why] for why in Drop}
    short = rules.per_generator - selected
    return Share(generator, accepted + drops.total(), dropped, accepted, selected, short)


def _coverage(
    defect: Defect, intensity: Intensity, offered: list[str], selection: Selection
) -> Coverage:
    drawn = (one.candidate for one in selection.selected)
    used = Counter(x.lever for x in drawn if (x.defect, x.intensity) == (defect, intensity))
    return Coverage(defect, intensity, used.total(), dict.fromkeys(offered, 0) | used)


def _used(coverage: Coverage) -> int:
    return sum(map(bool, coverage.levers.values()))


def sample_lines(sample: Sample) -> list[Line]:
    """A line for the filter, the draw, the strata and the levers. The JSON has each stratum."""
    rules, shares = sample.rules, sample.generators
    drops = {words: sum(share.dropped[why] for share in shares) for why, words in _DROPS.items()}
    dropped = ", ".join(f"{n:,} {words}" for words, n in drops.items() if n)
    each = ", ".join(f"{s.generator} {s.selected:,} of {s.candidates:,}" for s in shares)
    lines = [
        f"{rules.agreement.capitalize()} agreement accepted {sample.accepted:,} of "
        f"{some(sample.candidates, 'candidate')}{f' ({dropped})' * bool(dropped)}.",
        f"Selected, up to {rules.per_generator:,} for each generator (seed {rules.seed}): {each}.",
        _strata(sample),
        f"Levers used: {sample.levers_used} of {sample.levers_total}. "
        "--json counts the records of each stratum and lever.",
    ]
    return list(map(Line, lines))


def _strata(sample: Sample) -> str:
    short = {(x.perturbation_class, x.intensity) for x in sample.shortfalls}
    wanted = f"{sample.rules.per_stratum:,} wanted from each generator"
    told = f"Strata short of the {wanted}: {len(short)} of {len(STRATA)}."
    empty = []
    for defect in Defect:
        own = (one for one in sample.coverage if one.perturbation_class is defect)
        if levels := [one.intensity for one in own if not one.selected]:
            empty.append(
                defect if len(levels) == len(Intensity) else f"{defect} {'/'.join(levels)}"
            )
    return told + f" No record of {', '.join(empty)}." * bool(empty and sample.selected)
