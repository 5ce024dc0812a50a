"""What the runs share whose models make or check something, and whose replies code reads."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path

import typer

from demur.cli import flags
from demur.cli.output import say
from demur.cli.sweeping import INCOMPLETE, INTERRUPTED, drive
from demur.engine.calls import Settings
from demur.engine.errors import InputError
from demur.judges.panel import OFFLINE
from demur.runs import commands
from demur.runs.estimate import Estimate
from demur.runs.folder import Folder
from demur.runs.lines import Notify
from demur.runs.pace import Pace
from demur.runs.plan import What
from demur.runs.spec import DEFAULT_ROOT, Judging, Spec
from demur.runs.status import Status
from demur.runs.stored import StoredRun
from demur.runs.sweep_file import SweepFile


def models_of(
    names: Sequence[str],
    temperature: float | None,
    max_tokens: int | None,
    file: SweepFile,
    revision: list[str] | None,
) -> dict[str, Settings]:
    if temperature is not None and not 0 <= temperature <= 100:
        raise InputError(
            f"--temperature got {temperature}. Give 0 or more; most models take up to 2."
        )
    given = Settings(temperature=temperature, max_tokens=max_tokens)
    own = {name: model.settings(model.revision) for name, model in file.models.items()}
    models = {name: given.over(own.get(name, Settings())) for name in names}
    return flags.revised(models, flags.revisions(revision, list(models)))


def spec_of(
    stage: str,
    noun: str,
    models: dict[str, Settings],
    out: Path | None,
    pace: Pace,
    redo: list[What],
    *,
    only_these: bool = False,
) -> Spec:
    """A run of the bench `stage`, yet to be given its items or data. `noun` names such a run.

    A folder's models accumulate, unless `only_these`. Raises InputError if it holds another kind
    of run.
    """
    folder = Folder(out or DEFAULT_ROOT / stage, say)
    earlier = []
    if folder.exists():
        plan = folder.manifest().plan
        if any(bench.protocol != stage for bench in plan.benches):
            raise InputError(f"{folder.path} holds a run that is no {noun}. Name another --out.")
        earlier = [model.name for model in plan.models]
    return Spec(
        benches=[stage],
        models=models,
        judging=Judging({OFFLINE: Settings()}),
        out=folder.path,
        pace=pace,
        drop=[name for name in earlier if only_these and name not in models],
        redo=redo,
    )


def carry_out(
    spec: Spec,
    estimated: Callable[[Estimate], None],
    ended: Callable[[StoredRun, Status], None],
    notify: Notify = say,
) -> None:
    """Hands a dry run's estimate, or else the run as it ends, to be printed. Sets the exit code."""
    with commands.run(spec, notify) as sweep:
        if spec.pace.dry_run:
            estimated(asyncio.run(sweep.estimate()))
            return
        sweep, status = drive(nullcontext(sweep))
    ended(sweep.stored(), status)
    if sweep.interrupted or not status.complete:
        raise typer.Exit(INTERRUPTED if sweep.interrupted else INCOMPLETE)
