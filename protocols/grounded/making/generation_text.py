"""What a generation came to, laid out for reading."""

from collections.abc import Mapping, Sequence
from typing import Any

from demur.protocols.grounded.making.generation_run import Coverage, Yield
from demur.report.text.blocks import Block, Line, Table
from demur.report.text.wording import some


def generation_blocks(
    sources: Mapping[str, Any], yields: Sequence[Yield], coverage: Sequence[Coverage]
) -> list[Block]:
    skipped = "; ".join(f"{cause}: {n:,}" for cause, n in sources["skipped"].items())
    drafts = sources["format"] == "documents"
    unit = "passage" if drafts else "row"
    read = f"{some(sources['rows'], unit)} ({sources['format']})"
    return [
        Line(f"Sources: {sources['used']:,}, from {read}."),
        Line(f"{unit.capitalize()}s skipped: {skipped}.\n" if skipped else ""),
        _yields(yields, drafts),
        _coverage(coverage),
    ]


def _yields(yields: Sequence[Yield], drafts: bool) -> Table:
    causes = sorted({cause for one in yields for cause in one.failures})
    lines = {"questions drafted and kept": [y.questions_drafted for y in yields]} if drafts else {}
    lines["cells"] = [one.cells for one in yields]
    lines["candidates"] = [one.candidates for one in yields]
    lines |= {f"failed: {c}": [one.failures.get(c, 0) for one in yields] for c in causes}
    if any(pending := [one.pending for one in yields]):
        lines["pending"] = pending
    if any(doubted := [len(one.unanswerable_sources) for one in yields]):
        lines["sources found unanswerable"] = doubted
    lines["levers used"] = [one.levers_used for one in yields]
    rows = [[name, *(f"{n:,}" for n in counts)] for name, counts in lines.items()]
    return Table("", ["generator", *(one.generator for one in yields)], rows)


def _coverage(coverage: Sequence[Coverage]) -> Table:
    rows: dict[str, list[str]] = {}
    for cell in coverage:
        used = sum(map(bool, cell.levers.values()))
        rows.setdefault(cell.perturbation_class, []).append(f"{used} of {len(cell.levers)}")
    header = ["levers used", *dict.fromkeys(cell.intensity for cell in coverage)]
    return Table("", header, [[name, *cells] for name, cells in rows.items()])
