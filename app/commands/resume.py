"""`demur resume`."""

from typing import Unpack

from demur.api import options
from demur.api.jobs import Job
from demur.api.notices import say
from demur.api.options import Count, File, Names, Sending
from demur.commands.run import _job
from demur.engine.calls import Settings
from demur.runs.sweep import commands


def resume(
    folder: File,
    *,
    max_tokens: Count | None = None,
    judge_max_tokens: Count | None = None,
    precision: float | None = None,
    require: Names = (),
    **sending: Unpack[Sending],
) -> Job:
    """Finish a run: send what is missing, and try its errors again."""
    _, pace, redo = options.read_sending(sending, precision)
    caps = Settings(max_tokens=max_tokens), Settings(max_tokens=judge_max_tokens)
    return _job(commands.resume(options.path(folder), pace, redo, *caps, say), require)
