"""The look that all figures share, and how names are made fit to print."""

import re
import textwrap
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# In a web page these three follow the theme. Text on a coloured cell must not, so has its own.
INK, GRID, PAPER = "#1a1a1a", "#d9d9d9", "#ffffff"
ON_LIGHT, ON_DARK = "#000001", "#fffffe"
MUTED = "#808080"
# Okabe and Ito's palette, less its yellow, which is lost on white.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", INK)
SHAPES = ("o", "s", "^", "D", "v", "P", "X", "*")
SIZE_PT, SMALL_PT = 8.0, 7.0
LINE_IN = 1.25 * SIZE_PT / 72
MISSING = "n/a"
BAND: dict[str, Any] = {"linewidth": 6, "alpha": 0.35, "solid_capstyle": "butt"}

_SETTINGS: dict[Any, Any] = {
    "font.family": "sans-serif",
    # The first comes with matplotlib. A browser without it takes one that is no wider.
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "font.size": SIZE_PT,
    "axes.titlesize": SIZE_PT,
    "text.parse_math": False,
    "text.hinting": "no_hinting",
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor"), INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), INK),
    **dict.fromkeys(("axes.linewidth", "xtick.major.width", "ytick.major.width"), 0.6),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "legend.frameon"), False),
    "axes.facecolor": "none",
    "axes.axisbelow": True,
    "grid.color": GRID,
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.0,
    "lines.markersize": 5,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "demur",
}
# matplotlib's settings are global, so only one thread may draw at a time.
_DRAWING = threading.RLock()


@contextmanager
def styled() -> Iterator[None]:
    """matplotlib's defaults and ours, whatever the user's are. All is put back afterwards."""
    import matplotlib.style

    with _DRAWING, matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+|Matplotlib currently does not support")
        yield


def look(series: int) -> tuple[str, str]:
    """A colour and a marker shape, so that colour is never the only cue."""
    return COLOURS[series % len(COLOURS)], SHAPES[series % len(SHAPES)]


def plain(text: str) -> str:
    """On one line, and with no character that XML or a font cannot take."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def wrap(name: str, width: int = 30, lines: int = 4) -> str:
    """Broken at spaces and punctuation. A name too long for `lines` loses its middle."""
    rows = [""]
    for word in re.findall(r"[^ /_:-]*[ /_:-]?", plain(name)):
        for piece in textwrap.wrap(word, width, drop_whitespace=False):
            if rows[-1] and len((rows[-1] + piece).rstrip()) > width:
                rows.append("")
            rows[-1] += piece
    rows = [row.strip() for row in rows if row.strip()]
    if len(rows) > lines:
        rows = [*rows[: lines - 1], "…" + plain(name)[1 - width :]]
    return "\n".join(rows)


def height_in(text: str) -> float:
    return (text.count("\n") + 1) * LINE_IN


def size_pt(text: str, font_pt: float = SIZE_PT) -> tuple[float, float]:
    """The width and height of a text. Call it only while drawing."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    font, rows = FontProperties(size=font_pt), text.split("\n")
    widths = (text_to_path.get_text_width_height_descent(row, font, False)[0] for row in rows)
    return max(widths), 1.25 * font_pt * len(rows)


def slug(*parts: str) -> str:
    """A file stem that is safe on every system."""
    return re.sub(r"[^a-z0-9]+", "-", "-".join(parts).lower())[:120].strip("-")
