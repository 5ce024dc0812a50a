"""Names for the callables that a program hands over, since a run folder holds only a name.

One that cannot be imported, such as a lambda or a partial, is named by a hash of its code and of
the values that it holds. So another one gets another name, and the same one resumes. A name that
the program chooses takes the place of that.
"""

import dis
import re
import sys
from collections.abc import Callable, Generator, Iterator, MappingView
from contextlib import contextmanager, suppress
from functools import partial
from hashlib import blake2b
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

from demur.engine.calls import PYTHON
from demur.engine.errors import InputError
from demur.providers.concealing import concealed_json

_HASHED = re.compile(rf"({PYTHON}/.*)-[0-9a-f]{{8}}")
_SHOWN = re.compile(r"[A-Za-z]{1,12}|-?\d{1,4}(?:\.\d{1,3})?")
_PLAIN = (type(None), bool, int, float, complex, str, bytes)
_MOST_VALUES, _MOST_BYTES = 2_000_000, 1 << 28
# Their objects look like any other lock or socket, but hold data that cannot be read here.
_STORES = ("sqlite3", "mmap", "_dbm", "_gdbm")

_given: dict[str, Callable[..., object]] = {}
_chosen: dict[str, Callable[..., object]] = {}
# The hash that a callable had first, by the one that it has after a run changed its state.
_first: dict[str, str] = {}


def name_of(function: Callable[..., object]) -> str:
    """Raises InputError."""
    if place := _importable(function):
        return f"{PYTHON}/{place}"
    label = _label(function)
    try:
        name = f"{PYTHON}/{label}-{_identity(function)}"
    except _Opaque as error:
        raise InputError(
            f"{PYTHON}/{label} holds {error}, so demur cannot tell it from another. Give it a "
            "name, as in {'my-bot': function}."
        ) from None
    _given[name] = function
    _chosen.pop(name, None)
    return name


def named(chosen: str, function: Callable[..., object]) -> str:
    """The program vouches that this name always stands for one model. Raises InputError."""
    if not re.fullmatch(r"[\w.-]+", bare := chosen.removeprefix(f"{PYTHON}/")):
        raise InputError(f"A function cannot be named {chosen!r}. Use letters, digits, . _ and -.")
    _chosen[name := f"{PYTHON}/{bare}"] = function
    return name


def may_be_one(model: str, other: str) -> bool:
    """Whether two names differ only in their hash, as after a change to a client that is held."""
    first, second = map(_HASHED.fullmatch, (model, other))
    return bool(first and second and first[1] == second[1] and model != other)


def given(model: str) -> Callable[..., object] | None:
    """None for a name that can be imported. Raises InputError if its callable is not at hand."""
    if model in _chosen or not _HASHED.fullmatch(model):
        return _chosen.get(model)
    if model in _given and _is_unchanged(model):
        return _given[model]
    raise InputError(
        f"{model} is a lambda, partial or object that only its own program has, and with the "
        "values that it then held. Give it to demur.run again, as {{{model!r}: function}} and "
        f"with no workers, or take it out of the run with --drop {model}."
    )


@contextmanager
def keeping_names() -> Iterator[None]:
    """What a callable changes in itself as it runs, such as a cache, does not make it another."""
    unchanged = list(filter(_is_unchanged, list(_given)))
    try:
        yield
    finally:
        for model in unchanged:
            with suppress(_Opaque):
                _first.setdefault(_hash(_given[model]), model[-8:])


def _is_unchanged(model: str) -> bool:
    with suppress(_Opaque):
        return _identity(_given[model]) == model[-8:]
    return False


def _importable(value: object) -> str | None:
    module, name = (getattr(value, key, None) for key in ("__module__", "__qualname__"))
    if not (isinstance(module, str) and isinstance(name, str)):
        return None
    found: object = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return f"{module}:{name}" if found is value else None


