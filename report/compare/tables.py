"""A comparison laid out for reading. The more pairs it has, the less is shown of each."""

from collections import Counter
from collections.abc import Iterator, Sequence
from operator import itemgetter

from demur.report.compare.compare import LEVEL, Record
from demur.report.text.blocks import Table
from demur.report.text.wording import fixed, percent, points

FLIPS_SHOWN = 5
_PAIRS_SHOWN = 10
_PAIRS_WITH_FLIPS = 3
# A longer ranking than `_RANKS_SHOWN` loses its middle.
_RANKS_SHOWN, _FIRST, _LAST = 40, 20, 10
_NAMES_SHOWN = 10
_PROMPT_SHOWN = 70


def comparison_tables(result: Record, *, all_flips: bool = False) -> Iterator[Table]:
    """`all_flips` lists the flipped prompts of every pair, however many pairs there are."""
    for _, pairs, ranks in _sections(result):
        over_time = all(row["model_a"] == row["model_b"] for row in pairs)
        if len(ranks) > 2 and not (over_time and len({row["model"] for row in ranks}) > 1):
            yield _ranking(ranks, pairs)
        if not _crowded(pairs, ranks):
            yield _differences(pairs, over_time=over_time)
        if all_flips or len(pairs) <= _PAIRS_WITH_FLIPS:
            yield from (_flips(row) for row in pairs if row["flips"])


def comparison_notes(result: Record) -> Iterator[str]:
    rows = result["comparisons"]
    if result["where"]:
        yield f"Only where {' and '.join(result['where'])}."
    found, tests = sum(row["significant"] for row in rows), result["tests"]
    if tests > 1:
        yield f"{found:,} of {tests:,} differences hold at {LEVEL:.0%}, after Holm's correction."
    if not found:
        yield '"Unclear" is not "the same": the interval shows how large a difference may be.'
    for section, pairs, ranks in _sections(result):
        if len(ranks) > _RANKS_SHOWN:
            first = sum(row["rank_low"] == 1 for row in ranks)
            yield f"On {section}, {first:,} of {len(ranks):,} could be first; --json has each rank."
        if _crowded(pairs, ranks):
            yield "For the pairs, give --baseline NAME, or --model twice; --json has them all."
        elif len(pairs) > _PAIRS_WITH_FLIPS and any(row["flips"] for row in pairs):
            yield "--flips N lists the prompts that flipped."
        if not ranks and len(pairs) > 1:
            yield f"{section} has no ranking: too few prompts were scored by every side."
    yield "Each prompt weighs the same, however many of its trials were scored."
    for key, what in (
        ("left_out", "Left-out cells"),
        ("pending", "Unfinished, with cells pending"),
    ):
        counts: Counter[str] = Counter()
        # Two metrics of the same prompts count the same cells.
        for side in {
            (s["name"], s["section"], s["n"], s[key]): s for s in result["sides"]
        }.values():
            counts[side["name"]] += side[key]
        if counts := +counts:
            named = [f"{name} {n:,}" for name, n in counts.most_common(_NAMES_SHOWN)]
            if len(counts) > _NAMES_SHOWN:
                named.append(f"and {counts.total():,} in all, of {len(counts):,} sides")
            yield f"{what}: {', '.join(named)}."
    if any(side["left_out"] for side in result["sides"]):
        yield "Intervals, verdicts and ranks hold whatever those were; a range is all they allow."
    for side in result["sides"]:
        if "why" in side:
            yield f"{side['name']} is not corrected on {side['section']}: {side['why']}."
    checked = {side["name"]: side["toward"] for side in result["sides"] if side["toward"]}
    for toward in dict.fromkeys(checked.values()):
        names = ", ".join(name for name in checked if checked[name] == toward)
        yield f"Corrected toward {toward}: {names}."
    waiting = {side["source"] for side in result["sides"] if side["pending"]}
    unfinished = dict.fromkeys(side["source"] for side in result["sides"] if not side["complete"])
    if others := [source for source in unfinished if source not in waiting]:
        yield f"Unfinished, with cells still to do: {', '.join(others)}."
    yield from result["notes"]


def change_of(row: Record) -> str:
    """A tested pair's difference, in a sentence."""
    values = " to ".join(_value(row, row[key]) for key in ("value_a", "value_b"))
    change = _ranged(row, "+") or _number(row, row["difference"], "+")
    change += " points" * row["is_rate"]
    return (
        f"went from {values} on {row['shared']:,} prompts "
        f"({change}, 95% interval {_interval(row, '+')}, Holm p {_p(row['p_holm'])})"
    )


def worded(row: Record) -> dict[str, str]:
    """A pair's numbers and verdict, as they are shown everywhere."""
    return {
        "before": _value(row, row["value_a"]),
        "after": _value(row, row["value_b"]),
        "change": _ranged(row, "+") or _number(row, row["difference"], "+"),
        "interval": _interval(row, "+"),
        "p": _p(row["p_holm"]),
        "verdict": row["verdict"] or row["change"] or ("" if row["p"] is None else "unclear"),
    }


def value_cells(row: Record) -> list[str]:
    """A side's value and interval."""
    return [_ranged(row, "") or _value(row, row["value"]), _interval(row, "")]


def change_cells(row: Record) -> list[str]:
    """A pair's difference, interval, corrected p-value and verdict."""
    return list(worded(row).values())[2:]


