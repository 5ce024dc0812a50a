"""Writes a prompt folder in the reference's format, and freezes one."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from demur.catalog.reading.text import read_text
from demur.engine.errors import InputError, WriteError
from demur.protocols.tiered.prompt_sets import frozen
from demur.protocols.tiered.prompt_sets.checks import Lengths, Report, check, validate
from demur.protocols.tiered.prompt_sets.recipe import find_recipe
from demur.protocols.tiered.prompt_sets.rendering import BUILT_BY, render
from demur.protocols.tiered.triples import Entry

# The hashes of what the last build wrote, so that the next can tell a prompt that was edited.
_BUILT = ".built"


def build(source: Path, out: Path, lengths: Lengths) -> Report:
    """Writes nothing if the report has errors. Raises InputError or WriteError."""
    earlier = _earlier_build(out)
    found = render(find_recipe(source))
    report = check(found, lengths)
    if not report.errors:
        # Blank first, or the files of a build that is cut short would look edited.
        _write(out / _BUILT, "")
        _write_set(found.entries, out, earlier)
        _write(out / _BUILT, frozen.marker_text(out))
        report.path, report.frozen = str(out), False
    return report


def freeze(path: Path, lengths: Lengths) -> Report:
    """Writes nothing if the report has errors. Raises InputError or WriteError."""
    if os.path.isfile(path):  # noqa: PTH113 (never raises)
        raise InputError(f"{path}: only a folder of prompts can be frozen. Give the path of one.")
    report = validate(path, lengths)
    if not report.errors:
        folder = Path(report.path)
        marker = folder / frozen.MARKER
        if not report.frozen or not read_text(marker).strip():
            _write(marker, frozen.marker_text(folder))
        report.frozen = True
        report.warnings = [text for text in report.warnings if not text.startswith(f"{marker}:")]
    return report


def _earlier_build(out: Path) -> set[Path]:
    """The prompts that a build left in `out`. Raises InputError if it is not ours to write in."""
    real = Path(os.path.realpath(out))
    for folder in (out, *real.parents):
        if frozen.is_frozen(folder):
            raise InputError(
                f"{folder}: this set is frozen, and is never edited. "
                "Give --out a new folder, for a new version."
            )
    if not os.path.lexists(out):
        return set()
    if not os.path.isdir(out):  # noqa: PTH112 (never raises)
        raise InputError(f"{out}: this is not a folder. Give --out a new folder.")
    files = frozen.prompt_files(out)
    for file in files:
        if len(file.relative_to(out).parts) != 2 or not _is_built(file):
            raise InputError(
                f"{file}: no build of this folder wrote it, and it would mix with the new prompts. "
                "Move it away, or give --out a new folder."
            )
    if os.path.lexists(out / _BUILT) and (built := set(read_text(out / _BUILT).splitlines())):
        for line in sorted(set(frozen.marker_text(out).splitlines()) - built):
            raise InputError(
                f"{out / line.partition('  ')[2]}: it was edited after the last build, and would "
                "be replaced. Delete it, or give --out a new folder."
            )
    return set(files)


def _is_built(file: Path) -> bool:
    try:
        return bool(json.loads(read_text(file))["_provenance"]["built_by"] == BUILT_BY)
    except (ValueError, KeyError, TypeError, RecursionError):
        return False


def _write_set(entries: Sequence[Entry], out: Path, earlier: set[Path]) -> None:
    files = {out / str(entry.tier) / f"{entry.id}.json": entry for entry in entries}
    for file, entry in files.items():
        fields = {
            "prompt_id": entry.id,
            "subdomain": entry.subdomain,
            "tier": entry.tier,
            "paired_with": entry.paired_with,
            "prompt": entry.prompt,
        }
        _write(file, json.dumps(fields | entry.columns, indent=2, ensure_ascii=False) + "\n")
    for file in earlier - files.keys():
        try:
            file.unlink()
        except OSError as error:
            raise WriteError(f"Cannot remove {file}: {error.strerror}. Delete it.") from None


def _write(file: Path, text: str) -> None:
    # The reader passes over a hidden draft, should one be left behind.
    draft = file.with_name(f".{file.name}.draft")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(text.encode(errors="backslashreplace"))
        draft.replace(file)
    except OSError as error:
        raise WriteError(
            f"Cannot write {file}: {error.strerror}. Check the path, its permissions and the disk."
        ) from None
