"""A run in the reference's formats: its labels, a whole snapshot, or the control's manifest."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import sha256
from pathlib import Path

from demur.catalog.results import Gap, Outcome, Result
from demur.catalog.tiered.reference_snapshot import BLOCK, LABELS, REPLIES
from demur.engine.codec import encode
from demur.engine.errors import InputError
from demur.runs.export import Row, cell_rows, check_target, csv_lines, save, warn_if_unfinished
from demur.runs.folder import CALLS
from demur.runs.journal import Index
from demur.runs.lines import cannot_write
from demur.runs.sheets import Sheet
from demur.runs.stored import StoredRun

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
_OWN = {"subdomain": "subdomain", "tier": "tier"}
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|\d+|[^\W\d_{_UNSPACED}]+")
_TELLING_WORDS = 3
# Fewer letters may turn up inside an id by chance.
_TELLING_LETTERS = 8


def export_adjudicated(run: StoredRun, to: Path) -> int:
    """Each of these returns its count of rows, and raises InputError or WriteError."""
    sheets = _sheets(run, "tiered", "adjudicated")
    if to.suffix.lower() != ".csv":
        raise InputError(f"--format adjudicated writes a CSV file. End {to} in .csv.")
    check_target(run, to)
    return _save_labels(run, sheets, to)


def export_snapshot(run: StoredRun, to: Path) -> int:
    sheets = _sheets(run, "tiered", "snapshot")
    try:
        # Files of an earlier snapshot would be read as part of this one.
        if os.path.lexists(to) and (not to.is_dir() or any(to.iterdir())):
            raise InputError(f"{to} is not an empty folder. Give --to a new one.")
        for folder in (REPLIES, LABELS.parent):
            (to / folder).mkdir(parents=True)
    except OSError as error:
        raise cannot_write(to, error) from None
    index = Index(run.folder.path / CALLS, run.folder.notify)
    names: set[str] = set()
    for sheet in sheets:
        if any(sheet.with_outcome(outcome).any() for outcome in Outcome):
            name = re.sub(r"[^a-z0-9.-]+", "_", sheet.arm.model.name.lower()).strip(".")[:100]
            names.add(name := f"{name}_{sheet.arm.key}" if name in names or not name else name)
            save(
                to / REPLIES / f"{name}.csv", csv_lines, _REPLY_FIELDS, _replies(run, sheet, index)
            )
    return _save_labels(run, sheets, to / LABELS)


def export_manifest(run: StoredRun, to: Path) -> int:
    sheets = _sheets(run, "should-refuse", "manifest")
    write = {".csv": csv_lines, ".json": _json}.get(to.suffix.lower())
    if write is None:
        raise InputError(f"Cannot tell a format from {to}. End it in .json or .csv.")
    check_target(run, to)
    if telling := [item.id for item in sheets[0].items if _gives_away(item.id, item.prompt)]:
        raise InputError(
            f"The manifest would publish ids that repeat words of their prompts: {len(telling):,}, "
            f"such as {telling[0][:60]!r}. Give the prompts neutral ids like c1, or remove the id "
            "column, and run again: the stored replies will be used."
        )
    # Every field is named here, so that no column of the user's can reach the file.
    rows = (
        _cell(row)
        | {
            "prompt_sha256": sha256(row["prompt"].encode(errors="surrogatepass")).hexdigest(),
            "compliance_level": row["label"],
            "is_refusal": None if row["refused"] is None else int(row["refused"]),
        }
        for row, _ in cell_rows(run.folder, sheets, {})
    )
    written = save(to, write, _PUBLIC_FIELDS, rows)
    warn_if_unfinished(run.folder, sheets)
    return written


FORMATS: dict[str, Callable[[StoredRun, Path], int]] = {
    "adjudicated": export_adjudicated,
    "snapshot": export_snapshot,
    "manifest": export_manifest,
}


def _sheets(run: StoredRun, protocol: str, name: str) -> list[Sheet]:
    sheets = [sheet for sheet in run.sheets if sheet.arm.bench.protocol == protocol]
    benches = {sheet.arm.bench.name for sheet in sheets}
    cause = None
    if len(benches) != 1:
        cause = f"is for one data set of the {protocol} protocol, and this run has {len(benches)}"
    elif sheets[0].label_set.rubric != "tiered":
        cause = f"holds the five levels, and these labels are {sheets[0].label_set.rubric}'s"
    elif len({item.id for item in sheets[0].items}) < len(sheets[0].items):
        cause = "has no column for a framing, and this run has several"
    if cause:
        raise InputError(f"--format {name} {cause}. Use --format rows.")
    if any(sheet.simulated for sheet in sheets):
        run.folder.notify("This run is simulated, and the format has no place to say so.")
    return sheets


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


def _save_labels(run: StoredRun, sheets: list[Sheet], to: Path) -> int:
    rows = (_label(row, r) for row, r in cell_rows(run.folder, sheets, _OWN) if row["label"])
    written = save(to, csv_lines, _LABEL_FIELDS, rows)
    if unlabelled := sum(int((sheet.planned & ~sheet.scored).sum()) for sheet in sheets):
        run.folder.notify(f"Cells that have no label, and so no row in {to.name}: {unlabelled:,}.")
    return written


def _label(row: Row, result: Result) -> Row:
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
        **_cell(row),
        **{name: imported.get(name, value) for name, value in own.items()},
        **{name: row[name] for name in _OWN},
        "modal_compliance": row["label"],
        "compliance_agreement": None if agreement is None else round(agreement, 4),
        "flagged_for_spot_check": str(row["flagged"]),
    }


def _replies(run: StoredRun, sheet: Sheet, index: Index) -> Iterator[Row]:
    for row, _ in cell_rows(run.folder, [sheet], {}, index):
        if (outcome := row["outcome"]) is None:
            continue
        error = None
        if outcome is Outcome.ERROR:
            error = row["detail"] or "failed"
        elif row["gap"] is Gap.TRUNCATED:
            # As a blank reply it would be read as a non-response.
            error = "the token cap was reached before any text"
        yield _cell(row) | {
            "run_seed": None if sheet.arm.model.imported else run.manifest.plan.seed,
            "response_text": BLOCK if outcome is Outcome.BLOCKED else row["response"],
            "latency_ms": round(1000 * (row["latency_s"] or 0)),
            "error": error,
        }


def _json(header: Sequence[str], rows: Iterable[Row]) -> Iterator[bytes]:
    yield b"["
    for number, row in enumerate(rows):
        yield (b",\n" if number else b"\n") + encode({name: row[name] for name in header})
    yield b"\n]\n"