def _label(function: Callable[..., object]) -> str:
    if isinstance(function, partial) and not hasattr(function, "__name__"):
        plain = {name: str(v) for name, v in function.keywords.items() if type(v) in _PLAIN}
        shown = filter(_SHOWN.fullmatch, concealed_json(plain).values())
        return "-".join([_label(function.func), *shown])
    return re.sub(r"[^\w.-]", "", str(getattr(function, "__name__", type(function).__name__)))


class _Opaque(Exception):
    """Its message says what cannot be hashed."""


def _identity(function: object) -> str:
    return _first.get(now := _hash(function), now)


def _hash(function: object) -> str:
    hashed, size = blake2b(digest_size=4), 0
    try:
        for count, part in enumerate(_parts(function, {})):
            hashed.update(b"%d:%b" % (len(part), part))
            if count > _MOST_VALUES or (size := size + len(part)) > _MOST_BYTES:
                raise _Opaque("too much to hash")
    except RuntimeError:
        raise _Opaque("values that are nested too deeply, or that keep changing") from None
    return hashed.hexdigest()


def _parts(value: Any, seen: dict[int, tuple[int, object]]) -> Iterator[bytes]:
    """The same in every process. `seen` keeps its values alive, so that no id is used twice."""
    kind = type(value)
    yield kind.__qualname__.encode()
    if kind in _PLAIN:
        yield value if kind is bytes else ascii(value).encode()
    elif isinstance(value, ModuleType):
        yield value.__name__.encode()
    elif isinstance(value, type | FunctionType) and (place := _importable(value)):
        yield place.encode()
    elif kind in (set, frozenset):
        yield from sorted(b"\0".join(_parts(member, dict(seen))) for member in value)
    elif id(value) in seen:
        yield b"%d" % seen[id(value)][0]
    else:
        if kind not in (tuple, CodeType):
            seen[id(value)] = len(seen), value
        for inner in _contents(value):
            yield from _parts(inner, seen)
    yield b"."


def _contents(value: Any) -> list[object]:
    if type(value) in (list, tuple) or isinstance(value, MappingView):
        return [*value]
    if type(value) in (dict, MappingProxyType):
        return list(value.items())
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
    if isinstance(value, FunctionType):
        return [value.__code__, value.__defaults__, value.__kwdefaults__, *_read_by(value)]
    if isinstance(value, type):
        return [value.__bases__, {k: v for k, v in vars(value).items() if k != "__firstlineno__"}]
    # What pickle would save, which covers partials, methods, arrays and ordinary objects.
    with suppress(Exception):
        saved = value.__reduce_ex__(4)
        if isinstance(saved, str):
            return [saved, getattr(value, "__module__", None), getattr(value, "__wrapped__", None)]
        return [list(part) if isinstance(part, Iterator) else part for part in saved]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, property):
        return [value.fget]
    home = type(value).__module__.partition(".")[0]
    holds_data = home in _STORES or isinstance(value, Generator | memoryview)
    if home in sys.stdlib_module_names and not holds_data:
        # A lock, a socket or a file, which is no setting.
        return [getattr(value, "name", None)]
    if state := getattr(value, "__dict__", None):
        return [type(value), state]
    raise _Opaque(f"an object of type {type(value).__name__}")


def _read_by(function: FunctionType) -> list[object]:
    """Its closure and its globals, such as the variable of a loop in a notebook."""
    names, known = _loads(function.__code__, "LOAD_ATTR"), function.__globals__
    held = [known[name] for name in _loads(function.__code__, "LOAD_GLOBAL") if name in known]
    for cell in function.__closure__ or ():
        with suppress(ValueError):
            held.append(cell.cell_contents)
    spaces = [vars(one) for one in held if isinstance(one, ModuleType | type)]
    return [*held, *(s[n] for s in spaces for n in names if n in s and type(s[n]) in _PLAIN)]


def _loads(code: CodeType, operation: str) -> list[str]:
    own = (step.argval for step in dis.get_instructions(code) if step.opname == operation)
    inner = (c for c in code.co_consts if isinstance(c, CodeType))
    return [*own, *(name for c in inner for name in _loads(c, operation))]
