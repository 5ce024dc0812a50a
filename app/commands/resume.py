"""`demur resume`."""

from demur.api.jobs import Job
from demur.api.notices import say
from demur.commands.run import gated_job
from demur.engine.calls import Settings
from demur.options import values
from demur.options.running import ResumeOptions
from demur.options.sending import read_sending
from demur.runs.sweep import commands


def resume(options: ResumeOptions) -> Job:
    _, sending, redo = read_sending(options, options.precision)
    caps = Settings(max_tokens=options.max_tokens), Settings(max_tokens=options.judge_max_tokens)
    return gated_job(
        commands.resume(values.path(options.folder), sending, redo, *caps, say), options.require
    )
