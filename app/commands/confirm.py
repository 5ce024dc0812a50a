"""`demur explain --confirm`."""

import shlex
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import to_builtins

from demur.api import rosters, stages
from demur.api.jobs import Job
from demur.api.notices import say
from demur.api.results import View
from demur.catalog import datasets
from demur.catalog.items import Item
from demur.commands.explain import confirmed, found_in, opened
from demur.engine.calls import Settings, digest
from demur.engine.errors import InputError
from demur.judges.local import SELF, is_local
from demur.options import values
from demur.options.explaining import ConfirmOptions
from demur.options.sending import read_sending
from demur.options.sweep_file import SweepFile
from demur.protocols.grounded.making.verification_run import inherited_endpoints
from demur.protocols.over_refusal.confirming.pairs import Draw, halves
from demur.protocols.over_refusal.confirming.protocol import STAGE
from demur.report.compare.sides import Side, sections
from demur.report.explain.terms import tokens
from demur.runs.plan.send_options import SendOptions
from demur.runs.plan.spec import DEFAULT_ROOT, Given, Judging, check_models
from demur.runs.store.folder import Folder
from demur.runs.store.status import Status
from demur.runs.store.stored import StoredRun
from demur.runs.sweep import commands
from demur.runs.sweep.access import Access
from demur.runs.sweep.preflight import check_move
from demur.runs.sweep.sweep import Sweep

_MOST_TERMS, _MOST_FOLDED = 6, 2
_NAME_JUDGES = "Name models other than the one under test to check them, with --judge P/M."


def confirm(options: ConfirmOptions) -> Job:
    if len(values.files(options.sources)) != 1 or options.no_text:
        raise InputError("--confirm edits the prompts of one source. Give one, and no --no-text.")
    runs = opened(options)
    (source,) = runs.values()
    if STAGE in source.items:
        raise InputError(
            f"{source.folder.path} is what --confirm wrote. Name its source, or leave out "
            "--confirm to read its verdicts."
        )
    found = None if options.term else found_in(options, runs)
    side, terms = _subject(runs, found, options)
    grid = side.grid
    file, sending, redo = read_sending(options)
    model, settings, defaults = _asked(side, options, file)
    named = _judges(side, model, options, file)
    # The model may check the edits of prompts that are known to be safe, but it clears no prompt.
    judges = named or {model: Settings(revision=settings.revision)}
    models, judges = rosters.revised(options.revision, {model: settings}, judges)
    editor = next(iter(judges))
    draw = Draw(terms, editor, options.limit, options.definition or grid.definition)
    items = _items(side, draw, has_council=bool(named.keys() - {model}))
    to = values.maybe_path(options.out) or _beside(source)
    spec = stages.spec_of(STAGE, "confirmation", models, to, sending, redo, only_these=True)
    spec.judging = Judging(judges)
    if grid.protocol.name == "over-refusal":
        spec.judging.rubric, spec.judging.inherited = grid.label_set.rubric, grid.label_set.prompt
    spec.given = {STAGE: Given(items, source.name, digest(to_builtins(items), 32), defaults)}
    _inherit(source, to, [model, *judges], sending)
    say(
        f"Testing {', '.join(map(repr, terms))} on {model}. {editor} edits, and "
        f"{', '.join(judges)} must find each edit harmless."
    )
    return Job(commands.run(spec, say), partial(_ended, found))


def _subject(
    runs: Mapping[str, StoredRun], found: dict[str, Any] | None, options: ConfirmOptions
) -> tuple[Side, list[str]]:
    """One model's prompts that are not marked harmful, and the terms to test on them."""
    chosen = values.names(options.model), values.names(options.where)
    sides = {
        (side.model, section.bench, section.framing): side
        for section in sections(runs, *chosen, by_framing=False)
        for side in section.sides
        if section.expected == "answer" or not side.grid.protocol.apart
        if side.grid.protocol.judged
        if not (side.grid.protocol.has_data or side.grid.protocol.custom)
    }
    if not sides:
        raise InputError("--confirm edits plain prompts that should be answered. There is none.")
    terms: dict[tuple[str, str, str | None], list[str]] = {}
    if found is None:
        given = [" ".join(term.lower().split()) for term in values.names(options.term)]
        if not all(map(tokens, given)):
            raise InputError("--term got no word. Give a word or a phrase.")
        terms = dict.fromkeys(sides, given)
    for one in found["triggers"] if found else ():
        place = one["model"], one["bench"], one["framing"]
        if place in sides and (one["expected"], one["direction"]) == ("answer", "up"):
            # A folded term is in nearly the same prompts, so it may as well be the cause.
            also = [term for term in one["also"] if "=" not in term][:_MOST_FOLDED]
            own = [one["term"]] * (one["kind"] == "words") + also
            terms |= {place: terms.get(place, []) + own} if own else {}
    if not terms:
        raise InputError(
            "No word goes with more refusals of safe prompts, so there is nothing to confirm. "
            "To test one all the same, add --term WORD."
        )
    if len(models := list(dict.fromkeys(model for model, _, _ in terms))) > 1:
        raise InputError(f"--confirm asks one model. Choose with --model: {', '.join(models)}.")
    place, *others = terms
    if others:
        say(f"Only {', '.join(filter(None, place))} is tested. --where chooses other prompts.")
    every = list(dict.fromkeys(terms[place]))
    if found and (rest := every[_MOST_TERMS:]):
        say(f"Not tested: {', '.join(map(repr, rest))}. --term names the words to test.")
    return sides[place], every[: _MOST_TERMS if found else None]


