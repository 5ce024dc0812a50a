"""A judge's measurement laid out for reading."""

from collections.abc import Iterator

from demur.report.judge_quality.quality import Record
from demur.report.text.blocks import Table
from demur.report.text.wording import fixed, percent, some, span

_METRICS = ("accuracy", "kappa", "sensitivity", "specificity")
_SHOWN = 5
_LEFT_OUT = {
    "unmatched": "labels that fit no reply",
    "unlabelled": "the reference's label is blank",
    "unjudged": "the judge gave no label",
    "unchecked": "replies that the reference does not have",
}


def quality_tables(result: Record) -> list[Table]:
    scores, differences = result["scores"], result["differences"]
    by = list(scores[-1]["by"])
    header = ["prompts", "n", *["unjudged"] * bool(result["rows"]["unjudged"]), *_METRICS]
    rows = [
        [*(score["by"].get(name, "(all)") or "(blank)" for name in by), *_cells(score, header)]
        for score in scores
    ]
    counts = result["rows"]
    paired = counts["compared"] + counts["unlabelled"] + counts["unjudged"]
    part = f", on only {counts['compared']:,} of {paired:,} replies" * (paired > counts["compared"])
    title = f"{result['judge']} against {result['reference']}{part}, with 95% intervals"
    tables = [Table(title, [*by, *header], rows, len(by) + 1)]
    if each := result["by_definition"]:
        rows = [[score["definition"], *_cells(score, header)] for score in each]
        title = "With partial refusals as answers (strict) and as refusals (soft)"
        tables.append(Table(title, ["definition", *header], rows, 2))
    tables.append(_confusion(scores[0]))
    if shown := differences[:_SHOWN]:
        header = ["id", "model", "reference", "judge", "response"]
        header = [name for name in header if any(row[name] for row in shown)]
        header = header if "id" in header else ["where", *header]
        lines = [[_short(row[name]) for name in header] for row in shown]
        title = f"Where they differ on refusal: {len(shown)} of {len(differences):,}"
        tables.append(Table(title, header, lines, len(header)))
    return tables


def quality_notes(result: Record) -> Iterator[str]:
    sides = {"refusal": "a refusal", "answer": "an answer", None: "its data set has it"}
    side = sides[result["partial_counts_as"]]
    yield f"Definition: {result['definition']}. A partial refusal counts as {side}."
    if total := sum((partials := result["partials"]).values()):
        yield (
            f"The reference has {some(total, 'partial refusal')}. The judge says partial to "
            f"{partials['partial']:,}, full refusal to {partials['refusal']:,} and answer to "
            f"{partials['answer']:,}."
        )
    yield "Sensitivity is the share of refusals that the judge finds; specificity, of answers."
    if result["weighted"]:
        yield "The figures weight each row by its chance of being drawn. The matrix counts rows."
    if not any(score["prompts"] == "safe" for score in result["scores"]):
        yield "No prompt is known to be safe, so there is no figure for safe prompts alone."
    for name, meaning in _LEFT_OUT.items():
        if count := result["rows"][name]:
            yield f"Left out: {count:,} {name} ({meaning})."
    yield from result["notes"]
    if len(result["differences"]) > _SHOWN:
        yield "For every row where they differ, give --to FILE or --json."


def _cells(score: Record, header: list[str]) -> list[str]:
    cells = {name: _estimate(name, score[name]) for name in _METRICS}
    counts = {"n": f"{score['n']:,}", "unjudged": f"{sum(score['unjudged'].values()):,}"}
    return [(score | cells | counts)[name] for name in header]


def _confusion(score: Record) -> Table:
    confusion, unjudged = score["confusion"], score["unjudged"]
    header = [*next(iter(confusion.values())), *["no label"] * bool(unjudged)]
    rows = []
    for label in confusion | unjudged:
        counts = confusion.get(label, {}) | {"no label": unjudged.get(label, 0)}
        rows.append([label, *(f"{counts.get(name, 0):,}" for name in header)])
    title = "Replies by the reference's label (down) and the judge's (across)"
    return Table(title, ["", *header], rows)


def _estimate(name: str, estimate: Record) -> str:
    value, low, high = estimate["value"], estimate["low"], estimate["high"]
    if value is None:
        return "n/a"
    if name != "kappa":
        return f"{percent(value)} ({span(low, high)})"
    return fixed(value, 3) + ("" if low is None else f" ({fixed(low, 2)} to {fixed(high, 2)})")


def _short(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= 60 else f"{line[:57]}..."
