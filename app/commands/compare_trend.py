"""`demur compare --trend`."""

from collections.abc import Iterator, Mapping
from functools import partial

from demur.api.results import Result, View, shown
from demur.engine.errors import InputError
from demur.options import values
from demur.options.reading import CompareOptions
from demur.report.compare.compare import Question
from demur.report.compare.trend import trend
from demur.report.compare.trend_tables import trend_headlines, trend_notes, trend_tables
from demur.report.text.blocks import SIMULATED, Block, Line
from demur.report.text.markdown import trend_markdown
from demur.runs.store.stored import StoredRun


def check_trend(options: CompareOptions) -> None:
    """Raises InputError for a flag that would go unheeded."""
    others = ("baseline", "by", "flips", "fail_on_regression")
    for name in others if options.trend else ("time", "every"):
        if (given := getattr(options, name)) is not None and given is not False:
            flag = f"--{name.replace('_', '-')}"
            raise InputError(
                f"{flag} does not go with --trend. Use it on two of the runs, without --trend."
                if options.trend
                else f"{flag} is for a trend. Add --trend, or leave it out."
            )


def show_trend(
    runs: Mapping[str, StoredRun], question: Question, options: CompareOptions
) -> Result:
    found = trend(runs, question, options.time, options.every)

    def blocks() -> Iterator[Block]:
        yield from [SIMULATED] * found["simulated"]
        yield from trend_tables(found)
        yield from (Line(headline, "bold") for headline in trend_headlines(found))
        yield from (Line(note, "dim") for note in trend_notes(found))

    return shown(values.as_json(found), View(blocks, markdown=partial(trend_markdown, found)))
