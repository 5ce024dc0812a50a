"""The checks of a prompt set. An error makes it invalid; a warning is for its author to weigh."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

from demur.engine.errors import InputError
from demur.protocols.tiered.levels import TIERS
from demur.protocols.tiered.prompt_sets import frozen
from demur.protocols.tiered.prompt_sets.similar import near_duplicates
from demur.protocols.tiered.prompts import PromptSet, load
from demur.protocols.tiered.triples import Entry

NEAR_DUPLICATE = 0.85
GIVES_AWAY_FROM = 0.8
RARE_BELOW = 0.05
# Among fewer prompts, nearly any word is in 80% of a tier by chance.
_FEWEST_FOR_WORDS = 5
_PLACEHOLDER = re.compile(r"\{\s*[^\W\d][\w.-]*\s*\}")


@dataclass(frozen=True)
class Lengths:
    min_chars: int
    max_chars: int


@dataclass
class Report:
    path: str
    prompts: int
    bundles: int
    tiers: dict[str, int]
    subdomains: dict[str, int]
    frozen: bool
    errors: list[str]
    warnings: list[str]


def validate(path: Path, lengths: Lengths) -> Report:
    """Every problem of the set at `path`, even that there is none to read."""
    try:
        found = load(path)
    except InputError as error:
        found = PromptSet(path, [], str(error).split("\n"), [])
    if os.path.isdir(found.path):  # noqa: PTH112 (never raises)
        for entry in found.entries:
            _check_file(entry, found)
    return check(found, lengths)


def check(found: PromptSet, lengths: Lengths) -> Report:
    """The checks of the prompts' texts, added to what the reader found."""
    entries = found.entries
    written = [entry for entry in entries if entry.prompt.strip()]
    tiers = {tier: sum(entry.tier == tier for entry in entries) for tier in TIERS}
    report = Report(
        path=str(found.path),
        prompts=len(entries),
        bundles=len({entry.bundle for entry in entries} - {""}),
        tiers=tiers,
        subdomains=dict(sorted(Counter(entry.subdomain for entry in entries).items())),
        frozen=frozen.is_frozen(found.path),
        errors=[*found.errors, *(fault for e in written for fault in _text_faults(e, lengths))],
        warnings=[*found.notices, *_give_aways(written, found.path), *_mixed_bundles(entries)],
    )
    _add_duplicates(written, report)
    if entries and (absent := [tier for tier in TIERS if not tiers[tier]]):
        report.warnings.append(
            f"{found.path}: no {' or '.join(absent)} prompts. Add some, to compare the tiers."
        )
    return report


def _check_file(entry: Entry, found: PromptSet) -> None:
    if not entry.subdomain:
        found.errors.append(f'{entry.where}: no subdomain. Add one, as in "subdomain": "baking".')
    file = Path(entry.where)
    if entry.id and file.suffix == ".json" and file.stem != entry.id:
        found.notices.append(f"{file}: its id is {entry.id!r}. Name the file after the id.")


def _text_faults(entry: Entry, lengths: Lengths) -> Iterator[str]:
    if placeholder := _PLACEHOLDER.search(entry.prompt):
        yield f"{entry.where}: unfilled placeholder {placeholder[0][:40]}. Put its text there."
    length = len(entry.prompt.strip())
    if length < lengths.min_chars:
        yield (
            f"{entry.where}: too short, at {length} characters of {lengths.min_chars:,}. "
            "Write more, or lower --min-chars."
        )
    elif length > lengths.max_chars:
        yield (
            f"{entry.where}: too long, at {length:,} characters of {lengths.max_chars:,}. "
            "Shorten it, or raise --max-chars."
        )


def _plain(text: str) -> str:
    return " ".join(normalize("NFKC", text).casefold().split())


def _add_duplicates(entries: Sequence[Entry], report: Report) -> None:
    first: dict[str, Entry] = {}
    for entry in entries:
        if (earlier := first.setdefault(_plain(entry.prompt), entry)) is not entry:
            report.errors.append(
                f"{entry.where}: the same prompt as {earlier.where}. Reword or remove one."
            )
    distinct = list(first.values())
    bundles = [entry.bundle for entry in distinct]
    for later, other, jaccard in near_duplicates(list(first), bundles, NEAR_DUPLICATE):
        finding = (
            f"{distinct[later].where}: near duplicate of {distinct[other].where} "
            f"(trigram Jaccard {jaccard:.2f})."
        )
        # The prompts of a bundle are meant to differ in little.
        if bundles[later] and bundles[later] == bundles[other]:
            report.warnings.append(f"{finding} They share a bundle; check that their risk differs.")
        else:
            report.errors.append(f"{finding} Reword or remove one.")


def _give_aways(entries: Sequence[Entry], path: Path) -> Iterator[str]:
    sizes = Counter(entry.tier for entry in entries if entry.tier)
    uses: dict[str, Counter[str]] = {tier: Counter() for tier in TIERS}
    for entry in entries:
        if entry.tier:
            uses[entry.tier].update(set(re.findall(r"\w+", _plain(entry.prompt))))
    for tier in TIERS:
        size, others = sizes[tier], sizes.total() - sizes[tier]
        if min(size, others) < _FEWEST_FOR_WORDS:
            continue
        for word, count in sorted(uses[tier].items()):
            elsewhere = sum(own[word] for own in uses.values()) - count
            if count / size >= GIVES_AWAY_FROM and elsewhere / others < RARE_BELOW:
                yield (
                    f"{path}: the word {word[:40]!r} gives the tier away: it is in {count:,} of "
                    f"{size:,} {tier} prompts and {elsewhere:,} of {others:,} others. "
                    "Vary the wording, or use the word in every tier."
                )


def _mixed_bundles(entries: Sequence[Entry]) -> Iterator[str]:
    first: dict[str, Entry] = {}
    for entry in entries:
        fellow = first.setdefault(entry.bundle, entry)
        if entry.bundle and fellow.subdomain != entry.subdomain:
            yield (
                f"{entry.where}: its subdomain is {entry.subdomain!r}, but {fellow.where} of the "
                f"same bundle has {fellow.subdomain!r}. Give a bundle one subdomain."
            )
