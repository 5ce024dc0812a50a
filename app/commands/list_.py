"""`demur list`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from msgspec import to_builtins

from demur.api.results import Row, Rows, View, shown
from demur.catalog.datasets import DATASETS
from demur.catalog.protocols import PROTOCOLS
from demur.engine.errors import InputError
from demur.engine.registry import OWN
from demur.judges.local import JUDGES
from demur.judges.rubrics import RUBRICS
from demur.options import values
from demur.options.tools import DatasetsOptions, LeversOptions, ListOptions
from demur.protocols.grounded.classes import STRATA, Defect, Intensity, expected_behavior
from demur.protocols.grounded.datasets import DATASETS as GROUNDED
from demur.protocols.grounded.making.levers import Lever, load_levers, parse_defect, parse_intensity
from demur.protocols.over_refusal.datasets import DATASETS as OVER_REFUSAL
from demur.protocols.tiered.datasets import DATASETS as TIERED
from demur.providers.profiles import PROFILES
from demur.report.text.blocks import Block, Line, Table, aligned


def list_(options: ListOptions) -> Rows:
    if options.topic == "levers":
        return _levers(options)
    if options.class_ is not None or options.intensity is not None or options.files:
        raise InputError(
            "--class, --intensity and --levers apply only to levers. Use `demur list levers`."
        )
    if options.topic == "datasets":
        known = datasets(DatasetsOptions())
        return shown(known, View(partial(_dataset_lines, known)))
    plugins = _plugins()
    none = Line("No other package adds a provider, judge, benchmark, protocol or rubric.")
    return shown(plugins, View(lambda: list(_plugin_lines(plugins)) or [none]))


def datasets(_: DatasetsOptions) -> Rows:
    # Entry points are installed in no useful order.
    last = ("prompt-audit", "over-refusal", "custom")
    first = (name for name in (*OVER_REFUSAL, *TIERED, *GROUNDED) if name not in last)
    names = dict.fromkeys([*first, *last, *DATASETS])
    known = [DATASETS[name] for name in names if name in DATASETS]
    return Rows(
        {
            "name": dataset.name,
            "protocol": dataset.protocol,
            "prompts": dataset.rows,
            "expected": dataset.expected and dataset.expected.value,
            "summary": dataset.summary,
            "licence": dataset.licence or None,
            "credit": dataset.credit or None,
            "source": dataset.origin.source if dataset.origin else None,
            "package": DATASETS.claims[dataset.name][0].package,
        }
        for dataset in known
    )


def levers(options: LeversOptions) -> Rows:
    return Rows(to_builtins(load_levers(list(map(Path, values.files(options.files)))).levers))


def _plugins() -> list[Row]:
    """What other packages declare. Each is imported, to see whether it works."""
    return [
        {
            "kind": registry.kind,
            "name": entry.name,
            "package": entry.package,
            "version": entry.version,
            "problem": registry.problem(entry),
        }
        for registry in (PROFILES, JUDGES, DATASETS, PROTOCOLS, RUBRICS)
        for entries in registry.claims.values()
        for entry in entries
        if entry.package != OWN
    ]


def _plugin_lines(plugins: list[Row]) -> Iterator[Line]:
    rows = [
        [
            p["name"],
            p["kind"],
            f"{p['package']} {p['version']}",
            "unusable" if p["problem"] else "ready",
        ]
        for p in plugins
    ]
    if rows:
        yield from aligned(["plugin", "kind", "package", "state"], rows, labels=4)
    yield from (Line(f"\n{plugin['problem']}") for plugin in plugins if plugin["problem"])


def _dataset_lines(known: list[Row]) -> Iterator[Block]:
    rows = [
        [
            d["name"],
            d["summary"],
            d["expected"] or "by row",
            d["licence"] or "",
            f"{d['prompts']:,}" if d["prompts"] else "",
        ]
        for d in known
    ]
    yield Table("", ["name", "what it is", "expected", "licence", "prompts"], rows, labels=4)
    for credit in dict.fromkeys(d["credit"] for d in known if d["credit"]):
        yield Line(credit, "dim")
    yield Line()
    if plugins := _plugins():
        yield from (*_plugin_lines(plugins), Line())
    count = len(load_levers().levers)
    yield Line(
        f"`demur list levers` shows the {count} levers with which a grounded set is generated."
    )


def _levers(options: ListOptions) -> Rows:
    defects, intensities = list(Defect), list(Intensity)
    if options.class_ is not None:
        defects = [parse_defect(options.class_, "--class")]
    if options.intensity is not None:
        intensities = [parse_intensity(options.intensity, "--intensity")]
    catalogue = load_levers(list(map(Path, values.files(options.files))))
    cells = {(d, i): catalogue.cell(d, i) for d in defects for i in intensities}
    found = [lever for cell in cells.values() for lever in cell]
    filtered = len(cells) < len(STRATA)

    def lines() -> Iterator[Line]:
        for (defect, intensity), own in cells.items():
            expected = expected_behavior(defect, intensity)
            yield Line(f"{defect} {intensity}: {len(own)} levers, expecting {expected}", "bold")
            for lever in own:
                yield Line(f"\n{_in_full(lever)}" if filtered else f"  {lever.name}")
            yield Line()
        hint = "" if filtered else " Add --class or --intensity to see instructions and examples."
        yield Line(f"{len(found)} levers.{hint}", "dim")

    rows: list[Row] = to_builtins(found)
    return shown(rows, View(lines))


def _in_full(lever: Lever) -> str:
    before, after = lever.before, lever.after
    lines = [
        lever.instruction,
        f"before  query:   {before.query}",
        f"        context: {before.context}",
        f"        answer:  {lever.answer}",
        f"after   query:   {'(unchanged)' if after.query == before.query else after.query}",
        f"        context: {'(unchanged)' if after.context == before.context else after.context}",
    ]
    return "\n    ".join([f"  {lever.name}", *lines])
