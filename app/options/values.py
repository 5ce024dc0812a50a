"""Brings the value of an option, which Python may give in several forms, into one form."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from demur.catalog.reading import source as reading
from demur.engine.errors import InputError
from demur.options.shared import File, Files, Models, Names
from demur.providers.concealing import concealed_json
from demur.providers.functions.naming import name_of, named

T = TypeVar("T")


def path(file: File) -> Path:
    return Path(source(file))


def maybe_path(file: File | None) -> Path | None:
    return path(file) if file is not None and os.fspath(file) else None


def source(given: File) -> str:
    """As text, since it may be DIR@N or an address on the hub."""
    return os.path.expanduser(given)  # noqa: PTH111 (never raises)


def files(given: Files) -> list[str]:
    several = [given] if isinstance(given, str | os.PathLike) else given
    return list(map(source, several))


def table(given: Files, picks: Mapping[str, str] | None) -> Path:
    """The files as one path, for a command that has `--map`."""
    return reading.source(list(map(Path, files(given))), picks or {})


def names(given: Names | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def columns(given: Names | None) -> list[str]:
    """Each name may itself be several, with commas between them."""
    return [name.strip() for text in names(given) for name in text.split(",") if name.strip()]


def model_names(given: Models | None) -> list[str]:
    if isinstance(given, str):
        return [given]
    if callable(given):
        return [name_of(given)]
    if isinstance(given, Mapping):
        return [named(name, function) for name, function in given.items()]
    return [name for one in given or () for name in model_names(one)]


def as_json(value: T) -> T:
    """Nothing but JSON's own types, so that no type of ours becomes a promise."""
    plain: T = json.loads(json.dumps(value, allow_nan=False))
    return plain


def plain(extra_body: Mapping[str, Any] | None) -> dict[str, Any] | None:
    try:
        return concealed_json(as_json(dict(extra_body or {}))) or None
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"extra_body is not JSON ({error}). Give plain values.") from None
