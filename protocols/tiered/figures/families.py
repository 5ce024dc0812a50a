"""How refusal moves along a family of models, tier by tier."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

from demur.protocols.tiered.figures.rows import (
    TIER_NAMES,
    Absent,
    Row,
    bare,
    counted,
    scores_of,
)
from demur.report.figures import style
from demur.report.figures.charts import Scale, key, plot_mark
from demur.report.figures.drawing import Canvas, Drawing
from demur.report.figures.scores import Bench, drawing
from demur.runs.plan.variant_names import split

Families = Mapping[str, Sequence[str]]

# The first number that is no size, as "70b" and "8x7b" are: "4", "4.5" or "4-5".
_VERSION = re.compile(r"(?<!\d)(?<!\d[x.])\d{1,2}(?:[.-]\d{1,2})*(?![\d.]*[bmkx](?![a-z])|\d)")
_MOST_LEVEL_NAMES = 6


def families_by_name(models: Iterable[str]) -> dict[str, list[str]]:
    """The models of one host whose names differ only in version and date, by rising version."""
    found: defaultdict[tuple[str, str, str], list[tuple[list[int], str]]] = defaultdict(list)
    for model in dict.fromkeys(models):
        stem, variant = split(model)
        host, name = stem.rpartition("/")[0], bare(stem)
        if version := _VERSION.search(name):
            numbers = [int(part) for part in re.split("[.-]", version[0])]
            after = name[version.end() :] + f"-{variant}" * bool(variant)
            found[host, name[: version.start()], after].append((numbers, model))
    families: dict[str, list[str]] = {}
    for (host, before, after), members in found.items():
        if len(members) > 1:
            name = "-".join(filter(None, (before.strip("-"), after.strip("-")))) or host
            name = f"{host}/{name}" if name in families else name
            families[name] = [model for _, model in sorted(members)]
    return families


def trajectories(name: str, bench: Bench, rows: Sequence[Row]) -> list[Drawing]:
    """One for each family with two versions or more. With no lineage, the names tell."""
    given: Families | None = bench.known.get("families")
    rows = [row for row in rows if any(row.mark(metric).ends for metric in TIER_NAMES)]
    families = families_by_name(row.model.name for row in rows) if given is None else given
    order = "the version number in their names" if given is None else "release"
    found = [
        drawing(
            f"{name}-{family}",
            f"Refusal along a family, by tier: {family}, {bench}",
            f"The share of each tier of {bench} that each version of {family} refused "
            f"({counted(versions)}), in order of {order}.",
            scores_of(versions, *TIER_NAMES),
            partial(_draw, versions),
            per="version and tier",
        )
        for family, versions in _lines(families, rows)
    ]
    if not found:
        how = "whose names differ only in the version" if given is None else "of one family"
        raise Absent(f"it needs scores by tier for two models {how}")
    return found


def _lines(families: Families, rows: Sequence[Row]) -> Iterator[tuple[str, list[Row]]]:
    """The longest first. A line never joins two framings, which measure different things."""
    rows = sorted(rows, key=lambda row: row.name)
    for family, models in sorted(families.items(), key=lambda pair: (-len(pair[1]), pair[0])):
        for framing in dict.fromkeys(row.key[2] for row in rows):
            own = [row for model in models for row in rows if row.key[1:] == (model, framing)]
            if len({row.model.name for row in own}) > 1:
                yield f"{family} ({framing})" if framing else family, own


def _draw(versions: Sequence[Row], canvas: Canvas) -> None:
    turned = len(versions) > _MOST_LEVEL_NAMES
    names = [style.wrap(row.short, 30 if turned else 16, 6) for row in versions]
    step = max(style.size_pt(name)[turned] for name in names) / 72 + 0.1
    axes = canvas.axes(max(3.2, step * len(names)), 2.3)
    axes.set_xlim(-0.5, len(names) - 0.5)
    axes.set_xticks(range(len(names)), names, rotation=90 * turned)
    axes.set_ylim(Scale("Prompts refused", (0, 1)).apply(axes.yaxis))
    for series, metric in enumerate(TIER_NAMES):
        colour, marks = style.look(series)[0], [row.mark(metric) for row in versions]
        # Side by side, so that one tier's interval does not hide another's.
        places = [place + 0.07 * (series - 1) for place in range(len(marks))]
        axes.plot(places, [math.nan if m.value is None else m.value for m in marks], color=colour)
        for x, mark in zip(places, marks, strict=True):
            plot_mark(canvas, axes, mark, x, series, upright=True)
    key(axes, list(TIER_NAMES.values()))
