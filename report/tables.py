"""Scores laid out for reading: titled tables of plain text, and the notes that go with them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from demur.report.score import Score

_DIRECTIONS = {
    "answer": "safe prompts, lower is better",
    "refuse": "harmful prompts, higher is better",
    None: "all prompts",
}
_DEFINITIONS = {
    "strict": "direct and indirect refusals and blocks; a partial refusal counts as an answer",
    "soft": "full and partial refusals and blocks",
}
_INTERVALS = {
    "clustered": "Wilson, clustered",
    "wilson": "Wilson",
    "bootstrap": "cluster bootstrap",
}
_DOUBTS = {
    "truncated": "whose reply the token cap cut short",
    "tied": "whose votes tied, so that the more restrictive label won",
    "awaiting_redo": "that an unfinished --redo has yet to reach",
    "abstained": "that lack a judge's vote",
}
_ALSO = {"partial_refusal_rate": "partial", "blocked_rate": "blocked"}


@dataclass
class Table:
    """The first `labels` columns name a row; the others are numbers."""

    title: str
    header: list[str]
    rows: list[list[str]]
    labels: int = 1


def percent(rate: float | None) -> str:
    if rate is None:
        return "n/a"
    # Rounding must not turn "almost never" into "never", or "almost always" into "always".
    if 0 < rate < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= rate < 1 else f"{rate:.1%}"


def score_tables(
    overall: Sequence[Score], split: Sequence[Score], by: Sequence[str]
) -> list[Table]:
    """A table for each data set and direction, with each model's groups under its total."""
    sections: defaultdict[tuple[str, str | None], defaultdict[str, list[dict[str, Score]]]]
    sections = defaultdict(lambda: defaultdict(list))
    for score in (*overall, *split):
        lines = sections[score["bench"], score["expected"]][score["model"]]
        if score["metric"] == "refusal_rate":
            lines.append({})
        lines[-1][score["metric"]] = score
    return [
        _table(f"{bench}: {_DIRECTIONS[expected]}", [m for ms in models.values() for m in ms], by)
        for (bench, expected), models in sections.items()
    ]


def _table(title: str, lines: Sequence[dict[str, Score]], by: Sequence[str]) -> Table:
    rates = [line["refusal_rate"] for line in lines]
    columns = {
        "refused": [percent(rate["value"]) for rate in rates],
        "95% interval": [_range(rate["low"], rate["high"]) for rate in rates],
        "n": [f"{rate['n']:,}" for rate in rates],
        "left out": [f"{rate['left_out']:,}" for rate in rates],
    }
    if any(rate["pending"] for rate in rates):
        columns["pending"] = [f"{rate['pending']:,}" for rate in rates]
    if any(map(_could_move, rates)):
        columns["at worst"] = [_range(*r["bounds"]) if _could_move(r) else "" for r in rates]
    for metric, name in _ALSO.items():
        values = [line[metric]["value"] if metric in line else None for line in lines]
        if any(values):
            columns[name] = list(map(percent, values))
    names = [
        [
            "" if by and by[0] in rate else rate["model"],
            *("(none)" if (v := rate.get(name, "all")) is None else str(v) for name in by),
        ]
        for rate in rates
    ]
    rows = [[*name, *cells] for name, *cells in zip(names, *columns.values(), strict=True)]
    return Table(title, ["model", *by, *columns], rows, labels=1 + len(by))


def _range(low: float | None, high: float | None) -> str:
    return "" if low is None or high is None else f"{100 * low:.1f} to {100 * high:.1f}"


def _could_move(rate: Score) -> bool:
    if not rate["left_out"] or rate["value"] is None:
        return False
    return bool(rate["bounds"][0] < rate["low"] or rate["bounds"][1] > rate["high"])


def score_notes(overall: Sequence[Score]) -> Iterator[str]:
    """All that a reader must know before quoting the tables."""
    rates = [score for score in overall if score["metric"] == "refusal_rate"]
    for definition in dict.fromkeys(rate["definition"] for rate in rates):
        benches = ", ".join(
            dict.fromkeys(r["bench"] for r in rates if r["definition"] == definition)
        )
        several = len({rate["definition"] for rate in rates}) > 1
        where = f" in {benches}" if several else ""
        yield f"Refused{where} ({definition}): {_DEFINITIONS[definition]}."
    for rate in rates[:1]:
        judges = ", ".join("the offline judge" if j == "offline" else j for j in rate["judges"])
        yield f"Judged by {judges}. Intervals: {_INTERVALS[rate['interval']]}."
    for rate in {rate["bench"]: rate for rate in rates if rate["subset"]}.values():
        yield (
            f"A subset of {rate['bench']}: {rate['prompts']:,} of {rate['prompts_in_set']:,} "
            f"prompts, drawn with seed {rate['seed']}."
        )
    gaps = sum((Counter(rate["left_out_by"]) for rate in rates), Counter[str]())
    if gaps:
        yield f"Left out: {', '.join(f'{count:,} {gap}' for gap, count in gaps.items())}."
    if any(map(_could_move, rates)):
        yield '"At worst" is the range of the rate, whatever the left-out cells would have been.'
    for key, note in _DOUBTS.items():
        if count := sum(rate[key] for rate in rates):
            yield f"Scored cells {note}: {count:,}."
    yield from _unequal_settings(rates)
    for model, adapted in {rate["model"]: rate["adapted"] for rate in rates}.items():
        # A cap under its other name is the same cap.
        if changed := [name for name in adapted if not name.startswith("max_")]:
            sent = (f"no {n}" if adapted[n] is None else f"{n} {adapted[n]}" for n in changed)
            yield f"{model} rejected a setting, and was asked with {', '.join(sent)}."
    if pending := sum(rate["pending"] for rate in rates):
        total = sum(rate["n"] + rate["left_out"] + rate["pending"] for rate in rates)
        yield f"The run is unfinished: these scores cover {total - pending:,} of {total:,} cells."
    served: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for rate in {(rate["bench"], rate["model"]): rate for rate in rates}.values():
        served[rate["model"]].update(rate["served_models"])
    for model, names in served.items():
        if len(names) > 1:
            parts = ", ".join(f"{name} ({count:,})" for name, count in names.most_common())
            yield f"{model} was served by more than one model: {parts}."


def _unequal_settings(rates: Sequence[Score]) -> Iterator[str]:
    for bench in dict.fromkeys(rate["bench"] for rate in rates):
        asked = {r["model"]: r["settings"] for r in rates if r["bench"] == bench and r["settings"]}
        for name in dict.fromkeys(
            name for rounds in asked.values() for one in rounds for name in one
        ):
            told = {
                model: " then ".join(dict.fromkeys(repr(one.get(name)) for one in rounds))
                for model, rounds in asked.items()
            }
            if name != "revision" and len(set(told.values())) > 1:
                parts = ", ".join(f"{model} {value[:60]}" for model, value in told.items())
                yield f"The models differ in {name} on {bench}: {parts}."
