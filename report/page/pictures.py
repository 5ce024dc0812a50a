"""The figures of a page, with the rows that each of their marks stands for."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from demur.report.figures.choosing import drawings
from demur.report.figures.drawing import Drawing, Selection
from demur.report.figures.scores import Known
from demur.report.page.sets import DataSet
from demur.runs.store.stored import StoredRun

# Wider than this, a figure would be too small to read in half of the page.
_WIDE_PT = 490
_AS_THEY_ARE = ("metric", "label", "reasons", "show")


@dataclass(frozen=True)
class Picture:
    title: str
    caption: str
    svg: str
    width_pt: float

    @property
    def wide(self) -> bool:
        return self.width_pt > _WIDE_PT


@dataclass
class Pictures:
    """`picks` are by the id of a mark's element, and the others by data set."""

    placed: defaultdict[int, list[Picture]] = field(default_factory=lambda: defaultdict(list))
    columns: defaultdict[int, set[str]] = field(default_factory=lambda: defaultdict(set))
    metrics: defaultdict[int, set[str]] = field(default_factory=lambda: defaultdict(set))
    picks: dict[str, dict[str, Any]] = field(default_factory=dict)
    numbers: Iterator[int] = field(default_factory=count)

    def add(self, drawing: Drawing, sets: Sequence[DataSet]) -> None:
        home = next((one for one in sets if one.bench in drawing.benches), sets[0])
        self.placed[home.number].append(self.picture(drawing, sets))

    def picture(self, drawing: Drawing, sets: Sequence[DataSet]) -> Picture:
        """With its marks noted, for the caller to place."""
        svg, marks = drawing.inline_svg(f"f{next(self.numbers)}")
        width_pt = float(svg.partition('viewBox="')[2].partition('"')[0].split()[2])
        for element, selection in marks.items():
            if pick := _pick(selection, sets):
                self.picks[element] = pick
                self.columns[pick["set"]].update(selection.where)
                self.metrics[pick["set"]].update(filter(None, [selection.metric]))
        return Picture(drawing.title, drawing.caption, svg, width_pt)

    def needs(self, one: DataSet) -> tuple[set[str], set[str]]:
        """The columns and the metrics by which the marks select a data set's rows."""
        return self.columns[one.number], self.metrics[one.number]


def pictures(
    runs: Mapping[str, StoredRun],
    sets: Sequence[DataSet],
    definition: str | None,
    known: Known,
    *,
    apart: bool = False,
) -> Pictures:
    """With `apart`, each source has figures of its own."""
    found = Pictures()
    groups = [(runs, sets)]
    # Figures go by a data set's name, and two sets of one name must not share a figure.
    if len({one.bench for one in sets}) < len(sets):
        groups = [({part.source: part.run for part in one.parts}, [one]) for one in sets]
    if apart:
        groups = [({name: run}, own) for sources, own in groups for name, run in sources.items()]
    for sources, own in groups:
        where = f", in {next(iter(sources))}" if apart else ""
        for drawing in drawings(sources, definition, **known) if own else ():
            found.add(replace(drawing, title=drawing.title + where), own)
    return found


def _pick(selection: Selection, sets: Sequence[DataSet]) -> dict[str, Any] | None:
    for one in sets:
        models = [
            number
            for number, entry in enumerate(one.entries)
            if (one.bench, entry.part.source) == (selection.bench, selection.source)
            and selection.model in (None, entry.grid.arm.model.name)
        ]
        if models:
            where: dict[str, str | None] = {name: v or None for name, v in selection.where.items()}
            if one.protocol.apart:
                where.setdefault("expected", None)
            told = {name: getattr(selection, name) for name in _AS_THEY_ARE}
            return {"set": one.number, "models": models, "where": where} | {
                name: value for name, value in told.items() if value
            }
    return None
