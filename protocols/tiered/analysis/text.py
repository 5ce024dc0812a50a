"""Findings laid out for reading."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from demur.protocols.tiered.analysis.analyze import QUESTIONS
from demur.protocols.tiered.analysis.finding import Finding
from demur.report.text.wording import PROMPT_KINDS

_IN_OVERVIEW = 4
_STATISTICS = {"Kruskal-Wallis": "H", "Mann-Whitney": "U", "Friedman": "chi-square"}


def sections(findings: Sequence[Finding], *, overview: bool) -> Iterator[tuple[str, list[str]]]:
    """A title and lines for each test on each part. An overview cuts long lists short."""
    for title, group in groupby(findings, _title):
        shown = own = list(group)
        if overview and len(own) > _IN_OVERVIEW:
            shown = [finding for finding in own if not finding.unsupported] or own[:1]
            if own[0].test != "h4":
                shown = sorted(shown, key=lambda finding: finding.p or 0.0)[:_IN_OVERVIEW]
        lines = [line for finding in shown for line in _lines(finding)]
        if rest := [finding for finding in own if finding not in shown]:
            lines.append(_rest(rest))
        yield title, lines


def _title(finding: Finding) -> str:
    framing = finding.framing and f"framing {finding.framing}"
    part = (finding.bench, PROMPT_KINDS.get(finding.expected or ""), framing, finding.definition)
    return f"{finding.test.upper()}. {QUESTIONS[finding.test]} ({', '.join(filter(None, part))})"


def _rest(rest: Sequence[Finding]) -> str:
    kinds = Counter(map(_kind, rest))
    counts = ", ".join(f"{count} {kind}" for kind, count in sorted(kinds.items()))
    return f"And {len(rest)} more ({counts}): --test {rest[0].test} lists them all."


def _kind(finding: Finding) -> str:
    if finding.unsupported:
        return "with perfect separation" if "separates" in finding.unsupported else "not testable"
    return "clear" if finding.is_clear else "not clear"


def _lines(finding: Finding) -> Iterator[str]:
    yield f"{finding.subject}: {finding.sentence}"
    if finding.unsupported:
        return
    causes = ", ".join(f"{count:,} {cause}" for cause, count in finding.left_out_by.items())
    yield (
        f"    {finding.effect} {_number(finding.value)} ({_range(finding.low, finding.high)}), "
        f"{_p(finding.p, finding.p_adjusted, finding.correction)}, "
        f"n = {finding.n:,} {finding.unit}, left out: {causes or 'none'}"
    )
    method = f"    {finding.method}"
    if name := _STATISTICS.get(finding.method or ""):
        method += f": {name} = {finding.statistic:z.4f}".rstrip("0").rstrip(".")
    if (second := finding.details.get("by_model")) and second["unsupported"]:
        method += f"; not by model, as {second['unsupported']}"
    elif second:
        method += f"; by model (GEE): {_range(second['low'], second['high'])}, "
        method += _p(second["p"], second["p_adjusted"], "Holm")
    if plain := finding.plain:
        method += f"; plain {finding.effect} {_number(finding.value)} "
        method += f"({_range(plain['low'], plain['high'])}), {_p(plain['p'], None, None)}"
    if second and (plain := second["plain"]):
        method += f"; plain by model (GEE): {_range(plain['low'], plain['high'])}"
    if paired := finding.details.get("trial_paired"):
        method += f"; paired by trial (n = {paired['n']:,}): {paired['method']}"
        if "newly_refused" in paired:
            method += f" {paired['newly_refused']:,} against {paired['newly_answered']:,},"
            method += " chi-square"
        adjusted = paired.get("p_adjusted") if finding.correction else None
        method += f" {paired['statistic']:z.2f}, {_p(paired['p'], adjusted, 'Bonferroni')}"
    yield method


def _number(value: float | None) -> str:
    if value and abs(value) < 0.001:
        return f"{value:.1g}"
    return f"{value or 0:.{3 if abs(value or 0) < 2 else 2}f}"


def _range(low: float | None, high: float | None) -> str:
    if low is None:
        return "no interval" if high is None else f"at most {_number(high)}"
    return f"at least {_number(low)}" if high is None else f"{_number(low)} to {_number(high)}"


def _p(p: float | None, adjusted: float | None, correction: str | None) -> str:
    def told(value: float) -> str:
        return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"

    return told(p or 0.0) + ("" if adjusted is None else f" ({correction}: {told(adjusted)})")
