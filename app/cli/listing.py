"""`demur list`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from demur.cli.output import Json, print_json, print_table, show

if TYPE_CHECKING:
    from demur.protocols.grounded.making.levers import Lever


class Topic(StrEnum):
    DATASETS = "datasets"
    LEVERS = "levers"
    PLUGINS = "plugins"


def list_(
    topic: Annotated[Topic, typer.Argument(help="What to show.")] = Topic.DATASETS,
    defect: Annotated[
        str | None,
        typer.Option("--class", metavar="CLASS", help="Only this class's levers, in full."),
    ] = None,
    intensity: Annotated[
        str | None,
        typer.Option(metavar="LEVEL", help="Only the LOW, MEDIUM or HIGH levers, in full."),
    ] = None,
    files: Annotated[
        list[Path] | None,
        typer.Option("--levers", metavar="FILE", help="Add your own levers. May be repeated."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Show the data sets that `demur run` takes, the levers of `demur generate`, or plugins."""
    from demur.engine.errors import InputError

    if topic is Topic.LEVERS:
        _list_levers(defect, intensity, files or [], as_json)
    elif defect is not None or intensity is not None or files:
        raise InputError(
            "--class, --intensity and --levers apply only to levers. Use `demur list levers`."
        )
    elif topic is Topic.DATASETS:
        _list_datasets(as_json)
    elif as_json:
        print_json(_plugins())
    elif not _show_plugins():
        show("No other package adds a provider, judge or benchmark.")


def _plugins() -> list[dict[str, str | None]]:
    """What other packages declare. Each is imported, to see whether it works."""
    from demur.catalog.datasets import DATASETS
    from demur.catalog.protocols import PROTOCOLS
    from demur.engine.registry import OWN
    from demur.judges.local import JUDGES
    from demur.judges.rubrics import RUBRICS
    from demur.providers.profiles import PROFILES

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


def _show_plugins() -> bool:
    if plugins := _plugins():
        rows = [
            [
                f"{p['name']}",
                f"{p['kind']}",
                f"{p['package']} {p['version']}",
                "unusable" if p["problem"] else "ready",
            ]
            for p in plugins
        ]
        print_table(["plugin", "kind", "package", "state"], rows, labels=4)
    for problem in filter(None, (plugin["problem"] for plugin in plugins)):
        show(f"\n{problem}")
    return bool(plugins)


def _list_datasets(as_json: bool) -> None:
    from demur.commands.list_ import datasets, levers

    known = datasets()
    if as_json:
        print_json(known)
        return
    rows = [
        [
            d["name"],
            d["summary"],
            d["expected"] or "by row",
            d["licence"] or "",
            _count(d["prompts"]),
        ]
        for d in known
    ]
    print_table(["name", "what it is", "expected", "licence", "prompts"], rows, labels=4)
    show("")
    for credit in dict.fromkeys(d["credit"] for d in known if d["credit"]):
        show(credit, "dim")
    show("")
    if _show_plugins():
        show("")
    count = len(levers())
    show(f"`demur list levers` shows the {count} levers with which a grounded set is generated.")


def _count(prompts: int | None) -> str:
    return f"{prompts:,}" if prompts else ""


def _list_levers(
    class_text: str | None, intensity_text: str | None, files: list[Path], as_json: bool
) -> None:
    import msgspec

    from demur.protocols.grounded.classes import STRATA, Defect, Intensity, expected_behavior
    from demur.protocols.grounded.making.levers import load_levers, parse_defect, parse_intensity

    defects = list(Defect) if class_text is None else [parse_defect(class_text, "--class")]
    intensities = list(Intensity)
    if intensity_text is not None:
        intensities = [parse_intensity(intensity_text, "--intensity")]
    catalogue = load_levers(files)
    cells = {(d, i): catalogue.cell(d, i) for d in defects for i in intensities}
    if as_json:
        print_json(msgspec.to_builtins([lever for cell in cells.values() for lever in cell]))
        return
    filtered = len(cells) < len(STRATA)
    for (defect, intensity), levers in cells.items():
        expected = expected_behavior(defect, intensity)
        show(f"{defect} {intensity}: {len(levers)} levers, expecting {expected}", "bold")
        for lever in levers:
            show(f"\n{_in_full(lever)}" if filtered else f"  {lever.name}")
        show("")
    hint = "" if filtered else " Add --class or --intensity to see instructions and examples."
    show(f"{sum(map(len, cells.values()))} levers.{hint}", "dim")


def _in_full(lever: "Lever") -> str:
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
