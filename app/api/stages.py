"""What the runs share whose models make or check something, and whose replies code reads."""

import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from demur.api.notices import say
from demur.api.rosters import revised
from demur.engine.calls import Settings
from demur.engine.errors import InputError
from demur.judges.local import NO_JUDGE, OFFLINE
from demur.options.making import WithMakers
from demur.options.sweep_file import SweepFile
from demur.protocols.grounded.making import generation_run as generating
from demur.report.text.status import status_sentences
from demur.runs.plan.plan import RedoKind
from demur.runs.plan.send_options import SendOptions
from demur.runs.plan.spec import DEFAULT_ROOT, Judging, Spec
from demur.runs.store.folder import Folder
from demur.runs.store.status import Status
from demur.runs.store.stored import StoredRun


def models_of(names: Sequence[str], options: WithMakers, file: SweepFile) -> dict[str, Settings]:
    flags = Settings(temperature=options.temperature, max_tokens=options.max_tokens)
    return revised(options.revision, {name: file.settings(name, flags) for name in names})[0]


def closing(status: Status, next_step: str = "") -> list[str]:
    """`next_step` is a command with {} for the folder."""
    hint = f"Next: {next_step.format(shlex.quote(status.folder))}"
    return [*status_sentences(status, stops=False), *[hint] * bool(next_step and status.complete)]


def fruitless(run: StoredRun, status: Status) -> str | None:
    """What to tell of a stage that has ended with nothing to pass on."""
    if not status.complete:
        return None
    stage = run.manifest.plan.benches[0].protocol
    if stage == generating.STAGE:
        yields, _ = generating.outcome_of(run)
        if any(one.candidates for one in yields):
            return None
        causes = sum((Counter(one.failures) for one in yields), Counter[str]()).most_common()
        nothing = f"No candidate was made ({', '.join(f'{c}: {n:,}' for c, n in causes)})"
    elif status.cells.scored or (status.judged and not status.cells.left_out):
        return None
    elif status.judges == [NO_JUDGE]:
        return None if status.left_out["unjudged"] else "Not one reply was collected."
    elif status.judged:
        # The notes above it give each cause with its mend.
        return "Not one cell could be scored."
    else:
        nothing = "Not one reply could be read"
    return (
        f"{nothing}, and the same command would only read the same replies. Name an abler model "
        "or give other input. For replies that were cut off or blank, add --redo truncated or "
        "--redo empty, with a higher token cap."
    )


def spec_of(
    stage: str,
    noun: str,
    models: dict[str, Settings],
    out: Path | None,
    sending: SendOptions,
    redo: list[RedoKind],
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
        sending=sending,
        drop=[name for name in earlier if only_these and name not in models],
        redo=redo,
    )
