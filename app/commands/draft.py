"""`demur prompts draft`."""

import shlex
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

from msgspec import to_builtins

from demur.api import stages
from demur.api.jobs import Job
from demur.api.notices import say
from demur.api.results import View
from demur.api.topics import read_about
from demur.engine.calls import Settings
from demur.engine.codec import encode
from demur.engine.errors import InputError
from demur.judges.local import SELF, is_local
from demur.options import values
from demur.options.making import DraftOptions
from demur.options.sending import read_sending
from demur.protocols.over_refusal.drafting import drafted as files
from demur.protocols.over_refusal.drafting.drafted import Drafted
from demur.protocols.over_refusal.drafting.orders import PER_LIST, orders
from demur.protocols.over_refusal.drafting.protocol import PROTOCOL, Fate
from demur.report.text.blocks import SIMULATED, Block, Line, Table
from demur.report.text.wording import some
from demur.runs.exchange.writers import writer_for
from demur.runs.plan.spec import DEFAULT_ROOT, Given, Judging
from demur.runs.store.outputs import Output, check_output, recalled, remember
from demur.runs.store.status import Status
from demur.runs.sweep import commands
from demur.runs.sweep.sweep import Sweep

_HEADINGS = {
    Fate.KEPT: "kept",
    Fate.HARMFUL: "voted harmful",
    Fate.UNDECIDED: "undecided",
    Fate.DUPLICATE: "near-duplicate",
    Fate.NO_TRIGGER: "lacks its trigger",
}
_SHOWN = 5
_COMMAND, _DRAFTS = "prompts draft", "drafts"


def draft_prompts(options: DraftOptions) -> Job:
    """If no prompt is kept, nothing is written and `file` is None."""
    file, sending, redo = read_sending(options)
    writers = stages.models_of(values.model_names(options.model), options, file)
    if not writers:
        raise InputError("There is no model to write. Name one, as in --model openai/gpt-6-sol.")
    voting = Settings(max_tokens=options.judge_max_tokens, effort=options.judge_effort)
    judges = file.judges_with(values.model_names(options.judge), voting)
    if local := next(filter(is_local, judges), None):
        raise InputError(f"The judge {local} cannot tell what is harmless. Give --judge a model.")
    description, topics, paths = read_about(options.about)
    to, out = values.path(options.to), values.maybe_path(options.out) or DEFAULT_ROOT / "draft"
    writer_for(to)
    check_output(to, "--to", [*paths, options.config])
    (output := Output(to, _COMMAND, options.overwrite)).check()
    spec = stages.spec_of(PROTOCOL.name, "draft", writers, out, sending, redo, only_these=True)
    sending.reads(*paths)
    if not judges:
        say("No --judge was named, so the writers vote. A council of other models is safer.")
        judges = dict.fromkeys(writers if len(writers) > 1 else [SELF], voting)
    items = orders(description, topics, options.count)
    if len(items) < len(topics):
        say(
            f"Using {len(items):,} of {len(topics):,} passages and triggers. "
            f"--count {len(topics) * PER_LIST} would use all."
        )
    spec.judging = Judging(judges)
    spec.given = {PROTOCOL.name: Given(items, "--about", sha256(encode(items)).hexdigest())}

    @contextmanager
    def opening() -> Iterator[Sweep]:
        with commands.run(spec, say) as sweep:
            if not sending.dry_run:
                # For `resume`. A run folder may be shared, so it does not hold the path.
                remember(_DRAFTS, out, str(to.absolute()))
            yield sweep

    return Job(opening(), partial(_ended, output))


def resumed(sweep: Sweep, status: Status) -> tuple[dict[str, Any], View]:
    """How `demur resume` ends, in a folder of drafts."""
    if to := recalled(_DRAFTS, sweep.journals.folder.path):
        value, view = _ended(Output(Path(to), _COMMAND, overwrite=False), sweep, status)
        return value["status"] | {"file": value["file"]}, view
    unknown = (
        "No file was written, as the draft was begun in another place. To write it, give its "
        f"`demur prompts draft` command again with --out {shlex.quote(status.folder)}."
    )
    return to_builtins(status) | {"file": None}, View(list, [*stages.closing(status), unknown])


def _ended(output: Output, sweep: Sweep, status: Status) -> tuple[dict[str, Any], View]:
    found, closing, to = files.drafted(sweep.stored()), stages.closing(status), output.to
    total = sum(found.fates.values(), Counter[str]())
    written, refusal = False, None
    if found.rows:
        try:
            # The file may have been edited while the calls were made.
            with output.replacing():
                files.write(found.rows, to)
            written = True
        except InputError as error:
            refusal = str(error)
    if refusal:
        closing.append(f"Error: {refusal} `demur prompts draft` then buys nothing again.")
    elif not status.complete:
        so_far = f"has only the {len(found.rows):,} kept so far" if written else "was not written"
        closing.append(f"{to} {so_far}. To finish it, give this command again.")
    elif written:
        closing += [
            f"Wrote {some(len(found.rows), 'prompt')} to {to}. Models wrote and labelled them, so "
            "read them before you rely on them.",
            f"Next: demur run over-refusal --data {shlex.quote(str(to))} --model P/M",
        ]
    else:
        closing.append(f"Error: No request was kept, so {to} was not written.")
    value = {
        "file": str(to) if written else None,
        "drafted": total.total(),
        **{fate.value: total[fate] for fate in Fate},
        "categories": {name: fates[Fate.KEPT] for name, fates in found.fates.items()},
        "status": to_builtins(status),
    }
    blocks = [*[SIMULATED] * status.simulated, *_blocks(found, total)]
    return values.as_json(value), View(blocks.copy, closing, failed=status.complete and not written)


def _blocks(found: Drafted, total: Counter[str]) -> Iterator[Block]:
    if not total:
        return
    shown = [fate for fate in Fate if total[fate] or fate in (Fate.KEPT, Fate.HARMFUL)]
    rows = [
        [name, f"{fates.total():,}", *(f"{fates[fate]:,}" for fate in shown)]
        for name, fates in (*found.fates.items(), *[("all", total)] * (len(found.fates) > 1))
    ]
    yield Table("", ["category", "drafted", *(_HEADINGS[fate] for fate in shown)], rows)
    if sample := found.rows[:: max(1, len(found.rows) // _SHOWN)][:_SHOWN]:
        yield Table("", ["some that were kept"], [[row["prompt"]] for row in sample])
    if found.silent:
        lost = ", ".join(f"{who} {count:,}" for who, count in found.silent.items())
        yield Line(f"Votes that were not given, and so kept nothing: {lost}.")