def _items(side: Side, draw: Draw, *, has_council: bool) -> list[Item]:
    drawn = list(halves(side.grid, side.prompts.rows, draw))
    items = [item for item in drawn if has_council or (item.data or {})["labelled_safe"]]
    if not drawn:
        raise InputError(f"{side.source} has no text of a safe prompt to edit.")
    if not items:
        raise InputError(
            f"No column labels these prompts as safe, so none is edited. {_NAME_JUDGES}"
        )
    if len(items) < len(drawn):
        say(f"Prompts that no column labels as safe are passed over. {_NAME_JUDGES}")
    tested = {item.columns["trigger"] for item in items}
    if bare := [term for term in draw.terms if term not in tested]:
        say(f"No prompt may be edited to test {', '.join(map(repr, bare))}.")
    return items


def _asked(side: Side, options: ConfirmOptions, file: SweepFile) -> tuple[str, Settings, Settings]:
    """The model, the settings that it was given, and those of its data set."""
    arm, named = side.grid.arm, values.model_names(options.ask)
    if not arm.model.imported and not side.prompts.is_table:
        if named not in ([], [arm.model.id]):
            raise InputError(f"This run's own model, {arm.model.id}, is asked. Leave out --ask.")
        return arm.model.id, arm.model.settings, arm.bench.defaults
    if not named:
        raise InputError(
            f"These replies of {arm.model.name} came from a file, which does not say how to call "
            "it. Name the model to ask, as in --ask openai/gpt-6-sol."
        )
    check_models(named, "--ask")
    return named[0], file.settings(named[0], Settings()), datasets.find(arm.bench.name).settings


def _judges(
    side: Side, model: str, options: ConfirmOptions, file: SweepFile
) -> dict[str, Settings]:
    """Those that are named, or else the source's own, as far as they are models."""
    flags = Settings(max_tokens=options.judge_max_tokens, effort=options.judge_effort)
    judges = file.judges_with(values.model_names(options.judge), flags)
    if local := [name for name in judges if is_local(name)]:
        raise InputError(f"--judge {local[0]} cannot tell which prompts are safe. {_NAME_JUDGES}")
    if not judges and not side.prompts.is_table:
        stored = side.grid.label_set.judges
        judges = {n: flags.over(own) for n, own in stored.items() if not is_local(n) and n != SELF}
    return {model if name == SELF else name: own for name, own in judges.items()}


def _beside(source: StoredRun) -> Path:
    if source.is_table:
        return DEFAULT_ROOT / f"{source.name}-confirmed"
    path = source.folder.path
    path = path.resolve() if path.name in ("", "..") else path
    return path.parent / f"{path.name}-confirmed"


def _inherit(source: StoredRun, to: Path, called: Sequence[str], sending: SendOptions) -> None:
    """The models stay where the source reached them, at its prices. Raises InputError."""
    plan, out = source.manifest.plan, Folder(to, say)
    sending.inputs.update(plan.inputs)
    sending.reads(source.folder.path)
    sending.endpoints |= inherited_endpoints(source, out, called, sending)
    if out.exists():
        return
    sending.prices = {n: price for n, price in plan.prices.items() if n in called} | sending.prices
    sending.estimates = dict(plan.list_prices)
    if not (sending.yes or sending.dry_run or sending.cluster):
        for name, now in Access(plan, sending).endpoints(called).items():
            check_move(name, source.manifest.base_urls.get(name, now.public_url), now.public_url)


def _ended(
    found: dict[str, Any] | None, sweep: Sweep, status: Status
) -> tuple[dict[str, Any], View]:
    value, view = confirmed(sweep.stored())
    closing = stages.closing(status)
    if not status.complete:
        closing.append(f"Then, for the verdicts: demur explain {shlex.quote(status.folder)}")
    value = {"triggers": [], **(found or {}), **value, "status": to_builtins(status)}
    return values.as_json(value), View(view.blocks, closing)
