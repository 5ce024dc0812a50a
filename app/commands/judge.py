"""`demur judge`."""

from typing import Unpack

from demur.api import options
from demur.api.jobs import Job
from demur.api.notices import say
from demur.api.options import File
from demur.commands.run import Judged, _job, _judging
from demur.runs.sweep import judging


def judge(
    source: File,
    *,
    out: File | None = None,
    rubric: str | None = None,
    precision: float | None = None,
    **more: Unpack[Judged],
) -> Job:
    """Label the replies of a run folder or a file, without asking the models under test again."""
    file, pace, redo = options.read_sending(more, precision)
    _, panel = _judging(file, more, {})
    where = options.path(source)
    to = options.maybe_path(out)
    pace.reads(None if where.is_dir() else where, more.get("council"), panel.prompt)
    return _job(judging.judge(where, panel, pace, say, out=to, rubric=rubric, redoing=redo), ())
