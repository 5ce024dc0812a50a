"""Makes a subcommand from a record of options and the function that takes it."""

from collections.abc import Callable, Mapping
from inspect import Parameter, Signature, cleandoc, signature
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any, NamedTuple

import typer

from demur.cli.output import Terminal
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


def add_commands(app: typer.Typer, commands: Mapping[str, Command]) -> None:
    for name, command in commands.items():
        text = cleandoc(command.record.__doc__ or "")
        app.command(name, help=text, short_help=text.partition("\n")[0])(_callback(command))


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
            flags[name] = option.flag.parse(flags[name])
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
