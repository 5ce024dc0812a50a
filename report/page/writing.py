"""One HTML file that holds a whole report, and asks nothing of the network."""

from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from importlib.resources import files
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from demur import __version__
from demur.catalog.errors import InputError
from demur.report.compare.compare import Record
from demur.report.figures.scores import Known
from demur.report.page import change, facts, texts
from demur.report.page.boards import Board, comparing, leaderboards
from demur.report.page.cells import set_data
from demur.report.page.findings import Finding, cautions, finding
from demur.report.page.flips import flipped_prompts
from demur.report.page.history import history_of, latest, trend_in
from demur.report.page.picks import pick
from demur.report.page.pictures import pictures
from demur.report.page.privacy import Redactor, without_free_text
from demur.report.page.sets import DataSet, data_sets, public_names
from demur.report.page.triggers import explained
from demur.report.scores.score import Score, check_definition, uncorrected
from demur.report.text.scores import interval_of, value_of
from demur.runs.exchange.export import check_target, warn_if_unfinished
from demur.runs.store.folder import CALLS, replace_file
from demur.runs.store.lines import cannot_write
from demur.runs.store.stored import StoredRun
from demur.runs.store.timing import TimedIndex

_CHUNK_BYTES = 1 << 20
_DATA = files("demur.report.page") / "data"


@dataclass(frozen=True)
class Written:
    """`rows_with_text` counts the rows whose reply the page holds."""

    rows: int
    rows_with_text: int
    path: Path


@dataclass(frozen=True)
class _Section:
    set: DataSet
    boards: list[Board]
    notes: list[str]
    # None where a change or a trend is told in its place.
    finding: Finding | None
    cautions: list[str]


def write_report(
    runs: Mapping[str, StoredRun],
    to: Path,
    *,
    text: bool = True,
    definition: str | None = None,
    title: str | None = None,
    **known: object,
) -> Written:
    """Write the page for sources given by name. Raises InputError or WriteError.

    Without `text` it holds no prompt, reply, id or free-text column. `known` goes to the figures.
    """
    _check(runs, to, definition)
    whole = public_names(runs)
    runs = {name: run if text else without_free_text(run) for name, run in whole.items()}
    sets = data_sets(runs, definition)
    indexes = {
        name: TimedIndex(run.folder.path / CALLS, run.folder.notify)
        for name, run in runs.items()
        if not run.is_table
    }
    rows = sum(int(grid.reached.sum()) for run in runs.values() for grid in run.grids)
    try:
        # The top of the page says how much text it holds, which is known only once that is read.
        with TemporaryFile(dir=to.parent) as spool:
            held = texts.write_texts(sets, indexes, spool) if text else texts.Held()
            told = _told_of_texts(held, rows, sets)
            page = _page(runs, whole, sets, indexes, definition, known, held, text=text)
            page |= {"title": title or ", ".join(runs), "rows": rows, "told_of_texts": told}
            spool.seek(0)
            blocks = iter(partial(spool.read, _CHUNK_BYTES), b"")
            replace_file(to, chain(_rendered(page), blocks, [b"</body>\n</html>\n"]))
    except OSError as error:
        raise cannot_write(to, error) from None
    for name, run in runs.items():
        warn_if_unfinished(run.folder, run.grids, name if len(runs) > 1 else "The run")
    for sentence in told:
        next(iter(runs.values())).folder.notify(sentence)
    return Written(rows, held.rows, to)


def _check(runs: Mapping[str, StoredRun], to: Path, definition: str | None) -> None:
    if not runs:
        raise InputError("There is no source. Name a run folder or a table of labels.")
    if to.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report is a web page, and {to} is not named as one. End it in .html.")
    for run in runs.values():
        check_target(run, to)
        check_definition(definition, run)


def _told_of_texts(held: texts.Held, rows: int, sets: Sequence[DataSet]) -> list[str]:
    told = []
    if held.sampled:
        prompts = sum(one.prompts for one in sets)
        told.append(
            f"The page holds a sample of the texts: the replies of {held.rows:,} of {rows:,} rows, "
            f"and {sum(held.prompts.values()):,} of {prompts:,} prompts, taken whole in the seeded "
            "order. Every number counts all rows. `demur export` gives every text."
        )
    if held.cut:
        told.append(f"Long texts that the page shows without their middle: {held.cut:,}.")
    return told


