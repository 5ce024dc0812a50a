"""`demur resume`."""

from dataclasses import replace
from typing import Any

from demur.api.jobs import Job
from demur.api.notices import say
from demur.api.results import View
from demur.commands.run import gated_job
from demur.engine.calls import Settings
from demur.options import values
from demur.options.running import ResumeOptions
from demur.options.sending import read_sending
from demur.runs.store.status import Status
from demur.runs.sweep import commands
from demur.runs.sweep.sweep import Sweep

_DRAFT = "draft"


def resume(options: ResumeOptions) -> Job:
    _, sending, redo = read_sending(options, options.precision)
    caps = Settings(max_tokens=options.max_tokens), Settings(max_tokens=options.judge_max_tokens)
    job = gated_job(
        commands.resume(values.path(options.folder), sending, redo, *caps, say), options.require
    )

    def ended(sweep: Sweep, status: Status) -> tuple[dict[str, Any], View]:
        if not any(bench.protocol == _DRAFT for bench in sweep.plan.benches):
            return job.ended(sweep, status)
        from demur.commands.draft import resumed

        return resumed(sweep, status)

    return replace(job, ended=ended)
