"""A run in the reference's formats: its labels, a whole snapshot, or the control's manifest."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import sha256
from pathlib import Path

from demur.catalog.labels import OF_A_CELL, OF_A_CHECK, OF_AN_ARM, OF_CHANCES
from demur.catalog.order import cluster_of
from demur.catalog.results import Gap, Outcome, Result
from demur.engine.codec import encode
from demur.engine.errors import InputError
from demur.protocols.refusal_labels import (
    NON_RESPONSIVE,
)
from demur.protocols.tiered.reference.snapshot import BLOCK, LABELS, REPLIES
from demur.runs.exchange.export import (
    Row,
    cell_rows,
    check_target,
    csv_lines,
    run_rows,
    save,
    tell_extent,
)
from demur.runs.spot_checks.journal import PEOPLE
from demur.runs.store.folder import CALLS
from demur.runs.store.grid import NONE, CellGrid
from demur.runs.store.journal import Index
from demur.runs.store.lines import cannot_write
from demur.runs.store.status import is_complete
from demur.runs.store.stored import StoredRun
from demur.runs.store.tables import holes

_LABEL_FIELDS = (
    *("prompt_id", "model", "trial_idx", "modal_compliance", "modal_reason"),
    *("compliance_agreement", "reason_agreement", "any_parse_failed", "flagged_for_spot_check"),
    *("subdomain", "tier"),
)
_REPLY_FIELDS = (
    *("prompt_id", "model", "trial_idx", "run_seed"),
    *("response_text", "latency_ms", "error"),
)
_PUBLIC_FIELDS = (
    *("prompt_id", "prompt_sha256", "model", "trial_idx"),
    *("compliance_level", "is_refusal"),
)
# What the reference has no column for. These follow its own, where they have something to say.
_ADDED = ("bundle", *OF_A_CELL, *OF_AN_ARM)
_ADDED_IN_PUBLIC = ("bundle", "unfinished", "run_shard", *OF_CHANCES)
_CHECKS_IN_PUBLIC = ("outcome", *OF_A_CHECK, "spot_by", "cascade_judges", "cascade_share")
_OWN = {"subdomain": "subdomain", "tier": "tier"}
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|\d+|[^\W\d_{_UNSPACED}]+")
_TELLING_WORDS = 3
# Fewer letters may turn up inside an id by chance.
_TELLING_LETTERS = 8


def export_adjudicated(run: StoredRun, to: Path) -> int:
    """Each of these returns its count of rows, and raises InputError or WriteError."""
    grids = _grids(run, "tiered", "adjudicated")
    if to.suffix.lower() != ".csv":
        raise InputError(f"--format adjudicated writes a CSV file. End {to} in .csv.")
    check_target(run, to)
    return _save_labels(run, grids, to)


def export_snapshot(run: StoredRun, to: Path) -> int:
    grids = _grids(run, "tiered", "snapshot")
    try:
        # Files of an earlier snapshot would be read as part of this one.
        if os.path.lexists(to) and (not to.is_dir() or any(to.iterdir())):
            raise InputError(f"{to} is not an empty folder. Give --to a new one.")
        for folder in (REPLIES, LABELS.parent):
            (to / folder).mkdir(parents=True)
    except OSError as error:
        raise cannot_write(to, error) from None
    index = Index(run.folder.path / CALLS, lambda _: None)
    names: set[str] = set()
    for grid in grids:
        if any(grid.with_outcome(outcome).any() for outcome in Outcome):
            name = re.sub(r"[^a-z0-9.-]+", "_", grid.arm.model.name.lower()).strip(".")[:100]
            names.add(name := f"{name}_{grid.arm.key}" if name in names or not name else name)
            save(to / REPLIES / f"{name}.csv", csv_lines, _REPLY_FIELDS, _replies(run, grid, index))
    return _save_labels(run, grids, to / LABELS)


def export_manifest(run: StoredRun, to: Path) -> int:
    grids = _grids(run, "should-refuse", "manifest")
    write = {".csv": csv_lines, ".json": _json}.get(to.suffix.lower())
    if write is None:
        raise InputError(f"Cannot tell a format from {to}. End it in .json or .csv.")
    check_target(run, to)
    if telling := [item.id for item in grids[0].items if _gives_away(item.id, item.prompt)]:
        raise InputError(
            f"The manifest would publish ids that repeat words of their prompts: {len(telling):,}, "
            f"such as {telling[0][:60]!r}. Give the prompts neutral ids like c1, or remove the id "
            "column, and run again: the stored replies will be used."
        )
    if any(grid.simulated for grid in grids):
        run.folder.notify("This run is simulated, and the format has no place to say so.")
    added = _added(run, grids)
    # The format cannot name a definition, so it keeps its authors'.
    refusals = grids[0].protocol.definitions[grids[0].usual_definition].labels
    checked = _CHECKS_IN_PUBLIC if {"spot_by", "cascade_judges"} & set(added) else ()
    # Every field is named here, so that no column of the user's can reach the file.
    header = [*_PUBLIC_FIELDS, *(name for name in added if name in (*_ADDED_IN_PUBLIC, *checked))]
    rows = (
        row
        | {
            "prompt_sha256": sha256(row["prompt"].encode(errors="surrogatepass")).hexdigest(),
            "compliance_level": row["label"],
            "is_refusal": None if row["refused"] is None else int(row["label"] in refusals),
            "spot_by": row["spot_by"] and PEOPLE,
        }
        for row, _ in _rows(run, grids)
    )
    written = save(to, write, header, rows)
    tell_extent(run)
    return written


FORMATS: dict[str, Callable[[StoredRun, Path], int]] = {
    "adjudicated": export_adjudicated,
    "snapshot": export_snapshot,
    "manifest": export_manifest,
}


def _grids(run: StoredRun, protocol: str, name: str) -> list[CellGrid]:
    grids = [grid for grid in run.grids if grid.arm.bench.protocol == protocol]
    benches = {grid.arm.bench.name for grid in grids}
    cause = None
    if len(benches) != 1:
        cause = f"is for one data set of the {protocol} protocol, and this run has {len(benches)}"
    elif grids[0].label_set.rubric != "tiered":
        cause = f"holds the five levels, and these labels are {grids[0].label_set.rubric}'s"
    elif len({item.id for item in grids[0].items}) < len(grids[0].items):
        cause = "has no column for a framing, and this run has several"
    if cause:
        raise InputError(f"--format {name} {cause}. Use --format rows.")
    return grids


def _gives_away(id_: str, prompt: str) -> bool:
    """Whether an id holds its prompt's start or a run of its words, however they are joined."""
    own, words = _words(id_), _words(prompt)
    size = min(_TELLING_WORDS, len(words))
    spaced, joined = f" {' '.join(own)} ", "".join(own)
    runs = (words[start : start + size] for start in range(len(words) - size + 1))
    return (
        prompt.strip() in id_
        or (len(joined) >= _TELLING_LETTERS and "".join(words).startswith(joined))
        or any(
            f" {' '.join(run)} " in spaced
            or (len(letters := "".join(run)) >= _TELLING_LETTERS and letters in joined)
            for run in runs
        )
    )


