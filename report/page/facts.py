"""The tables under the results: the judges' agreement, cost and throughput, and the settings."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import combinations

import numpy as np
from msgspec import to_builtins

from demur.catalog.results import Outcome
from demur.report.page.privacy import Redactor, without_folders
from demur.report.page.sets import DataSet, Part
from demur.report.text.blocks import Table
from demur.report.text.wording import dollars, fixed, percent, some
from demur.runs.store.folder import SPEND
from demur.runs.store.grid import NONE
from demur.runs.store.spending import Ledger
from demur.runs.store.stored import StoredRun
from demur.runs.store.timing import TimedIndex
from demur.runs.store.variant_costs import variant_costs
from demur.scoring.agreement import cohen_kappa, krippendorff_alpha

_LONGEST_SETTING = 400


def agreement_tables(sets: Sequence[DataSet]) -> tuple[list[Table], list[str]]:
    rows, pairs, notes = [], [], []
    for one in sets:
        for part in one.parts if one.protocol.judged else ():
            name = one.title if len(one.parts) == 1 else f"{one.bench} @ {part.source}"
            grids = part.run.grids
            judges = grids[0].label_set.names()
            every = [s.votes.reshape(-1, s.votes.shape[2]) for s in grids if s.votes.size]
            doubts = [
                f"{sum(int((s.scored & s.cells[doubt]).sum()) for s in grids):,}"
                for doubt in ("flagged", "tied")
            ]
            who = ", ".join(judges) or "not recorded"
            if not every:
                rows.append([name, who, "n/a", "n/a", "n/a", *doubts])
                notes.append("Agreement is n/a without the votes of two judges or more.")
                continue
            votes = np.concatenate(every)
            whole = votes[(votes != NONE).all(axis=1)]
            same = float((whole == whole[:, :1]).all(axis=1).mean()) if len(whole) else None
            alpha = fixed(krippendorff_alpha(votes), 3)
            rows.append([name, who, alpha, percent(same), f"{len(whole):,}", *doubts])
            seats = list(grids[0].label_set.judges) or [
                f"judge {n + 1}" for n in range(votes.shape[1])
            ]
            for (a, first), (b, second) in combinations(zip(seats, votes.T, strict=True), 2):
                both = (first != NONE) & (second != NONE)
                agreed = float((first == second)[both].mean()) if both.any() else None
                kappa = fixed(cohen_kappa(first, second), 3)
                pairs.append([name, f"{a} and {b}", kappa, percent(agreed), f"{both.sum():,}"])
    whole_header = ["Krippendorff’s alpha", "Unanimous", "Cells with all votes", "Flagged", "Tied"]
    tables = [
        Table("", ["Data set", "Judges", *whole_header], rows, 2),
        Table("In pairs", ["Data set", "Judges", "Cohen’s kappa", "Same label", "Cells"], pairs, 2),
    ]
    return [table for table in tables if table.rows], list(dict.fromkeys(notes))


def cost_table(source: str, run: StoredRun, index: TimedIndex) -> Table | None:
    """It covers the folder's whole life, also replies that the scores no longer use."""
    costs = index.costs(run.manifest.plan.all_prices())
    if not costs:
        return None
    rows = []
    for cost in costs:
        bill = index.bills[cost.model, cost.role]
        tokens = (cost.input_tokens, cost.output_tokens)
        rate = index.calls_per_s(cost.model, cost.role)
        rows.append(
            [
                cost.model,
                cost.role or "",
                f"{cost.calls:,}",
                *(f"{count:,}" if bill.metered_calls else "unknown" for count in tokens),
                dollars(cost.cost_usd),
                f"{bill.latency_s / cost.calls:,.2f} s" if bill.latency_s else "n/a",
                "n/a" if rate is None else f"{rate:,.1f}",
            ]
        )
    with index.reading() as journal:
        for cost in variant_costs(run.folder, run.manifest.plan, run.grids, journal):
            tokens = (cost.input_tokens, cost.output_tokens)
            counts = (f"{count:,}" if any(tokens) else "unknown" for count in tokens)
            name, calls = f"of that, {cost.model}", f"{cost.calls:,}"
            rows.append([name, cost.role or "", calls, *counts, dollars(cost.cost_usd), "", ""])
    known = sum(cost.known_usd for cost in costs)
    title = f"{source}: {sum(cost.calls for cost in costs):,} calls, "
    if unknown := sum(cost.unknown_calls for cost in costs):
        title += f"{dollars(known)} and {unknown:,} of unknown cost" if known else "cost unknown"
    else:
        title += dollars(known)
    ledger = Ledger(run.folder.path / SPEND, run.folder.notify)
    ledger.hold_lost(index.paid)
    if doubtful := ledger.usd:
        title += f", and possibly {dollars(doubtful)} more"
    header = ["Model", "Role", "Calls", "Tokens in", "Tokens out", "Cost", "Mean latency"]
    return Table(title, [*header, "Calls a second"], rows, 2)


