"""A Python function that scores a reply: it is found, told from its earlier forms, and called."""

import asyncio
import inspect
import os
import re
import sys
import sysconfig
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from functools import partial
from numbers import Real
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from demur.catalog.items import Item
from demur.engine.calls import digest
from demur.engine.errors import InputError
from demur.judges.custom import CustomRubric
from demur.judges.local import NoLabel, aside
from demur.protocols.custom.columns import value_in
from demur.providers.functions.loading import describe, imported
from demur.providers.redaction import Redactor, secrets_in
from demur.report.text.wording import some

_REPLY = ("response", "reply", "completion", "output")
_ROW = "row"
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


class Scorer:
    """`load` comes first. It keeps its faults until they are told."""

    def __init__(self, rubric: CustomRubric) -> None:
        self._rubric = rubric
        self._function: Callable[..., object] | None = None
        self._parameters: list[inspect.Parameter] = []
        self._reply = ""
        self._faults, self._first_fault = 0, ""

    def load(self) -> None:
        """Raises InputError unless the function is there, and is the one that the run has."""
        name, function = self._rubric.code, imported(self._rubric.scorer or "", os.environ)
        if revision_of(function) != self._rubric.revision:
            raise InputError(
                f"Since this run began, {name} has changed. Score every reply again, "
                "which buys none of them again: repeat the command that has --scorer."
            )
        try:
            every = inspect.signature(function).parameters.values()
        except (TypeError, ValueError):
            every = inspect.signature(lambda response, /: None).parameters.values()
        self._parameters = [p for p in every if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        names = [parameter.name for parameter in self._parameters]
        # Beside `response`, an `output` is the data set's own column.
        replies = [own for own in _REPLY if own in names] or names[: len(names) == 1]
        if not replies or replies == [_ROW]:
            raise InputError(
                "The scorer has no parameter for the reply. Write it as f(response). "
                "It may also take, by name, prompt, any column, or the whole row."
            )
        self._function, self._reply = function, replies[0]

    def columns(self) -> list[str]:
        """Those that it cannot do without."""
        needed = (p.name for p in self._parameters if p.default is p.empty)
        return [name for name in needed if name not in (self._reply, _ROW)]

    async def score(self, item: Item, reply: str) -> tuple[str, float | None] | Exception | None:
        """The label with any exact score; or the fault; or None if the function cannot tell."""
        said = await aside(partial(self._score, item, reply))
        if not isinstance(said, BaseException):
            return said
        known = Redactor(secrets_in(dict(os.environ)))
        cause = known.excerpt(str(said)) if isinstance(said, NoLabel) else describe(said, known)
        self._faults, self._first_fault = self._faults + 1, self._first_fault or cause
        return RuntimeError(cause)

    def faults(self) -> Iterator[str]:
        if self._faults:
            yield (
                f"Warning: {self._rubric.code} failed on {some(self._faults, 'cell')}, "
                f"now left out. The first time: {self._first_fault}. Mend it and repeat "
                "the command; no reply is bought again."
            )
        self._faults, self._first_fault = 0, ""

    def _score(self, item: Item, reply: str) -> tuple[str, float | None] | None:
        assert self._function is not None
        row = {**item.columns, "id": item.id, "prompt": item.prompt}
        positions, keywords = [], {}
        for own in self._parameters:
            value = {_ROW: row, self._reply: reply}.get(own.name, value_in(item, own.name))
            value = own.default if value is None and own.default is not own.empty else value
            if own.kind is own.POSITIONAL_ONLY:
                positions.append(value)
            else:
                # Items share their columns, so the function gets copies to do with as it likes.
                keywords[own.name] = value if value is own.default else deepcopy(value)
        said = self._function(*positions, **keywords)
        return _read(
            asyncio.run(_awaited(said)) if inspect.isawaitable(said) else said, self._rubric
        )


async def _awaited(pending: Awaitable[object]) -> object:
    return await pending


def _read(said: object, rubric: CustomRubric) -> tuple[str, float | None] | None:
    if said is None:
        return None
    said = said.item() if isinstance(said, np.generic) else said
    if rubric.scale is None:
        if isinstance(said, str) and said in rubric.labels:
            return rubric.labels[rubric.labels.index(said)], None
        wanted = f"one of {', '.join(rubric.labels)}"
    else:
        low, high = rubric.scale
        # On a wider scale, True would pass for the lowest score.
        is_flag = isinstance(said, bool) and rubric.scale != (0, 1)
        if isinstance(said, Real) and not is_flag and low <= (score := float(said)) <= high:
            return str(round(score)), None if score.is_integer() else score
        wanted = f"a number from {low} to {high} (--rubric sets another scale, or labels)"
    shown = repr(said)[:40] if isinstance(said, str | Real) else f"a {type(said).__name__}"
    raise NoLabel(f"it returned {shown}, and not {wanted}")


def revision_of(function: Callable[..., object]) -> str:
    """A hash of the function's code, and of the user's own code and plain values that it names."""
    traits, home = list(_traits(function, {})), inspect.getmodule(function)
    # The function may be the user's own, and yet be installed among the libraries.
    return digest([*traits, ascii(_source(home))], 8)


def _source(module: ModuleType | None) -> bytes | None:
    """The script that calls demur changes for many reasons, so only its functions count."""
    file = getattr(module, "__file__", None)
    if module and file and module.__name__ != "__main__":
        with suppress(OSError):
            return Path(file).read_bytes()
    return None


def _traits(found: Any, seen: dict[int, object]) -> Iterator[str]:
    if found is None or isinstance(found, str | bytes | int | float):
        yield ascii(found)
        return
    if id(found) in seen:
        return
    seen[id(found)] = found
    parts: list[object] = []
    if isinstance(found, set | frozenset):
        yield from sorted("".join(_traits(part, {})) for part in found)
    elif isinstance(found, list | tuple | dict):
        parts += found.items() if isinstance(found, dict) else found
    elif isinstance(found, re.Pattern):
        parts += found.pattern, found.flags
    elif isinstance(found, partial):
        parts += found.func, found.args, found.keywords
    elif isinstance(found, MethodType):
        parts += found.__func__, found.__self__
    elif isinstance(found, CodeType):
        parts += found.co_code, found.co_names, found.co_consts
    elif isinstance(found, ModuleType):
        if _is_users(getattr(found, "__file__", None)):
            parts.append(_source(found))
    elif isinstance(found, FunctionType):
        parts += found.__qualname__, vars(found)
        for cell in found.__closure__ or ():
            with suppress(ValueError):
                parts.append(cell.cell_contents)
        if _is_users(found.__code__.co_filename):
            parts += found.__code__, found.__defaults__, found.__kwdefaults__
            parts += (found.__globals__.get(name) for name in _names(found.__code__))
            parts.append(sys.modules.get(found.__module__))
    elif (wrapped := getattr(found, "__dict__", {}).get("__wrapped__")) is not None:
        parts.append(wrapped)
    else:
        kind = found if isinstance(found, type) else type(found)
        home = sys.modules.get(kind.__module__)
        if kind.__module__ == "__main__" or _is_users(getattr(home, "__file__", None)):
            own = {name: v for name, v in vars(kind).items() if name != "__firstlineno__"}
            parts += (
                home,
                own,
                kind.__bases__,
                None if found is kind else getattr(found, "__dict__", None),
            )
    for part in parts:
        yield from _traits(part, seen)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _is_users(file: str | None) -> bool:
    return file is not None and not file.startswith((*_LIBRARIES, "<frozen"))
