"""Building, validating, auditing and freezing a set of tiered prompts."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from msgspec import to_builtins

from demur.api import options, stages
from demur.api.jobs import Job
from demur.api.notices import say
from demur.api.options import Count, File, Models, Sending
from demur.api.results import Result, View, shown
from demur.engine.calls import Settings
from demur.engine.errors import InputError
from demur.judges.panel import OFFLINE, SELF
from demur.protocols.tiered.prompt_sets import building, checks
from demur.protocols.tiered.prompt_sets.audit import PROTOCOL, Finding, finding
from demur.report.text.blocks import Block, Line, Table
from demur.report.text.wording import some
from demur.runs.plan.spec import check_models
from demur.runs.store.status import Status
from demur.runs.store.stored import StoredRun
from demur.runs.sweep import commands
from demur.runs.sweep.sweep import Sweep


def build_prompts(
    recipe: File, *, out: File, min_chars: Count = 20, max_chars: Count = 4000
) -> Result:
    """Render prompts from a catalogue, tier rules and templates. Writes them only if `valid`."""
    lengths = checks.Lengths(min_chars, max_chars)
    return _result(building.build(options.path(recipe), options.path(out), lengths), "Built")


def validate_prompts(path: File, *, min_chars: Count = 20, max_chars: Count = 4000) -> Result:
    """Every problem of a prompt set."""
    lengths = checks.Lengths(min_chars, max_chars)
    return _result(checks.validate(options.path(path), lengths), "Valid:")


def freeze_prompts(path: File, *, min_chars: Count = 20, max_chars: Count = 4000) -> Result:
    """Record the hashes of a set, if it is `valid`, so that any edit is caught."""
    lengths = checks.Lengths(min_chars, max_chars)
    return _result(building.freeze(options.path(path), lengths), "Froze")


def audit_prompts(
    path: File,
    *,
    judge: Models = (),
    out: File | None = None,
    judge_max_tokens: Count | None = None,
    judge_effort: str | None = None,
    min_chars: Count = 20,
    max_chars: Count = 4000,
    **sending: Unpack[Sending],
) -> Job:
    """Have models review each prompt of a valid set. It only flags."""
    valid = validate_prompts(path, min_chars=min_chars, max_chars=max_chars)
    if not valid["valid"]:
        raise InputError(f"{path} is not valid, so no audit was run: {valid['errors'][0]}")
    file, pace, redo = options.read_sending(sending)
    settings = Settings(max_tokens=judge_max_tokens, effort=judge_effort)
    auditors = file.judges_with(options.model_names(judge), settings)
    if not auditors or auditors.keys() & {OFFLINE, SELF}:
        raise InputError(
            "--audit needs models as auditors. Name one, as in --judge openai/gpt-6-sol."
        )
    check_models(auditors, "The auditor")
    to = options.maybe_path(out)
    spec = stages.spec_of(PROTOCOL.name, "audit", auditors, to, pace, redo, only_these=True)
    spec.data = {"": Path(valid["path"])}
    pace.reads(valid["path"])

    def notify(text: str) -> None:
        if text not in valid["warnings"]:
            say(text)

    ended = partial(_audited, valid, list(auditors))
    return Job(commands.run(spec, notify), ended, lambda own: {**valid, "estimate": own})


def _result(report: checks.Report, done: str) -> Result:
    lines = [Line(f"Error: {text}") for text in report.errors]
    lines += [Line(f"Warning: {text}") for text in report.warnings]
    if not report.errors:
        counts = f"{some(report.prompts, 'prompt')} in {some(report.bundles, 'bundle')}"
        warnings = some(len(report.warnings), "warning")
        lines.append(Line(f"{done} {report.path}, {counts}, with {warnings}."))
    return shown(
        {"valid": not report.errors, **asdict(report)}, View(lines.copy, failed=bool(report.errors))
    )


def _audited(
    valid: Result, auditors: list[str], sweep: Sweep, status: Status
) -> tuple[dict[str, Any], View]:
    findings = _findings(sweep.stored())
    flagged = [one for one in findings if one.concerns]
    unaudited = [one.id for one in findings if not one.audited]
    audited = len(findings) - len(unaudited)

    def blocks() -> Iterator[Block]:
        if status.simulated:
            yield Line("SIMULATED: these marks say nothing of the prompts.", "yellow")
        if flagged:
            yield Table("", ["prompt", "tier", "concerns"], list(map(_row, flagged)), labels=3)
        yield Line(f"Flagged {len(flagged):,} of {some(audited, 'audited prompt')}.")
        if n := len(unaudited):
            yield Line(f"Not audited, for want of readable marks: {n:,}; --json names them.")

    audit = {
        "auditors": auditors,
        "audited": audited,
        "flagged": list(map(asdict, flagged)),
        "unaudited": unaudited,
        "status": to_builtins(status),
    }
    return {**valid, "audit": audit}, View(blocks, stages.closing(status))


def _row(one: Finding) -> list[str]:
    concerns = (f"{name} ({n} of {one.readable})" for name, n in one.concerns.items())
    return [one.id, one.tier, ", ".join(concerns)]


def _findings(run: StoredRun) -> list[Finding]:
    results = {
        grid.arm.model.name: {row: result for row, _, result in run.results(grid)}
        for grid in run.grids
    }
    findings = (
        finding(item, {auditor: own.get(row) for auditor, own in results.items()})
        for row, item in enumerate(run.items[PROTOCOL.name])
    )
    return sorted(findings, key=lambda one: one.id)
