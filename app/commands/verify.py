"""`demur verify`."""

from pathlib import Path
from typing import Any, Unpack

from msgspec import to_builtins

from demur.api import options, stages
from demur.api.jobs import Job
from demur.api.notices import say
from demur.api.options import Count, File, Models, Revisions, Sending
from demur.api.results import View
from demur.protocols.grounded.making import verification_run as verifying
from demur.protocols.grounded.making.verification_text import voting, voting_tables
from demur.report.text.blocks import SIMULATED
from demur.runs.store.folder import Folder
from demur.runs.store.status import Status
from demur.runs.store.stored import open_run
from demur.runs.sweep import commands
from demur.runs.sweep.sweep import Sweep


def verify(
    folder: File,
    *,
    model: Models = (),
    out: File | None = None,
    temperature: float | None = None,
    max_tokens: Count | None = None,
    revision: Revisions = None,
    **sending: Unpack[Sending],
) -> Job:
    """Have models check each other's candidates. By default the generators do."""
    generated = open_run(options.path(folder), say)
    candidates = verifying.given(generated)
    to = options.maybe_path(out) or _beside(generated.folder.path)
    names = options.model_names(model) or verifying.default_verifiers(generated, Folder(to, say))
    file, pace, redo = options.read_sending(sending)
    models = stages.models_of(names, temperature, max_tokens, file, revision)
    spec = stages.spec_of(verifying.STAGE, "verification", models, to, pace, redo, only_these=True)
    spec.given = {verifying.STAGE: candidates}
    pace.inputs.update(generated.manifest.plan.inputs)
    pace.endpoints |= verifying.inherited_endpoints(generated, Folder(to, say), names, pace)
    if not options.model_names(model):
        spec.unnamed = set(names) - {one.name for one in generated.manifest.plan.models}
    return Job(commands.run(spec, say), _verified)


def _beside(folder: Path) -> Path:
    named = folder.resolve() if folder.name in ("", "..") else folder
    return named.parent / f"{named.name}-verified"


def _verified(sweep: Sweep, status: Status) -> tuple[dict[str, Any], View]:
    found = voting(verifying.verified_of(sweep.stored()))
    view = View(
        lambda: [*[SIMULATED] * status.simulated, *voting_tables(found)],
        stages.closing(status, "demur select {} --to benchmark.jsonl"),
    )
    return to_builtins(found) | {"status": to_builtins(status)}, view
