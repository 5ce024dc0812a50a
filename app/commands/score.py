"""`demur score`."""

from functools import partial

from demur.api.notices import say
from demur.api.results import Rows, View, shown
from demur.engine.errors import InputError
from demur.options import values
from demur.options.reading import ScoreOptions
from demur.protocols.grounded.metrics import crs, read_weights
from demur.report.scores import gate
from demur.report.scores import score as scoring
from demur.report.text.latex import latex
from demur.report.text.markdown import scores_markdown
from demur.report.text.paper import paper_blocks
from demur.report.text.scores import score_blocks
from demur.runs.store.folder import replace_file
from demur.runs.store.outputs import Output, check_output
from demur.runs.store.sources import open_source
from demur.scoring.metrics import Method


def score(options: ScoreOptions) -> Rows:
    requirements = [gate.parse(text) for text in values.names(options.require)]
    written = options.crs_weights
    if written is not None and not isinstance(written, str):
        written = ",".join(map(str, written))
    own_crs = [] if written is None else [crs(read_weights(written))]
    run = open_source(
        values.files(options.source), say, values.maybe_path(options.models), options.map
    )
    if latex_file := values.maybe_path(options.latex):
        inputs = [*values.files(options.source), run.folder.path, options.models]
        check_output(latex_file, "--latex", inputs)
    if (options.paper or latex_file) and (options.reasons or options.confusion):
        raise InputError("A paper's tables have no --reasons or --confusion. Ask for those apart.")
    grounded = any(grid.protocol.name == "grounded" for grid in run.grids)
    if options.confusion and not grounded:
        raise InputError(
            "--confusion: only grounded data sets have the matrix. Leave the flag out."
        )
    if own_crs and not grounded:
        raise InputError("--crs-weights: only grounded data sets have a CRS. Leave the flag out.")
    gate.validate(requirements, run)
    method = Method(options.interval, options.resamples, options.seed)
    asked = scoring.ScoreOptions(
        values.columns(options.by),
        method,
        options.definition,
        options.pool,
        options.reasons,
        own_crs,
    )
    scores = scoring.score(run, asked)
    checks = gate.check(requirements, run, asked) if requirements else []
    paper = paper_blocks(run, asked) if options.paper or latex_file else []
    if latex_file:
        with Output(latex_file, "score", options.overwrite, flag="--latex").replacing():
            replace_file(latex_file, [latex(paper).encode()])
    usual = partial(score_blocks, run, asked, scores, breakdown=options.confusion)
    closing = [f"Wrote {latex_file}."] if latex_file else []
    markdown = partial(scores_markdown, run, asked, checks, paper)
    view = View(paper.copy if paper else usual, closing, checks, markdown)
    return shown(values.as_json(list(scoring.published(scores[0]))), view)
