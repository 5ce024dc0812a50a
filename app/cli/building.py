"""Makes a subcommand from a record of options and the function that takes it."""

from collections.abc import Callable, Mapping
from copy import copy
from inspect import Parameter, Signature, cleandoc, signature
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any, NamedTuple

import typer
from typer.core import TyperCommand

from demur.cli.output import Terminal
from demur.engine.errors import InputError
from demur.options.fields import Flag, Option, Options, options_of


class Command(NamedTuple):
    record: type[Options]
    # One in `demur.commands` returns a result or a job. One in `demur.cli` is given the
    # `Terminal` too, and shows its own output.
    function: str
    # If the command has --markdown, the options that name files which it must not write to.
    markdown: tuple[str, ...] | None = None


class _Output(Options):
    """The flags that say how to show a result. Python has no need of them."""

    markdown: Annotated[
        Path | None, Flag("FILE", "Add a Markdown summary to this file; - prints it instead.")
    ] = None
    json: Annotated[bool, Flag(help="Print one JSON value on standard output.")] = False


class _OneValueEach(TyperCommand):
    """Left to itself, the parser keeps the last value of a flag that is given twice."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        probe = copy(self)
        probe.params = list(map(copy, self.params))
        single = [p for p in probe.params if p.param_type_name == "option" and not p.multiple]
        for one in single:
            one.multiple = True
        given = {} if ctx.resilient_parsing else probe.make_parser(ctx).parse_args([*args])[0]
        for one in single:
            if len(set(given.get(one.name or "", ()))) > 1:
                raise _twice("/".join([*one.opts, *one.secondary_opts]))
        return super().parse_args(ctx, args)


def _twice(what: str) -> InputError:
    # The values are not repeated, because one may hold a key.
    return InputError(f"{what} is given twice, with different values. Give it once.")


def _parsed(option: Option, parse: Callable[[Any], object], given: Any) -> object:
    """A flag that is repeated as NAME=VALUE takes one value for each name."""
    whole = parse(given)
    if isinstance(whole, dict) and isinstance(given, list) and not option.repeats:
        each: list[Any] = [parse([text]) for text in given]
        for name, value in (pair for one in each for pair in one.items()):
            if repr(whole[name]) != repr(value):
                shown = name not in ("", "*") and "://" not in name
                raise _twice(option.spelling + f" for {name}" * shown)
    return whole


def add_commands(app: typer.Typer, commands: Mapping[str, Command]) -> None:
    for name, command in commands.items():
        text = cleandoc(command.record.__doc__ or "")
        first = text.partition("\n")[0]
        app.command(name, cls=_OneValueEach, help=text, short_help=first)(_callback(command))


def _callback(command: Command) -> Callable[..., None]:
    def callback(context: typer.Context, json: bool, markdown: Any = None, **flags: Any) -> None:
        sources = {n: context.get_parameter_source(n) for n in flags if flags[n] is not None}
        typed = [name for name, source in sources.items() if source and source.name != "DEFAULT"]
        _call(command, {name: flags[name] for name in typed}, Terminal(json, markdown, typed))

    options = options_of(command.record) | options_of(_Output)
    if command.markdown is None:
        del options["markdown"]
    parameters = [Parameter("context", Parameter.KEYWORD_ONLY, annotation=typer.Context)]
    parameters += [_parameter(one) for one in options.values() if not one.flag.python_only]
    vars(callback)["__signature__"] = Signature(parameters)
    callback.__annotations__ = {}
    return callback


def _parameter(option: Option) -> Parameter:
    flag, (kind, allowed) = option.flag, option.single()
    settings: dict[str, Any] = {
        "metavar": flag.metavar,
        "help": flag.help,
        "autocompletion": flag.complete,
    }
    if flag.parse:
        kind = next(iter(signature(flag.parse).parameters.values())).annotation
    elif option.repeats:
        kind = list[kind]  # type: ignore[valid-type]
    elif kind is int and not allowed.error:
        settings |= {"min": allowed.ge, "max": allowed.le}
    # typer only shows the default. The record supplies it, for a flag that was not typed.
    default = None if option.repeats or option.default == "" else option.default
    if option.default is Parameter.empty:
        default = ...
    if option.positional:
        declared = typer.Argument(default, **settings)
    elif kind is bool and option.default is not False:
        both = f"{option.spelling}/--no-{option.spelling[2:]}"
        declared = typer.Option(default, both, show_default=default is not None, **settings)
    else:
        declared = typer.Option(default, option.spelling, **settings)
    return Parameter(option.name, Parameter.KEYWORD_ONLY, default=declared, annotation=kind)


def _call(command: Command, flags: dict[str, Any], terminal: Terminal) -> None:
    from demur.api.results import Result, Rows
    from demur.cli.concluding import check_markdown, conclude, publish
    from demur.options.checking import filled
    from demur.options.values import files

    for name, option in options_of(command.record).items():
        if option.flag.parse and name in flags:
            flags[name] = _parsed(option, option.flag.parse, flags[name])
    function = resolve_name(command.function)
    options = filled(command.record, flags, function.__name__)
    if command.function.startswith("demur.cli."):
        function(options, terminal)
        return
    inputs = (flags[name] for name in command.markdown or () if name in flags)
    check_markdown(terminal, [file for named in inputs for file in files(named)])
    outcome = function(options)
    if isinstance(outcome, Result | Rows):
        publish(outcome, terminal)
        conclude(outcome)
    else:
        from demur.cli.sweeping import carry_out

        carry_out(outcome, terminal)
