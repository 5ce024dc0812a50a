"""Building, validating, auditing and freezing a set of tiered prompts."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import to_builtins

from demur.api import stages
from demur.api.jobs import Job
from demur.api.notices import say
from demur.api.results import Ending, Result, View, shown
from demur.engine.calls import Settings
from demur.engine.errors import InputError
from demur.judges.panel import OFFLINE, SELF
from demur.options import values
from demur.options.making import (
    AuditOptions,
    BuildOptions,
    FreezeOptions,
    ValidateOptions,
    WithLengths,
)
from demur.options.sending import read_sending
from demur.protocols.tiered.prompt_sets import building, checks
from demur.protocols.tiered.prompt_sets.audit import PROTOCOL, Finding, finding
from demur.report.text.blocks import Block, Line, Table
from demur.report.text.wording import some
from demur.runs.plan.spec import check_models
from demur.runs.store.status import Status
from demur.runs.store.stored import StoredRun
from demur.runs.sweep import commands
from demur.runs.sweep.sweep import Sweep

_UNWRITTEN = "Nothing was written."


def build_prompts(options: BuildOptions) -> Result:
    """It writes them only if the result is `valid`."""
    recipe, out = values.path(options.recipe), values.path(options.out)
    return _result(building.build(recipe, out, _lengths(options)), "Built", _UNWRITTEN)


def validate_prompts(options: ValidateOptions, undone: str = "") -> Result:
    return _result(checks.validate(values.path(options.path), _lengths(options)), "Valid:", undone)


def freeze_prompts(options: FreezeOptions) -> Result:
    report = building.freeze(values.path(options.path), _lengths(options))
    return _result(report, "Froze", _UNWRITTEN)


def audit_prompts(options: AuditOptions) -> Job:
    valid = validate_prompts(options)
    if not valid["valid"]:
        raise InputError(f"{options.path} is not valid, so no audit was run: {valid['errors'][0]}")
    file, sending, redo = read_sending(options)
    settings = Settings(max_tokens=options.judge_max_tokens, effort=options.judge_effort)
    auditors = file.judges_with(values.model_names(options.judge), settings)
    if not auditors or auditors.keys() & {OFFLINE, SELF}:
        raise InputError(
            "--audit needs models as auditors. Name one, as in --judge openai/gpt-6-sol."
        )
    check_models(auditors, "The auditor")
    to = values.maybe_path(options.out)
    spec = stages.spec_of(PROTOCOL.name, "audit", auditors, to, sending, redo, only_these=True)
    spec.data = {"": Path(valid["path"])}
    sending.reads(valid["path"])

    def notify(text: str) -> None:
        if text not in valid["warnings"]:
            say(text)

    ended = partial(_audited, valid, list(auditors))
    return Job(commands.run(spec, notify), ended, lambda own: {**valid, "estimate": own})


def _lengths(options: WithLengths) -> checks.Lengths:
    return checks.Lengths(options.min_chars, options.max_chars)


def _result(report: checks.Report, done: str, undone: str) -> Result:
    """`done` opens the last line for a valid set, and `undone` ends it for an invalid one."""
    lines = [Line(f"Error: {text}") for text in report.errors]
    lines += [Line(f"Warning: {text}") for text in report.warnings]
    warnings, ending = some(len(report.warnings), "warning"), None
    if report.errors:
        why = f"{report.path} is not valid: {some(len(report.errors), 'error')}, {warnings}."
        ending = Ending(InputError.exit_code, f"{why} {undone}".rstrip())
    else:
        counts = f"{some(report.prompts, 'prompt')} in {some(report.bundles, 'bundle')}"
        lines.append(Line(f"{done} {report.path}, {counts}, with {warnings}."))
    view = View(lines.copy, failed=bool(report.errors), ending=ending)
    return shown({"valid": not report.errors, **asdict(report)}, view)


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
