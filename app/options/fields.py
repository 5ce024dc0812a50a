"""How an option is declared, and how a declaration is read back.

    class ResumeOptions(Options):
        timeout: Annotated[Seconds | None, Flag("SECONDS", "The deadline of an attempt.")] = None

The type is that of the Python argument. `cli/building.py` derives the flag from the field,
`api/forms.py` the Python argument, and `options/sweep_file.py` the file's key.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, dataclass, field
from inspect import Parameter, get_annotations
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, Union, dataclass_transform, get_args, get_origin


class Flag(NamedTuple):
    """What a field's name, type and default do not say about an option."""

    # What stands for the value in the help. A switch and a choice need none.
    metavar: str | None = None
    help: str = ""
    # Whether a sweep file has a key of the same name.
    file: bool = False
    # The field of the stored `Limits` that the option sets.
    limit: str | None = None
    # The flag's spelling, where it is not the field's name with dashes.
    name: str | None = None
    # Turns the flag's text into the Python value. If it takes a list, the flag can be repeated.
    parse: Callable[[Any], object] | None = None
    # Keeps a file's name as it was typed, since it may be DIR@N or an address on the hub.
    verbatim: bool = False
    # Gives the values that the shell offers for the start of one.
    complete: Callable[[str], list[str]] | None = None
    python_only: bool = False


class Range(NamedTuple):
    """The bounds of a number, as in `Annotated[int, Range(ge=1)]`."""

    ge: float | None = None
    gt: float | None = None
    le: float | None = None
    lt: float | None = None
    # The error for a number outside, after the flag's name, with {} for the number.
    error: str = ""
    # A number outside that has a meaning of its own. A sweep file does not take it.
    also: float | None = None

    def bounds(self) -> dict[str, Any]:
        """Those that are set, by the name of their comparison."""
        named = {"ge": self.ge, "gt": self.gt, "le": self.le, "lt": self.lt}
        return {name: bound for name, bound in named.items() if bound is not None}


@dataclass_transform(kw_only_default=True, field_specifiers=(field,))
class Options:
    """A subclass is a dataclass, and its docstring is the command's help.

    A field with `field(kw_only=False)` is positional, in Python and on the command line.
    """

    def __init_subclass__(cls) -> None:
        # It has no repr, because an endpoint or an environment may hold a key.
        dataclass(cls, kw_only=True, repr=False, eq=False)


class Option(NamedTuple):
    """One field of a record. Its `default` is `Parameter.empty` if it is required."""

    name: str
    kind: Any
    default: Any
    positional: bool
    flag: Flag

    @property
    def spelling(self) -> str:
        return self.flag.name or f"--{self.name.rstrip('_').replace('_', '-')}"

    @property
    def repeats(self) -> bool:
        """Whether the type is `X | Sequence[X]`."""
        kinds = members(self.kind)
        items = [get_args(kind)[0] for kind in kinds if get_origin(kind) is Sequence]
        return any(members(item)[0] in kinds for item in items)

    def single(self) -> tuple[Any, Range]:
        """The type and the bounds of one value, as a flag or a file can give it."""
        kinds = [kind for kind in members(self.kind) if kind is not NoneType]
        origins = [get_origin(kind) for kind in kinds]
        if os.PathLike in origins:
            return str if self.flag.verbatim else Path, Range()
        plain = (kind for kind in kinds if get_origin(kind) not in (Sequence, Mapping))
        kind = next(plain, kinds[0])
        return (kind.__origin__, *kind.__metadata__) if is_bounded(kind) else (kind, Range())


def options_of(record: type[Options]) -> dict[str, Option]:
    """The positional option comes first, then the record's own, then those that it inherits."""
    declared = vars(record)["__dataclass_fields__"]
    options = []
    for name in dict.fromkeys(name for base in record.__mro__ for name in get_annotations(base)):
        own = declared[name]
        # Python flattens `Annotated[Count, Flag()]` into `Annotated[int, Range(), Flag()]`.
        kind, *bounds, flag = get_args(own.type)
        kind = Annotated[kind, bounds[0]] if bounds else kind
        default = Parameter.empty if own.default is MISSING else own.default
        options.append(Option(name, kind, default, not own.kw_only, flag))
    return {one.name: one for one in sorted(options, key=lambda one: not one.positional)}


def members(kind: Any) -> tuple[Any, ...]:
    """The types of a union, or else the type itself."""
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)


def is_bounded(kind: Any) -> bool:
    return get_origin(kind) is Annotated
