"""`demur score`."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

from demur.api import options
from demur.api.notices import say
from demur.api.options import File, Names, Resamples, Seed
from demur.api.results import Rows, View, shown
from demur.engine.errors import InputError
from demur.protocols.grounded.metrics import crs, read_weights
from demur.report.scores import gate
from demur.report.scores import score as scoring
from demur.report.text.markdown import scores_markdown
from demur.report.text.scores import score_blocks
from demur.runs.store.sources import open_source
from demur.scoring.metrics import Method


def score(
    source: File,
    *,
    by: Names = (),
    interval: Literal["clustered", "wilson", "bootstrap"] = "clustered",
    definition: str | None = None,
    models: File | None = None,
    pool: bool = False,
    reasons: bool = False,
    confusion: bool = False,
    crs_weights: Sequence[float] | str | None = None,
    resamples: Resamples = 10_000,
    seed: Seed = 0,
    require: Names = (),
) -> Rows:
    """Each model's scores, with intervals and what was left out.

    `source` is a run, its folder, "DIR@N" for its Nth label set, or a table of labels.
    """
    requirements = [gate.parse(text) for text in options.names(require)]
    if crs_weights is not None and not isinstance(crs_weights, str):
        crs_weights = ",".join(map(str, crs_weights))
    own_crs = [] if crs_weights is None else [crs(read_weights(crs_weights))]
    run = open_source(options.source(source), say, options.maybe_path(models))
    grounded = any(grid.protocol.name == "grounded" for grid in run.grids)
    if confusion and not grounded:
        raise InputError(
            "--confusion: only grounded data sets have the matrix. Leave the flag out."
        )
    if own_crs and not grounded:
        raise InputError("--crs-weights: only grounded data sets have a CRS. Leave the flag out.")
    gate.validate(requirements, run)
    method = Method(interval, resamples, seed)
    asked = scoring.ScoreOptions(options.columns(by), method, definition, pool, reasons, own_crs)
    scores = scoring.score(run, asked)
    checks = gate.check(requirements, run, asked) if requirements else []
    blocks = partial(score_blocks, run, asked, scores, breakdown=confusion)
    view = View(blocks, (), checks, partial(scores_markdown, run, asked, checks))
    return shown(options.as_json(list(scoring.published(scores[0]))), view)