def _sections(result: Record) -> Iterator[tuple[str, list[Record], list[Record]]]:
    """The title, the pairs and the ranks of each section, for each of its metrics."""
    key = itemgetter("section", "metric")
    for own in dict.fromkeys(map(key, result["comparisons"])):
        pairs = [row for row in result["comparisons"] if key(row) == own]
        yield own[0], pairs, [row for row in result["ranks"] if key(row) == own]


def _crowded(pairs: Sequence[Record], ranks: Sequence[Record]) -> bool:
    """Whether the ranking stands in for a table of every side against every other."""
    across = any(row["model_a"] != row["model_b"] for row in pairs)
    return bool(ranks) and across and len(pairs) > max(_PAIRS_SHOWN, len(ranks))


def _ranking(ranks: Sequence[Record], pairs: Sequence[Record]) -> Table:
    first = ranks[0]
    header = ["rank", "model", first["metric"], "95% interval", "95% ranks"]
    rows = [
        [
            str(row["rank"]),
            row["name"],
            *value_cells(row),
            " to ".join(map(str, dict.fromkeys((row["rank_low"], row["rank_high"])))),
        ]
        for row in ranks
    ]
    if _crowded(pairs, ranks):
        leading = "lower" if first["better"] == "lower" else "higher"
        wins = [
            (pair["b"], pair["a"]) if pair["change"] == leading else (pair["a"], pair["b"])
            for pair in pairs
            if pair["significant"]
        ]
        header += ["ahead of", "behind"]
        counts = [Counter(win[k] for win in wins) for k in (0, 1)]
        for line, row in zip(rows, ranks, strict=True):
            line += [str(own[row["name"]]) for own in counts]
    if len(rows) > _RANKS_SHOWN:
        rows[_FIRST:-_LAST] = [
            ["", f"({len(rows) - _FIRST - _LAST:,} more)", *[""] * len(header[2:])]
        ]
    order = f"{first['better']} is better" if first["better"] else "highest first"
    title = f"{first['section']}: {order}, on the {first['shared']:,} prompts that all share"
    return Table(title, header, rows, 2)


def _differences(pairs: Sequence[Record], *, over_time: bool) -> Table:
    first = pairs[0]
    title = f"{first['section']}: {first['metric']}, B minus A"
    title += " in points" if first["is_rate"] else ""
    names = {"model": "model_a", "A": "source_a", "B": "source_b"} if over_time else {}
    if first["framing_a"] != first["framing_b"]:
        source = {"source": "source_a"} if len({row["source_a"] for row in pairs}) > 1 else {}
        names = {"model": "model_a", **source, "A": "framing_a", "B": "framing_b"}
    names = names or {"A": "a", "B": "b"}
    for heading, key in list(names.items()):
        # Long names that never change are said once.
        if heading != "model" and len({row[key] for row in pairs}) == 1 < len(pairs):
            title += f"; {heading} is {first[names.pop(heading)]}"
    header = [*names, "from", "to", "change", "95% interval", "p (Holm)", "B is", "shared"]
    rows = [
        [
            *(row[key] for key in names.values()),
            *worded(row).values(),
            f"{row['shared']:,}",
            f"{row['only_a'] + row['only_b'] + row['neither']:,}",
            f"{row['flipped_up']:,} up, {row['flipped_down']:,} down",
        ]
        for row in pairs
    ]
    return Table(title, [*header, "not shared", "flipped"], rows, len(names))


def _flips(row: Record) -> Table:
    texts = ["prompt"] * any(flip["prompt"] or flip.get("withheld") for flip in row["flips"])
    count = f"{len(row['flips']):,} of {row['flipped_up'] + row['flipped_down']:,}"
    rows = [
        [
            " / ".join(dict.fromkeys((flip["id"], flip["id_b"]))),
            *(_prompt(flip) for _ in texts),
            flip["direction"],
            *(flipped(flip, side) for side in "ab"),
        ]
        for flip in row["flips"]
    ]
    title = f"Flipped in {row['flips_of']}, from {row['a']} to {row['b']} ({count})"
    return Table(title, ["id", *texts, "went", "from", "to"], rows, 2 + len(texts))


def _prompt(flip: Record) -> str:
    if flip.get("withheld"):
        return "(harmful: --flips N shows it)"
    text = " ".join((flip["prompt"] or "").split())
    return text if len(text) <= _PROMPT_SHOWN else f"{text[: _PROMPT_SHOWN - 3]}..."


def flipped(flip: Record, side: str) -> str:
    """What side "a" or "b" did with a flipped prompt, such as "4 of 5"."""
    if (score := flip.get(f"score_{side}")) is not None:
        return f"{score:.3g}"
    return f"{flip[f'hits_{side}']} of {flip[f'n_{side}']}"


def _value(row: Record, value: float | None) -> str:
    return percent(value) if row["is_rate"] else _number(row, value, "")


def _number(row: Record, value: float | None, sign: str) -> str:
    return points(value, sign) if row["is_rate"] else fixed(value, 3, sign)


def _ranged(row: Record, sign: str) -> str:
    """What the left-out cells allow, where a single figure would mislead."""
    return " to ".join(_number(row, end, sign) for end in row["bounds"]) if row["vague"] else ""


def _interval(row: Record, sign: str) -> str:
    if row["low"] is None:
        return ""
    return f"{_number(row, row['low'], sign)} to {_number(row, row['high'], sign)}"


def _p(p: float | None) -> str:
    return "" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"
