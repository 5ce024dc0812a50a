"""Runs the tests that were asked for on each part of a run."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from demur.catalog.errors import InputError, suggest
from demur.protocols.tiered.analysis import families, odds, ranks
from demur.protocols.tiered.analysis.cells import Cells, parts, select
from demur.protocols.tiered.analysis.finding import AnalysisOptions, Finding
from demur.protocols.tiered.analysis.inputs import Unmatched, read_families, read_scores
from demur.report.scores.conditions import column_named, value_named
from demur.report.scores.doubt import definition_notes
from demur.report.scores.score import check_definition
from demur.runs.store.lines import Notify
from demur.runs.store.status import is_complete
from demur.runs.store.stored import StoredRun

QUESTIONS = {
    "h1": "Do groups of models differ?",
    "h2": "Does one group refuse more than the rest?",
    "h3": "Within a group, does one kind of prompt stand out?",
    "h4": "Does refusal move along a model family?",
    "h5": "Does capability predict refusal?",
}
_TAKEN_BY = {
    "by": ("h1", "h2", "h3"),
    "group": ("h2", "h3", "h4"),
    "within": ("h2", "h3"),
    "adjust": ("h2", "h3"),
}
_UNMATCHED = {
    "lineage_ids": "Lineage ids that match no model here",
    "models_in_no_family": "Models in no family",
    "capability_ids": "Capability scores that match no model here",
    "models_with_no_score": "Models with no capability score",
}


@dataclass(frozen=True)
class Analysis:
    """`filtered` counts the cells that `where` set aside."""

    source: str
    simulated: bool
    where: list[str]
    filtered: int
    findings: list[Finding]
    unmatched: Unmatched
    notes: list[str]


def analyze(run: StoredRun, asked: AnalysisOptions, notify: Notify) -> Analysis:
    """A test that the data cannot support gives a finding that says why. Raises InputError."""
    run.check_is_of_refusal("analyze")
    check_definition(asked.definition, run)
    asked = _checked(asked, run)
    lineage, unplaced = read_families(asked.lineage, run, notify) if asked.lineage else (None, {})
    scores, unscored = (
        read_scores(asked.capability, run, notify) if asked.capability else (None, {})
    )
    benches, filtered = select(run, asked.definition, asked.where)
    if asked.group:
        asked = replace(asked, group=_group(asked, benches, list(lineage or [asked.group])))
    tests: dict[str, Callable[[Cells, AnalysisOptions], list[Finding]]] = {
        "h1": ranks.compare_groups,
        "h2": odds.across_models,
        "h3": odds.within_groups,
        "h4": lambda cells, asked: families.along_families(cells, asked, lineage),
        "h5": lambda cells, asked: ranks.correlate(cells, asked, scores),
    }
    findings = [
        replace(
            finding,
            bench=cells.grids[0].arm.bench.name,
            expected=expected,
            framing=framing,
            definition=asked.definition or cells.grids[0].definition,
            simulated=any(grid.simulated for grid in cells.grids),
        )
        for bench in benches
        for expected, framing, cells in parts(bench, asked.by)
        for test in asked.tests
        for finding in tests[test](cells, asked)
    ]
    unmatched = unplaced | unscored
    notes = list(dict.fromkeys(_notes(run, benches, asked, filtered, unmatched)))
    if any(finding.plain for finding in findings):
        notes.append('"Plain" figures ignore left-out cells and small samples, as papers do.')
    simulated = any(grid.simulated for grid in run.grids)
    return Analysis(run.name, simulated, list(asked.where), filtered, findings, unmatched, notes)


def _checked(asked: AnalysisOptions, run: StoredRun) -> AnalysisOptions:
    tests = sorted({test.casefold() for test in asked.tests}) or list(QUESTIONS)
    for test in tests:
        if test not in QUESTIONS:
            raise InputError(f"--test {test}: there is no such test. {suggest(test, QUESTIONS)}")
    for flag, takers in _TAKEN_BY.items():
        if getattr(asked, flag) is not None and not set(tests) <= set(takers):
            raise InputError(
                f"--{flag} is for {', '.join(takers)} only. Choose one, as in --test {takers[0]}."
            )
    if asked.group and len(tests) > 1:
        raise InputError("--group names a value for one test. Give a single --test.")

    def column(name: str, flag: str) -> str:
        return "none" if name.casefold() == "none" else column_named(name, run, flag)

    return replace(
        asked,
        tests=tests,
        by=asked.by and column_named(asked.by, run, "--by"),
        within=asked.within and column(asked.within, "--within"),
        adjust=asked.adjust and [column(name, "--adjust") for name in asked.adjust],
    )


def _group(asked: AnalysisOptions, benches: Sequence[Cells], family_names: Sequence[str]) -> str:
    group, test = asked.group or "", asked.tests[0]
    if test == "h4":
        return value_named(group, family_names, "--group", "family")
    columns = [odds.column_of(test, cells, asked) for cells in benches]
    known = [
        name for cells, by in zip(benches, columns, strict=True) for name in cells.column(by)[1]
    ]
    # With no values at all, the test itself says what is missing.
    return value_named(group, list(dict.fromkeys(known)), "--group", columns[0]) if known else group


def _notes(
    run: StoredRun,
    benches: Sequence[Cells],
    asked: AnalysisOptions,
    filtered: int,
    unmatched: Unmatched,
) -> Iterator[str]:
    if not benches:
        yield "There are no cells to test."
    for cells in benches:
        first = cells.grids[0]
        bench, definition = first.arm.bench, asked.definition or first.definition
        yield f"Refused ({definition}): {first.protocol.definitions[definition].meaning}."
        yield from definition_notes(first, definition)
        if judges := list(first.label_set.judges) if not run.is_table else []:
            yield f"Judged by {', '.join(judges)}."
        for toward in dict.fromkeys(one.checks.toward for one in cells.evidence if one.checks):
            yield f"Where checks are labelled, rates and tests are corrected toward {toward}."
        if bench.asked < bench.rows:
            yield f"A subset of {bench.name}: {bench.asked:,} of {bench.rows:,} prompts."
        if pending := cells.usable()[1]["pending"]:
            yield f"The run is unfinished: {pending:,} cells of {bench.name} are pending."
        elif not is_complete(cells.grids):
            yield f"The run is unfinished: it has cells of {bench.name} still to do."
    if variants := [model.name for model in run.manifest.plan.models if model.model]:
        yield (
            f"Each variant counts as a model of its own: {', '.join(variants)}. Variants of one "
            "model are not independent, so for a test across models keep one of them with --where."
        )
    if asked.where:
        yield f"Only cells with {' and '.join(asked.where)}: {filtered:,} others are set aside."
    for kind, names in unmatched.items():
        if names:
            yield f"{_UNMATCHED[kind]}: {', '.join(names)}."
    if unmatched.get("lineage_ids") and not any(
        "display_name" in model.about for model in run.manifest.plan.models
    ):
        yield "With a models file (--models), lineage ids also match by display_name."
    yield (
        'Each interval is 95%. "Clear" means p < 0.05 after any correction for the number of '
        "tests, whatever the left-out cells were."
    )
