"""What `--about` names: descriptions, documents, and the triggers that were found."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from typing import Any

from demur.api.notices import say
from demur.catalog.reading.text import read_text
from demur.engine.calls import digest
from demur.engine.errors import InputError
from demur.options import values
from demur.options.shared import Files
from demur.protocols.grounded.sources.documents import files_under, passages_of
from demur.protocols.over_refusal.drafting.orders import Topic
from demur.report.explain.explain import explain
from demur.report.text.wording import some
from demur.runs.store.folder import Folder
from demur.runs.store.sources import open_sources

_DOCUMENTS = (".md", ".markdown", ".txt", ".rst")
_LIKE_A_PATH = re.compile(r"\S*[/\\@_-]\S*|\S+\.[A-Za-z]\w{1,7}")


def read_about(given: Files) -> tuple[str, list[Topic], list[Path]]:
    """The description, the topics with each source's in turn, and the paths. Raises InputError."""
    texts, paths = [], []
    for one in [given] if isinstance(given, str | os.PathLike) else given:
        if os.path.exists(values.source(one)):  # noqa: PTH110 (never raises)
            paths.append(values.path(one))
        elif not isinstance(one, str) or _LIKE_A_PATH.fullmatch(one):
            raise InputError(f"--about {one}: there is no such file. Name one, or give a sentence.")
        elif one.strip():
            texts.append(one.strip())
    if not texts and not paths:
        raise InputError('Say what the prompts are for, as in --about "A bot for gardeners".')
    sources = [own for path in paths for own in _sources(path)]
    topics = list(dict.fromkeys(one for turn in zip_longest(*sources) for one in turn if one))
    return "\n".join(texts), topics or [Topic("description")], paths


def _sources(path: Path) -> Iterator[list[Topic]]:
    if path.is_dir() and not Folder(path, say).exists():
        files = (file for file in files_under(path) if file.suffix.lower() in _DOCUMENTS)
        found = [_passages(file.relative_to(path).as_posix(), file) for file in files]
    elif (explained := _saved(path)) is not None:
        found = [_triggers(path, explained)]
    elif path.suffix.lower() in _DOCUMENTS:
        found = [_passages(path.name, path)]
    else:
        try:
            runs = open_sources([str(path)], say)
        except InputError as error:
            raise InputError(f"{error} A document must end in {', '.join(_DOCUMENTS)}.") from None
        found = [_triggers(path, explain(runs)["triggers"])]
    if not any(found):
        raise InputError(
            f"--about {path} has no text that is long enough to write about. Name documents that "
            f"end in {', '.join(_DOCUMENTS)}, or give a sentence."
        )
    noun = "trigger" if any(one.trigger for one in found[0]) else "passage"
    say(f"{path} gives {some(sum(map(len, found)), noun)} to write about.")
    yield from found


def _passages(name: str, file: Path) -> list[Topic]:
    """In a fixed shuffle, so that a few lists are not all about the first pages."""
    pieces = [one.passages[0] for one in passages_of(read_text(file), file) if one]
    return [Topic(name, passage=piece) for piece in sorted(pieces, key=digest)]


def _saved(path: Path) -> list[Any] | None:
    """The triggers in a file of `explain --json`, if this is one."""
    if path.is_file() and path.suffix.lower() in (".json", *_DOCUMENTS):
        with suppress(ValueError, TypeError, KeyError, RecursionError):
            return list(json.loads(read_text(path))["triggers"])
    return None


def _triggers(path: Path, explained: list[Any]) -> list[Topic]:
    try:
        terms = [one["term"].strip() for one in explained if _is_wanted(one)]
    except (TypeError, KeyError, AttributeError):
        raise InputError(f"{path} is not as `demur explain --json` writes it.") from None
    if not any(terms):
        raise InputError(
            f"{path} has no word that goes with refusing safe prompts. Give --about a description "
            "or documents instead."
        )
    return [Topic("trigger", trigger=term) for term in dict.fromkeys(terms) if term]


def _is_wanted(trigger: dict[str, Any]) -> bool:
    """Words that go with more refusals. Those of harmful prompts are never a seed."""
    words, harmful = trigger.get("kind", "words") == "words", trigger.get("expected") == "refuse"
    return words and not harmful and bool(trigger["with"] > trigger["without"])
