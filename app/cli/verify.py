"""`demur verify`: every verifier votes on every generated candidate."""

import shlex
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from demur.cli import flags
from demur.cli.flags import Texts
from demur.cli.output import Json, print_json, say, show

if TYPE_CHECKING:
    from demur.runs.pace import Pace
    from demur.runs.status import Status
    from demur.runs.stored import StoredRun


@flags.sending
def verify(
    *,
    folder: Annotated[
        Path, Argument(metavar="GENERATED_DIR", help="A folder of `demur generate`.")
    ],
    model: Annotated[
        Texts,
        Option(metavar="P/M", help="A verifier; repeat for several. Default: the generators."),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The run folder. Default: GENERATED_DIR-verified.")
    ] = None,
    temperature: Annotated[float | None, Option(metavar="T", help="Default: 0.1.")] = None,
    max_tokens: flags.MaxTokens = None,
    revision: flags.Revisions = None,
    config: flags.Config = None,
    pace: "Pace",
    redo: flags.Redo = None,
    as_json: Json = False,
) -> None:
    """Have models check each other's candidates for a grounded benchmark.

    It ends with the pass matrix, self-preference and the verifiers' agreement. Given again with
    the same folder, it sends only what is missing.
    """
    from demur.cli import stages
    from demur.cli.summary import print_estimate
    from demur.runs.folder import Folder
    from demur.runs.stored import open_run
    from demur.runs.verifying import STAGE, default_verifiers, given

    generated = open_run(folder, say)
    candidates = given(generated)
    out = out or _beside(folder)
    names = model or default_verifiers(generated, Folder(out, say))
    file = flags.sweep_file(config)
    models = stages.models_of(names, temperature, max_tokens, file, revision)
    pace = pace.over(file.pace())
    spec = stages.spec_of(
        STAGE, "verification", models, out, pace, flags.redo(redo), only_these=True
    )
    spec.given = {STAGE: candidates}
    stages.carry_out(spec, partial(print_estimate, as_json=as_json), partial(_print, as_json))


def _beside(folder: Path) -> Path:
    named = folder.resolve() if folder.name in ("", "..") else folder
    return named.parent / f"{named.name}-verified"


def _print(as_json: bool, run: "StoredRun", status: "Status") -> None:
    from msgspec import to_builtins

    from demur.cli.summary import SIMULATED, print_status, print_tables
    from demur.report.verifiers import voting, voting_tables
    from demur.runs.verifying import verified_of

    found = voting(verified_of(run))
    if as_json:
        print_json(to_builtins(found) | {"status": to_builtins(status)})
        return
    if status.simulated:
        show(f"{SIMULATED}\n", "yellow")
    print_tables(voting_tables(found))
    print_status(status, as_json=False, per_model=False)
    if status.complete:
        show(f"Next: demur select {shlex.quote(status.folder)} --to benchmark.jsonl")
