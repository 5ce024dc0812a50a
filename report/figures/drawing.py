"""A figure that is drawn only when it is wanted, as a file or as part of a web page."""

from __future__ import annotations

import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from demur.catalog.errors import InputError
from demur.report.figures import style
from demur.report.figures.inline import inlined
from demur.report.figures.roster import Roster
from demur.runs.store.folder import replace_file

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# What each format would otherwise stamp with a date or a version.
_UNSTAMPED: dict[str, dict[str, Any]] = {
    "svg": {"Date": None, "Creator": None},
    "png": {"Software": None},
    "pdf": {"CreationDate": None, "Creator": None, "Producer": None},
}
FORMATS = tuple(_UNSTAMPED)
SIMULATED = "SIMULATED: these numbers describe no real model"
_MARGIN_IN = 0.08
_DPI, _MOST_PIXELS = 300, 40e6


@dataclass(frozen=True)
class Selection:
    """The cells behind a mark. `where` holds item columns and "expected", as `score --by` does.

    A prompt with no value in a column has "" there. `label` and `reasons` keep only the cells
    that have them. `metric` says which cells count, and `show` names the explorer's tab to open.
    """

    source: str
    bench: str
    model: str | None = None
    where: Mapping[str, str] = field(default_factory=dict)
    label: str | None = None
    metric: str | None = None
    reasons: tuple[str | None, ...] = ()
    show: str = "counted"


class Canvas:
    """Axes are placed in inches, and the page is then cut to fit whatever was drawn on them."""

    def __init__(self, roster: Roster | None = None) -> None:
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from matplotlib.figure import Figure

        # While the page is one inch square, its fractions are inches.
        self.figure = Figure(figsize=(1, 1), dpi=144, facecolor=style.PAPER)
        FigureCanvasAgg(self.figure)
        self.marks: dict[str, Selection] = {}
        self.roster = roster or Roster()

    def look_of(self, selection: Selection | None, otherwise: int = 0) -> int:
        """The series of the model that a mark is about."""
        return self.roster.looks.get(selection.model or "", otherwise) if selection else otherwise

    def axes(self, width: float, height: float, left: float = 0, top: float = 0) -> Axes:
        """`top` counts downwards. Put all text on axes: the figure's own is not moved with them."""
        return self.figure.add_axes((left, -top - height, width, height))

    def mark(self, artist: Artist, selection: Selection | None) -> None:
        """Makes one point, bar or cell clickable in a web page."""
        if selection is not None:
            artist.set_gid(name := f"mark{len(self.marks)}")
            self.marks[name] = selection

    def extent(self) -> tuple[float, float, float, float]:
        """The left, top, right and bottom of all that is drawn so far, as `axes` counts them."""
        from matplotlib.transforms import Bbox

        tight = self.figure.get_tightbbox()
        # Up to 3.11.0, matplotlib leaves out the ends of a label that is longer than its axis.
        labels = [axis.label for axes in self.figure.axes for axis in (axes.xaxis, axes.yaxis)]
        inches = self.figure.dpi_scale_trans.inverted()
        ends = [one.get_window_extent().transformed(inches) for one in labels if one.get_text()]
        box = Bbox.union([tight, *ends])
        return box.x0, -box.y1, box.x1, -box.y0

    def finish(self, title: str | None, simulated: bool) -> None:
        left, top, right, bottom = self.extent()
        heads = [(title, 9.0, style.INK)] if title else []
        heads += [(SIMULATED, style.SMALL_PT, style.COLOURS[1])] * simulated
        width, head, texts = right - left, _MARGIN_IN, []
        for words, size, colour in heads:
            lines = style.wrap(words, int(max(width, 3.2) * 72 / (0.62 * size)), 6)
            text = self.figure.text(0, 0, lines, size=size, color=colour, weight="bold", va="top")
            box = text.get_window_extent()
            texts.append((text, head))
            width = max(width, box.width / self.figure.dpi)
            head += box.height / self.figure.dpi + 0.07
        width, height = width + 2 * _MARGIN_IN, head + bottom - top + _MARGIN_IN
        for axes in self.figure.axes:
            x, y, w, h = axes.get_position(original=True).bounds
            x, y = x - left + _MARGIN_IN, y + bottom + _MARGIN_IN
            axes.set_position((x / width, y / height, w / width, h / height))
        for text, down in texts:
            text.set_position((_MARGIN_IN / width, 1 - down / height))
        self.figure.set_size_inches(width, height)


@dataclass(frozen=True)
class Drawing:
    """`name` is a file stem, and `caption` serves as alt text."""

    name: str
    title: str
    caption: str
    benches: tuple[str, ...]
    draw: Callable[[Canvas], object] = field(repr=False, compare=False)
    simulated: bool = False
    roster: Roster | None = field(default=None, repr=False, compare=False)

    def figure(self) -> Figure:
        """A new matplotlib figure, which pyplot does not know of."""
        with style.styled():
            return self._drawn(self.title).figure

    def save(self, *paths: Path | str) -> None:
        """As SVG, PNG or PDF, by suffix. The same scores give the same bytes.

        Raises InputError for another suffix, and WriteError.
        """
        kinds = {Path(path): Path(path).suffix[1:].lower() for path in paths}
        if unknown := [path for path, kind in kinds.items() if kind not in FORMATS]:
            raise InputError(f"{unknown[0]}: a figure's name must end in .svg, .png or .pdf.")
        with style.styled():
            figure = self._drawn(self.title).figure
            for path, kind in kinds.items():
                replace_file(path, [_rendered(figure, kind)])

    def inline_svg(self, prefix: str) -> tuple[str, dict[str, Selection]]:
        """Markup for a web page, which gives the title itself, and the marks by element id."""
        with style.styled():
            canvas = self._drawn(None)
            canvas.figure.patch.set_visible(False)
            svg = _rendered(canvas.figure, "svg")
        marks = {f"{prefix}-{name}": selection for name, selection in canvas.marks.items()}
        return inlined(svg, prefix, style.plain(self.caption)), marks

    def _drawn(self, title: str | None) -> Canvas:
        canvas = Canvas(self.roster)
        self.draw(canvas)
        canvas.finish(title, self.simulated)
        return canvas


@dataclass(frozen=True)
class NotDrawn:
    """A figure whose inputs are not there. `cause` says which, and how to give them."""

    name: str
    cause: str


def _rendered(figure: Figure, kind: str) -> bytes:
    width, height = figure.get_size_inches()
    dpi = min(_DPI, (_MOST_PIXELS / (width * height)) ** 0.5, 60_000 / max(width, height))
    figure.savefig(content := io.BytesIO(), format=kind, dpi=dpi, metadata=_UNSTAMPED[kind])
    return content.getvalue()