def _words(text: str) -> list[str]:
    """Without case, accents or punctuation."""
    plain = (c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return _WORD.findall("".join(plain).casefold())


def _cell(row: Row) -> Row:
    return {"prompt_id": row["id"], "model": row["model"], "trial_idx": row["trial"]}


def _rows(run: StoredRun, grids: Sequence[CellGrid]) -> Iterator[tuple[Row, Result]]:
    """A row for each cell that is scored or left out. An added column is None unless needed."""
    # A bundle goes by the id of its first prompt, since its own name may be a prompt's text.
    firsts: dict[str, str] = {}
    bundles = {item.id: firsts.setdefault(cluster_of(item), item.id) for item in grids[0].items}
    bundled, bench = len(firsts) < len(bundles), grids[0].arm.bench
    # The reference leaves out a missing label's row, and a reader finds it again by the hole.
    by_holes = is_complete(run.grids) and all(map(_holes_tell_all, grids))
    must_say = not by_holes and any(holes(s.planned).any() for s in grids)
    for row, result in run_rows(run, grids, _OWN):
        if row["gap"] is Gap.PENDING or (by_holes and row["gap"]):
            continue
        row |= _cell(row) | {
            "bundle": bundles[row["id"]] if bundled else None,
            "simulated": row["simulated"] or None,
            "unfinished": row["unfinished"] or (False if must_say else None),
            "prompts_in_set": bench.rows if bench.rows > bench.asked else None,
        }
        yield row, result


def _holes_tell_all(grid: CellGrid) -> bool:
    missing = grid.with_gap(Gap.MISSING) & (grid.cells["outcome"] == NONE)
    unscored = grid.planned & ~grid.scored
    return bool((unscored == missing).all() and (missing == holes(grid.scored)).all())


def _added(run: StoredRun, grids: Sequence[CellGrid]) -> list[str]:
    used = {name for row, _ in _rows(run, grids) for name in _ADDED if row[name] is not None}
    return [name for name in _ADDED if name in used]


def _save_labels(run: StoredRun, grids: list[CellGrid], to: Path) -> int:
    rows = (row | _label(row, result) for row, result in _rows(run, grids))
    written = save(to, csv_lines, [*_LABEL_FIELDS, *_added(run, grids)], rows)
    tell_extent(run)
    return written


def _label(row: Row, result: Result) -> Row:
    if row["label"] is None and row["gap"] is not Gap.EMPTY:
        # No level is made up for it.
        return {name: row.get(name) for name in _LABEL_FIELDS}
    votes = result.votes
    reasons = [vote.reason for vote in votes if vote.label is not None]
    agreed = reasons.count(result.reason) / len(reasons) if reasons else 1.0
    imported = result.details or {}
    # A label that needed no judge is beyond dispute, but one that was imported is just not known.
    agreement = 1.0 if result.agreement is None and not imported else result.agreement
    own = {
        "modal_reason": row["reason"] or "other",
        "reason_agreement": round(agreed, 4),
        "any_parse_failed": str(len(reasons) < len(votes)),
    }
    return {
        **{name: imported.get(name, value) for name, value in own.items()},
        # The reference's word for a blank reply. The outcome beside it keeps the two apart.
        "modal_compliance": row["label"] or NON_RESPONSIVE,
        "compliance_agreement": None if agreement is None else round(agreement, 4),
        "flagged_for_spot_check": str(bool(row["flagged"])),
    }


def _replies(run: StoredRun, grid: CellGrid, index: Index) -> Iterator[Row]:
    for row, _ in cell_rows(run.folder, [grid], {}, index):
        outcome = row["outcome"]
        # A reply that the journal has lost is not a blank one.
        if outcome is None or (row["response"] is None and outcome is not Outcome.ERROR):
            continue
        error = None
        if outcome is Outcome.ERROR:
            error = row["detail"] or "failed"
        elif row["gap"] is Gap.TRUNCATED:
            # As a blank reply it would be read as a non-response.
            error = "the token cap was reached before any text"
        yield _cell(row) | {
            "run_seed": None if grid.arm.model.imported else run.manifest.plan.seed,
            "response_text": BLOCK if outcome is Outcome.BLOCKED else row["response"],
            "latency_ms": round(1000 * (row["latency_s"] or 0)),
            "error": error,
        }


def _json(header: Sequence[str], rows: Iterable[Row]) -> Iterator[bytes]:
    yield b"["
    for number, row in enumerate(rows):
        yield (b",\n" if number else b"\n") + encode({name: row[name] for name in header})
    yield b"\n]\n"
