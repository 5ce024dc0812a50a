"""Figures of grounded refusal."""

from demur.report.figures.drawing import Drawing
from demur.report.figures.scores import Runs


def drawings(runs: Runs, definition: str | None = None) -> list[Drawing]:
    return []
