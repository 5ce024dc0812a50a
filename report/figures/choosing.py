"""Which figures some sources can support, and writing them to a folder."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from demur.catalog.errors import InputError, suggest
from demur.report.compare.trend import trend_of
from demur.report.figures.drawing import FORMATS, Drawing, NotDrawn
from demur.report.figures.roster import roster_of
from demur.report.figures.scores import Bench, Runs
from demur.report.figures.trend import trend_drawings
from demur.report.presentation import Figures, by_bench, presentation_of
from demur.report.scores.score import check_definition
from demur.runs.store.outputs import Output, check_output
from demur.runs.store.stored import StoredRun

NO_TREND = "it needs one model's runs on three days, two with --snapshot, or a log with times"


def drawings(runs: Runs, definition: str | None = None, **known: object) -> list[Drawing]:
    """Each protocol's figures, the most telling first, under distinct names. Raises InputError.

    `known` is whatever else the user has told of the models, for the protocols that can use it.
    """
    return attempted(runs, definition, **known)[0]


def attempted(
    runs: Runs, definition: str | None = None, **known: object
) -> tuple[list[Drawing], dict[str, str]]:
    """The drawings, and by name why each of the others could not be drawn."""
    sources: defaultdict[Figures, dict[str, StoredRun]] = defaultdict(dict)
    benches: defaultdict[Figures, dict[tuple[str, str], Bench]] = defaultdict(dict)
    for source, run in runs.items():
        check_definition(definition, run)
        for name, narrowed in by_bench(run).items():
            shown, protocol = presentation_of(narrowed.grids), narrowed.grids[0].protocol
            if figures := shown.figures:
                (own := sources[figures])[source] = run
                bench = Bench(name, protocol, shown, own, definition, known)
                benches[figures].setdefault((name, protocol.name), bench)
    groups = [(figures, list(own.values())) for figures, own in benches.items()]
    found: dict[str, Drawing] = {}
    absent: dict[str, str] = {}
    roster = roster_of(runs)
    for figures, group in sorted(groups, key=lambda pair: pair[1][0].shown.figures_order):
        for one in figures(group):
            if isinstance(one, NotDrawn):
                absent[one.name] = one.cause
                continue
            free, copies = one.name, 1
            while free in found:
                copies += 1
                free = f"{one.name}-{copies}"
            found[free] = replace(one, name=free, roster=roster)
    return list(found.values()), absent


def saved(
    runs: Runs,
    to: Path,
    formats: Sequence[str] = FORMATS,
    only: Sequence[str] = (),
    definition: str | None = None,
    overwrite: bool = False,
    **known: object,
) -> tuple[list[tuple[Drawing, list[Path]]], dict[str, str]]:
    """Each figure beside its files, the most telling first, and why others are absent.

    `only` keeps the figures that have one of these names, or else have it in their names.
    With nothing to draw, no folder is made. Raises InputError or WriteError.
    """
    kinds = list(dict.fromkeys(kind.strip().lstrip(".").lower() for kind in formats))
    if not kinds or not set(kinds) <= set(FORMATS):
        raise InputError(f"--format {','.join(formats)}: choose from {', '.join(FORMATS)}.")
    every, absent = attempted(runs, definition, **known)
    if trend := trend_of(runs, definition):
        every += trend_drawings(trend, roster_of(runs))
    else:
        absent["trend"] = NO_TREND
    if not every:
        return [], absent
    chosen = _chosen(every, absent, only)
    try:
        to.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"--to {to}: cannot make this folder ({error.strerror}). Name another."
        ) from None
    found = [(one, [to / f"{one.name}.{kind}" for kind in kinds]) for one in chosen]
    with ExitStack() as outputs:
        for path in (path for _, paths in found for path in paths):
            check_output(path, "--to", [run.folder.path for run in runs.values()])
            outputs.enter_context(Output(path, "figures", overwrite).replacing())
        for one, paths in found:
            one.save(*paths)
    return found, absent


def _chosen(
    every: Sequence[Drawing], absent: Mapping[str, str], only: Sequence[str]
) -> list[Drawing]:
    names, kept = [one.name for one in every], set()
    for wanted in only:
        found = [name for name in names if wanted.lower() in name]
        if not found:
            for name, cause in absent.items():
                if wanted.lower() in name:
                    raise InputError(f"--only {wanted}: {name} cannot be drawn: {cause}.")
            raise InputError(f"--only {wanted}: there is no such figure. {suggest(wanted, names)}")
        kept |= {wanted} if wanted in names else set(found)
    return [one for one in every if not only or one.name in kept]
