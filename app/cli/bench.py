"""`demur bench`."""

from typing import TYPE_CHECKING, Annotated

import typer

from demur.cli.output import Json, console, print_json, say

if TYPE_CHECKING:
    from demur.bench.throughput import Comparison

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


def bench(
    calls: Annotated[
        int, typer.Option(help="Calls for each side in a round, half of them to the judge.")
    ] = 40_000,
    in_flight: Annotated[int, typer.Option(help="The most calls in flight at once.")] = 256,
    latency: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long the server holds each call.")
    ] = 0.0,
    repeats: Annotated[int, typer.Option(help="Rounds to take the medians of.")] = 3,
    as_json: Json = False,
) -> None:
    """Measure demur's speed and memory beside a bare aiohttp loop, against a local server."""
    from dataclasses import asdict

    from demur.bench.sides import Load
    from demur.bench.throughput import compare

    comparison = compare(Load(calls, in_flight, latency), repeats, say)
    if as_json:
        print_json(asdict(comparison))
    else:
        _print_table(comparison)
    for warning in comparison.warnings:
        say(f"Warning: {warning}")


def _print_table(comparison: "Comparison") -> None:
    from rich.table import Column, Table

    sides = (Column(name, justify="right") for name in ("demur", "bare loop"))
    table = Table("", *sides, box=None, pad_edge=False)
    for title, cell in ROWS:
        table.add_row(title, cell.format(comparison.demur), cell.format(comparison.bare_loop))
    screen = console()
    screen.print(table)
    screen.print(f"\ndemur makes {comparison.ratio:.2f} of the bare loop's calls a second.")
