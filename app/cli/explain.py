"""`demur explain`, which goes on to confirm its triggers if it is asked to."""

from demur.cli.concluding import publish
from demur.cli.output import Terminal
from demur.commands import explain as explaining
from demur.engine.errors import InputError
from demur.options.explaining import ExplainOptions, ExplainOrConfirmOptions
from demur.options.fields import options_of


def explain(options: ExplainOrConfirmOptions, terminal: Terminal) -> None:
    if options.confirm:
        from demur.cli.sweeping import carry_out
        from demur.commands.confirm import confirm

        carry_out(confirm(options), terminal)
        return
    for name, option in options_of(ExplainOrConfirmOptions).items():
        if name in terminal.typed and name not in options_of(ExplainOptions):
            raise InputError(f"{option.spelling} goes with --confirm. Add that.")
    publish(explaining.explain(options), terminal)