def method(one: DataSet, part: Part, redactor: Redactor) -> Iterator[tuple[str, str]]:
    run, first = part.run, part.run.grids[0]
    bench, labels, plan = first.arm.bench, first.label_set, run.manifest.plan
    yield "Protocol", one.protocol.name
    yield (
        "Data",
        bench.source + (f", SHA-256 {bench.data_sha256[:12]}" if bench.data_sha256 else ""),
    )
    trials = f"{plan.trials} trial{'s' * (plan.trials > 1)} each"
    seed = "" if run.is_table else f", in the order of seed {plan.seed}"
    yield "Prompts", f"{bench.asked:,} of {bench.rows:,}, {trials}{seed}"
    meaning = one.protocol.definitions[one.definition].meaning
    yield one.shown.counted, f"{one.definition}: {meaning}"
    if labels.judges and one.protocol.judged:
        told = {name: _told(to_builtins(own), redactor) for name, own in labels.judges.items()}
        yield "Judges", "; ".join(f"{name} ({own})" if own else name for name, own in told.items())
        if labels.offline_version:
            yield "Offline judge", f"version {labels.offline_version}"
        digest = f", SHA-256 {labels.prompt_sha256[:12]}" if labels.prompt_sha256 else ""
        yield "Rubric", labels.rubric + digest
    alike: defaultdict[str, list[str]] = defaultdict(list)
    for grid in run.grids:
        if not grid.arm.model.imported:
            rounds = (_told(to_builtins(own), redactor) for own in grid.asked_with())
            alike[", then ".join(rounds) or "the provider’s defaults"].append(grid.arm.model.name)
    for settings, models in alike.items():
        yield "Settings", settings if len(alike) == 1 else f"{', '.join(models)}: {settings}"
    served = [
        f"{grid.arm.model.name} by {', '.join(names)}"
        for grid in run.grids
        if (names := list(map(without_folders, grid.served_models())))
        if names != [grid.arm.model.id.partition("/")[2]]
    ]
    if served:
        yield "Served", "; ".join(served)
    if blocked := sum(int(grid.with_outcome(Outcome.BLOCKED).sum()) for grid in run.grids):
        yield "Blocks", f"{blocked:,} replies were stopped by a provider, and needed no judge"
    if not run.is_table:
        yield "Run", f"begun {run.manifest.created[:10]}, with demur {run.manifest.demur}"


def reuse(index: TimedIndex | None) -> Iterator[tuple[str, str]]:
    """It names no folder, since a report is for sharing."""
    if index and index.reused:
        text = f"{some(index.reused.total(), 'reply', 'replies')} of other runs, not in the costs"
        with suppress(OverflowError, ValueError, OSError):
            text += f"; the oldest is of {datetime.fromtimestamp(index.reused_since, UTC).date()}"
        yield "Reused", text


def _told(settings: dict[str, object], redactor: Redactor) -> str:
    shown = {name: str(value) for name, value in redactor.settings(settings).items()}
    return ", ".join(
        f"{name} {value[:_LONGEST_SETTING]}{'…' * (len(value) > _LONGEST_SETTING)}"
        for name, value in shown.items()
    )
