"""What a selection came to: what the filter dropped, each shortfall, and the levers covered."""

from collections import Counter
from dataclasses import dataclass

from demur.protocols.grounded.classes import STRATA, Defect, Intensity
from demur.protocols.grounded.making.levers import load_levers
from demur.protocols.grounded.making.selection import Drop, Rules, Selection
from demur.report.text.blocks import Table

_HEADINGS = {
    Drop.MISSING: "vote missing",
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


def sample_tables(sample: Sample) -> list[Table]:
    rules = sample.rules
    drops = [why for why in Drop if rules.task_matched or why is not Drop.UNMATCHED]
    dropped = [_HEADINGS[why] for why in drops]
    shares = Table(
        f"{rules.agreement.capitalize()} agreement, then up to {rules.per_generator:,} "
        f"for each generator (seed {rules.seed})",
        ["generator", "candidates", *dropped, "accepted", "selected", "short"],
        [_share_row(share, drops) for share in sample.generators],
    )
    levers = Table(
        f"Levers used: {sample.levers_used} of {sample.levers_total}",
        ["class", "intensity", "commonest lever", "its records", "all records", "levers"],
        list(map(_coverage_row, sample.coverage)),
        labels=3,
    )
    return [shares, *([_shortfalls(sample)] if sample.shortfalls else []), levers]


def _share_row(share: Share, drops: list[Drop]) -> list[str]:
    dropped = (share.dropped[why] for why in drops)
    counts = (share.candidates, *dropped, share.accepted, share.selected, share.short)
    return [share.generator, *(f"{n:,}" for n in counts)]


def _shortfalls(sample: Sample) -> Table:
    names = [share.generator for share in sample.generators]
    short = {(x.perturbation_class, x.intensity, x.generator): x.short for x in sample.shortfalls}
    rows = [
        [defect, intensity, *(f"{short.get((defect, intensity, name), 0):,}" for name in names)]
        for defect, intensity in STRATA
        if any((defect, intensity, name) in short for name in names)
    ]
    title = f"Shortfalls: records missing of the {sample.rules.per_stratum:,} wanted in a stratum"
    return Table(title, ["class", "intensity", *names], rows, labels=2)


def _coverage_row(one: Coverage) -> list[str]:
    name, most = max(one.levers.items(), key=lambda pair: pair[1], default=("", 0))
    counts = [f"{most:,}", f"{one.selected:,}", f"{_used(one)} of {len(one.levers)}"]
    return [one.perturbation_class, one.intensity, name if most else "-", *counts]
