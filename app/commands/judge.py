"""`demur judge`."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from demur.api import rosters
from demur.api.jobs import Job
from demur.api.notices import say
from demur.api.prompt_data import saved, say_of
from demur.catalog.reading.source import files_of
from demur.commands.run import gated_job
from demur.engine.errors import InputError
from demur.options import values
from demur.options.running import Frame, JudgeOptions
from demur.options.sending import read_sending
from demur.protocols.over_refusal.confirming.protocol import STAGE
from demur.runs.store.folder import Folder
from demur.runs.sweep import judging
from demur.runs.sweep.sweep import Sweep


def judge(options: JudgeOptions) -> Job:
    file, sending, redo = read_sending(options, options.precision)
    _, panel = rosters.judging(options, file, {})
    to = values.maybe_path(options.out)
    sending.reads(options.council, panel.prompt, options.rubric if panel.is_custom else None)

    @contextmanager
    def opening() -> Iterator[Sweep]:
        with ExitStack() as stack:
            source: Any = options.source
            passing = [stack.enter_context(saved(source))] if _is_in_memory(source) else []
            where = values.table(passing or source, options.map)
            _refuse_a_confirmation(Folder(where, say))
            sending.reads(*(file for file in files_of(where) if not file.is_dir()))
            notify = partial(say_of, passing)
            yield stack.enter_context(
                judging.judge(where, panel, sending, notify, out=to, redoing=redo)
            )

    return gated_job(opening(), ())


def _refuse_a_confirmation(folder: Folder) -> None:
    if folder.exists() and any(one.protocol == STAGE for one in folder.manifest().plan.benches):
        raise InputError(
            f"The judges of {folder.path} also made its edits, so others would need new replies. "
            "Give them to `demur explain SOURCE --confirm`, or use `demur resume --redo unjudged`."
        )


def _is_in_memory(source: object) -> bool:
    rows = source if isinstance(source, list) else []
    return isinstance(source, Frame) or any(isinstance(row, Mapping | list) for row in rows)
