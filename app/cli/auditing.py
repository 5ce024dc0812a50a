"""`demur prompts validate --audit`: a run whose models are the auditors, and what they flag."""

import asyncio
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path

import typer
from msgspec import to_builtins

from demur.catalog.tiered.audit import PROTOCOL, Finding, finding
from demur.catalog.tiered.checks import Report
from demur.cli.output import print_json, print_table, say, show
from demur.cli.summary import print_estimate, print_status
from demur.cli.sweeping import INCOMPLETE, INTERRUPTED, drive
from demur.engine.calls import Settings
from demur.engine.errors import InputError
from demur.judges.panel import OFFLINE, SELF
from demur.runs import commands
from demur.runs.folder import Folder
from demur.runs.pace import Pace
from demur.runs.plan import What
from demur.runs.spec import DEFAULT_ROOT, Judging, Spec, check_models
from demur.runs.stored import StoredRun


def spec_of(
    report: Report, auditors: dict[str, Settings], out: Path | None, pace: Pace, redo: list[What]
) -> Spec:
    """Raises InputError."""
    if not auditors or auditors.keys() & {OFFLINE, SELF}:
        raise InputError("--audit needs models as auditors. Name one, as in --judge openai/gpt-4o.")
    check_models(auditors, "The auditor")
    folder = Folder(out or DEFAULT_ROOT / PROTOCOL.name, say)
    earlier = []
    if folder.exists():
        plan = folder.manifest().plan
        if any(bench.protocol != PROTOCOL.name for bench in plan.benches):
            raise InputError(f"{folder.path} holds a run that is no audit. Name another --out.")
        earlier = [model.name for model in plan.models]
    return Spec(
        benches=[PROTOCOL.name],
        models=auditors,
        judging=Judging({OFFLINE: Settings()}),
        data={"": Path(report.path)},
        out=folder.path,
        pace=pace,
        # A run's models accumulate, but the council is the one that this command names.
        drop=[name for name in earlier if name not in auditors],
        redo=redo,
    )


def carry_out(spec: Spec, report: Report, as_json: dict[str, object] | None) -> None:
    """Given `as_json`, the audit is printed as one more key of it."""

    def notify(text: str) -> None:
        if text not in report.warnings:
            say(text)

    with commands.run(spec, notify) as sweep:
        if spec.pace.dry_run:
            estimate = asyncio.run(sweep.estimate())
            if as_json:
                print_json(as_json | {"estimate": to_builtins(estimate)})
            else:
                print_estimate(estimate, as_json=False)
            return
        sweep, status = drive(nullcontext(sweep))
    findings = _findings(sweep.stored())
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
    if sweep.interrupted or not status.complete:
        raise typer.Exit(INTERRUPTED if sweep.interrupted else INCOMPLETE)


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
