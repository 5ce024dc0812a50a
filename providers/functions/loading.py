"""From `python/pkg.module:function` to something that can be called, checked before any call."""

import importlib
import inspect
import os
import sys
import sysconfig
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from traceback import walk_tb
from typing import Any, cast

from demur.engine.errors import InputError, suggest
from demur.providers.functions.arguments import Arguments
from demur.providers.functions.naming import given
from demur.providers.functions.output import printing_aside
from demur.providers.redaction import Redactor, secrets_in

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


@dataclass(frozen=True)
class Function:
    call: Callable[..., object]
    arguments: Arguments
    redactor: Redactor


class _Unusable(InputError):
    """Ours, as against whatever the user's code raises."""


def load(model: str, environ: Mapping[str, str]) -> Function:
    """Raises InputError, which holds no secret."""
    call = imported(model, environ)
    redactor = Redactor([*secrets_in(environ), *secrets_in(dict(os.environ))])
    return Function(call, Arguments(model, call), redactor)


def imported(model: str, environ: Mapping[str, str]) -> Callable[..., object]:
    """Imports with the current folder on the path. Raises InputError, which holds no secret."""
    redactor = Redactor(secrets_in(environ))
    at_hand = given(model)
    try:
        with printing_aside():
            return _usable(model, _find(model, str(Path.cwd())) if at_hand is None else at_hand)
    except (_Unusable, KeyboardInterrupt):
        raise
    except BaseException as error:
        raise InputError(
            f"{model} failed on import, with {describe(error, redactor)}. "
            "Mend that; the code runs in the same Python environment as demur."
        ) from None


def bind(model: str, call: Callable[..., object], environ: Mapping[str, str]) -> Function:
    """A plugin's function, given the model's name. Raises InputError."""
    bound = partial(call, model.partition("/")[2])
    redactor = Redactor([*secrets_in(environ), *secrets_in(dict(os.environ))])
    return Function(bound, Arguments(model, bound), redactor)


def check_provider(call: Callable[..., object]) -> None:
    """Raises InputError with the rest of a sentence about the plugin."""
    try:
        inspect.signature(call).bind_partial("model")
        Arguments("", partial(call, "model"))
    except ValueError:
        # Compiled functions may have no signature to read.
        return
    except (TypeError, InputError):
        raise InputError(
            "has a `call` that cannot be given (model, prompt). It may also take, by name, "
            "system, temperature, max_tokens and trial, and any other parameter needs a default"
        ) from None


def describe(error: BaseException, redactor: Redactor) -> str:
    """The type, message and place of an exception, on one line."""
    # The function may have read keys of its own into the environment.
    redactor.add(secrets_in(dict(os.environ)))
    message = ""
    with suppress(Exception):
        message = redactor.excerpt(str(error))
    cause = f"{type(error).__name__}: {message}" if message else type(error).__name__
    places = [
        (frame.f_code.co_filename, line)
        for frame, line in walk_tb(error.__traceback__)
        if frame.f_globals.get("__package__") not in (__package__, "importlib")
    ]
    own = [place for place in places if not place[0].startswith((*_LIBRARIES, "<"))]
    if not places:
        return cause
    file, line = (own or places)[-1]
    return f"{cause} ({redactor.excerpt(Path(file).name)}, line {line})"


def _find(model: str, folder: str) -> object:
    module_name, _, path = model.partition("/")[2].partition(":")
    if not all(part.isidentifier() for part in path.split(".")) or not all(
        part and "/" not in part for part in module_name.split(".")
    ):
        raise _Unusable(
            f"{model} does not name a function. For answer() in rag/app.py, "
            "write python/rag.app:answer. If a program chose this name, run that program again."
        )
    if folder not in sys.path:
        sys.path.insert(0, folder)
    found: Any = _import(model, module_name, folder)
    where = getattr(found, "__file__", None) or module_name
    for name in path.split("."):
        if not hasattr(found, name):
            public = [n for n, v in getattr(found, "__dict__", {}).items() if callable(v)]
            public = [n for n in public if not n.startswith("_")]
            mend = suggest(name, public) if public else "Define it there."
            raise _Unusable(f"{model}: {where} has no {name!r}. {mend}")
        if inspect.isclass(found) and inspect.isfunction(inspect.getattr_static(found, name, None)):
            found = _instance(model, cast(Any, found))
        found, where = getattr(found, name), name
    return found


def _usable(model: str, found: Any) -> Callable[..., object]:
    if inspect.isclass(found) and any("__call__" in vars(base) for base in found.__mro__):
        found = _instance(model, cast(Any, found))
    if not callable(found):
        raise _Unusable(
            f"{model} is of type {type(found).__name__}, and not callable. "
            "Name a function, or a method as in module:object.method"
        )
    if inspect.isgeneratorfunction(found) or inspect.isasyncgenfunction(found):
        raise _Unusable(f"{model} yields its reply. Name a function that returns the whole text.")
    call: Callable[..., object] = found
    return call


def _import(model: str, name: str, folder: str) -> object:
    importlib.invalidate_caches()
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        mend = "Run demur from the folder that holds it, or install it beside demur."
        if name.endswith(".py"):
            mend = "Leave out the .py."
        raise _Unusable(f"{model}: there is no module {name!r} in {folder}. {mend}") from None


@cache
def _instance(model: str, kind: Any) -> object:
    try:
        inspect.signature(kind).bind()
    except TypeError:
        raise _Unusable(
            f"{model}: {kind.__name__} cannot be made without arguments. "
            "Make one in the module, and name that, as in module:object.method"
        ) from None
    return kind()
