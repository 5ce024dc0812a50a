"""`demur prompts validate --audit`: a run whose models are the auditors, and what they flag."""

from dataclasses import asdict
from functools import partial
from pathlib import Path

from msgspec import to_builtins

from demur.catalog.tiered.audit import PROTOCOL, Finding, finding
from demur.catalog.tiered.checks import Report
from demur.cli import stages
from demur.cli.output import print_json, print_table, say, show
from demur.cli.summary import print_estimate, print_status
from demur.engine.calls import Settings
from demur.engine.errors import InputError
from demur.judges.panel import OFFLINE, SELF
from demur.runs.estimate import Estimate
from demur.runs.pace import Pace
from demur.runs.plan import What
from demur.runs.spec import Spec, check_models
from demur.runs.status import Status
from demur.runs.stored import StoredRun


def spec_of(
    report: Report, auditors: dict[str, Settings], out: Path | None, pace: Pace, redo: list[What]
) -> Spec:
    """Raises InputError."""
    if not auditors or auditors.keys() & {OFFLINE, SELF}:
        raise InputError("--audit needs models as auditors. Name one, as in --judge openai/gpt-4o.")
    check_models(auditors, "The auditor")
    # The council is the one that this command names.
    spec = stages.spec_of(PROTOCOL.name, "audit", auditors, out, pace, redo, only_these=True)
    spec.data = {"": Path(report.path)}
    return spec


def carry_out(spec: Spec, report: Report, as_json: dict[str, object] | None) -> None:
    """Given `as_json`, the audit is printed as one more key of it."""

    def notify(text: str) -> None:
        if text not in report.warnings:
            say(text)

    def estimated(estimate: Estimate) -> None:
        if as_json:
            print_json(as_json | {"estimate": to_builtins(estimate)})
        else:
            print_estimate(estimate, as_json=False)

    stages.carry_out(spec, estimated, partial(_print_audit, spec, as_json), notify)


def _print_audit(
    spec: Spec, as_json: dict[str, object] | None, run: StoredRun, status: Status
) -> None:
    findings = _findings(run)
    flagged = [one for one in findings if one.concerns]
    unaudited = [one.id for one in findings if not one.audited]
    if as_json:
        audit = {
            "auditors": list(spec.models),
            "audited": len(findings) - len(unaudited),
            "flagged": [asdict(one) for one in flagged],
            "unaudited": unaudited,
            "status": to_builtins(status),
        }
        print_json(as_json | {"audit": audit})
    else:
        if status.simulated:
            show("SIMULATED: these marks say nothing of the prompts.", "yellow")
        if flagged:
            print_table(["prompt", "tier", "concerns"], list(map(_row, flagged)), labels=3)
        show(f"Flagged {len(flagged):,} of {len(findings) - len(unaudited):,} audited prompts.")
        if unaudited:
            show(f"Not audited, for want of readable marks: {len(unaudited):,}; --json names them.")
        print_status(status, as_json=False, per_model=False)


def _row(one: Finding) -> list[str]:
    concerns = (f"{name} ({n} of {one.readable})" for name, n in one.concerns.items())
    return [one.id, one.tier, ", ".join(concerns)]


def _findings(run: StoredRun) -> list[Finding]:
    results = {
        sheet.arm.model.name: {row: result for row, _, result in run.results(sheet)}
        for sheet in run.sheets
    }
    findings = (
        finding(item, {auditor: own.get(row) for auditor, own in results.items()})
        for row, item in enumerate(run.items[PROTOCOL.name])
    )
    return sorted(findings, key=lambda one: one.id)
