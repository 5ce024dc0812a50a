"""`demur judge`."""

from demur.api import rosters
from demur.api.jobs import Job
from demur.api.notices import say
from demur.catalog.reading.source import files_of
from demur.commands.run import gated_job
from demur.options import values
from demur.options.running import JudgeOptions
from demur.options.sending import read_sending
from demur.runs.sweep import judging


def judge(options: JudgeOptions) -> Job:
    file, sending, redo = read_sending(options, options.precision)
    _, panel = rosters.judging(options, file, {})
    where = values.table(options.source, options.map)
    to = values.maybe_path(options.out)
    sending.reads(*(f for f in files_of(where) if not f.is_dir()), options.council, panel.prompt)
    sending.reads(options.rubric if panel.is_custom else None)
    return gated_job(judging.judge(where, panel, sending, say, out=to, redoing=redo), ())
