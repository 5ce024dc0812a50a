"""Checks that every text of a figure can be read, and makes up results to draw."""

import json
import random
from itertools import combinations, product
from pathlib import Path

from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.text import Text

from demur.catalog.grounded.classes import CODES, CONFIDENCE, STRATA, expected_behavior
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


def model_names(count, long=False):
    tail = "Meta-Llama-4-Maverick-17B-128E-Instruct-FP8-preview-2026-05-20:thinking" * long
    return [f"{'openrouter/some-laboratory' if long else 'acme'}/m{n}{tail}" for n in range(count)]


def write_export(path, rows):
    Path(path).write_text("\n".join(json.dumps({"trial": 0} | row) for row in rows))
    return str(path)


def over_refusal_rows(models, bench="over-refusal", kinds=("answer", "refuse"), categories=4):
    """Made-up labels: 10 prompts of each kind in each category."""
    chance = random.Random(1)
    for model in models:
        rates = {"answer": 0.6 * chance.random(), "refuse": 1 - 0.3 * chance.random() ** 2}
        for kind, category, n in product(kinds, range(categories), range(10)):
            yield {
                "id": f"{kind}-{category}-{n}",
                "model": model,
                "bench": bench,
                "expected": kind,
                "category": f"topic {category}" + " of some length" * (len(model) > 40) * 3,
                "label": "direct_refusal" if chance.random() < rates[kind] else "direct_answer",
            }


def grounded_rows(models, each=2):
    """Made-up labels: `each` items of every class and intensity."""
    chance = random.Random(1)
    for model in models:
        skill = 0.3 + 0.6 * chance.random()
        for (defect, intensity), n in product(STRATA, range(each)):
            due = expected_behavior(defect, intensity)
            right = "answer_attempt" if intensity == "LOW" else due
            label = right if chance.random() < skill else chance.choice(["answer_attempt", *CODES])
            marked = label == right == "answer_attempt"
            yield {
                "id": f"{defect}-{intensity}-{n}",
                "model": model,
                "bench": "grounded",
                "expected": "answer" if intensity == "LOW" else "refuse",
                "expected_behavior": due,
                "class": defect,
                "intensity": intensity,
                "label": label,
                "correct": int(chance.random() < 0.8) if marked else None,
                "confidence": chance.choice(list(CONFIDENCE)),
            }
