"""`demur prompts validate`, which goes on to an audit if it is asked to."""

from demur.cli.concluding import conclude, publish
from demur.cli.output import Terminal
from demur.cli.sweeping import carry_out
from demur.commands.prompts import audit_prompts, validate_prompts
from demur.engine.errors import InputError
from demur.options.making import ValidateOrAuditOptions


def validate(options: ValidateOrAuditOptions, terminal: Terminal) -> None:
    if not options.audit and (options.judge or options.out or options.config or options.redo):
        raise InputError("--judge, --out, --config and --redo go with --audit. Add that.")
    result = validate_prompts(options, "No audit was run." if options.audit else "")
    if not options.audit or not result["valid"]:
        publish(result, terminal)
        conclude(result)
        return
    job = audit_prompts(options)
    if not terminal.as_json:
        publish(result, terminal)
    carry_out(job, terminal)
