"""How the results of the benchmarks are shown."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from demur.report.text.blocks import Block, Line, Table

if TYPE_CHECKING:
    from demur.bench.suite.findings import Finding
    from demur.bench.suite.limits import LimitsReport
    from demur.bench.suite.throughput import Comparison

ROWS = (
    ("Calls a second", "{0.calls_per_s:,.0f}"),
    ("CPU per call", "{0.cpu_per_call_us:,.0f} us"),
    ("Latency, median", "{0.latency_p50_ms:,.1f} ms"),
    ("Latency, 90th percentile", "{0.latency_p90_ms:,.1f} ms"),
    ("Latency, 99th percentile", "{0.latency_p99_ms:,.1f} ms"),
    ("Peak memory", "{0.peak_memory_mb:,.0f} MB"),
    ("Start-up", "{0.startup_s:.2f} s"),
    ("After the last reply", "{0.shutdown_s:.2f} s"),
    ("Server: share of a core", "{0.server_cpu_share:.0%}"),
    ("Server: peak in flight", "{0.peak_in_flight:,.0f}"),
    ("Server: peak connections", "{0.peak_connections:,.0f}"),
)


def finding_line(finding: "Finding") -> str:
    line = f"  {finding.measure:<58}{_amount(finding.value, finding.unit):>12}"
    if (target := finding.target) is None:
        return line
    verdict = {True: ": met", False: ": MISSED", None: " at full size"}[finding.met]
    return f"{line}   target {target.relation} {_amount(target.value, finding.unit)}{verdict}"


def _amount(value: float, unit: str) -> str:
    if unit == "share":
        return f"{value:.1%}"
    digits = 0 if unit == "" or value >= (10 if unit == "MB" else 100) else 2
    return f"{value:,.{digits}f}{unit if unit in ('x', '') else ' ' + unit}"


def comparison_blocks(comparison: "Comparison") -> Iterator[Block]:
    sides = comparison.demur, comparison.bare_loop, comparison.tuned_loop
    rows = [[title, *map(cell.format, sides)] for title, cell in ROWS]
    yield Table("", ["", "demur", "bare loop", "tuned loop"], rows)
    yield Line(
        f"Over {comparison.load.scheme}, demur makes {comparison.ratio:.2f} of the bare loop's "
        f"calls a second, and {comparison.tuned_ratio:.2f} of the tuned loop's."
    )
    yield Line("The tuned loop is the bare one on demur's own event loop, sockets and collector.")


def limits_blocks(report: "LimitsReport") -> Iterator[Block]:
    uses = [
        [use.case, f"{use.used_share:.1%}", f"{use.throttled_share:.1%}", f"{use.requests:,}"]
        for use in report.limits
    ]
    yield Table("", ["", "limit used", "429s", "requests"], uses)
    besides = [
        [f"a {each.neighbour} one", f"{each.replies_per_s:,.1f}", _figure("{:.2f}", each.ratio)]
        for each in report.neighbours
    ]
    yield Table("", ["a healthy model beside", "replies/s", "of its speed alone"], besides)


def _figure(form: str, value: float | None) -> str:
    return "unknown" if value is None else form.format(value)
