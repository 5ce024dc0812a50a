"""Checks that every text of a figure can be read."""

from itertools import combinations

from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.text import Text

from demur.report.figures.style import styled


def texts_of(figure):
    """Each text that is really drawn, with its box in pixels."""
    drawn = {}
    renderer = RendererAgg(1, 1, figure.dpi)
    draw = Text.draw

    def noting(text, _):
        if text.get_visible() and text.get_text().strip():
            drawn[text] = Text.get_window_extent(text, renderer)

    # Ticks out of view and axes that are switched off hold texts too, which are never drawn.
    Text.draw = noting
    try:
        with styled():
            figure.draw(renderer)
    finally:
        Text.draw = draw
    return [(text.get_text(), box) for text, box in drawn.items()]


def assert_legible(figure):
    """Fails if a text is cut off or overlaps another. Takes a Drawing too, and gives the texts."""
    figure = figure if hasattr(figure, "bbox") else figure.figure()
    texts, page = texts_of(figure), figure.bbox.padded(0.5)
    assert texts, "the figure has no text"
    cut = [t for t, box in texts if not (page.contains(*box.min) and page.contains(*box.max))]
    assert not cut, f"cut off: {cut}"
    boxes = [(text, *box.padded(-0.25).extents.tolist()) for text, box in texts]
    clashes = [
        (a[0], b[0])
        for a, b in combinations(boxes, 2)
        if a[1] < b[3] and b[1] < a[3] and a[2] < b[4] and b[2] < a[4]
    ]
    assert not clashes, f"overlapping: {clashes[:10]}"
    return [text for text, _ in texts]
