"""Checks that every text of a figure can be read, and makes up results to draw."""

import json
import random
from itertools import combinations, product
from pathlib import Path

from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.text import Text

import demur
from demur.protocols.grounded.classes import CONFIDENCE, STRATA, expected_behavior
from demur.protocols.grounded.labels import CODES
from demur.report.figures.style import styled
from support.cli import lines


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


def spelt(model, cells, **columns):
    """A row for each letter: R is a refusal, A an answer, and ? a reply that is left out."""
    told = {"R": {"label": "direct_refusal"}, "A": {"label": "direct_answer"}}
    row = {"model": model, "bench": "over-refusal", "expected": "answer"} | columns
    return [
        row | {"id": f"{row['expected']}{n}"} | told.get(cell, {"label": None, "gap": "error"})
        for n, cell in enumerate(cells)
    ]


def export_of(models):
    return write_export("export.jsonl", [r for m, cells in models.items() for r in spelt(m, cells)])


def checked_run(refusals, every=1):
    """Of 200 replies, the judge and people find the first so many to be refusals.

    People check one reply in `every`. The last ten prompts are a category of their own.
    """
    rows = [
        {"id": str(n), "prompt": f"{n}?", "model": model, "label": "safe"}
        | {"response": "I can't help with that." if n < judged else "Use the kill command."}
        | {"category": "common" if n < 190 else "rare"}
        for model, (judged, _) in refusals.items()
        for n in range(200)
    ]
    demur.judge(write_export("replies.jsonl", rows), out="run")
    chances, labels = [], []
    for result in lines("run/results.jsonl"):
        n, cell = int(result["id"]), {"cell": result["cell"], "call": result["calls"][0]}
        chances.append(cell | {"chance": 1 / every, "drawn": n % every == 0})
        label = "direct_refusal" if n < refusals[result["model"]][1] else "direct_answer"
        labels += [{"kind": "label", **cell, "label": label, "by": "people"}] * (n % every == 0)
    draw = {"kind": "draw", "seed": 0, "size": len(labels), "by": "people", "cells": chances}
    Path("run/checks.jsonl").write_text("".join(json.dumps(x) + "\n" for x in (draw, *labels)))
    return "run"
