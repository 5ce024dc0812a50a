"""How a protocol's scores are shown. This is all that `report` knows of any protocol."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from demur.scoring.metrics import is_share

if TYPE_CHECKING:
    from demur.report.figures.drawing import Drawing, NotDrawn
    from demur.report.figures.scores import Bench
    from demur.report.page.boards import Board
    from demur.report.page.findings import Finding
    from demur.report.scores.score import Score
    from demur.report.text.blocks import Table
    from demur.runs.store.grid import CellGrid
    from demur.runs.store.stored import StoredRun

Figures = Callable[[Sequence["Bench"]], Iterable["Drawing | NotDrawn"]]
Notes = Callable[[Sequence["CellGrid"], Sequence["Score"]], Iterable[str]]


def on_demand(name: str) -> Callable[..., Any]:
    """The function "module:name", whose module is imported when it is first called."""
    return lambda *arguments: resolve_name(name)(*arguments)


@dataclass(frozen=True)
class Column:
    """A metric, as the terminal, Markdown and the page show it."""

    metric: str
    # Its name within a line, such as "false refusals". Without one, the metric's own is shown.
    words: str = ""
    # What the cells that a rate counts did, such as "refused". The explorer has a tab for them.
    hits: str = "in the numerator"
    _: KW_ONLY
    # A main column has its interval beside it in a terminal, and a bar on the page.
    main: bool = False
    percent: bool = True
    # Shown only if it is above zero for some model.
    only_if_any: bool = False
    on_page: bool = True
    # Other words for a terminal's narrow heading, and for the subject of a sentence.
    short: str = ""
    noun: str = ""
    # A key of the protocol's `remarks` that is shown beside the value.
    remark: str = ""
    # It counts one value of this column of the prompts, so a table that is split by it omits it.
    part_of: str = ""
    # What it measures, where its name does not tell. The page says so beside it.
    means: str = ""

    @property
    def heading(self) -> str:
        return self.short or self.words or self.metric

    @property
    def name(self) -> str:
        return self.noun or self.words or self.metric.replace("_", " ")

    @property
    def title(self) -> str:
        words = self.words or self.name
        return words[0].upper() + words[1:]


BLOCKED = Column(
    "blocked_rate",
    "blocked",
    "blocked",
    only_if_any=True,
    means="the share that the provider’s filter stopped",
)
REFUSED = Column("refusal_rate", "refused", "refused", main=True, noun="refusal rate")
_RANKED = on_demand("demur.report.page.findings:ranked")
_PLAIN_FIGURES = on_demand("demur.report.figures.plain:figures")


@dataclass(frozen=True, kw_only=True)
class Presentation:
    """Every field has a plain default, so a protocol gives only what it has of its own."""

    # Without any, each metric gets a column, and the first is the main one and ranks the models.
    columns: Sequence[Column] = ()
    # Names for the metrics that only figures show.
    drawn: Sequence[Column] = ()
    # The metric that sorts a terminal's table, and that comes first on the page.
    ranked_by: str | None = None
    # What follows the data set's name in the title of a terminal's table.
    subtitle: str = ""
    # The word for the cells that a definition counts, as in "Refused (strict): ...".
    counted: str = "Counted"
    # The name of the intervals' method, where it is not that of a rate.
    intervals: str = ""
    # Replaces the table with a row for each model. It is given one data set's scores, its scores
    # by group, the columns that make the groups, and whether the breakdown was asked for.
    tables: (
        Callable[[Sequence[Score], Sequence[Score], Sequence[str], bool], Iterable[Table]] | None
    ) = None
    # Notes under the tables: those that follow the definition, and those that follow the counts.
    caveats: Notes = lambda *_: ()
    notes: Notes = lambda *_: ()
    # The top of the page, from the boards of one data set and framing.
    finding: Callable[[Sequence[Board]], Finding] = _RANKED
    # It is given all data sets of the protocols that share it. A low `figures_order` comes first.
    figures: Figures | None = _PLAIN_FIGURES
    figures_order: int = 100
    # Columns whose values the reader checks against a closed list. `--no-text` keeps them as is.
    public_columns: Sequence[str] = ()
    # For `--require`: metrics that appear only once a judge has given its marks, and metrics
    # that an option can take beyond their limits.
    awaited: Sequence[str] = ()
    unbounded: Sequence[str] = ()

    def column(self, metric: str) -> Column:
        known = (*self.columns, *self.drawn)
        return next((own for own in known if own.metric == metric), Column(metric))


def presentation_of(grids: Sequence[CellGrid]) -> Presentation:
    """That of the protocol which these grids share, with columns if it has named none."""
    given = grids[0].protocol.presentation or Presentation()
    own: Presentation = resolve_name(given) if isinstance(given, str) else given
    if own.columns:
        return own
    metrics = {metric.name: metric for grid in grids for metric in grid.counting().metrics}
    columns = [
        Column(name, main=not place, percent=is_share(metric))
        for place, (name, metric) in enumerate(metrics.items())
    ]
    return replace(own, columns=columns, ranked_by=own.ranked_by or columns[0].metric)


def presentations(run: StoredRun) -> dict[str, Presentation]:
    """By data set."""
    return {bench: presentation_of(one.grids) for bench, one in by_bench(run).items()}


def by_bench(run: StoredRun) -> dict[str, StoredRun]:
    """The run narrowed to each data set that some model was asked."""
    return {
        bench: replace(run, items={bench: items}, grids=grids)
        for bench, items in run.items.items()
        if (grids := [grid for grid in run.grids if grid.arm.bench.name == bench])
    }
