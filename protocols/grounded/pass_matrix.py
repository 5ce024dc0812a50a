"""The pass matrix of a verification: each verifier's pass rate for each generator."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from demur.protocols.grounded.making.verification_run import verified_of
from demur.protocols.grounded.making.verification_text import Passes, Voting, voting
from demur.report.figures.charts import Mark, heat_map
from demur.report.figures.drawing import Canvas, Drawing, Selection
from demur.report.figures.scores import Bench, sample_size
from demur.report.figures.style import INK, slug
from demur.scoring.estimates import assess
from demur.scoring.metrics import Method, Rate


def figures(benches: Sequence[Bench]) -> list[Drawing]:
    """One for each folder of `demur verify` in which a shared task has a vote."""
    # An export holds no candidates, so it cannot tell which tasks were shared.
    own = {name: run for name, run in benches[0].runs.items() if not run.is_table}
    found = []
    for source, run in own.items():
        votes = voting(verified_of(run))
        if any(cell.pass_rate is not None for cell in votes.pass_matrix):
            simulated = any(grid.simulated for grid in run.grids)
            one = matrix(source, run.grids[0].arm.bench.name, votes, simulated)
            apart = replace(one, name=slug(source, one.name), title=f"{one.title}: {source}")
            found.append(apart if len(own) > 1 else one)
    return found


def matrix(source: str, bench: str, votes: Voting, simulated: bool) -> Drawing:
    def mark(cell: Passes) -> Mark:
        behind = Selection(source, bench, cell.verifier, {"generator": cell.generator})
        # A selection cannot name the shared tasks, so it would hold more than the cell counts.
        exact = votes.shared_tasks == votes.tasks
        votes_cast = np.array([[1, 1, 0], [0, 1, 0], [0, 0, 1]], np.float64)
        table = np.repeat(votes_cast, [cell.passed, cell.failed, cell.errors], axis=0)
        found = assess(Rate("pass_rate", "passed"), table[:, None], Method())
        return Mark.assessed(found, behind if exact else None)

    def draw(canvas: Canvas) -> None:
        from matplotlib.patches import Rectangle

        rows = [[c for c in votes.pass_matrix if c.generator == g] for g in votes.generators]
        cells = [[mark(cell) for cell in row] for row in rows]
        axes = heat_map(canvas, votes.generators, votes.verifiers, cells, "Passed (%)")
        axes.set(xlabel="Verifier", ylabel="Generator")
        boxes = [box for box in axes.patches if isinstance(box, Rectangle)]
        for cell, box in zip(votes.pass_matrix, boxes, strict=True):
            if cell.generator == cell.verifier:
                box.set(edgecolor=INK, linewidth=1.6, zorder=2)

    sizes = [cell.passed + cell.failed for cell in votes.pass_matrix]
    errors = sum(cell.errors for cell in votes.pass_matrix)
    missing = sum(cell.missing for cell in votes.pass_matrix)
    ranges = any(mark(cell).bare().between for cell in votes.pass_matrix)
    caption = (
        f"The share of each generator's candidates that each verifier passed, on the "
        f"{votes.shared_tasks:,} of {votes.tasks:,} tasks that every generator completed; a frame "
        f"marks a model's vote on its own work. "
        f"{'A range spans all that the failed votes could have been. ' * ranges}"
        f"{sample_size(sizes)} per cell; no intervals; {errors:,} failed "
        f"and {missing:,} missing votes left out{'; simulated' * simulated}."
    )
    title = "Pass rate by generator and verifier"
    return Drawing("pass-matrix", title, caption, (bench,), draw, simulated)
