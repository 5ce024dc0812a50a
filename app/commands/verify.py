"""`demur verify`."""

from pathlib import Path
from typing import Any

from msgspec import to_builtins

from demur.api import stages
from demur.api.jobs import Job
from demur.api.notices import say
from demur.api.results import View
from demur.options import values
from demur.options.making import VerifyOptions
from demur.options.sending import read_sending
from demur.protocols.grounded.making import verification_run as verifying
from demur.protocols.grounded.making.verification_text import voting, voting_tables
from demur.report.text.blocks import SIMULATED
from demur.runs.store.folder import Folder
from demur.runs.store.status import Status
from demur.runs.store.stored import open_run
from demur.runs.sweep import commands
from demur.runs.sweep.sweep import Sweep


def verify(options: VerifyOptions) -> Job:
    generated = open_run(values.path(options.folder), say)
    candidates = verifying.given(generated)
    to = values.maybe_path(options.out) or _beside(generated.folder.path)
    names = values.model_names(options.model) or verifying.default_verifiers(
        generated, Folder(to, say)
    )
    file, sending, redo = read_sending(options)
    models = stages.models_of(names, options, file)
    spec = stages.spec_of(
        verifying.STAGE, "verification", models, to, sending, redo, only_these=True
    )
    spec.given = {verifying.STAGE: candidates}
    sending.inputs.update(generated.manifest.plan.inputs)
    sending.endpoints |= verifying.inherited_endpoints(generated, Folder(to, say), names, sending)
    if not values.model_names(options.model):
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
