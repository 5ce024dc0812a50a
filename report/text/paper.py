"""Models by category, as a paper prints them. The terminal, Markdown and LaTeX share the tables.

A cell's lines are its score, its interval, and whatever the score does not rest on.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from math import ceil

from demur.report.presentation import presentations
from demur.report.scores.notes import RANGES, score_notes
from demur.report.scores.score import Score, ScoreOptions, score, uncorrected
from demur.report.text.blocks import SIMULATED, Block, Line, Table
from demur.report.text.scores import group_name, interval_of, place_of, value_of
from demur.report.text.wording import prompt_kind, some
from demur.runs.store.packed_items import forms_of
from demur.runs.store.stored import StoredRun

# Without `--by`, a data set is split by the first of these that it has.
CATEGORIES = ("tier", "category", "type", "class", "domain", "topic")
# As many columns of scores as a page has room for.
_WIDEST = 4

Names = tuple[str, ...]
# By model, and then by group. The group () is the whole.
_Scores = Mapping[Names, Mapping[Names, Score]]


def paper_blocks(run: StoredRun, asked: ScoreOptions) -> list[Block]:
    """A table for each data set, kind of prompt and main metric, then notes. Raises InputError."""
    scored = cache(lambda *by: score(run, replace(asked, by=by, reasons=False)))
    # Framings, and the variants in a pool, are never added up. So they are part of a model's name.
    overall, fixed = scored()
    apart = {grid.arm.bench.name for grid in run.grids if grid.protocol.apart}
    tables: list[Table] = []
    vague = False
    for bench, shown in presentations(run).items():
        split, keys = scored(*(asked.by or _category(run, bench)))
        by = [key for key in keys if key not in fixed]
        for column in (column for column in shown.columns if column.main):
            kinds: dict[str, dict[Names, dict[Names, Score]]] = defaultdict(
                lambda: defaultdict(dict)
            )
            for one in (*split, *overall):
                if (one["bench"], one["metric"]) == (bench, column.metric) and _size(one):
                    model = (one["model"] or "(pooled)", *(group_name(one[key]) for key in fixed))
                    group = tuple(group_name(one[key]) for key in by if key in one)
                    kind = prompt_kind(one["expected"]) if bench in apart else ""
                    kinds[kind][model][group] = one
                    vague |= one["vague"]
            for kind, own in kinds.items():
                subject = ", ".join(filter(None, (bench, kind)))
                tables += _tables(subject, column.name, own, by)
    notes = dict.fromkeys([*score_notes(run, overall, public=True), *[RANGES] * vague])
    simulated = any(one["simulated"] for one in overall)
    return [*[SIMULATED] * simulated, *tables, *(Line(note, "dim") for note in notes)]


def _category(run: StoredRun, bench: str) -> list[str]:
    own = {name.casefold(): name for item in forms_of(run.items[bench]) for name in item.columns}
    return [own[name] for name in CATEGORIES if name in own][:1]


def _tables(subject: str, metric: str, scores: _Scores, by: Sequence[str]) -> Iterator[Table]:
    """The longer of the two lists runs down the page. A wide table comes in parts."""
    models = sorted(scores, key=lambda model: place_of(scores[model].get(())))
    groups = []
    for group in dict.fromkeys(group for own in scores.values() for group in own if group):
        # A composite has no meaning within one of the groups that it sets against each other.
        if any(map(_is_defined, (own[group] for own in scores.values() if group in own))):
            groups.append(group)
    if all(set(group) == {group_name(None)} for group in groups):
        groups = []
    grid, names = [], []
    for group in (*groups, ()):
        line = [scores[model].get(group) for model in models]
        sizes = {_size(one) for one in line if one}
        size = f"\n({some(min(sizes), 'cell')})" if len(sizes) == 1 else ""
        names.append((", ".join(group) or "all") + size)
        grid.append([_cell(one, sized=not size) if one else "-" for one in line])
    down, across, corner = names, [", ".join(model) for model in models], ", ".join(by)
    if len(names) <= max(len(models), _WIDEST):
        down, across, corner = across, down, "model"
        grid = list(map(list, zip(*grid, strict=True)))

    wholes = [own[()] for own in scores.values() if () in own]
    title = f"{subject}: {metric}{'*' * any(not s.get('default_weights', True) for s in wholes)}"
    title += f" by {' and '.join(by)}" * bool(groups) + " (95% interval)"
    if len(better := {one["better"] for one in wholes}) == 1 and None not in better:
        title += f", {better.pop()} is better"
    parts = ceil(len(across) / _WIDEST)
    width = ceil(len(across) / parts)
    for part in range(parts):
        own = slice(part * width, (part + 1) * width)
        rows = [[name, *cells[own]] for name, cells in zip(down, grid, strict=True)]
        numbered = title + f", part {part + 1} of {parts}" * (parts > 1)
        yield Table(numbered, [corner, *across[own]], rows)


def _size(one: Score) -> int:
    return int(one["n"] + one["left_out"] + one["pending"])


def _is_defined(one: Score) -> bool:
    return bool(one["bounds"] is not None or one["left_out"] or one["pending"] or one.get("why"))


def _cell(one: Score, *, sized: bool) -> str:
    remarks = [some(_size(one), "cell")] * sized
    remarks += [f"{one[k]:,} {k.replace('_', ' ')}" for k in ("left_out", "pending") if one[k]]
    if "toward" in one:
        remarks.append(f"uncorrected {value_of(uncorrected(one))}")
    interval = interval_of(one)
    lines = [value_of(one), interval and f"({interval})", ",\n".join(remarks)]
    return "\n".join(filter(None, lines))
