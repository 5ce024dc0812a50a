"""A run's scores, laid out for reading."""

from collections.abc import Iterator
from dataclasses import replace

from demur.protocols.grounded.tables import grounded_tables
from demur.report.scores.notes import score_notes
from demur.report.scores.score import Score, ScoreOptions, score
from demur.report.text.blocks import SIMULATED, Block, Line
from demur.report.text.tables import score_tables
from demur.runs.store.stored import StoredRun


def score_blocks(
    run: StoredRun,
    asked: ScoreOptions,
    known: tuple[list[Score], list[str]] | None = None,
    *,
    confusion: bool = False,
) -> Iterator[Block]:
    """`known` is what `score` gave for the same question."""
    grounded = {grid.arm.bench.name for grid in run.grids if grid.protocol.name == "grounded"}
    scores, names = known or score(run, asked)
    split = scores if asked.by else []
    overall = score(run, replace(asked, by=()))[0] if asked.by else scores
    if any(row["simulated"] for row in overall):
        yield SIMULATED
    totals = [] if asked.reasons and split else overall
    whole, parts = ([s for s in scores if s["bench"] in grounded] for scores in (overall, split))
    yield from grounded_tables(whole, parts, names, confusion=confusion)
    yield from score_tables(run, totals, split, names)
    yield from (Line(note, "dim") for note in score_notes(run, overall))