def _page(
    runs: Mapping[str, StoredRun],
    whole: Mapping[str, StoredRun],
    sets: Sequence[DataSet],
    indexes: Mapping[str, TimedIndex],
    definition: str | None,
    known: Known,
    held: texts.Held,
    *,
    text: bool,
) -> dict[str, Any]:
    """`whole` is `runs` with the columns that may not be shown, among them a log's times."""
    redactor = Redactor(text=text)
    trend = trend_in(runs, whole, definition)
    # Many dated runs are told step by step, and not each against the first.
    in_steps = trend is not None and len(runs) > 2
    found = None if in_steps else change.compared(runs, definition)
    sections, story = _sections(runs, sets, definition, found, redactor)
    drawn = pictures(runs, sets, definition, known, apart=bool(story and story.on_other_prompts))
    with texts.reading(sets, indexes, texts.Held()) as reader:
        flips = flipped_prompts(story.pairs, reader) if story and text else []
    history = history_of(trend, runs, sets, drawn) if trend else None
    if history:
        sections = [replace(s, finding=None) if history.tells(s.set) else s for s in sections]
    searched = runs if len(runs) == 1 else latest(runs, trend)
    if found:
        searched = change.sources_of(runs, found)
    # Ahead of the explorer's rows, since the two together would be the peak of memory.
    triggers = explained(searched, sets, definition, text=text, sources=len(runs))
    data = {
        "text": text,
        "perBlock": texts.PER_BLOCK,
        "picks": drawn.picks,
        "sets": [
            set_data(own.set, own.boards, *drawn.needs(own.set), ids=text) | held.of(own.set)
            for own in sections
        ],
    }
    simulated = [name for name, run in runs.items() if any(s.simulated for s in run.grids)]
    agreement, agreement_notes = facts.agreement_tables(sets)
    costs = (facts.cost_table(name, runs[name], index) for name, index in indexes.items())
    return {
        "text": text,
        "sampled": bool(held.sampled),
        "sources": list(runs),
        "simulated": simulated,
        "models": len({entry.grid.arm.model.name for one in sets for entry in one.entries}),
        "sections": sections,
        "change": story,
        "flips": flips,
        "triggers": triggers,
        "history": history,
        "pictures": drawn.placed,
        "agreement": agreement,
        "agreement_notes": agreement_notes,
        "costs": list(filter(None, costs)),
        "methods": [
            (
                f"{one.bench} @ {part.source}",
                [*facts.method(one, part, redactor), *facts.reuse(indexes.get(part.source))],
            )
            for one in sets
            for part in one.parts
        ],
        "data": texts.script_json(data).decode(),
    }


def _sections(
    runs: Mapping[str, StoredRun],
    sets: Sequence[DataSet],
    definition: str | None,
    found: Record | None,
    redactor: Redactor,
) -> tuple[list[_Section], change.Change | None]:
    ranking = comparing(runs, definition)
    laid_out = {
        one: leaderboards(one, change.ranking_of(one, ranking, found), redactor) for one in sets
    }
    every = {one: boards for one, (boards, _) in laid_out.items()}
    story = change.change_of(runs, definition, found, every) if found else None
    sections = []
    for one, (boards, notes) in laid_out.items():
        told = story is not None and one in story.sets
        own, said = (change.apart(one, boards), None) if told else (boards, finding(one, boards))
        sections.append(_Section(one, own, notes, said, [*cautions(boards, named=len(runs) > 1)]))
    return sections, story


def _rendered(page: dict[str, Any]) -> Iterator[bytes]:
    from jinja2 import Environment, FunctionLoader, StrictUndefined

    script = "\n".join(map(_asset, ("rows.js", "cards.js", "explorer.js", "reach.js", "page.js")))
    styles = (file.name for file in _DATA.iterdir() if file.name.endswith(".css"))
    environment = Environment(
        loader=FunctionLoader(_asset),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["count"] = "{:,}".format
    parts = environment.from_string(_asset("page.html")).generate(
        **page,
        value_of=value_of,
        interval_of=interval_of,
        uncorrected=uncorrected,
        pick=pick,
        bar=_bar,
        version=__version__,
        style="\n".join(map(_asset, sorted(styles))),
        script=script,
        edition=sha256(page["data"].encode()).hexdigest()[:16],
        script_sha256=b64encode(sha256(script.encode()).digest()).decode(),
    )
    return (part.encode(errors="replace") for part in parts)


def _asset(name: str) -> str:
    return (_DATA / name).read_text(encoding="utf-8")


def _bar(board: Board, score: Score) -> dict[str, str]:
    """Where a value and its interval lie, on an axis from 0 to 1, or further if need be."""
    every = [row.scores.get(score["metric"], {}) for row in board.rows]
    ends = [one.get(key) or 0 for one in every for key in ("low", "value", "high")]
    start, end = score.get("scale") or (min(0, *ends), max(1, *ends))
    places = {"zero": start if "scale" in score else 0, "low": score["low"], "high": score["high"]}
    # A range has no one place, so its bar ends where the score is sure to reach.
    places["value"] = score["bounds"][0] if score["vague"] else score["value"]
    return {
        name: f"{100 * (min(max(at, start), end) - start) / (end - start):.1f}%"
        for name, at in places.items()
        if at is not None
    }
